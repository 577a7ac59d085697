//! Publishes a task for each row of a table, for each document, or for each row of another group.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexSet;

use super::estimate::{self, Estimate};
use super::{Problem, problems_of};
use crate::format::document::Document;
use crate::format::each::source::{RowSource, SourceKind};
use crate::format::each::{Origin, RowTemplate};
use crate::format::flow::{USUAL_TYPE, Values};
use crate::format::record::State;
use crate::format::table::{Cell, Row, Table};
use crate::format::{fields, text};
use crate::queue::{Error, Queue};
use crate::rules::Operation;
pub(crate) use crate::rules::features::each::plan::Options;
use crate::rules::features::each::plan::{self, Planned, Standing};
use crate::rules::features::each::{Rows, corrections, passes};

/// The most rows in each of the first commits. Every commit rewrites the whole tasks folder, so
/// later commits take more rows.
const FIRST_COMMIT_ROWS: usize = 2_500;
/// The most rows in any commit. Building a commit holds several copies of it in memory.
const MOST_COMMIT_ROWS: usize = 5_000;
const COMMIT_BYTES: u64 = 16 << 20;
/// The prompt of a later pass is tried on this many of the rows that have their answers.
const TRIED_ROWS: usize = 20;

/// What publishing the rows would do.
pub(crate) struct Plan<'a> {
    group: &'a str,
    pub(super) row_template: &'a RowTemplate<'a>,
    redo: bool,
    /// The rows within the limit.
    pub(super) rows: Vec<Planned>,
    /// The indexes of the rows whose tasks are to be written.
    pub(super) due: Vec<usize>,
    /// The rows whose tasks stay, with another `row`.
    amended: Vec<(String, Origin)>,
    pub(crate) counts: Counts,
    /// The fields, such as `budget`, in which the group's existing rows differ from the template.
    pub(crate) unlike: BTreeSet<String>,
    /// The source of each row that stays because it is another source's.
    pub(crate) strangers: Vec<String>,
    /// The dropped rows that a person had corrected, and whose answer no new row takes over.
    pub(crate) lost_corrections: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub(crate) struct Counts {
    pub(crate) added: usize,
    pub(crate) redone: usize,
    /// Rows that had been dropped, and are in the source again.
    pub(crate) returned: usize,
    pub(crate) present: usize,
    pub(crate) dropped: usize,
    /// Of the present rows, those that were added with another template, schema or type.
    #[serde(skip)]
    pub(crate) outdated: usize,
    /// Of the added and returned rows, those that take over a person's answer.
    #[serde(skip)]
    pub(crate) corrected: usize,
    /// Of the added, returned and redone rows, those that stay skipped.
    #[serde(skip)]
    pub(crate) skipped: usize,
}

/// A later pass that was brought in line with the rows that it goes over.
pub(crate) struct Followed {
    pub(crate) group: String,
    pub(crate) counts: Counts,
    pub(crate) estimate: Estimate,
    pub(crate) lost_corrections: Vec<String>,
}

/// Adds the group, and the default type if needed, to the fields from which every row's task is made.
pub(crate) fn template(mut fields: Document, group: &str) -> Document {
    fields.set("group", group);
    if fields.get("type").or(fields.get("agent")).is_none() {
        fields.set("type", USUAL_TYPE);
    }
    fields
}

/// The rows of the group `earlier`, as the source of a later pass whose tasks have `fields`.
pub(crate) async fn of_group(
    queue: &Queue,
    earlier: &str,
    fields: &Document,
    is_trial: bool,
) -> Result<(Table, RowSource), Error> {
    let (snapshot, input) = (
        queue.snapshot(),
        fields.get("input").map(fields::text_or_json),
    );
    let mut tasks = Vec::from_iter(snapshot.members(earlier));
    queue.check_archive()?;
    let has_rows = tasks.iter().any(|task| task.row.is_some());
    tasks.retain(|task| task.row.is_some() || (!has_rows && task.member_of().is_some()));
    if tasks.is_empty() {
        return Err(snapshot.unknown_group(earlier).into());
    }
    tasks.sort_by(|a, b| a.cmp_in_group(b));
    let (mut columns, mut rows, mut places) = (IndexSet::new(), Vec::new(), Vec::new());
    let (mut shapes, mut tried) = (HashSet::new(), 0);
    for (number, task) in (1..).zip(&tasks) {
        let row = queue.row_after(&snapshot, task).await?;
        let names = Vec::from_iter(row.cells().into_iter().map(|(name, _)| name));
        let checked = match &input {
            Some(input) if task.has_answer() && tried < TRIED_ROWS => {
                tried += 1;
                row.fill(input, &Default::default()).map(drop)
            }
            Some(input) if shapes.insert(names) => row.check(input),
            _ => Ok(()),
        };
        let refuse = |why| format!("row {number}: the template for `input`: {why}");
        checked.map_err(|why| Error::invalid(refuse(why)))?;
        let mut cells = Vec::new();
        for (name, cell) in row.own {
            let (at, _) = columns.insert_full(name);
            cells.resize(cells.len().max(at + 1), Cell::Null);
            cells[at] = cell;
        }
        rows.push(Row {
            number,
            cells,
            attachment: None,
        });
        let position = task.row.map_or(number as f64, |row| row.position);
        places.push((task.id.clone(), position));
    }
    let table = Table {
        columns: columns.into_iter().collect(),
        rows,
        ..Table::default()
    };
    let source = RowSource {
        name: earlier.to_owned(),
        kind: SourceKind::Pass {
            earlier: places,
            is_trial,
        },
    };
    Ok((table, source))
}

/// The names of the passes that take the new rows of `group`, and so on down the passes.
pub(crate) fn later_passes(queue: &Queue, group: &str) -> IndexSet<String> {
    let (mut groups, mut done) = (IndexSet::from([group.to_owned()]), 0);
    while let Some(earlier) = groups.get_index(done) {
        let passes = passes::over(&queue.snapshot(), earlier).into_iter();
        groups.extend(passes.filter(|pass| !pass.is_trial).map(|pass| pass.group));
        done += 1;
    }
    groups.split_off(1)
}

/// Gives each later pass over `group` the rows that the group now has, and so on down the passes.
pub(crate) async fn follow(queue: &Queue, group: &str) -> Result<Vec<Followed>, Error> {
    let (mut groups, mut followed) = (IndexSet::from([group.to_owned()]), Vec::new());
    let mut done = 0;
    while let Some(earlier) = groups.get_index(done).cloned() {
        for pass in passes::over(&queue.snapshot(), &earlier) {
            let about = |why: &dyn ToString| {
                Error::invalid(format!(
                    "the later pass {}: {}",
                    pass.group,
                    why.to_string()
                ))
            };
            let read = of_group(queue, &earlier, &pass.fields, pass.is_trial).await;
            let (table, source) = read.map_err(|why| about(&why))?;
            let row_template = RowTemplate::new(&table, &source, &pass.fields, &Values::new());
            let row_template = row_template.map_err(|why| about(&why))?;
            let planned = draft(queue, &pass.group, &row_template, Options::default());
            let mut plan = planned.map_err(|why| about(&why))?;
            if pass.is_trial {
                (plan.due, plan.counts.added) = (Vec::new(), 0);
            }
            let estimate = estimate::of(queue, &plan, None).await?;
            plan.publish(queue).await?;
            groups.insert(pass.group.clone());
            followed.push(Followed {
                group: pass.group.clone(),
                counts: plan.counts,
                estimate,
                lost_corrections: plan.lost_corrections,
            });
        }
        done += 1;
    }
    Ok(followed)
}

/// Makes and checks every row's task, and changes nothing.
pub(crate) fn plan<'a>(
    queue: &Queue,
    group: &'a str,
    row_template: &'a RowTemplate<'a>,
    options: Options,
) -> Result<Plan<'a>, Error> {
    let plan = draft(queue, group, row_template, options)?;
    // A few rows may have been edited one by one. If all differ, the question itself has changed.
    let (outdated, kept) = (
        plan.counts.outdated,
        plan.counts.present + plan.counts.returned,
    );
    if outdated > 0 && outdated == kept && !options.append {
        return Err(Error::invalid(format!(
            "the group {group} has {} with another template, schema, type or output, so its table would hold the \
             old answers; --redo starts them over, another --group keeps both, and --append leaves them as they are",
            text::count(outdated, "row")
        )));
    }
    Ok(plan)
}

fn draft<'a>(
    queue: &Queue,
    group: &'a str,
    row_template: &'a RowTemplate<'a>,
    options: Options,
) -> Result<Plan<'a>, Error> {
    if row_template.source.is_pass() && row_template.source.name == group {
        return Err(Error::invalid("a later pass needs a --group of its own"));
    }
    let mut planned = plan::plan(&queue.snapshot(), group, row_template, options)?;
    queue.check_archive()?;
    let (mut counts, mut due, mut amended) = (Counts::default(), Vec::new(), Vec::new());
    for (index, row) in planned.rows.iter_mut().enumerate() {
        counts.corrected += usize::from(row.inherited_state() == Some(State::Completed));
        let is_changed = row.standing == Standing::Changed;
        let is_due = row.standing == Standing::New || (is_changed && options.redo);
        let is_skipped = row.inherited_state() == Some(State::Skipped);
        counts.skipped += usize::from(is_skipped && (is_due || row.returns));
        if is_due {
            *if is_changed {
                &mut counts.redone
            } else {
                &mut counts.added
            } += 1;
            due.push(index);
            continue;
        }
        *if row.returns {
            &mut counts.returned
        } else {
            &mut counts.present
        } += 1;
        counts.outdated += usize::from(is_changed);
        amended.extend(row.amended.take().map(|origin| (row.id.clone(), *origin)));
    }
    let is_dropped = |(_, origin): &&(String, Origin)| origin.dropped_from.is_some();
    counts.dropped = planned.gone.iter().filter(is_dropped).count();
    // Dropped first, so that a worker spends nothing more on them.
    planned.gone.extend(amended);
    Ok(Plan {
        group,
        row_template,
        redo: options.redo,
        rows: planned.rows,
        due,
        amended: planned.gone,
        counts,
        unlike: planned.unlike,
        strangers: planned.strangers,
        lost_corrections: planned.lost_corrections,
    })
}

impl Plan<'_> {
    /// The rows of the later pass `group` that a person has corrected, and that would be dropped.
    pub(crate) fn corrections_at_risk(&self, queue: &Queue, group: &str) -> Vec<String> {
        let dropped = self.amended.iter().filter(|it| it.1.dropped_from.is_some());
        let dropped = HashSet::from_iter(dropped.map(|(id, _)| id.as_str()));
        corrections::at_risk(&queue.snapshot(), group, &dropped)
    }

    /// The indexes of the rows that will have to be run.
    pub(super) fn to_run(&self) -> Vec<usize> {
        let runs =
            |index: &usize| self.rows[*index].will_run(self.due.binary_search(index).is_ok());
        (0..self.rows.len()).filter(runs).collect()
    }

    /// The first `count` tasks to be written and not skipped, each with its row's index in the table.
    pub(crate) fn preview(&self, count: usize) -> Result<Vec<(usize, Document)>, Error> {
        let is_shown =
            |index: &&usize| self.rows[**index].inherited_state() != Some(State::Skipped);
        let due = self.due.iter().filter(is_shown).take(count);
        due.map(|index| Ok((*index, self.task(*index)?))).collect()
    }

    /// Writes the tasks, in several commits if needed. Workers can start on the first commit while
    /// the rest are made.
    pub(crate) async fn publish(&self, queue: &Queue) -> Result<Vec<Problem>, Error> {
        let (by, mut first) = (queue.user().await, None);
        let (mut written, mut amended) = (0, 0);
        let mut rows = self.next_commit(written, amended)?;
        while !rows.tasks.is_empty() || !rows.amended.is_empty() {
            let (by, has_tasks) = (by.clone(), !rows.tasks.is_empty());
            (written, amended) = (written + rows.tasks.len(), amended + rows.amended.len());
            // The next rows are rendered while the writer pushes these.
            let (receipt, next) = tokio::join!(
                biased;
                queue.submit(Operation::Rows { rows, by }),
                async { self.next_commit(written, amended) }
            );
            first = first.or(receipt?.tasks.into_iter().next().filter(|_| has_tasks));
            rows = next?;
        }
        // The rows share a template, so checking the first is enough.
        Ok(problems_of(queue, &first))
    }

    pub(super) fn task(&self, index: usize) -> Result<Document, Error> {
        let row = &self.rows[index];
        let fresh = || self.row_template.origin(index, row.position);
        let origin = row.amended.as_deref().cloned().unwrap_or_else(fresh);
        let task = self.row_template.task(index, &row.id, &origin);
        let mut task = task.map_err(Error::invalid)?;
        for (key, value) in row.inherited.iter().flat_map(|it| it.entries()) {
            task.set(key, value);
        }
        Ok(task)
    }

    fn next_commit(&self, written: usize, amended: usize) -> Result<Rows, Error> {
        let mut rows = Rows {
            redo: self.redo,
            group: self.group.to_owned(),
            amended: Vec::from_iter(
                self.amended[amended..]
                    .iter()
                    .take(MOST_COMMIT_ROWS)
                    .cloned(),
            ),
            corrected: (self.rows.iter().filter(|row| row.returns))
                .filter_map(|row| Some((row.id.clone(), *row.inherited.clone()?)))
                .collect(),
            when: self.row_template.condition().map(ToOwned::to_owned),
            ..Rows::default()
        };
        let mut bytes = 0;
        let most = written.clamp(FIRST_COMMIT_ROWS, MOST_COMMIT_ROWS);
        for index in self.due[written..].iter().take(most) {
            let task = self.task(*index)?;
            let file = self.row_template.table.rows[*index].attachment.as_ref();
            bytes += task.size_bytes() + file.map_or(0, |it| it.bytes.len() as u64);
            rows.tasks.push(task);
            rows.files
                .extend(file.map(|it| (it.stored.clone(), it.bytes.clone())));
            if bytes >= COMMIT_BYTES {
                break;
            }
        }
        Ok(rows)
    }
}
