//! Whatever may wake an agent: an event, a message or a reminder, and the files that hold them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::format::document::{self, Document, ParseError, Source};
use crate::format::{fields, path, spelling, text, yaml};

pub(crate) const NORMAL: f64 = 3.0;
pub(crate) const HIGH: f64 = 6.0;
pub(crate) const CRITICAL: f64 = 10.0;
pub(crate) const TEXT_BYTES: usize = 64 * 1024;
const NAME_BYTES: usize = 200;
const EVENT_KEYS: &[&str] = &["source", "kind", "priority", "payload", "at", "id"];
const MESSAGE_KEYS: &[&str] = &["text", "subject", "from", "to", "priority", "at", "cause"];
/// The sender of a message that names none.
const NOBODY: &str = "someone";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signal {
    pub(crate) form: Form,
    /// The sender of a message, or the source of an event.
    pub(crate) source: String,
    pub(crate) priority: f64,
    pub(crate) text: String,
    /// The signal isn't delivered before this time.
    pub(crate) at: Option<Timestamp>,
    /// Set if an agent sent the signal.
    pub(crate) cause: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Form {
    Event { kind: String, id: Option<String> },
    Message,
    Reminder,
}

/// The task in which an agent sent a signal, and the safeguards that the signal carries over from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cause {
    pub(crate) task: String,
    /// How many agents' signals in a row have led here, this one included.
    pub(crate) hops: u32,
    /// Whether `task` or an ancestor has a budget. If so, the work that the signal triggers spends it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shares_budget: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Value>,
}

impl Form {
    pub(crate) fn as_str(&self) -> &'static str {
        match self {
            Self::Event { .. } => "event",
            Self::Message => "message",
            Self::Reminder => "reminder",
        }
    }
}

impl Signal {
    pub(crate) fn message(
        form: Form,
        from: &str,
        said: &str,
        priority: f64,
    ) -> Result<Self, String> {
        if said.trim().is_empty() {
            return Err(format!("the {} has no text", form.as_str()));
        }
        Ok(Self {
            form,
            source: text::one_line(text::head(from, NAME_BYTES)),
            priority,
            text: bounded(said.replace("\r\n", "\n").trim().to_owned())?,
            at: None,
            cause: None,
        })
    }

    pub(crate) fn event(fields: &Document) -> Result<Self, String> {
        refuse_unknown(fields, EVENT_KEYS)?;
        let needed = |key| name(fields, key)?.ok_or(format!("an event needs a `{key}`"));
        let payload = fields.get("payload").map(fields::text_or_json);
        Ok(Self {
            source: needed("source")?,
            form: Form::Event {
                kind: needed("kind")?,
                id: name(fields, "id")?,
            },
            priority: read(fields, "priority", priority)?.unwrap_or(NORMAL),
            text: bounded(payload.unwrap_or_default())?,
            at: read(fields, "at", fields::exact_time)?,
            cause: None,
        })
    }

    pub(crate) fn parse_event(bytes: &[u8]) -> Result<Self, ParseError> {
        Self::event(&Source::from_bytes(bytes)?.object()?).map_err(ParseError::new)
    }

    /// Parses a message or reminder in the folder of the agent `to`. A file that isn't JSON or YAML
    /// is read as plain text.
    pub(crate) fn parse_message(
        form: Form,
        to: &str,
        file: &str,
        bytes: &[u8],
    ) -> Result<Self, ParseError> {
        let fields = if path::has_extension(file, "json") {
            Source::from_bytes(bytes)?.object()?
        } else if yaml::is_file(file) {
            let node = yaml::parse(bytes)?;
            let expected =
                || node.flaw("expected keys, as in `text: Hello`; plain text goes in a .md file");
            let mut fields = fields::object(&node.raw()).ok_or_else(expected)?;
            // Keep the text as typed: `1.10` may be a version, and must not become the number 1.1.
            if let yaml::Shape::Map(entries) = &node.shape {
                let texts = entries
                    .iter()
                    .filter(|it| matches!(&*it.key, "text" | "subject"));
                texts.for_each(|it| {
                    it.value
                        .text()
                        .iter()
                        .for_each(|typed| fields.set(&it.key, typed))
                });
            }
            fields
        } else {
            return plain(form, &document::decode(bytes)?).map_err(ParseError::new);
        };
        Self::of_message(form, to, &fields).map_err(ParseError::new)
    }

    fn of_message(form: Form, folder: &str, fields: &Document) -> Result<Self, String> {
        refuse_unknown(fields, MESSAGE_KEYS)?;
        if let Some(to) =
            name(fields, "to")?.filter(|to| to.to_lowercase() != folder.to_lowercase())
        {
            return Err(format!(
                "`to` is \"{to}\", but it is in the folder of {folder}; make them agree"
            ));
        }
        let parts = ["subject", "text"]
            .into_iter()
            .filter_map(|key| fields.get(key));
        let said = Vec::from_iter(parts.map(fields::text_or_json)).join("\n\n");
        let from = name(fields, "from")?.unwrap_or(NOBODY.to_owned());
        let priority = read(fields, "priority", priority)?.unwrap_or(NORMAL);
        Ok(Self {
            at: read(fields, "at", fields::exact_time)?,
            cause: read(fields, "cause", |raw| {
                serde_json::from_str(raw.get())
                    .map_err(|_| "it is gitcrew's own; remove it".to_owned())
            })?,
            ..Self::message(form, &from, &said, priority)?
        })
    }

    pub(crate) fn to_document(&self) -> Document {
        let mut fields = Document::default();
        let is_event = matches!(self.form, Form::Event { .. });
        fields.set(if is_event { "source" } else { "from" }, &self.source);
        if let Form::Event { kind, id } = &self.form {
            fields.set("kind", kind);
            id.iter().for_each(|id| fields.set("id", id));
        }
        fields.set("priority", &priority_json(self.priority));
        fields.set(if is_event { "payload" } else { "text" }, &self.text);
        self.at.iter().for_each(|at| fields.set("at", at));
        self.cause
            .iter()
            .for_each(|cause| fields.set("cause", cause));
        fields
    }

    /// `new_pr from github`, `message from coo`
    pub(crate) fn heading(&self) -> String {
        match &self.form {
            Form::Event { kind, .. } => format!("{kind} from {}", self.source),
            Form::Message => format!("message from {}", self.source),
            Form::Reminder => "reminder".to_owned(),
        }
    }

    /// The text that keywords are matched against. A payload's keys are left out, so that
    /// `{"outage": false}` doesn't match `outage`.
    pub(crate) fn words(&self) -> String {
        let mut words = self.source.clone();
        let mut add = |more: &str| words.extend(["\n", more]);
        if let Form::Event { kind, .. } = &self.form {
            add(kind);
        }
        let payload = serde_json::from_str(&self.text);
        let mut values = vec![payload.unwrap_or_else(|_| Value::from(self.text.as_str()))];
        while let Some(value) = values.pop() {
            match value {
                Value::String(said) => add(&said),
                Value::Number(number) => add(&number.to_string()),
                Value::Array(items) => values.extend(items),
                Value::Object(map) => values.extend(map.into_values()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        words
    }
}

/// Parses a priority like a task's, and also accepts `emergency` for `critical`.
pub(crate) fn priority(raw: &serde_json::value::RawValue) -> Result<f64, String> {
    match fields::name(raw) {
        Ok(name) if name.eq_ignore_ascii_case("emergency") => Ok(CRITICAL),
        _ => fields::priority(raw),
    }
}

/// The priority as a name such as `high`, or as a number if it has no name.
pub(crate) fn priority_json(priority: f64) -> Value {
    let names = [
        ("low", 1.0),
        ("normal", NORMAL),
        ("high", HIGH),
        ("critical", CRITICAL),
    ];
    let named = names.into_iter().find(|(_, number)| *number == priority);
    named.map_or(priority.into(), |(name, _)| name.into())
}

/// Reads a plain-text message. A `priority:` header is refused: if it were read as text, an
/// emergency would have normal priority and wait for the morning.
fn plain(form: Form, said: &str) -> Result<Signal, String> {
    let is_header = |line: &str| line.to_lowercase().starts_with("priority:");
    if said.contains('\0') {
        return Err("it isn't text".to_owned());
    }
    if said.lines().take(6).any(is_header) {
        return Err("a plain message has no headers; for a `priority`, write a .yaml or .json file with `priority` and `text`".to_owned());
    }
    Signal::message(form, NOBODY, said, NORMAL)
}

fn bounded(said: String) -> Result<String, String> {
    match said.len() {
        0..=TEXT_BYTES => Ok(said),
        _ => Err(format!(
            "its text is over the limit of {} KiB",
            TEXT_BYTES / 1024
        )),
    }
}

fn read<T>(
    fields: &Document,
    key: &str,
    parse: impl FnOnce(&serde_json::value::RawValue) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let raw = fields.get(key).filter(|raw| !fields::is_blank(raw));
    raw.map(parse)
        .transpose()
        .map_err(|why| format!("`{key}`: {why}"))
}

fn name(fields: &Document, key: &str) -> Result<Option<String>, String> {
    read(fields, key, |raw| {
        match text::one_line(&fields::name(raw)?) {
            name if name.len() <= NAME_BYTES => Ok(name),
            _ => Err(format!("longer than the limit of {NAME_BYTES} bytes")),
        }
    })
}

fn refuse_unknown(fields: &Document, known: &[&'static str]) -> Result<(), String> {
    let mut keys = fields.entries().map(|(key, _)| key);
    let is_free = |key: &str| key.starts_with("x-") || key == "$schema";
    let Some(key) = keys.find(|key| !known.contains(key) && !is_free(key)) else {
        return Ok(());
    };
    let hint = match spelling::meant(key, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("it takes {}", known.join(", ").trim_end_matches(", cause")),
    };
    Err(format!("unknown key `{}`: {hint}", text::head(key, 60)))
}
