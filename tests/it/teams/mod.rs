//! Roles, gates, plans, flows and memory.

mod ask;
mod episodes;
mod flows;
mod gates;
mod memory;
mod roles;
