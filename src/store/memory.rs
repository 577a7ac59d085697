//! The store in memory, for simulation. Like git, it names a commit by its content.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use jiff::Timestamp;
use tokio::sync::watch;

use super::{GitError, GitErrorKind, Push, Store, Update};
use crate::format::file_kind::FileKind;
use crate::format::flow::closed::{self, ClosedRuns};
use crate::format::ids::{self, Revision};
use crate::format::shard::{Census, Shard, ShardSource, ShardUpdate};
use crate::format::tree::{BlobId, Changed, Entry, Writes};
use crate::format::{archive, path};

/// The remote that stores share.
#[derive(Clone, Default)]
pub(crate) struct Hub(Arc<Mutex<History>>);

#[derive(Default)]
pub(crate) struct History {
    pub(crate) tip: Option<Revision>,
    /// Every commit that was built, pushed or not.
    pub(crate) commits: BTreeMap<Revision, Commit>,
    /// Every commit that has been the tip, in order.
    pub(crate) accepted: Vec<Revision>,
    blobs: HashMap<[u8; 20], Arc<[u8]>>,
}

pub(crate) struct Commit {
    pub(crate) parent: Option<Revision>,
    pub(crate) message: String,
    pub(crate) writes: Writes,
    tree: OrdMap<String, BlobId>,
}

/// What one machine remembers across restarts: the last tip that it saw.
pub(crate) type LastSeen = Arc<Mutex<Option<Revision>>>;

pub(crate) struct MemoryStore {
    pub(crate) hub: Hub,
    /// With `None`, the store follows a rewind instead of pausing.
    pub(crate) last_seen: Option<LastSeen>,
    pub(crate) hints: watch::Sender<()>,
}

impl Hub {
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap()
    }

    pub(crate) fn store(&self, last_seen: Option<LastSeen>) -> MemoryStore {
        MemoryStore {
            hub: self.clone(),
            last_seen,
            hints: watch::Sender::new(()),
        }
    }
}

impl History {
    pub(crate) fn build(
        &mut self,
        parent: Option<&Revision>,
        writes: Writes,
        message: String,
        time: Timestamp,
    ) -> Revision {
        let mut tree = self.tree(parent);
        let mut content = format!("{parent:?} {} {message}", time.as_second());
        for (path, bytes) in &writes {
            let blob = bytes.as_deref().map(BlobId::of);
            content.push_str(&format!(
                "{path} {:?}",
                blob.map(|blob| u128::from_le_bytes(blob.0[..16].try_into().unwrap()))
            ));
            match blob.zip(bytes.clone()) {
                Some((blob, bytes)) => {
                    self.blobs.insert(blob.0, bytes);
                    tree.insert(path.clone(), blob)
                }
                None => tree.remove(path),
            };
        }
        let revision = Revision(ids::digest(&content, 16));
        self.commits.insert(
            revision.clone(),
            Commit {
                parent: parent.cloned(),
                message,
                writes,
                tree,
            },
        );
        revision
    }

    pub(crate) fn push(&mut self, commit: &Revision) -> Push {
        if self.tip.as_ref() == Some(commit) {
            // Git also accepts a push of the current tip, whatever `--force-with-lease` expects.
            return Push::Accepted;
        }
        if self.tip != self.commits[commit].parent {
            return Push::Conflict("stale info".to_owned());
        }
        self.tip = Some(commit.clone());
        self.accepted.push(commit.clone());
        Push::Accepted
    }

    /// `to` and its ancestors, newest first.
    pub(crate) fn ancestry<'a>(
        &'a self,
        to: Option<&'a Revision>,
    ) -> impl Iterator<Item = &'a Revision> {
        std::iter::successors(to, |revision| self.commits[*revision].parent.as_ref())
    }

    pub(crate) fn changes(&self, from: Option<&Revision>, to: Option<&Revision>) -> Vec<Changed> {
        let (old, new) = (self.tree(from), self.tree(to));
        let changed = |item: DiffItem<'_, '_, String, BlobId>| match item {
            DiffItem::Add(path, blob)
            | DiffItem::Update {
                new: (path, blob), ..
            } => self.changed(path, Some(*blob)),
            DiffItem::Remove(path, _) => self.changed(path, None),
        };
        old.diff(&new).map(changed).collect()
    }

    /// Like [`Self::changes`], but changes to the archive are returned as whole shards.
    fn update(
        &self,
        from: Option<&Revision>,
        to: Option<&Revision>,
    ) -> (Vec<Changed>, Vec<ShardUpdate>) {
        let (archived, changed): (Vec<_>, _) = (self.changes(from, to).into_iter())
            .partition(|changed| archive::shard_of(&changed.path).is_some());
        let folders: BTreeSet<_> = archived
            .iter()
            .filter_map(|changed| archive::shard_of(&changed.path))
            .collect();
        let tree = self.tree(to);
        let shard_updates = |folder: &str| {
            let files = tree.range(format!("{folder}/")..format!("{folder}0"));
            let (sealed, loose): (Vec<_>, Vec<_>) =
                files.partition(|(file, blob)| archive::sealed(file, **blob).is_some());
            let labels: Vec<_> = sealed
                .iter()
                .filter_map(|(file, _)| archive::Label::of(file))
                .collect();
            let source = Files(
                sealed
                    .iter()
                    .map(|(file, blob)| ((*file).clone(), self.blobs[&blob.0].clone()))
                    .collect(),
            );
            ShardUpdate {
                folder: folder.to_owned(),
                shard: Some(Shard::new(Census::of(&labels).into(), source)),
                loose: loose
                    .into_iter()
                    .map(|(file, blob)| self.changed(file, Some(*blob)))
                    .collect(),
            }
        };
        (changed, folders.into_iter().map(shard_updates).collect())
    }

    fn changed(&self, path: &str, blob: Option<BlobId>) -> Changed {
        Changed {
            path: path.to_owned(),
            entry: blob.map(Entry::File),
            content: blob
                .filter(|_| FileKind::of(path).is_some())
                .map(|blob| self.blobs[&blob.0].clone()),
        }
    }

    pub(crate) fn file(&self, path: &str) -> Option<Arc<[u8]>> {
        Some(self.blobs[&self.tree(self.tip.as_ref()).get(path)?.0].clone())
    }

    fn tree(&self, at: Option<&Revision>) -> OrdMap<String, BlobId> {
        at.map(|revision| self.commits[revision].tree.clone())
            .unwrap_or_default()
    }
}

/// Takes the folders in which every run has closed out of a whole tree's `files`, as the store on git does.
fn take_closed_runs(files: &mut Vec<Changed>) -> Vec<Arc<ClosedRuns>> {
    let folder_of = |file: &Changed| path::folders(&file.path).nth(1).map(str::to_owned);
    let folders = BTreeSet::from_iter(files.iter().filter_map(folder_of));
    let take = |folder: String| {
        let is_inside = |file: &Changed| folder_of(file).as_ref() == Some(&folder);
        let inside = Vec::from_iter(files.iter().filter(|it| is_inside(it)).cloned());
        let marks = closed::marks(&folder, &inside)?;
        files.retain(|file| !is_inside(file));
        let contents = inside
            .into_iter()
            .filter_map(|it| Some((it.path, it.content?)));
        Some(ClosedRuns::new(folder, marks, Files(contents.collect())))
    };
    (folders
        .into_iter()
        .filter(|it| closed::is_folder(it))
        .filter_map(take))
    .collect()
}

struct Files(Vec<(String, Arc<[u8]>)>);

impl ShardSource for Files {
    fn files(&self) -> Option<Vec<(String, BlobId)>> {
        Some(
            self.0
                .iter()
                .map(|(file, bytes)| (file.clone(), BlobId::of(bytes)))
                .collect(),
        )
    }

    fn read(&self, blobs: Vec<BlobId>) -> Option<Vec<Arc<[u8]>>> {
        let content = |blob| self.0.iter().find(|(_, bytes)| BlobId::of(bytes) == blob);
        blobs
            .into_iter()
            .map(|blob| Some(content(blob)?.1.clone()))
            .collect()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn fetch(&self, known: Option<&Revision>) -> Result<Update, GitError> {
        let history = self.hub.history();
        let tip = history.tip.as_ref();
        let follows = |base: &Revision| history.ancestry(tip).any(|revision| revision == base);
        if let Some(last_seen) = &self.last_seen {
            let mut last_seen = last_seen.lock().unwrap();
            if last_seen.as_ref().is_some_and(|seen| !follows(seen)) {
                return Err(GitError::new(
                    GitErrorKind::Rewound,
                    "the branch was rewound",
                ));
            }
            *last_seen = tip.cloned();
        }
        let known = known.filter(|known| follows(known));
        if let Some(tip) = tip.filter(|_| known == tip) {
            return Ok(Update::unchanged(tip));
        }
        let new = history
            .ancestry(tip)
            .take_while(|revision| Some(*revision) != known);
        let commits = known.map(|_| {
            new.map(|revision| (revision.clone(), history.commits[revision].message.clone()))
                .collect()
        });
        let (mut changed, shard_updates) = history.update(known, tip);
        Ok(Update {
            closed_runs: match known {
                Some(_) => Vec::new(),
                None => take_closed_runs(&mut changed),
            },
            tip: tip.cloned(),
            changed,
            shard_updates,
            commits,
        })
    }

    async fn commit(
        &self,
        parent: Option<&Revision>,
        writes: Writes,
        message: String,
        time: Timestamp,
    ) -> Result<Revision, GitError> {
        Ok(self.hub.history().build(parent, writes, message, time))
    }

    async fn push(&self, _parent: Option<&Revision>, commit: &Revision) -> Push {
        let push = self.hub.history().push(commit);
        if let Some(last_seen) = self.last_seen.as_ref().filter(|_| push == Push::Accepted) {
            *last_seen.lock().unwrap() = Some(commit.clone());
        }
        push
    }

    async fn shard_updates(
        &self,
        parent: Option<&Revision>,
        commit: &Revision,
    ) -> Result<Vec<ShardUpdate>, GitError> {
        Ok(self.hub.history().update(parent, Some(commit)).1)
    }

    async fn read(&self, blob: BlobId, max_bytes: u64) -> Result<Option<Arc<[u8]>>, GitError> {
        Ok(Some(self.hub.history().blobs[&blob.0].clone())
            .filter(|bytes| bytes.len() as u64 <= max_bytes))
    }

    fn hints(&self) -> watch::Receiver<()> {
        self.hints.subscribe()
    }
}
