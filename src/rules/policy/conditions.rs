//! Whether a task whose turn has come runs or is skipped: `when`, `after_failure` and skipped dependencies.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use crate::format::builtin::Builtin;
use crate::format::condition::{Failure, FromFlow, STEPS};
use crate::format::each::Origin;
use crate::format::each::fan::Fan;
use crate::format::each::fan::UNLESS_SKIPPED;
use crate::format::each::joined::Joined;
use crate::format::flow::Values;
use crate::format::flow::run::task_id;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::rules::graph;
use crate::rules::lifecycle::readiness::Obstacle;
use crate::rules::lifecycle::{progress, suspension};
use crate::rules::snapshot::{GroupState, Snapshot};

/// The most passes that a row is followed back through.
const PASSES: usize = 100;

/// Why a task will never complete.
pub(crate) enum Doom<'a> {
    /// This task has failed for good: the task itself, or one that it waits for.
    Failed(&'a Arc<Task>),
    Cancelled,
}

/// The mistake, if `task` names a step that isn't before it, or a task that doesn't exist.
pub(in crate::rules) fn misnamed(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let mut watched = task.after_failure.iter();
    if let Some(id) = watched.find(|id| snapshot.dependency(id).is_none()) {
        return Some(format!(
            "its `after_failure` names {id}, which isn't the id of one readable task"
        ));
    }
    let mut names = task.named_steps().into_iter();
    let name = names.find(|name| step(snapshot, task, name).is_none())?;
    Some(format!(
        "it uses steps.{name}, but no task of that name is before it; add it to `depends_on`"
    ))
}

/// What keeps `task` from running, now that its dependencies have completed or been skipped.
pub(in crate::rules) fn obstacle(snapshot: &Snapshot, task: &Task) -> Option<Obstacle> {
    if let Some(why) = lacks_input(snapshot, task) {
        return Some(Obstacle::Skip(why));
    }
    if let Some(obstacle) = lacks_failure(snapshot, task) {
        return Some(obstacle);
    }
    for (name, step) in steps(snapshot, task) {
        if let Some(why) = step.why_stale() {
            return Some(Obstacle::Held(format!(
                "it uses steps.{name}, which {why}; `retry` that"
            )));
        }
        if !step.state.is_finished() && doom(snapshot, step).is_none() {
            return Some(Obstacle::Upstream(step.id.clone(), step.state));
        }
    }
    let when = task.when.as_ref()?;
    match variables(snapshot, task).and_then(|values| when.is_true(&values)) {
        Ok(true) => None,
        Ok(false) if task.is_item() && when.as_str() == UNLESS_SKIPPED => Some(Obstacle::Skip(
            "an earlier step skipped this item".to_owned(),
        )),
        Ok(false) => Some(Obstacle::Skip(format!(
            "its `when` is false: {}",
            when.as_str()
        ))),
        Err(why) => Some(Obstacle::Held(format!(
            "its `when` can't be decided: {why}; `edit` it, or `retry` the step that it uses"
        ))),
    }
}

/// Says so if all that `task` would work on was skipped.
fn lacks_input(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let is_skipped = |name: &String| snapshot.is_skipped(name);
    // An item's list isn't among its dependencies.
    if !task.depends_on.is_empty() && task.depends_on.iter().all(is_skipped) && !task.is_item() {
        return Some(match &task.depends_on[..] {
            [only] => format!("it depends only on {only}, which was skipped"),
            _ => "all that it depends on was skipped".to_owned(),
        });
    }
    if task.row.is_some_and(|row| row.is_of_later_pass)
        && task.depends_on.first().is_some_and(is_skipped)
    {
        return Some("its row was skipped in the pass before".to_owned());
    }
    if !task.is(Builtin::Each) {
        return None;
    }
    let items = progress::usable(task).map_or(&[][..], |_| suspension::awaited(task));
    if !items.is_empty() && items.iter().all(is_skipped) {
        return Some("all its items were skipped".to_owned());
    }
    let fan = Fan::of(task).ok()?;
    (fan.items.is_none() && is_skipped(&fan.list))
        .then(|| format!("{}, which has its list, was skipped", fan.list))
}

fn lacks_failure(snapshot: &Snapshot, task: &Task) -> Option<Obstacle> {
    let mut open = None;
    for watched in graph::watched(snapshot, task) {
        match doom(snapshot, watched) {
            Some(Doom::Failed(_)) => return None,
            None if !watched.state.is_finished() => open = open.or(Some(watched)),
            _ => {}
        }
    }
    match open {
        Some(watched) => Some(Obstacle::Upstream(watched.id.clone(), watched.state)),
        None if task.after_failure.is_empty() => None,
        None => Some(Obstacle::Skip(format!(
            "it runs only after a failure of {}, and there was none",
            text::abridge(&task.after_failure.join(" or "), 300)
        ))),
    }
}

/// `None` if `task` has completed, was skipped, or may yet do either.
pub(crate) fn doom<'a>(snapshot: &'a Snapshot, task: &'a Arc<Task>) -> Option<Doom<'a>> {
    let (mut next, mut seen, mut doom) = (vec![task], HashSet::new(), None);
    while let Some(task) = next.pop() {
        match task.state {
            State::Failed => return Some(Doom::Failed(task)),
            State::Cancelled => doom = Some(Doom::Cancelled),
            State::Pending => {
                for name in task.depends_on.iter().filter(|name| seen.insert(*name)) {
                    match snapshot.named(name)[..] {
                        [earlier] => next.push(earlier),
                        [] if let GroupState::Lacks(member) = snapshot.group_state(name) => {
                            next.push(member)
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    doom
}

/// The failures that `task` would run for now.
pub(in crate::rules) fn failures(snapshot: &Snapshot, task: &Task) -> Vec<Failure> {
    graph::watched(snapshot, task)
        .filter_map(|watched| failure(snapshot, watched))
        .collect()
}

fn failure(snapshot: &Snapshot, watched: &Arc<Task>) -> Option<Failure> {
    let Doom::Failed(failed) = doom(snapshot, watched)? else {
        return None;
    };
    // Someone who uses only git has nowhere but `result` to give the reason.
    let error = failed
        .last_error()
        .map(str::to_owned)
        .or_else(|| failed.result());
    Some(Failure {
        id: failed.id.clone(),
        error: text::abridge(&error.unwrap_or_default(), limits::ERROR_BYTES),
        stopped: watched.id.clone(),
        token: failed.attempts.last().and_then(|last| last.token.clone()),
    })
}

/// `step` as `steps.NAME`. `whole` is its result, if that overflowed into a file.
pub(crate) fn as_step(snapshot: &Snapshot, step: &Arc<Task>, whole: Option<String>) -> Value {
    let error = failure(snapshot, step).map(|it| match it.id == step.id {
        true => it.error,
        false => format!("it couldn't run, because {} failed: {}", it.id, it.error),
    });
    step.as_step(whole, error)
}

/// Each name under `steps` that `task` uses, with its task.
pub(crate) fn steps<'a>(snapshot: &'a Snapshot, task: &Task) -> Vec<(String, &'a Arc<Task>)> {
    let found = |name: String| step(snapshot, task, &name).map(|step| (name, step));
    task.named_steps().into_iter().filter_map(found).collect()
}

/// A step of the same run, or else the task with that id, if it is before `task`.
fn step<'a>(snapshot: &'a Snapshot, task: &Task, name: &str) -> Option<&'a Arc<Task>> {
    let in_run = task
        .group
        .as_ref()
        .and_then(|run| snapshot.dependency(&task_id(run, name)));
    let step = in_run.or_else(|| snapshot.dependency(name))?;
    let names = HashSet::from_iter(graph::names_of(snapshot, step));
    is_after(snapshot, task, &names).then_some(step)
}

/// Whether `task` waits for one of `names`, however indirectly.
pub(super) fn is_after(snapshot: &Snapshot, task: &Task, names: &HashSet<&str>) -> bool {
    let step = task.parent.as_deref().filter(|_| task.is_item());
    let (mut next, mut seen) = (VecDeque::from([task]), HashSet::new());
    next.extend(
        step.and_then(|id| snapshot.dependency(id))
            .map(AsRef::as_ref),
    );
    while let Some(task) = next.pop_front() {
        for name in task.earlier().filter(|name| seen.insert(*name)) {
            if names.contains(name.as_str()) {
                return true;
            }
            next.extend(snapshot.dependency(name).map(AsRef::as_ref));
        }
    }
    false
}

/// What the task's `when` may name. The rules read no file but the tasks', so a long result is an error.
pub(crate) fn variables(snapshot: &Snapshot, task: &Task) -> Result<Values, String> {
    let too_long = |id: &str| {
        let most = limits::INLINE_RESULT_BYTES / 1024;
        format!("the result of {id} is over {most} KiB, which is more than a condition reads")
    };
    let is_long = |task: &Task| task.document.get("result_file").is_some();
    let mut values = Values::new();
    if task.row.is_some() {
        let earlier = |task: &&Task| Some(&**snapshot.dependency(&Origin::of(task)?.follows?)?);
        let passes = Vec::from_iter(std::iter::successors(Some(task), earlier).take(PASSES));
        let mut row = Joined::of(passes[passes.len() - 1]);
        for before in passes[1..].iter().rev() {
            if is_long(before) {
                return Err(too_long(&before.id));
            }
            row.push(before, None);
        }
        values = row.variables();
    }
    let mut steps = Values::new();
    for (name, uses_result) in task.when.iter().flat_map(|when| when.steps()) {
        match step(snapshot, task, name) {
            Some(step) if uses_result && is_long(step) => return Err(too_long(&step.id)),
            Some(step) => drop(steps.insert(name.to_owned(), as_step(snapshot, step, None))),
            None => {}
        }
    }
    values.extend((!steps.is_empty()).then(|| (STEPS.to_owned(), steps.into())));
    values.extend(FromFlow::of(&task.document).values);
    Ok(values)
}
