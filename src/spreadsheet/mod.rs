//! Reads CSV, TSV and Excel files as the text that people see in each cell, and writes them.

pub(crate) mod delimited;
pub(crate) mod grid;
mod inflated;
mod not_data;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod workbook;
pub(crate) mod write;

use std::borrow::Cow;
use std::collections::HashSet;

use encoding_rs::Encoding;

use crate::format::document::{self, ParseError};
use crate::format::table::{Table, records};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Tsv,
    Xlsx,
    JsonLines,
}

/// Hints for choosing a table's header, separator and sheet.
#[derive(Debug, Default)]
pub(crate) struct Clues {
    /// The words in a template that may be columns, each [folded](crate::format::table::fold).
    pub(crate) names: HashSet<String>,
    pub(crate) sheet: Option<String>,
    /// The encoding of a file that isn't UTF-8.
    pub(crate) encoding: Option<&'static Encoding>,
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

pub(crate) fn read(format: Format, bytes: &[u8], clues: &Clues) -> Result<Table, String> {
    if bytes.is_empty() {
        return Err("the file is empty".to_owned());
    }
    let text = || {
        if bytes.starts_with(b"PK\x03\x04") {
            return Err("it is a workbook or a zip archive, whatever its name says; a workbook's name must end in .xlsx".to_owned());
        }
        decode(bytes, clues.encoding)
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

/// A file's text. `legacy` applies only to a file that isn't UTF-8, since one folder may hold both.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    legacy: Option<&'static Encoding>,
) -> Result<Cow<'a, str>, String> {
    document::decode(bytes).or_else(|flaw| {
        let Some(encoding) = legacy else {
            return Err(format!(
                "{flaw}, or name its encoding: Excel saves CSV as --encoding windows-1252 in Western Europe and America, and as --encoding gbk in China"
            ));
        };
        match encoding.decode(bytes) {
            (text, _, false) => Ok(text),
            (text, _, true) => {
                let cause = format!("not {}; give --encoding another name", encoding.name());
                Err(ParseError::at(&text, text.find('\u{fffd}').unwrap_or(0), cause).to_string())
            }
        }
    })
}
