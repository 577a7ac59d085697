//! The archive's shards and the closed runs in a private clone, and indexes on disk that avoid opening unchanged folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use git2::{Oid, Repository};

use super::damage::Damage;
use super::{GitError, changes, kept};
use crate::format::flow::closed::{self, ClosedRuns};
use crate::format::shard::{Census, Shard, ShardSource, ShardUpdate, Tag};
use crate::format::sync::lock;
use crate::format::tree::{BlobId, Changed, Entry};
use crate::format::{archive, limits};
use crate::git::objects::{self, Objects};
use crate::git::trees::{self, Closed, Difference};

/// Maps a shard's folder to its tree id and census. Only shards whose files are all sealed are listed.
type Index = HashMap<String, (Oid, Arc<Census>)>;

pub(crate) struct Shards {
    objects: Objects,
    damage: Arc<Damage>,
    file: Option<PathBuf>,
    /// Holds two files for each shard, one of its tags and one of its files' names. Each starts with its tree's id.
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
            file: cache.map(|dir| dir.join("archive-index-2")),
            tags: cache.map(|dir| dir.join("archive-groups-2")),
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
        let cached = || read_index(&kept::read(self.file.as_ref()?)?);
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
            let (census, loose) = match index.get(&folder) {
                Some((tree, census)) if *tree == oid => (census.clone(), Vec::new()),
                earlier => {
                    let (census, loose) =
                        match earlier.and_then(|it| grown(repository, &folder, it, oid)) {
                            Some(census) => (census, Vec::new()),
                            None => survey(trees::files(repository, &folder, oid)?),
                        };
                    let census = Arc::new(census);
                    if loose.is_empty() {
                        index.insert(folder.clone(), (oid, census.clone()));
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
            kept::write(file, index_bytes(&index));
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

/// For each shard: its folder, its tree's id, how many files and marks it has, and the marks.
fn index_bytes(index: &Index) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (folder, (tree, census)) in index {
        bytes.extend([folder.as_bytes(), tree.as_bytes()].concat());
        kept::push_numbers(&mut bytes, [census.files as u64, census.len() as u64]);
        kept::push_numbers(&mut bytes, census.marks.iter().copied());
    }
    bytes
}

fn read_index(mut bytes: &[u8]) -> Option<Index> {
    let mut index = Index::new();
    while let Some(folder) = bytes.split_off(.."done/00".len()) {
        let tree = Oid::from_bytes(bytes.split_off(..20)?).ok()?;
        let mut counts = kept::numbers(bytes.split_off(..16)?).map(|it| it as usize);
        let (files, marks) = (counts.next()?, counts.next()?);
        let marks = kept::numbers(bytes.split_off(..marks.checked_mul(8)?)?).collect();
        let folder = str::from_utf8(folder).ok()?.to_owned();
        index.insert(folder, (tree, Arc::new(Census { marks, files })));
    }
    Some(index)
}

/// The census of `tree`, from that of an earlier version, if it has only gained sealed files of new tasks.
fn grown(
    repository: &Repository,
    folder: &str,
    (earlier, census): &(Oid, Arc<Census>),
    tree: Oid,
) -> Option<Census> {
    let files = trees::files_since(repository, folder, Some(*earlier), tree).ok()?;
    let are_new = files.iter().all(|file| file.before.is_none());
    let (added, loose) = survey(files);
    census
        .joined(&added)
        .filter(|_| are_new && loose.is_empty())
}

/// Counts the sealed files, and returns the others.
fn survey(files: Vec<Difference>) -> (Census, Vec<Difference>) {
    let (sealed, loose): (Vec<_>, _) = files.into_iter().partition(|file| {
        matches!(file.after, Some(Entry::File(blob)) if archive::sealed(&file.path, blob).is_some())
    });
    let labels: Vec<_> = sealed
        .iter()
        .filter_map(|file| archive::Label::of(&file.path))
        .collect();
    (Census::of(&labels), loose)
}

impl Tree {
    fn kept_file(&self, kind: &str) -> Option<PathBuf> {
        let name = format!("{}.{kind}", self.folder.replace('/', "-"));
        Some(self.shards.tags.as_ref()?.join(name))
    }

    /// Each file is its blob's id, its path and a NUL.
    fn kept_files(&self) -> Option<Vec<(String, BlobId)>> {
        let bytes = kept::read(&self.kept_file("files")?)?;
        let (mut rest, mut files) = (bytes.strip_prefix(self.oid.as_bytes())?, Vec::new());
        while let Some((blob, tail)) = rest.split_first_chunk() {
            let (path, tail) = tail.split_at(memchr::memchr(0, tail)?);
            files.push((str::from_utf8(path).ok()?.to_owned(), BlobId(*blob)));
            rest = &tail[1..];
        }
        Some(files)
    }
}

impl ShardSource for Tree {
    fn kept_tags(&self) -> Option<(Vec<Tag>, bool)> {
        let bytes = kept::read(&self.kept_file("tags")?)?;
        let (tree, numbers) = bytes.split_first_chunk::<20>()?;
        let tag = |[blob, group]: &[[u8; 8]; 2]| Tag {
            blob: u64::from_le_bytes(*blob),
            group: u64::from_le_bytes(*group),
        };
        let tags = numbers.as_chunks().0.as_chunks().0.iter().map(tag);
        Some((tags.collect(), tree == self.oid.as_bytes()))
    }

    fn keep(&self, tags: &[Tag], files: Vec<(&str, BlobId)>) {
        let (mut numbers, mut names) = (self.oid.as_bytes().to_vec(), self.oid.as_bytes().to_vec());
        kept::push_numbers(
            &mut numbers,
            tags.iter().flat_map(|tag| [tag.blob, tag.group]),
        );
        for (path, blob) in files {
            names.extend([&blob.0, path.as_bytes(), b"\0"].concat());
        }
        for (kind, bytes) in [("files", names), ("tags", numbers)] {
            if let Some(file) = self.kept_file(kind) {
                kept::write(&file, bytes);
            }
        }
    }

    fn files(&self) -> Option<Vec<(String, BlobId)>> {
        if let Some(files) = self.kept_files() {
            return Some(files);
        }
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
