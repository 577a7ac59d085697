//! An agent's notes, which last from task to task and follow it to any machine.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::attempt::Attempt;
use crate::llm::ToolSpec;
use crate::model::agenda::Deed;
use crate::model::checkpoint::Act;
use crate::model::{path, text};
use crate::rules::agenda::notes;

pub(super) struct NoteKit<'a>(pub(super) &'a Attempt);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    name: String,
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    name: String,
    old: String,
    new: String,
}

impl NoteKit<'_> {
    fn read(&self, Read { name }: Read) -> Result<String, String> {
        let view = self.0.view();
        let note = notes::read(&view, self.0.agent(), &name);
        note.map(|(_, note)| note.to_owned()).map_err(|why| why.0)
    }

    fn write(&self, Write { name, text }: Write) -> Result<String, String> {
        let done = if text.trim().is_empty() {
            "deleted"
        } else {
            "saved"
        };
        self.0.act(Act::Do(Deed::Note { name, text }))?;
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
