//! What the team remembers in the queue: preferences and patterns.

pub(crate) mod patterns;
pub(crate) mod preferences;

use super::Refusal;
use super::draft::Draft;
use super::problems::Problem;
use super::snapshot::Snapshot;

/// What a person does to the memory.
#[derive(Clone, Debug)]
pub(crate) enum Request {}

pub(super) fn decide(_draft: &mut Draft<'_>, request: &Request, _by: &str) -> Result<(), Refusal> {
    match *request {}
}

pub(super) fn problems(_snapshot: &Snapshot) -> Vec<Problem> {
    Vec::new()
}
