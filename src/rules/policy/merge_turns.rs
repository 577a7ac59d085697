//! Tasks that a merge has sent back are redone one at a time, and other merges into their branch wait meanwhile.
//!
//! Redone side by side, all but one would conflict again, and be paid for again. A task also waits for the
//! merges of those that it builds on, since it would inherit their conflicts.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::builtin::Builtin;
use crate::format::code::Work;
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::graph;
use crate::rules::lifecycle::readiness;
use crate::rules::snapshot::{Lane, Snapshot};

/// The id of the task that must reach the branch before `task` may start.
pub(in crate::rules) fn waits_for(
    snapshot: &Snapshot,
    task: &Task,
    now: Timestamp,
) -> Option<String> {
    turn_before(snapshot, task, now).or_else(|| merging_dependency(snapshot, task, now))
}

/// The reviews and merges that are ready, and all that is running.
fn under_way(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Task>> {
    let lanes = (snapshot.lanes())
        .filter(|(lane, _)| lane.is_review || lane.builtin() == Some(Builtin::Merge));
    snapshot
        .assigned()
        .chain(lanes.flat_map(|(_, tasks)| tasks))
}

/// Only for a merge that is running, or that any worker which may take `task` could do.
fn merging_dependency(snapshot: &Snapshot, task: &Task, now: Timestamp) -> Option<String> {
    let branch = target(task).filter(|_| !task.is_offspring() && !task.depends_on.is_empty())?;
    let merges = under_way(snapshot).filter(|step| {
        let has_worker =
            step.state == State::Assigned || step.check.is_none() || step.check == task.check;
        step.is(Builtin::Merge)
            && target(step) == Some(branch)
            && has_worker
            && is_moving(snapshot, step, now)
    });
    let merging = HashSet::<&String>::from_iter(merges.filter_map(|step| step.parent.as_ref()));
    let (mut next, mut seen) = (
        Vec::from_iter((!merging.is_empty()).then_some(task)),
        HashSet::new(),
    );
    while let Some(task) = next.pop() {
        for earlier in graph::upstream(snapshot, task).filter(|it| seen.insert(&it.file)) {
            if merging.contains(&earlier.id) {
                return Some(earlier.id.clone());
            }
            // A task with no commit, such as a container, stands for those before it.
            next.extend(
                earlier
                    .work()
                    .is_none_or(Work::is_empty)
                    .then_some(&**earlier),
            );
        }
    }
    None
}

/// For a merge or a task to be redone, the task whose turn it is.
fn turn_before(snapshot: &Snapshot, task: &Task, now: Timestamp) -> Option<String> {
    let branch = target(task)?;
    let is_redo = !task.is_merge_or_hook() && was_sent_back(task);
    let is_first_merge = task.is(Builtin::Merge) && !was_sent_back(author(snapshot, task)?);
    if !is_redo && !is_first_merge {
        return None;
    }
    under_way(snapshot).find_map(|step| {
        let author = author(snapshot, step)?;
        let is_ahead = if was_sent_back(author) {
            target(author) == Some(branch) && is_moving(snapshot, step, now)
        } else {
            is_redo
                && step.is(Builtin::Merge)
                && step.state == State::Assigned
                && target(step) == Some(branch)
        };
        (is_ahead && author.id != task.id && !step.is(Builtin::Hook)).then(|| author.id.clone())
    })
}

/// The repository and the branch that the task merges into.
fn target(task: &Task) -> Option<(&str, &str)> {
    Some((&task.code.as_ref()?.repo, task.merge_target()?))
}

fn was_sent_back(task: &Task) -> bool {
    task.attempts
        .iter()
        .any(|attempt| attempt.unmerged.is_some())
}

/// The task on code that `step` is, reviews or merges.
fn author<'a>(snapshot: &'a Snapshot, step: &'a Task) -> Option<&'a Task> {
    step.code.as_ref()?;
    if step.is_review() || step.is_merge_or_hook() {
        snapshot
            .dependency(step.parent.as_deref()?)
            .map(Arc::as_ref)
    } else {
        Some(step)
    }
}

/// A step that is paused, or has no worker or no money, must not keep the others waiting.
fn is_moving(snapshot: &Snapshot, step: &Task, now: Timestamp) -> bool {
    step.state == State::Assigned
        || (readiness::own_obstacle(snapshot, step, now).is_none()
            && readiness::is_staffed(snapshot, &Lane::of(step))
            && readiness::first_back(snapshot, step, now).is_none()
            && readiness::shortfall(snapshot, step, now).is_none())
}
