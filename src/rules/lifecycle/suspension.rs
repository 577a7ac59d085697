//! Tasks that wait for their subtasks to end, holding no slot and no claim meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use super::readiness;
use super::{progress, steer};
use crate::format::commit::CommitAction;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::draft::Draft;
use crate::rules::features::delegate;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Refusal, graph};

/// The ids of the subtasks that `task` waits for. A task suspended by hand has none, and stays suspended.
pub(crate) fn awaited(task: &Task) -> &[String] {
    task.resume
        .as_deref()
        .map_or(&[], |resume| &resume.subtasks)
}

/// The subtasks that `task` can wait for: its direct subtasks, except any that depend on `task` itself.
pub(crate) fn awaitable(snapshot: &Snapshot, task: &Task) -> Vec<Arc<Task>> {
    let mut subtasks = delegate::descendants(snapshot, task);
    subtasks.retain(|subtask| {
        subtask.parent.as_ref() == Some(&task.id)
            && graph::ancestors(snapshot, subtask).all(|earlier| earlier.id != task.id)
    });
    subtasks
}

/// The suspended task that waits for `subtask`.
pub(in crate::rules) fn waiter<'a>(
    snapshot: &'a Snapshot,
    subtask: &Task,
) -> Option<&'a Arc<Task>> {
    let parent = snapshot.dependency(subtask.parent.as_deref()?)?;
    (parent.state == State::Suspended && awaited(parent).contains(&subtask.id)).then_some(parent)
}

/// The `ids` whose tasks have yet to end. A task that can't start because a dependency failed
/// counts as ended. So does a deleted task, but not a task whose file is only unreadable.
pub(crate) fn open<'a>(snapshot: &'a Snapshot, ids: &'a [String]) -> impl Iterator<Item = &'a str> {
    let is_open = |id: &&String| match snapshot.named(id).as_slice() {
        [] => snapshot.unreadable_as(id).is_some(),
        tasks => tasks
            .iter()
            .any(|task| !task.state.is_finished() && blocker(snapshot, task).is_none()),
    };
    ids.iter().filter(is_open).map(String::as_str)
}

/// The failed, cancelled or deleted dependency that keeps the pending `task` from ever starting.
fn blocker<'a>(snapshot: &'a Snapshot, task: &'a Task) -> Option<&'a str> {
    let (mut next, mut seen) = (vec![task], HashSet::new());
    while let Some(task) = next.pop() {
        let upstream = task
            .depends_on
            .iter()
            .filter(|_| task.state == State::Pending);
        for id in upstream.filter(|id| seen.insert(*id)) {
            match snapshot.named(id).as_slice() {
                [] if snapshot.unreadable_as(id).is_none() => {
                    match readiness::awaited(snapshot, id) {
                        Ok(member) => next.extend(member.map(AsRef::as_ref)),
                        Err(_) => return Some(id),
                    }
                }
                [other] if matches!(other.state, State::Failed | State::Cancelled) => {
                    return Some(id);
                }
                [other] => next.push(other),
                _ => {}
            }
        }
    }
    None
}

/// Whether a suspended task can go on. After an edit it starts afresh, whatever its subtasks do.
pub(in crate::rules) fn is_ripe(snapshot: &Snapshot, task: &Task) -> bool {
    !awaited(task).is_empty()
        && (progress::usable(task).is_none() || open(snapshot, awaited(task)).next().is_none())
}

pub(in crate::rules) fn describe(snapshot: &Snapshot, task: &Task) -> String {
    let open: Vec<_> = open(snapshot, awaited(task)).collect();
    match open.as_slice() {
        _ if awaited(task).is_empty() => {
            "suspended by hand; set it to pending, or `reset` it".to_owned()
        }
        _ if is_ripe(snapshot, task) => "goes on with the next commit of any worker".to_owned(),
        [id] => format!("waits for its subtask {id}"),
        ids => format!(
            "waits for its subtasks {}",
            text::abridge(&ids.join(", "), 200)
        ),
    }
}

/// Sets each suspended task whose subtasks have ended to pending.
pub(in crate::rules) fn wake(draft: &mut Draft<'_>, by: &str) {
    let ripe = draft
        .snapshot
        .suspended()
        .filter(|task| is_ripe(&draft.snapshot, task));
    let ripe: Vec<_> = ripe.cloned().collect();
    if ripe.is_empty() || draft.snapshot.settings().hold.is_some() {
        return;
    }
    draft.each(&ripe, |draft, task| {
        call_off(draft, task, by)?;
        // Calling off another task's subtasks may have cancelled this task.
        if let Some(task) = draft
            .snapshot
            .task(&task.file)
            .filter(|task| task.state == State::Suspended)
            .cloned()
        {
            let task = draft.rewrite(&task, task.document.clone(), State::Pending)?;
            draft.record(CommitAction::Resumed, Some(&task), by, None);
        }
        Ok(())
    });
}

/// Cancels the unfinished subtasks that `task` waits for, and theirs in turn. Nobody would read
/// their results.
pub(in crate::rules) fn call_off(
    draft: &mut Draft<'_>,
    task: &Task,
    by: &str,
) -> Result<(), Refusal> {
    let subtasks = Vec::from_iter(unfinished(&draft.snapshot, task).cloned());
    cancel_subtasks(draft, task, &subtasks, by)
}

/// Cancels these `subtasks` of `task`, and theirs in turn.
pub(in crate::rules) fn cancel_subtasks(
    draft: &mut Draft<'_>,
    task: &Task,
    subtasks: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    let before = draft.snapshot.clone();
    let mut next = Vec::from_iter(subtasks);
    let mut seen = HashSet::from([&task.file]);
    while let Some(subtask) = next.pop() {
        if !seen.insert(&subtask.file) {
            continue;
        }
        next.extend(unfinished(&before, subtask));
        let note = match blocker(&before, subtask) {
            Some(id) => format!("it depends on {id}, which didn't complete"),
            None => format!("{} no longer waits for it", task.id),
        };
        let mut document = subtask.document.clone();
        steer::clear_claim(&mut document);
        let subtask = draft.rewrite(subtask, document, State::Cancelled)?;
        draft.record(CommitAction::Cancelled, Some(&subtask), by, Some(&note));
    }
    Ok(())
}

/// `tasks`, plus the cancelled subtasks of the cancelled tasks among them. Retried without its
/// subtasks, a task would have no results to report on.
pub(in crate::rules) fn with_called_off(
    snapshot: &Snapshot,
    mut tasks: Vec<Arc<Task>>,
) -> Vec<Arc<Task>> {
    let is_cancelled = |task: &&Arc<Task>| task.state == State::Cancelled;
    let mut seen: HashSet<_> = tasks.iter().map(|task| task.file.clone()).collect();
    let mut next: Vec<_> = tasks.iter().filter(is_cancelled).cloned().collect();
    while let Some(task) = next.pop() {
        let ids = progress::usable(&task).map_or(&[][..], |resume| &resume.subtasks);
        let subtasks = ids.iter().filter_map(|id| snapshot.dependency(id));
        for subtask in subtasks.filter(is_cancelled) {
            if seen.insert(subtask.file.clone()) {
                next.push(subtask.clone());
                tasks.push(subtask.clone());
            }
        }
    }
    tasks
}

fn unfinished<'a>(snapshot: &'a Snapshot, task: &'a Task) -> impl Iterator<Item = &'a Arc<Task>> {
    let subtasks = awaited(task).iter().flat_map(|id| snapshot.named(id));
    subtasks.filter(|subtask| !subtask.state.is_finished())
}
