//! Waits until tasks have ended, or can't go on without a person.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Explainer, Phase, Selection, Snapshot};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::usage::Usage;
use crate::queue::{Error, Queue, WAIT_POLL};
use crate::rules::features::merge_tasks;
use crate::rules::lifecycle::readiness;
use crate::rules::policy::budget::Shortfall;
use crate::rules::policy::review;

/// The most entries in [`Waited::reasons`].
const MOST_REASONS: usize = 20;

pub(crate) struct Wait {
    pub(crate) selection: Selection,
    pub(crate) timeout: Option<Duration>,
    pub(crate) poll: Duration,
}

pub(crate) struct Waited {
    pub(crate) snapshot: Arc<Snapshot>,
    /// The awaited tasks that still exist, followed by their merge and hook tasks.
    pub(crate) tasks: Vec<Arc<Task>>,
    pub(crate) all_completed: bool,
    pub(crate) timed_out: bool,
    /// For the first few tasks that didn't complete, why not.
    pub(crate) reasons: Vec<String>,
}

/// How far the awaited tasks have come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) total: usize,
    pub(crate) ended: usize,
    pub(crate) failed: usize,
    pub(crate) usage: Usage,
}

/// Waits until one task has ended or needs a person.
pub(crate) async fn task(queue: &Queue, name: &str) -> Result<(), Error> {
    queue
        .until(WAIT_POLL, |snapshot| {
            let task = snapshot.find(name)?;
            let needs_person =
                task.state == State::Waiting && !review::is_under_way(snapshot, &task);
            Ok((task.state.is_finished() || needs_person).then_some(()))
        })
        .await
}

/// Waits for the tasks that the selection matches at the start, and for their merge and hook tasks.
pub(crate) async fn tasks(
    queue: &Queue,
    wait: Wait,
    progress: impl FnMut(Tally),
) -> Result<Waited, Error> {
    let mut awaited = wait
        .selection
        .resolve(&queue.snapshot(), queue.clock().calendar())?;
    // A task answers for its reviews, and nobody waits for a dropped row.
    let is_named = !wait.selection.names.is_empty();
    awaited.retain(|task| is_named || !(task.is_review() || task.is_dropped()));
    let settled = until_settled(queue, awaited.clone(), wait.poll, progress);
    let waited = tokio::time::timeout(wait.timeout.unwrap_or(Duration::MAX), settled).await;
    let timed_out = waited.ok().transpose()?.is_none();

    let snapshot = queue.snapshot();
    let later = merge_tasks::of(&snapshot, &merge_tasks::on_code(&awaited));
    let known: HashSet<_> = later.iter().map(|step| step.id.clone()).collect();
    let is_single = wait.selection.names.len() == 1;
    awaited.retain(|task| {
        !known.contains(&task.id) && (is_single || !merge_tasks::is_superseded(&snapshot, task))
    });
    awaited.extend(later);
    let tasks = Vec::from_iter(
        awaited
            .iter()
            .filter_map(|task| snapshot.current(task))
            .cloned(),
    );
    Ok(Waited {
        all_completed: tasks.len() == awaited.len() && tasks.iter().all(|task| is_over(task)),
        reasons: reasons(queue, &snapshot, &awaited),
        snapshot,
        tasks,
        timed_out,
    })
}

/// An item that its source has cancelled or dropped is nothing that failed here.
fn is_over(task: &Task) -> bool {
    task.is_done() || task.is_closed_at_source() || task.is_dropped()
}

async fn until_settled(
    queue: &Queue,
    mut awaited: Vec<Arc<Task>>,
    poll: Duration,
    mut progress: impl FnMut(Tally),
) -> Result<(), Error> {
    let coded = merge_tasks::on_code(&awaited);
    let ids: HashSet<_> = awaited.iter().map(|task| task.id.clone()).collect();
    let count = |tally: &mut Tally, task: &Task| {
        tally.ended += usize::from(task.state.is_finished());
        tally.failed += usize::from(task.state == State::Failed);
        // A parent's usage includes its subtasks'.
        if !task.parent.as_ref().is_some_and(|id| ids.contains(id)) {
            tally.usage.add(task.used());
        }
    };
    let mut archived = Tally {
        total: awaited.len(),
        ..Tally::default()
    };
    let mut has_warned = false;
    let look = |snapshot: &Arc<Snapshot>| {
        // Archived tasks are counted once and dropped, since looking them up again would read the
        // archive at every commit.
        awaited.retain(|task| {
            let done = snapshot
                .current(task)
                .filter(|task| task.is_archived() && task.state.is_finished());
            done.inspect(|task| count(&mut archived, task)).is_none()
        });
        let live = || awaited.iter().filter_map(|task| snapshot.current(task));
        let mut tally = archived;
        live().for_each(|task| count(&mut tally, task));
        progress(tally);
        let now = queue.clock().calendar();
        if !has_warned && let Some(why) = day_over(snapshot, live(), now) {
            tracing::warn!("{why}");
            has_warned = true;
        }
        let stuck = Explainer::new(snapshot, now).stuck_or_waiting();
        let is_open =
            |task: &Arc<Task>| !task.state.is_finished() && !stuck.contains_key(task.file.as_str());
        let goes_on = live()
            .chain(&merge_tasks::of(snapshot, &coded))
            .any(is_open);
        Ok((!goes_on).then_some(()))
    };
    queue.until(poll, look).await
}

/// Says so if the next of `tasks` to start has to wait for midnight.
fn day_over<'a>(
    snapshot: &Snapshot,
    mut tasks: impl Iterator<Item = &'a Arc<Task>>,
    now: Timestamp,
) -> Option<String> {
    let next = tasks.find(|task| {
        task.state == State::Pending && readiness::obstacle(snapshot, task, now).is_none()
    })?;
    match readiness::shortfall(snapshot, next, now)? {
        Shortfall::DayOver(why) if readiness::seems_paid(snapshot, next) => Some(why),
        _ => None,
    }
}

fn reasons(queue: &Queue, snapshot: &Snapshot, awaited: &[Arc<Task>]) -> Vec<String> {
    let explainer = Explainer::new(snapshot, queue.clock().calendar());
    let stuck = explainer.stuck_or_waiting();
    let reason = |awaited: &Arc<Task>| {
        let Some(task) = snapshot.current(awaited) else {
            return Some(format!(
                "{} was deleted, or its file can't be read",
                awaited.id
            ));
        };
        let (phase, why) = explainer.task(task);
        let root = stuck
            .get(task.file.as_str())
            .filter(|_| ![Phase::Held, Phase::Stored(State::Waiting)].contains(&phase));
        let why = root.map(|root| format!("held up by {root}")).or(why);
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        (!task.is_done()).then(|| format!("{} is {}{why}", task.id, phase.as_str()))
    };
    let is_undone = |it: &&Arc<Task>| snapshot.current(it).is_none_or(|task| !is_over(task));
    let mut undone = awaited.iter().filter(is_undone);
    let mut reasons = Vec::from_iter(undone.by_ref().take(MOST_REASONS).filter_map(reason));
    let more = undone.count();
    reasons.extend((more > 0).then(|| format!("and {more} more")));
    reasons
}
