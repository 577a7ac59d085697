//! What happened in past commits. The only reader that deepens the private clone.

pub(crate) mod audit;
pub(crate) mod files;
pub(crate) mod log;
mod verify;

pub(crate) use log::{Event, log};
pub(crate) use verify::{Verdict, verify};

/// The fetch depth that git treats as the whole history.
pub(crate) const WHOLE: u32 = i32::MAX as u32;
