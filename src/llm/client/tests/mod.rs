//! The client against a scripted server.

mod complete;
