//! The files that a task wrote. By now, its paths may hold what another task or an earlier round put there.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;

use super::{Snapshot, not_found, read};
use crate::format::commit::CommitAction;
use crate::format::record::{AttemptRecord, Ending, State};
use crate::format::task::Task;
use crate::format::text;
use crate::format::tree::{BlobId, Entry};
use crate::history::{Event, files};
use crate::queue::{Error, Queue};

/// How far back a task's events are read.
const MOST_EVENTS: usize = 10_000;

/// The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Output {
    pub(crate) path: String,
    #[serde(skip)]
    blob: Option<BlobId>,
    pub(crate) written: bool,
    /// Whether the queue has another file at the path than the task wrote.
    pub(crate) replaced: bool,
}

/// Each file that the task declares or wrote, as its latest result left it.
pub(crate) async fn list(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
) -> Result<Vec<Output>, Error> {
    let recorded = author(task)
        .map(|it| &it.outputs)
        .filter(|it| !it.is_empty());
    let may_have_written = author(task).is_some() || has_result(task);
    let events = match recorded.is_none() && may_have_written && !task.outputs.is_empty() {
        true => Some(queue.log(Some(&task.id), MOST_EVENTS).await?),
        false => None,
    };
    let mut outputs = Vec::new();
    for path in paths(task) {
        let blob = match &events {
            Some(events) => from_history(queue, snapshot, task, events, path).await?,
            None => recorded.and_then(|all| BlobId::parse(all.get(path)?)),
        };
        let latest = in_queue(snapshot, path);
        outputs.push(Output {
            path: path.to_owned(),
            blob,
            written: blob.is_some(),
            replaced: blob.is_some() && latest.is_some() && latest != blob,
        });
    }
    Ok(outputs)
}

/// The task's own file at `typed`.
pub(crate) async fn content(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    typed: &str,
) -> Result<(Output, Arc<[u8]>), Error> {
    let (id, path) = (&task.id, read::path(typed)?);
    let mut outputs = list(queue, snapshot, task).await?.into_iter();
    let Some(output) = outputs.find(|it| it.path == path.as_str()) else {
        let known = match Vec::from_iter(paths(task)).join(", ") {
            none if none.is_empty() => "none".to_owned(),
            all => text::abridge(&all, 300),
        };
        return Err(not_found(format!(
            "{id} has no file {path}; its outputs are: {known}"
        )));
    };
    let Some((blob, store)) = output.blob.zip(queue.git()) else {
        return Err(not_found(format!(
            "{id} is {} and has written no file {path}",
            task.state
        )));
    };
    let gone = || {
        not_found(format!(
            "the {path} that {id} wrote is too large, or no longer in the history"
        ))
    };
    Ok((output, files::read(store, blob).await?.ok_or_else(gone)?))
}

/// The declared outputs of a task that was completed by hand without them.
pub(crate) async fn unwritten(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
) -> Result<Vec<String>, Error> {
    if author(task).is_some() {
        return Ok(Vec::new());
    }
    let outputs = list(queue, snapshot, task).await?.into_iter();
    Ok(outputs.filter(|it| !it.written).map(|it| it.path).collect())
}

/// The task's files, as far as can be told without reading the history.
pub(crate) fn at_hand<'a>(snapshot: &Snapshot, task: &'a Task) -> Vec<(&'a str, BlobId)> {
    let recorded = author(task)
        .map(|it| &it.outputs)
        .filter(|it| !it.is_empty());
    let blob = |path| match recorded {
        Some(all) => BlobId::parse(all.get(path)?),
        None => in_queue(snapshot, path).filter(|_| has_result(task)),
    };
    paths(task)
        .into_iter()
        .filter_map(|path: &str| Some((path, blob(path)?)))
        .collect()
}

pub(crate) fn paths(task: &Task) -> IndexSet<&str> {
    let written = author(task).into_iter().flat_map(|it| it.outputs.keys());
    let declared = task.outputs.iter().map(|path| path.as_str());
    declared.chain(written.map(String::as_str)).collect()
}

pub(crate) fn in_queue(snapshot: &Snapshot, path: &str) -> Option<BlobId> {
    match snapshot.entry(path)? {
        Entry::File(blob) => Some(blob),
        Entry::Link | Entry::Misnamed => None,
    }
}

fn has_result(task: &Task) -> bool {
    task.state == State::Completed
        || (task.state == State::Waiting && task.document.get("result").is_some())
}

/// The attempt that gave the task's latest result. `None` if a person has given one since: only a claim sets `spec`.
fn author(task: &Task) -> Option<&AttemptRecord> {
    let completed = task
        .attempts
        .iter()
        .rfind(|it| it.outcome == Ending::Completed);
    completed.filter(|_| !has_result(task) || task.document.get("spec").is_some())
}

/// For a result from a person with plain git, or from a release that didn't record its files.
async fn from_history(
    queue: &Queue,
    snapshot: &Snapshot,
    task: &Task,
    events: &[Event],
    path: &str,
) -> Result<Option<BlobId>, Error> {
    use CommitAction::{Added, Completed, Rejected, Reset, Retried, SetState, Submitted};
    let is_start = |event: &Event| match event.transition.action {
        Added | Reset => true,
        Retried | Rejected | SetState(State::Pending) => has_result(task),
        _ => false,
    };
    let (since, older) = events.split_at(events.iter().position(is_start).unwrap_or(events.len()));
    let reported = since
        .iter()
        .find(|it| matches!(it.transition.action, Completed | Submitted));
    if reported.is_some() {
        return blob_at(queue, reported, path).await;
    }
    let ended = since.iter().find(|it| {
        matches!(
            it.transition.action,
            SetState(State::Completed | State::Waiting)
        )
    });
    // A task that was added with its result came with its files.
    let start = older
        .first()
        .filter(|it| ended.is_some() || it.transition.action != Added);
    let (before, then) = (
        blob_at(queue, start, path).await?,
        blob_at(queue, ended, path).await?,
    );
    let is_anothers = |blob: BlobId| {
        let others = snapshot.at_hand().filter(|other| other.file != task.file);
        let mut recorded = others
            .flat_map(|other| &other.attempts)
            .filter_map(|it| it.outputs.get(path));
        recorded.any(|hex| BlobId::parse(hex) == Some(blob))
    };
    // A person may push the file after the task's own.
    let mut versions = then.into_iter().chain(in_queue(snapshot, path));
    Ok(versions.find(|blob| Some(*blob) != before && !is_anothers(*blob)))
}

async fn blob_at(
    queue: &Queue,
    event: Option<&Event>,
    path: &str,
) -> Result<Option<BlobId>, Error> {
    match queue.git().zip(event) {
        Some((store, event)) => Ok(files::blob_at(store, &event.commit, path).await?),
        None => Ok(None),
    }
}
