//! What people do to tasks: edit, cancel, retry, release and reset.

pub(super) mod changes;
pub(super) mod edit;
mod selection;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::{progress, readiness, suspension};
use crate::format::commit::CommitAction;
use crate::format::document::{self, Document};
use crate::format::each::fan;
use crate::format::record::State;
use crate::format::task::table::{self, Trait};
use crate::format::task::{self, CORRECTION, Task};
use crate::format::{import, limits, text};
use crate::rules::draft::Draft;
use crate::rules::features::{each, merge_tasks};
use crate::rules::policy::budget::charges;
use crate::rules::policy::gate::{self, GateDecision, Wait};
use crate::rules::policy::review;
use crate::rules::{Refusal, graph};
pub(crate) use selection::Selection;

#[derive(Clone, Debug)]
pub(crate) enum Action {
    /// Sets each field, or removes it if the value is `None`.
    Edit(Vec<(String, Option<Box<RawValue>>)>),
    Cancel,
    Retry {
        note: Option<String>,
    },
    Release,
    Reset,
    /// Resets whatever depends on the tasks, too.
    ResetDownstream,
    /// Lets a task that waits for a person go on.
    Gate(GateDecision),
}

impl Action {
    pub(crate) fn recorded_as(&self) -> CommitAction {
        match self {
            Self::Edit(_) => CommitAction::Edited,
            Self::Cancel => CommitAction::Cancelled,
            Self::Retry { .. } => CommitAction::Retried,
            Self::Release => CommitAction::Released,
            Self::Reset | Self::ResetDownstream => CommitAction::Reset,
            Self::Gate(decision) => decision.recorded_as(),
        }
    }
}

pub(in crate::rules) fn steer(
    draft: &mut Draft<'_>,
    action: &Action,
    selection: &Selection,
    by: &str,
) -> Result<(), Refusal> {
    let by_name = !selection.names.is_empty();
    let mut tasks = selection.resolve(&draft.snapshot, draft.now)?;
    if matches!(action, Action::ResetDownstream) {
        tasks = graph::with_downstream(&draft.snapshot, tasks);
    }
    if matches!(action, Action::Retry { .. }) {
        tasks = suspension::with_called_off(&draft.snapshot, tasks);
        tasks = each::items::with_failed_items(&draft.snapshot, tasks);
    }
    if matches!(action, Action::Gate(_)) && !by_name {
        // A decision on a whole group doesn't apply to later gates, whose tasks still wait for dependencies
        // or for their reviewers.
        tasks.retain(|task| match task.state {
            State::Pending => readiness::upstream(&draft.snapshot, task).is_none(),
            _ => !review::is_under_way(&draft.snapshot, task),
        });
    }
    let resets = matches!(action, Action::Reset | Action::ResetDownstream);
    if resets {
        tasks = each::items::without_items(tasks);
    }
    let chosen: HashSet<_> = tasks.iter().map(|task| task.id.clone()).collect();
    let names = HashSet::<&str>::from_iter(selection.names.iter().map(|name| name.trim()));
    let is_named = |task: &Task| names.contains(&*task.id) || names.contains(&*task.file);
    let (mut abandoned, before) = (Vec::new(), draft.snapshot.clone());
    let edited = if matches!(action, Action::Edit(_)) {
        tasks.clone()
    } else {
        Vec::new()
    };
    for task in tasks {
        // Only its name brings back a row that its source no longer has.
        if task.is_dropped() && !by_name && (resets || matches!(action, Action::Retry { .. })) {
            continue;
        }
        // Nor does anything else run an item that is finished at its source.
        if task.is_closed_at_source()
            && (resets || matches!(action, Action::Retry { .. }))
            && !is_named(&task)
        {
            continue;
        }
        // Taking back a whole group's claims lifts no hold.
        if matches!(action, Action::Release)
            && task.state == State::Pending
            && !by_name
            && selection.states.is_empty()
        {
            continue;
        }
        if matches!(action, Action::Retry { .. })
            && !by_name
            && merge_tasks::is_superseded(&draft.snapshot, &task)
        {
            continue;
        }
        if task.is_review()
            && (resets || matches!(action, Action::Retry { .. }))
            && draft.snapshot.reviewed_by(&task).is_none()
        {
            if is_named(&task) {
                return Err(Refusal::new(format!(
                    "{} can't run again: {}",
                    task.id,
                    review::NEEDLESS
                )));
            }
            continue;
        }
        // Retrying a whole group must not pay again for the answers that it already has.
        if matches!(action, Action::Retry { .. })
            && task.is_done()
            && !by_name
            && selection.states.is_empty()
        {
            continue;
        }
        // Cancelling a completed task on code rejects its commit. That needs the task's name, so
        // that cancelling a group never does it by accident.
        let is_rejection = matches!(action, Action::Cancel)
            && by_name
            && task.state == State::Completed
            && task.code.is_some()
            && !task.is_merge_or_hook();
        // Cancelling a failed task dismisses it. Cancelling a whole group leaves its failures in sight.
        let is_dismissal = matches!(action, Action::Cancel)
            && task.state == State::Failed
            && (by_name || !selection.states.is_empty());
        match objection(action, &task).filter(|_| !is_rejection && !is_dismissal) {
            Some(why) if by_name => {
                return Err(Refusal::new(format!("{} is {}{why}", task.id, task.state)));
            }
            Some(_) => {}
            None => {
                apply(draft, action, &task, names.contains(&*task.id), by)?;
                if (matches!(action, Action::Cancel) && task.state == State::Waiting)
                    || (resets && task.state != State::Completed)
                {
                    cancel_steps(draft, &task, by)?;
                }
                let gives_up = resets || matches!(action, Action::Cancel);
                abandoned.extend(gives_up.then_some(task));
            }
        }
    }
    for task in abandoned {
        if task.state == State::Suspended {
            suspension::call_off(draft, &task, by)?;
        }
        each::items::call_off(draft, &task, |_| true, by)?;
    }
    let is_corrected = |item: &Task| {
        let old = before.dependency(&item.id);
        old.is_some_and(|old| item.state != old.state || !item.has_result_of(old))
    };
    each::items::regather(draft, is_corrected, by)?;
    changes::follow(draft, &before, &edited, by)?;
    merge_tasks::outdate_dependents(draft, &before, by)?;
    if resets {
        charges::forgive(draft, |id| chosen.contains(id));
    }
    if matches!(action, Action::Edit(_)) {
        graph::refuse_cycles(&draft.snapshot, &draft.outcome.tasks)?;
    }
    Ok(())
}

/// Cancels the pending merge and hook tasks for a commit of `task` that no longer stands.
pub(in crate::rules) fn cancel_steps(
    draft: &mut Draft<'_>,
    task: &Task,
    by: &str,
) -> Result<(), Refusal> {
    let before = draft.snapshot.clone();
    let own = |other: &&Arc<Task>| merge_tasks::is_superseded(&before, other);
    (before.dependents(&task.id).filter(own))
        .try_for_each(|step| apply(draft, &Action::Cancel, step, false, by))
}

fn objection(action: &Action, task: &Task) -> Option<&'static str> {
    match (action, task.state) {
        (Action::Cancel, State::Completed | State::Failed | State::Skipped) => {
            Some(", so there is nothing to cancel")
        }
        (Action::Retry { .. }, State::Assigned) => {
            Some("; `release` stops that attempt and lets it start again")
        }
        (Action::Retry { .. }, State::Waiting) if task.is_outdated() => None,
        (Action::Retry { .. }, State::Waiting) if gate::question(task).is_some() => {
            Some("; `answer` lets it go on, and `reset` starts it over")
        }
        (Action::Retry { .. }, State::Waiting) if gate::wait(task) == Some(Wait::Review) => {
            Some("; `reject` runs it again with your note")
        }
        (Action::Gate(decision), _) => gate::objection(decision, task),
        (Action::Retry { .. }, State::Waiting | State::Suspended) => {
            Some("; `reset` starts it over")
        }
        (Action::Release, State::Pending) if task.hold_at_source().is_some() => None,
        (Action::Release, state) if state != State::Assigned => {
            Some(", so there is no claim to release")
        }
        _ => None,
    }
}

/// Gives the next attempt a person's note, and keeps it for when the task runs again as stale.
pub(in crate::rules) fn send_back_with(document: &mut Document, note: &str) {
    document.set("retry_note", note);
    document.set(CORRECTION, &text::abridge(note, limits::ERROR_BYTES));
}

/// `by_id` says that the person gave this task's id, rather than its run, group or state.
fn apply(
    draft: &mut Draft<'_>,
    action: &Action,
    task: &Task,
    by_id: bool,
    by: &str,
) -> Result<(), Refusal> {
    let mut document = task.document.clone();
    let (state, note) = match action {
        Action::Edit(changes) => (edit::apply(draft, task, &mut document, changes)?, None),
        // Its step goes on without it.
        Action::Cancel if by_id && task.is_item() && task.group.is_some() => {
            clear_claim(&mut document);
            clear_result(&mut document);
            (State::Skipped, None)
        }
        Action::Cancel => {
            clear_claim(&mut document);
            (State::Cancelled, None)
        }
        Action::Release => {
            clear_claim(&mut document);
            if task.state == State::Pending {
                import::lift_hold(&mut document);
            }
            (State::Pending, None)
        }
        Action::Retry { note } => {
            clear_claim(&mut document);
            clear_result(&mut document);
            amend_last_attempt(&mut document, |last| last.remove("retry_after"));
            // The approval covered the run that completed, so running the task again needs a new approval.
            if task.state == State::Completed {
                document.remove("approved_spec");
            }
            // Retrying a step that isn't stale, or with a note of its own, asks for all of its items again.
            if task.has_answer() || (by_id && note.is_some() && task.is_stale()) {
                document.remove(fan::KEEPS_ITEMS);
            }
            if let Some(note) = note {
                send_back_with(&mut document, note);
            } else if let Some(correction) = task
                .text(CORRECTION)
                .filter(|_| task.is_stale() || task.is_outdated())
            {
                // The person isn't asking for another answer, so what they said of the last one still counts.
                document.set("retry_note", &correction);
            }
            (State::Pending, note.as_deref())
        }
        Action::Gate(decision) => (
            gate::apply(draft, decision, task, &mut document, by),
            decision.note(),
        ),
        Action::Reset | Action::ResetDownstream => {
            progress::discard(draft, task, &mut document);
            table::with(Trait::ByWorker).for_each(|key| clear(&mut document, key));
            (State::Pending, None)
        }
    };
    let comes_back = task.is_archived() && !state.is_finished();
    if let Some(live) = draft.snapshot.live(&task.id).filter(|_| comes_back) {
        return Err(Refusal::new(format!(
            "{} can't come back while {} has its id; `archive` that one once it has finished",
            task.file, live.file
        )));
    }
    if state != task.state || document.to_bytes() != task.document.to_bytes() {
        let task = draft
            .rewrite(task, document, state)
            .map_err(|why| Refusal::new(format!("{}: {why}", task.id)))?;
        draft.record(action.recorded_as(), Some(&task), by, note);
    }
    Ok(())
}

fn amend_last_attempt(document: &mut Document, amend: impl FnOnce(&mut Document)) {
    let mut attempts = task::raw_attempts(document);
    let Some(mut last) = attempts
        .pop()
        .and_then(|raw| serde_json::from_str::<Document>(raw.get()).ok())
    else {
        return;
    };
    let before = last.to_bytes();
    amend(&mut last);
    if last.to_bytes() != before {
        attempts.push(document::raw(&last));
        document.set_lines("attempts", &attempts);
    }
}

pub(in crate::rules) fn clear_claim(document: &mut Document) {
    ["assigned_to", "claim", "spec"]
        .iter()
        .for_each(|key| clear(document, key));
}

pub(in crate::rules) fn clear_result(document: &mut Document) {
    ["result", "result_file"]
        .iter()
        .for_each(|key| clear(document, key));
}

/// Hand-written files list `assigned_to` and `result` as null, so those two are set to null, not removed.
fn clear(document: &mut Document, key: &str) {
    if matches!(key, "assigned_to" | "result") && document.has_key(key) {
        document.set(key, &());
    } else {
        document.remove(key);
    }
}
