//! Reads the input of `--each`: either one table or a set of documents.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::documents;
use super::selection::{self, Selection};
use crate::cli::{context, usage};
use crate::format::each::origin::SourceFile;
use crate::format::each::source::{RowSource, SourceKind};
use crate::format::limits;
use crate::format::table::Table;
use crate::spreadsheet::{self, Clues, Format};

pub(super) fn read(typed: &[PathBuf], clues: &Clues) -> Result<(Table, RowSource)> {
    if typed == [Path::new("-")] {
        return from_stdin(clues);
    }
    let format = match typed {
        [file] if !file.is_dir() && !selection::is_pattern(file) => {
            match extension(file).as_str() {
                "json" => Some(Format::JsonLines),
                other => Format::named(other),
            }
        }
        _ => None,
    };
    if clues.sheet.is_some() && format != Some(Format::Xlsx) {
        return Err(usage("--sheet is for an .xlsx workbook"));
    }
    let selection = Selection::new(typed)?;
    let Some(format) = format else {
        return documents::read(selection, clues.encoding);
    };
    let bytes = context::read(&typed[0], limits::TABLE_BYTES)?;
    let table = spreadsheet::read(format, &bytes, clues);
    let table = table.map_err(|why| anyhow!("{}: {why}", typed[0].display()))?;
    let source = RowSource {
        name: file_name(&typed[0]),
        kind: SourceKind::Table {
            file: SourceFile {
                path: selection.recorded(&typed[0]),
                sheet: table.sheets.first().cloned(),
            },
            other_sheets: table.sheets.iter().skip(1).cloned().collect(),
        },
    };
    Ok((table, source))
}

fn from_stdin(clues: &Clues) -> Result<(Table, RowSource)> {
    let bytes = context::read(Path::new("-"), limits::TABLE_BYTES)?;
    let table = spreadsheet::read(Format::JsonLines, &bytes, clues);
    let table =
        table.map_err(|why| usage(format!("stdin, which --each reads as JSON Lines: {why}")))?;
    let source = RowSource {
        name: "stdin".to_owned(),
        kind: SourceKind::Table {
            file: SourceFile {
                path: "-".to_owned(),
                sheet: None,
            },
            other_sheets: Default::default(),
        },
    };
    Ok((table, source))
}

pub(super) fn extension(file: &Path) -> String {
    file.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub(super) fn file_name(file: &Path) -> String {
    file.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
