//! One row through all its passes: its own cells, and the answers of the tasks that were made from it.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::Origin;
use super::template::{Kind, Template};
use crate::contain::Container;
use crate::format::condition;
use crate::format::flow::{self, Values};
use crate::format::record::State;
use crate::format::table::fold;
use crate::format::table::{Cell, Row, Table};
use crate::format::task::Task;
use crate::format::{document, fields};

const RESULT: &str = "result";

pub(crate) type Cells = Vec<(String, Cell)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Joined {
    /// For a task that came from no table, its `id` and `input`.
    pub(crate) own: Cells,
    /// For each pass, the first one first: its name, and the answer's cells.
    passes: Vec<(String, Cells)>,
    /// Why an earlier pass has no answer.
    pub(crate) gap: Option<String>,
}

/// Gives out column names that differ from those taken. Spreadsheets ignore case.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub(super) fn free(&mut self, name: &str, prefix: &str) -> String {
        let mut name = name.to_owned();
        while !self.0.insert(name.to_lowercase()) {
            name = format!("{prefix}_{name}");
        }
        name
    }

    /// A row's own column keeps its name.
    pub(super) fn take(&mut self, name: &str) {
        self.0.insert(name.to_lowercase());
    }

    pub(super) fn for_answer(&mut self, name: &str) -> String {
        self.free(name, if name == RESULT { "task" } else { RESULT })
    }
}

impl Joined {
    /// The row of a task of the first pass, with no answer yet.
    pub(crate) fn of(first: &Task) -> Self {
        let own = match Origin::of(first) {
            Some(origin) => Vec::from_iter(origin.cells),
            None => vec![
                ("id".to_owned(), first.id.clone().into()),
                ("input".to_owned(), first.input().into()),
            ],
        };
        Self::with(own)
    }

    pub(super) fn with(own: Cells) -> Self {
        Self {
            own,
            ..Self::default()
        }
    }

    /// Adds the answer of the next pass. `whole` is the task's result, if that overflowed into a file.
    pub(crate) fn push(&mut self, task: &Task, whole: Option<String>) {
        let name = task.group.clone().unwrap_or_else(|| task.id.clone());
        self.passes.push((name, answer(task, whole)));
    }

    /// Adds the latest answer of `other`, which has the same row, as that of the pass `name`.
    pub(super) fn absorb(&mut self, name: &str, mut other: Self) {
        self.passes.extend(
            other
                .passes
                .pop()
                .map(|(_, cells)| (name.to_owned(), cells)),
        );
    }

    /// The answers' cells. Where passes share a name, the latest keeps it, and an earlier one's is
    /// `PASS_NAME`.
    pub(crate) fn answers(&self) -> Cells {
        let (mut names, mut cells) = (Names::default(), Vec::new());
        for (pass, answer) in self.passes.iter().rev() {
            let named = answer.iter().rev();
            cells.extend(named.map(|(name, cell)| (names.free(name, pass), cell.clone())));
        }
        cells.reverse();
        cells
    }

    /// The row's own cells and then the answers, under the names that an export gives them.
    pub(crate) fn cells(&self) -> Cells {
        let mut names = Names::default();
        self.own.iter().for_each(|(name, _)| names.take(name));
        let answers = self.answers().into_iter();
        let answers = answers.map(|(name, cell)| (names.for_answer(&name), cell));
        self.own.iter().cloned().chain(answers).collect()
    }

    /// Checks that `template` names only the columns that this row has, or will have.
    pub(crate) fn check(&self, template: &str) -> Result<(), String> {
        compile(template, &self.table(), &Values::new()).map(drop)
    }

    /// The row's variables for a condition: each cell by its name, and all of them as `row` and `item`.
    pub(crate) fn variables(&self) -> Values {
        let json = |(name, cell)| (name, serde_json::to_value(cell).unwrap_or_default());
        let cells = Values::from_iter(self.cells().into_iter().map(json));
        let whole = ["row", "item"].map(|name| (name.to_owned(), cells.clone().into()));
        let folded = Vec::from_iter(cells.iter().map(|(name, cell)| (fold(name), cell.clone())));
        whole.into_iter().chain(folded).chain(cells).collect()
    }

    /// An `input` that was left as a template, filled in from this row and from `constants`.
    pub(crate) fn fill(&self, template: &str, constants: &Values) -> Result<String, String> {
        static CONTAINER: Container = Container::new();
        let table = self.table();
        let fill = || compile(template, &table, constants)?.render(&table, &table.rows[0], 0);
        if flow::is_plain(template) {
            return fill();
        }
        let values = document::raw(&(&table.rows[0].cells, constants));
        let filled = CONTAINER.run((template, &table.columns, values.get()), fill);
        filled.map_err(|why| format!("filling it in {why}"))?
    }

    fn table(&self) -> Table {
        let (columns, cells) = self.cells().into_iter().unzip();
        Table {
            columns,
            rows: vec![Row {
                cells,
                ..Row::default()
            }],
            ..Table::default()
        }
    }
}

fn compile(source: &str, table: &Table, constants: &Values) -> Result<Template, String> {
    let template = Template::new(
        &condition::respelled(source),
        Kind::Text,
        &table.columns,
        constants,
    )?;
    match template.counts_rows() {
        true => Err("`row_number` isn't known in the prompt of a later pass".to_owned()),
        false => Ok(template),
    }
}

/// A cell for each field of the schema and each other field of the result, or else the whole result.
fn answer(task: &Task, whole: Option<String>) -> Cells {
    let result = match whole {
        // The task keeps the answer that it had, which a column's sum must not count.
        _ if task.state == State::Skipped => Cell::Null,
        Some(json) if task.has_json_result() => {
            serde_json::from_str(&json).unwrap_or_else(|_| json.into())
        }
        Some(text) => text.into(),
        None => task.document.get(RESULT).map(Cell::of).unwrap_or_default(),
    };
    let schema = task.schema().and_then(fields::object);
    let properties = schema.and_then(|schema| fields::object(schema.get("properties")?));
    let mut cells = IndexMap::new();
    for (name, _) in properties.iter().flat_map(|it| it.entries()) {
        cells.insert(name.to_owned(), Cell::Null);
    }
    let object = match &result {
        Cell::Json(raw) if !cells.is_empty() => fields::object(raw),
        _ => None,
    };
    match object {
        Some(object) => cells.extend(
            object
                .entries()
                .map(|(name, raw)| (name.to_owned(), Cell::of(raw))),
        ),
        None if cells.is_empty() || !matches!(result, Cell::Null) => {
            drop(cells.insert(RESULT.to_owned(), result))
        }
        None => {}
    }
    cells
        .into_iter()
        .map(|(name, cell)| (name, on_one_line(cell)))
        .collect()
}

/// JSON without the indents that it had in its task's file. Its strings hold no real line break.
fn on_one_line(cell: Cell) -> Cell {
    match &cell {
        Cell::Json(raw) if raw.get().contains('\n') => {
            let line = raw.get().lines().map(str::trim).collect();
            RawValue::from_string(line).map_or(cell, Cell::Json)
        }
        _ => cell,
    }
}
