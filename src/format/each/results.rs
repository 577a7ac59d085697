//! A group's tasks as one table: the rows' own columns, the answers, the state and the error.

use std::collections::HashSet;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::Origin;
use crate::format::fields;
use crate::format::record::State;
use crate::format::table::{Cell, Row, Table};
use crate::format::task::Task;

const RESULT: &str = "result";

/// Collects tasks one at a time, in any order, and keeps only what the table shows of each.
#[derive(Default)]
pub(crate) struct Results {
    /// The tasks that were made from rows. If there are any, `others` holds only subtasks and
    /// unrelated tasks, and isn't shown.
    rows: Part,
    others: Part,
    /// The files that the rows came from.
    pub(crate) sources: HashSet<String>,
}

#[derive(Default)]
struct Part {
    lines: Vec<Line>,
    /// The distinct lists of column names that the lines use, for their own cells or for their answers.
    shapes: IndexSet<Vec<String>>,
}

struct Line {
    /// The sort key: step, position, creation time and id.
    order: (Option<String>, f64, Option<Timestamp>, String),
    /// `own` and `answer` are each an index into `shapes`, and a cell for each name in that shape.
    own: (usize, Vec<Cell>),
    answer: (usize, Vec<Cell>),
    state: &'static str,
    error: Option<String>,
}

impl Results {
    /// `whole` is the task's result, if that overflowed into a file.
    pub(crate) fn push(&mut self, task: &Task, whole: Option<String>) {
        let (part, step, position, own) = match Origin::of(task) {
            Some(Origin {
                position,
                source,
                cells,
            }) => {
                self.sources.insert(source);
                (
                    &mut self.rows,
                    task.parent.clone(),
                    position,
                    Vec::from_iter(cells),
                )
            }
            None => {
                let own = [("id", task.id.clone()), ("input", task.input())];
                (
                    &mut self.others,
                    None,
                    0.0,
                    own.map(|(name, text)| (name.to_owned(), text.into()))
                        .into(),
                )
            }
        };
        let hold = task.hold().filter(|_| task.state == State::Pending);
        let error = task.last_error().filter(|_| task.state != State::Completed);
        let line = Line {
            order: (step, position, task.created_at, task.id.clone()),
            own: part.shape(own),
            answer: part.shape(answer(task, whole)),
            state: if task.is_stale() {
                "stale"
            } else {
                task.state.as_str()
            },
            error: hold
                .map(|flaw| flaw.cause.as_str())
                .or(error)
                .map(str::to_owned),
        };
        part.lines.push(line);
    }

    /// Returns the table, and how many of its rows are completed.
    pub(crate) fn into_table(self) -> (Table, usize) {
        let Part { mut lines, shapes } = if self.rows.lines.is_empty() {
            self.others
        } else {
            self.rows
        };
        lines.sort_unstable_by(|a, b| {
            a.order
                .partial_cmp(&b.order)
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let names = |part: fn(&Line) -> usize| -> IndexSet<&String> {
            let used = IndexSet::<_>::from_iter(lines.iter().map(part));
            used.into_iter().flat_map(|shape| &shapes[shape]).collect()
        };
        let (own, answers) = (names(|line| line.own.0), names(|line| line.answer.0));
        let mut columns: IndexSet<String> = own.iter().map(|name| (*name).clone()).collect();
        // If names clash, the row's own column keeps its name and the added column gets a prefix.
        // Spreadsheets ignore case.
        let mut taken: HashSet<_> = columns.iter().map(|name| name.to_lowercase()).collect();
        let mut free = |name: &str, prefix: &str| {
            let mut name = name.to_owned();
            while !taken.insert(name.to_lowercase()) {
                name = format!("{prefix}_{name}");
            }
            name
        };
        let last = ["state", "error"].map(|name| free(name, "task"));
        columns.extend(
            answers
                .iter()
                .map(|name| free(name, if *name == RESULT { "task" } else { RESULT })),
        );
        // Sorted by step, so the first and the last differ if any do.
        let steps = [lines.first(), lines.last()].map(|line| line.map(|line| &line.order.0));
        let has_steps = steps[0] != steps[1];
        columns.extend(has_steps.then(|| free("step", "task")));
        columns.extend(last);

        let completed = lines
            .iter()
            .filter(|line| line.state == State::Completed.as_str())
            .count();
        let row = |(number, line): (usize, Line)| {
            let mut cells = vec![Cell::Null; columns.len()];
            for ((shape, values), names, first) in
                [(line.own, &own, 0), (line.answer, &answers, own.len())]
            {
                for (name, value) in shapes[shape].iter().zip(values) {
                    cells[first + names.get_index_of(name).unwrap_or(0)] = value;
                }
            }
            if has_steps {
                cells[columns.len() - 3] = line.order.0.map(Cell::from).unwrap_or_default();
            }
            cells[columns.len() - 2] = line.state.into();
            cells[columns.len() - 1] = line.error.map(Cell::from).unwrap_or_default();
            Row {
                number,
                cells,
                attachment: None,
            }
        };
        let rows = (1..).zip(lines).map(row).collect();
        (
            Table {
                columns: columns.into_iter().collect(),
                rows,
                warnings: Vec::new(),
            },
            completed,
        )
    }
}

impl Part {
    fn shape(&mut self, cells: Vec<(String, Cell)>) -> (usize, Vec<Cell>) {
        let (names, cells) = cells.into_iter().unzip();
        (self.shapes.insert_full(names).0, cells)
    }
}

/// A cell for each field of the schema and each other field of the result, or else the whole result.
fn answer(task: &Task, whole: Option<String>) -> Vec<(String, Cell)> {
    let result = match whole {
        Some(json) if task.schema().is_some() => {
            serde_json::from_str(&json).unwrap_or_else(|_| json.into())
        }
        Some(text) => text.into(),
        None => task.document.get(RESULT).map(Cell::of).unwrap_or_default(),
    };
    let schema = task.schema().and_then(fields::object);
    let properties = schema.and_then(|schema| fields::object(schema.get("properties")?));
    let mut cells = indexmap::IndexMap::new();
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
    cells.into_iter().collect()
}
