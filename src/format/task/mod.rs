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
use super::document::{self, Document, ParseError};
use super::fields;
use super::gate::Approval;
use super::ids::{self, Token};
use super::path::QueuePath;
use super::record::{AttemptRecord, Claim, Ending, State};
use super::sabotage::Safeguard;
use super::usage::Usage;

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
    pub(crate) budget: Cap,
    pub(crate) check: Option<String>,
    pub(crate) approval: Option<Approval>,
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
    /// Set until a person approves the task's start. This holds the task too, but is not an error.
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
    pub fn result(&self) -> Option<String> {
        self.text("result")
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

    /// Whether the task completed, and its `spec` is unchanged.
    pub(crate) fn has_answer(&self) -> bool {
        self.state == State::Completed && !self.edited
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
