//! Flows and their runs, as files.

pub(crate) mod closed;
mod earlier;
mod edges;
mod parameters;
mod read;
pub(crate) mod run;
mod tasks;
mod template;

#[cfg(test)]
mod tests;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::condition::Condition;
use super::document::{ParseError, Place};
use super::yaml::{self, Entry, Node, Shape};
use super::{keys, path, text};
pub(crate) use parameters::{Parameter, Values};
pub(crate) use tasks::USUAL_TYPE;
pub(crate) use template::{describe, is_plain};

const MOST_STEPS: usize = 1_000;
const MOST_EDGES: usize = 10_000;
/// The longest id of a step or a run. Both together, with room for subtasks, must fit in a task's id.
const ID_BYTES: usize = 64;

/// A flow that has passed validation.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) steps: IndexMap<String, Step>,
    pub(crate) max_parallelism: Option<usize>,
    pub(crate) warnings: Vec<ParseError>,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    place: Option<Place>,
    depends_on: IndexSet<String>,
    /// Its other fields, with the flow's `defaults` filled in.
    fields: IndexMap<&'static str, Field>,
}

#[derive(Clone, Debug)]
struct Field {
    place: Option<Place>,
    value: Value,
}

impl Flow {
    /// `name` is used if the file has no `name` key.
    pub(crate) fn parse(name: &str, bytes: &[u8]) -> Result<Self, ParseError> {
        Self::outline(name, bytes)?.rehearsed()
    }

    /// [`Self::parse`] that evaluates no template, and so misses the mistakes in them.
    pub(crate) fn outline(name: &str, bytes: &[u8]) -> Result<Self, ParseError> {
        read::flow(name, &yaml::parse(bytes)?)
    }

    pub(crate) fn from_json(name: &str, json: &Value) -> Result<Self, ParseError> {
        read::flow(name, &node(json))?.rehearsed()
    }

    /// The flow in canonical form, with every edge in `depends_on`.
    pub(crate) fn to_json(&self) -> Value {
        let step = |(id, step): (&String, &Step)| {
            let mut json = json!({"id": id});
            for (key, field) in &step.fields {
                json[key] = field.value.clone();
            }
            json["depends_on"] = json!(step.depends_on);
            json
        };
        let parameters = self.parameters.iter();
        let mut json = json!({
            "name": self.name,
            "description": self.description,
            "parameters": Value::from_iter(parameters.map(|each| (&each.name, each.to_json()))),
            "steps": Value::from_iter(self.steps.iter().map(step)),
        });
        if let Some(most) = self.max_parallelism {
            json["max_parallelism"] = most.into();
        }
        json
    }
}

impl Step {
    /// The steps that it waits for, to complete or to fail.
    fn earlier(&self) -> impl Iterator<Item = &str> {
        self.depends_on
            .iter()
            .map(String::as_str)
            .chain(self.after_failure())
    }

    fn after_failure(&self) -> impl Iterator<Item = &str> {
        let ids = self
            .fields
            .get("after_failure")
            .and_then(|it| it.value.as_array());
        ids.into_iter().flatten().filter_map(Value::as_str)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.value.as_str()
    }

    /// An error in the field `key` of this step, whose id is `id`.
    fn flaw(&self, id: &str, key: &str, why: &str) -> ParseError {
        ParseError {
            place: self.fields.get(key).map_or(self.place, |field| field.place),
            cause: format!("the `{key}` of step `{id}`: {why}"),
        }
    }

    fn when(&self, id: &str) -> Result<Option<Condition>, ParseError> {
        let when = self.text("when").map(Condition::new);
        when.transpose().map_err(|why| self.flaw(id, "when", &why))
    }

    /// For a step that fans out: the step that produces the list, and the keys that lead to the
    /// list in that step's result.
    fn list(&self) -> Option<(String, Vec<String>)> {
        let mut parts = self
            .fields
            .get("each")?
            .value
            .as_str()?
            .split('.')
            .map(|part| part.trim().to_owned());
        Some((parts.next()?, parts.collect()))
    }
}

/// A flow's name, from its path in the queue: `flows/daily/news.yaml` is `daily/news`.
pub(crate) fn name_of(file: &str) -> Option<&str> {
    let inside = file.strip_prefix("flows/")?;
    let (name, _) = inside.rsplit_once('.')?;
    (yaml::is_file(file) && !file.contains("/.")).then_some(name)
}

/// Whether a file outside any queue is meant as a flow, and not as a role or as tasks.
pub(crate) fn is_meant(file: &str, bytes: &[u8]) -> bool {
    let folder = file.rsplit('/').nth(1);
    if folder == Some("flows") || folder == Some("agents") || !yaml::is_file(file) {
        return folder == Some("flows");
    }
    let Ok(Shape::Map(entries)) = yaml::parse(bytes).map(|node| node.shape) else {
        return false;
    };
    let has = |keys: &[&'static str]| {
        let mut meant = entries
            .iter()
            .map(|it| super::spelling::meant(&it.key, keys));
        meant.any(|key| key.is_some())
    };
    // A task may have any field, including `steps`.
    let is_task = path::has_extension(file, "json") && has(&["type", "agent", "input", "tasks"]);
    has(&["steps", "edges"]) && !is_task
}

/// Refuses an id that can't be used in a task's id (`RUN.STEP`) or as a file's name.
pub(crate) fn check_id(what: &str, id: &str) -> Result<(), String> {
    let is_plain = id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if is_plain && (1..=ID_BYTES).contains(&id.len()) {
        return Ok(());
    }
    Err(format!(
        "\"{}\" can't be the id of a {what}: use letters, digits, - and _, up to {ID_BYTES} bytes",
        text::head(id, 80)
    ))
}

/// The hint that ends an error about an unknown `word`: the closest of `known`, or else a list of them.
pub(crate) fn hint<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(known);
    match text::closest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("there are: {}", text::abridge(&known.join(", "), 300)),
    }
}

fn node(json: &Value) -> Node {
    let entry = |(key, value): (&String, &Value)| Entry {
        key: key.clone(),
        place: None,
        value: node(value),
    };
    let shape = match json {
        Value::Null => Shape::Null,
        Value::String(string) => Shape::Scalar(string.clone(), json.clone()),
        Value::Array(items) => Shape::List(items.iter().map(node).collect()),
        Value::Object(map) => Shape::Map(map.iter().map(entry).collect()),
        _ => Shape::Scalar(json.to_string(), json.clone()),
    };
    Node { place: None, shape }
}
