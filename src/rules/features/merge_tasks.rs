//! The merge tasks and hook tasks that follow a task on code, and what they mean for that parent task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::format::builtin::Builtin;
use crate::format::code;
use crate::format::commit::CommitAction;
use crate::format::record::{AttemptRecord, Ending, State};
use crate::format::task::Task;
use crate::format::text;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::{stale, steer};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Refusal, graph};

/// How often merges send a task back before a person must `retry` it. Each time is paid for.
const MOST_REOPENINGS: usize = 3;

/// How far a completed task's commit is from being merged.
pub(crate) enum Landing<'a> {
    /// The task rightly changed nothing.
    Needless,
    /// No merge is queued, so a person has yet to look at it.
    Awaited,
    /// By this merge task, which hasn't finished.
    Queued(&'a Arc<Task>),
    Failed(&'a Arc<Task>),
    Merged(&'a Arc<Task>),
}

/// Each parent's merge and hook tasks, by the parent's id.
pub(crate) struct Steps<'a>(HashMap<&'a str, Vec<&'a Arc<Task>>>);

/// Whether `task` is a merge or hook task for an outdated commit: its parent has since been sent
/// back, or has made another commit.
pub(crate) fn is_superseded(snapshot: &Snapshot, task: &Task) -> bool {
    let parent = task.parent.as_deref().filter(|_| task.is_merge_or_hook());
    parent
        .and_then(|id| snapshot.dependency(id))
        .is_some_and(|parent| {
            let work = parent.attempts.last().and_then(|last| last.code.as_deref());
            !matches!(parent.state, State::Completed | State::Waiting)
                || parent.edited
                || work.map(|work| work.commit.clone()) != task.step_commit()
        })
}

/// Says so if no merge may send the completed `task` back again.
pub(crate) fn why_not_reopened(task: &Task) -> Option<String> {
    // An earlier attempt that passed and wasn't sent back by a merge was retried by a person.
    let was_retried = |it: &&AttemptRecord| {
        let verdict = it.gate.as_deref().and_then(|gate| gate.verdict.as_deref());
        it.outcome == Ending::Completed
            && it.unmerged.is_none()
            && verdict != Some(&CommitAction::Rejected.to_string())
    };
    let since_retry = task
        .attempts
        .iter()
        .rev()
        .skip(1)
        .take_while(|it| !was_retried(it));
    (since_retry.filter(|it| it.unmerged.is_some()).count() >= MOST_REOPENINGS).then(|| {
        format!(
            "{id} has been sent back by {MOST_REOPENINGS} merges, and `gitcrew retry {id}` lets it try again",
            id = task.id
        )
    })
}

impl<'a> Steps<'a> {
    /// Those among `tasks` that aren't superseded.
    pub(crate) fn among(snapshot: &Snapshot, tasks: impl Iterator<Item = &'a Arc<Task>>) -> Self {
        let mut steps = HashMap::<_, Vec<_>>::new();
        for step in tasks.filter(|task| task.is_merge_or_hook() && !is_superseded(snapshot, task)) {
            if let Some(parent) = step.parent.as_deref() {
                steps.entry(parent).or_default().push(step);
            }
        }
        Self(steps)
    }

    /// All but those in a large archive.
    pub(crate) fn at_hand(snapshot: &'a Snapshot) -> Self {
        Self::among(snapshot, snapshot.at_hand())
    }

    pub(crate) fn of(&self, id: &str) -> &[&'a Arc<Task>] {
        self.0.get(id).map_or(&[], Vec::as_slice)
    }

    /// The branches that the task's commit was merged into.
    pub(crate) fn merged_into(&self, task: &Task) -> Vec<String> {
        self.of(&task.id)
            .iter()
            .filter_map(|step| merged_into(step))
            .collect()
    }

    /// `None` unless the task has completed with a commit.
    pub(crate) fn landing(&self, task: &Task) -> Option<Landing<'a>> {
        if task.completed_work()?.is_empty() {
            return Some(Landing::Needless);
        }
        let merge = |is_in: fn(State) -> bool| {
            let mut steps = self.of(&task.id).iter().copied();
            steps.find(|step| step.is(Builtin::Merge) && is_in(step.state))
        };
        let found = merge(|state| !state.is_finished()).map(Landing::Queued);
        let found = found.or_else(|| merge(|state| state == State::Completed).map(Landing::Merged));
        let found = found.or_else(|| merge(|state| state == State::Failed).map(Landing::Failed));
        Some(found.unwrap_or(Landing::Awaited))
    }

    /// Says whether a completed task's commit has been merged, and what came of its hook.
    pub(in crate::rules) fn describe(&self, task: &Task) -> Option<String> {
        let steps = self.of(&task.id);
        let mut parts = Vec::from_iter(match self.landing(task)? {
            Landing::Needless => {
                Some("it changed no file, so there is nothing to merge".to_owned())
            }
            _ if steps.iter().any(|step| step.is(Builtin::Merge)) => None,
            _ => Some("awaits review".to_owned()),
        });
        let (merges, hooks): (Vec<&Arc<Task>>, Vec<_>) =
            steps.iter().partition(|step| step.is(Builtin::Merge));
        for step in merges.into_iter().chain(hooks) {
            let into = step.merge_target().unwrap_or_default();
            let error = step.last_error().filter(|_| step.state == State::Failed);
            let error = error.map(|it| format!(": {it}")).unwrap_or_default();
            parts.extend(match (step.is(Builtin::Merge), step.state) {
                (true, State::Completed) => Some(format!("merged into {into}")),
                (true, state) => Some(format!(
                    "not merged into {into}: {} is {state}{error}",
                    step.id
                )),
                (false, State::Completed) => {
                    hook_said(step).map(|said| format!("its hook said {said}"))
                }
                (false, state) => Some(format!("its hook {} is {state}{error}", step.id)),
            });
        }
        Some(parts.join("; "))
    }
}

/// The target of `step`, if that is a merge task which has completed.
pub(crate) fn merged_into(step: &Task) -> Option<String> {
    let is_merged = step.is(Builtin::Merge) && step.state == State::Completed;
    step.merge_target().filter(|_| is_merged).map(str::to_owned)
}

/// The last line of a completed hook task's result, which is often a pull request's address.
pub(crate) fn hook_said(hook: &Task) -> Option<String> {
    let result = hook.result().filter(|_| hook.state == State::Completed)?;
    let last = result.trim().lines().last()?;
    Some(text::one_line(text::head(last, 300)))
}

/// The completed hook tasks for commits that `task` has pushed to `branch`, oldest first.
pub(crate) fn hooks_run<'a>(
    snapshot: &'a Snapshot,
    task: &Task,
    branch: &str,
) -> Vec<&'a Arc<Task>> {
    let on_branch = task
        .attempts
        .iter()
        .filter(|it| it.code.as_ref().is_some_and(|work| work.branch == branch));
    let id = |token| code::step_id(task, token, Builtin::Hook, task.merge_target());
    let recorded = on_branch.filter_map(|it| snapshot.dependency(&id(it.token.as_ref())));
    // A reset has wiped the attempts, and an edit may have changed the target.
    let others = snapshot.finished().filter(|step| {
        step.is(Builtin::Hook)
            && step.parent.as_ref() == Some(&task.id)
            && step
                .field("context")
                .is_some_and(|it| it["branch"] == branch)
    });
    let mut hooks = Vec::from_iter(
        recorded
            .chain(others)
            .filter(|it| it.state == State::Completed),
    );
    hooks.sort_by_key(|it| (it.created_at, &it.id));
    hooks.dedup_by_key(|it| &it.id);
    hooks
}

/// Makes stale whatever was built on a commit that a person has just sent back or rejected, unless it is
/// merged already. `before` is the queue without that change.
pub(in crate::rules) fn outdate_dependents(
    draft: &mut Draft<'_>,
    before: &Snapshot,
    by: &str,
) -> Result<(), Refusal> {
    let was_withdrawn = |task: &Arc<Task>| {
        let old = before
            .dependency(&task.id)
            .filter(|old| old.completed_work().is_some());
        old.filter(|_| task.completed_work().is_none())
    };
    let mut next = Vec::from_iter(draft.outcome.tasks.iter().filter_map(was_withdrawn));
    if next.is_empty() {
        return Ok(());
    }
    let steps = Steps::among(before, before.tasks());
    let mut dependents = HashMap::<&str, Vec<&Arc<Task>>>::new();
    for task in before.tasks().filter(|task| !task.is_offspring()) {
        for name in &task.depends_on {
            dependents.entry(name).or_default().push(task);
        }
    }
    let is_merged = |task: &Task| matches!(steps.landing(task), Some(Landing::Merged(_)));
    next.retain(|task| !is_merged(task));
    let mut seen = HashSet::<&str>::from_iter(next.iter().map(|task| task.file.as_str()));
    let mut built = Vec::new();
    while let Some(task) = next.pop() {
        for dependent in graph::names_of(before, task)
            .filter_map(|name| dependents.remove(name))
            .flatten()
        {
            if !is_merged(dependent) && seen.insert(&dependent.file) {
                next.push(dependent);
                built.extend(draft.snapshot.current(dependent).cloned());
            }
        }
    }
    stale::mark(
        draft,
        &built,
        "the commit that it was built on was sent back",
        by,
    )?;
    built
        .iter()
        .try_for_each(|task| steer::cancel_steps(draft, task, by))
}

/// The ids of the `tasks` that are on code, and so can have merge or hook tasks.
pub(crate) fn on_code(tasks: &[Arc<Task>]) -> Vec<String> {
    let coded = tasks.iter().filter(|task| task.code.is_some());
    coded.map(|task| task.id.clone()).collect()
}

/// The merge and hook tasks of the tasks in `ids`. A task on code isn't over until these have ended too.
pub(crate) fn of(snapshot: &Snapshot, ids: &[String]) -> Vec<Arc<Task>> {
    if ids.is_empty() {
        return Vec::new();
    }
    let steps = Steps::at_hand(snapshot);
    let theirs = ids.iter().flat_map(|id| steps.of(id));
    theirs.map(|step| Arc::clone(step)).collect()
}

/// Splits a group's tasks on code into the tasks with a commit to merge, and the reasons why the
/// others have none.
pub(crate) fn mergeable(mut tasks: Vec<Arc<Task>>) -> (Vec<Arc<Task>>, Vec<String>) {
    tasks.retain(|task| task.code.is_some() && !task.is_merge_or_hook() && !task.is_review());
    tasks.retain(|task| !task.is_closed_at_source());
    let (done, rest): (Vec<_>, Vec<_>) = (tasks.into_iter())
        .partition(|task| task.completed_work().is_some_and(|work| !work.is_empty()));
    (
        done,
        rest.iter().map(|task| nothing_to_merge(task)).collect(),
    )
}

/// Refuses a merge into the queue's own branch, or into a task's work branch.
pub(crate) fn check_target(into: &str, is_queue: bool) -> Result<(), Refusal> {
    if is_queue || into.starts_with(code::WORK_BRANCHES) {
        return Err(Refusal::new(code::not_for_code(into)));
    }
    Ok(())
}

pub(crate) fn nothing_to_merge(task: &Task) -> String {
    let why = match task.state {
        _ if task.code.is_none() => "has no `code`".to_owned(),
        _ if let Some(why) = task.why_stale() => why.to_owned(),
        State::Completed if task.completed_work().is_some() => "changed no file".to_owned(),
        State::Completed => "completed with no commit".to_owned(),
        state => format!("is {state}"),
    };
    format!("{} {why}, so there is nothing to merge", task.id)
}

/// Whether a listing that has the task's parent needs no row for the task itself.
pub(crate) fn folds(task: &Task, is_listed: impl Fn(&str) -> bool) -> bool {
    task.is_merge_or_hook() && task.parent.as_deref().is_some_and(is_listed)
}
