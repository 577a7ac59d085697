//! Builds the prompt: background within a size limit, then the whole task, then what to reply with.

use std::borrow::Cow;

use serde_json::Value;

use crate::executor::brief::{Brief, Document};
use crate::format::prompt::render;
use crate::format::text::{decode, head};
use crate::llm::{Role, Shape, Turn};

const ROLE: &str = include_str!("prompts/role.md");
pub(in crate::executor) const TASK: &str = include_str!("prompts/task.md");
const REPLY: &str = include_str!("prompts/reply.md");
const TERSE_ROLE: &str = include_str!("prompts/terse-role.md");
const TERSE: &str = include_str!("prompts/terse.md");

/// A shorter excerpt tells the model nothing.
const MIN_EXCERPT_BYTES: usize = 200;
const MAX_NAMES_LEFT_OUT: usize = 20;
const MAX_ERROR_BYTES: usize = 1000;

/// What this call is for.
pub(super) struct Goal<'a> {
    /// The file to write; without one, the result.
    pub(super) path: Option<&'a str>,
    pub(super) shape: &'a Shape,
    /// For a tiny model, which copies instructions and markup instead of following them.
    pub(super) terse: bool,
}

pub(super) struct Prompt {
    pub(super) turns: Vec<Turn>,
    /// How much of the room the background took.
    pub(super) background_bytes: usize,
}

/// `written` holds the files that this attempt has produced so far.
pub(super) fn build(
    brief: &Brief,
    written: &[(String, Vec<u8>)],
    goal: &Goal<'_>,
    room_bytes: usize,
) -> Prompt {
    let mut background = Background {
        terse: goal.terse,
        room_bytes,
        ..Background::default()
    };
    for Document { path, bytes } in &brief.attachments {
        background.add(&format!("Attached file {path}"), decode(bytes));
    }
    for (path, bytes) in written.iter().rev() {
        background.add(&format!("Your file {path}"), decode(bytes));
    }
    for ancestor in &brief.ancestors {
        let task = match &ancestor.title {
            Some(title) if !goal.terse => format!("earlier task {} ({title})", ancestor.id),
            _ => format!("earlier task {}", ancestor.id),
        };
        let texts: Vec<_> = ancestor
            .outputs
            .iter()
            .map(|file| decode(&file.bytes))
            .collect();
        let result = ancestor.result.trim();
        if !result.is_empty() && !texts.iter().flatten().any(|text| text.trim() == result) {
            background.add(&format!("Result of {task}"), Some(result.into()));
        }
        for (file, text) in ancestor.outputs.iter().zip(texts) {
            let label = if goal.terse {
                file.path.clone()
            } else {
                format!("File {} from {task}", file.path)
            };
            background.add(&label, text);
        }
    }

    let schema = match goal.shape {
        Shape::Json(Some(schema)) => schema.to_string(),
        _ => String::new(),
    };
    let error = brief.last_error.as_deref().unwrap_or_default();
    let others = brief
        .outputs
        .iter()
        .map(String::as_str)
        .filter(|path| Some(*path) != goal.path);
    let flag = |on: bool| if on { "yes" } else { "" };
    let values = [
        ("agent", brief.agent.as_str()),
        ("capabilities", &brief.capabilities.join(", ")),
        ("persona", &brief.persona),
        ("background", background.text.trim_end()),
        ("left_out", &background.left_out()),
        (
            "title",
            brief
                .title
                .as_deref()
                .filter(|title| *title != brief.input)
                .unwrap_or_default(),
        ),
        ("input", &brief.input),
        ("context", brief.context.as_deref().unwrap_or_default()),
        ("rejected", brief.rejected.as_deref().unwrap_or_default()),
        ("note", brief.note.as_deref().unwrap_or_default()),
        ("attempt", &brief.attempt.to_string()),
        ("last_error", head(error, MAX_ERROR_BYTES)),
        ("path", goal.path.unwrap_or_default()),
        ("other_files", &others.collect::<Vec<_>>().join(", ")),
        ("json", flag(matches!(goal.shape, Shape::Json(_)))),
        ("prose", flag(*goal.shape == Shape::Prose)),
        ("schema", &schema),
    ];
    let (role, user) = if goal.terse {
        (render(TERSE_ROLE, &values), render(TERSE, &values))
    } else {
        (
            render(ROLE, &values),
            format!("{}\n\n{}", render(TASK, &values), render(REPLY, &values)),
        )
    };
    Prompt {
        turns: vec![
            Turn {
                role: Role::System,
                text: role,
            },
            Turn {
                role: Role::User,
                text: user,
            },
        ],
        background_bytes: room_bytes - background.room_bytes,
    }
}

/// The prompt's background: documents added in order of importance, until the room is used up.
#[derive(Default)]
pub(in crate::executor) struct Background {
    terse: bool,
    pub(in crate::executor) room_bytes: usize,
    pub(in crate::executor) text: String,
    skipped: Vec<String>,
}

impl Background {
    fn add(&mut self, label: &str, text: Option<Cow<'_, str>>) {
        self.add_with(label, text, |_, more| format!("[cut: {more} more bytes]"));
    }

    /// `cut` marks where a document was cut, given how many bytes are shown and how many aren't.
    pub(in crate::executor) fn add_with(
        &mut self,
        label: &str,
        text: Option<Cow<'_, str>>,
        cut: impl Fn(usize, usize) -> String,
    ) {
        let text = match text {
            Some(text) if self.terse => plain(&text).map_or(text, Cow::Owned),
            Some(text) => text,
            None => Cow::Borrowed("[binary: not included]"),
        };
        let text = text.trim_end();
        let room = self.room_bytes.saturating_sub(label.len());
        if text.len() > room && room < MIN_EXCERPT_BYTES || room == 0 {
            self.skipped.push(label.to_owned());
            return;
        }
        let shown = head(text, room);
        self.room_bytes = room - shown.len();
        let cut = match text.len() - shown.len() {
            0 => String::new(),
            more => format!("\n{}", cut(shown.len(), more)),
        };
        self.text += &if self.terse {
            format!("{label}:\n{shown}{cut}\n\n")
        } else {
            // Not XML tags: small models answer those in HTML.
            format!("{label}:\n\"\"\"\n{shown}{cut}\n\"\"\"\n\n")
        };
    }

    pub(in crate::executor) fn left_out(&self) -> String {
        let most = if self.terse { 2 } else { MAX_NAMES_LEFT_OUT };
        let names = self.skipped[..self.skipped.len().min(most)].join("; ");
        match self.skipped.len().saturating_sub(most) {
            0 => names,
            more => format!("{names}; and {more} more"),
        }
    }
}

/// A JSON document as lines of `key: value`, which take far fewer tokens.
fn plain(text: &str) -> Option<String> {
    fn write(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => items
                .iter()
                .map(|item| format!("\n- {}", write(item)))
                .collect(),
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(key, value)| format!("{key}: {}", write(value)));
                fields.collect::<Vec<_>>().join(", ")
            }
            other => other.to_string(),
        }
    }
    let value: Value = serde_json::from_str(text).ok()?;
    (value.is_object() || value.is_array()).then(|| write(&value))
}
