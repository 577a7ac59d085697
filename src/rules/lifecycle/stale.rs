//! What happens to tasks when the work that they were made from no longer stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{progress, steer, suspension};
use crate::format::commit::CommitAction;
use crate::format::each::fan::KEEPS_ITEMS;
use crate::format::record::State;
use crate::format::task::{GROUP_SIZES, OUTDATED, Task};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::policy::skipping;

pub(in crate::rules) const APPROVED: &str = "approved_spec";

/// Marks the results of `tasks` as stale, starts their unfinished work over, and has their start approved again.
pub(in crate::rules) fn mark(
    draft: &mut Draft<'_>,
    tasks: &[Arc<Task>],
    note: &str,
    by: &str,
) -> Result<(), Refusal> {
    mark_sparing(draft, tasks, |_| false, note, by)
}

/// [`mark`], which leaves it to the caller what becomes of the items of each step that `is_spared`.
pub(in crate::rules) fn mark_sparing(
    draft: &mut Draft<'_>,
    tasks: &[Arc<Task>],
    is_spared: impl Fn(&Task) -> bool,
    note: &str,
    by: &str,
) -> Result<(), Refusal> {
    for task in tasks {
        let mut document = task.document.clone();
        let has_result = task.document.has_key("spec") && task.result().is_some();
        let is_untouched = task.resume.is_none() && !task.document.has_key(APPROVED);
        let state = match task.state {
            _ if task.text("spec").as_deref() == Some(OUTDATED) => continue,
            _ if task.is_closed_at_source() => continue,
            State::Skipped if !skipping::is_skipped_by_rule(task) => continue,
            State::Pending | State::Failed | State::Cancelled if is_untouched => continue,
            State::Completed | State::Failed | State::Cancelled => task.state,
            State::Waiting if has_result => task.state,
            _ => State::Pending,
        };
        document.remove(APPROVED);
        document.remove(GROUP_SIZES);
        if !is_spared(task) {
            document.remove(KEEPS_ITEMS);
        }
        if matches!(state, State::Failed | State::Cancelled) {
            progress::discard(draft, task, &mut document);
        } else if state == State::Pending {
            progress::discard(draft, task, &mut document);
            steer::clear_claim(&mut document);
            if !is_spared(task) {
                suspension::call_off(draft, task, by)?;
            }
        } else {
            document.set("spec", OUTDATED);
        }
        let task = draft.rewrite_live(task, document, state)?;
        draft.record(CommitAction::Edited, Some(&task), by, Some(note));
    }
    Ok(())
}

/// Has the start of each task that depends on one of `changed` approved again, since its input will differ.
pub(in crate::rules) fn void_approvals(
    draft: &mut Draft<'_>,
    changed: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    let dependents = changed
        .iter()
        .flat_map(|task| draft.snapshot.dependents(&task.id));
    let approved = dependents.filter(|task| task.document.has_key(APPROVED));
    let approved = BTreeMap::from_iter(approved.map(|task| (&task.file, task.clone())));
    let approved = Vec::from_iter(approved.into_values());
    mark(
        draft,
        &approved,
        "a task that it depends on has changed",
        by,
    )
}
