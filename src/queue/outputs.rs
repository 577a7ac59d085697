//! A task's output files, as its dependents are given them.

use std::sync::Arc;

use super::{Error, Queue};
use crate::format::task::Task;
use crate::format::tree::{BlobId, Entry};
use crate::history::files;
use crate::rules::snapshot::Snapshot;

impl Queue {
    /// The file that `task` wrote at `path`, even if another task has written there since. If a
    /// person has corrected the file, it is their version.
    pub(crate) async fn read_output(
        &self,
        snapshot: &Snapshot,
        task: &Task,
        path: &str,
    ) -> Result<Option<Arc<[u8]>>, Error> {
        match overwritten(snapshot, task, path).zip(self.git()) {
            Some((own, store)) => Ok(files::read(store, own).await?),
            None => self.read_at(snapshot, path).await,
        }
    }
}

/// What `task` wrote at `path`, if the queue now has another task's file there.
pub(crate) fn overwritten(snapshot: &Snapshot, task: &Task, path: &str) -> Option<BlobId> {
    let (own, Entry::File(now)) = (written(task, path).next_back()?, snapshot.entry(path)?) else {
        return None;
    };
    let mut others = snapshot.at_hand().filter(|other| other.file != task.file);
    (own != now && others.any(|other| written(other, path).any(|blob| blob == now))).then_some(own)
}

fn written<'a>(task: &'a Task, path: &'a str) -> impl DoubleEndedIterator<Item = BlobId> {
    let attempts = task.attempts.iter();
    attempts.filter_map(move |attempt| BlobId::parse(attempt.outputs.get(path)?))
}
