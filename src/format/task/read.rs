//! Reads a task file as people write it. A mistake holds the task, and is never guessed at.

use serde_json::value::RawValue;

use super::table::{self, Trait};
use super::{Task, raw_attempts};
use crate::format::budget::Cap;
use crate::format::checkpoint::Resume;
use crate::format::code::Code;
use crate::format::condition::{Condition, FromFlow};
use crate::format::document::{Document, ParseError, Source};
use crate::format::each::origin::RowMarks;
use crate::format::gate::Approval;
use crate::format::path::{self, QueuePath};
use crate::format::record::{AttemptRecord, Claim, State};
use crate::format::review::{self, Review};
use crate::format::{fields, import, limits, schema, spec, spelling, text};

const NORMAL_PRIORITY: f64 = 3.0;
const MAX_FLAWS: usize = 20;

impl Task {
    /// Fails only if the file or its state can't be read. A bad value in any other field holds the task.
    pub(crate) fn parse(file: &str, bytes: &[u8]) -> Result<Self, ParseError> {
        let source = Source::from_bytes(bytes)?;
        let document = source.object()?;
        let by_workers: usize = table::with(Trait::ByWorker)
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
            return Err(ParseError::new(limits::too_large(
                "the file",
                limits::TASK_BYTES,
            )));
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
        let review_of = document
            .get(review::REVIEW_OF)
            .and_then(|raw| fields::name(raw).ok());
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
            row: document.get("row").and_then(RowMarks::of),
            imported: document.get(import::KEY).and_then(import::Marks::of),
            split: reader.read("split", switch).unwrap_or_default(),
            budget: reader.read("budget", Cap::parse).unwrap_or_default(),
            check: reader.read("check", check).flatten(),
            approval: reader.read("approval", Approval::parse).flatten(),
            review: (reader.read("review", Review::parse).flatten().map(Box::new))
                .filter(|_| review_of.is_none()),
            rounds: (document.get(review::ROUNDS))
                .and_then(|raw| serde_json::from_str(raw.get()).ok())
                .unwrap_or_default(),
            review_of,
            when: reader.read("when", Condition::parse),
            after_failure: reader
                .read("after_failure", fields::names)
                .unwrap_or_default(),
            fills_input: FromFlow::of(&document).fills_input,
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
            input_key: table::with(Trait::ServesAsInput)
                .find(|key| document.get(key).is_some_and(|raw| !fields::is_blank(raw))),
            state_key,
            holds: {
                if !state.is_finished() {
                    reader.read("schema", schema::check_quickly);
                    reader.read("output_shape", schema::check_quickly);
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
            task.unapproved = Some(ParseError::new(
                "a person must `approve` it before it starts",
            ));
        }
        task.guarded |= task.has_unreadable_safeguard() || task.unapproved.is_some();
        // This is no safeguard: an attempt that is running may still deliver.
        if let Some(why) = task.hold_at_source() {
            let why = text::one_line(&text::abridge(why, limits::ERROR_BYTES));
            task.unapproved = Some(ParseError::new(format!("{why}; `release` lifts the hold")));
        }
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
            || (self.document.get("review")).is_some_and(|raw| Review::parse(raw).is_err())
    }

    fn review_keys(&mut self, source: &Source<'_>) {
        for (key, raw) in self.document.entries() {
            if self.code.is_some() && matches!(key, "repo" | "base" | "merge") {
                let cause =
                    format!("`{key}` belongs inside `code`, as in {{\"code\": {{\"{key}\": …}}}}");
                self.holds.push(source.flaw(key, cause));
            } else if self.review.is_some() && key == "rounds" {
                let cause = r#"`rounds` belongs inside `review`, as in {"review": {"type": …, "rounds": …}}"#;
                self.holds.push(source.flaw(key, cause));
            } else if let Some(slip) = spelling::slip(key) {
                let flaw = || {
                    source.flaw(
                        key,
                        format!("unknown field `{key}`: did you mean `{}`?", slip.meant),
                    )
                };
                // We write `state` into every file, so a similar key beside it is the author's own data.
                let shadowed = matches!(slip.meant, "state" | "status")
                    && self.document.has_key(self.state_key);
                // Running with no input, or retrying a run-once task, is as bad as starting too early.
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
            self.holds.push(ParseError::new(
                "it has no `type`, so no worker knows that it is meant; set `type` or `agent`",
            ));
        }
    }
}

struct Reader<'a> {
    source: &'a Source<'a>,
    document: &'a Document,
    holds: Vec<ParseError>,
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

fn switch(raw: &RawValue) -> Result<bool, String> {
    match fields::text_or_json(raw).trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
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

fn attempts(document: &Document) -> Vec<AttemptRecord> {
    raw_attempts(document)
        .iter()
        .filter_map(|raw| serde_json::from_str(raw.get()).ok())
        .collect()
}
