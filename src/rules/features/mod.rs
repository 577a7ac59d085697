//! Flows, tables, imports, schedules, memory and teams. Each is made of ordinary tasks.

pub(crate) mod agenda;
pub(crate) mod containers;
pub(crate) mod delegate;
pub(crate) mod each;
pub(crate) mod flows;
pub(crate) mod hiring;
pub(crate) mod import;
pub(crate) mod memory;
pub(crate) mod merge_tasks;
pub(crate) mod plans;
pub(crate) mod roles;
