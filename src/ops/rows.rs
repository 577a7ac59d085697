//! Publishes a task for each row of a table, or for each document.

use std::collections::BTreeSet;

use super::{Problem, problems_of};
use crate::format::document::Document;
use crate::format::each::RowTemplate;
use crate::format::flow::USUAL_TYPE;
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::each::Rows;
use crate::rules::features::each::plan::{self, Planned, Standing};

/// The most rows in each of the first commits. Every commit rewrites the whole tasks folder, so
/// later commits take more rows.
const FIRST_COMMIT_ROWS: usize = 2_500;
/// The most rows in any commit. Building a commit holds several copies of it in memory.
const MOST_COMMIT_ROWS: usize = 5_000;
const COMMIT_BYTES: u64 = 16 << 20;

pub(crate) struct NewRows<'a> {
    pub(crate) group: &'a str,
    pub(crate) row_template: &'a RowTemplate<'a>,
    /// Only the first `limit` rows are considered.
    pub(crate) limit: usize,
    /// Whether to start over the rows that were added with another template or schema.
    pub(crate) redo: bool,
}

/// What publishing the rows would do.
pub(crate) struct Plan<'a> {
    row_template: &'a RowTemplate<'a>,
    redo: bool,
    /// The rows to write, each with its index in the table.
    due: Vec<(usize, Planned)>,
    /// How many rows are within the limit.
    pub(crate) considered: usize,
    pub(crate) new: usize,
    /// How many rows are in the group with another template or schema.
    pub(crate) changed: usize,
    /// The ids of the group's rows that the table no longer has.
    pub(crate) gone: Vec<String>,
    /// The fields, such as `budget`, in which the group's existing rows differ from the template.
    pub(crate) unlike: BTreeSet<String>,
}

/// Adds the group, and the default type if needed, to the fields from which every row's task is made.
pub(crate) fn template(mut fields: Document, group: &str) -> Document {
    fields.set("group", group);
    if fields.get("type").or(fields.get("agent")).is_none() {
        fields.set("type", USUAL_TYPE);
    }
    fields
}

/// Makes and checks every row's task, and changes nothing.
pub(crate) fn plan<'a>(queue: &Queue, rows: NewRows<'a>) -> Result<Plan<'a>, Error> {
    let NewRows {
        group,
        row_template,
        limit,
        redo,
    } = rows;
    let plan = plan::plan(&queue.snapshot(), group, row_template, limit)?;
    queue.check_archive()?;
    let count = |standing| {
        plan.rows
            .iter()
            .filter(|row| row.standing == standing)
            .count()
    };
    let is_due = |(_, row): &(usize, Planned)| {
        row.standing == Standing::New || (redo && row.standing == Standing::Changed)
    };
    Ok(Plan {
        row_template,
        redo,
        considered: plan.rows.len(),
        new: count(Standing::New),
        changed: count(Standing::Changed),
        due: plan.rows.into_iter().enumerate().filter(is_due).collect(),
        gone: plan.gone,
        unlike: plan.unlike,
    })
}

impl Plan<'_> {
    /// How many tasks [`Self::publish`] would write.
    pub(crate) fn writes(&self) -> usize {
        self.due.len()
    }

    /// A rough count of the input tokens of the tasks to be written.
    pub(crate) fn input_tokens(&self) -> u64 {
        self.due.iter().map(|(_, row)| row.tokens).sum()
    }

    /// The first `count` tasks to be written, each with its row's index in the table.
    pub(crate) fn preview(&self, count: usize) -> Result<Vec<(usize, Document)>, Error> {
        let due = self.due.iter().take(count);
        due.map(|(index, row)| Ok((*index, self.task(*index, row)?)))
            .collect()
    }

    /// Writes the tasks, in several commits if needed. Workers can start on the first commit while
    /// the rest are made.
    pub(crate) async fn publish(&self, queue: &Queue) -> Result<Vec<Problem>, Error> {
        let (by, mut written, mut first) = (queue.user().await, 0, None);
        let mut rows = self.next_commit(written)?;
        while !rows.tasks.is_empty() {
            let by = by.clone();
            written += rows.tasks.len();
            // The next rows are rendered while the writer pushes these.
            let (receipt, next) = tokio::join!(
                biased;
                queue.submit(Operation::Rows { rows, by }),
                async { self.next_commit(written) }
            );
            first = first.or(receipt?.tasks.into_iter().next());
            rows = next?;
        }
        // The rows share a template, so checking the first is enough.
        Ok(problems_of(queue, &first))
    }

    fn task(&self, index: usize, row: &Planned) -> Result<Document, Error> {
        self.row_template
            .task(index, &row.id, row.position)
            .map_err(Error::invalid)
    }

    fn next_commit(&self, written: usize) -> Result<Rows, Error> {
        let mut rows = Rows {
            redo: self.redo,
            ..Rows::default()
        };
        let mut bytes = 0;
        let most = written.clamp(FIRST_COMMIT_ROWS, MOST_COMMIT_ROWS);
        for (index, row) in self.due[written..].iter().take(most) {
            let task = self.task(*index, row)?;
            let file = self.row_template.table.rows[*index].attachment.clone();
            bytes += task.size_bytes() + file.as_ref().map_or(0, |(_, text)| text.len() as u64);
            rows.tasks.push(task);
            rows.files.extend(file);
            if bytes >= COMMIT_BYTES {
                break;
            }
        }
        Ok(rows)
    }
}
