//! Tables as people save them, read as the text that they see in each cell.

mod delimited;
mod grid;
mod records;
mod workbook;
pub(crate) mod write;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{document, fields, limits};
pub(crate) use records::of_items;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// What was left out, or looks like no data.
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Row {
    /// Where its author would look for it: the sheet's row, or the file's line.
    pub(crate) number: usize,
    /// By column. Those at the end may be missing.
    pub(crate) cells: Vec<Cell>,
    /// The document that the row stands for, and its path in the queue.
    pub(crate) attachment: Option<(String, Arc<[u8]>)>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    #[default]
    Null,
    Text(Box<str>),
    /// Any other JSON, as it was spelled.
    Json(Box<RawValue>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Tsv,
    Xlsx,
    JsonLines,
}

/// What tells a table's header, separator and sheet from the others.
#[derive(Debug, Default)]
pub(crate) struct Clues {
    /// The words in a template that may be columns, each [folded](fold).
    pub(crate) names: HashSet<String>,
    pub(crate) sheet: Option<String>,
}

impl Format {
    /// From a format's name or a file's extension.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "xlsx" | "xlsm" => Self::Xlsx,
            "jsonl" | "ndjson" => Self::JsonLines,
            _ => return None,
        })
    }
}

impl Table {
    pub(crate) fn read(format: Format, bytes: &[u8], clues: &Clues) -> Result<Self, String> {
        if bytes.is_empty() {
            return Err("the file is empty".to_owned());
        }
        let text = || {
            if bytes.starts_with(b"PK\x03\x04") {
                return Err("it is a workbook or a zip archive, whatever its name says; a workbook's name must end in .xlsx".to_owned());
            }
            document::decode(bytes).map_err(|flaw| flaw.to_string())
        };
        let table = match format {
            Format::Csv => delimited::read(&text()?, b",;\t", clues),
            Format::Tsv => delimited::read(&text()?, b"\t,;", clues),
            Format::Xlsx => workbook::read(bytes, clues),
            Format::JsonLines => records::read(&text()?),
        }?;
        if table.rows.is_empty() {
            return Err("it has no rows of data".to_owned());
        }
        Ok(table)
    }

    /// Each column's name, with the row's cell in it.
    pub(crate) fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (&'a str, &'a Cell)> {
        let columns = self.columns.iter().enumerate();
        columns.map(|(at, name)| (name.as_str(), row.cell(at)))
    }
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> &Cell {
        self.cells.get(column).unwrap_or(&Cell::Null)
    }
}

impl Cell {
    pub(crate) fn of(raw: &RawValue) -> Self {
        match raw.get() {
            "null" => Self::Null,
            json if json.starts_with('"') => Self::Text(fields::text_or_json(raw).into()),
            _ => Self::Json(raw.to_owned()),
        }
    }

    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Null => "",
            Self::Text(text) => text,
            Self::Json(raw) => raw.get(),
        }
    }
}

impl<'a, T: Into<Cow<'a, str>>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::Text(text.into().into())
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self::of(&raw))
    }
}

/// A name without its case and punctuation: `Price (USD)` is `price_usd`.
pub(crate) fn fold(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    words.join("_").to_lowercase()
}

/// Counts a table's size while it is read, so that one past a limit is refused early.
#[derive(Default)]
struct Meter {
    rows: usize,
    bytes: u64,
}

impl Meter {
    /// `spare` rows may turn out to be a header or a title.
    fn count(&mut self, cells: &[Cell], spare: usize) -> Result<(), String> {
        self.rows += 1;
        // Every row's task names every column, so an empty cell isn't free.
        let size = |cell: &Cell| cell.text().len() as u64 + 16;
        self.bytes += cells.iter().map(size).sum::<u64>();
        if self.bytes > limits::TABLE_BYTES {
            return Err(limits::too_large(
                "the text of its cells",
                limits::TABLE_BYTES,
            ));
        }
        check_width(cells.len())?;
        check_length(self.rows.saturating_sub(spare))
    }
}

fn check_width(columns: usize) -> Result<(), String> {
    match columns {
        0..=limits::COLUMNS => Ok(()),
        _ => Err(format!(
            "it has more than the limit of {} columns",
            limits::COLUMNS
        )),
    }
}

pub(crate) fn check_length(rows: usize) -> Result<(), String> {
    match rows {
        0..=limits::ROWS => Ok(()),
        _ => Err(format!(
            "it has more than the limit of {} rows; split it, and give each part a group",
            limits::ROWS
        )),
    }
}
