//! Skips a task in the commit that decides its condition, and decides it again if the grounds change.
//! A container is completed in the same way.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::conditions;
use crate::format::commit::CommitAction;
use crate::format::condition::Failure;
use crate::format::record::State;
use crate::format::settings::FIRST_VERSION;
use crate::format::task::{SKIP_REASON, Task};
use crate::rules::draft::Draft;
use crate::rules::features::containers;
use crate::rules::features::each::items;
use crate::rules::features::flows::life;
use crate::rules::graph;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::lifecycle::{progress, steer};
use crate::rules::snapshot::Snapshot;

/// Skips what the tasks that `draft` has written lead to skipping. Called after every operation.
pub(in crate::rules) fn follow(draft: &mut Draft<'_>, by: &str) {
    // A task that is skipped joins the outcome, and so has its own turn.
    let mut from = 0;
    while from < draft.outcome.tasks.len() && applies(&draft.snapshot) {
        let (snapshot, mut names) = (&draft.snapshot, HashSet::new());
        let (mut next, mut seen) = (Vec::new(), HashSet::new());
        for task in draft.outcome.tasks[from..]
            .iter()
            .filter_map(|it| snapshot.task(&it.file))
        {
            if task.state == State::Pending {
                next.push(task);
            } else if task.state.is_finished() {
                let names = graph::names_of(snapshot, task).filter(|name| names.insert(*name));
                let dependents = names.filter(|name| {
                    snapshot.dependents(name).next().is_some() && snapshot.is_met(name)
                });
                next.extend(dependents.flat_map(|name| snapshot.dependents(name)));
                next.extend(snapshot.watchers(&task.id));
            }
        }
        let due = next.into_iter().filter(|task| seen.insert(&task.file));
        let due =
            Vec::from_iter(due.filter_map(|task| Some((task.clone(), grounds(snapshot, task)?))));
        from = draft.outcome.tasks.len();
        end(draft, &due, by);
    }
}

/// Skips what [`follow`] can't have seen, such as after an edit by hand.
pub(in crate::rules) fn sweep(draft: &mut Draft<'_>, by: &str) {
    let due = overdue(&draft.snapshot, draft.now);
    end(draft, &due, by);
}

/// The tasks to skip or complete that are ahead of the first one to run in their lane, each with the reason. The
/// rest get there in their turn, so that a commit needn't evaluate a long backlog.
pub(in crate::rules) fn overdue(snapshot: &Snapshot, now: Timestamp) -> Vec<(Arc<Task>, Obstacle)> {
    if !applies(snapshot) {
        return Vec::new();
    }
    let lanes = snapshot
        .lanes()
        .filter(|(lane, _)| !snapshot.settings().is_paused(lane.group.as_deref()));
    let obstacles = lanes.flat_map(|(_, tasks)| {
        tasks.map_while(|task| Some((task, readiness::obstacle(snapshot, task, now)?)))
    });
    let due = obstacles.filter(|(_, obstacle)| ends_task(obstacle));
    due.map(|(task, obstacle)| (task.clone(), obstacle))
        .collect()
}

/// Makes skipped tasks pending again if their grounds came from a task that `draft` has reopened.
pub(in crate::rules) fn reconsider(draft: &mut Draft<'_>, before: &Snapshot, by: &str) {
    let snapshot = draft.snapshot.clone();
    let is_reopened = |task: &&Arc<Task>| {
        !task.state.is_finished()
            && before
                .dependency(&task.id)
                .is_some_and(|old| old.state.is_finished())
    };
    let reopened = Vec::from_iter(draft.outcome.tasks.iter().filter(is_reopened).cloned());
    if reopened.is_empty() || !applies(&snapshot) {
        return;
    }
    let names = HashSet::from_iter(
        reopened
            .iter()
            .flat_map(|it| graph::names_of(&snapshot, it)),
    );
    let skipped = snapshot.loaded().chain(snapshot.sealed(&[State::Skipped]));
    let mut left = Vec::from_iter(skipped.filter(|task| {
        is_skipped_by_rule(task)
            && !task.is_offspring()
            && conditions::is_after(&snapshot, task, &names)
    }));
    loop {
        let is_groundless = |task: &mut &Arc<Task>| {
            !matches!(
                readiness::upstream(&draft.snapshot, task),
                Some(Obstacle::Skip(_))
            )
        };
        let due = Vec::from_iter(left.extract_if(.., is_groundless));
        if due.is_empty() {
            return;
        }
        draft.each(&due, |draft, task| {
            let task = draft.rewrite(task, task.document.clone(), State::Pending)?;
            draft.record(
                CommitAction::Reset,
                Some(&task),
                by,
                Some("it will be decided again"),
            );
            Ok(())
        });
    }
}

/// Runs a task with `after_failure` again, if `draft` holds a new failure and those that it ran for are over.
pub(in crate::rules) fn rearm(draft: &mut Draft<'_>, before: &Snapshot, by: &str) {
    let snapshot = &draft.snapshot;
    let mut failed = draft
        .outcome
        .tasks
        .iter()
        .filter(|task| task.state == State::Failed)
        // A failed task that is only edited or archived is no news.
        .filter(|task| {
            before
                .dependency(&task.id)
                .is_none_or(|old| old.state != State::Failed)
        })
        .peekable();
    if failed.peek().is_none() || !applies(snapshot) {
        return;
    }
    let failed = Vec::from_iter(failed);
    // A run's steps are found by their ids, also in the archive.
    let runs = failed
        .iter()
        .filter_map(|task| snapshot.flows.run(task.group.as_deref()?));
    let steps = runs
        .flat_map(|run| life::steps(snapshot, run))
        .filter_map(|(_, task)| task);
    let is_due = |task: &&Arc<Task>| {
        let (now, before) = (conditions::failures(snapshot, task), Failure::of(task));
        let is_known = |it: &Failure| {
            before
                .iter()
                .any(|old| (&old.id, &old.token) == (&it.id, &it.token))
        };
        now.iter()
            .any(|it| failed.iter().any(|task| task.id == it.id))
            && !now.iter().any(is_known)
    };
    let mut seen = HashSet::new();
    let done = snapshot
        .handlers()
        .chain(steps)
        .filter(|it| it.has_answer() && seen.insert(&it.file));
    let due = Vec::from_iter(done.filter(is_due).cloned());
    draft.each(&due, |draft, task| {
        let mut document = task.document.clone();
        steer::clear_claim(&mut document);
        steer::clear_result(&mut document);
        document.remove("approved_spec");
        let task = draft.rewrite(task, document, State::Pending)?;
        draft.record(
            CommitAction::Retried,
            Some(&task),
            by,
            Some("there is a new failure"),
        );
        Ok(())
    });
}

pub(in crate::rules) fn is_skipped_by_rule(task: &Task) -> bool {
    task.state == State::Skipped && task.document.has_key(SKIP_REASON)
}

/// A queue that needs only format version 1 has nothing to skip.
fn applies(snapshot: &Snapshot) -> bool {
    let settings = snapshot.settings();
    settings.hold.is_none()
        && (settings.version > FIRST_VERSION || snapshot.needing_version_2().is_some())
}

fn ends_task(obstacle: &Obstacle) -> bool {
    matches!(obstacle, Obstacle::Skip(_) | Obstacle::Gathered)
}

fn grounds(snapshot: &Snapshot, task: &Task) -> Option<Obstacle> {
    // Dependencies tend to finish in order, so the last is the likeliest to be open.
    let is_due = task.holds.is_empty()
        && task.hold_at_source().is_none()
        && task
            .depends_on
            .iter()
            .rev()
            .all(|name| snapshot.is_met(name));
    is_due
        .then(|| readiness::upstream(snapshot, task))?
        .filter(ends_task)
}

fn end(draft: &mut Draft<'_>, due: &[(Arc<Task>, Obstacle)], by: &str) {
    if due.is_empty() {
        return;
    }
    draft.each(due, |draft, (task, obstacle)| {
        let Obstacle::Skip(why) = obstacle else {
            return containers::complete(draft, task, by);
        };
        items::call_off(draft, task, |_| true, by)?;
        let mut document = task.document.clone();
        progress::discard(draft, task, &mut document);
        steer::clear_claim(&mut document);
        steer::clear_result(&mut document);
        document.set(SKIP_REASON, why);
        let task = draft.rewrite(task, document, State::Skipped)?;
        draft.record(CommitAction::Skipped, Some(&task), by, Some(why));
        Ok(())
    });
}
