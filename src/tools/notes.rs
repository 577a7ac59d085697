//! An agent's notes, which last from task to task and follow it to any machine.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::format::agenda::AgendaEffect;
use crate::format::checkpoint::Effect;
use crate::format::{path, text};
use crate::llm::ToolSpec;
use crate::rules::features::agenda::notes;

pub(super) struct NoteKit<'a>(pub(super) &'a Attempt);

/// Read one of your notes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    name: String,
}

/// Save a note for your later tasks, in place of any with that name. An empty text deletes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    /// A few words, such as client-brief.
    name: String,
    text: String,
}

/// Replace a piece of one of your notes. The old text must occur exactly once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    name: String,
    old: String,
    new: String,
}

/// List your notes, each with its beginning.
#[derive(JsonSchema)]
pub(super) struct ListNotes {}

impl NoteKit<'_> {
    fn read(&self, Read { name }: Read) -> Result<String, String> {
        let view = self.0.view();
        let note = notes::read(&view, self.0.agent(), &name);
        note.map(|(_, note)| note.to_owned())
            .map_err(|why| why.message)
    }

    fn write(&self, Write { name, text }: Write) -> Result<String, String> {
        let done = if text.trim().is_empty() {
            "deleted"
        } else {
            "saved"
        };
        self.0.act(Effect::Do(AgendaEffect::Note { name, text }))?;
        Ok(done.to_owned())
    }

    fn edit(&self, Edit { name, old, new }: Edit) -> Result<String, String> {
        let note = self.read(Read { name: name.clone() })?;
        match note.matches(&old).count() {
            1 => self.write(Write {
                name,
                text: note.replacen(&old, &new, 1),
            }),
            count => Err(format!(
                "the old text must occur exactly once, and occurs {count} times"
            )),
        }
    }

    fn list(&self) -> String {
        let view = self.0.view();
        let line = |(file, note)| {
            format!(
                "{}: {}",
                path::stem(file),
                text::one_line(text::head(note, 100))
            )
        };
        super::kit::lines(
            notes::all(&view, self.0.agent()).into_iter().map(line),
            "notes",
        )
    }
}

#[async_trait]
impl Kit for NoteKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("notes")
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String, ToolError> {
        match tool {
            "read_note" => self.read(parse(arguments)?),
            "write_note" => self.write(parse(arguments)?),
            "edit_note" => self.edit(parse(arguments)?),
            _ => Ok(self.list()),
        }
        .map_err(ToolError::Model)
    }
}
