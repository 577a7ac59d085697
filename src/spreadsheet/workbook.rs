//! An Excel workbook: one sheet of it, with numbers and dates as their formats show them.

use std::io::Cursor;
use std::ops::Range;

use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Style, Xlsx, XlsxError};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::grid::{self, Grid, HEAD};
use super::{Clues, inflated};
use crate::format::table::{Cell, Meter, Row, Table, check_width};
use crate::format::{limits, text};

/// Excel keeps 15 digits of a number.
const INEXACT: f64 = 1e15;

/// A taller cell beside the header is a label for the whole table.
const HEADER_ROWS: usize = 4;

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

#[derive(Default)]
struct Sheet {
    grid: Grid,
    /// The first cell whose number has lost digits.
    inexact: Option<String>,
    /// Whether a cell is there and has no value, as with a formula that was never calculated.
    has_blanks: bool,
}

pub(crate) fn read(bytes: &[u8], clues: &Clues) -> Result<Table, String> {
    inflated::check(bytes)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let name = choose(&mut book, clues)?;
    let mut sheet = cells(&mut book, &name, usize::MAX)?;
    if sheet.has_blanks {
        refuse_uncalculated(&mut book, &name)?;
    }
    fill_merged(&mut book, &name, &mut sheet.grid, clues)?;
    let mut table = sheet.grid.into_table(clues)?;
    table.warnings.extend(sheet.inexact.map(|cell| {
        format!("{cell} is a number of over 15 digits, of which Excel keeps only 15; store such ids as text")
    }));
    table.sheets = book.sheet_names();
    table.sheets.sort_by_key(|other| *other != name);
    Ok(table)
}

/// The sheet that was named, or the only visible one that has the template's columns.
fn choose(book: &mut Book<'_>, clues: &Clues) -> Result<String, String> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let list = |names: Vec<&str>| text::abridge(&names.join(", "), 300);
    if let Some(wanted) = &clues.sheet {
        let names = || sheets.iter().map(|sheet| sheet.name.as_str());
        let found = names().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        return found.map(str::to_owned).ok_or_else(|| {
            format!(
                "it has no sheet \"{wanted}\"; there are: {}",
                list(names().collect())
            )
        });
    }
    let mut fits = Vec::new();
    for sheet in sheets
        .iter()
        .filter(|it| it.visible == SheetVisible::Visible)
    {
        let header = cells(book, &sheet.name, HEAD)?.grid.header(clues);
        fits.extend(header.map(|(_, fit)| (fit.named, sheet.name.as_str())));
    }
    let best = fits.iter().map(|(named, _)| *named).max();
    fits.retain(|(named, _)| Some(*named) == best);
    match fits[..] {
        [] => Err("it has no rows of data".to_owned()),
        [(_, name)] => Ok(name.to_owned()),
        _ => Err(format!(
            "{}; choose one with --sheet: {}",
            match best {
                Some(0) => "it has several sheets, and the template names no column of any",
                _ => "several of its sheets have the template's columns",
            },
            list(fits.iter().map(|(_, name)| *name).collect())
        )),
    }
}

fn cells(book: &mut Book<'_>, name: &str, most_rows: usize) -> Result<Sheet, String> {
    let mut options = FormatOptions::default();
    if book.has_1904_epoch() {
        options.date_system = DateSystem::Date1904;
    }
    let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
    let formats: Vec<_> = reader.styles().iter().map(number_format).collect();
    let (mut sheet, mut number, mut row) = (Sheet::default(), 0, Vec::new());
    while sheet.grid.rows.len() < most_rows
        && let Some((cell, style)) = reader.next_cell_with_style_id().map_err(unreadable)?
    {
        let (at, column) = cell.get_position();
        if at as usize + 1 != number {
            sheet.grid.push(number, std::mem::take(&mut row))?;
            number = at as usize + 1;
        }
        let show = |value: f64| match formats.get(style) {
            Some(Some(format)) => format.format(value, &options).trim().to_owned(),
            _ => plain(value),
        };
        let shown = match cell.get_value() {
            DataRef::Empty => {
                sheet.has_blanks = true;
                continue;
            }
            DataRef::Float(value) => {
                if value.abs() >= INEXACT {
                    sheet.inexact.get_or_insert_with(|| address((at, column)));
                }
                show(*value)
            }
            DataRef::Int(value) => show(*value as f64),
            DataRef::DateTime(date) => show(date.as_f64()),
            DataRef::SharedString(text) => (*text).to_owned(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                text.clone()
            }
            DataRef::Bool(value) => value.to_string().to_uppercase(),
            DataRef::Error(error) => error.to_string(),
        };
        let column = column as usize;
        check_width(column + 1)?;
        row.resize(row.len().max(column + 1), Cell::from(""));
        row[column] = grid::cell(&shown);
    }
    sheet.grid.push(number, row)?;
    Ok(sheet)
}

/// `None` if the cell has no specific number format.
fn number_format(style: &Style) -> Option<NumberFormat> {
    let format = style.number_format.as_ref()?;
    // These ids look different in each country, and the file doesn't say how its author saw them.
    let code = match (format.format_id, format.format_code.as_str()) {
        (Some(14), "mm-dd-yy") | (Some(27..=31 | 36 | 50..=54 | 57 | 58), "General") => {
            "yyyy-mm-dd"
        }
        (Some(22), "m/d/yy h:mm") => "yyyy-mm-dd hh:mm",
        (Some(32..=35 | 55 | 56), "General") => "hh:mm:ss",
        (_, code) if code == "@" || code.eq_ignore_ascii_case("General") => return None,
        (_, code) => code,
    };
    NumberFormat::parse(code).ok()
}

/// Prints a number in full, where Excel may show `1.23E+12`, and rounds off the noise past the 15th digit.
fn plain(value: f64) -> String {
    let rounded = format!("{value:.14e}").parse().unwrap_or(value);
    rounded.to_string()
}

/// Refuses a formula with no stored result. Programs write those, and Excel calculates them on opening.
fn refuse_uncalculated(book: &mut Book<'_>, name: &str) -> Result<(), String> {
    let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
    while let Some(cell) = reader.next_cell_with_formula().map_err(unreadable)? {
        if cell.formula.is_some() && cell.value == DataRef::Empty {
            return Err(format!(
                "{} holds a formula that was never calculated; open the workbook in a spreadsheet, and save it",
                address(cell.pos)
            ));
        }
    }
    Ok(())
}

/// Copies a cell that is merged over several rows into each row. The file stores it only in the first.
fn fill_merged(
    book: &mut Book<'_>,
    name: &str,
    grid: &mut Grid,
    clues: &Clues,
) -> Result<(), String> {
    let regions = book.merge_cells_by_sheet_name(name).map_err(unreadable)?;
    let (mut meter, header) = (Meter::default(), grid.header(clues).map(|(at, _)| at));
    let mut header_rows = header.map_or(0..0, |at| at..at + 1);
    for region in &regions {
        let place = |row: u32| grid.rows.partition_point(|it| it.number <= row as usize);
        let (first, end) = (place(region.start.0), place(region.end.0.saturating_add(1)));
        let column = region.start.1 as usize;
        let rows = grid.rows.get_mut(first..end);
        let Some((top, below)) = rows.and_then(|rows| rows.split_first_mut()) else {
            continue;
        };
        let cell = top.cell(column);
        if top.number != region.start.0 as usize + 1 || cell.text().is_empty() {
            continue;
        }
        if header.is_some_and(|at| (first..end).contains(&at)) {
            if end - first > HEADER_ROWS {
                continue;
            }
            header_rows = header_rows.start.min(first)..header_rows.end.max(end);
        }
        for row in below {
            meter.count(std::slice::from_ref(cell), limits::ROWS * limits::COLUMNS)?;
            row.cells.resize(row.cells.len().max(column + 1), "".into());
            row.cells[column] = cell.clone();
        }
    }
    join_header(grid, header_rows, &regions);
    Ok(())
}

/// Makes one row of a header that has several. The lowest names the columns. The heading above it is
/// added where a name is missing or repeats.
fn join_header(grid: &mut Grid, rows: Range<usize>, regions: &[Dimensions]) {
    let [upper @ .., lowest] = &mut grid.rows[rows.clone()] else {
        return;
    };
    let regions = Vec::from_iter(
        regions
            .iter()
            .filter(|it| (it.start.0 as usize) < lowest.number),
    );
    let first_merged = |number: usize, column: usize| {
        let covers = |it: &&&Dimensions| it.contains(number as u32 - 1, column as u32);
        let region = regions.iter().find(covers);
        region.map_or(column, |it| it.start.1 as usize)
    };
    let heading = |column: usize| {
        let of_row = |row: &Row| {
            let first = row.cell(first_merged(row.number, column));
            Some(first.text().trim().to_owned()).filter(|text| !text.is_empty())
        };
        upper.iter().rev().find_map(of_row)
    };
    let width = upper.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    lowest
        .cells
        .resize(width.max(lowest.cells.len()), "".into());
    let names = Vec::from_iter(
        lowest
            .cells
            .iter()
            .map(|cell| cell.text().trim().to_owned()),
    );
    for (column, name) in names.iter().enumerate() {
        // A name that is merged over figures and their footnote marks means the figures.
        if first_merged(lowest.number, column) != column {
            continue;
        }
        let needs_more = name.is_empty() || names.iter().filter(|it| *it == name).count() > 1;
        if let Some(heading) = needs_more
            .then(|| heading(column))
            .flatten()
            .filter(|it| it != name)
        {
            lowest.cells[column] = format!("{heading} {name}").trim_end().into();
        }
    }
    grid.rows.drain(rows.start..rows.end - 1);
}

fn address((row, column): (u32, u32)) -> String {
    format!(
        "the cell {}{}",
        grid::letter(column as usize),
        u64::from(row) + 1
    )
}

fn unreadable(error: XlsxError) -> String {
    match error {
        XlsxError::Password => "the workbook has a password; save a copy with none".to_owned(),
        error => format!(
            "it can't be read as an .xlsx workbook ({error}); open it in a spreadsheet, and save it as one"
        ),
    }
}
