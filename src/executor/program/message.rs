//! The lines of the executor protocol, as `docs/executors.md` describes them. This is a promised format.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::executor::handover::Declared;
use crate::executor::workspace::folder::Folder;
use crate::executor::workspace::inputs;
use crate::format::document::{self, Document};
use crate::format::fields;
use crate::format::path::QueuePath;
use crate::format::task::Task;

/// Rises only for a change that a program written for the earlier version would get wrong.
pub(super) const VERSION: u32 = 1;

/// What the worker tells the program.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Outgoing<'a> {
    Ready {
        version: u32,
        /// The folder for results that can't be delivered.
        kept: &'a str,
    },
    Task {
        id: u64,
        task: &'a Document,
        attempt: u32,
        agent: &'a str,
        /// `None` if only a worker can finish the task.
        token: Option<&'a str>,
        folder: &'a str,
        inputs: &'a str,
        briefing: &'a str,
        role: &'a str,
        checkpoint: Option<&'a RawValue>,
    },
    /// Answers a `usage` or a `checkpoint`.
    Reply {
        id: u64,
        error: Option<&'a str>,
    },
    Cancel {
        id: u64,
    },
    /// The attempt's end is in the outbox.
    Ended {
        id: u64,
    },
}

/// What every line from the program has. The rest of the line is read by the attempt that it is for, so
/// that a mistake in it fails only that attempt.
#[derive(Deserialize)]
pub(super) struct Envelope {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) id: Option<u64>,
    /// For `stop`.
    #[serde(default)]
    pub(super) now: bool,
}

/// What the program says about one attempt.
pub(super) enum Incoming {
    Usage(Declared),
    Checkpoint(Saved),
    Result(Returned),
    Error(Failed),
    NotNow(Failed),
}

#[derive(Deserialize)]
pub(super) struct Saved {
    pub(super) state: Box<RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct Returned {
    result: Box<RawValue>,
    /// Files to publish besides those that the task declares.
    #[serde(default)]
    outputs: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Failed {
    pub(super) error: String,
    pub(super) retry: Option<bool>,
}

/// A `result` line, with the files that it publishes.
pub(crate) struct Delivery {
    pub(crate) result: String,
    /// Whether `result` is a JSON value other than a string.
    pub(crate) is_json: bool,
    pub(crate) outputs: Vec<(String, Vec<u8>)>,
}

impl Outgoing<'_> {
    pub(super) fn to_line(&self) -> Vec<u8> {
        let mut line = document::raw(self).get().as_bytes().to_vec();
        // A task's values keep the layout of its file. In JSON, a real line break is never inside a string.
        for byte in line.iter_mut().filter(|it| matches!(it, b'\n' | b'\r')) {
            *byte = b' ';
        }
        line.push(b'\n');
        line
    }
}

impl Incoming {
    pub(super) fn parse(line: &[u8]) -> Result<Self, String> {
        let Envelope { kind, .. } = read(line)?;
        let parsed = match kind.as_str() {
            "usage" => read(line).map(Self::Usage),
            "checkpoint" => read(line).map(Self::Checkpoint),
            "result" => read(line).map(Self::Result),
            "error" => read(line).map(Self::Error),
            "not_now" => read(line).map(Self::NotNow),
            _ => Err("expected the type usage, checkpoint, result, error or not_now".to_owned()),
        };
        parsed.map_err(|why| format!("the program's `{kind}` line can't be read: {why}"))
    }
}

impl Returned {
    pub(crate) fn parse(line: &[u8]) -> Result<Self, String> {
        match Incoming::parse(line)? {
            Incoming::Result(returned) => Ok(returned),
            _ => Err("expected a line whose type is result".to_owned()),
        }
    }

    /// Reads the outputs of `task` from `folder`.
    pub(crate) fn gather(self, task: &Task, folder: &Path) -> Result<Delivery, String> {
        let mut paths = task.outputs.clone();
        // On a checkout, every other file belongs to the commit, and its repository may be private.
        for path in self.outputs.iter().filter(|_| task.code.is_none()) {
            let path = QueuePath::parse_output(path)?;
            if paths.contains(&path) {
                continue;
            } else if task.check.is_some() {
                return Err(format!(
                    "the task has a `check`, so it can publish {path} only if its `outputs` name that"
                ));
            }
            paths.push(path);
        }
        let mut outputs = Vec::new();
        if !paths.is_empty() {
            let folder = Folder::open(folder)
                .map_err(|error| format!("the task's folder can't be read: {error}"))?;
            for path in &paths {
                outputs.push((path.to_string(), inputs::read_output(&folder, path)?));
            }
        }
        let (result, is_json) = match self.result.get() {
            "null" if task.schema().is_none() => (String::new(), false),
            json if json.starts_with('"') => {
                let text: String = read(json.as_bytes())?;
                let is_quoted = serde_json::from_str::<String>(&text).is_ok();
                match wants_string(task) && !is_quoted {
                    true => (json.to_owned(), false),
                    false => (text, false),
                }
            }
            json => (json.to_owned(), true),
        };
        Ok(Delivery {
            result,
            is_json,
            outputs,
        })
    }
}

/// Whether the task's schema asks for a bare string. For any other schema, a string is taken as JSON text,
/// which is what a model returns.
fn wants_string(task: &Task) -> bool {
    let Some(schema) = task.schema().and_then(fields::object) else {
        return false;
    };
    let are_strings = |list: &RawValue| serde_json::from_str::<Vec<String>>(list.get()).is_ok();
    schema
        .get("type")
        .is_some_and(|it| it.get() == "\"string\"")
        || schema.get("enum").is_some_and(are_strings)
}

pub(super) fn read<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(line).map_err(|error| error.to_string())
}
