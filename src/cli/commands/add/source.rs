//! Reads the input of `--each`: either one table or a set of documents.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::selection::{self, Selection};
use crate::cli::{context, usage};
use crate::format::each::source::{RowSource, SourceKind};
use crate::format::limits;
use crate::format::table::Table;
use crate::ops::sources::{self, Documents};
use crate::queue::Error;
use crate::spreadsheet::{self, Clues, Format};

pub(super) fn read(typed: &[PathBuf], clues: &Clues) -> Result<(Table, RowSource)> {
    if typed == [Path::new("-")] {
        return from_stdin(clues);
    }
    let format = match typed {
        [file] if !file.is_dir() && !selection::is_pattern(file) => sources::table_format(file),
        _ => None,
    };
    if clues.sheet.is_some() && format != Some(Format::Xlsx) {
        return Err(usage("--sheet is for an .xlsx workbook"));
    }
    let selection = Selection::new(typed)?;
    let Some(format) = format else {
        return documents(selection, clues);
    };
    let bytes = context::read(&typed[0], limits::TABLE_BYTES)?;
    let table = spreadsheet::read(format, &bytes, clues);
    let table = table.map_err(|why| anyhow!("{}: {why}", typed[0].display()))?;
    let source = sources::of_table(&table, &typed[0], selection.recorded(&typed[0]));
    Ok((table, source))
}

fn from_stdin(clues: &Clues) -> Result<(Table, RowSource)> {
    let bytes = context::read(Path::new("-"), limits::TABLE_BYTES)?;
    let table = spreadsheet::read(Format::JsonLines, &bytes, clues);
    let table =
        table.map_err(|why| usage(format!("stdin, which --each reads as JSON Lines: {why}")))?;
    let source = sources::of_table(&table, Path::new("stdin"), "-".to_owned());
    Ok((table, source))
}

fn documents(selection: Selection, clues: &Clues) -> Result<(Table, RowSource)> {
    let (files, mut documents) = (selection.files()?, Documents::new(clues.encoding));
    for file in &files {
        let read = context::read(file, limits::FILE_BYTES).map_err(|why| format!("{why:#}"));
        documents
            .push(file, selection.recorded(file), read)
            .map_err(Error::invalid)?;
    }
    let table = documents.into_table().map_err(Error::invalid)?;
    let files = files.iter().map(std::path::absolute);
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let mut above = files[0].ancestors().skip(1);
    let common = above.find(|folder| files.iter().all(|file| file.starts_with(folder)));
    let source = RowSource {
        name: common.map(sources::file_name).unwrap_or_default(),
        kind: SourceKind::Documents(Box::new(selection)),
    };
    Ok((table, source))
}
