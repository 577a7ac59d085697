//! Lists tasks in parts, so that a large archive is neither waited for nor held in memory.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Explainer, Selection, Snapshot};
use crate::format::task::Task;
use crate::queue::Error;
use crate::rules::features::merge_tasks;
use crate::rules::graph::phases;

/// Up to this many archived tasks are sorted in among the live ones.
const MOST_SORTED: usize = 5_000;

/// Some of the selected tasks, and the snapshot to explain them with.
pub(crate) struct Part {
    pub(crate) snapshot: Snapshot,
    pub(crate) tasks: Vec<Arc<Task>>,
    /// Whether there is no other part.
    pub(crate) is_whole: bool,
}

/// The selected tasks in dependency order. Too many archived ones come after the others, a shard at a time.
pub(crate) fn parts<'a>(
    snapshot: &'a Snapshot,
    selection: &'a Selection,
    now: Timestamp,
) -> Result<impl Iterator<Item = Part>, Error> {
    let ends = selection.ends();
    let archived = snapshot.shards().flat_map(|(_, it)| it.census.states());
    let is_whole = selection.group.is_some()
        || !selection.names.is_empty()
        || archived.filter(|state| ends.contains(state)).count() <= MOST_SORTED;
    let admitted = move |snapshot: &Snapshot, mut tasks: Vec<Arc<Task>>| {
        let explainer = Explainer::new(snapshot, now);
        tasks.retain(|task| selection.admits(task, &explainer));
        tasks
    };
    let first = match is_whole {
        true => selection.resolve(snapshot, now)?,
        false => admitted(snapshot, snapshot.loaded().cloned().collect()),
    };
    let first = Part {
        tasks: Vec::from_iter(phases(snapshot, &first).into_iter().map(|(_, task)| task)),
        snapshot: snapshot.clone(),
        is_whole,
    };
    let shards = snapshot.shards().filter(move |_| !is_whole);
    Ok([first].into_iter().chain(shards.map(move |(folder, _)| {
        let snapshot = snapshot.afresh();
        Part {
            tasks: admitted(&snapshot, snapshot.sealed_at(folder, &ends)),
            snapshot,
            is_whole,
        }
    })))
}

impl Part {
    /// Whether `task` is the merge or the hook of a selected task, whose own explanation covers it.
    pub(crate) fn folds(
        &self,
        task: &Task,
        selection: &Selection,
        explainer: &Explainer<'_>,
    ) -> bool {
        merge_tasks::folds(task, |id| {
            let mut parents = self.snapshot.named(id).into_iter();
            parents.any(|parent| parent.code.is_some() && selection.admits(parent, explainer))
        })
    }
}
