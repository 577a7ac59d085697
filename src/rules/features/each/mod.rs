//! Publishing the rows of a batch.

pub(crate) mod corrections;
pub(crate) mod items;
pub(in crate::rules) mod outdate;
pub(crate) mod passes;
pub(crate) mod plan;
mod positions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::each::Origin;
use crate::format::fields;
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::lifecycle::{add, progress, readiness, steer, suspension};
use crate::rules::policy::budget::charges;

/// Some rows of a batch, as their tasks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub(crate) tasks: Vec<Document>,
    /// The documents that the tasks attach, at paths that contain the content's hash.
    pub(crate) files: Vec<(String, Arc<[u8]>)>,
    /// Whether to replace a row's existing task if its `spec` differs from the new task's.
    pub(crate) redo: bool,
    pub(crate) group: String,
    /// Rows that are in the queue, by id, each with its new `row`. That may take it out of the group,
    /// or bring it back.
    pub(crate) amended: Vec<(String, Origin)>,
    /// For some rows that come back, the fields of a correction that is newer than their answer.
    pub(crate) corrected: HashMap<String, Document>,
    /// The condition of the new rows, which the rows that come back get too.
    pub(crate) when: Option<Box<RawValue>>,
}

/// Adds and amends the rows' tasks. A row that someone else has added meanwhile is left as it is.
pub(in crate::rules) fn add_rows(
    draft: &mut Draft<'_>,
    rows: &Rows,
    by: &str,
) -> Result<(), Refusal> {
    for (file, bytes) in &rows.files {
        let path = QueuePath::parse_output(file).map_err(Refusal::new)?;
        if let Some(why) = readiness::output_obstacle(&draft.snapshot, &path) {
            return Err(Refusal::new(format!("a document can't be stored: {why}")));
        }
        draft.write(file, Some(bytes.clone()));
    }
    put(draft, &rows.tasks, by, |old, new| {
        rows.redo && Task::parse(&old.file, &new.to_bytes()).is_ok_and(|new| new.spec != old.spec)
    })?;
    let mut written = draft.outcome.tasks.clone();
    let mut has_changed = !written.is_empty();
    let (when, mut unlike) = (rows.when.as_deref().map(fields::text_or_json), Vec::new());
    for (id, origin) in &rows.amended {
        let Some(old) = draft.snapshot.dependency(id).cloned() else {
            continue;
        };
        amend(draft, &old, origin, &rows.group, by)?;
        if old.is_dropped() && origin.dropped_from.is_none() && old.text("when") != when {
            unlike.push(id.clone());
        }
        has_changed |= old.is_dropped() != origin.dropped_from.is_some();
        if let Some(fields) = rows.corrected.get(id).filter(|_| old.is_dropped()) {
            written.extend(correct(draft, id, fields, by)?);
        }
    }
    if !unlike.is_empty() {
        let edit = Action::Edit(vec![("when".to_owned(), rows.when.clone())]);
        steer::steer(draft, &edit, &Selection::named(unlike), by)?;
    }
    let group = has_changed.then_some(rows.group.as_str());
    outdate::after(draft, group, &written, by)
}

/// Gives `task` a new `row`. A dropped row is cancelled unless it has completed, and goes on if it comes back.
fn amend(
    draft: &mut Draft<'_>,
    task: &Arc<Task>,
    origin: &Origin,
    group: &str,
    by: &str,
) -> Result<(), Refusal> {
    let mut document = task.document.clone();
    document.set("row", origin);
    let (state, note) = match (task.is_dropped(), origin.dropped_from.is_some()) {
        (false, true) => {
            document.remove("group");
            let state = match task.state {
                State::Completed | State::Skipped => task.state,
                _ => {
                    steer::clear_claim(&mut document);
                    suspension::call_off(draft, task, by)?;
                    State::Cancelled
                }
            };
            (state, "its source no longer has the row")
        }
        (true, false) => {
            document.set("group", group);
            let state = match task.state {
                State::Cancelled => State::Pending,
                state => state,
            };
            (state, "its row is back")
        }
        _ => (task.state, "its row has another place or source"),
    };
    let action = match state {
        State::Cancelled if task.state != state => CommitAction::Cancelled,
        _ => CommitAction::Edited,
    };
    let task = draft.rewrite_live(task, document, state)?;
    draft.record(action, Some(&task), by, Some(note));
    Ok(())
}

/// Gives a row that has come back the `fields` of a correction. Returns its task if that voids its answer.
fn correct(
    draft: &mut Draft<'_>,
    id: &str,
    fields: &Document,
    by: &str,
) -> Result<Option<Arc<Task>>, Refusal> {
    let Some(old) = draft.snapshot.dependency(id).cloned() else {
        return Ok(None);
    };
    let mut document = old.document.clone();
    steer::clear_claim(&mut document);
    steer::clear_result(&mut document);
    for (key, value) in fields.entries() {
        document.set(key, value);
    }
    let state = corrections::ending(fields).unwrap_or(State::Pending);
    let new = draft.rewrite_live(&old, document, state)?;
    let note = "the row that it replaces was corrected";
    draft.record(CommitAction::Edited, Some(&new), by, Some(note));
    Ok((new.state != old.state || !new.has_result_of(&old)).then_some(new))
}

/// Adds each task whose id is free. If the id is taken and `replaces(old, new)` holds, the old task
/// is replaced and starts over.
fn put(
    draft: &mut Draft<'_>,
    tasks: &[Document],
    by: &str,
    replaces: impl Fn(&Task, &Document) -> bool,
) -> Result<(), Refusal> {
    let (mut absent, mut replaced) = (Vec::new(), HashSet::new());
    for document in tasks {
        let id = add::id_of(document).unwrap_or_default();
        let Some(old) = draft.snapshot.named(&id).first().map(|old| Arc::clone(old)) else {
            absent.push(document.clone());
            continue;
        };
        if !replaces(&old, document) {
            continue;
        }
        let mut document = document.clone();
        progress::discard(draft, &old, &mut document);
        (old.document.get("created_at").iter()).for_each(|time| document.set("created_at", time));
        suspension::call_off(draft, &old, by)?;
        let state = corrections::ending(&document).filter(|it| *it == State::Skipped);
        let task = draft.rewrite(&old, document, state.unwrap_or(State::Pending))?;
        if let Some(mistake) = task.holds.first() {
            return Err(Refusal::new(format!("task {id}: {}", mistake.cause)));
        }
        draft.record(CommitAction::Reset, Some(&task), by, None);
        replaced.insert(id);
    }
    if !replaced.is_empty() {
        charges::forgive(draft, |id| replaced.contains(id));
    }
    add::add(draft, &absent, by)
}
