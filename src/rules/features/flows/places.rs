//! Enforces `max_parallelism`: each assigned task in a run's group takes one of the run's places.

use std::collections::HashMap;
use std::sync::Arc;

use crate::format::task::Task;
use crate::format::text;
use crate::rules::snapshot::Snapshot;

/// How many more of the group's tasks may be claimed, if it is a run that has a limit.
pub(in crate::rules) fn room(snapshot: &Snapshot, group: Option<&str>) -> Option<usize> {
    let most = snapshot.flows.places(group?)?;
    Some(most.saturating_sub(snapshot.assigned_in(group?).count()))
}

/// Drops the tasks for which their run has no room. Tasks earlier in `tasks` get the places first.
pub(in crate::rules) fn share_out(snapshot: &Snapshot, tasks: &mut Vec<Arc<Task>>) {
    let mut rooms = HashMap::new();
    tasks.retain(|task| {
        let room = || room(snapshot, task.group.as_deref());
        match rooms.entry(task.group.clone()).or_insert_with(room) {
            Some(left) => left.checked_sub(1).map(|fewer| *left = fewer).is_some(),
            None => true,
        }
    });
}

/// Why the task's run keeps it from being claimed, if it does.
pub(crate) fn held_back(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let group = task.group.as_deref()?;
    room(snapshot, Some(group)).filter(|room| *room == 0)?;
    Some(match snapshot.flows.named(group)? {
        (file, Err(flaw)) => format!("the file of its run can't be read: {file}, {flaw}"),
        (_, Ok(run)) if run.is_cancelled_by_hand() => format!("its run {group} was cancelled"),
        (_, Ok(run)) => {
            let holders = snapshot.assigned_in(group).take(20);
            let holders =
                Vec::from_iter(holders.map(|task| run.step_of(&task.id).unwrap_or(&task.id)));
            format!(
                "its run is at its `max_parallelism` of {}, with {}",
                run.max_parallelism?,
                text::abridge(&holders.join(", "), 200)
            )
        }
    })
}
