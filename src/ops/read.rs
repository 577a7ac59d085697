//! Reads tasks, their files and their history. Nothing here changes the queue.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Repos, Selection, Snapshot, bad_request, not_found, open};
use crate::format::checkpoint;
use crate::format::ids::Revision;
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::transcript::{self, Entry};
use crate::history::Event;
use crate::queue::{Error, Queue};
use crate::rules;
use crate::rules::features::merge_tasks;
use crate::rules::lifecycle::progress;
use crate::rules::policy::gate;

// How tasks relate, for a front end that draws them.
pub(crate) use crate::rules::features::delegate::descendants;
pub(crate) use crate::rules::features::each::passes::caption;
pub(crate) use crate::rules::features::plans::answered;
pub(crate) use crate::rules::graph::{phases, upstream};
pub(crate) use crate::rules::policy::gate::question;

/// The queue to show a person: what was made from an answer that plain git has changed is stale
/// already, though no commit may say so yet.
pub(crate) fn current(queue: &Queue) -> Arc<Snapshot> {
    Arc::new(rules::caught_up(
        &queue.snapshot(),
        queue.clock().calendar(),
    ))
}

/// The selected tasks in dependency order, each with its phase number in the dependency graph.
pub(crate) fn list(
    queue: &Queue,
    snapshot: &Snapshot,
    selection: &Selection,
) -> Result<Vec<(usize, Arc<Task>)>, Error> {
    let chosen = selection.resolve(snapshot, queue.clock().calendar())?;
    Ok(phases(snapshot, &chosen))
}

/// The task's whole result.
pub(crate) async fn result(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
) -> Result<String, Error> {
    let result = queue.whole_result(snapshot, task).await?;
    result.ok_or_else(|| not_found(format!("{} is {} and has no result", task.id, task.state)))
}

/// The beginning of the task's result, if a person has yet to approve or reject it.
pub(crate) fn result_for_review(task: &Task) -> Option<String> {
    task.result()
        .filter(|_| gate::wait(task) == Some(gate::Wait::Review))
}

pub(crate) async fn file(
    queue: &Queue,
    snapshot: &Snapshot,
    path: &QueuePath,
) -> Result<Arc<[u8]>, Error> {
    let content = queue.read_at(snapshot, path.as_str()).await?;
    content.ok_or_else(|| {
        not_found(format!(
            "the queue has no file {path}; a task's `outputs` are there once it has completed"
        ))
    })
}

/// Parses a path in the queue that a user typed.
pub(crate) fn path(typed: &str) -> Result<QueuePath, Error> {
    QueuePath::parse(typed).map_err(bad_request)
}

pub(crate) fn has_transcript(task: &Task) -> bool {
    progress::transcript(task).is_some()
}

/// What the task's agent said and did, as far as its worker has pushed that.
pub(crate) async fn transcript(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    repos: &Repos,
) -> Result<Vec<Entry>, Error> {
    let bytes = beside_transcript(queue, snapshot, task, repos, checkpoint::TRANSCRIPT).await?;
    Ok(transcript::parse(&bytes.unwrap_or_default()))
}

/// One part of the checkpoint that holds the task's latest transcript, from the queue or from the task's repository.
pub(super) async fn beside_transcript(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    repos: &Repos,
    part: &str,
) -> Result<Option<Arc<[u8]>>, Error> {
    let Some(file) = progress::transcript(task) else {
        return Ok(None);
    };
    let told = queue.read_at(snapshot, &file).await?;
    let first = transcript::parse(told.as_deref().unwrap_or_default())
        .into_iter()
        .next();
    let Some(pointer) = first.and_then(|entry| entry.elsewhere) else {
        return match &task.resume {
            _ if part == checkpoint::TRANSCRIPT => Ok(told),
            Some(resume) => {
                queue
                    .read_at(snapshot, &(checkpoint::folder(&resume.token) + part))
                    .await
            }
            None => Ok(None),
        };
    };
    let lacks = |why: &str| {
        not_found(format!(
            "the transcript and the files of {} are kept in its repository, but {why}",
            task.id
        ))
    };
    let clone = open(repos, &pointer.repo).map_err(|why| lacks(&why.to_string()))?;
    let archive = clone
        .read_archive(&pointer)
        .await?
        .ok_or_else(|| lacks("have been deleted there"))?;
    Ok(archive
        .checkpoint
        .parts
        .get(part)
        .map(|part| part.bytes.clone()))
}

/// `tasks` without the merge and hook tasks of those among them, whose own explanations cover these.
pub(crate) fn folded(tasks: &[Arc<Task>]) -> Vec<Arc<Task>> {
    let coded = HashSet::<&str>::from_iter(
        tasks
            .iter()
            .filter(|task| task.code.is_some())
            .map(|task| task.id.as_str()),
    );
    tasks
        .iter()
        .filter(|task| !merge_tasks::folds(task, |id| coded.contains(id)))
        .cloned()
        .collect()
}

/// The turn from which the task's next attempt would go on.
pub(crate) fn checkpoint_turn(task: &Task) -> Option<u32> {
    progress::usable(task).map(|resume| resume.turn)
}

/// The last `limit` events, newest first: all, or those of the task with this id or file.
pub(crate) async fn log(
    queue: &Queue,
    name: Option<&str>,
    limit: usize,
) -> Result<Vec<Event>, Error> {
    let snapshot = queue.snapshot();
    // An archived task's history is under its earlier file name, so it is looked up by id.
    let archived = name
        .and_then(|file| snapshot.task(file))
        .filter(|task| task.is_archived());
    let events = queue
        .log(archived.map(|task| task.id.as_str()).or(name), limit)
        .await?;
    // A deleted task still has a history, so an unknown name is an error only if there are no events.
    if let Some(name) = name.filter(|_| events.is_empty()) {
        snapshot.find(name)?;
    }
    Ok(events)
}

/// The events after the commit `last`, newest first. The log is read in growing batches, so that
/// old history isn't fetched.
pub(crate) async fn log_since(
    queue: &Queue,
    name: Option<&str>,
    last: Option<&Revision>,
    most: usize,
) -> Result<Vec<Event>, Error> {
    let mut limit = 4;
    loop {
        let mut events = queue.log(name, limit).await?;
        let known = events.iter().position(|event| Some(&event.commit) == last);
        if known.is_some() || events.len() < limit || limit >= most {
            events.truncate(known.unwrap_or(usize::MAX));
            return Ok(events);
        }
        limit *= 5;
    }
}

/// A task as a person or an outside agent is shown it: with its `input` filled in, if the tasks before
/// it are done and the template allows. Otherwise they see the template.
pub(crate) async fn shown(queue: &Queue, snapshot: &Snapshot, task: Arc<Task>) -> Arc<Task> {
    let is_met = |name: &String| snapshot.is_met(name);
    let is_due = match task.row.is_some_and(|row| row.is_of_later_pass) {
        true => task.depends_on.first().is_some_and(is_met),
        false => task.depends_on.iter().all(is_met),
    };
    match is_due && (task.state != State::Skipped || task.is_declined()) {
        true if task.fills_input => queue.as_asked(snapshot, &task).await,
        true => queue.filled(snapshot, &task).await.unwrap_or(task),
        false => task,
    }
}
