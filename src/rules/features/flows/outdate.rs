//! When a step's answer is withdrawn, the later steps of its run were decided on something that is gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::life;
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::each::fan::{self, KEEPS_ITEMS};
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::each::items;
use crate::rules::lifecycle::stale;
use crate::rules::policy::conditions;
use crate::rules::snapshot::Snapshot;

const NOTE: &str = "a step before it has changed";

/// Marks the results of all the steps after `changed` as stale, and voids their approvals. Otherwise a
/// step that quotes a new draft could run on the verdict, or the approval, that the old draft got.
pub(in crate::rules) fn after(
    draft: &mut Draft<'_>,
    changed: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    let later = later_steps(&draft.snapshot, changed);
    stale::mark_sparing(draft, &later, |step| step.is(Builtin::Each), NOTE, by)?;
    let affected =
        HashSet::<&str>::from_iter(changed.iter().chain(&later).map(|it| it.id.as_str()));
    for step in later.iter().filter(|step| step.is(Builtin::Each)) {
        let had_valid_items =
            step.has_answer() || step.resume.is_some() || step.document.has_key(KEEPS_ITEMS);
        let keeps_items = had_valid_items && !items_read(&draft.snapshot, step, &affected);
        // An item that has begun may have done something elsewhere, and may well ask the same again.
        let must_stop = |item: &Task| !keeps_items || item.state == State::Pending;
        items::call_off(draft, step, must_stop, by)?;
        let Some(step) = draft.snapshot.dependency(&step.id).cloned() else {
            continue;
        };
        if keeps_items != step.document.has_key(KEEPS_ITEMS) {
            let mut document = step.document.clone();
            match keeps_items {
                true => document.set(KEEPS_ITEMS, &true),
                false => document.remove(KEEPS_ITEMS),
            }
            // The caller has been told of this step already.
            let told = draft.outcome.tasks.len();
            let step = draft.rewrite_live(&step, document, step.state)?;
            draft.outcome.tasks.truncate(told);
            draft.record(CommitAction::Edited, Some(&step), by, Some(NOTE));
        }
    }
    Ok(())
}

/// Whether the items of `step` are given anything from the steps in `ids`, besides their own item.
fn items_read(snapshot: &Snapshot, step: &Task, ids: &HashSet<&str>) -> bool {
    snapshot
        .dependency(&fan::item_id(step, 1))
        .is_none_or(|item| {
            let quoted = conditions::steps(snapshot, item)
                .into_iter()
                .map(|(_, step)| &step.id);
            item.depends_on
                .iter()
                .chain(quoted)
                .any(|id| ids.contains(id.as_str()))
        })
}

fn later_steps(snapshot: &Snapshot, changed: &[Arc<Task>]) -> Vec<Arc<Task>> {
    let mut by_run = BTreeMap::<&str, Vec<&str>>::new();
    for task in changed {
        if let Some(group) = task.member_of() {
            by_run.entry(group).or_default().push(&task.id);
        }
    }
    let mut found = Vec::new();
    for (group, mut next) in by_run {
        let Some((_, Ok(run))) = snapshot.flows.named(group) else {
            continue;
        };
        let mut dependents = HashMap::<&str, Vec<&Arc<Task>>>::new();
        for step in life::steps(snapshot, run).filter_map(|(_, task)| task) {
            for id in &step.depends_on {
                dependents.entry(id).or_default().push(step);
            }
        }
        let mut seen = HashSet::<&str>::from_iter(next.iter().copied());
        while let Some(id) = next.pop() {
            for step in dependents.remove(id).into_iter().flatten() {
                if seen.insert(&step.id) {
                    next.push(&step.id);
                    found.push(step.clone());
                }
            }
        }
    }
    found
}
