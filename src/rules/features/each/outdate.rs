//! When a group's rows change, what was made from them is no longer right: a summary of the group,
//! a row's later passes, and whatever depends on those.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::format::settings::FIRST_VERSION;
use crate::format::task::Task;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::stale;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Refusal, graph};

const NOTE: &str = "the rows that it depends on have changed";

/// Marks the results as stale, and starts unfinished work over. `changed` are tasks whose answers
/// are void, and `group` has gained or lost rows.
pub(in crate::rules) fn after(
    draft: &mut Draft<'_>,
    group: Option<&str>,
    changed: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    let affected = affected(&draft.snapshot, group, changed);
    stale::mark(draft, &affected, NOTE, by)
}

/// This reads the whole archive, unless the queue can have neither a pass nor a dependency on a group.
fn affected(snapshot: &Snapshot, group: Option<&str>, changed: &[Arc<Task>]) -> Vec<Arc<Task>> {
    let groups = changed.iter().filter_map(|task| task.member_of());
    let mut groups = HashSet::<&str>::from_iter(groups.chain(group));
    groups.retain(|group| snapshot.named(group).is_empty());
    // A dropped row is in no group, but still has its later passes.
    let has_rows = !groups.is_empty() || changed.iter().any(|task| task.is_dropped());
    if !has_rows || snapshot.settings().version == FIRST_VERSION {
        return Vec::new();
    }
    let mut dependents = HashMap::<&str, Vec<&Arc<Task>>>::new();
    // A dropped row counts too, since it may come back with its answer.
    for task in snapshot.tasks().filter(|task| !task.is_offspring()) {
        for name in &task.depends_on {
            dependents.entry(name).or_default().push(task);
        }
    }
    let mut next = Vec::new();
    for group in groups {
        next.extend(dependents.remove(group).into_iter().flatten());
    }
    for task in changed {
        let all = dependents.get(task.id.as_str()).into_iter().flatten();
        next.extend(all.filter(|it| it.row.is_some_and(|row| row.is_of_later_pass)));
    }
    let mut seen = HashSet::<&str>::from_iter(changed.iter().map(|task| task.file.as_str()));
    let mut found = Vec::new();
    while let Some(task) = next.pop() {
        if seen.insert(&task.file) {
            let names = graph::names_of(snapshot, task);
            next.extend(names.filter_map(|name| dependents.remove(name)).flatten());
            found.push(task.clone());
        }
    }
    found.sort_by(|a, b| a.file.cmp(&b.file));
    found
}
