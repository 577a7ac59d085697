//! Data goes to stdout and everything else to stderr. Tables align by display width.

use std::io::Write;

use console::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::format::text;

/// Prints a line of data. Exits with 0 if the reader has closed the pipe, as `| head` does.
pub(super) fn print(line: &str) {
    bytes(format!("{line}\n").as_bytes());
}

pub(super) fn bytes(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        let is_closed = error.kind() == std::io::ErrorKind::BrokenPipe;
        if !is_closed {
            note(&format!("error: can't write to stdout: {error}"));
        }
        std::process::exit(i32::from(!is_closed));
    }
}

/// Prints untrusted content: byte for byte into a pipe, and with control characters made harmless
/// on a terminal.
pub(super) fn content(content: &[u8]) {
    if console::Term::stdout().is_term() {
        print(text::inert(&String::from_utf8_lossy(content)).trim_end_matches('\n'));
    } else {
        bytes(content);
    }
}

pub(super) fn json(value: &impl serde::Serialize) {
    bytes(&crate::format::document::file_bytes(value));
}

/// A JSON array that is printed as it grows, exactly as [`json`] would print the whole.
#[derive(Default)]
pub(super) struct Array {
    is_open: bool,
}

impl Array {
    pub(super) fn extend(&mut self, items: impl Iterator<Item = impl serde::Serialize>) {
        let mut part = crate::format::document::file_bytes(&Vec::from_iter(items));
        if part.ends_with(b"\n]\n") {
            part.truncate(part.len() - 3);
            if std::mem::replace(&mut self.is_open, true) {
                part[0] = b',';
            }
            bytes(&part);
        }
    }

    pub(super) fn end(self) {
        print(if self.is_open { "\n]" } else { "[]" });
    }
}

/// Prints a line to stderr. Errors are ignored, because a worker must go on even if its log can't be written.
pub(super) fn note(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// `text` on one line, cut to `width` columns.
pub(super) fn fit(text: &str, width: usize) -> String {
    let line = text::one_line(text::head(text, width.saturating_mul(16)));
    if line.width() <= width {
        return line;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// `word`, quoted if necessary so that it can be pasted into a shell.
pub(super) fn shell_word(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./:@+".contains(c));
    text::inert(&if is_plain {
        word.to_owned()
    } else {
        text::shell_quoted(word)
    })
}

pub(super) struct Table {
    rows: Vec<Vec<(String, Style)>>,
    /// The widths of the columns in the parts that have been printed.
    printed: Vec<usize>,
}

impl Table {
    pub(super) fn new(headings: &[&str]) -> Self {
        Self {
            rows: vec![
                headings
                    .iter()
                    .map(|heading| (heading.to_uppercase(), Style::new().bold()))
                    .collect(),
            ],
            printed: vec![0; headings.len()],
        }
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| (text::one_line(&cell), Style::new()))
                .collect(),
        );
    }

    /// Colours one cell of the last row.
    pub(super) fn style(&mut self, column: usize, style: Style) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            cell.1 = style;
        }
    }

    /// Columns with nothing in them are left out.
    pub(super) fn lines(&self) -> Vec<String> {
        let is_used = |column: &usize| {
            self.rows.len() == 1 || self.rows[1..].iter().any(|row| !row[*column].0.is_empty())
        };
        self.lines_of((0..self.printed.len()).filter(is_used))
    }

    /// Prints the rows so far, and forgets them. Every column is shown, and can only widen from part to part.
    pub(super) fn print_part(&mut self) {
        if !self.rows.is_empty() {
            print(&self.lines_of(0..self.printed.len()).join("\n"));
            self.printed = Vec::from_iter((0..self.printed.len()).map(|it| self.width(it)));
            self.rows.clear();
        }
    }

    fn width(&self, column: usize) -> usize {
        let widths = self.rows.iter().map(|row| row[column].0.width());
        widths.fold(self.printed[column], usize::max)
    }

    fn lines_of(&self, columns: impl Iterator<Item = usize>) -> Vec<String> {
        let mut columns = Vec::from_iter(columns.map(|column| (column, self.width(column))));
        // The last column needs no padding, and may have one very long cell.
        if let Some((_, width)) = columns.last_mut() {
            *width = 0;
        }
        let line = |row: &Vec<(String, Style)>| {
            let cells = columns.iter().map(|&(column, width)| {
                let (text, style) = &row[column];
                format!(
                    "{}{}",
                    style.apply_to(text),
                    " ".repeat(width.saturating_sub(text.width()))
                )
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.rows.iter().map(line).collect()
    }

    pub(super) fn print(&self) {
        print(&self.lines().join("\n"));
    }
}
