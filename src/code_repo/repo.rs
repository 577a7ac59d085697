//! Reads and writes a clone's objects through libgit2, which runs no hook or filter.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime, Oid, Repository, RepositoryOpenFlags as OpenFlags};

use crate::format::code::{self, Mode};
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

pub(crate) struct Repo(pub(super) Repository);

/// A path and its new content. `None` deletes the path.
pub(crate) type Edit = (PathBuf, Option<(Mode, Oid)>);

/// What a commit holds.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) files: BTreeMap<PathBuf, (Mode, BlobId)>,
    pub(crate) submodules: Vec<PathBuf>,
}

impl Repo {
    /// Creates the repository with SHA-1 and file refs, whatever the user's defaults: libgit2 reads
    /// nothing else.
    pub(super) fn create(dir: &Path) -> Result<(), GitError> {
        if !dir.exists() {
            let mut options = git2::RepositoryInitOptions::new();
            Repository::init_opts(dir, options.bare(true).external_template(false))?;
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
                None => listing.submodules.push(path),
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

    /// The tree of `commit`, with `edits` made.
    pub(crate) fn edited(&self, commit: Oid, mut edits: Vec<Edit>) -> Result<Oid, GitError> {
        let mut index = self.index(commit)?;
        // Deletions go first, since a file may have become a folder.
        edits.sort_by_key(|(_, content)| content.is_some());
        for (path, content) in edits {
            let done = match content {
                Some((mode, blob)) => index.add(&entry(&path, mode, blob)),
                None => index.remove(&path, 0),
            };
            done.map_err(unfit)?;
        }
        index.write_tree_to(&self.0).map_err(unfit)
    }

    /// The paths that differ between two commits.
    pub(crate) fn changed(&self, from: Oid, to: Oid) -> Result<Vec<String>, GitError> {
        let tree = |commit| self.0.find_commit(commit)?.tree();
        let (from, to) = (tree(from)?, tree(to)?);
        let diff = self.0.diff_tree_to_tree(Some(&from), Some(&to), None)?;
        let paths = diff.deltas().filter_map(|it| it.new_file().path_bytes());
        Ok(paths.map(|it| String::from_utf8_lossy(it).into()).collect())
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
        Ok(self.0.commit(None, &who, &who, &message, &tree, &parents)?)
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
        git2::ErrorClass::Index | git2::ErrorClass::Tree => GitError::new(
            GitErrorKind::Refused,
            format!("git can't keep these files: {}", error.message()),
        ),
        _ => error.into(),
    }
}
