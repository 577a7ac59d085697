//! A group's tasks as one table: the rows' own columns, the answers, the state and the error.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;

use super::Origin;
use super::joined::{Cells, Joined, Names};
use crate::format::builtin::Builtin;
use crate::format::record::State;
use crate::format::table::{Cell, Row, Table};
use crate::format::task::Task;

/// Collects tasks one at a time, in any order, and keeps only what the table shows of each.
#[derive(Default)]
pub(crate) struct Results {
    /// The tasks that were made from rows.
    rows: Part,
    /// The rest, such as a summary.
    others: Part,
    /// The items of a run's steps, by step. They become `rows` once all are known.
    items: IndexMap<String, Vec<(Place, Joined, Outcome)>>,
    /// The names of the files that the rows came from.
    pub(crate) sources: HashSet<String>,
}

#[derive(Default)]
struct Part {
    lines: Vec<Line>,
    /// The distinct lists of column names that the lines use, for their own cells or for their answers.
    shapes: IndexSet<Vec<String>>,
}

/// The sort key: step, position, creation time and id.
type Place = (Option<String>, f64, Option<Timestamp>, String);

struct Line {
    place: Place,
    /// `own` and `answer` are each an index into `shapes`, and a cell for each name in that shape.
    own: (usize, Vec<Cell>),
    answer: (usize, Vec<Cell>),
    outcome: Outcome,
}

struct Outcome {
    state: &'static str,
    error: Option<String>,
}

impl Outcome {
    fn of(task: &Task, row: &Joined) -> Self {
        let hold = task.hold().filter(|_| task.state == State::Pending);
        let error = task.last_error().filter(|_| task.state != State::Completed);
        let error = hold.map(|flaw| flaw.cause.as_str()).or(error);
        Self {
            state: match task.is_stale() || (task.has_answer() && row.gap.is_some()) {
                true => "stale",
                false => task.state.as_str(),
            },
            error: match task.state {
                _ if task.is_declined() => Some(format!("a person declined {}", task.id)),
                State::Skipped => None,
                _ => error.map(str::to_owned).or(row.gap.clone()),
            },
        }
    }

    /// Of an item's outcomes in several steps, its row shows the first with the highest rank.
    fn rank(&self) -> u8 {
        match (self.state == State::Skipped.as_str(), &self.error) {
            (true, None) => 0,
            _ if self.state == State::Completed.as_str() => 1,
            (true, Some(_)) => 2,
            (false, _) => 3,
        }
    }
}

impl Results {
    /// `row` has the task's own answer last.
    pub(crate) fn push(&mut self, task: &Task, row: Joined) {
        let outcome = Outcome::of(task, &row);
        let place = |step, position| (step, position, task.created_at, task.id.clone());
        let Some(origin) = Origin::of(task) else {
            if !task.is(Builtin::Each) && !task.is_review() {
                self.others.push(place(None, 0.0), row, outcome);
            }
            return;
        };
        let place = place(task.parent.clone(), origin.position);
        match task.parent.as_ref().filter(|_| task.is_offspring()) {
            Some(step) => {
                let items = self.items.entry(step.clone()).or_default();
                items.push((place, row, outcome));
            }
            None => self.rows.push(place, row, outcome),
        }
        self.sources.insert(origin.source);
    }

    /// A table of the rows and then one of the other tasks, each with how many of its lines are
    /// completed. One that would be empty is left out, unless both would.
    pub(crate) fn into_tables(mut self) -> Vec<(Table, usize)> {
        self.place_items();
        let mut parts = vec![self.rows, self.others];
        parts.sort_by_key(|part| part.lines.is_empty());
        parts.pop_if(|part| part.lines.is_empty());
        parts.into_iter().map(Part::into_table).collect()
    }

    /// Steps that went over the same items share each item's row. Any other step has rows of its own.
    fn place_items(&mut self) {
        let mut steps = Vec::from_iter(std::mem::take(&mut self.items));
        for (_, items) in &mut steps {
            items.sort_by(|a, b| order(&a.0, &b.0));
        }
        steps.sort_by_key(|(step, items)| (items[0].0.2, step.clone()));
        let mut lists = IndexMap::<Vec<String>, Vec<(Place, Joined, Outcome)>>::new();
        for (step, items) in steps {
            let name = step.rsplit('.').next().unwrap_or(&step);
            let list = items.iter().map(|(_, row, _)| identity(&row.own)).collect();
            let blank = |(place, row, _): &(Place, Joined, Outcome)| {
                let outcome = Outcome {
                    state: State::Skipped.as_str(),
                    error: None,
                };
                (place.clone(), Joined::with(row.own.clone()), outcome)
            };
            let rows = lists.entry(list);
            let rows = rows.or_insert_with(|| items.iter().map(blank).collect());
            for ((_, row, outcome), (_, answered, ending)) in rows.iter_mut().zip(items) {
                row.absorb(name, answered);
                if ending.rank() > outcome.rank() {
                    *outcome = ending;
                }
            }
        }
        for (place, row, outcome) in lists.into_values().flatten() {
            self.rows.push(place, row, outcome);
        }
    }
}

impl Part {
    fn into_table(self) -> (Table, usize) {
        let Self { mut lines, shapes } = self;
        lines.sort_unstable_by(|a, b| order(&a.place, &b.place));
        let names = |part: fn(&Line) -> usize| -> IndexSet<&String> {
            let used = IndexSet::<_>::from_iter(lines.iter().map(part));
            used.into_iter().flat_map(|shape| &shapes[shape]).collect()
        };
        let (own, answers) = (names(|line| line.own.0), names(|line| line.answer.0));
        let mut columns = Vec::from_iter(own.iter().map(|name| (*name).clone()));
        let mut names = Names::default();
        columns.iter().for_each(|name| names.take(name));
        let last = ["state", "error"].map(|name| names.free(name, "task"));
        columns.extend(answers.iter().map(|name| names.for_answer(name)));
        // Sorted by step, so the first and the last differ if any do.
        let steps = [lines.first(), lines.last()].map(|line| line.map(|line| &line.place.0));
        let has_steps = steps[0] != steps[1];
        columns.extend(has_steps.then(|| names.free("step", "task")));
        columns.extend(last);

        let completed = lines
            .iter()
            .filter(|it| it.outcome.state == State::Completed.as_str())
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
                cells[columns.len() - 3] = line.place.0.map(Cell::from).unwrap_or_default();
            }
            cells[columns.len() - 2] = line.outcome.state.into();
            cells[columns.len() - 1] = line.outcome.error.map(Cell::from).unwrap_or_default();
            Row {
                number,
                cells,
                attachment: None,
            }
        };
        let rows = (1..).zip(lines).map(row).collect();
        let table = Table {
            columns,
            rows,
            ..Table::default()
        };
        (table, completed)
    }

    fn push(&mut self, place: Place, row: Joined, outcome: Outcome) {
        let line = Line {
            place,
            answer: self.shape(row.answers()),
            own: self.shape(row.own),
            outcome,
        };
        self.lines.push(line);
    }

    fn shape(&mut self, cells: Cells) -> (usize, Vec<Cell>) {
        let (names, cells) = cells.into_iter().unzip();
        (self.shapes.insert_full(names).0, cells)
    }
}

fn order(a: &Place, b: &Place) -> std::cmp::Ordering {
    a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)
}

/// What tells an item from others. A step that goes over another step's results has that step's
/// item in its `item`, beside the `result`.
fn identity(cells: &Cells) -> String {
    let cells = IndexMap::<_, _>::from_iter(cells.iter().map(|(name, cell)| (name, cell)));
    let mut item = serde_json::to_value(cells).unwrap_or_default();
    while let Some(object) = item.as_object_mut()
        && (object.len() == 1 || object.contains_key("result"))
        && let Some(inner) = object.remove("item")
    {
        item = inner;
    }
    item.to_string()
}
