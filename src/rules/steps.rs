//! The merges and hooks that follow a task on code, as they bear on that task.

use std::collections::HashMap;
use std::sync::Arc;

use super::snapshot::Snapshot;
use crate::model::code;
use crate::model::record::State;
use crate::model::task::Task;

pub(crate) fn is_step(task: &Task) -> bool {
    task.kind.as_deref().is_some_and(code::is_step)
}

/// Whether `task` is a step for a commit that its parent has since been sent back from.
pub(crate) fn is_superseded(snapshot: &Snapshot, task: &Task) -> bool {
    let parent = task.parent.as_deref().filter(|_| is_step(task));
    parent
        .and_then(|id| snapshot.dependency(id))
        .is_some_and(|parent| {
            let work = parent.attempts.last().and_then(|last| last.code.as_deref());
            !matches!(parent.state, State::Completed | State::Waiting)
                || work.map(|work| work.commit.clone()) != task.step_commit()
        })
}

/// The steps that still count, by their parent's id. Those in a large archive are left out.
pub(crate) fn by_parent(snapshot: &Snapshot) -> HashMap<&str, Vec<&Arc<Task>>> {
    let mut steps = HashMap::<_, Vec<_>>::new();
    for step in snapshot
        .at_hand()
        .filter(|task| is_step(task) && !is_superseded(snapshot, task))
    {
        if let Some(parent) = step.parent.as_deref() {
            steps.entry(parent).or_default().push(step);
        }
    }
    steps
}

/// Where a completed task's commit stands, given its `steps`.
pub(super) fn describe(steps: &[&Arc<Task>]) -> String {
    let merges = steps
        .iter()
        .filter(|step| step.kind.as_deref() == Some(code::MERGE_STEP));
    let merge = |step: &&Arc<Task>| {
        let into = step
            .code
            .as_ref()
            .and_then(|code| code.merge.as_deref())
            .unwrap_or_default();
        match step.state {
            State::Completed => format!("merged into {into}"),
            state => format!("not merged into {into}: {} is {state}", step.id),
        }
    };
    let merges: Vec<_> = merges.map(merge).collect();
    if merges.is_empty() {
        "awaits review; no merge is queued".to_owned()
    } else {
        merges.join("; ")
    }
}
