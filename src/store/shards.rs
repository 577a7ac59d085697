//! The archive's shards and the closed runs in a private clone, and indexes on disk that avoid opening unchanged folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use git2::{Oid, Repository};

use super::damage::Damage;
use super::{GitError, changes};
use crate::format::flow::closed::{self, ClosedRuns};
use crate::format::shard::{Census, Shard, ShardSource, ShardUpdate, Tag};
use crate::format::sync::lock;
use crate::format::tree::{BlobId, Changed, Entry};
use crate::format::{archive, limits};
use crate::git::objects::{self, Objects};
use crate::git::trees::{self, Closed, Difference};

/// Maps a shard's folder to its tree id and census. Only shards whose files are all sealed are listed.
type Index = HashMap<String, (String, Arc<Census>)>;

pub(crate) struct Shards {
    objects: Objects,
    damage: Arc<Damage>,
    file: Option<PathBuf>,
    /// Holds a file for each shard: its tree's id, its tags, and a hash of both.
    tags: Option<PathBuf>,
    /// Holds the marks of each tree under `runs/` that had only closed runs, by the tree's id.
    runs: Option<PathBuf>,
    index: OnceLock<Mutex<Index>>,
}

struct Tree {
    shards: Arc<Shards>,
    folder: String,
    oid: Oid,
}

impl Shards {
    /// The indexes are kept in the folder `cache`, if there is one.
    pub(super) fn new(cache: Option<&Path>, objects: Objects, damage: Arc<Damage>) -> Arc<Self> {
        Arc::new(Self {
            objects,
            damage,
            file: cache.map(|dir| dir.join("archive-index-1.json")),
            tags: cache.map(|dir| dir.join("archive-groups-1")),
            runs: cache.map(|dir| dir.join("closed-runs-1.json")),
            index: OnceLock::new(),
        })
    }

    pub(crate) fn open(
        self: &Arc<Self>,
        repository: &Repository,
        folders: Vec<Closed>,
    ) -> Result<Vec<ShardUpdate>, GitError> {
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let cached = || serde_json::from_slice(&std::fs::read(self.file.as_ref()?).ok()?).ok();
        let index = self
            .index
            .get_or_init(|| Mutex::new(cached().unwrap_or_default()));
        let mut index = lock(index);
        let (mut shard_updates, mut is_new) = (Vec::new(), false);
        for (folder, oid) in folders {
            let Some(oid) = oid else {
                shard_updates.push(ShardUpdate {
                    folder,
                    shard: None,
                    loose: Vec::new(),
                });
                continue;
            };
            let (census, loose) = match index
                .get(&folder)
                .filter(|(tree, _)| *tree == oid.to_string())
            {
                Some((_, census)) => (census.clone(), Vec::new()),
                None => {
                    let (census, loose) = survey(trees::files(repository, &folder, oid)?);
                    if loose.is_empty() {
                        index.insert(folder.clone(), (oid.to_string(), census.clone()));
                        is_new = true;
                    }
                    (census, changes::with_content(repository, loose)?)
                }
            };
            let tree = Tree {
                shards: self.clone(),
                folder: folder.clone(),
                oid,
            };
            shard_updates.push(ShardUpdate {
                folder,
                shard: Some(Shard::new(census, tree)),
                loose,
            });
        }
        if let Some(file) = self.file.as_ref().filter(|_| is_new) {
            // A truncated index fails to parse, and is then rebuilt.
            let _ = std::fs::write(file, serde_json::to_vec(&*index).unwrap_or_default());
        }
        Ok(shard_updates)
    }

    /// Returns those of the folders of runs in which all have closed, and the files of the others.
    pub(super) fn open_runs(
        self: &Arc<Self>,
        repository: &Repository,
        folders: Vec<Closed>,
    ) -> Result<(Vec<Arc<ClosedRuns>>, Vec<Changed>), GitError> {
        let cache = self.runs.as_ref().filter(|_| !folders.is_empty());
        let cached = cache.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        let known: HashMap<String, Arc<[u64]>> = cached.unwrap_or_default();
        let (mut index, mut closed_runs, mut others) = (HashMap::new(), Vec::new(), Vec::new());
        for (folder, oid) in folders
            .into_iter()
            .filter_map(|(folder, oid)| Some((folder, oid?)))
        {
            let marks = match known.get(&oid.to_string()) {
                Some(marks) => marks.clone(),
                None => {
                    let files =
                        changes::with_content(repository, trees::files(repository, &folder, oid)?)?;
                    let Some(marks) = closed::marks(&folder, &files) else {
                        others.extend(files);
                        continue;
                    };
                    marks
                }
            };
            index.insert(oid.to_string(), marks.clone());
            let tree = Tree {
                shards: self.clone(),
                folder: folder.clone(),
                oid,
            };
            closed_runs.push(ClosedRuns::new(folder, marks, tree));
        }
        if let Some(file) = cache.filter(|_| index != known) {
            let _ = std::fs::write(file, serde_json::to_vec(&index).unwrap_or_default());
        }
        Ok((closed_runs, others))
    }

    fn read<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Repository) -> Result<T, GitError> + Send + 'static,
    ) -> Option<T> {
        let miss = |fault: GitError| {
            self.damage.note(&fault);
            *self.damage.missed() = Some(fault);
        };
        self.objects.wait_for(act).map_err(miss).ok()
    }
}

/// Counts the sealed files, and returns the others.
fn survey(files: Vec<Difference>) -> (Arc<Census>, Vec<Difference>) {
    let (sealed, loose): (Vec<_>, _) = files.into_iter().partition(|file| {
        matches!(file.after, Some(Entry::File(blob)) if archive::sealed(&file.path, blob).is_some())
    });
    let labels: Vec<_> = sealed
        .iter()
        .filter_map(|file| archive::Label::of(&file.path))
        .collect();
    (Arc::new(Census::of(&labels)), loose)
}

impl Tree {
    fn tags_file(&self) -> Option<PathBuf> {
        Some(
            self.shards
                .tags
                .as_ref()?
                .join(self.folder.replace('/', "-")),
        )
    }
}

impl ShardSource for Tree {
    fn kept_tags(&self) -> Option<(Vec<Tag>, bool)> {
        let bytes = std::fs::read(self.tags_file()?).ok()?;
        let (content, hash) = bytes.split_last_chunk()?;
        let (tree, numbers) = content
            .split_first_chunk::<20>()
            .filter(|_| BlobId::of(content) == BlobId(*hash))?;
        let tag = |[blob, group]: &[[u8; 8]; 2]| Tag {
            blob: u64::from_le_bytes(*blob),
            group: u64::from_le_bytes(*group),
        };
        let tags = numbers.as_chunks().0.as_chunks().0.iter().map(tag);
        Some((tags.collect(), tree == self.oid.as_bytes()))
    }

    fn keep_tags(&self, tags: &[Tag]) {
        let mut bytes = self.oid.as_bytes().to_vec();
        bytes.extend(
            tags.iter()
                .flat_map(|tag| [tag.blob, tag.group])
                .flat_map(u64::to_le_bytes),
        );
        bytes.extend(BlobId::of(&bytes).0);
        // A file that is missing or cut short is rebuilt.
        if let Some((dir, file)) = self.shards.tags.as_ref().zip(self.tags_file()) {
            let _ = std::fs::create_dir(dir);
            let _ = std::fs::write(file, bytes);
        }
    }
    fn files(&self) -> Option<Vec<(String, BlobId)>> {
        let (folder, oid) = (self.folder.clone(), self.oid);
        let files = self
            .shards
            .read(move |repository| trees::files(repository, &folder, oid))?;
        let plain = |file: Difference| match file.after {
            Some(Entry::File(blob)) => Some((file.path, blob)),
            _ => None,
        };
        Some(files.into_iter().filter_map(plain).collect())
    }

    fn read(&self, blobs: Vec<BlobId>) -> Option<Vec<Arc<[u8]>>> {
        self.shards.read(move |repository| {
            let read = |blob| {
                Ok(
                    objects::read_blob(repository, blob, limits::DOCUMENT_BYTES)?
                        .unwrap_or_default(),
                )
            };
            blobs.into_iter().map(read).collect()
        })
    }
}
