//! The executors that come with the binary. None finishes its own task: the worker does that.

pub(crate) mod agent;
pub(crate) mod background;
pub(crate) mod brief;
pub(crate) mod choice;
pub(crate) mod command;
pub(crate) mod computer_schedule;
pub(crate) mod correction;
pub(crate) mod handover;
pub(crate) mod meter;
mod persona;
pub(crate) mod preset;
pub(crate) mod program;
pub(crate) mod reply;
pub(crate) mod router;
pub(crate) mod script;
pub(crate) mod single_shot;
pub(crate) mod workspace;
