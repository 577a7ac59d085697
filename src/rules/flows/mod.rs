//! Runs of flows: their steps are ordinary tasks.

use super::Refusal;
use super::draft::Draft;
use super::problems::Problem;
use super::snapshot::{Lane, Snapshot};

/// What a person or a program does to a run.
#[derive(Clone, Debug)]
pub(crate) enum Request {}

pub(super) fn decide(_draft: &mut Draft<'_>, request: &Request, _by: &str) -> Result<(), Refusal> {
    match *request {}
}

/// Brings the runs of the tasks that `draft` has written up to date. It follows every operation.
pub(super) fn follow(_draft: &mut Draft<'_>) {}

/// Brings runs up to date after edits by hand. A worker asks for it with every commit that it tries.
pub(super) fn settle(_draft: &mut Draft<'_>, _by: &str) {}

/// How many more of the lane's tasks may be claimed under their run's `max_parallelism`.
pub(super) fn room(_snapshot: &Snapshot, _lane: &Lane) -> usize {
    usize::MAX
}

pub(super) fn problems(_snapshot: &Snapshot) -> Vec<Problem> {
    Vec::new()
}

/// What a flow's file shows by itself. `None` if it isn't meant as a flow.
pub(crate) fn of_local_file(_file: &str, _bytes: &[u8]) -> Option<Vec<Problem>> {
    None
}
