//! Runs of flows: their steps are ordinary tasks.

mod by_hand;
pub(crate) mod catalog;
pub(crate) mod life;
pub(in crate::rules) mod outdate;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::format::commit::CommitAction;
use crate::format::flow::run::{self, RunFile, RunState};
use crate::format::flow::{self, Flow};
use crate::format::task::Task;
use crate::format::{ids, limits, path, text};
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer::{self, Action, Selection};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Cause, Refusal};
pub(crate) use by_hand::Report;
pub(in crate::rules) use catalog::{of_local_file, problems, rehearsal_problems};
pub(in crate::rules) use life::{follow, settle};

/// What a person or a program does to the run with this id.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) run: String,
    pub(crate) verb: Verb,
}

/// A step is named by its own id or by its task's.
#[derive(Clone, Debug)]
pub(crate) enum Verb {
    Create {
        flow: Arc<Flow>,
        given: Vec<(String, String)>,
        start: bool,
    },
    Start,
    Advance {
        step: String,
        report: Report,
    },
    Cancel {
        step: Option<String>,
    },
    Retry {
        step: Option<String>,
        note: Option<String>,
    },
}

pub(in crate::rules) fn decide(
    draft: &mut Draft<'_>,
    request: &Request,
    by: &str,
) -> Result<(), Refusal> {
    let id = request.run.trim();
    if let Verb::Create { flow, given, .. } = &request.verb {
        create(draft, id, flow, given, by)?;
    }
    // Reconcile first, so that the request is checked against the run's real state, edits by hand included.
    let id = find(&draft.snapshot, id)?.id.clone();
    life::reconcile(draft, &id, by);
    let run = find(&draft.snapshot, &id)?;
    match &request.verb {
        Verb::Create { start: false, .. } => Ok(()),
        Verb::Create { .. } | Verb::Start => {
            allow(&run, RunState::Active)?;
            life::start(draft, &run, by)
        }
        Verb::Cancel { step: None } => {
            allow(&run, RunState::Cancelled)?;
            life::cancel(draft, &run, by)
        }
        Verb::Cancel { step: Some(step) } => {
            let task = find_step(&draft.snapshot, &run, step)?;
            steer_all(draft, &Action::Cancel, &[task], by)
        }
        Verb::Advance { step, report } => {
            let task = find_step(&draft.snapshot, &run, step)?;
            if run.state == RunState::Cancelled {
                return Err(illegal(&run, "none of its steps can be advanced"));
            }
            by_hand::advance(draft, &task, report, by)
        }
        Verb::Retry { step, note } => {
            let tasks = to_retry(&draft.snapshot, &run, step.as_deref())?;
            steer_all(draft, &Action::Retry { note: note.clone() }, &tasks, by)
        }
    }
}

pub(crate) fn find(snapshot: &Snapshot, id: &str) -> Result<Arc<RunFile>, Refusal> {
    let id = id.trim();
    match snapshot.flows.named(id) {
        Some((_, Ok(run))) => Ok(run.clone()),
        Some((file, Err(flaw))) => Err(Refusal::new(format!("{file} can't be read: {flaw}"))),
        None => {
            let known = snapshot.flows.runs().map(|run| run.id.as_str());
            let hint = text::closest(id, known).map_or_else(
                || "`gitcrew flow list` shows the runs".to_owned(),
                |near| format!("did you mean \"{near}\"?"),
            );
            let why = format!("no run has the id \"{}\"; {hint}", text::head(id, 80));
            Err(Refusal::new(why).because(Cause::NotFound))
        }
    }
}

fn find_step(snapshot: &Snapshot, run: &RunFile, name: &str) -> Result<Arc<Task>, Refusal> {
    let name = name.trim();
    let step = run.step_of(name).unwrap_or(name);
    if !run.steps.contains(step) {
        let hint = flow::hint(step, run.steps.iter().map(String::as_str));
        let (id, step) = (&run.id, text::head(step, 80));
        return Err(Refusal::new(format!(
            "the run {id} has no step `{step}`: {hint}"
        )));
    }
    if !run.is_started {
        return Err(illegal(run, "its steps aren't tasks yet"));
    }
    snapshot.find(&run::task_id(&run.id, step))
}

fn create(
    draft: &mut Draft<'_>,
    id: &str,
    flow: &Flow,
    given: &[(String, String)],
    by: &str,
) -> Result<(), Refusal> {
    flow::check_id("run", id).map_err(Refusal::new)?;
    let snapshot = &draft.snapshot;
    let taken = if path::file_stem_for(id) != id {
        Some("it isn't a valid file name on Windows".to_owned())
    } else if let Some((file, _)) = snapshot.flows.named(id) {
        Some(format!("{file} already has it"))
    } else {
        let member = snapshot.members(id).next();
        member.map(|task| format!("it is the group of {}", task.id))
    };
    if let Some(why) = taken {
        let refusal = Refusal::new(format!("a new run can't have the id {id}: {why}"));
        return Err(match snapshot.flows.named(id) {
            Some(_) => refusal.because(Cause::IdTaken),
            None => refusal,
        });
    }
    let values = flow.values(given).map_err(Refusal::new)?;
    // Refuse to create a draft that could never start.
    (flow.tasks(id, &values))
        .map_err(|flaw| Refusal::new(format!("the flow {}, {flaw}", flow.name)))?;
    let bytes = RunFile::draft(id, flow, &values, draft.now).to_bytes();
    if bytes.len() as u64 > limits::TASK_BYTES {
        let what = "the run, which holds the flow and its values,";
        return Err(Refusal::new(limits::too_large(what, limits::TASK_BYTES)));
    }
    let folder = draft.shard(run::FOLDER, &ids::digest(id, 4));
    if !draft.may_be_folder(&folder) {
        let why = format!("a file stands where the folder {folder} belongs; rename it");
        return Err(Refusal::new(why));
    }
    draft.write(&format!("{folder}/{id}.json"), Some(bytes.into()));
    draft.record_run(CommitAction::RunCreated, id, by, Some(&flow.name));
    Ok(())
}

/// The steps that ended with no usable result: all of them, or the one that is named.
fn to_retry(
    snapshot: &Snapshot,
    run: &RunFile,
    step: Option<&str>,
) -> Result<Vec<Arc<Task>>, Refusal> {
    if let Some(step) = step {
        let task = find_step(snapshot, run, step)?;
        if task.has_answer() {
            return Err(Refusal::new(format!(
                "{id} is completed; `gitcrew reset --downstream {id}` runs it again, with what depends on it",
                id = task.id
            )));
        }
        return Ok(vec![task]);
    }
    let tasks = life::steps(snapshot, run).filter_map(|(_, task)| task);
    let tasks =
        tasks.filter(|task| (task.state.is_finished() && !task.is_done()) || task.is_outdated());
    match Vec::from_iter(tasks.cloned()) {
        tasks if tasks.is_empty() => Err(illegal(
            run,
            "it has no failed, cancelled or stale step to retry",
        )),
        tasks => Ok(tasks),
    }
}

fn allow(run: &RunFile, next: RunState) -> Result<(), Refusal> {
    match run.state {
        state if state.may_become(next) => Ok(()),
        state if state == next => Err(Refusal::new(format!(
            "the run {} is {state} already",
            run.id
        ))),
        state => Err(illegal(run, &format!("it can't go from {state} to {next}"))),
    }
}

fn illegal(run: &RunFile, so: &str) -> Refusal {
    let id = &run.id;
    let hint = match run.state {
        RunState::Draft => format!("; `gitcrew flow start {id}` starts it"),
        RunState::Completed => {
            format!("; `gitcrew reset --downstream {id}.STEP` runs a part of it again")
        }
        RunState::Failed => format!(
            "; `gitcrew flow retry {id}` goes on with it, and `gitcrew cancel --group {id}` drops its remaining steps"
        ),
        RunState::Cancelled if run.is_started => {
            format!("; `gitcrew flow retry {id}` goes on with it")
        }
        _ => String::new(),
    };
    let state = match run.state {
        RunState::Draft => "a draft",
        state => state.as_str(),
    };
    Refusal::new(format!("the run {id} is {state}, and {so}{hint}"))
}

fn steer_all(
    draft: &mut Draft<'_>,
    action: &Action,
    tasks: &[Arc<Task>],
    by: &str,
) -> Result<(), Refusal> {
    // A selection with no names means every task in the queue.
    if tasks.is_empty() {
        return Ok(());
    }
    let selection = Selection::named(tasks.iter().map(|task| task.file.clone()).collect());
    steer::steer(draft, action, &selection, by)
}
