//! Everything in a queue that needs a person's attention.

mod local;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::format::builtin::Builtin;
use crate::format::document::ParseError;
use crate::format::each::fan::Fan;
use crate::format::record::State;
use crate::format::settings::FORMAT_VERSION;
use crate::format::task::{CORRECTION, Task};
use crate::format::{path, schema, text};
use crate::rules::features::{agenda, flows, memory, roles};
use crate::rules::graph;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::policy::budget::Shortfall;
use crate::rules::policy::upgrade;
use crate::rules::snapshot::{Lane, Snapshot};
pub(crate) use local::of_local_file;

/// How many pairs of tasks that share an output are traced through the graph.
const TRACED_OUTPUTS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Problem {
    pub(crate) severity: Severity,
    pub(crate) file: String,
    pub(crate) line: Option<usize>,
    pub(crate) column: Option<usize>,
    pub(crate) message: String,
    /// Whether all that is missing is a worker, which may be about to register.
    #[serde(skip)]
    pub(crate) is_unstaffed: bool,
    /// Whether it comes from how work has gone, such as a failure, and not from a mistake in a file.
    #[serde(skip)]
    pub(crate) is_from_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    /// Something can't run.
    Error,
    /// It runs, but perhaps not as its author meant.
    Warning,
}

impl Problem {
    pub(crate) fn new(severity: Severity, file: &str, flaw: &ParseError) -> Self {
        Self {
            severity,
            file: file.to_owned(),
            line: flaw.place.map(|place| place.line),
            column: flaw.place.map(|place| place.column),
            message: flaw.cause.clone(),
            is_unstaffed: false,
            is_from_work: false,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let (Some(line), Some(column)) = (self.line, self.column) {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// The problems in one task's file by itself, reported under the name `file`.
pub(crate) fn of_file(file: &str, task: &Task) -> Vec<Problem> {
    let mut found = Vec::new();
    if !task.state.is_finished() {
        found.extend(
            task.holds
                .iter()
                .map(|flaw| Problem::new(Severity::Error, file, flaw)),
        );
        found.extend(
            task.warnings
                .iter()
                .map(|flaw| Problem::new(Severity::Warning, file, flaw)),
        );
    }
    if let Some(why) = task.why_stale().filter(|_| !task.is_dropped()) {
        let cause = format!("stale: it {why}; `retry` it");
        found.push(Problem {
            is_from_work: task.is_outdated(),
            ..Problem::new(Severity::Error, file, &ParseError::new(cause))
        });
    }
    let is_corrected = task.is_changed_by_hand() || task.document.has_key(CORRECTION);
    if task.has_answer()
        && is_corrected
        && !task.document.has_key("result_file")
        && let Some((schema, result)) = task.schema().zip(task.document.get("result"))
        && let Err(why) = schema::validate(schema, result.get())
    {
        let cause = format!("since it was edited, {why}");
        found.push(Problem::new(Severity::Error, file, &ParseError::new(cause)));
    }
    found
}

/// The queue's problems that concern freshly written tasks, each message once.
pub(crate) fn of_written<'a>(
    snapshot: &Snapshot,
    written: impl IntoIterator<Item = &'a Arc<Task>>,
    now: Timestamp,
) -> Vec<Problem> {
    let files: HashSet<_> = written.into_iter().map(|task| &task.file).collect();
    let (mut found, mut seen) = (with_tasks(snapshot, now, Vec::new()), HashSet::new());
    found.retain(|problem| files.contains(&problem.file) && seen.insert(problem.message.clone()));
    found
}

/// The queue's problems: errors first, then by file.
pub(crate) fn of_queue(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    let features = [
        roles::problems(snapshot),
        flows::problems(snapshot),
        memory::problems(snapshot),
        agenda::problems(snapshot, now),
    ];
    with_tasks(snapshot, now, features.concat())
}

/// [`of_queue`], and the problems that show only when every template and schema is evaluated.
pub(crate) fn of_queue_in_depth(snapshot: &Snapshot, now: Timestamp) -> Vec<Problem> {
    let mut found = of_queue(snapshot, now);
    let known = HashSet::<(String, String)>::from_iter(
        found.iter().map(|it| (it.file.clone(), it.message.clone())),
    );
    let schemas = snapshot
        .unfinished()
        .filter_map(|task| of_schemas(&task.file, task));
    let more = flows::rehearsal_problems(snapshot).chain(schemas);
    found.extend(more.filter(|it| !known.contains(&(it.file.clone(), it.message.clone()))));
    found.sort();
    found
}

/// The mistake in a task's schemas that only evaluating them shows, if there is one.
fn of_schemas(file: &str, task: &Task) -> Option<Problem> {
    let is_due = task.holds.is_empty() && !task.state.is_finished();
    let cause = is_due.then(|| task.check_in_depth().err())??;
    Some(Problem::new(Severity::Error, file, &ParseError::new(cause)))
}

/// Adds the problems of the tasks, and of the files that govern them, to `found`.
fn with_tasks(snapshot: &Snapshot, now: Timestamp, mut found: Vec<Problem>) -> Vec<Problem> {
    let error =
        |file: &str, cause: String| Problem::new(Severity::Error, file, &ParseError::new(cause));
    let warning =
        |file: &str, cause: String| Problem::new(Severity::Warning, file, &ParseError::new(cause));
    let controls = [
        (path::REGISTRY, snapshot.registry_flaw()),
        (path::SETTINGS, snapshot.settings().hold.as_ref()),
    ];
    let unreadable = controls
        .into_iter()
        .filter_map(|(file, flaw)| Some((file, flaw?)))
        .chain(snapshot.unreadable());
    found.extend(unreadable.map(|(file, flaw)| Problem::new(Severity::Error, file, flaw)));

    found.extend(snapshot.ledgers().filter_map(|(day, ledger)| {
        Some(Problem::new(
            Severity::Error,
            &crate::format::ledger::file(day),
            ledger.err()?,
        ))
    }));

    found.extend(upgrade::due(snapshot).map(|file| {
        let cure = upgrade::obstacle(snapshot)
            .unwrap_or_else(|| "the next worker of this version raises it".to_owned());
        let cause = format!(
            "it needs format version {FORMAT_VERSION}, and older workers would get it wrong until the queue has that; {cure}"
        );
        warning(file, cause)
    }));

    found.extend(misspelt_limits(snapshot).map(|cause| warning(path::SETTINGS, cause)));
    let mut by_id = BTreeMap::<&str, Vec<&str>>::new();
    for task in snapshot.loaded().filter(|task| !task.is_archived()) {
        found.extend(of_file(&task.file, task));
        by_id.entry(&task.id).or_default().push(&task.file);
        found.extend(unstaffed_review(snapshot, task));
        if task.state != State::Pending
            || task.hold().is_some()
            || snapshot.settings().hold.is_some()
        {
            continue;
        }
        if let Some(Obstacle::Held(why)) = readiness::obstacle(snapshot, task, now) {
            let is_known =
                |name: &String| snapshot.dependency(name).is_some() || snapshot.means_group(name);
            let has_ended = |name: &String| readiness::awaited(snapshot, name).is_err();
            found.push(Problem {
                is_from_work: task.depends_on.iter().all(is_known)
                    && task.depends_on.iter().any(has_ended),
                ..error(&task.file, why)
            });
        } else if let Some(Shortfall::Spent(why)) = readiness::shortfall(snapshot, task, now) {
            found.push(Problem {
                is_from_work: true,
                ..error(&task.file, why)
            });
        } else if !task.is_container() && !readiness::is_staffed(snapshot, &Lane::of(task)) {
            found.push(Problem {
                is_unstaffed: true,
                ..warning(&task.file, nobody_can(snapshot, &Lane::of(task)))
            });
        }
    }
    for (id, files) in by_id {
        let shared = |file: &&str| {
            warning(
                file,
                format!(
                    "it has the id \"{id}\", as {} does; both run, but nothing can depend on that id",
                    files[0]
                ),
            )
        };
        found.extend(files.iter().skip(1).map(shared));
    }
    found.extend(
        graph::cycles(snapshot)
            .into_iter()
            .map(|cycle| error(&cycle.files[0], cycle.description)),
    );
    found.extend(
        shared_outputs(snapshot)
            .into_iter()
            .map(|(file, cause)| warning(file, cause)),
    );
    let strays = snapshot
        .paths_from("tasks/")
        .filter(|file| !path::is_task_file(file) && !file.contains("/."));
    let strays = strays.filter(|file| {
        file.to_lowercase().contains(".json")
            || path::has_extension(file, "yaml")
            || path::has_extension(file, "yml")
    });
    found.extend(strays.map(|file| {
        warning(
            file,
            "not read: a task is a file under tasks/ whose name ends in .json".to_owned(),
        )
    }));
    found.sort();
    found
}

/// A warning if nobody would take the review that `task` is going to need, or that its items are.
fn unstaffed_review(snapshot: &Snapshot, task: &Task) -> Option<Problem> {
    // Once it is open, the review is a task with problems of its own.
    if task.state.is_finished() || task.awaits_review() {
        return None;
    }
    let item = || Task::parse(&task.file, &Fan::of(task).ok()?.task.to_bytes()).ok();
    let lane = match task.is(Builtin::Each) {
        true => Lane::of_review(&item()?)?,
        false => Lane::of_review(task)?,
    };
    (!readiness::is_staffed(snapshot, &lane)).then(|| {
        let cause = format!("nobody takes its review: {}", nobody_can(snapshot, &lane));
        Problem {
            is_unstaffed: true,
            ..Problem::new(Severity::Warning, &task.file, &ParseError::new(cause))
        }
    })
}

/// A warning for each limited type that no task has, if a task or an agent has a type much like it.
fn misspelt_limits(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let limits = &snapshot.settings().limits;
    limits.types().filter_map(move |listed| {
        let known = snapshot.registry().agents.iter().flat_map(|it| &it.capabilities);
        let kinds = snapshot.loaded().filter_map(|task| task.kind.as_ref()).chain(known).map(String::as_str);
        let near = text::closest(listed, HashSet::<_>::from_iter(kinds).into_iter())?;
        limits.running(near).is_none().then(|| {
            format!("the limit on the type \"{listed}\" doesn't apply to tasks of the type \"{near}\"; correct the name if it should")
        })
    })
}

pub(crate) fn nobody_can(snapshot: &Snapshot, lane: &Lane) -> String {
    let known = snapshot
        .registry()
        .agents
        .iter()
        .flat_map(|agent| &agent.capabilities)
        .map(String::as_str);
    let near = lane
        .kind
        .as_deref()
        .and_then(|kind| text::closest(kind, known).filter(|near| *near != kind));
    let hint = near
        .map(|near| format!(" (did you mean \"{near}\"?)"))
        .unwrap_or_default();
    let agent = lane.agent.as_deref();
    if agent.is_none() && lane.kind.as_deref().is_some_and(readiness::needs_no_model) {
        return "no agent is registered, and any worker would run it; start one with `gitcrew work`".to_owned();
    }
    let can = lane
        .kind
        .as_deref()
        .map(|kind| format!(" --can {kind}"))
        .unwrap_or_default();
    let who = match (agent, &lane.kind) {
        (Some(agent), Some(kind)) => {
            format!("no registered agent \"{agent}\" has the capability \"{kind}\"")
        }
        (Some(agent), None) => format!("no agent \"{agent}\" is registered"),
        (None, kind) => format!(
            "no registered agent has the capability \"{}\"",
            kind.as_deref().unwrap_or_default()
        ),
    };
    let named = agent.map(|agent| format!(" --agent {agent}"));
    format!(
        "{who}{hint}; start one with `gitcrew work{}{can}`",
        named.unwrap_or_default()
    )
}

/// Unfinished tasks that would replace the output of a task that they don't depend on.
fn shared_outputs(snapshot: &Snapshot) -> Vec<(&str, String)> {
    let mut writers = BTreeMap::<&str, Vec<&Task>>::new();
    for task in snapshot
        .loaded()
        .filter(|task| task.state != State::Cancelled)
    {
        task.outputs
            .iter()
            .for_each(|output| writers.entry(output.as_str()).or_default().push(task));
    }
    let follows = |task: &Task, other: &Task| {
        graph::ancestors(snapshot, task).any(|ancestor| ancestor.file == other.file)
    };
    let pairs = writers
        .iter()
        .flat_map(|(output, tasks)| tasks.windows(2).map(move |pair| (output, pair[0], pair[1])));
    let mut warned = HashSet::new();
    pairs
        .filter(|(_, a, b)| !(a.state.is_finished() && b.state.is_finished()))
        .take(TRACED_OUTPUTS)
        .filter(|(_, a, b)| !follows(a, b) && !follows(b, a) && warned.insert(&b.file))
        .map(|(output, a, b)| {
            (
                b.file.as_str(),
                format!(
                    "it writes {output}, as {} does, and neither depends on the other",
                    a.id
                ),
            )
        })
        .collect()
}
