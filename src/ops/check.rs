//! Finds the mistakes in a queue's files, or in one file that is yet to be pushed.

use jiff::Timestamp;

use super::{Problem, Severity, Snapshot};
use crate::rules::report::problems;

#[derive(Default)]
pub(crate) struct Checked {
    /// How many tasks were read.
    pub(crate) tasks: usize,
    /// How many roles were read.
    pub(crate) roles: usize,
    pub(crate) found: Vec<Problem>,
}

pub(crate) fn queue(snapshot: &Snapshot, now: Timestamp) -> Checked {
    Checked {
        tasks: snapshot.count(),
        roles: snapshot.team.names().count(),
        found: problems::of_queue_in_depth(snapshot, now),
    }
}

/// [`queue`], for files that are about to be pushed. Last night's failure is no reason to hold them back.
pub(crate) fn checkout(snapshot: &Snapshot, now: Timestamp) -> Checked {
    let mut checked = queue(snapshot, now);
    for problem in checked.found.iter_mut().filter(|it| it.is_from_work) {
        problem.severity = Severity::Warning;
    }
    checked.found.sort();
    checked
}

/// Checks one local file. `is_task` says that the file is under `tasks/`; otherwise its kind is
/// inferred from its name and content.
pub(crate) fn file(name: &str, bytes: &[u8], is_task: bool) -> Checked {
    let (tasks, found) = problems::of_local_file(name, bytes, is_task);
    let folder = name.rsplit('/').nth(1);
    Checked {
        tasks,
        roles: usize::from(!is_task && folder == Some(crate::format::role::FOLDER)),
        found,
    }
}
