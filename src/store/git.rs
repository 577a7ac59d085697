//! The store on git: a remote's branch, seen through a private clone.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::{Mutex, OnceCell, watch};

use super::changes::{SEEN, compare};
use super::clone::PrivateClone;
use super::damage::Damage;
use super::folder::Folder;
use super::local::LocalRef;
use super::shards::Shards;
use super::upkeep::Upkeep;
use super::{GitError, GitErrorKind, Push, Store, Update};
use crate::format::archive;
use crate::format::ids::Revision;
use crate::format::shard::ShardUpdate;
use crate::format::tree::{BlobId, Writes};
use crate::git::objects::{self, Author, Objects};
use crate::git::remote::Identity;
use crate::git::remote::{Depth, FETCHED, Remote};
use crate::git::{trees, upkeep};

/// GitHub advises at most six pushes a minute to a repository. Gitee states no figure.
const RATED_HOSTS: [&str; 2] = ["github.com", "gitee.com"];
const RATED_INTERVAL: Duration = Duration::from_secs(10);
/// A fetch that changes more files than this reopens the clone to free memory. That costs little
/// next to reading so many files.
const MANY_FILES: usize = 5_000;

/// What to do when the branch has lost a commit that it held earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnRewind {
    /// Fail until the history is restored or the operator accepts the loss, so that no finished task reruns.
    Pause,
    /// Use the branch as it is. That is safe for a command that starts no work.
    Follow,
}

pub(crate) struct GitStore {
    pub(crate) remote: Remote,
    pub(crate) branch: String,
    pub(crate) folder: Folder,
    pub(crate) objects: Objects,
    clone: PrivateClone,
    on_rewind: OnRewind,
    author: OnceCell<Author>,
    local: Option<LocalRef>,
    hints: watch::Sender<()>,
    /// The tip that the remote listed just before the store was opened, until the first fetch uses
    /// it. The mutex is also held during each fetch.
    advertised: Mutex<Option<Revision>>,
    damage: Arc<Damage>,
    shards: Arc<Shards>,
    upkeep: Mutex<Upkeep>,
    /// Packs the remote itself. Set only in a worker, and only if `init` created the remote on this machine.
    remote_upkeep: Option<Mutex<Upkeep>>,
}

impl GitStore {
    pub(crate) fn open(
        remote: Remote,
        branch: String,
        folder: Folder,
        on_rewind: OnRewind,
        advertised: Option<Revision>,
    ) -> Result<Self, GitError> {
        let kind = if on_rewind == OnRewind::Pause {
            "worker"
        } else {
            "command"
        };
        let clone = PrivateClone::acquire(&folder, kind)
            .map_err(|error| GitError::io(&folder.0, &error))?;
        // A worker's clones hold the history that it has seen, from which a rewound branch is restored.
        if on_rewind == OnRewind::Follow && clone.is_first() {
            PrivateClone::remove_spare(&folder, kind);
        }
        let (objects, damage) = (
            Objects::start(clone.dir.clone())?,
            Arc::new(Damage::of(&clone.dir)),
        );
        let ours = remote
            .local_path()
            .filter(|dir| on_rewind == OnRewind::Pause && upkeep::is_ours(dir));
        let remote = if ours.is_some() {
            remote.without_upkeep()
        } else {
            remote
        };
        Ok(Self {
            shards: Shards::new(Some(&clone.dir), objects.clone(), damage.clone()),
            objects,
            damage,
            upkeep: Mutex::new(Upkeep::of(clone.dir.clone())),
            remote_upkeep: ours.map(|dir| Mutex::new(Upkeep::of(dir))),
            local: remote
                .local_path()
                .map(|repository| LocalRef::new(&repository, &branch)),
            remote,
            branch,
            folder,
            clone,
            on_rewind,
            author: OnceCell::new(),
            hints: watch::Sender::new(()),
            advertised: Mutex::new(advertised),
        })
    }

    pub(crate) async fn author(&self) -> &Author {
        let ask = async || {
            let Identity {
                name,
                email,
                signer,
            } = self.remote.identity().await;
            Author {
                signer,
                name: name.unwrap_or_else(|| "gitcrew".to_owned()),
                email: email.unwrap_or_else(|| "gitcrew@localhost".to_owned()),
            }
        };
        self.author.get_or_init(ask).await
    }

    /// Deepens the clone to the last `commits` commits. Returns whether it then has the whole history.
    pub(crate) async fn deepen(&self, commits: u32) -> Result<bool, GitError> {
        let _fetching = self.advertised.lock().await;
        if self.clone.is_shallow() {
            self.download(Depth::Commits(commits)).await?;
        }
        Ok(!self.clone.is_shallow())
    }

    /// The size of the remote's objects if the remote is local, and otherwise of this branch's history.
    pub(crate) async fn size_bytes(&self) -> Result<u64, GitError> {
        let local = self
            .remote
            .local_path()
            .filter(|path| path.join("objects").is_dir());
        if local.is_none() {
            self.deepen(i32::MAX as u32).await?;
        }
        let (mut folders, mut bytes) = (
            vec![
                local
                    .unwrap_or_else(|| self.clone.dir.clone())
                    .join("objects"),
            ],
            0,
        );
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                    metadata => bytes += metadata.map_or(0, |metadata| metadata.len()),
                }
            }
        }
        Ok(bytes)
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.clone.is_shallow()
    }

    async fn download(&self, depth: Depth) -> Result<Option<Revision>, GitError> {
        let boundary = self.clone.boundary();
        let fetched = self
            .remote
            .fetch(&self.clone.dir, &self.branch, depth)
            .await;
        if fetched.is_err() && !self.upkeep.lock().await.is_running() {
            self.clone.tidy();
        }
        let fetched = fetched?;
        if self.clone.boundary() != boundary {
            self.objects.reopen();
        }
        self.objects
            .with(move |repository| {
                if fetched {
                    objects::resolve(repository, FETCHED)
                } else {
                    Ok(None)
                }
            })
            .await
    }

    async fn try_fetch(
        &self,
        known: Option<&Revision>,
        advertised: Option<Revision>,
    ) -> Result<Update, GitError> {
        if let Some(damage) = self.damage.take() {
            self.upkeep.lock().await.abandon();
            tracing::warn!(
                "{} is damaged; rebuilding it ({damage})",
                self.clone.dir.display()
            );
            self.clone
                .discard()
                .map_err(|error| GitError::io(&self.clone.dir, &error))?;
            self.objects.reopen();
        }
        let epoch = self.folder.epoch();
        let last = self
            .clone
            .last_seen()
            .filter(|_| self.on_rewind == OnRewind::Pause);
        let must_follow = last
            .filter(|(_, seen_in)| *seen_in == epoch)
            .map(|(tip, _)| tip);
        let base = known.or(must_follow.as_ref()).cloned();
        let rewind = self
            .folder
            .rewind(&epoch)
            .filter(|_| self.on_rewind == OnRewind::Pause);

        let held = self
            .objects
            .with(|repository| objects::resolve(repository, SEEN))
            .await?;
        let named = advertised.or_else(|| self.local.as_ref()?.peek());
        let tip = match (&held, &base) {
            (Some(_), _) if named == held => named,
            (None, None) if rewind.is_none() => self.download(Depth::Tip).await?,
            // A rebuilt clone fetches the whole history, to see what happened since `base`.
            _ => self.download(Depth::New).await?,
        };
        if let Some((lost, message)) = rewind {
            let tip = tip.clone();
            let is_back = move |repository: &git2::Repository| match tip
                .filter(|_| objects::has_commit(repository, &lost))
            {
                Some(tip) => Ok(objects::commits_between(repository, &lost, &tip)?.is_some()),
                None => Ok(false),
            };
            if !self.objects.with(is_back).await? {
                return Err(GitError::new(GitErrorKind::Rewound, message));
            }
            self.folder.clear_rewind();
        }
        let mut update = match (&tip, known) {
            (Some(tip), Some(known)) if tip == known && held.as_ref() == Some(tip) => {
                Update::unchanged(tip)
            }
            _ => {
                let (known, guard, shards) =
                    (known.cloned(), must_follow.is_some(), self.shards.clone());
                let compare = move |repository: &git2::Repository| {
                    compare(
                        repository,
                        &shards,
                        base.as_ref(),
                        known.as_ref(),
                        tip,
                        guard,
                    )
                };
                self.objects
                    .with(compare)
                    .await?
                    .map_err(|lost| self.rewound(&lost, &epoch))?
            }
        };
        if update.changed.len() > MANY_FILES {
            // The packs that the files came from stay mapped into memory until the repository is reopened.
            self.objects.reopen();
        }
        let has_missed = self.damage.missed().is_some();
        if let Some(tip) = update.tip.as_ref().filter(|_| has_missed) {
            update
                .shard_updates
                .retain(|shard_updates| shard_updates.shard.is_none());
            update
                .shard_updates
                .extend(self.shard_updates(None, tip).await?);
            let tip = tip.clone();
            let runs = move |repository: &_| super::changes::runs(repository, &tip);
            update.changed.extend(self.objects.with(runs).await?);
            *self.damage.missed() = None;
        }
        self.clone.note_seen(update.tip.as_ref(), &epoch);
        Ok(update)
    }

    async fn tend(&self) {
        // Reopen after packing: libgit2 keeps deleted packs open, so their disk space isn't freed.
        let objects = self.objects.clone();
        self.upkeep.lock().await.start(move || objects.reopen());
        if let Some(upkeep) = &self.remote_upkeep {
            upkeep.lock().await.start(|| ());
        }
    }

    fn rewound(&self, lost: &Revision, epoch: &str) -> GitError {
        let (address, branch, kept) = (
            self.remote.address(),
            &self.branch,
            format!("refs/gitcrew/lost/{lost}"),
        );
        let restore = if self.clone.dir.join(&kept).exists() {
            format!(
                "git --git-dir '{}' push --force '{address}' {kept}:refs/heads/{branch}",
                self.clone.dir.display()
            )
        } else {
            "push that commit from a clone that has it".to_owned()
        };
        let message = format!(
            "the branch {branch} of {address} no longer holds commit {}, so finished tasks could run again. \
             To restore it: {restore} -- or, to go on from the remote as it is, run on this machine: \
             gitcrew status --accept-rewind",
            lost.short(),
        );
        self.folder.note_rewind(epoch, lost, &message);
        GitError::new(GitErrorKind::Rewound, message)
    }

    /// A reader of the shards of old commits. It has its own thread, so it can be used inside a call to `objects`.
    pub(crate) fn past_shards(&self) -> Result<Arc<Shards>, GitError> {
        let objects = Objects::start(self.clone.dir.clone())?;
        Ok(Shards::new(None, objects, self.damage.clone()))
    }

    /// Fails if a read of the archive failed, in which case the snapshot may be missing a task.
    pub(crate) fn check_archive(&self) -> Result<(), GitError> {
        self.damage.missed().clone().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Store for GitStore {
    async fn fetch(&self, known: Option<&Revision>) -> Result<Update, GitError> {
        let mut advertised = self.advertised.lock().await;
        self.tend().await;
        if known.is_none() {
            // The first fetch waits for upkeep. Otherwise a short-lived process would never let it finish.
            self.upkeep.lock().await.finish().await;
            if let Some(upkeep) = &self.remote_upkeep {
                upkeep.lock().await.finish().await;
            }
        }
        match self
            .try_fetch(known, advertised.take())
            .await
            .inspect_err(|fault| self.damage.note(fault))
        {
            Err(fault) if fault.kind == GitErrorKind::Damaged => self
                .try_fetch(known, None)
                .await
                .inspect_err(|fault| self.damage.note(fault)),
            fetched => fetched,
        }
    }

    async fn commit(
        &self,
        parent: Option<&Revision>,
        writes: Writes,
        message: String,
        time: Timestamp,
    ) -> Result<Revision, GitError> {
        self.check_archive()?;
        let (parent, author) = (parent.cloned(), self.author().await.clone());
        let write = move |repository: &git2::Repository| {
            objects::write_commit(
                repository,
                parent.as_ref(),
                &writes,
                &message,
                &author,
                time,
            )
        };
        self.objects
            .with(write)
            .await
            .inspect_err(|fault| self.damage.note(fault))
    }

    async fn push(&self, parent: Option<&Revision>, commit: &Revision) -> Push {
        if self
            .local
            .as_ref()
            .and_then(LocalRef::peek)
            .is_some_and(|tip| Some(&tip) != parent && tip != *commit)
        {
            return Push::Conflict("the tip has moved".to_owned());
        }
        let push = self
            .remote
            .push(&self.clone.dir, &self.branch, parent, commit)
            .await;
        match &push {
            Push::Accepted => {
                let epoch = self
                    .clone
                    .last_seen()
                    .map_or_else(|| self.folder.epoch(), |(_, epoch)| epoch);
                self.clone.note_seen(Some(commit), &epoch);
                let tip = commit.clone();
                if let Err(fault) = self
                    .objects
                    .with(move |repository| objects::set_ref(repository, SEEN, &tip))
                    .await
                {
                    self.damage.note(&fault);
                }
                self.tend().await;
            }
            Push::Unknown(fault) => self.damage.note(fault),
            Push::Conflict(_) | Push::Refused(_) => {}
        }
        push
    }

    async fn shard_updates(
        &self,
        parent: Option<&Revision>,
        commit: &Revision,
    ) -> Result<Vec<ShardUpdate>, GitError> {
        let (parent, commit, shards) = (parent.cloned(), commit.clone(), self.shards.clone());
        let open = move |repository: &git2::Repository| {
            let (_, folders) =
                trees::diff_around(repository, parent.as_ref(), &commit, archive::is_shard)?;
            shards.open(repository, folders)
        };
        self.objects
            .with(open)
            .await
            .inspect_err(|fault| self.damage.note(fault))
    }

    fn usual_push_interval(&self) -> Duration {
        let host = format!(".{}", self.remote.host().to_lowercase());
        let is_rated = RATED_HOSTS
            .iter()
            .any(|rated| host.ends_with(&format!(".{rated}")));
        if is_rated {
            RATED_INTERVAL
        } else {
            Duration::ZERO
        }
    }

    async fn read(&self, blob: BlobId, max_bytes: u64) -> Result<Option<Arc<[u8]>>, GitError> {
        self.objects
            .with(move |repository| objects::read_blob(repository, blob, max_bytes))
            .await
            .inspect_err(|fault| self.damage.note(fault))
    }

    fn hints(&self) -> watch::Receiver<()> {
        if let Some(local) = &self.local {
            local.watch(&self.hints);
        }
        self.hints.subscribe()
    }
}
