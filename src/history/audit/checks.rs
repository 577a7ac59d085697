//! Judges what a commit did about a task's review and its conditions.

use std::collections::HashSet;
use std::sync::Arc;

use super::change::Change;
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::each::fan::Fan;
use crate::format::record::State;
use crate::format::review::Verdict;
use crate::format::task::Task;
use crate::rules::features::each::items;
use crate::rules::policy::conditions::{self, Doom};
use crate::rules::snapshot::Snapshot;

/// The queue before and after a commit. One commit may hold several steps, so a rule is kept if it
/// holds at either end.
pub(super) type Ends<'a> = [&'a Snapshot; 2];

/// Why `task` should not have started, going by its conditions and by what it reviews.
pub(super) fn wrong_start(ends: Ends<'_>, task: &Task) -> Option<String> {
    if task.is_review() && ends.iter().all(|end| end.reviewed_by(task).is_none()) {
        return Some("it started with no result waiting for its verdict".to_owned());
    }
    let may_run = |end: &&Snapshot| {
        !lacks_input(end, task)
            && has_failure(end, task) != Some(false)
            && is_true(end, task) == Some(true)
    };
    (!ends.iter().any(may_run)).then(|| "it started although its condition didn't hold".to_owned())
}

/// Why `task`, which has started, was not to be run at all.
pub(super) fn not_to_run(ends: Ends<'_>, task: &Task) -> Option<String> {
    if task.is_container() {
        return Some("it is a container, and was claimed".to_owned());
    }
    let is_held = |end: &&Snapshot| {
        (end.task(&task.file)).is_some_and(|task| task.hold_at_source().is_some())
    };
    (ends.iter().all(is_held)).then(|| "it started while its source held it".to_owned())
}

/// Says so if `task` started while a task that a merge into the same branch had sent back was being redone.
pub(super) fn out_of_turn(ends: Ends<'_>, task: &Task) -> Option<String> {
    let is_redo = |task: &Task| {
        !task.is_merge_or_hook() && task.attempts.iter().any(|it| it.unmerged.is_some())
    };
    let branch = branch_with_turns(task)?;
    let is_first_merge =
        task.is(Builtin::Merge) && !is_redo(ends[1].dependency(task.parent.as_ref()?)?);
    if !is_redo(task) && !is_first_merge {
        return None;
    }
    let other = running_throughout(ends)
        .find(|other| is_redo(other) && branch_of(other) == Some(branch))?;
    Some(format!(
        "it started while {} had its turn at that branch",
        other.id
    ))
}

/// Says so if `task` started while one of its dependencies was being merged into the same branch.
pub(super) fn ahead_of_merge(ends: Ends<'_>, task: &Task) -> Option<String> {
    let branch = branch_with_turns(task).filter(|_| !task.is_offspring())?;
    let mut merges = running_throughout(ends)
        .filter(|other| other.is(Builtin::Merge) && branch_of(other) == Some(branch));
    let id = merges.find_map(|merge| {
        merge
            .parent
            .as_ref()
            .filter(|id| task.depends_on.contains(id))
    })?;
    Some(format!("it started while {id} was being merged"))
}

fn branch_of(task: &Task) -> Option<(&str, &str)> {
    Some((&task.code.as_ref()?.repo, task.merge_target()?))
}

/// The branch of a claimed task, unless its worker is of format version 1, which took no turns.
fn branch_with_turns(task: &Task) -> Option<(&str, &str)> {
    task.claim.as_ref()?.format_version.and(branch_of(task))
}

fn running_throughout([before, after]: Ends<'_>) -> impl Iterator<Item = &Arc<Task>> {
    after.assigned().filter(|task| {
        let ends = before.task(&task.file).zip(task.claim.as_ref());
        ends.is_some_and(|(old, claim)| old.is_held_by(&claim.token))
    })
}

/// Says so if the commit completed a container before one of its parts.
pub(super) fn wrong_gathering(ends: Ends<'_>, change: &Change<'_>) -> Option<String> {
    let task = change.new;
    let was_completed = change.old.is_some_and(|old| old.state == State::Completed);
    if !task.is_container()
        || task.state != State::Completed
        || was_completed
        || change.is_dictated()
    {
        return None;
    }
    let is_open = |id: &&String| !ends.iter().any(|end| end.is_met(id));
    let open = task.depends_on.iter().find(is_open)?;
    Some(format!("it was completed before its part {open}"))
}

/// Says so if the commit skipped a task that had to run.
pub(super) fn wrong_skip(ends: Ends<'_>, change: &Change<'_>) -> Option<String> {
    let (task, was) = (change.new, change.old.map(|old| old.state));
    let is_by_rule = change.actions.contains(&CommitAction::Skipped) || !change.is_dictated();
    let was_turned_down = task.is_item()
        && change.old.is_some_and(|old| {
            let has = |action| change.actions.contains(&action);
            let has_stopped = matches!(old.state, State::Waiting | State::Failed);
            (has(CommitAction::Rejected) && old.unapproved.is_some())
                || (has(CommitAction::Cancelled) && (has_stopped || old.unapproved.is_some()))
        });
    if task.state != State::Skipped || was == Some(State::Skipped) || !is_by_rule || was_turned_down
    {
        return None;
    }
    let has_grounds = |end: &&Snapshot| {
        let has_skipped_item = task.is(Builtin::Each)
            && items::listed(end, task)
                .first()
                .is_some_and(|item| end.is_skipped(&item.id));
        lacks_input(end, task)
            || has_skipped_item
            || has_failure(end, task) == Some(false)
            || is_true(end, task) == Some(false)
    };
    (!ends.iter().any(has_grounds)).then(|| "it was skipped although its condition held".to_owned())
}

/// Says what is wrong with the rounds of review that the commit recorded.
pub(super) fn wrong_round(ends: Ends<'_>, change: &Change<'_>) -> Option<String> {
    let (old, new) = (
        change.old.map_or(&[][..], |old| &old.rounds),
        &change.new.rounds,
    );
    if old == new || change.is_dictated() {
        return None;
    }
    let mut seen = HashSet::new();
    for (at, round) in new.iter().enumerate() {
        let (id, last) = (&round.task, new[..at].last());
        let is_new = !old.contains(round);
        let number = last
            .filter(|last| last.sent_back)
            .map_or(1, |last| last.round + 1);
        if (!seen.insert((id, &round.subject)) || round.round != number) && is_new {
            return Some(format!("the round of {id} is counted twice or out of turn"));
        }
        let most = change.new.review.as_ref().map_or(0, |review| review.rounds);
        if is_new && round.sent_back && (round.approve != Some(false) || round.round >= most) {
            return Some(format!("{id} sent it back with no right to"));
        }
        let was_judged = old
            .iter()
            .any(|it| (&it.task, it.approve) == (id, round.approve));
        let is_its_verdict = |end: &&Snapshot| {
            let review = end
                .dependency(id)
                .filter(|it| it.has_answer() && it.review_of.as_ref() == Some(&change.new.id));
            let verdict = review.and_then(|it| Verdict::parse(&it.result()?).ok());
            verdict.map(|it| it.approve) == round.approve
        };
        if round.approve.is_some() && !was_judged && !ends.iter().any(is_its_verdict) {
            return Some(format!("it records a verdict that {id} didn't give"));
        }
        if round.approve == Some(true)
            && !was_judged
            && change.new.state == State::Completed
            && round.subject != change.new.review_subject()
        {
            return Some(format!("{id} passed another result than this one"));
        }
    }
    None
}

fn lacks_input(snapshot: &Snapshot, task: &Task) -> bool {
    let is_skipped = |name: &String| snapshot.is_skipped(name);
    let first = task.depends_on.first().is_some_and(is_skipped);
    let list = || Fan::of(task).is_ok_and(|fan| fan.items.is_none() && is_skipped(&fan.list));
    (first && !task.is_item() && task.depends_on.iter().all(is_skipped))
        || (first && task.row.is_some_and(|row| row.is_of_later_pass))
        || (task.is(Builtin::Each) && list())
}

/// `None` if the task has no `after_failure`.
fn has_failure(snapshot: &Snapshot, task: &Task) -> Option<bool> {
    let mut watched = task
        .after_failure
        .iter()
        .filter_map(|id| snapshot.dependency(id));
    let has_failed =
        watched.any(|it| matches!(conditions::doom(snapshot, it), Some(Doom::Failed(_))));
    (!task.after_failure.is_empty()).then_some(has_failed)
}

/// `None` if the task's `when` can't be decided.
fn is_true(snapshot: &Snapshot, task: &Task) -> Option<bool> {
    match &task.when {
        Some(when) => when
            .is_true(&conditions::variables(snapshot, task).ok()?)
            .ok(),
        None => Some(true),
    }
}
