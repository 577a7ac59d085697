//! A group's tasks as tables, and as the file that a spreadsheet opens.

use std::collections::HashSet;
use std::io::{self, Write};

use super::Snapshot;
use crate::format::each::joined::Cells;
use crate::format::each::results::Results;
use crate::format::table::Table;
use crate::format::task::Task;
use crate::queue::{Error, Queue};
use crate::spreadsheet::Format;
use crate::spreadsheet::write::{self, BYTE_ORDER_MARK};

pub(crate) struct Export {
    format: Format,
    pub(crate) sheets: Vec<Sheet>,
    /// The names of the files that the rows came from.
    pub(crate) sources: HashSet<String>,
}

pub(crate) struct Sheet {
    pub(crate) name: String,
    pub(crate) table: Table,
    /// How many of its rows are completed.
    pub(crate) completed: usize,
}

/// A sheet for each group's rows. In a workbook, a group's other tasks get a sheet too.
pub(crate) async fn of(queue: &Queue, groups: &[String], format: Format) -> Result<Export, Error> {
    let (snapshot, mut sheets, mut sources) =
        (super::read::current(queue), Vec::new(), HashSet::new());
    for group in groups.iter().map(|group| group.trim()) {
        let (mut results, mut is_empty) = (Results::default(), true);
        for task in snapshot.members(group) {
            results.push(&task, queue.row_after(&snapshot, &task).await?);
            is_empty = false;
        }
        if is_empty {
            return Err(snapshot.unknown_group(group).into());
        }
        sources.extend(results.sources.drain());
        let others = (format == Format::Xlsx).then(|| format!("{group} other tasks"));
        let names = [group.to_owned()].into_iter().chain(others);
        for (name, (table, completed)) in names.zip(results.into_tables()) {
            sheets.push(Sheet {
                name,
                table,
                completed,
            });
        }
    }
    Ok(Export {
        format,
        sheets,
        sources,
    })
}

/// One task's own cells and its answers, under the names that an export gives them.
pub(crate) async fn cells(queue: &Queue, snapshot: &Snapshot, task: &Task) -> Result<Cells, Error> {
    Ok(queue.row_after(snapshot, task).await?.cells())
}

impl Export {
    /// CSV and TSV get a byte order mark only in a file: Excel needs the mark, but it would confuse a
    /// program that reads a pipe.
    pub(crate) fn write(&self, is_file: bool, mut to: impl Write) -> io::Result<()> {
        if is_file && matches!(self.format, Format::Csv | Format::Tsv) {
            to.write_all(BYTE_ORDER_MARK)?;
        }
        match &self.sheets[..] {
            [only] => write::write(&only.table, self.format, to),
            all => write::sheets(all.iter().map(|it| (Some(&*it.name), &it.table)), to),
        }
    }
}
