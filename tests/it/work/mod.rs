//! `gitcrew work`: what it takes, how it runs it, and how it stops.

mod choosing;
mod command;
mod credentials;
mod draining;
mod failing;
mod hand_made;
mod model;
mod program;
mod providers;
mod scripts;
mod settings;
mod stopping;
