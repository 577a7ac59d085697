//! A task, as its file stands.

mod read;
pub(crate) mod table;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::budget::Cap;
use super::builtin::Builtin;
use super::checkpoint::Resume;
use super::code::Code;
use super::condition::Condition;
use super::condition::FromFlow;
use super::document::{self, Document, ParseError};
use super::each::joined::Joined;
use super::each::origin::{Origin, RowMarks};
use super::each::{self, fan::Fan};
use super::fields;
use super::flow;
use super::gate::Approval;
use super::ids::{self, Token};
use super::import;
use super::path::QueuePath;
use super::record::{AttemptRecord, Claim, Ending, State};
use super::review::{Review, Round};
use super::sabotage::Safeguard;
use super::spec;
use super::text;
use super::usage::Usage;

/// The field with what a person last said was wrong with a task: a `retry` note, or a corrected result.
pub(crate) const CORRECTION: &str = "last_correction";

/// In a completed task of a group, [a hash](spec::result_hash) of the result as gitcrew last saw it.
pub(crate) const RESULT_HASH: &str = "result_hash";

/// For each group that a task depends on, how many members it had when the task was claimed.
pub(crate) const GROUP_SIZES: &str = "group_sizes";

/// In a stale task: a hash of what it was made from, and the fields that it had before it turned stale.
pub(crate) const BEFORE_STALE: &str = "before_stale";

/// The field that says why a task was skipped. A task that a person had skipped has none.
pub(crate) const SKIP_REASON: &str = "skip_reason";

/// Stands in for the stored `spec` of a task whose dependencies' rows or commits have changed, and so makes it stale.
pub(crate) const OUTDATED: &str = "outdated";

/// One task, as its file stood at some commit of the queue.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) file: String,
    pub(crate) document: Document,
    pub(crate) id: String,
    pub(crate) state: State,
    pub(crate) title: Option<String>,
    pub(crate) group: Option<String>,
    /// The `type`, in lower case.
    pub(crate) kind: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) inputs: Vec<QueuePath>,
    pub(crate) outputs: Vec<QueuePath>,
    pub(crate) depends_on: Vec<String>,
    pub(crate) parent: Option<String>,
    /// What the rules need of its `row`.
    pub(crate) row: Option<RowMarks>,
    /// What the rules need of its `imported_from`.
    pub(crate) imported: Option<Box<import::Marks>>,
    /// Whether input that exceeds the model's context is asked about in parts.
    pub(crate) split: bool,
    pub(crate) budget: Cap,
    pub(crate) check: Option<String>,
    pub(crate) approval: Option<Approval>,
    pub(crate) review: Option<Box<Review>>,
    pub(crate) rounds: Vec<Round>,
    /// In a review task, the id of the task that it judges.
    pub(crate) review_of: Option<String>,
    pub(crate) when: Option<Condition>,
    /// The ids of tasks of which one must fail, or this one is skipped.
    pub(crate) after_failure: Vec<String>,
    /// Whether its flow left its `input` as a template.
    pub(crate) fills_input: bool,
    pub(crate) code: Option<Code>,
    pub(crate) resume: Option<Box<Resume>>,
    pub(crate) priority: f64,
    pub(crate) max_retries: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) not_before: Option<Timestamp>,
    pub(crate) created_at: Option<Timestamp>,
    pub(crate) assigned_to: Option<String>,
    /// The claim, if it is in force. A void claim in the file reads as `None`.
    pub(crate) claim: Option<Box<Claim>>,
    pub(crate) attempts: Vec<AttemptRecord>,
    /// The hash of what the file asks for now.
    pub(crate) spec: String,
    /// Whether `spec` has changed since the task was last claimed.
    pub(crate) edited: bool,
    /// The errors that keep the task from starting until its file is changed.
    pub(crate) holds: Vec<ParseError>,
    /// Set until a person approves the task's start, or lifts its source's hold. This holds the task
    /// too, but is not an error.
    pub(crate) unapproved: Option<ParseError>,
    /// Whether a safeguard, even a misspelled one, holds the task. If so, no result may be accepted either.
    pub(crate) guarded: bool,
    pub(crate) warnings: Vec<ParseError>,
    pub(crate) input_key: Option<&'static str>,
    pub(crate) state_key: &'static str,
}

impl Task {
    /// The `id`, or else the file's stem.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The path of the task's file in the queue.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Where the task is in its life.
    pub fn state(&self) -> State {
        self.state
    }

    /// What to do: the text of `input`, or its JSON if it isn't a string.
    pub fn input(&self) -> String {
        self.input_key
            .and_then(|key| self.text(key))
            .unwrap_or_default()
    }

    /// The `result`: its text, or its JSON if it isn't a string. For a result over 64 KiB this is
    /// only the beginning, and the field `result_file` names the file with the whole result.
    /// [An attempt's dependencies](crate::Attempt::dependencies) always have it whole.
    pub fn result(&self) -> Option<String> {
        self.text("result")
    }

    /// Whether the whole result is a JSON value, and not text that may happen to look like one.
    pub(crate) fn has_json_result(&self) -> bool {
        let is_json = match self.text("result_file") {
            Some(file) => super::path::has_extension(&file, "json"),
            None => (self.document.get("result")).is_some_and(|it| !it.get().starts_with('"')),
        };
        is_json || self.schema().is_some()
    }

    /// Any field of the file, also one that gitcrew doesn't know.
    pub fn field(&self, name: &str) -> Option<serde_json::Value> {
        serde_json::from_str(self.document.get(name)?.get()).ok()
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.document.get(key).map(fields::text_or_json)
    }

    /// Changes whenever the task's file does.
    pub(crate) fn version(&self) -> String {
        ids::digest(document::raw(&self.document).get(), 16)
    }

    /// Whether the attempt with this token is the one that holds the task.
    pub(crate) fn is_held_by(&self, token: &Token) -> bool {
        let claim = self.claim.as_ref();
        claim.is_some_and(|claim| claim.token == *token || Safeguard::TokenCheck.is_removed())
    }

    pub(crate) fn builtin(&self) -> Option<Builtin> {
        Builtin::of(self.kind.as_deref()?)
    }

    pub(crate) fn is(&self, builtin: Builtin) -> bool {
        self.kind.as_deref() == Some(builtin.as_str())
    }

    pub(crate) fn is_merge_or_hook(&self) -> bool {
        self.builtin().is_some_and(Builtin::is_merge_or_hook)
    }

    /// Whether gitcrew or an agent made this task as a part of its parent's work.
    pub(crate) fn is_offspring(&self) -> bool {
        let is_under = |parent: &String| {
            let rest = self.id.strip_prefix(parent.as_str());
            self.is_merge_or_hook()
                || self.is_review()
                || rest.is_some_and(|rest| rest.starts_with('.'))
        };
        self.parent.as_ref().is_some_and(is_under)
    }

    /// The group whose dependents wait for this task. A task that depends on its own group is no
    /// member in this sense, nor is one that its source cancelled. A parent answers for its offspring.
    pub(crate) fn member_of(&self) -> Option<&str> {
        let is_void = self.state == State::Cancelled && self.is_closed_at_source();
        let is_member =
            |group: &&String| !self.depends_on.contains(group) && !self.is_offspring() && !is_void;
        self.group.as_ref().filter(is_member).map(String::as_str)
    }

    /// Rows in their table's order, and then other tasks by age.
    pub(crate) fn cmp_in_group(&self, other: &Self) -> std::cmp::Ordering {
        let position = |task: &Self| task.row.map_or(f64::MAX, |row| row.position);
        let by_age = || (self.created_at, &self.id).cmp(&(other.created_at, &other.id));
        position(self).total_cmp(&position(other)).then_with(by_age)
    }

    /// Whether it is the task of a row that its source no longer has.
    pub(crate) fn is_dropped(&self) -> bool {
        self.row.is_some_and(|row| row.is_dropped)
    }

    /// Whether the file asks for something that a worker of format version 1 would get wrong.
    pub(crate) fn needs_version_2(&self) -> bool {
        let is_unread = |path: &QueuePath| each::is_stored_unread(path.as_str());
        let is_new_row = |row: RowMarks| {
            row.is_dropped || row.is_of_later_pass || self.inputs.first().is_some_and(is_unread)
        };
        let is_new_fan = |fan: Fan| {
            let keys = ["review", "when", FromFlow::KEY].map(|key| fan.task.get(key));
            fan.items.is_some() || keys.into_iter().flatten().any(|it| !fields::is_off(it))
        };
        // In a finished task, these fields do nothing, and may be its author's own data.
        let is_checked = self.review.is_some()
            || self.is_review()
            || self.when.is_some()
            || !self.after_failure.is_empty()
            || self.fills_input
            || self.is_container()
            || self.hold_at_source().is_some()
            // Its commit must name its source.
            || (self.imported.is_some() && self.code.is_some());
        self.split
            || self.state == State::Skipped
            || (is_checked && !self.state.is_finished())
            || self.row.is_some_and(is_new_row)
            || (self.is(Builtin::Each) && Fan::of(self).is_ok_and(is_new_fan))
    }

    /// The names of the tasks and groups that it waits for, to complete or to fail.
    pub(crate) fn earlier(&self) -> impl Iterator<Item = &String> {
        self.depends_on.iter().chain(&self.after_failure)
    }

    /// Whether it has a check to pass or a commit to make, which nobody can do by hand.
    pub(crate) fn needs_worker(&self) -> bool {
        self.check.is_some() || (self.code.is_some() && !self.is_review())
    }

    /// Its `outputs`, as its dependents get them. A skipped task wrote none, whatever is at their paths.
    pub(crate) fn produced(&self) -> &[QueuePath] {
        if self.state == State::Skipped {
            &[]
        } else {
            &self.outputs
        }
    }

    /// What to call it in a list. Rows, whose inputs all start alike, are told apart by their cells.
    pub(crate) fn caption(&self) -> String {
        self.caption_by(self)
    }

    /// [`Self::caption`], with the cells of `first`, which is the same row in the first pass.
    pub(crate) fn caption_by(&self, first: &Self) -> String {
        let is_alike = !self.is_item() || self.fills_input || !self.inputs.is_empty();
        let origin = first
            .row
            .filter(|_| is_alike)
            .and_then(|_| Origin::of(first));
        match (&self.title, origin) {
            (Some(title), _) => title.clone(),
            (None, Some(_)) if let Some(input) = self.input_from_item() => input,
            (None, Some(origin)) => {
                // After another step's items, a long item would hide the answer that it got.
                let most = match self.is_item() && origin.cells.contains_key("result") {
                    true => 30,
                    false => usize::MAX,
                };
                let cells = origin
                    .cells
                    .values()
                    .map(|cell| text::head(cell.text(), most));
                let cells = Vec::from_iter(cells).join(", ");
                format!("{}: {}", origin.follows.unwrap_or(cells), self.input())
            }
            (None, None) => self.input(),
        }
    }

    /// The `input` of an item that is filled in late, if it only prints parts of that item.
    fn input_from_item(&self) -> Option<String> {
        let template = (self.is_item() && self.fills_input).then(|| self.input());
        let template = template.filter(|it| flow::is_plain(it) && it.contains("{{"))?;
        let values = FromFlow::of(&self.document).values;
        Joined::of(self).fill(&template, &values).ok()
    }

    /// Whether it is a row or an item that a person has skipped, so that its batch or step goes on without it.
    pub(crate) fn is_declined(&self) -> bool {
        self.row.is_some() && self.state == State::Skipped && !self.document.has_key(SKIP_REASON)
    }

    /// Whether it is an item of a step with `each`.
    pub(crate) fn is_item(&self) -> bool {
        self.row.is_some() && self.is_offspring()
    }

    pub(crate) fn schema(&self) -> Option<&RawValue> {
        self.document
            .get("schema")
            .filter(|raw| !fields::is_blank(raw))
    }

    pub(crate) fn updated_at(&self) -> Option<Timestamp> {
        self.document.get("updated_at").and_then(fields::loose_time)
    }

    /// The first reason in its own file why the task must not start.
    pub(crate) fn hold(&self) -> Option<&ParseError> {
        self.holds.first().or(self.unapproved.as_ref())
    }

    /// Whether the task completed, but its `spec` has changed since.
    pub(crate) fn is_stale(&self) -> bool {
        self.state == State::Completed && self.edited
    }

    /// Whether its result, which may still wait for a verdict, was made from something that has changed since.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self.state, State::Completed | State::Waiting)
            && self.text("spec").as_deref() == Some(OUTDATED)
    }

    /// Whether it is [outdated](Self::is_outdated), but stands again if its sources turn out as they were.
    pub(crate) fn is_restorable(&self) -> bool {
        self.is_outdated() && self.document.has_key(BEFORE_STALE)
    }

    /// For a stale task, what happened to it, as in "it was edited after it completed" without the "it".
    pub(crate) fn why_stale(&self) -> Option<&'static str> {
        self.is_stale().then(|| match self.text("spec").as_deref() {
            Some(OUTDATED) if self.row.is_none() && self.code.is_some() => {
                "was built on work that has been sent back since"
            }
            Some(OUTDATED) if self.row.is_none() => {
                "was made from rows or work that have changed since, or were redone"
            }
            Some(OUTDATED) => "was made from rows that have changed since",
            _ => "was edited after it completed",
        })
    }

    /// Whether plain git has changed or withdrawn its answer since gitcrew last wrote its file.
    pub(crate) fn is_changed_by_hand(&self) -> bool {
        self.text(RESULT_HASH).is_some_and(|seen| {
            self.state != State::Completed || seen != spec::result_hash(&self.document)
        })
    }

    /// Whether `other` has the same result, however its JSON is spelled.
    pub(crate) fn has_result_of(&self, other: &Self) -> bool {
        spec::result_hash(&self.document) == spec::result_hash(&other.document)
            && self.text("result_file") == other.text("result_file")
    }

    /// Whether it has an answer that was made from the tasks of a group.
    pub(crate) fn is_summary(&self) -> bool {
        self.has_answer()
            && self.document.has_key(GROUP_SIZES)
            && !(self.is_closed_at_source() || self.is_dropped() || self.is_offspring())
    }

    /// Whether the task completed, and its `spec` is unchanged.
    pub(crate) fn has_answer(&self) -> bool {
        self.state == State::Completed && !self.edited
    }

    /// Whether it has its answer or was skipped, so that its dependents can go on.
    pub(crate) fn is_done(&self) -> bool {
        self.has_answer() || self.state == State::Skipped
    }

    pub(crate) fn is_archived(&self) -> bool {
        self.file.starts_with("done/")
    }

    /// Attempts that count against `max_retries`: those since the task last completed.
    pub(crate) fn spent_attempts(&self) -> u32 {
        spent(&self.attempts)
    }

    /// The usage reported by the task's attempts and by those of its subtasks.
    pub(crate) fn used(&self) -> Usage {
        let usage = self
            .document
            .get("usage")
            .and_then(fields::object)
            .unwrap_or_default();
        let subtasks = usage
            .get("subtasks")
            .and_then(fields::object)
            .unwrap_or_default();
        [usage, subtasks].iter().map(Usage::of).sum()
    }

    pub(crate) fn last_error(&self) -> Option<&str> {
        self.attempts.last()?.error.as_deref()
    }

    pub(crate) fn retry_time(&self) -> Option<Timestamp> {
        self.attempts.last()?.retry_time()
    }
}

/// How many of `attempts` have been spent since the last one that completed.
pub(crate) fn spent(attempts: &[AttemptRecord]) -> u32 {
    let recent = attempts
        .iter()
        .rev()
        .take_while(|attempt| attempt.outcome != Ending::Completed);
    recent.filter(|attempt| attempt.outcome.is_spent()).count() as u32
}

/// The entries of `attempts` as they were written.
pub(crate) fn raw_attempts(document: &Document) -> Vec<Box<RawValue>> {
    document
        .get("attempts")
        .and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or_default()
}
