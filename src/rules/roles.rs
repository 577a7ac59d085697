//! What roles mean for the queue.

use super::problems::Problem;
use super::snapshot::Snapshot;

pub(super) fn problems(_snapshot: &Snapshot) -> Vec<Problem> {
    Vec::new()
}

/// What a role's file shows by itself.
pub(crate) fn of_local_file(_file: &str, _bytes: &[u8]) -> Vec<Problem> {
    Vec::new()
}
