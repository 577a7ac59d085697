//! Later passes: groups that have a task for each row of another group.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::amend;
use crate::format::document::{self, Document};
use crate::format::each::Origin;
use crate::format::record::State;
use crate::format::settings::FIRST_VERSION;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

/// Rows that were edited by hand could follow each other in a circle.
const MOST_PASSES: usize = 100;

pub(crate) struct Pass {
    pub(crate) group: String,
    /// What most of its rows were made from, with the settings that they have now.
    pub(crate) fields: Document,
    /// Whether it was added for the first rows only.
    pub(crate) is_trial: bool,
}

/// The passes over the rows of `group`. This reads the whole archive, if the queue can have any.
pub(crate) fn over(snapshot: &Snapshot, group: &str) -> Vec<Pass> {
    if snapshot.settings().version == FIRST_VERSION {
        return Vec::new();
    }
    let mut passes = BTreeMap::<String, HashMap<(bool, String), (usize, Document)>>::new();
    for task in snapshot.scan(is_later_row) {
        let origin = Origin::of(&task).filter(|origin| origin.source == group);
        let Some((origin, pass)) = origin.zip(task.group.clone()) else {
            continue;
        };
        let (is_whole, fields) = (!origin.trial, fields_of(&task, origin));
        let key = (is_whole, document::raw(&fields).get().to_owned());
        let kinds = passes.entry(pass).or_default();
        kinds.entry(key).or_insert((0, fields)).0 += 1;
    }
    let pass = |(group, kinds): (String, HashMap<(bool, String), _>)| {
        let rank = |((is_whole, text), (count, _)): &(_, (usize, Document))| {
            (*is_whole, *count, String::clone(text))
        };
        let ((is_whole, _), (_, fields)) = kinds.into_iter().max_by_key(rank)?;
        Some(Pass {
            group,
            fields,
            is_trial: !is_whole,
        })
    };
    passes.into_iter().filter_map(pass).collect()
}

/// `tasks`, and the tasks of later passes that have yet to run on their rows.
pub(in crate::rules) fn with_later_passes(
    snapshot: &Snapshot,
    mut tasks: Vec<Arc<Task>>,
) -> Vec<Arc<Task>> {
    let mut files = HashSet::<String>::from_iter(tasks.iter().map(|task| task.file.clone()));
    let mut done = 0;
    while let Some(task) = tasks.get(done).cloned() {
        let follows = |later: &&Arc<Task>| {
            later.state == State::Pending
                && is_later_row(later)
                && later.depends_on.first() == Some(&task.id)
                && files.insert(later.file.clone())
        };
        tasks.extend(snapshot.dependents(&task.id).filter(follows).cloned());
        done += 1;
    }
    tasks
}

/// A task of a later pass that would stay while its row's earlier task goes with `going`.
pub(in crate::rules) fn left_behind(snapshot: &Snapshot, going: &[Arc<Task>]) -> Option<Arc<Task>> {
    let rows = going.iter().filter(|task| task.group.is_some());
    let ids = HashSet::<&String>::from_iter(rows.map(|task| &task.id));
    if ids.is_empty() || snapshot.settings().version == FIRST_VERSION {
        return None;
    }
    let mut later = snapshot
        .tasks()
        .filter(|it| is_later_row(it) && !it.is_dropped());
    let is_left = |task: &&Arc<Task>| {
        !ids.contains(&task.id) && task.depends_on.first().is_some_and(|id| ids.contains(id))
    };
    later.find(is_left).cloned()
}

/// `task`'s row in each pass before its own, the latest first. The last is `Err` if its file has been deleted.
pub(in crate::rules) fn earlier_rows<'a>(
    snapshot: &'a Snapshot,
    task: &'a Task,
) -> impl Iterator<Item = Result<&'a Task, &'a str>> {
    let before = |task: &'a Task| {
        let id = task.depends_on.first().filter(|_| is_later_row(task))?;
        match snapshot.named(id).first() {
            Some(earlier) => Some(Ok(&***earlier)),
            None => snapshot
                .unreadable_as(id)
                .is_none()
                .then_some(Err(id.as_str())),
        }
    };
    std::iter::successors(before(task), move |row| before(row.ok()?)).take(MOST_PASSES)
}

/// What to call `task` in a list. A row of a later pass has no cells of its own to be known by.
pub(crate) fn caption(snapshot: &Snapshot, task: &Task) -> String {
    let first = earlier_rows(snapshot, task).flatten().last();
    task.caption_by(first.filter(|it| it.row.is_some()).unwrap_or(task))
}

/// Drops the rows of `group` whose task in an earlier pass was deleted with plain git.
pub(in crate::rules) fn drop_orphans(
    draft: &mut Draft<'_>,
    group: &str,
    by: &str,
) -> Result<(), Refusal> {
    let snapshot = draft.snapshot.clone();
    for row in snapshot.prerequisites(group) {
        if earlier_rows(&snapshot, row).any(|earlier| earlier.is_err())
            && let Some(mut origin) = Origin::of(row)
        {
            origin.dropped_from = Some(group.to_owned());
            amend(draft, row, &origin, group, by)?;
        }
    }
    Ok(())
}

pub(super) fn is_later_row(task: &Task) -> bool {
    task.row.is_some_and(|row| row.is_of_later_pass)
}

/// The fields from which another row's task can be made.
fn fields_of(task: &Task, origin: Origin) -> Document {
    let mut fields = task.document.clone();
    let own = [
        "id",
        "row",
        "depends_on",
        "created_at",
        "updated_at",
        task.state_key,
    ];
    for key in table::with(Trait::ByWorker).chain(own) {
        fields.remove(key);
    }
    let shared = (task.depends_on.iter()).filter(|id| Some(*id) != origin.follows.as_ref());
    if let shared @ [_, ..] = &Vec::from_iter(shared)[..] {
        fields.set("depends_on", shared);
    }
    for (key, template) in origin.templates.iter().flat_map(Document::entries) {
        fields.set(key, template);
    }
    fields
}
