//! A run's state follows from its steps, and is written in the commit that changes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::flow::run::{RunFile, RunState, task_id};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{fields, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::memory::patterns::{self, Success};
use crate::rules::lifecycle::add;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::lifecycle::steer::Action;
use crate::rules::snapshot::Snapshot;

/// Each step with its task. The task is `None` if it is unpublished, deleted or unreadable.
pub(crate) fn steps<'a>(
    snapshot: &'a Snapshot,
    run: &'a RunFile,
) -> impl Iterator<Item = (&'a str, Option<&'a Arc<Task>>)> {
    run.steps.iter().map(move |step| {
        let task = || snapshot.dependency(&task_id(&run.id, step));
        (step.as_str(), run.is_started.then(task).flatten())
    })
}

/// How many steps have ended in the state `end`. A closed run is counted from its own file, without
/// reading the archive.
pub(crate) fn count(snapshot: &Snapshot, run: &RunFile, end: State) -> usize {
    if run.is_closed && !snapshot.flows.has_astray(run) {
        let is_stale =
            |step| (snapshot.live(&task_id(&run.id, step))).is_some_and(|it| it.is_stale());
        let ended = run.outcomes.iter().filter(|(_, it)| **it == end);
        return ended.filter(|(step, _)| !is_stale(step)).count();
    }
    let tasks = steps(snapshot, run).filter_map(|(_, task)| task);
    tasks
        .filter(|task| task.state == end && !task.is_stale())
        .count()
}

/// Such as "3 of 5 steps completed, and 2 skipped".
pub(crate) fn describe(snapshot: &Snapshot, run: &RunFile) -> String {
    let total = text::count(run.steps.len(), "step");
    let completed = format!(
        "{} of {total} completed",
        count(snapshot, run, State::Completed)
    );
    match count(snapshot, run, State::Skipped) {
        0 => completed,
        skipped => format!("{completed}, and {skipped} skipped"),
    }
}

/// The run's state as its steps imply it, even if the run's file doesn't say so yet.
pub(crate) fn state(snapshot: &Snapshot, run: &RunFile) -> RunState {
    let has_astray = snapshot.flows.has_astray(run);
    if !run.is_started || run.is_cancelled_by_hand() || (run.is_closed && !has_astray) {
        return run.state;
    }
    let going = match run.state {
        RunState::Active if !has_astray => RunState::Active,
        _ => RunState::Running,
    };
    let can_move = |task: &Arc<Task>| can_move(snapshot, run, task);
    if snapshot.unfinished_steps(run).any(can_move) {
        return going;
    }
    let mut ends = BTreeSet::new();
    for (step, task) in steps(snapshot, run) {
        let id = task_id(&run.id, step);
        let is_broken = || snapshot.named(&id).len() > 1 || snapshot.unreadable_as(&id).is_some();
        ends.insert(match task {
            Some(task) if can_move(task) => return going,
            Some(task) if task.is_stale() => State::Pending,
            Some(task) => task.state,
            // Deleting a closed run's tasks doesn't change its recorded outcomes.
            None if run.is_closed => run.outcomes.get(step).copied().unwrap_or(State::Cancelled),
            None if is_broken() => return going,
            None => State::Cancelled,
        });
    }
    match run.state {
        _ if ends.iter().all(|end| end.is_success()) => RunState::Completed,
        RunState::Failed | RunState::Cancelled if run.is_closed => run.state,
        _ if ends.contains(&State::Cancelled) && !ends.contains(&State::Failed) => {
            RunState::Cancelled
        }
        _ => RunState::Failed,
    }
}

/// Whether a step keeps its run going. A step that waits for another step of the run doesn't: the
/// earlier step decides for both.
fn can_move(snapshot: &Snapshot, run: &RunFile, task: &Task) -> bool {
    let is_coming =
        |id: &str| run.step_of(id).is_none() && readiness::awaited(snapshot, id).is_ok();
    match task.state {
        State::Pending => {
            let waits_for_step = || matches!(readiness::upstream(snapshot, task), Some(Obstacle::Upstream(id, _)) if run.step_of(&id).is_some());
            (task.depends_on.iter().rev()).all(|id| snapshot.is_met(id) || is_coming(id))
                && (task.after_failure.is_empty() || !waits_for_step())
        }
        // A stale step waits for a person to retry it.
        State::Completed => {
            task.is_stale() && !matches!(run.state, RunState::Failed | RunState::Cancelled)
        }
        state => !state.is_finished(),
    }
}

/// Updates the runs of the tasks that `draft` has written. Called after every operation.
pub(in crate::rules) fn follow(draft: &mut Draft<'_>) {
    let groups = (draft.outcome.tasks.iter()).filter_map(|task| task.group.as_deref());
    let runs = BTreeSet::from_iter(groups).into_iter();
    let runs = runs.filter_map(|group| draft.snapshot.flows.run(group).cloned());
    for run in Vec::from_iter(runs) {
        let by = draft.author().to_owned();
        // Cancelling the run's other steps is left to `settle`: here they would be added to the
        // outcome, which callers read as the tasks that they changed.
        if !run.is_cancelled_by_hand() {
            reconcile(draft, &run.id, &by);
        }
    }
}

/// Updates runs after edits by hand. A worker requests this with every commit that it tries.
pub(in crate::rules) fn settle(draft: &mut Draft<'_>, by: &str) {
    let flows = draft.snapshot.flows.clone();
    for id in BTreeSet::from_iter(flows.unsettled()) {
        reconcile(draft, id, by);
    }
}

/// Brings the run's file in line with its steps. Writes nothing if the file is already right.
pub(super) fn reconcile(draft: &mut Draft<'_>, id: &str, by: &str) {
    let Some(run) = draft.snapshot.flows.run(id).cloned() else {
        return;
    };
    if run.is_cancelled_by_hand() {
        let _ = draft.all_or_nothing(|draft| cancel(draft, &run, by));
    } else if run.is_started {
        let due = state(&draft.snapshot, &run);
        let is_outdated = || {
            !run.is_closed
                || (draft.snapshot.flows.has_astray(&run)
                    && outcomes(&draft.snapshot, &run) != run.outcomes)
        };
        if due != run.state || (due.is_finished() && is_outdated()) {
            write(draft, &run, run.document.clone(), due, by);
        }
    } else if matches!(run.state, RunState::Active | RunState::Running) {
        // A person has started a draft by editing its file.
        if let Err(why) = draft.all_or_nothing(|draft| start(draft, &run, by)) {
            let mut document = run.document.clone();
            document.set("error", &why.message);
            write(draft, &run, document, RunState::Failed, by);
        }
    }
}

pub(super) fn start(draft: &mut Draft<'_>, run: &RunFile, by: &str) -> Result<(), Refusal> {
    let refuse = |why: String| Refusal::new(format!("the run {} can't start: {why}", run.id));
    let tasks = run.tasks().map_err(refuse)?;
    let mut document = run.document.clone();
    document.set("started_at", &fields::stamp(draft.now));
    document.remove("error");
    write(draft, run, document, RunState::Active, by);
    add::add(draft, &tasks, by).map_err(|why| refuse(why.message))
}

/// Cancels the run and its unfinished steps, including their subtasks.
pub(super) fn cancel(draft: &mut Draft<'_>, run: &RunFile, by: &str) -> Result<(), Refusal> {
    let is_ours =
        |task: &&Arc<Task>| task.group.as_ref() == Some(&run.id) || run.step_of(&task.id).is_some();
    let tasks = draft.snapshot.unfinished().filter(is_ours);
    let tasks = Vec::from_iter(tasks.filter(|_| run.is_started).cloned());
    super::steer_all(draft, &Action::Cancel, &tasks, by)?;
    write(draft, run, run.document.clone(), RunState::Cancelled, by);
    Ok(())
}

fn outcomes(snapshot: &Snapshot, run: &RunFile) -> BTreeMap<String, State> {
    let known = |(step, task): (&str, Option<&Arc<Task>>)| {
        let end = task.map(|task| task.state);
        Some((step.to_owned(), end.or(run.outcomes.get(step).copied())?))
    };
    steps(snapshot, run).filter_map(known).collect()
}

fn write(draft: &mut Draft<'_>, run: &RunFile, mut document: Document, next: RunState, by: &str) {
    let is_news = next != run.state || !run.is_closed;
    document.set("state", next.as_str());
    if next.is_finished() {
        if is_news {
            document.set("ended_at", &fields::stamp(draft.now));
        }
        let outcomes = outcomes(&draft.snapshot, run);
        let ends = outcomes.iter().map(|(step, end)| (step, end.as_str()));
        document.set("outcomes", &BTreeMap::from_iter(ends));
    } else {
        document.remove("ended_at");
        document.remove("outcomes");
    }
    if next == RunState::Completed {
        // Without its definition, the run's file is small, and the run counts as one success for
        // its pattern however often it is reopened.
        document.remove("definition");
    }
    draft.write(&run.file, Some(document.to_bytes().into()));
    // A step that is ended by hand begins and ends in one commit, so the run may have skipped `running`.
    if next.is_finished() && next != run.state && !run.state.may_become(next) {
        draft.record_run(
            CommitAction::RunBecame(RunState::Running),
            &run.id,
            by,
            None,
        );
    }
    let action = if is_news {
        CommitAction::RunBecame(next)
    } else {
        CommitAction::RunUpdated
    };
    draft.record_run(action, &run.id, by, None);
    if next == RunState::Completed {
        learn(draft, run, by);
    }
}

fn learn(draft: &mut Draft<'_>, run: &RunFile, by: &str) {
    let Some(flow) = run.json("definition") else {
        return;
    };
    let values = run.values();
    let words = [run.flow.as_str()].into_iter();
    let words = (words.chain(flow["description"].as_str()))
        .chain(values.values().filter_map(serde_json::Value::as_str))
        .filter(|words| !words.is_empty());
    let about = Vec::from_iter(words.map(|words| text::head(words, 300))).join(" / ");
    let success = Success {
        source: &run.id,
        about: &about,
        flow,
    };
    patterns::learn(draft, &success, by);
}
