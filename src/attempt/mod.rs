//! The handle through which an executor reads the queue and stages what its task produces.

pub(crate) mod each;
mod executor;
pub(crate) mod live;
mod progress;
pub(crate) mod rates;
mod spending;
pub(crate) mod subtasks;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::format::checkpoint::{Checkpoint, Effect};
use crate::format::code::Work;
use crate::format::finished::Output;
use crate::format::path::QueuePath;
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::format::{limits, sync, transcript};
use crate::queue::{self, Error, Queue};
use crate::rules::graph;
use crate::rules::snapshot::Snapshot;
pub(crate) use executor::{Disposition, Trouble};
pub use executor::{Executor, Failure};
pub(crate) use progress::Edition;

/// One try at one task. It sees the queue as it was when the task was claimed. Whatever it stages
/// lands in one commit with the result, or not at all.
pub struct Attempt {
    pub(crate) queue: Queue,
    pub(crate) snapshot: Arc<Snapshot>,
    task: Arc<Task>,
    /// By file: the dependencies whose results overflowed into a file, with those results in place.
    whole: Arc<HashMap<String, Task>>,
    /// By path: the dependency that wrote an output which an unrelated task has overwritten since.
    overwritten: Arc<HashMap<String, Arc<Task>>>,
    cancel: CancellationToken,
    pub(crate) secrets: Secrets,
    stage: Stage,
}

/// What an attempt has staged. Shared with the worker, which includes the attempt's progress in its commits.
#[derive(Clone, Default)]
pub(crate) struct Stage(Arc<Mutex<Staged>>);

#[derive(Default)]
pub(crate) struct Staged {
    pub(crate) outputs: BTreeMap<QueuePath, Output>,
    pub(crate) follow_ups: Vec<String>,
    /// Whether the result is a JSON value, even if the task has no schema.
    pub(crate) is_json: bool,
    /// Called once the attempt's end is in the outbox.
    pub(crate) once_saved: Vec<Box<dyn FnOnce() + Send>>,
    pub(crate) purse: spending::Purse,
    /// The worker's shares of the models' rates, which all its attempts draw on.
    pub(crate) rates: Option<Arc<rates::Rates>>,
    /// Whether the attempt failed for what its task holds, as when a working model turns a prompt away.
    pub(crate) is_refused: bool,
    pub(crate) acts: Vec<Effect>,
    pub(crate) awaited: Vec<String>,
    pub(crate) work: Option<Work>,
    pub(crate) wind_down: Duration,
    /// Whether the checkpoint is worth a commit of its own. The worker clears this.
    pub(crate) is_urgent: bool,
    summary: Option<(jiff::civil::Date, String)>,
    /// The latest checkpoint, without its transcript.
    saved: Checkpoint,
    /// How many of `acts` had been staged when `saved` was saved.
    saved_acts: usize,
    transcript: Vec<transcript::Entry>,
    /// How often the checkpoint or the transcript has changed since the attempt began.
    edition: u64,
    /// Set if neither of them may reach the queue.
    stand_in: Option<progress::StandIn>,
}

impl Stage {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Staged> {
        sync::lock(&self.0)
    }
}

impl Attempt {
    /// The task to do.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The id of the agent that claimed it.
    pub fn agent(&self) -> &str {
        self.task.assigned_to.as_deref().unwrap_or_default()
    }

    /// Which attempt this is, counted from 1.
    pub fn number(&self) -> u32 {
        self.task.attempts.len() as u32 + 1
    }

    /// The tasks that this one names in `depends_on`, by id or by group, with their whole results. A
    /// skipped one has none. A review has those of the task that it judges, and then that task.
    pub fn dependencies(&self) -> Vec<&Task> {
        let upstream = graph::upstream(&self.snapshot, &self.task);
        let whole = upstream.map(|task| self.whole.get(&task.file).unwrap_or(task));
        whole.collect()
    }

    /// A file in the queue, such as an attachment or a dependency's output.
    pub async fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let bytes = match self.overwritten.get(path) {
            Some(author) => self.queue.read_output(&self.snapshot, author, path).await?,
            None => self.queue.read_at(&self.snapshot, path).await?,
        };
        Ok(bytes.map(|bytes| bytes.to_vec()))
    }

    /// Stages an output file. Every path in the task's `outputs` must be written.
    pub fn write(&self, path: &str, content: impl Into<Vec<u8>>) -> Result<(), Error> {
        let path = QueuePath::parse_output(path).map_err(Error::invalid)?;
        stage_output(
            &mut self.staged().outputs,
            &self.snapshot,
            path,
            content.into(),
        )
        .map_err(Error::invalid)
    }

    /// Stages a follow-up task, given as for [`Queue::add`]. A retry never adds it twice.
    pub fn add_task(&self, task: impl serde::Serialize) -> Result<(), Error> {
        let file = queue::task_document(&task)?.to_bytes();
        self.staged()
            .follow_ups
            .push(String::from_utf8_lossy(&file).into_owned());
        Ok(())
    }

    /// Resolves when the attempt should stop: its time or its budget is used up, its task was cancelled,
    /// edited or taken over, or the worker is stopping. The executor's future is dropped soon afterwards.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    pub(crate) fn new(
        queue: Queue,
        snapshot: Arc<Snapshot>,
        task: Arc<Task>,
        cancel: CancellationToken,
        secrets: Secrets,
        stage: Stage,
    ) -> Self {
        Self {
            queue,
            snapshot,
            task,
            whole: Arc::default(),
            overwritten: Arc::default(),
            cancel,
            secrets,
            stage,
        }
    }

    /// A handle on the same attempt, sharing its budget, checkpoint and stage, that shows the
    /// executor `task` in place of the claimed task.
    pub(crate) fn put_as(&self, task: impl Into<Arc<Task>>) -> Self {
        Self {
            queue: self.queue.clone(),
            snapshot: self.snapshot.clone(),
            task: task.into(),
            whole: self.whole.clone(),
            overwritten: self.overwritten.clone(),
            cancel: self.cancel.clone(),
            secrets: self.secrets.clone(),
            stage: self.stage.clone(),
        }
    }

    /// The attempt as its executor sees it: with its dependencies' whole results and with the
    /// task's `input` filled in.
    pub(crate) async fn filled(&self) -> Result<Self, Error> {
        let (queue, snapshot) = (&self.queue, &self.snapshot);
        let is_long = |task: &&Arc<Task>| task.document.get("result_file").is_some();
        let (mut whole, mut bytes) = (HashMap::new(), 0);
        for long in Vec::from_iter(graph::upstream(snapshot, &self.task).filter(is_long)) {
            let result = queue.whole_result(snapshot, long).await?;
            bytes += result.as_ref().map_or(0, String::len);
            let what = "the sum of the earlier results";
            limits::check_size(what, bytes, limits::ALL_OUTPUTS_BYTES).map_err(Error::invalid)?;
            let mut task = Task::clone(long);
            task.document.set("result", &result);
            whole.insert(task.file.clone(), task);
        }
        Ok(Self {
            whole: Arc::new(whole),
            overwritten: Arc::new(self.overwritten_outputs()),
            ..self.put_as(queue.filled(snapshot, &self.task).await?)
        })
    }

    /// A path stays as it is if the task attaches it, or if one of its dependencies wrote what is there.
    fn overwritten_outputs(&self) -> HashMap<String, Arc<Task>> {
        let mut current =
            HashSet::<&str>::from_iter(self.task.inputs.iter().map(QueuePath::as_str));
        let mut authors = HashMap::new();
        for author in graph::upstream(&self.snapshot, &self.task) {
            for path in author.produced().iter().map(QueuePath::as_str) {
                if queue::outputs::overwritten(&self.snapshot, author, path).is_some() {
                    authors.insert(path.to_owned(), author.clone());
                } else {
                    current.insert(path);
                }
            }
        }
        authors.retain(|path, _| !current.contains(path.as_str()));
        authors
    }

    /// Has the result stored as a JSON value, and not as text.
    pub(crate) fn returns_json(&self) {
        self.staged().is_json = true;
    }

    /// Calls `then` once a crash can no longer lose how this attempt ended.
    pub(crate) fn once_saved(&self, then: impl FnOnce() + Send + 'static) {
        self.staged().once_saved.push(Box::new(then));
    }

    pub(crate) fn was_refused(&self, is_refused: bool) {
        self.staged().is_refused = is_refused;
    }

    fn staged(&self) -> MutexGuard<'_, Staged> {
        self.stage.lock()
    }
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attempt")
            .field("task", &self.task.id)
            .field("number", &self.number())
            .finish_non_exhaustive()
    }
}

/// Adds a file to `outputs` if the limits allow it, and records which file in `seen` it replaces.
pub(crate) fn stage_output(
    outputs: &mut BTreeMap<QueuePath, Output>,
    seen: &Snapshot,
    path: QueuePath,
    content: Vec<u8>,
) -> Result<(), String> {
    let others = || outputs.iter().filter(|(other, _)| **other != path);
    if content.len() as u64 > limits::FILE_BYTES {
        return Err(limits::too_large(
            &format!("the output {path}"),
            limits::FILE_BYTES,
        ));
    }
    if others().count() >= limits::OUTPUTS {
        return Err(format!(
            "more outputs than the limit of {}",
            limits::OUTPUTS
        ));
    }
    if (others()
        .map(|(_, output)| output.bytes.len())
        .sum::<usize>()
        + content.len()) as u64
        > limits::ALL_OUTPUTS_BYTES
    {
        return Err(limits::too_large(
            "the sum of the outputs",
            limits::ALL_OUTPUTS_BYTES,
        ));
    }
    let replaces = match seen.entry(path.as_str()) {
        Some(Entry::File(blob)) => Some(blob),
        _ => None,
    };
    outputs.insert(
        path,
        Output {
            bytes: content.into(),
            replaces,
        },
    );
    Ok(())
}
