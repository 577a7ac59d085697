//! Rows under a header that aren't data: totals, footnotes and units. As tasks they would be paid
//! for, and a summary would count a total twice.

use std::collections::BTreeSet;

use crate::format::table::{Cell, Row, fold};
use crate::format::text;

const TOTALS: [&str; 10] = [
    "total", "totals", "subtotal", "sum", "summe", "gesamt", "合计", "总计", "小计", "合計",
];
const NOTES: [&str; 9] = [
    "note",
    "notes",
    "footnote",
    "footnotes",
    "source",
    "sources",
    "quelle",
    "注",
    "来源",
];
/// How far a total may be from the sum of the figures shown, which are rounded.
const ROUNDING: f64 = 0.002;

/// The sum of one column's figures, and how many of them aren't zero.
#[derive(Clone, Copy, Default)]
struct Sum(f64, usize);

/// Removes the rows that are surely no data. Returns what to tell the user of those, and of rows that may be none.
pub(super) fn leave_out(rows: &mut Vec<Row>) -> Vec<String> {
    let mut totals = BTreeSet::new();
    if rows.iter().any(is_called_total) {
        // Statistics often put a total above its rows.
        let (down, up) = (Vec::from_iter(&*rows), Vec::from_iter(rows.iter().rev()));
        for point in ['.', ','] {
            totals.extend(sums(&down, point).into_iter().chain(sums(&up, point)));
        }
    }
    let notes = rows.split_off(start_of_notes(rows, &totals));
    rows.retain(|row| !totals.contains(&row.number));

    let mut warnings = Vec::new();
    if !totals.is_empty() {
        warnings.push(format!(
            "totals of the other rows were left out, in row {}",
            list(totals)
        ));
    }
    if let Some(first) = notes.first() {
        warnings.push(format!(
            "the notes below the table, from row {}, were left out; if they are data, move them up into the table",
            first.number
        ));
    }
    let ends = rows.first().into_iter().chain(rows.last());
    let ends = ends.filter(|row| is_called_total(row));
    let unproven = rows.iter().filter(|row| ends_in_total(row)).chain(ends);
    let is_wide = |row: &Row| filled(row).nth(2).is_some();
    let note = rows
        .last()
        .filter(|last| is_single(last) && rows.first().is_some_and(is_wide));
    for (rows, what) in [
        (Vec::from_iter(units(rows)), "units"),
        (Vec::from_iter(unproven), "totals"),
        (Vec::from_iter(note), "notes"),
    ] {
        if !rows.is_empty() {
            warnings.push(format!(
                "row {} looks like a row of {what}, and counts as data; delete it if it is none",
                list(rows.iter().map(|row| row.number).collect())
            ));
        }
    }
    warnings
}

fn list(numbers: BTreeSet<usize>) -> String {
    let numbers = Vec::from_iter(numbers.iter().map(usize::to_string));
    text::abridge(&numbers.join(", "), 100)
}

fn filled(row: &Row) -> impl Iterator<Item = &str> {
    row.cells.iter().map(Cell::text).filter(|it| !it.is_empty())
}

fn is_single(row: &Row) -> bool {
    filled(row).nth(1).is_none()
}

fn label(row: &Row) -> String {
    fold(filled(row).next().unwrap_or_default())
}

/// Whether its first cell is such as "Total sales" or "Grand total".
fn is_called_total(row: &Row) -> bool {
    label(row)
        .split('_')
        .next()
        .is_some_and(|word| TOTALS.contains(&word))
        || ends_in_total(row)
}

fn ends_in_total(row: &Row) -> bool {
    label(row)
        .rsplit('_')
        .next()
        .is_some_and(|word| TOTALS.contains(&word))
}

/// The numbers of the rows that are called totals, and add up a column of the `rows` before them: all of
/// it, or since the last such row. `point` is the decimal sign.
fn sums(rows: &[&Row], point: char) -> Vec<usize> {
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let (mut whole, mut part) = (vec![Sum::default(); width], vec![Sum::default(); width]);
    let last = rows
        .iter()
        .rfind(|row| !is_single(row))
        .map(|row| row.number);
    let mut found = Vec::new();
    for row in rows {
        let figures = row.cells.iter().enumerate();
        let figures = figures.filter_map(|(at, cell)| Some((at, figure(cell.text(), point)?)));
        let adds_up = |(at, figure): (usize, f64)| {
            let is_sum = |Sum(sum, _)| (sum - figure).abs() < figure.abs() * ROUNDING;
            whole[at].1 > 1 && [whole[at], part[at]].into_iter().any(is_sum)
        };
        // Within the table, "Total Recall" is a name.
        let is_named = is_called_total(row) && (Some(row.number) == last || ends_in_total(row));
        if is_named && figures.clone().any(adds_up) {
            found.push(row.number);
            part.fill(Sum::default());
            continue;
        }
        for (at, figure) in figures {
            for Sum(sum, count) in [&mut whole[at], &mut part[at]] {
                (*sum, *count) = (*sum + figure, *count + usize::from(figure != 0.0));
            }
        }
    }
    found
}

/// The number in such as "$1,200.50" or "-3 kg".
fn figure(text: &str, point: char) -> Option<f64> {
    let kept = text
        .chars()
        .filter(|c| c.is_ascii_digit() || [point, '-'].contains(c));
    String::from_iter(kept).replace(point, ".").parse().ok()
}

/// Notes are the last rows, each with a single cell, if the first starts as notes do or is far longer than the
/// cells above it. If no other row has a single cell, any of them may show that, or a gap or a total above them.
fn start_of_notes(rows: &[Row], totals: &BTreeSet<usize>) -> usize {
    let start = rows
        .iter()
        .rposition(|row| !is_single(row))
        .map_or(0, |at| at + 1);
    let (table, notes) = rows.split_at(start);
    let Some((last, first)) = table.last().zip(notes.first()) else {
        return rows.len();
    };
    let is_apart = first.number > last.number + 1 || totals.contains(&last.number);
    let column = first.cells.len() - 1;
    let length = |row: &Row| row.cell(column).text().len();
    let longest = table.iter().map(length).fold(20, usize::max);
    let is_note = |row: &Row| starts_note(row) || length(row) > 2 * longest;
    let stand_out = notes.len() < table.len() && !table.iter().any(is_single);
    let are_notes = is_note(first) || (stand_out && (is_apart || notes.iter().any(is_note)));
    if are_notes { start } else { rows.len() }
}

fn starts_note(row: &Row) -> bool {
    let text = filled(row).next().unwrap_or_default().trim_start();
    let heading = text.split([':', '：']).next().unwrap_or_default();
    text.starts_with(['*', '†']) || NOTES.contains(&fold(heading).as_str())
}

/// The first row, if it has short words above the second row's figures.
fn units(rows: &[Row]) -> Option<&Row> {
    let [first, next, ..] = rows else {
        return None;
    };
    let has_digit = |cell: &Cell| cell.text().contains(char::is_numeric);
    let is_unit = |(at, cell): (usize, &Cell)| {
        let text = cell.text();
        text.is_empty() || (text.len() <= 12 && !has_digit(cell) && has_digit(next.cell(at)))
    };
    (next.cells.len() > 1 && first.cells.iter().enumerate().all(is_unit)).then_some(first)
}
