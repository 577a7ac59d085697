//! What happens to tasks when the work that they were made from no longer stands.

use std::sync::Arc;

use super::{progress, steer, suspension};
use crate::format::commit::CommitAction;
use crate::format::record::State;
use crate::format::task::{OUTDATED, Task};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::policy::skipping;

/// Marks the results of `tasks` as stale, and starts their unfinished work over.
pub(in crate::rules) fn mark(
    draft: &mut Draft<'_>,
    tasks: &[Arc<Task>],
    note: &str,
    by: &str,
) -> Result<(), Refusal> {
    for task in tasks {
        let mut document = task.document.clone();
        let has_result = task.document.has_key("spec") && task.result().is_some();
        let state = match task.state {
            _ if task.text("spec").as_deref() == Some(OUTDATED) => continue,
            _ if task.is_closed_at_source() => continue,
            State::Failed | State::Cancelled => continue,
            State::Skipped if !skipping::is_skipped_by_rule(task) => continue,
            State::Pending if task.resume.is_none() => continue,
            State::Completed => task.state,
            State::Waiting if has_result => task.state,
            _ => State::Pending,
        };
        if state == State::Pending {
            progress::discard(draft, task, &mut document);
            steer::clear_claim(&mut document);
            suspension::call_off(draft, task, by)?;
        } else {
            document.set("spec", OUTDATED);
        }
        let task = draft.rewrite_live(task, document, state)?;
        draft.record(CommitAction::Edited, Some(&task), by, Some(note));
    }
    Ok(())
}
