//! What follows for other tasks when a person withdraws or changes an answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::{each, flows};
use crate::rules::lifecycle::{restore, stale};
use crate::rules::snapshot::Snapshot;

/// `before` is the queue before the person's command, and `edited` are the tasks of an edit as they were then.
pub(super) fn follow(
    draft: &mut Draft<'_>,
    before: &Snapshot,
    edited: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    let mut changed = Vec::new();
    let mut joined = BTreeSet::new();
    for old in edited {
        let Some(new) = draft.snapshot.dependency(&old.id) else {
            continue;
        };
        let has_moved = new.member_of() != old.member_of();
        let is_same = new.has_answer() && new.has_result_of(old);
        let is_let_in = old.state == State::Skipped && new.has_answer();
        if is_let_in || (old.has_answer() && (has_moved || !is_same)) {
            changed.push(old.clone());
        }
        joined.extend(new.member_of().filter(|_| has_moved).map(str::to_owned));
    }
    outdate(draft, before, changed, by)?;
    for group in joined {
        each::outdate::after(draft, Some(&group), &[], by)?;
    }
    restore::remember(draft, before)
}

/// Marks as stale what was made from the answers of `changed`, or of a task that `draft` has reopened.
pub(in crate::rules) fn outdate(
    draft: &mut Draft<'_>,
    before: &Snapshot,
    mut changed: Vec<Arc<Task>>,
    by: &str,
) -> Result<(), Refusal> {
    let is_redone = |task: &&Arc<Task>| {
        let was = before.dependency(&task.id).map(|it| it.state);
        was.is_some_and(State::is_success)
            && matches!(task.state, State::Pending | State::Suspended)
    };
    changed.extend(draft.outcome.tasks.iter().filter(is_redone).cloned());
    each::outdate::after(draft, None, &changed, by)?;
    flows::outdate::after(draft, &changed, by)?;
    stale::void_approvals(draft, &changed, by)
}
