//! A task file, read.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::budget::Cap;
use super::checkpoint::Resume;
use super::code::Code;
use super::document::{Document, Flaw, Source};
use super::gate::Approval;
use super::path::{self, QueuePath};
use super::record::{AttemptRecord, Claim, Ending, State};
use super::usage::Usage;
use super::{fields, limits, spec, spelling, text};

/// Fields that only workers write. They don't count towards the size limit, and `reset` clears them.
pub(crate) const WORKER_FIELDS: [&str; 11] = [
    "assigned_to",
    "claim",
    "result",
    "result_file",
    "attempts",
    "usage",
    "spec",
    "resume",
    "retry_note",
    "rejected_result",
    "approved_spec",
];

const NORMAL_PRIORITY: f64 = 3.0;
const MAX_FLAWS: usize = 20;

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
    /// Only a claim that is in force: a void one in the file reads as none.
    pub(crate) claim: Option<Box<Claim>>,
    pub(crate) attempts: Vec<AttemptRecord>,
    /// The hash of what the file asks for now.
    pub(crate) spec: String,
    /// Whether it asked for something else when it was last claimed.
    pub(crate) edited: bool,
    /// Why it must not start until its file is changed.
    pub(crate) holds: Vec<Flaw>,
    /// Set while a person has yet to approve its start. That holds it too, and is no mistake.
    pub(crate) unapproved: Option<Flaw>,
    /// Whether a safeguard holds it, even a misspelled one, so that no result may be accepted either.
    pub(crate) guarded: bool,
    pub(crate) warnings: Vec<Flaw>,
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

    /// The `result`: its text, or its JSON if it isn't a string. Of a result over 64 KiB this is
    /// the beginning, and the field `result_file` names the whole.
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

    pub(crate) fn schema(&self) -> Option<&RawValue> {
        self.document
            .get("schema")
            .filter(|raw| !fields::is_blank(raw))
    }

    pub(crate) fn updated_at(&self) -> Option<Timestamp> {
        self.document.get("updated_at").and_then(fields::loose_time)
    }

    /// The first reason in its own file why the task must not start.
    pub(crate) fn hold(&self) -> Option<&Flaw> {
        self.holds.first().or(self.unapproved.as_ref())
    }

    /// Completed, but for another question than the file now asks.
    pub(crate) fn is_stale(&self) -> bool {
        self.state == State::Completed && self.edited
    }

    pub(crate) fn is_archived(&self) -> bool {
        self.file.starts_with("done/")
    }

    /// Attempts that count against `max_retries`: those since the task last completed.
    pub(crate) fn spent_attempts(&self) -> u32 {
        spent(&self.attempts)
    }

    /// What its attempts and its subtasks' have reported.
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

    /// Fails only if not even the task's state is certain. A bad value elsewhere holds the task.
    pub(crate) fn parse(file: &str, bytes: &[u8]) -> Result<Self, Flaw> {
        let source = Source::from_bytes(bytes)?;
        let document = source.object()?;
        let by_workers: usize = WORKER_FIELDS
            .iter()
            .filter_map(|key| document.get(key))
            .map(|raw| raw.get().len())
            .sum();
        // The slack covers the keys, times and indentation that a rewrite adds.
        let slack = if document.has_key("updated_at") {
            64 * 1024
        } else {
            0
        };
        if (source.text().len() - by_workers) as u64 > limits::TASK_BYTES + slack {
            return Err(Flaw::new(limits::too_large("the file", limits::TASK_BYTES)));
        }

        let mut reader = Reader {
            source: &source,
            document: &document,
            holds: Vec::new(),
        };
        let state_key = if !document.has_key("state") && document.has_key("status") {
            "status"
        } else {
            "state"
        };
        let state = reader
            .read(state_key, |raw| State::parse(&fields::name(raw)?))
            .unwrap_or(State::Pending);
        if let Some(flaw) = reader.holds.pop() {
            return Err(flaw);
        }
        let assigned_to = document
            .get("assigned_to")
            .and_then(|raw| fields::name(raw).ok())
            .filter(|name| !name.is_empty());
        let mut task = Self {
            file: file.to_owned(),
            id: reader
                .read("id", id)
                .unwrap_or_else(|| path::stem(file).to_owned()),
            state,
            title: document.get("title").map(fields::text_or_json),
            group: reader.read("group", fields::name),
            kind: reader
                .read("type", fields::name)
                .map(|kind| kind.to_lowercase()),
            agent: reader.read("agent", fields::name),
            inputs: reader
                .read("inputs", |raw| paths(raw, QueuePath::parse))
                .unwrap_or_default(),
            outputs: reader.read("outputs", outputs).unwrap_or_default(),
            depends_on: reader.read("depends_on", fields::names).unwrap_or_default(),
            parent: ["parent", "parent_id"]
                .into_iter()
                .find_map(|key| fields::name(document.get(key)?).ok()),
            budget: reader.read("budget", Cap::parse).unwrap_or_default(),
            check: reader.read("check", check).flatten(),
            approval: reader.read("approval", Approval::parse).flatten(),
            code: reader.read("code", Code::parse).flatten(),
            resume: reader.read("resume", resume).flatten(),
            priority: reader
                .read("priority", fields::priority)
                .unwrap_or(NORMAL_PRIORITY),
            max_retries: reader.read("max_retries", fields::retries),
            timeout: reader.read("timeout_seconds", fields::seconds),
            not_before: reader.read("not_before", fields::exact_time),
            created_at: document.get("created_at").and_then(fields::loose_time),
            claim: claim(&document, assigned_to.as_deref()).filter(|_| state == State::Assigned),
            assigned_to,
            attempts: attempts(&document),
            spec: String::new(),
            edited: false,
            unapproved: None,
            guarded: false,
            warnings: Vec::new(),
            input_key: ["input", "prompt", "description", "title"]
                .into_iter()
                .find(|key| document.get(key).is_some_and(|raw| !fields::is_blank(raw))),
            state_key,
            holds: {
                if !state.is_finished() {
                    reader.read("schema", super::schema::check_usable);
                    reader.read("output_shape", super::schema::check_usable);
                }
                reader.holds
            },
            document,
        };
        task.spec = spec::hash(&task);
        task.edited = task.text("spec").is_some_and(|taken| taken != task.spec);
        task.review_keys(&source);
        if task.approval == Some(Approval::Before)
            && task.text("approved_spec").as_ref() != Some(&task.spec)
        {
            task.unapproved = Some(Flaw::new("a person must `approve` it before it starts"));
        }
        task.guarded |= task.has_unreadable_safeguard() || task.unapproved.is_some();
        Ok(task)
    }

    fn has_unreadable_safeguard(&self) -> bool {
        let is_set = |key| {
            self.document
                .get(key)
                .is_some_and(|raw| !fields::is_off(raw))
        };
        let approval = self.document.get("approval");
        (is_set("check") && self.check.is_none())
            || (is_set("code") && self.code.is_none())
            || approval.is_some_and(|raw| Approval::parse(raw).is_err())
    }

    fn review_keys(&mut self, source: &Source<'_>) {
        for (key, raw) in self.document.entries() {
            if self.code.is_some() && matches!(key, "repo" | "base" | "merge") {
                let cause =
                    format!("`{key}` belongs inside `code`, as in {{\"code\": {{\"{key}\": …}}}}");
                self.holds.push(source.flaw(key, cause));
            } else if let Some(slip) = spelling::slip(key) {
                let flaw = || {
                    source.flaw(
                        key,
                        format!("unknown field `{key}`: did you mean `{}`?", slip.meant),
                    )
                };
                // We write `state` into every file, so beside it a look-alike is the author's own data.
                let shadowed = matches!(slip.meant, "state" | "status")
                    && self.document.has_key(self.state_key);
                // Running with nothing to do, or retrying what must run once, is no better than too early.
                let matters = match slip.meant {
                    "input" | "prompt" | "description" => self.input_key.is_none(),
                    "max_retries" => self.max_retries.is_none() && fields::number(raw) == Some(0.0),
                    _ => slip.restrains,
                };
                let holds = matters && !shadowed && !fields::is_off(raw);
                self.guarded |= holds;
                let flaws = if holds {
                    &mut self.holds
                } else {
                    &mut self.warnings
                };
                if flaws.len() < MAX_FLAWS {
                    flaws.push(flaw());
                }
            }
        }
        if self.kind.is_none() && self.agent.is_none() {
            self.holds.push(Flaw::new(
                "it has no `type`, so no worker knows that it is meant; set `type` or `agent`",
            ));
        }
    }
}

struct Reader<'a> {
    source: &'a Source<'a>,
    document: &'a Document,
    holds: Vec<Flaw>,
}

impl Reader<'_> {
    fn read<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&RawValue) -> Result<T, String>,
    ) -> Option<T> {
        let raw = self
            .document
            .get(key)
            .filter(|raw| !fields::is_blank(raw))?;
        parse(raw)
            .map_err(|why| {
                let value = text::one_line(&text::abridge(raw.get(), 80));
                self.holds
                    .push(self.source.flaw(key, format!("`{key}` is {value}: {why}")));
            })
            .ok()
    }
}

fn id(raw: &RawValue) -> Result<String, String> {
    let id = fields::name(raw)?;
    if id.len() > limits::ID_BYTES {
        return Err(format!(
            "longer than the limit of {} bytes",
            limits::ID_BYTES
        ));
    }
    Ok(id)
}

fn check(raw: &RawValue) -> Result<Option<String>, String> {
    let name = (!fields::is_off(raw)).then(|| fields::name(raw));
    name.transpose()
        .map_err(|_| "expected the name of a check in the workers' worker.toml".to_owned())
}

fn resume(raw: &RawValue) -> Result<Option<Box<Resume>>, String> {
    let resume = (!fields::is_off(raw)).then(|| serde_json::from_str(raw.get()));
    resume.transpose().map_err(|_| {
        "not a checkpoint that this version of gitcrew can resume; remove it or upgrade".to_owned()
    })
}

fn paths(
    raw: &RawValue,
    parse: fn(&str) -> Result<QueuePath, String>,
) -> Result<Vec<QueuePath>, String> {
    let names = fields::names(raw)?;
    if names.len() > limits::OUTPUTS {
        return Err(format!("more than the limit of {} files", limits::OUTPUTS));
    }
    names.iter().map(|name| parse(name)).collect()
}

fn outputs(raw: &RawValue) -> Result<Vec<QueuePath>, String> {
    let outputs = paths(raw, QueuePath::parse_output)?;
    path::check_distinct(&outputs)?;
    Ok(outputs)
}

fn claim(document: &Document, assigned_to: Option<&str>) -> Option<Box<Claim>> {
    let claim: Box<Claim> = serde_json::from_str(document.get("claim")?.get()).ok()?;
    (claim.agent.is_none() || claim.agent.as_deref() == assigned_to).then_some(claim)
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

fn attempts(document: &Document) -> Vec<AttemptRecord> {
    raw_attempts(document)
        .iter()
        .filter_map(|raw| serde_json::from_str(raw.get()).ok())
        .collect()
}
