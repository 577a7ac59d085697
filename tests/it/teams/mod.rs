//! Roles, gates, plans, flows and memory.

mod episodes;
mod flows;
mod memory;
mod roles;
