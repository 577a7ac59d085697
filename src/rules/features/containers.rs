//! A container, such as an imported epic, is completed exactly while its parts are.

use std::sync::Arc;

use crate::format::commit::CommitAction;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer;

/// Completes `container`, whose dependencies are all met.
pub(in crate::rules) fn complete(
    draft: &mut Draft<'_>,
    container: &Task,
    by: &str,
) -> Result<(), Refusal> {
    let mut document = container.document.clone();
    steer::clear_claim(&mut document);
    let parts = text::abridge(&container.depends_on.join(", "), 2_000);
    let result = match parts.is_empty() {
        true => "None of its parts is left to do.".to_owned(),
        false => format!("All that it stands for is finished: {parts}"),
    };
    document.set("result", &result);
    let task = draft.rewrite(container, document, State::Completed)?;
    draft.record(CommitAction::Completed, Some(&task), by, None);
    Ok(())
}

/// Makes a completed container pending again if `draft` has reopened one of its parts.
pub(in crate::rules) fn reopen(draft: &mut Draft<'_>, by: &str) {
    // A container that is reopened joins the outcome, and so has its own turn.
    let mut next = 0;
    while let Some(part) = draft.outcome.tasks.get(next) {
        next += 1;
        let Some(container) = completed_too_soon(draft, part) else {
            continue;
        };
        let mut document = container.document.clone();
        steer::clear_claim(&mut document);
        steer::clear_result(&mut document);
        if let Ok(task) = draft.rewrite(&container, document, State::Pending) {
            let note = "one of its parts is open again";
            draft.record(CommitAction::Reset, Some(&task), by, Some(note));
        }
    }
}

fn completed_too_soon(draft: &Draft<'_>, part: &Task) -> Option<Arc<Task>> {
    let id = part.imported.as_ref()?.part_of.as_deref()?;
    let container = draft.snapshot.dependency(id)?;
    let is_open = |part: &Arc<Task>| !part.state.is_finished();
    (container.is_container()
        && container.state == State::Completed
        && !container.is_closed_at_source()
        && draft.snapshot.task(&part.file).is_some_and(is_open)
        && container.depends_on.contains(&part.id))
    .then(|| container.clone())
}
