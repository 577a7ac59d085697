//! Plans how a table is added to a group: which rows are new, and at what position each row belongs.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::format::each::{self, Origin, RowTemplate};
use crate::format::path::{self, QueuePath};
use crate::format::table::{Cell, Table};
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::rules::Refusal;
use crate::rules::snapshot::Snapshot;

/// A longer group name would leave no room for the rest of its tasks' ids.
const GROUP_BYTES: usize = 100;
/// The most that all the tasks of one table may take. A template can make them far larger than the table.
const ALL_TASKS_BYTES: u64 = 4 * limits::TABLE_BYTES;

#[derive(Debug)]
pub(crate) struct Plan {
    /// The table's rows, up to the limit that was asked for.
    pub(crate) rows: Vec<Planned>,
    /// The ids of the group's rows that came from a file of this name, and are no longer in it.
    pub(crate) gone: Vec<String>,
    /// The fields, such as `budget`, in which [present](Standing::Present) rows differ from the row template.
    pub(crate) unlike: BTreeSet<String>,
}

#[derive(Debug)]
pub(crate) struct Planned {
    pub(crate) id: String,
    pub(crate) position: f64,
    pub(crate) standing: Standing,
    /// A rough count of the tokens that the row's task would send to a model.
    pub(crate) tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    New,
    Present,
    /// The row's existing task has a different `spec` from the one that the template gives.
    Changed,
}

/// The rows of a group that are already in the queue.
#[derive(Default)]
struct Members {
    /// By index in the table: the row's position, its `spec` and its [unlike](RowTemplate::unlike) fields.
    known: HashMap<usize, (f64, String, Vec<String>)>,
    /// The group's rows that aren't in the table, with their ids.
    others: Vec<(String, Origin)>,
    positions: Vec<f64>,
}

/// Builds and checks every row's task, even past `limit`, so that a trial of a few rows validates the rest.
pub(crate) fn plan(
    snapshot: &Snapshot,
    group: &str,
    row_template: &RowTemplate<'_>,
    limit: usize,
) -> Result<Plan, Refusal> {
    if group.is_empty() || group.len() > GROUP_BYTES {
        return Err(Refusal::new(format!(
            "a group's name takes 1 to {GROUP_BYTES} bytes"
        )));
    }
    if snapshot.flows.named(group).is_some() {
        return Err(Refusal::new(format!(
            "{group} is a run of a flow; choose another --group"
        )));
    }
    let (table, ids) = (row_template.table, each::ids(group, row_template.table));
    let members = Members::of(snapshot, group, &ids, row_template);
    let mut unlike = BTreeSet::new();
    members.refuse_other_columns(table)?;
    let (mut rows, mut outputs, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, (id, position)) in ids
        .into_iter()
        .zip(members.positions_for(table.rows.len()))
        .enumerate()
    {
        let row = &table.rows[index];
        let refuse = |why: &str| {
            Refusal::new(match row.attachment {
                Some(_) => format!("{}: {why}", row.cell(0).text()),
                None => format!("row {}: {why}", row.number),
            })
        };
        let document = row_template
            .task(index, &id, position)
            .map_err(|why| refuse(&why))?;
        bytes += document.size_bytes();
        if document.size_bytes() > limits::TASK_BYTES {
            return Err(refuse(&limits::too_large("its task", limits::TASK_BYTES)));
        } else if bytes > ALL_TASKS_BYTES {
            return Err(Refusal::new(limits::too_large(
                "the sum of the rows' tasks",
                ALL_TASKS_BYTES,
            )));
        }
        let task = Task::parse("tasks/row.json", &document.to_bytes())
            .map_err(|flaw| refuse(&flaw.cause))?;
        if let Some(mistake) = task.holds.first() {
            return Err(refuse(&mistake.cause));
        }
        if task.input_key.is_none() {
            return Err(refuse(
                "its prompt comes out empty; fill the cell in, or put some words in the template",
            ));
        }
        let standing = match members.known.get(&index) {
            None => Standing::New,
            Some((_, spec, fields)) if *spec == task.spec => {
                unlike.extend(fields.iter().cloned());
                Standing::Present
            }
            Some(_) => Standing::Changed,
        };
        let attached = row.attachment.iter().map(|(_, bytes)| rough_tokens(bytes));
        let schema = task
            .schema()
            .map_or(0, |schema| rough_tokens(schema.get().as_bytes()));
        let tokens = rough_tokens(task.input().as_bytes()) + schema + attached.sum::<u64>();
        rows.push(Planned {
            id,
            position,
            standing,
            tokens,
        });
        outputs.extend(task.outputs);
    }
    refuse_shared_outputs(outputs.iter())?;
    rows.truncate(limit);
    let mut gone = members.others;
    gone.retain(|(_, origin)| origin.source == row_template.source);
    gone.sort_by(|a, b| a.1.position.total_cmp(&b.1.position));
    Ok(Plan {
        rows,
        gone: gone.into_iter().map(|(id, _)| id).collect(),
        unlike,
    })
}

/// Tasks with the same output file would overwrite each other's paid work.
pub(super) fn refuse_shared_outputs<'a>(
    outputs: impl Iterator<Item = &'a QueuePath> + Clone,
) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    match outputs.clone().find(|output| !seen.insert(output.as_str())) {
        Some(output) => Err(Refusal::new(format!(
            "several rows would write {output}; put {{{{ row_number }}}} in the path"
        ))),
        None => path::check_distinct(outputs).map_err(Refusal::new),
    }
}

/// Counts one token for every four ASCII characters, and one for each other character.
fn rough_tokens(text: &[u8]) -> u64 {
    let quarters = text.iter().map(|byte| match byte {
        0..0x80 => 1,
        0x80..0xc0 => 0,
        _ => 4,
    });
    quarters.sum::<u64>().div_ceil(4)
}

impl Members {
    fn of(
        snapshot: &Snapshot,
        group: &str,
        ids: &[String],
        row_template: &RowTemplate<'_>,
    ) -> Self {
        let indexes: HashMap<_, _> = ids.iter().zip(0..).collect();
        let mut members = Self::default();
        for task in snapshot.members(group) {
            let Some(origin) = Origin::of(&task) else {
                continue;
            };
            members.positions.push(origin.position);
            match indexes.get(&task.id) {
                Some(index) => drop(members.known.insert(
                    *index,
                    (
                        origin.position,
                        task.spec.clone(),
                        row_template.unlike(&task),
                    ),
                )),
                None => members.others.push((task.id.clone(), origin)),
            }
        }
        members.positions.sort_by(f64::total_cmp);
        members
    }

    /// A new row goes right after the known row above it, or else right before the known row below
    /// it. If no row is known, the table goes after all the group's rows.
    fn positions_for(&self, rows: usize) -> Vec<f64> {
        let (all, mut placed) = (&self.positions, Vec::<f64>::new());
        while placed.len() < rows {
            if let Some((position, ..)) = self.known.get(&placed.len()) {
                placed.push(*position);
                continue;
            }
            let count = (placed.len()..rows)
                .take_while(|index| !self.known.contains_key(index))
                .count();
            let (low, high) = match (placed.last(), self.known.get(&count)) {
                (Some(&above), _) => (
                    above,
                    all.get(all.partition_point(|it| *it <= above)).copied(),
                ),
                (None, Some(&(below, ..))) => {
                    let before = all[..all.partition_point(|it| *it < below)].last();
                    (
                        before.copied().unwrap_or(below - count as f64 - 1.0),
                        Some(below),
                    )
                }
                (None, None) => (all.last().copied().unwrap_or(0.0), None),
            };
            let step = high.map_or(1.0, |high| (high - low) / (count + 1) as f64);
            placed.extend((1..=count).map(|nth| low + step * nth as f64));
        }
        placed
    }

    /// Adding, dropping or renaming a column changes every id, and every row would be paid for again.
    fn refuse_other_columns(&self, table: &Table) -> Result<(), Refusal> {
        let lower = |name: &String| name.to_lowercase();
        let theirs = self
            .others
            .iter()
            .flat_map(|(_, origin)| origin.cells.keys());
        let theirs: indexmap::IndexSet<_> = theirs.map(lower).collect();
        let ours: indexmap::IndexSet<_> = table.columns.iter().map(lower).collect();
        if theirs.is_empty() || theirs == ours {
            return Ok(());
        }
        let is_shared = |(name, _): &(&str, &Cell)| {
            let name = name.to_lowercase();
            theirs.contains(&name) && ours.contains(&name)
        };
        let earlier = self.others.iter().map(|(_, origin)| {
            let cells = origin
                .cells
                .iter()
                .map(|(name, cell)| (name.as_str(), cell));
            each::fingerprint(cells.filter(is_shared))
        });
        let earlier: HashSet<_> = earlier.collect();
        let mut new =
            (table.rows.iter().enumerate()).filter(|(index, _)| !self.known.contains_key(index));
        match new.find(|(_, row)| {
            earlier.contains(&each::fingerprint(table.cells(row).filter(is_shared)))
        }) {
            Some((_, row)) => Err(Refusal::new(format!(
                "the group's rows have other columns ({}), so row {} would be paid for a second time; give the file those columns, or choose another --group",
                text::abridge(&Vec::from_iter(theirs.iter().cloned()).join(", "), 500),
                row.number
            ))),
            None => Ok(()),
        }
    }
}
