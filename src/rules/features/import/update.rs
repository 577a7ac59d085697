//! What a later import does to the task that an item has already. Work here is never redone or overwritten.

use std::collections::BTreeSet;

use super::identity::Known;
use super::{Change, Plan, Wanted, state_of};
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::import::{self, Backlog, Closure, Format, Record};
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer;

const GONE: &str = "its source no longer has it";
const CLOSED_MEANWHILE: &str = "it was closed at the source while it was under way here";

/// Returns what became of the task of item `at`, and why it still differs from the item, if it does.
pub(super) fn update(
    draft: &mut Draft<'_>,
    plan: &Plan<'_>,
    at: usize,
    known: &Known,
    by: &str,
) -> Result<(Change, Option<String>), Refusal> {
    let (task, item) = (&*known.task, &plan.backlog.items[at]);
    let mut edit = Edit::of(known);
    if plan.is_named {
        edit.move_to(plan.backlog);
    }
    let (change, kept) = match &item.closed {
        Some((closure, words)) => edit.close(*closure, words),
        None if is_out_of_sight(plan, at, task) => (Change::Unchanged, None),
        None => edit.follow(plan, plan.wanted(at)),
    };
    let has_changed = edit.write(draft, change, by)?;
    Ok((
        if has_changed {
            change
        } else {
            Change::Unchanged
        },
        kept,
    ))
}

pub(super) fn hold_as_gone(draft: &mut Draft<'_>, known: &Known, by: &str) -> Result<(), Refusal> {
    let mut edit = Edit::of(known);
    edit.hold(Some(GONE));
    edit.write(draft, Change::Updated, by).map(drop)
}

/// Whether `task` is a container whose children have left the source, and which must not be run in their
/// place: they were done here, or `gh` leaves them out because they are closed.
fn is_out_of_sight(plan: &Plan<'_>, at: usize, task: &Task) -> bool {
    task.is_container()
        && !task.is_closed_at_source()
        && !plan.is_container(at)
        && (task.state == State::Completed || plan.backlog.format == Format::Github)
}

struct Edit<'a> {
    known: &'a Known,
    document: Document,
    record: Record,
    state: State,
    /// Whether a change of place is worth writing.
    is_moved: bool,
}

impl<'a> Edit<'a> {
    fn of(known: &'a Known) -> Self {
        Self {
            known,
            document: known.task.document.clone(),
            record: known.record.clone(),
            state: known.task.state,
            is_moved: false,
        }
    }

    /// Records where the backlog is now, so that the next import knows it without being told.
    fn move_to(&mut self, backlog: &Backlog) {
        self.record.file.clone_from(&backlog.file);
        self.record.place.clone_from(&backlog.place);
        self.record.scope.clone_from(&backlog.scope);
        self.is_moved = self.record != self.known.record;
    }

    fn close(&mut self, closure: Closure, words: &str) -> (Change, Option<String>) {
        let task = &*self.known.task;
        if task.is_closed_at_source() && task.state != state_of(closure) {
            steer::clear_result(&mut self.document);
        } else if self.record.closed {
            // If it is open here, a person has asked for that since.
            return (Change::Unchanged, None);
        } else if !matches!(task.state, State::Pending | State::Failed) {
            if task.state.is_finished() {
                return (Change::Unchanged, None);
            }
            // The attempt goes on, and no other starts.
            self.hold(Some(CLOSED_MEANWHILE));
            let why = format!("it is closed at the source, but {} here", task.state);
            return (Change::Unchanged, Some(why));
        }
        steer::clear_claim(&mut self.document);
        if self.document.get("result").is_none() {
            self.document.set("result", words);
        }
        self.hold(None);
        self.record.closed = true;
        self.state = state_of(closure);
        (Change::Closed, None)
    }

    /// Brings the task in line with an item that is open.
    fn follow(&mut self, plan: &Plan<'_>, wanted: Wanted) -> (Change, Option<String>) {
        let (task, mut change) = (&*self.known.task, Change::Updated);
        if task.is_closed_at_source() {
            steer::clear_result(&mut self.document);
            self.state = State::Pending;
            change = Change::Reopened;
        }
        self.record.closed = false;
        let is_gathered = task.is_container() && self.state == State::Completed;
        if self.state == State::Pending || is_gathered {
            self.hold(wanted.record.hold.as_deref());
        } else if matches!(self.record.hold.as_deref(), Some(GONE | CLOSED_MEANWHILE)) {
            self.hold(None);
        }
        let has_started = !task.attempts.is_empty() || task.resume.is_some();
        if !is_gathered && (has_started || self.state != State::Pending) {
            return (change, self.difference(&wanted));
        }
        let kept = self.take_fields(plan, wanted);
        if is_gathered
            && self.record.fields.get("depends_on") != self.known.record.fields.get("depends_on")
        {
            // It completes again once its new parts are finished.
            steer::clear_claim(&mut self.document);
            steer::clear_result(&mut self.document);
            self.state = State::Pending;
        }
        (change, kept)
    }

    /// How a task that can't be updated differs from its open item.
    fn difference(&self, wanted: &Wanted) -> Option<String> {
        let (old, new) = (&self.record, &wanted.record);
        if old.fields.get("title") != new.fields.get("title") || old.text_hash != new.text_hash {
            return Some(format!(
                "its text has changed at the source, but it is {} here; to run the new text, `edit` and `retry` it, or `rm` it and import again",
                match self.state {
                    State::Pending => "under way",
                    state => state.as_str(),
                }
            ));
        }
        let is_over = self.state.is_finished();
        is_over.then(|| format!("it is open at the source, but {} here", self.state))
    }

    /// Takes each field that has changed at the source, unless a person has edited it here.
    fn take_fields(&mut self, plan: &Plan<'_>, wanted: Wanted) -> Option<String> {
        let task = &*self.known.task;
        let Wanted { fields, mut record } = wanted;
        let before = std::mem::take(&mut self.record.fields);
        let keys = BTreeSet::from_iter(before.keys().chain(fields.keys()));
        let mut edited = Vec::new();
        for key in keys {
            let (old, new) = (before.get(key), record.fields.get(key));
            if old == new {
                continue;
            }
            let present = task.field(key).map(|value| import::digest(&value));
            if present.as_ref() == old || present.as_ref() == new {
                match fields.get(key) {
                    Some(value) => self.document.set(key, value),
                    None => self.document.remove(key),
                }
            } else if key == "depends_on" {
                // A new blocker must hold the task, beside those that a person gave it.
                let others = task.depends_on.iter();
                let others = others.filter(|name| !plan.own_ids.contains(*name)).cloned();
                let names = fields.get(key).map(super::list).unwrap_or_default();
                let names = indexmap::IndexSet::<_>::from_iter(names.into_iter().chain(others));
                self.document.set(key, &names);
            } else {
                edited.push(format!("`{key}`"));
                record.fields.remove(key);
                record
                    .fields
                    .extend(old.map(|old| (key.clone(), old.clone())));
            }
        }
        self.record = Record {
            hold: self.record.hold.take(),
            hold_hash: self.record.hold_hash.take(),
            ..record
        };
        (!edited.is_empty()).then(|| {
            let edited = edited.join(" and ");
            format!("its {edited} changed both here and at the source, and the edit here stands")
        })
    }

    /// Sets or lifts the hold, if the source's reason is another than last time.
    fn hold(&mut self, why: Option<&str>) {
        let hash = why.map(import::digest);
        if hash != self.record.hold_hash {
            self.record.hold = why.map(str::to_owned);
            self.record.hold_hash = hash;
        }
    }

    /// Returns whether there was anything to write.
    fn write(mut self, draft: &mut Draft<'_>, change: Change, by: &str) -> Result<bool, Refusal> {
        let Known { task, record } = self.known;
        // The same backlog, read from another place, is no news.
        let in_place = Record {
            file: record.file.clone(),
            place: record.place.clone(),
            ..self.record.clone()
        };
        if in_place == *record && self.state == task.state && !self.is_moved {
            return Ok(false);
        }
        self.document.set(import::KEY, &self.record);
        let refuse = |why: &str| Refusal::new(format!("task {}: {why}", task.id));
        let written = draft.rewrite_live(task, self.document, self.state);
        let written = written.map_err(|why| refuse(&why.message))?;
        let is_old = |cause: &str| task.holds.iter().any(|old| old.cause == cause);
        if let Some(mistake) = written.holds.iter().find(|new| !is_old(&new.cause)) {
            return Err(refuse(&mistake.cause));
        }
        let action = match self.state {
            State::Cancelled if change == Change::Closed => CommitAction::Cancelled,
            _ => CommitAction::Edited,
        };
        let note = match change {
            Change::Closed => "it was closed at the source",
            Change::Reopened => "it was reopened at the source",
            _ => "it has changed at the source",
        };
        draft.record(action, Some(&written), by, Some(note));
        Ok(true)
    }
}
