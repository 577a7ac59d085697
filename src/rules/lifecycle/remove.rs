//! Deletes tasks. Their results stay in the history, and their output files in the queue.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::steer::Selection;
use super::{progress, suspension};
use crate::format::commit::CommitAction;
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::each::{outdate, passes};
use crate::rules::policy::budget::charges;
use crate::rules::snapshot::Snapshot;

/// Removes all the chosen tasks or none, so that no task is left waiting for one that is gone.
pub(in crate::rules) fn remove(
    draft: &mut Draft<'_>,
    selection: &Selection,
    by: &str,
) -> Result<(), Refusal> {
    let tasks = selection.resolve(&draft.snapshot, draft.now)?;
    let tasks = passes::with_later_passes(&draft.snapshot, tasks);
    let files: HashSet<_> = tasks.iter().map(|task| task.file.as_str()).collect();
    let is_going = |task: &Task| files.contains(task.file.as_str());
    if let Some(task) = tasks.iter().find(|task| task.state == State::Assigned) {
        return Err(Refusal::new(format!(
            "{} is running, so nothing was removed; `cancel` it first",
            task.id
        )));
    }
    if let Some((needed, by)) = still_needed(&draft.snapshot, &tasks, is_going) {
        return Err(Refusal::new(format!(
            "{by} still needs {needed}, so nothing was removed; remove or cancel {by} too"
        )));
    }
    if let Some(later) = passes::left_behind(&draft.snapshot, &tasks) {
        return Err(Refusal::new(format!(
            "{} is a later pass of {}, and has its row only from there, so nothing was removed; remove it first",
            later.id, later.depends_on[0]
        )));
    }
    let shadowed = shadowed(&draft.snapshot, &tasks, is_going);
    for task in &tasks {
        progress::discard(draft, task, &mut task.document.clone());
        draft.write(&task.file, None);
        draft.record(CommitAction::Removed, Some(task), by, None);
    }
    // Otherwise an id that was used before would come to mean the earlier task again.
    for task in &shadowed {
        draft.write(&task.file, None);
        draft.record(CommitAction::Removed, Some(task), by, None);
    }
    outdate::after(draft, None, &tasks, by)?;
    let ids: HashSet<_> = tasks.iter().map(|task| task.id.as_str()).collect();
    charges::forgive(draft, |id| ids.contains(id));
    draft.outcome.tasks = tasks;
    Ok(())
}

/// The archived tasks that are hidden only by tasks that go.
fn shadowed(
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
    is_going: impl Fn(&Task) -> bool,
) -> Vec<Arc<Task>> {
    let mut ids = BTreeSet::from_iter(tasks.iter().map(|task| &task.id));
    ids.retain(|id| snapshot.named(id).iter().all(|it| is_going(it)));
    let earlier = ids.into_iter().flat_map(|id| snapshot.archived(id));
    earlier
        .filter(|it| it.state.is_finished() && !is_going(it))
        .cloned()
        .collect()
}

/// The id of a task that would go, and that of an unfinished task or run that would stay and needs it.
fn still_needed(
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
    is_going: impl Fn(&Task) -> bool,
) -> Option<(String, String)> {
    let is_last = |task: &&Arc<Task>| snapshot.named(&task.id).iter().all(|it| is_going(it));
    let ids: HashSet<_> = tasks.iter().filter(is_last).map(|task| &task.id).collect();
    let mut staying = snapshot.unfinished().filter(|task| !is_going(task));
    staying.find_map(|task| {
        let awaited = suspension::awaited(task)
            .iter()
            .filter(|_| task.state == State::Suspended);
        let mut needs = task.earlier().chain(&task.parent).chain(awaited);
        let in_same_run = || {
            let group = task
                .group
                .as_deref()
                .filter(|group| snapshot.flows.run(group).is_some())?;
            tasks
                .iter()
                .find(|it| it.group.as_deref() == Some(group))
                .map(|it| &it.id)
        };
        let needed = needs.find(|id| ids.contains(id)).or_else(in_same_run)?;
        Some((needed.clone(), task.id.clone()))
    })
}
