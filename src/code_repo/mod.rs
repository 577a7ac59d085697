//! The repositories that tasks work on: checkouts, work branches and merges. Knows nothing of tasks.

mod checkout;
mod conversion;
mod landing;
mod lfs;
mod merge;
mod merge_base;
mod pull_requests;
mod repo;
mod repos;
pub(crate) mod saved;

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use git2::Oid;

use crate::format::code::Work;
use crate::format::ids::{self, Revision};
use crate::format::text;
use crate::git::objects::Author;
use crate::git::remote::Remote;
use crate::git::{GitError, GitErrorKind, Push, upkeep, worktree};
use crate::store::folder;
pub(crate) use checkout::{CACHE, CheckedOut, INPUTS};
pub(crate) use conversion::Content;
pub(crate) use landing::Landing;
pub(crate) use merge_base::Missing;
pub(crate) use repo::Repo;
pub(crate) use repos::Repos;

/// How the name on every commit that a worker writes ends.
const SIGNATURE: &str = " (gitcrew)";
const DAMAGED: &str = "gitcrew-damaged";
const LOCK_POLL: Duration = Duration::from_millis(25);

/// A bare copy of one repository, shared by every slot and process that has this state folder.
/// It is a cache: deleting it loses nothing.
#[derive(Clone)]
pub(crate) struct CodeClone {
    pub(crate) remote: Remote,
    dir: PathBuf,
    /// The queue's branch, if the queue is stored in this repository.
    queue_branch: Option<String>,
    /// Tells this queue's refs from those of other queues that work on the repository.
    pub(crate) queue_key: String,
    /// Whether the operator has named the repository's Git LFS server.
    has_lfs_url: bool,
}

impl CodeClone {
    /// Whether this is another repository than the one that holds the queue, and so may have fewer readers.
    pub(crate) fn is_apart_from_queue(&self) -> bool {
        self.queue_branch.is_none()
    }

    /// The folder for what the repository's set-up downloads.
    pub(crate) fn cache(&self) -> PathBuf {
        self.dir.with_extension("cache")
    }

    pub(crate) fn is_queue_branch(&self, branch: &str) -> bool {
        let queue_branch = self.queue_branch.as_deref();
        queue_branch.is_some_and(|queue| queue.eq_ignore_ascii_case(branch))
    }

    /// The remote's default branch, or else `main` or `master`.
    pub(crate) async fn default_branch(&self) -> Result<Option<String>, GitError> {
        Ok(self.remote.branches().await?.default_or_usual())
    }

    /// Fetches the remote's branches. The queue's branch has a long history and is seldom needed,
    /// so it is skipped unless it is in `wanted`.
    pub(crate) async fn refresh(&self, wanted: &[&str]) -> Result<(), GitError> {
        let except = self.queue_branch.as_deref();
        let except = except.filter(|queue| !wanted.contains(queue));
        let _turn = self.lock("fetch").await?;
        let fetch = async || {
            if self.dir.join(DAMAGED).exists() {
                tracing::warn!("rebuilding {}, which is damaged", self.dir.display());
                std::fs::remove_dir_all(&self.dir)
                    .map_err(|error| GitError::io(&self.dir, &error))?;
            }
            Repo::create(&self.dir)?;
            self.noting_damage(self.remote.fetch_all(&self.dir, except).await)
        };
        match fetch().await {
            Err(fault) if fault.kind == GitErrorKind::Damaged => fetch().await?,
            fetched => fetched?,
        }
        if let Err(fault) = upkeep::tidy(&self.dir).await {
            tracing::warn!("{} wasn't packed: {fault}", self.dir.display());
        }
        Ok(())
    }

    async fn fetch_refs(&self, refspecs: &[String]) -> Result<(), GitError> {
        if refspecs.is_empty() {
            return Ok(());
        }
        let _turn = self.lock("fetch").await?;
        Repo::create(&self.dir)?;
        self.noting_damage(self.remote.fetch_refs(&self.dir, refspecs).await)
    }

    /// Makes the clone if there is none, for what needs no fetch.
    pub(crate) async fn create(&self) -> Result<(), GitError> {
        let _turn = self.lock("fetch").await?;
        Repo::create(&self.dir)
    }

    /// If `done` reports a damaged clone, leaves a marker file that makes the next fetch rebuild
    /// the clone. A fetch reads too little to notice all damage itself.
    fn noting_damage<T>(&self, done: Result<T, GitError>) -> Result<T, GitError> {
        done.inspect_err(|fault| {
            if fault.kind == GitErrorKind::Damaged {
                let _ = std::fs::write(self.dir.join(DAMAGED), &fault.message);
            }
        })
    }

    /// Waits until nobody else on this machine is doing `what` with the repository.
    pub(crate) async fn lock(&self, what: &str) -> Result<File, GitError> {
        let path = self.dir.with_extension(ids::digest(what, 8) + ".lock");
        loop {
            match folder::try_lock(&path, true).map_err(|error| GitError::io(&path, &error))? {
                Some(held) => return Ok(held),
                None => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    /// Reads or adds objects, on a thread that may block.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Repo) -> Result<T, GitError> + Send + 'static,
    ) -> Result<T, GitError> {
        let dir = self.dir.clone();
        let done = tokio::task::spawn_blocking(move || act(&Repo::open(&dir)?)).await;
        let done = done.map_err(|crash| GitError::new(GitErrorKind::Refused, crash.to_string()))?;
        self.noting_damage(done)
    }

    pub(crate) async fn author(&self, agent: &str) -> Author {
        let name = text::one_line(&agent.replace(['<', '>'], " "));
        let identity = self.remote.identity().await;
        let email = identity.email.filter(|it| !it.is_empty());
        Author {
            signer: identity.signer,
            name: format!("{name}{SIGNATURE}"),
            email: email.unwrap_or_else(|| "gitcrew@localhost".to_owned()),
        }
    }

    /// The base and the commit of `work`, fetched if need be. `None` if the repository no longer has them.
    pub(crate) async fn commits_of(&self, work: &Work) -> Result<Option<(Oid, Oid)>, GitError> {
        let (base, commit) = (work.base.clone(), work.commit.clone());
        let find = move |repo: &Repo| Ok(repo.commit(&base).zip(repo.commit(&commit)));
        if !self.dir.exists() || self.with(find.clone()).await?.is_none() {
            self.refresh(&[]).await?;
            self.fetch_work(vec![work.clone()]).await?;
        }
        self.with(find).await
    }

    /// The files of a commit or tree that still contain gitcrew's conflict markers.
    pub(crate) async fn marked(&self, tree: Oid) -> Result<Vec<String>, GitError> {
        worktree::files_with(&self.dir, tree, &merge::markers()).await
    }

    /// See [`worktree::diff`].
    pub(crate) async fn diff(
        &self,
        from: Oid,
        to: Oid,
        is_stat: bool,
    ) -> Result<Vec<u8>, GitError> {
        worktree::diff(&self.dir, from, to, is_stat).await
    }

    /// Moves `branch` to `commit` if the branch is at `expected`. With `None`, creates the branch.
    pub(crate) async fn push(&self, branch: &str, expected: Option<Oid>, commit: Oid) -> Push {
        if self.is_queue_branch(branch) {
            return Push::Refused(format!("{branch} is the queue's own branch"));
        }
        let (expected, commit) = (expected.map(revision), revision(commit));
        self.remote
            .push(&self.dir, branch, expected.as_ref(), &commit)
            .await
    }

    /// Deletes a branch that is no longer needed, unless it has moved from `tip`. A failure is only
    /// logged, since a leftover branch does no harm.
    pub(crate) async fn retire(&self, branch: &str, tip: Oid) {
        if !self.is_queue_branch(branch) {
            let pushed = self
                .delete(&format!("refs/heads/{branch}"), &revision(tip))
                .await;
            tracing::debug!("deleting {branch}: {pushed:?}");
        }
    }

    /// Deletes the ref with this full name, unless it has moved from `tip`.
    pub(crate) async fn delete(&self, name: &str, tip: &Revision) -> Push {
        match self.create().await {
            Ok(()) => self.remote.delete(&self.dir, name, tip).await,
            Err(fault) => Push::Unknown(fault),
        }
    }
}

fn refused(why: impl Into<String>) -> GitError {
    GitError::new(GitErrorKind::Refused, why)
}

/// Parses a full commit id. Commit ids read from the queue must pass this check before they reach git.
pub(crate) fn commit_id(text: &str) -> Option<Oid> {
    text.parse().ok().filter(|_| text.len() == 40)
}

fn revision(commit: Oid) -> Revision {
    Revision(commit.to_string())
}
