//! Passes a person's correction on to the row that takes the corrected row's place. Skipping a row
//! counts as a correction.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::passes;
use crate::format::document::Document;
use crate::format::each::Origin;
use crate::format::record::State;
use crate::format::task::{CORRECTION, RESULT_HASH, Task};
use crate::format::{fields, path, spec, text};
use crate::rules::snapshot::Snapshot;

/// A row's input, and the folders of its attachments. A stored document's folder is named by its content.
type Question = (String, Vec<String>);

/// The id of each row that joins the group, by its first cell. `None` where several have the same.
pub(super) type NewRows<'a> = HashMap<&'a str, Option<&'a str>>;

/// The corrected rows of a group that its source doesn't have.
#[derive(Default)]
pub(super) struct Corrections {
    /// `None` where rows that ask the same were corrected differently, so that neither can be passed on.
    by_question: HashMap<Question, Option<Arc<Task>>>,
    /// Those whose answer no row has taken over, by id.
    unclaimed: HashMap<String, Arc<Task>>,
}

impl Corrections {
    pub(super) fn note(&mut self, snapshot: &Snapshot, task: &Arc<Task>) {
        if (task.document.has_key(CORRECTION) || task.is_declined()) && !task.is_dropped() {
            let agrees = |other: &Arc<Task>| match (other.is_declined(), task.is_declined()) {
                (false, false) => {
                    other.text(CORRECTION) == task.text(CORRECTION) && other.has_result_of(task)
                }
                (one, other) => one && other,
            };
            (self.by_question.entry(question(snapshot, task)))
                .and_modify(|known| *known = known.take().filter(agrees))
                .or_insert_with(|| Some(task.clone()));
            self.unclaimed.insert(task.id.clone(), task.clone());
        }
    }

    /// The fields that the task of a new row takes over.
    pub(super) fn for_new(&mut self, snapshot: &Snapshot, new: &Task) -> Option<Box<Document>> {
        let old = self.asking_the_same(snapshot, new)?;
        let fields = inherited(&old, new);
        if ending(&fields).is_some() {
            self.unclaimed.remove(&old.id);
        }
        Some(Box::new(fields))
    }

    /// The same for a dropped row that comes back as `new`. Its own answer is older than that of a
    /// row which `leaves` the group for it.
    pub(super) fn for_returning(
        &mut self,
        snapshot: &Snapshot,
        new: &Task,
        leaves: impl Fn(&Origin) -> bool,
    ) -> Option<Box<Document>> {
        let old = self.asking_the_same(snapshot, new)?;
        Origin::of(&old).filter(leaves)?;
        let stored = snapshot.dependency(&new.id)?;
        let has_answer = stored.has_answer()
            && stored.text(CORRECTION) == old.text(CORRECTION)
            && (stored.has_result_of(&old) || !inherited(&old, new).has_key("result"));
        if has_answer && !old.is_declined() {
            self.unclaimed.remove(&old.id);
            return None;
        }
        self.for_new(snapshot, new)
    }

    /// What to call the row `id`, if it was corrected and no row has taken its answer over.
    pub(super) fn lost(&self, snapshot: &Snapshot, id: &str, new: &NewRows<'_>) -> Option<String> {
        describe(snapshot, self.unclaimed.get(id)?, new)
    }

    fn asking_the_same(&self, snapshot: &Snapshot, task: &Task) -> Option<Arc<Task>> {
        if self.by_question.is_empty() {
            return None;
        }
        self.by_question.get(&question(snapshot, task))?.clone()
    }
}

/// What to call each corrected row of the later pass `group` that would be dropped along with the rows `dropped`.
pub(crate) fn at_risk(snapshot: &Snapshot, group: &str, dropped: &HashSet<&str>) -> Vec<String> {
    let corrected = snapshot.scan_in(Some(group), |task| task.document.has_key(CORRECTION));
    let goes = |task: &Arc<Task>| {
        let mut earlier = passes::earlier_rows(snapshot, task).flatten();
        earlier.any(|row| dropped.contains(&*row.id))
    };
    (corrected.filter(goes))
        .filter_map(|task| describe(snapshot, &task, &HashMap::new()))
        .collect()
}

fn describe(snapshot: &Snapshot, task: &Task, new: &NewRows<'_>) -> Option<String> {
    let (id, cells) = (&task.id, Origin::of(first_row(snapshot, task))?.cells);
    let Some(name) = cells.values().next().map(|cell| cell.text()) else {
        return Some(id.clone());
    };
    let now = new.get(name).copied().flatten();
    let now = now.map(|new| format!(", which is now {new}"));
    let (name, now) = (text::abridge(name, 60), now.unwrap_or_default());
    Some(format!("{id} ({name}{now})"))
}

/// The state in which a row that takes over `fields` ends at once, with no model asked.
pub(super) fn ending(fields: &Document) -> Option<State> {
    let state = fields::text_or_json(fields.get("state")?);
    let mut endings = [State::Completed, State::Skipped].into_iter();
    endings.find(|it| it.as_str() == state)
}

/// The fields of a row that stays skipped.
pub(super) fn skipped() -> Document {
    let mut fields = Document::default();
    fields.set("state", State::Skipped.as_str());
    fields
}

/// `task`'s row in the first pass.
fn first_row<'a>(snapshot: &'a Snapshot, task: &'a Task) -> &'a Task {
    let earlier = passes::earlier_rows(snapshot, task).flatten();
    earlier.last().unwrap_or(task)
}

fn question(snapshot: &Snapshot, task: &Task) -> Question {
    let task = first_row(snapshot, task);
    let folders = (task.inputs.iter()).filter_map(|file| path::folders(file.as_str()).last());
    (task.input(), folders.map(str::to_owned).collect())
}

/// A corrected answer stands, if that is all that `old` made. Otherwise the model is given the correction,
/// as it is in a later pass, whose template may use the cells that have changed.
fn inherited(old: &Task, new: &Task) -> Document {
    if old.is_declined() {
        return skipped();
    }
    let (mut fields, correction) = (Document::default(), old.text(CORRECTION));
    fields.set(CORRECTION, &correction);
    let stands = old.has_answer()
        && !passes::is_later_row(new)
        && (new.outputs.is_empty() && new.code.is_none() && !old.document.has_key("result_file"))
        && spec::json_hash(old.schema()) == spec::json_hash(new.schema());
    match old.document.get("result").filter(|_| stands) {
        Some(result) => {
            fields.set("state", State::Completed.as_str());
            fields.set("result", result);
            fields.set("spec", &new.spec);
            fields.set(RESULT_HASH, &spec::result_hash(&old.document));
        }
        None => fields.set("retry_note", &correction),
    }
    fields
}
