//! A file of many tasks: one object, an array, JSON Lines, or a game.

use serde_json::value::RawValue;

use super::document::{self, Document, ParseError, Source};
use super::registry::Registry;
use super::{fields, limits};

#[derive(Clone, Debug, Default)]
pub(crate) struct TaskFile {
    pub(crate) name: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) agents: Registry,
    pub(crate) tasks: Vec<Document>,
    /// Whether the file is one bare task, as it would stand under `tasks/`.
    pub(crate) is_single: bool,
}

impl TaskFile {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        limits::check_size("the file", bytes.len(), limits::BATCH_BYTES)
            .map_err(ParseError::new)?;
        let text = document::decode(bytes)?;
        let values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
        let values: Vec<_> = values
            .collect::<Result<_, _>>()
            .map_err(|error| document::syntax_flaw(&text, &error))?;
        let mut batch = Self::default();
        let items = match values.as_slice() {
            [] => return Err(ParseError::new("the file is empty")),
            [list] if list.get().starts_with('[') => list_of(list)?,
            [one] => match game_tasks(one) {
                Some(tasks) => {
                    batch.read_game(&object(&text, one, limits::NESTING + 2)?)?;
                    list_of(tasks)?
                }
                None => {
                    batch.is_single = true;
                    values
                }
            },
            _ => values,
        };
        batch.tasks = items
            .into_iter()
            .map(|item| object(&text, item, limits::NESTING))
            .collect::<Result<_, _>>()?;
        Ok(batch)
    }

    fn read_game(&mut self, game: &Document) -> Result<(), ParseError> {
        self.name = game.get("name").and_then(|raw| fields::name(raw).ok());
        self.title = game.get("title").map(fields::text_or_json);
        if let Some(agents) = game.get("agents") {
            self.agents = Registry::parse(agents.get().as_bytes())
                .map_err(|flaw| ParseError::new(format!("`agents`: {}", flaw.cause)))?;
        }
        Ok(())
    }
}

/// The `tasks` of an object that is a game, not itself a task.
fn game_tasks(value: &RawValue) -> Option<&RawValue> {
    let keys: std::collections::HashMap<String, &RawValue> =
        serde_json::from_str(value.get()).ok()?;
    let is_task = keys.contains_key("type") || keys.contains_key("agent");
    keys.get("tasks").copied().filter(|_| !is_task)
}

fn list_of(list: &RawValue) -> Result<Vec<&RawValue>, ParseError> {
    serde_json::from_str(list.get())
        .map_err(|_| ParseError::new("`tasks`: expected a list of tasks"))
}

/// Parses `item`, a slice of `text`. An error's line and column are relative to the whole of `text`.
pub(crate) fn object(
    text: &str,
    item: &RawValue,
    max_nesting: usize,
) -> Result<Document, ParseError> {
    Source::from_text(item.get().into(), max_nesting)
        .and_then(|source| source.object())
        .map_err(|mut flaw| {
            let start =
                ParseError::at(text, item.get().as_ptr().addr() - text.as_ptr().addr(), "").place;
            if let (Some(place), Some(start)) = (&mut flaw.place, start) {
                place.column += if place.line == 1 { start.column - 1 } else { 0 };
                place.line += start.line - 1;
            }
            flaw
        })
}
