//! The built binary, driven as a user would, over real git. One test binary, since linking is slow.

mod support;

mod commands;
mod faults;
mod library;
mod project;
mod race;
mod real;
mod work;
