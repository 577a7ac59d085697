//! A clone with the whole history. Each machine has one, and its processes take turns to use it.
//!
//! Deepening a worker's own clone, or reading all of it, would keep its writer from renewing leases.

use std::time::Duration;

use super::clone::PrivateClone;
use super::git::GitStore;
use super::upkeep::Upkeep;
use super::{GitError, GitErrorKind};
use crate::format::ids::Revision;
use crate::git::objects::{self, Objects};
use crate::git::remote::{Depth, FETCHED};

const POLL: Duration = Duration::from_millis(20);
const POLLS_UNTIL_NOTICE: u32 = 100;
/// Ten minutes.
const MOST_POLLS: u32 = 30_000;

/// Exclusive use of the history clone, across and within processes, until this is dropped.
pub(crate) struct HistoryClone {
    pub(crate) objects: Objects,
    clone: PrivateClone,
}

impl HistoryClone {
    pub(crate) async fn acquire(store: &GitStore) -> Result<Self, GitError> {
        for polls in 0..MOST_POLLS {
            let free = PrivateClone::try_acquire(&store.folder, "history");
            if let Some(clone) = free.map_err(|error| GitError::io(&store.folder.0, &error))? {
                let objects = Objects::start(clone.dir.clone())?;
                return Ok(Self { objects, clone });
            }
            if polls == POLLS_UNTIL_NOTICE {
                tracing::info!("waiting for another search on this machine");
            }
            tokio::time::sleep(POLL).await;
        }
        let why = "other searches have been reading the history for ten minutes; try again later";
        Err(GitError::new(GitErrorKind::Local, why))
    }

    /// Fetches new commits and returns the tip, or `None` if the branch is gone.
    pub(crate) async fn fetch(&self, store: &GitStore) -> Result<Option<Revision>, GitError> {
        // The first call creates the repository.
        self.objects.with(|_| Ok(())).await?;
        let dir = &self.clone.dir;
        if !store.remote.fetch(dir, &store.branch, Depth::New).await? {
            return Ok(None);
        }
        let mut upkeep = Upkeep::of(dir.clone());
        upkeep.start(|| ());
        upkeep.finish().await;
        self.objects.reopen();
        self.objects
            .with(|repository| objects::resolve(repository, FETCHED))
            .await
    }

    /// Makes the next fetch start from nothing.
    pub(crate) fn discard(&self) -> Result<(), GitError> {
        self.objects.reopen();
        let discarded = self.clone.discard();
        discarded.map_err(|error| GitError::io(&self.clone.dir, &error))
    }
}
