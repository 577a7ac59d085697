//! A person's actions on existing tasks: edit, cancel, retry, release, reset, remove, archive and gate decisions.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Phase, Problem, Selection, Snapshot, bad_request, problems_of, submit};
use crate::format::commit::CommitAction;
use crate::format::ids::Random;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::queue::{Error, Queue};
use crate::rules::lifecycle::archive;
use crate::rules::policy::gate::{self, Wait};
use crate::rules::{self, Operation, graph};

pub(crate) use crate::rules::lifecycle::steer::Action;
pub(crate) use crate::rules::policy::gate::GateDecision;

/// The most tasks that a queue can have and still count as a game.
const GAME_SIZE: usize = 20;

pub(crate) struct Steered {
    pub(crate) recorded_as: CommitAction,
    /// The tasks that changed, as they are after the change.
    pub(crate) tasks: Vec<Arc<Task>>,
    pub(crate) problems: Vec<Problem>,
    /// The ids of completed tasks that were built on a result which this action discarded.
    pub(crate) outdated: Vec<String>,
}

/// What a person can do to a task as it stands.
pub(crate) struct Choices {
    /// The allowed actions, by their names in the HTTP API.
    pub(crate) verbs: Vec<&'static str>,
    /// What the task waits for: permission to `start`, an `answer`, or a `review`.
    pub(crate) wants: Option<&'static str>,
}

/// Does `action` to the chosen tasks, in one commit.
pub(crate) async fn steer(
    queue: &Queue,
    action: Action,
    selection: Selection,
) -> Result<Steered, Error> {
    check(&action)?;
    let recorded_as = action.recorded_as();
    let tasks = submit(queue, |by| Operation::Steer {
        action,
        selection,
        by,
    })
    .await?
    .tasks;
    let snapshot = queue.snapshot();
    let outdated = graph::outdated(&snapshot, &tasks).into_iter();
    Ok(Steered {
        recorded_as,
        problems: problems_of(queue, tasks.iter().filter(|task| !task.is_outdated())),
        outdated: outdated.map(str::to_owned).collect(),
        tasks,
    })
}

/// Writes what [`super::read::current`] shows, if no worker or command has yet.
pub(crate) async fn catch_up(queue: &Queue) -> Result<(), Error> {
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    let tried = rules::decide(&snapshot, &Operation::CatchUp, now, &mut Random::seeded(0))?;
    if !tried.transitions.is_empty() {
        queue.submit(Operation::CatchUp).await?;
    }
    Ok(())
}

/// Deletes the chosen tasks, in one commit, and returns them as they were.
pub(crate) async fn remove(queue: &Queue, selection: Selection) -> Result<Vec<Arc<Task>>, Error> {
    Ok(submit(queue, |by| Operation::Remove { selection, by })
        .await?
        .tasks)
}

/// Resets every task for a game's next round. Refuses unless the queue looks like a game: few tasks, all in
/// groups. Any other queue may hold too much paid work to reset without an explicit selection.
pub(crate) async fn next_round(queue: &Queue) -> Result<Steered, Error> {
    let snapshot = queue.snapshot();
    let size = snapshot.count();
    if size > GAME_SIZE || snapshot.tasks().any(|task| task.group.is_none()) {
        let all = text::count(size, "task");
        return Err(bad_request(format!(
            "that would run all {all} again; if you mean it add --all, or choose by id, --group or --state"
        )));
    }
    steer(queue, Action::Reset, Selection::default()).await
}

/// Moves the chosen finished tasks to `done/`. `moved` is given the tasks of each commit.
pub(crate) async fn archive(
    queue: &Queue,
    selection: Selection,
    mut moved: impl FnMut(&[Arc<Task>]),
) -> Result<(), Error> {
    let operation = Operation::Archive {
        selection,
        by: queue.user().await,
    };
    loop {
        let tasks = queue.submit(operation.clone()).await?.tasks;
        moved(&tasks);
        if tasks.len() < archive::BATCH {
            return Ok(());
        }
    }
}

/// Tries the actions that may be refused on a copy of the snapshot. `remove` is offered untried, since its
/// refusal says what must go first.
pub(crate) fn choices(snapshot: &Snapshot, task: &Task, phase: Phase, now: Timestamp) -> Choices {
    let is_waiting = matches!(phase, Phase::Stored(State::Waiting) | Phase::Reviewing);
    let allows = |action: Action| {
        let operation = Operation::Steer {
            action,
            selection: Selection::named(vec![task.file.clone()]),
            by: String::new(),
        };
        rules::decide(snapshot, &operation, now, &mut Random::seeded(0)).is_ok()
    };
    let decides = |decision| is_waiting && allows(Action::Gate(decision));
    let is_held_at_source = task.state == State::Pending && task.hold_at_source().is_some();
    let offered = [
        ("approve", decides(GateDecision::Approve)),
        ("answer", decides(GateDecision::Answer(String::new()))),
        ("reject", decides(GateDecision::reject(String::new()))),
        // Trying it on a task with a commit would read the whole archive.
        (
            "retry",
            task.completed_work().is_some()
                || task.is_outdated()
                || (task.state.is_finished() && allows(Action::Retry { note: None })),
        ),
        (
            "release",
            task.state == State::Assigned || is_held_at_source,
        ),
        (
            "reset",
            task.state == State::Suspended || task.resume.is_some(),
        ),
        ("edit", !task.is_merge_or_hook()),
        (
            "cancel",
            !task.state.is_finished() || task.state == State::Failed,
        ),
        ("remove", task.state != State::Assigned),
    ];
    Choices {
        verbs: offered
            .into_iter()
            .filter(|it| it.1)
            .map(|it| it.0)
            .collect(),
        wants: gate::wait(task)
            .filter(|_| is_waiting)
            .map(|wait| match wait {
                Wait::Start => "start",
                Wait::Question(asked) if !gate::seeks_verdict(task, asked) => "answer",
                Wait::Question(_) | Wait::Review => "review",
            }),
    }
}

fn check(action: &Action) -> Result<(), Error> {
    let checked = match action {
        Action::Edit(changes) if changes.is_empty() => Err("say which fields to change".to_owned()),
        Action::Gate(GateDecision::Answer(answer)) => gate::check_text("an answer", answer),
        Action::Gate(GateDecision::Reject { note, .. }) => gate::check_text("a note", note),
        Action::Retry { note: Some(note) } if !note.trim().is_empty() => {
            gate::check_text("a note", note)
        }
        _ => Ok(()),
    };
    checked.map_err(bad_request)
}
