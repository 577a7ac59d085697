//! What a model may call, behind one permission check.

mod computer;
mod episodes;
mod files;
mod grant;
mod hiring;
mod kit;
pub(crate) mod mcp;
mod memory;
mod notes;
mod notify;
mod reminders;
mod skills;
mod specs;
mod talk;
mod tasks;
mod time;
mod toolbox;
pub(crate) mod web;

pub(crate) use files::Files;
pub(crate) use grant::Grant;
pub(crate) use kit::ToolError;
pub(crate) use notify::NOTIFY;
pub(crate) use toolbox::{KitStates, Outcome, Toolbox};
