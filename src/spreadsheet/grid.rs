//! From a sheet's rows to a table: which row is the header, and which are data.

use std::collections::HashSet;

use super::{Clues, not_data};
use crate::format::table::{Cell, Meter, Row, Table, check_length, fold};
use crate::format::text;

/// The header is looked for among this many non-empty rows.
pub(crate) const HEAD: usize = 30;

/// The non-empty rows, each without its trailing empty cells.
#[derive(Default)]
pub(crate) struct Grid {
    pub(crate) rows: Vec<Row>,
    meter: Meter,
}

/// How much a row looks like the header. The greater is the likelier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fit {
    /// How many of its cells the template names.
    pub(crate) named: usize,
    /// Whether the row spans most of the table's width. A title doesn't.
    is_wide: bool,
}

impl Grid {
    pub(crate) fn push(&mut self, number: usize, mut cells: Vec<Cell>) -> Result<(), String> {
        while cells.pop_if(|cell| cell.text().is_empty()).is_some() {}
        if !cells.is_empty() {
            self.meter.count(&cells, HEAD)?;
            cells.shrink_to_fit();
            self.rows.push(Row {
                number,
                cells,
                attachment: None,
            });
        }
        Ok(())
    }

    /// The index in `rows` of the likeliest header, and its fit. The first row wins a tie.
    pub(crate) fn header(&self, clues: &Clues) -> Option<(usize, Fit)> {
        let head = &self.rows[..self.rows.len().min(HEAD)];
        let width = head.iter().map(|row| row.cells.len()).max()?;
        let fit = |row: &Row| {
            let names = row.cells.iter().map(|cell| fold(cell.text()));
            let named: HashSet<_> = names.filter(|name| clues.names.contains(name)).collect();
            Fit {
                named: named.len(),
                is_wide: row.cells.len() * 2 > width,
            }
        };
        let fits = head.iter().map(fit).enumerate();
        fits.rev().max_by_key(|(_, fit)| *fit)
    }

    pub(crate) fn into_table(mut self, clues: &Clues) -> Result<Table, String> {
        let Some((at, _)) = self.header(clues) else {
            return Ok(Table::default());
        };
        let mut rows = self.rows.split_off(at + 1);
        let (header, mut warnings) = (self.rows.swap_remove(at), Vec::new());
        if at > 0 {
            warnings.push(format!(
                "row {} is the header, and what is above it was left out",
                header.number
            ));
        }
        // Concatenated files repeat the header.
        let is_header = |row: &mut Row| {
            row.cells.len() > 1
                && (row.cells.iter().map(trimmed)).eq(header.cells.iter().map(trimmed))
        };
        if let Some(first) = Vec::from_iter(rows.extract_if(.., is_header)).first() {
            warnings.push(format!(
                "row {} repeats the header, and each that does was left out",
                first.number
            ));
        }
        warnings.extend(not_data::leave_out(&mut rows));
        check_length(rows.len())?;
        let columns = name_columns(&header, &mut rows, clues)?;
        let is_empty = |at: usize| rows.iter().all(|row| row.cell(at).text().is_empty());
        for (at, name) in columns.iter().enumerate() {
            if clues.names.contains(&fold(name)) && is_empty(at) {
                warnings.push(format!(
                    "the template uses the column \"{}\", which is empty in every row",
                    text::one_line(name)
                ));
            }
        }
        Ok(Table {
            columns,
            rows,
            warnings,
            is_typed: true,
            sheets: Vec::new(),
        })
    }
}

/// A cell that has `text`, spaces and all. A cell of nothing but spaces is empty.
pub(crate) fn cell(text: &str) -> Cell {
    match text.trim() {
        "" => "".into(),
        _ => text.replace("\r\n", "\n").into(),
    }
}

fn trimmed(cell: &Cell) -> &str {
    cell.text().trim()
}

/// Gives each column a unique name, and drops columns that have neither a name nor a value.
fn name_columns(header: &Row, rows: &mut [Row], clues: &Clues) -> Result<Vec<String>, String> {
    let width = rows.iter().chain([header]).map(|row| row.cells.len()).max();
    let mut is_used = vec![false; width.unwrap_or(0)];
    for row in rows.iter().chain([header]) {
        for (is_used, cell) in is_used.iter_mut().zip(&row.cells) {
            *is_used |= !cell.text().is_empty();
        }
    }
    let mut names = indexmap::IndexSet::new();
    for at in (0..is_used.len()).filter(|at| is_used[*at]) {
        let (own, letter) = (trimmed(header.cell(at)), letter(at));
        if names.contains(own) && clues.names.contains(&fold(own)) {
            return Err(format!(
                "two columns are called \"{own}\", the second being column {letter}; rename one"
            ));
        }
        let mut name = match own {
            "" => format!("column {letter}"),
            own => own.to_owned(),
        };
        while names.contains(&name) {
            name = format!("{name} {letter}");
        }
        names.insert(name);
    }
    for row in rows {
        let mut is_used = is_used.iter();
        row.cells.retain(|_| is_used.next() == Some(&true));
        row.cells.resize(names.len(), "".into());
    }
    Ok(names.into_iter().collect())
}

/// A column's name in a spreadsheet: A, B, … AA.
pub(crate) fn letter(column: usize) -> String {
    rust_xlsxwriter::utility::column_number_to_name(column.min(16_383) as u16)
}
