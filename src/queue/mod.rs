//! The one API that every front end uses: a writer to change the queue, and snapshots to read it.

mod error;
mod filling;
mod flows;
pub(crate) mod init;
mod isolation;
pub(crate) mod listener;
pub(crate) mod open;
pub(crate) mod outputs;
mod pace;
pub(crate) mod participant;
mod proposal;
mod rows;
pub(crate) mod traffic;
mod turns;
mod wait;
mod writer;

use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};

use crate::clock::Clock;
use crate::format::document::{Document, Source};
use crate::format::ids::Random;
use crate::format::path::QueuePath;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::format::{limits, sync};
use crate::history::{self, Event};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome};
use crate::store::git::GitStore;
use crate::store::{Store, Update};
pub use error::{Error, ErrorKind};
pub use flows::{NewRun, Run};
use listener::Listener;
pub use open::Location;
use participant::CommitParticipant;
pub(crate) use wait::WAIT_POLL;
use writer::{Command, Writer};

/// A connection to one queue. Clones share it, and its writes share commits.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    commands: mpsc::UnboundedSender<Command>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    hints: tokio::sync::Mutex<Option<watch::Receiver<()>>>,
    listener: listener::Slot,
    traffic: Arc<Mutex<traffic::Traffic>>,
    store: Arc<dyn Store>,
    git: Option<Arc<GitStore>>,
    clock: Arc<dyn Clock>,
    random: Mutex<Random>,
}

impl Queue {
    /// Connects to an existing queue. Needs a tokio runtime with I/O and time enabled.
    pub async fn open(location: Location) -> Result<Self, Error> {
        open::open(&location).await
    }

    /// Connects to a queue, first creating whatever is missing: its branch and, for a path on this
    /// machine, a bare repository.
    pub async fn init(location: Location) -> Result<Self, Error> {
        Ok(init::init(&location, Default::default()).await?.0)
    }

    /// Publishes a task: anything that serializes to the JSON object of a task file. When this
    /// returns, the remote has it.
    pub async fn add(&self, task: impl serde::Serialize) -> Result<Task, Error> {
        let added = self
            .submit(Operation::Add {
                tasks: vec![task_document(&task)?],
                by: self.user().await,
            })
            .await?;
        added
            .tasks
            .into_iter()
            .next()
            .map(Arc::unwrap_or_clone)
            .ok_or_else(|| Error::invalid("no task was added"))
    }

    /// Every task that can be read, as the remote has it now.
    pub async fn tasks(&self) -> Result<Vec<Task>, Error> {
        let tasks = self
            .refresh()
            .await?
            .tasks()
            .map(|task| Task::clone(task))
            .collect();
        self.check_archive().map(|()| tasks)
    }

    /// The task with this id or file, as the remote has it now.
    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        let found = self.refresh().await?.find(id);
        self.check_archive()?;
        Ok(Arc::unwrap_or_clone(found?))
    }

    /// Waits until the task has completed, failed, or been cancelled or skipped.
    pub async fn wait(&self, id: &str) -> Result<Task, Error> {
        self.refresh().await?;
        self.until(WAIT_POLL, |snapshot| {
            let task = snapshot.find(id)?;
            Ok(task.state.is_finished().then(|| Arc::unwrap_or_clone(task)))
        })
        .await
    }

    /// A file in the queue, such as a task's output, as the remote has it now.
    pub async fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self
            .read_at(&*self.refresh().await?, path)
            .await?
            .map(|bytes| bytes.to_vec()))
    }

    /// Starts the writer. `first` is the result of the store's first fetch.
    pub(crate) fn start(
        store: Arc<dyn Store>,
        git: Option<Arc<GitStore>>,
        first: Update,
        clock: Arc<dyn Clock>,
        mut random: Random,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (writer, snapshots) =
            Writer::new(store.clone(), first, clock.clone(), random.fork(), inbox);
        let (listener, traffic) = (writer.listener.clone(), writer.traffic.clone());
        tokio::spawn(writer.run());
        Self(Arc::new(Shared {
            commands,
            snapshots,
            hints: Default::default(),
            listener,
            traffic,
            store,
            git,
            clock,
            random: Mutex::new(random),
        }))
    }

    /// The last snapshot seen, without asking the remote.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0.snapshots.borrow().clone()
    }

    /// A snapshot from a fetch that began after this call, and after any push in progress ended.
    pub(crate) async fn refresh(&self) -> Result<Arc<Snapshot>, Error> {
        self.ask(Command::Refresh).await
    }

    /// Resolves once the remote has accepted the operation, or a rule has refused it on an up-to-date tip.
    pub(crate) async fn submit(&self, operation: Operation) -> Result<Outcome, Error> {
        self.ask(|reply| Command::Submit(Box::new(operation), reply))
            .await
    }

    /// The writer consults `participant` for every commit, until the participant is dropped.
    pub(crate) fn attach(&self, participant: Weak<dyn CommitParticipant>) {
        let _ = self.0.commands.send(Command::Attach(participant));
    }

    /// Tells `listener` of each commit that this writer lands. Only the first call has any effect.
    pub(crate) fn listen(&self, listener: Box<dyn Listener>) {
        let _ = self.0.listener.set(listener);
    }

    pub(crate) fn listener(&self) -> Option<&dyn Listener> {
        self.0.listener.get().map(AsRef::as_ref)
    }

    /// What has landed since this process connected.
    pub(crate) fn traffic(&self) -> traffic::Traffic {
        sync::lock(&self.0.traffic).clone()
    }

    /// Fails if the writer has stopped, as after a panic: nothing would ever be pushed again.
    pub(crate) fn check_alive(&self) -> Result<(), Error> {
        if self.0.commands.is_closed() {
            Err(writer_stopped())
        } else {
            Ok(())
        }
    }

    /// Fails if a damaged private clone may have hidden an archived task from the last snapshot.
    pub(crate) fn check_archive(&self) -> Result<(), Error> {
        Ok(self.git().map_or(Ok(()), GitStore::check_archive)?)
    }

    /// The time between the workers' pushes unless `gitcrew.json` says otherwise.
    pub(crate) fn usual_push_interval(&self) -> Duration {
        self.0.store.usual_push_interval()
    }

    /// Tells the writer that a participant has something new to propose.
    pub(crate) fn wake(&self) {
        let _ = self.0.commands.send(Command::Wake);
    }

    /// `None` if there is no plain file at `path`.
    pub(crate) async fn read_at(
        &self,
        snapshot: &Snapshot,
        path: &str,
    ) -> Result<Option<Arc<[u8]>>, Error> {
        let path = QueuePath::parse(path).map_err(Error::invalid)?;
        let Some(Entry::File(blob)) = snapshot.entry(path.as_str()) else {
            return Ok(None);
        };
        let bytes = self.0.store.read(blob, limits::FILE_BYTES).await?;
        bytes
            .map(Some)
            .ok_or_else(|| Error::invalid(limits::too_large(path.as_str(), limits::FILE_BYTES)))
    }

    /// A task's result, whole even if it overflowed into a file.
    pub(crate) async fn whole_result(
        &self,
        snapshot: &Snapshot,
        task: &Task,
    ) -> Result<Option<String>, Error> {
        let Some(file) = task.text("result_file") else {
            return Ok(task.result());
        };
        Ok(self
            .read_at(snapshot, &file)
            .await?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .or_else(|| task.result()))
    }

    /// The last `limit` events, newest first: all, or those of one task.
    pub(crate) async fn log(&self, task: Option<&str>, limit: usize) -> Result<Vec<Event>, Error> {
        match (self.git(), &self.snapshot().revision) {
            (Some(store), Some(tip)) => Ok(history::log(store, tip, task, limit).await?),
            _ => Ok(Vec::new()),
        }
    }

    /// Audits the whole history, as `gitcrew verify` does.
    pub(crate) async fn verify(&self) -> Result<history::Verdict, Error> {
        match (self.git(), &self.snapshot().revision) {
            (Some(store), Some(tip)) => Ok(history::verify(store, tip).await?),
            _ => Ok(history::Verdict::default()),
        }
    }

    /// The name under which a person's commands are recorded.
    pub(crate) async fn user(&self) -> String {
        match self.git() {
            Some(store) => store.author().await.name.clone(),
            None => "gitcrew".to_owned(),
        }
    }

    /// Why this machine's workers are paused, if one of them saw the branch lose a commit.
    pub(crate) fn rewind(&self) -> Option<String> {
        let folder = &self.git()?.folder;
        Some(folder.rewind(&folder.epoch())?.1)
    }

    /// The remote's address, without credentials, and the branch.
    pub(crate) fn whereabouts(&self) -> (String, String) {
        self.git()
            .map(|store| (store.remote.address(), store.branch.clone()))
            .unwrap_or_default()
    }

    pub(crate) fn git(&self) -> Option<&GitStore> {
        self.0.git.as_deref()
    }

    pub(crate) fn clock(&self) -> &Arc<dyn Clock> {
        &self.0.clock
    }

    pub(crate) fn random_id(&self) -> String {
        sync::lock(&self.0.random).id()
    }

    async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<Result<T, Error>>) -> Command,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.commands.send(command(reply));
        answer.await.unwrap_or_else(|_| Err(writer_stopped()))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("remote", &self.git().map(|store| store.remote.address()))
            .finish_non_exhaustive()
    }
}

/// Serializes a task from a library caller into the content of a task file.
pub(crate) fn task_document(task: &impl serde::Serialize) -> Result<Document, Error> {
    let json = serde_json::to_vec(task)
        .map_err(|error| Error::invalid(format!("the task isn't JSON: {error}")))?;
    Source::from_bytes(&json)
        .and_then(|source| source.object())
        .map_err(|flaw| Error::invalid(format!("not a task: {}", flaw.cause)))
}

fn writer_stopped() -> Error {
    Error::new(ErrorKind::Local, "the queue's writer has stopped")
}
