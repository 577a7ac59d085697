//! Has an answer that was changed with plain git count as one changed with `edit`, `retry` or `rm`.
//! A clone may have no history, so such a change is told from what the task files themselves record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::steer::{changes, edit};
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::task::{GROUP_SIZES, Task};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::each::{self, passes};

const BY: &str = "gitcrew";

/// For each group that a task depends on: the size of that group, and of each pass before it.
type Sizes = BTreeMap<String, BTreeMap<String, usize>>;

/// Records in `document` how many rows `task` is about to be made from, in each pass. A row that an
/// earlier pass has lost is dropped first.
pub(in crate::rules) fn note_group_sizes(
    draft: &mut Draft<'_>,
    task: &Task,
    document: &mut Document,
) -> Result<(), Refusal> {
    let mut sizes = Sizes::new();
    for group in &task.depends_on {
        if !draft.snapshot.means_group(group) {
            continue;
        }
        let claimed = draft.outcome.tasks.len();
        passes::drop_orphans(draft, group, BY)?;
        draft.outcome.tasks.truncate(claimed);
        let (snapshot, rows) = (&draft.snapshot, draft.snapshot.prerequisites(group));
        let earlier = rows
            .first()
            .into_iter()
            .flat_map(|row| passes::earlier_rows(snapshot, row));
        let groups = earlier
            .filter_map(|row| row.ok()?.group.as_ref())
            .chain([group]);
        let of_each = groups.map(|group| (group.clone(), snapshot.group_size(group)));
        sizes.insert(group.clone(), of_each.collect());
    }
    if sizes.is_empty() {
        document.remove(GROUP_SIZES);
    } else {
        document.set(GROUP_SIZES, &sizes);
    }
    Ok(())
}

/// Marks as stale whatever was made from an answer or a group that has changed.
pub(in crate::rules) fn catch_up(draft: &mut Draft<'_>) -> Result<(), Refusal> {
    let changed = Vec::from_iter(draft.snapshot.changed_by_hand().cloned());
    if !changed.is_empty() {
        let before = draft.snapshot.clone();
        let mut written = Vec::new();
        for task in &changed {
            let mut document = task.document.clone();
            if let Some(result) = task.document.get("result").filter(|_| task.has_answer()) {
                edit::note_correction(&mut document, result);
            }
            let task = draft.rewrite_live(task, document, task.state)?;
            let note = "its answer was changed with plain git";
            draft.record(CommitAction::Edited, Some(&task), BY, Some(note));
            written.push(task);
        }
        each::items::regather(draft, |_| true, BY)?;
        changes::outdate(draft, &before, written, BY)?;
    }
    outdate_summaries(draft)
}

/// Marks each summary as stale whose group has gained or lost a task, or lacks an answer.
pub(in crate::rules) fn outdate_summaries(draft: &mut Draft<'_>) -> Result<(), Refusal> {
    let snapshot = &draft.snapshot;
    let changed_group = |summary: &Arc<Task>| {
        let sizes = summary.document.get(GROUP_SIZES)?;
        let sizes: Sizes = serde_json::from_str(sizes.get()).ok()?;
        let (group, _) = sizes.into_iter().find(|(group, sizes)| {
            let is_same = || {
                sizes
                    .iter()
                    .all(|(pass, size)| snapshot.has_size(pass, *size))
            };
            summary.depends_on.contains(group)
                && snapshot.named(group).is_empty()
                && !(snapshot.is_met(group) && is_same())
        })?;
        Some(group)
    };
    for group in BTreeSet::from_iter(snapshot.summaries().filter_map(changed_group)) {
        each::outdate::after(draft, Some(&group), &[], BY)?;
    }
    Ok(())
}
