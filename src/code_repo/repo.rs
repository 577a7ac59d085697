//! Reads and writes a clone's objects through libgit2, which runs no hook or filter.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime, Oid, Repository, RepositoryOpenFlags as OpenFlags};

use super::Content;
use crate::format::code::{self, Mode, Stat};
use crate::format::ids;
use crate::format::tree::BlobId;
use crate::git::objects::Author;
use crate::git::remote::check_branch_name;
use crate::git::{GitError, GitErrorKind};

const MODES: [(Mode, u32); 3] = [
    (Mode::File, 0o100644),
    (Mode::Executable, 0o100755),
    (Mode::Link, 0o120000),
];

const UNBORN: &str = "ref: refs/gitcrew-nothing\n";

pub(crate) struct Repo(pub(super) Repository);

/// A path and its new content. `None` deletes the path.
pub(crate) type Edit = (PathBuf, Option<(Mode, Oid)>);

/// What a commit holds.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) files: BTreeMap<PathBuf, (Mode, BlobId)>,
    /// Each with its commit.
    pub(crate) submodules: BTreeMap<PathBuf, Oid>,
}

impl Listing {
    pub(super) fn has_attributes(&self) -> bool {
        self.files.keys().any(|path| is_attributes(path))
    }
}

pub(super) fn is_attributes(path: &Path) -> bool {
    path.ends_with(".gitattributes")
}

impl Repo {
    /// Creates the repository with SHA-1 and file refs, whatever the user's defaults: libgit2 reads
    /// nothing else.
    pub(super) fn create(dir: &Path) -> Result<(), GitError> {
        if !dir.exists() {
            let mut options = git2::RepositoryInitOptions::new();
            Repository::init_opts(dir, options.bare(true).external_template(false))?;
        }
        // With a commit at `HEAD`, Git LFS would obey that commit's `.lfsconfig`.
        let head = dir.join("HEAD");
        if std::fs::read(&head).is_ok_and(|it| it != UNBORN.as_bytes()) {
            let new = tempfile::NamedTempFile::new_in(dir);
            let written = new.and_then(|new| {
                std::fs::write(&new, UNBORN).and_then(|()| Ok(new.persist(&head)?))
            });
            written.map_err(|error| GitError::io(&head, &error))?;
        }
        Ok(())
    }

    pub(super) fn open(dir: &Path) -> Result<Self, GitError> {
        let flags = OpenFlags::NO_SEARCH | OpenFlags::BARE | OpenFlags::NO_DOTGIT;
        Ok(Self(Repository::open_ext(dir, flags, [dir; 0])?))
    }

    pub(crate) fn branch(&self, name: &str) -> Option<Oid> {
        self.reference("heads", name)
    }

    /// The branch, tag or commit called `name`. Revision expressions such as `HEAD~1` are not evaluated.
    pub(crate) fn resolve(&self, name: &str) -> Option<Oid> {
        let by_prefix = || {
            let is_hex = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
            let found = is_hex.then(|| self.0.find_commit_by_prefix(name).ok());
            Some(found??.id())
        };
        self.commit(name)
            .or_else(|| self.branch(name))
            .or_else(|| self.reference("tags", name))
            .or_else(by_prefix)
    }

    /// The commit with this full id, if the clone has it.
    pub(crate) fn commit(&self, name: &str) -> Option<Oid> {
        Some(self.0.find_commit(super::commit_id(name)?).ok()?.id())
    }

    fn reference(&self, kind: &str, name: &str) -> Option<Oid> {
        check_branch_name(name).ok()?;
        let found = self.0.find_reference(&format!("refs/{kind}/{name}"));
        Some(found.ok()?.peel_to_commit().ok()?.id())
    }

    /// Whether `commit` is `ancestor`, or descends from it.
    pub(crate) fn contains(&self, commit: Oid, ancestor: Oid) -> Result<bool, GitError> {
        Ok(commit == ancestor || self.0.graph_descendant_of(commit, ancestor)?)
    }

    pub(crate) fn tree(&self, commit: Oid) -> Result<Oid, GitError> {
        Ok(self.0.find_commit(commit)?.tree_id())
    }

    pub(crate) fn listing(&self, commit: Oid) -> Result<Listing, GitError> {
        let mut listing = Listing::default();
        for entry in self.index(commit)?.iter() {
            let path = PathBuf::from(OsStr::from_bytes(&entry.path));
            let mode = MODES.iter().find(|(_, bits)| *bits == entry.mode);
            match mode.zip(entry.id.as_bytes().try_into().ok()) {
                Some(((mode, _), blob)) => drop(listing.files.insert(path, (*mode, BlobId(blob)))),
                None => drop(listing.submodules.insert(path, entry.id)),
            }
        }
        Ok(listing)
    }

    pub(crate) fn read(&self, blob: BlobId) -> Result<Vec<u8>, GitError> {
        let id = ids::hex(&blob.0).parse()?;
        Ok(self.0.find_blob(id)?.content().to_vec())
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<Oid, GitError> {
        Ok(self.0.blob(bytes)?)
    }

    /// Stores each file as it is.
    pub(super) fn write_all(&self, changes: &[Content]) -> Result<Vec<Edit>, GitError> {
        let mut edits = Vec::new();
        for (path, content) in changes {
            let blob = content
                .as_ref()
                .map(|(mode, bytes)| Ok::<_, GitError>((*mode, self.write(bytes)?)));
            edits.push((path.clone(), blob.transpose()?));
        }
        Ok(edits)
    }

    /// Writes an index file that holds `tree`.
    pub(super) fn write_index(&self, tree: Oid, file: &Path) -> Result<(), GitError> {
        let mut index = Index::open(file)?;
        index.read_tree(&self.0.find_tree(tree)?).map_err(unfit)?;
        Ok(index.write()?)
    }

    /// `edits`, each with the blob that the index in `file` has at its path.
    pub(super) fn as_in_index(
        &self,
        file: &Path,
        mut edits: Vec<Edit>,
    ) -> Result<Vec<Edit>, GitError> {
        let index = Index::open(file)?;
        for (path, content) in &mut edits {
            let staged = index
                .get_path(path, 0)
                .ok_or_else(|| super::refused(format!("git can't keep {path:?}")))?;
            *content = content.map(|(mode, _)| (mode, staged.id));
        }
        Ok(edits)
    }

    /// The keys and values of a top-level file of `commit` that is in the format of git's settings.
    pub(super) fn settings(
        &self,
        commit: Oid,
        name: &str,
    ) -> Result<BTreeMap<String, String>, GitError> {
        let mut settings = BTreeMap::new();
        let entry = self
            .0
            .find_commit(commit)?
            .tree()?
            .get_name(name)
            .map(|it| it.id());
        let Some(blob) = entry.and_then(|id| self.0.find_blob(id).ok()) else {
            return Ok(settings);
        };
        let file = tempfile::NamedTempFile::new_in(self.0.path());
        let file = file.and_then(|file| std::fs::write(&file, blob.content()).map(|()| file));
        let file = file.map_err(|error| GitError::io(self.0.path(), &error))?;
        let mut read = || {
            git2::Config::open(file.path())?
                .entries(None)?
                .for_each(|entry| {
                    // An included file is one of this machine's, and none of the repository's business.
                    if entry.include_depth() == 0 && entry.has_value() {
                        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                        settings.insert(text(entry.name_bytes()), text(entry.value_bytes()));
                    }
                })
        };
        read().map_err(|error| {
            super::refused(format!(
                "the repository's {name} can't be read: {}",
                error.message()
            ))
        })?;
        Ok(settings)
    }

    /// The tree of `commit`, with `edits` made.
    pub(crate) fn edited(&self, commit: Oid, mut edits: Vec<Edit>) -> Result<Oid, GitError> {
        let mut index = self.index(commit)?;
        // Deletions go first, since a file may have become a folder.
        edits.sort_by_key(|(_, content)| content.is_some());
        for (path, content) in edits {
            let done = match content {
                Some((mode, blob)) => index.add(&entry(&path, mode, blob)),
                None if index.get_path(&path, 0).is_none() => Ok(()),
                None => index.remove(&path, 0),
            };
            done.map_err(unfit)?;
        }
        index.write_tree_to(&self.0).map_err(unfit)
    }

    /// The paths that differ between two commits or trees.
    pub(crate) fn changed(&self, from: Oid, to: Oid) -> Result<Vec<PathBuf>, GitError> {
        let diff = self.diff(from, to)?;
        Ok(diff
            .deltas()
            .filter_map(|it| it.new_file().path())
            .map(Path::to_owned)
            .collect())
    }

    pub(crate) fn stat(&self, from: Oid, to: Oid) -> Result<Stat, GitError> {
        let mut diff = self.diff(from, to)?;
        diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
        let stats = diff.stats()?;
        Ok(Stat {
            files: stats.files_changed(),
            added: stats.insertions(),
            removed: stats.deletions(),
        })
    }

    fn diff(&self, from: Oid, to: Oid) -> Result<git2::Diff<'_>, GitError> {
        Ok(self
            .0
            .diff_tree_to_tree(Some(&self.tree_of(from)?), Some(&self.tree_of(to)?), None)?)
    }

    /// `id` is a commit or a tree.
    pub(super) fn tree_of(&self, id: Oid) -> Result<git2::Tree<'_>, GitError> {
        Ok(self.0.find_object(id, None)?.peel_to_tree()?)
    }

    pub(crate) fn write_commit(
        &self,
        tree: Oid,
        parents: &[Oid],
        author: &Author,
        message: &str,
    ) -> Result<Oid, GitError> {
        let parents = parents.iter().map(|parent| self.0.find_commit(*parent));
        let parents = parents.collect::<Result<Vec<_>, _>>()?;
        let parents: Vec<_> = parents.iter().collect();
        let who = git2::Signature::now(&author.name, &author.email)?;
        let (tree, message) = (self.0.find_tree(tree)?, code::commit_message(message));
        author.commit(&self.0, &who, &message, &tree, &parents)
    }

    fn index(&self, commit: Oid) -> Result<Index, GitError> {
        let (mut index, tree) = (Index::new()?, self.0.find_commit(commit)?.tree()?);
        index.read_tree(&tree).map_err(unfit)?;
        Ok(index)
    }
}

fn entry(path: &Path, mode: Mode, id: Oid) -> IndexEntry {
    let bits = MODES.iter().find(|(known, _)| *known == mode);
    IndexEntry {
        ctime: IndexTime::new(0, 0),
        mtime: IndexTime::new(0, 0),
        dev: 0,
        ino: 0,
        mode: bits.map_or(0, |(_, bits)| *bits),
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_vec(),
    }
}

/// Git refuses names such as `.GIT`. Such an error is the files' fault, and doesn't mean a damaged clone.
pub(super) fn unfit(error: git2::Error) -> GitError {
    match error.class() {
        _ if error.message().contains("invalid object specified") => error.into(),
        git2::ErrorClass::Index | git2::ErrorClass::Tree => GitError::new(
            GitErrorKind::Refused,
            format!("git can't keep these files: {}", error.message()),
        ),
        _ => error.into(),
    }
}
