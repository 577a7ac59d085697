//! Brings in the backlog of another tool, and again what has changed there.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Explainer, Phase, Problem, Snapshot, bad_request, read, submit};
use crate::backlog::Reading;
use crate::format::ids::Random;
use crate::format::import::{self, Format};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::queue::{Error, Queue};
pub(crate) use crate::rules::features::import::Change;
use crate::rules::features::import::{Import, Imported};
use crate::rules::report::problems;
use crate::rules::{self, Operation, Outcome};

/// The fields that say which item a task is, and how far it has got.
const FROM_SOURCE: [&str; 5] = ["id", "title", "state", "status", import::KEY];

/// An import that has passed every check that needs no queue. It lands in one commit, or not at all.
pub(crate) struct Request {
    import: Arc<Import>,
    /// For each backlog, what was left out of it and its notes.
    remarks: Vec<(Vec<Named>, Vec<String>)>,
}

#[derive(Default)]
pub(crate) struct Options {
    /// Fields for every task.
    pub(crate) flags: Vec<(String, Box<RawValue>)>,
    /// Which earlier import this continues, or a name for a new one.
    pub(crate) name: Option<String>,
    /// The one tag of Task Master to import.
    pub(crate) tag: Option<String>,
    pub(crate) append: bool,
}

pub(crate) struct Reply {
    pub(crate) summaries: Vec<Summary>,
    pub(crate) problems: Vec<Problem>,
    /// The queue with the import in it.
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) now: Timestamp,
    /// The unfinished tasks of all the backlogs.
    open: Vec<Arc<Task>>,
}

/// What became of one backlog.
#[derive(Serialize)]
pub(crate) struct Summary {
    pub(crate) backlog: String,
    pub(crate) format: Format,
    pub(crate) file: String,
    pub(crate) scope: Option<String>,
    /// The fields that every task is given, by this command or by an earlier one.
    pub(crate) flags: Map<String, Value>,
    pub(crate) counts: Counts,
    /// The ids of the tasks, by what the import did to them.
    pub(crate) changes: BTreeMap<Change, Vec<String>>,
    pub(crate) held: Vec<Named>,
    /// The tasks that differ from their items, and stay as they are.
    pub(crate) kept: Vec<Named>,
    pub(crate) left_out: Vec<Named>,
    pub(crate) notes: Vec<String>,
}

/// Where the items' tasks stand after the import. Each is counted once.
#[derive(Default, Serialize)]
pub(crate) struct Counts {
    pub(crate) items: usize,
    pub(crate) ready: usize,
    pub(crate) blocked: usize,
    pub(crate) held: usize,
    /// Those that wait for their children.
    pub(crate) containers: usize,
    /// Running, or waiting for a verdict.
    pub(crate) under_way: usize,
    pub(crate) failed: usize,
    pub(crate) finished: usize,
}

#[derive(Serialize)]
pub(crate) struct Named {
    pub(crate) name: String,
    pub(crate) why: String,
}

impl Request {
    pub(crate) fn new(mut readings: Vec<Reading>, options: Options) -> Result<Self, Error> {
        let is_reserved =
            |key: &&String| FROM_SOURCE.contains(&key.as_str()) || table::has(key, Trait::ByWorker);
        if let Some(key) = options.flags.iter().map(|(key, _)| key).find(is_reserved) {
            return Err(bad_request(format!(
                "`{key}` can't be set for every item of a backlog"
            )));
        }
        if let Some(tag) = &options.tag {
            readings.retain(|it| it.backlog.format == Format::TaskMaster);
            let tags = Vec::from_iter(readings.iter().filter_map(|it| it.backlog.scope.clone()));
            readings.retain(|it| it.backlog.scope.as_ref() == Some(tag));
            if readings.is_empty() {
                return Err(bad_request(match tags.is_empty() {
                    true => "--tag is for a file of Task Master".to_owned(),
                    false => format!("the file has no tag \"{tag}\", only {}", tags.join(", ")),
                }));
            }
        }
        if let Some(name) = &options.name {
            if import::slug(name) != *name {
                return Err(bad_request(format!(
                    "a backlog's name goes into ids, so write it as {}",
                    import::slug(name)
                )));
            }
            if readings.len() > 1 {
                return Err(bad_request(format!(
                    "--name is for one backlog, and this has {}; give one file, or one --tag",
                    readings.len()
                )));
            }
        }
        let (mut backlogs, mut remarks) = (Vec::new(), Vec::new());
        for reading in readings {
            backlogs.push(reading.backlog);
            remarks.push((named(reading.left_out), reading.notes));
        }
        let import = Arc::new(Import {
            backlogs,
            flags: options.flags,
            name: options.name,
            append: options.append,
        });
        Ok(Self { import, remarks })
    }

    fn operation(&self, by: String) -> Operation {
        let import = self.import.clone();
        Operation::Import { import, by }
    }

    fn reply(self, outcome: Outcome, snapshot: Arc<Snapshot>, now: Timestamp) -> Reply {
        let explainer = Explainer::new(&snapshot, now);
        let (mut summaries, mut open) = (Vec::new(), Vec::new());
        let backlogs = self.import.backlogs.iter().zip(self.remarks);
        for (imported, (backlog, (left_out, notes))) in outcome.imported.into_iter().zip(backlogs) {
            let Imported {
                name,
                flags,
                changes,
                gone,
                kept,
            } = imported;
            let mut summary = Summary {
                backlog: name,
                format: backlog.format,
                file: backlog.file.clone(),
                scope: backlog.scope.clone(),
                flags,
                counts: Counts::default(),
                changes: BTreeMap::new(),
                held: Vec::new(),
                kept: named(kept),
                left_out,
                notes,
            };
            for (id, change) in changes {
                if let Some(task) = snapshot.dependency(&id) {
                    let (phase, why) = explainer.task(task);
                    summary.counts.count(task, phase);
                    summary.name_if_held(task, phase, why);
                    open.extend((!task.state.is_finished()).then(|| task.clone()));
                }
                summary.changes.entry(change).or_default().push(id);
            }
            for task in gone.iter().filter_map(|id| snapshot.dependency(id)) {
                let (phase, why) = explainer.task(task);
                summary.name_if_held(task, phase, why);
            }
            summaries.push(summary);
        }
        // The summary has named what is held.
        let is_free = |task: &&Arc<Task>| explainer.task(task).0 != Phase::Held;
        let problems = problems::of_written(&snapshot, outcome.tasks.iter().filter(is_free), now);
        Reply {
            summaries,
            problems,
            snapshot,
            now,
            open,
        }
    }
}

pub(crate) async fn import(queue: &Queue, request: Request) -> Result<Reply, Error> {
    // An item whose archived task can't be read would be taken for a new one, and done again.
    queue.snapshot().scan(|_| false).count();
    queue.check_archive()?;
    let outcome = submit(queue, |by| request.operation(by)).await?;
    Ok(request.reply(outcome, queue.snapshot(), queue.clock().calendar()))
}

/// What [`import`] would do, to `queue` or else to an empty one.
pub(crate) fn rehearse(queue: Option<&Queue>, request: Request) -> Result<Reply, Error> {
    let snapshot = queue.map(Queue::snapshot).unwrap_or_default();
    let now = queue.map_or_else(Timestamp::now, |queue| queue.clock().calendar());
    let operation = request.operation(String::new());
    let decision = rules::decide(&snapshot, &operation, now, &mut Random::seeded(0))?;
    Ok(request.reply(decision.outcome, Arc::new(decision.snapshot), now))
}

impl Reply {
    /// The unfinished tasks, each with its phase in the graph.
    pub(crate) fn graph(&self) -> Vec<(usize, Arc<Task>)> {
        read::phases(&self.snapshot, &self.open)
    }
}

impl Summary {
    /// A task that is deferred until some time needs nobody, but its owner should know.
    fn name_if_held(&mut self, task: &Task, phase: Phase, why: Option<String>) {
        let why = match (phase, task.hold_at_source()) {
            (Phase::Held, Some(why)) => Some(why.to_owned()),
            (Phase::Held, None) => why,
            (Phase::Blocked, _) => why.filter(|why| why.starts_with("not before")),
            _ => None,
        };
        let name = task.id.clone();
        self.held.extend(why.map(|why| Named { name, why }));
    }
}

impl Counts {
    fn count(&mut self, task: &Task, phase: Phase) {
        self.items += 1;
        *match phase {
            Phase::Held | Phase::Stale => &mut self.held,
            Phase::Stored(State::Failed) => &mut self.failed,
            _ if task.state.is_finished() => &mut self.finished,
            _ if task.is_container() => &mut self.containers,
            Phase::Ready => &mut self.ready,
            Phase::Blocked => &mut self.blocked,
            // Its start waits for a person's approval.
            _ if task.state == State::Pending => &mut self.held,
            _ => &mut self.under_way,
        } += 1;
    }
}

fn named(pairs: Vec<(String, String)>) -> Vec<Named> {
    Vec::from_iter(pairs.into_iter().map(|(name, why)| Named { name, why }))
}
