//! `memory/patterns/NAME.json`: a flow that has worked, with what it was used for and how often.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{shape, words};
use crate::format::document::{self, Document, ParseError, Source};
use crate::format::gate::Approval;
use crate::format::{fields, ids, limits, text};

pub(crate) const FOLDER: &str = "patterns";
/// The most patterns in a queue.
pub(crate) const MOST: usize = 100;
const MOST_STEPS: usize = 100;
const FLOW_BYTES: usize = 64 * 1024;
const REQUESTS: usize = 10;
const REQUEST_BYTES: usize = 300;
/// How many recent successes a pattern remembers, so that one that completes again isn't counted twice.
const COUNTED: usize = 1_000;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub(crate) successes: u64,
    /// The requests that it served, the latest last.
    pub(crate) about: Vec<String>,
    pub(crate) updated_at: Option<Timestamp>,
    pub(crate) steps: Vec<PatternStep>,
    document: Document,
}

#[derive(Clone, Debug)]
pub(crate) struct PatternStep {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    /// Its `agent`, `type` and `discipline`, in lower case.
    pub(crate) doer: [Option<String>; 3],
    pub(crate) approval: Option<Approval>,
    pub(crate) depends_on: Vec<String>,
}

impl Pattern {
    /// A pattern with no successes yet.
    pub(crate) fn new(flow: &serde_json::Value) -> Result<Self, String> {
        // Indented to its place in the file, for people to edit.
        let flow = format!("{flow:#}").replace('\n', "\n  ");
        if flow.len() > FLOW_BYTES {
            return Err(format!("it is over {} KiB", FLOW_BYTES / 1024));
        }
        let file = format!(r#"{{"successes": 0, "about": [], "flow": {flow}}}"#);
        Self::parse(file.as_bytes()).map_err(|flaw| flaw.cause)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        limits::check_size("the file", bytes.len(), limits::YAML_BYTES).map_err(ParseError::new)?;
        let source = Source::from_bytes(bytes)?;
        let document = source.object()?;
        let wrong = |key: &str, why: &str| source.flaw(key, format!("`{key}`: {why}"));
        let count = |raw| fields::number(raw).filter(|n| *n >= 0.0 && n.fract() == 0.0);
        let successes = document.get("successes").map_or(Some(0.0), count);
        let about = document.get("about").map_or(Ok(Vec::new()), fields::names);
        Ok(Self {
            successes: successes.ok_or_else(|| wrong("successes", "expected a whole number"))?
                as u64,
            about: about.map_err(|why| wrong("about", &why))?,
            updated_at: document.get("updated_at").and_then(fields::loose_time),
            steps: steps(document.get("flow")).map_err(|why| wrong("flow", &why))?,
            document,
        })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.document.to_bytes()
    }

    /// The flow, in the format of a flow's file.
    pub(crate) fn flow(&self) -> serde_json::Value {
        let flow = self.document.get("flow").map(RawValue::get);
        flow.and_then(|flow| serde_json::from_str(flow).ok())
            .unwrap_or_default()
    }

    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        shape::is_same(&self.steps, &other.steps)
    }

    /// The words that a request is matched against to find this pattern.
    pub(crate) fn topics(&self) -> HashSet<String> {
        let flow = self.flow();
        let own = ["name", "description"].map(|key| flow[key].as_str());
        let names = self.steps.iter().map(|step| step.name.as_deref());
        let about = self.about.iter().map(String::as_str);
        let all: Vec<_> = own
            .into_iter()
            .chain(names)
            .flatten()
            .chain(about)
            .collect();
        words::topics(&all.join("\n"))
    }

    /// Counts the success of the run or plan `source`. Returns false if it was already counted.
    pub(crate) fn count(&mut self, source: &str, about: &str, now: Timestamp) -> bool {
        let mark = ids::digest(source, 10);
        let counted = self.document.get("counted").map(fields::text_or_json);
        let mut counted: Vec<_> = counted
            .iter()
            .flat_map(|it| it.split_whitespace())
            .collect();
        if counted.contains(&mark.as_str()) {
            return false;
        }
        counted.push(&mark);
        counted.drain(..counted.len().saturating_sub(COUNTED));
        let about = text::one_line(text::head(about.trim(), REQUEST_BYTES));
        if !about.is_empty() {
            self.about.retain(|known| *known != about);
            self.about.push(about);
            self.about
                .drain(..self.about.len().saturating_sub(REQUESTS));
            let lines: Vec<_> = self.about.iter().map(document::raw).collect();
            self.document.set_lines("about", &lines);
        }
        (self.successes, self.updated_at) = (self.successes.saturating_add(1), Some(now));
        self.document.set("successes", &self.successes);
        self.document.set("updated_at", &fields::stamp(now));
        self.document.set("counted", &counted.join(" "));
        true
    }
}

fn steps(flow: Option<&RawValue>) -> Result<Vec<PatternStep>, String> {
    let flow = flow.and_then(fields::object).unwrap_or_default();
    let listed = flow
        .get("steps")
        .and_then(|raw| serde_json::from_str::<Vec<Document>>(raw.get()).ok())
        .filter(|steps| (1..=MOST_STEPS).contains(&steps.len()))
        .ok_or_else(|| format!("expected `steps`, a list of 1 to {MOST_STEPS} objects"))?;
    let step = |step: &Document| {
        let name = |key: &str| {
            fields::name(step.get(key)?)
                .ok()
                .filter(|it| !it.is_empty())
        };
        let needs = step.get("depends_on").map_or(Ok(Vec::new()), fields::names);
        let approval = step.get("approval").map_or(Ok(None), Approval::parse);
        Ok(PatternStep {
            id: name("id").ok_or("a step has no `id`")?,
            name: name("name"),
            doer: ["agent", "type", "discipline"].map(|key| Some(name(key)?.to_lowercase())),
            approval: approval.map_err(|why| format!("`approval`: {why}"))?,
            depends_on: needs.map_err(|why| format!("`depends_on`: {why}"))?,
        })
    };
    listed.iter().map(step).collect()
}
