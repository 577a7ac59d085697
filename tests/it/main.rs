//! The built binary, driven as a user would, over real git. One test binary, since linking is slow.

mod support;

mod agents;
mod architect;
mod batches;
mod commands;
mod company;
mod doctor;
mod faults;
mod front_ends;
mod install;
mod layers;
mod library;
mod manual;
mod mcp;
mod notifications;
mod project;
mod race;
mod real;
mod stored;
mod teams;
mod verify;
mod web;
mod work;
