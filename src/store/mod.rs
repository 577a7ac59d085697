//! Where the queue is kept: a history of snapshots with one all-or-nothing write.

pub(crate) mod changes;
mod clone;
mod damage;
pub(crate) mod folder;
pub(crate) mod git;
pub(crate) mod history_clone;
mod kept;
mod local;
pub(crate) mod shards;
mod upkeep;

#[cfg(test)]
pub(crate) mod memory;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::format::flow::closed::ClosedRuns;
use crate::format::ids::Revision;
use crate::format::shard::ShardUpdate;
use crate::format::tree::{BlobId, Changed, Writes};
pub(crate) use crate::git::{GitError, GitErrorKind, Push};

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Asks the remote for its tip, and says what changed since `known`.
    async fn fetch(&self, known: Option<&Revision>) -> Result<Update, GitError>;

    /// Builds a commit. Nobody else sees it until it is pushed.
    async fn commit(
        &self,
        parent: Option<&Revision>,
        writes: Writes,
        message: String,
        time: Timestamp,
    ) -> Result<Revision, GitError>;

    /// Makes `commit` the tip, if `parent` is still the tip. Repeating a push is harmless.
    async fn push(&self, parent: Option<&Revision>, commit: &Revision) -> Push;

    /// The archive's shards that `commit` changed, so that its tasks needn't stay in memory.
    async fn shard_updates(
        &self,
        parent: Option<&Revision>,
        commit: &Revision,
    ) -> Result<Vec<ShardUpdate>, GitError>;

    /// The time between pushes that the host's known rate limit asks for. Zero for no limit.
    fn usual_push_interval(&self) -> Duration {
        Duration::ZERO
    }

    /// A file's content, or `None` if it is over `max_bytes`.
    async fn read(&self, blob: BlobId, max_bytes: u64) -> Result<Option<Arc<[u8]>>, GitError>;

    /// Signals when the tip may have moved, if the store can tell that without a fetch.
    fn hints(&self) -> watch::Receiver<()>;
}

#[derive(Debug, Default)]
pub(crate) struct Update {
    /// `None` if the branch doesn't exist.
    pub(crate) tip: Option<Revision>,
    /// The changed files outside the archive's shards.
    pub(crate) changed: Vec<Changed>,
    pub(crate) shard_updates: Vec<ShardUpdate>,
    /// Where `changed` is the whole tree, the folders that it leaves out.
    pub(crate) closed_runs: Vec<Arc<ClosedRuns>>,
    /// The new commits and their messages. `None` if the tip doesn't descend from the known commit,
    /// in which case `changed` is the whole tree.
    pub(crate) commits: Option<Vec<(Revision, String)>>,
}

impl Update {
    pub(crate) fn unchanged(tip: &Revision) -> Self {
        Self {
            tip: Some(tip.clone()),
            commits: Some(Vec::new()),
            ..Self::default()
        }
    }
}
