//! Starts and resumes runs of the architect, and reads how far one has come.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::steer::{self, Action};
use super::{Explainer, Phase, Selection, Snapshot, add, bad_request};
use crate::builtin::architect::record::{Delivery, LIMITS, Limits, RECORD, Record};
use crate::format::builtin::Builtin;
use crate::format::document::{Document, raw};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{checkpoint, text};
use crate::queue::{Error, Queue};
use crate::rules::lifecycle::progress;
use crate::rules::policy::budget;

// Lets a front end interpret a run's record.
pub(crate) use crate::builtin::architect::rules::{NextStep, best, is_agreement, next, passes};
pub(crate) use crate::rules::policy::gate::seeks_verdict;

/// The agent id under which `gitcrew architect` registers its own worker and records its spending.
pub(crate) const AGENT: &str = "agent-builder";
/// A crash costs one step at most, so a run can afford more retries than a task that starts over.
const RETRIES: u32 = 10;

/// What a person may choose for a run, at its start or later. A limit that isn't set stays as it is.
pub(crate) struct Options {
    pub(crate) questions: Option<usize>,
    pub(crate) drafts: Option<usize>,
    pub(crate) builds: Option<usize>,
    pub(crate) seconds: Option<usize>,
    /// Any other fields of the run's task.
    pub(crate) fields: Vec<(String, Box<RawValue>)>,
}

pub(crate) async fn start(
    queue: &Queue,
    idea: &str,
    id: Option<String>,
    options: Options,
) -> Result<Arc<Task>, Error> {
    if idea.trim().is_empty() {
        return Err(bad_request("the idea is empty"));
    }
    let id = id.unwrap_or_else(|| format!("architect-{}", text::head(&queue.random_id(), 6)));
    let mut task = Document::default();
    task.set("id", &id);
    task.set("type", &Builtin::Architect);
    task.set("group", &id);
    task.set("input", idea);
    task.set(LIMITS, &options.over(Limits::default())?);
    task.set("max_retries", &RETRIES);
    for (key, value) in options.fields {
        task.set_raw(&key, value);
    }
    add::one(queue, task).await
}

/// Applies `options` to a run, and restarts the run if it has stopped. `has_worker` says that the
/// caller is about to work on the run as [`AGENT`].
pub(crate) async fn resume(
    queue: &Queue,
    id: &str,
    options: Options,
    has_worker: bool,
) -> Result<Arc<Task>, Error> {
    let task = queue.snapshot().find(id)?;
    if !task.is(Builtin::Architect) {
        return Err(Error::invalid(format!(
            "{} isn't a run of the architect",
            task.id
        )));
    }
    let old = limits(&task);
    let new = Some(options.over(old)?).filter(|new| *new != old);
    let mut changes = Vec::from_iter(options.fields.into_iter().map(|(key, it)| (key, Some(it))));
    changes.extend(new.map(|new| (LIMITS.to_owned(), Some(raw(&new)))));
    let edit = (!changes.is_empty()).then_some(Action::Edit(changes));
    let start = match task.state {
        State::Failed | State::Cancelled => Some(Action::Retry { note: None }),
        // An earlier `gitcrew architect` holds the claim, and was killed or is being replaced by
        // this one. Releasing the claim saves waiting for its lease to expire.
        State::Assigned if has_worker && task.assigned_to.as_deref() == Some(AGENT) => {
            Some(Action::Release)
        }
        _ => None,
    };
    for action in edit.into_iter().chain(start) {
        steer::steer(queue, action, Selection::named(vec![task.id.clone()])).await?;
    }
    Ok(queue.snapshot().find(&task.id)?)
}

pub(crate) fn limits(task: &Task) -> Limits {
    Limits::parse(task.field(LIMITS)).unwrap_or_default()
}

pub(crate) fn delivery(task: &Task) -> Option<Delivery> {
    let result = task.result().filter(|_| task.state == State::Completed)?;
    serde_json::from_str(&result).ok()
}

/// Why the run can't go on until a person changes something.
pub(crate) fn stoppage(queue: &Queue, snapshot: &Snapshot, task: &Task) -> Option<String> {
    match Explainer::new(snapshot, queue.clock().calendar()).task(task) {
        (Phase::Stored(State::Cancelled), _) => Some("it was cancelled".to_owned()),
        (Phase::Held | Phase::Stored(State::Failed), why) => why,
        _ => None,
    }
}

/// What the run has done so far.
pub(crate) async fn record(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
) -> Result<Record, Error> {
    let saved = || {
        Some(format!(
            "{}{RECORD}",
            checkpoint::folder(&progress::usable(task)?.token)
        ))
    };
    let Some(file) = delivery(task).map(|it| it.record).or_else(saved) else {
        return Ok(Record::default());
    };
    let bytes = queue.read_at(snapshot, &file).await?;
    let record = bytes.map_or(Ok(Record::default()), |bytes| Record::parse(&bytes));
    record.map_err(Error::invalid)
}

/// If a [`stoppage`] is due to an exhausted budget, returns its cause without the general advice.
pub(crate) fn out_of_budget(stoppage: &str) -> Option<&str> {
    Some(stoppage.split_once(budget::ADVICE)?.0)
}

impl Options {
    fn over(&self, old: Limits) -> Result<Limits, Error> {
        let new = Limits {
            questions: self.questions.unwrap_or(old.questions),
            drafts: self.drafts.unwrap_or(old.drafts),
            builds: self.builds.unwrap_or(old.builds),
            seconds: self.seconds.unwrap_or(old.seconds),
        };
        new.checked().map_err(bad_request)
    }
}
