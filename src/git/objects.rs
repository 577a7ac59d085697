//! A bare repository's objects and refs. One thread owns the repository and returns owned data.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use git2::{Oid, Repository, RepositoryOpenFlags as OpenFlags};
use jiff::Timestamp;

use super::pack::NewObjects;
use super::signing::Signer;
use super::{GitError, GitErrorKind, trees};
use crate::format::ids::Revision;
use crate::format::tree::{BlobId, Writes};

type Call = Box<dyn FnOnce(&Path, &mut Option<Repository>) + Send>;

#[derive(Clone)]
pub(crate) struct Objects(mpsc::Sender<Call>);

#[derive(Clone, Debug)]
pub(crate) struct Commit {
    pub(crate) revision: Revision,
    pub(crate) parents: Vec<Revision>,
    pub(crate) author: String,
    pub(crate) time: Timestamp,
    pub(crate) message: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Author {
    pub(crate) name: String,
    pub(crate) email: String,
    pub(crate) signer: Option<Signer>,
}

impl Author {
    /// Writes a commit by `who`, signed if this author signs.
    pub(crate) fn commit(
        &self,
        repository: &Repository,
        who: &git2::Signature<'_>,
        message: &str,
        tree: &git2::Tree<'_>,
        parents: &[&git2::Commit<'_>],
    ) -> Result<Oid, GitError> {
        let Some(signer) = &self.signer else {
            return Ok(repository.commit(None, who, who, message, tree, parents)?);
        };
        let text = repository.commit_create_buffer(who, who, message, tree, parents)?;
        Ok(
            repository.commit_signed(
                &String::from_utf8_lossy(&text),
                &signer.sign(&text)?,
                None,
            )?,
        )
    }
}

impl Objects {
    /// The repository is opened, or created, at the first call.
    pub(crate) fn start(dir: PathBuf) -> Result<Self, GitError> {
        configure();
        let (calls, queue) = mpsc::channel::<Call>();
        let path = dir.clone();
        let serve = move || {
            let mut repository = None;
            queue
                .into_iter()
                .for_each(|call| call(&path, &mut repository));
        };
        std::thread::Builder::new()
            .name("git objects".to_owned())
            .spawn(serve)
            .map_err(|error| GitError::io(&dir, &error))?;
        Ok(Self(calls))
    }

    pub(crate) async fn with<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Repository) -> Result<T, GitError> + Send + 'static,
    ) -> Result<T, GitError> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.send(act, move |done| drop(reply.send(done)));
        answer.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// A blocking [`Self::with`], for a short read from code that can't await. Calling it from
    /// inside another call's closure deadlocks.
    pub(crate) fn wait_for<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Repository) -> Result<T, GitError> + Send + 'static,
    ) -> Result<T, GitError> {
        let (reply, answer) = mpsc::channel();
        self.send(act, move |done| drop(reply.send(done)));
        answer.recv().unwrap_or_else(|_| Err(stopped()))
    }

    fn send<T>(
        &self,
        act: impl FnOnce(&Repository) -> Result<T, GitError> + Send + 'static,
        reply: impl FnOnce(Result<T, GitError>) + Send + 'static,
    ) {
        let _ = self.0.send(Box::new(move |dir, slot| {
            let repository = slot.take().map_or_else(|| open(dir), Ok);
            reply(repository.and_then(|repository| act(slot.insert(repository))));
        }));
    }

    /// Makes the next call reopen the repository: libgit2 reads the shallow boundary only on opening.
    pub(crate) fn reopen(&self) {
        let _ = self.0.send(Box::new(|_, slot| *slot = None));
    }
}

/// Left to itself, libgit2 keeps 256 MB of parsed objects, and every part of a pack that it has ever read.
/// It also hashes each object again whenever it reads it, which git did when the object arrived. Damage on the
/// disk is still found, by zlib's checksum.
fn configure() {
    const MB: usize = 1 << 20;
    static DONE: std::sync::Once = std::sync::Once::new();
    // SAFETY: each call only stores a number, and the first store's thread starts after them.
    DONE.call_once(|| unsafe {
        let _ = git2::opts::set_cache_max_size(4 * MB as isize);
        git2::opts::strict_hash_verification(false);
        let _ = git2::opts::set_mwindow_size(MB / 4);
        let _ = git2::opts::set_mwindow_mapped_limit(24 * MB);
    });
}

fn stopped() -> GitError {
    GitError::new(
        GitErrorKind::Local,
        "the thread that reads the private clone has stopped",
    )
}

/// Opens or creates the repository. A new one has SHA-1 and file refs whatever the user's defaults
/// are, because libgit2 reads nothing else.
fn open(dir: &Path) -> Result<Repository, GitError> {
    if dir.exists() {
        // `open_bare` would ignore the shallow boundary.
        let flags = OpenFlags::NO_SEARCH | OpenFlags::BARE | OpenFlags::NO_DOTGIT;
        return Ok(Repository::open_ext(dir, flags, [dir; 0])?);
    }
    Ok(Repository::init_opts(
        dir,
        git2::RepositoryInitOptions::new()
            .bare(true)
            .external_template(false)
            .initial_head("main")?,
    )?)
}

pub(crate) fn oid(revision: &Revision) -> Result<Oid, GitError> {
    Ok(revision.0.parse()?)
}

pub(crate) fn revision(oid: Oid) -> Revision {
    Revision(oid.to_string())
}

pub(crate) fn resolve(repository: &Repository, name: &str) -> Result<Option<Revision>, GitError> {
    match repository.refname_to_id(name) {
        Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
        found => Ok(Some(revision(found?))),
    }
}

pub(crate) fn set_ref(repository: &Repository, name: &str, to: &Revision) -> Result<(), GitError> {
    Ok(repository.reference(name, oid(to)?, true, "").map(drop)?)
}

pub(crate) fn has_commit(repository: &Repository, revision: &Revision) -> bool {
    oid(revision).is_ok_and(|oid| repository.find_commit(oid).is_ok())
}

/// A blob's content, or `None` if it is over `max_bytes`.
pub(crate) fn read_blob(
    repository: &Repository,
    blob: BlobId,
    max_bytes: u64,
) -> Result<Option<Arc<[u8]>>, GitError> {
    let (odb, oid) = (repository.odb()?, Oid::from_bytes(&blob.0)?);
    if odb.read_header(oid)?.0 as u64 > max_bytes {
        return Ok(None);
    }
    Ok(Some(odb.read(oid)?.data().into()))
}

pub(crate) fn read_commit(repository: &Repository, oid: Oid) -> Result<Commit, GitError> {
    let commit = repository.find_commit(oid)?;
    Ok(Commit {
        revision: revision(oid),
        parents: commit.parent_ids().map(revision).collect(),
        author: String::from_utf8_lossy(commit.author().name_bytes()).into_owned(),
        time: Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
        message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
    })
}

/// The commits that `to` has and `from` lacks, or `None` if `to` doesn't descend from `from`.
pub(crate) fn commits_between(
    repository: &Repository,
    from: &Revision,
    to: &Revision,
) -> Result<Option<Vec<Commit>>, GitError> {
    let mut walk = repository.revwalk()?;
    walk.push(oid(to)?)?;
    walk.hide(oid(from)?)?;
    let commits = walk
        .map(|oid| read_commit(repository, oid?))
        .collect::<Result<Vec<_>, _>>()?;
    let descends = from == to || commits.iter().any(|commit| commit.parents.contains(from));
    Ok(descends.then_some(commits))
}

pub(crate) fn write_commit(
    repository: &Repository,
    parent: Option<&Revision>,
    writes: &Writes,
    message: &str,
    author: &Author,
    time: Timestamp,
) -> Result<Revision, GitError> {
    let parent = parent
        .map(|parent| Ok::<_, GitError>(repository.find_commit(oid(parent)?)?))
        .transpose()?;
    let (base, mut new) = (
        parent.as_ref().map(git2::Commit::tree_id),
        NewObjects::default(),
    );
    let tree = trees::write(repository, base, writes, &mut new)?;
    new.store(repository)?;
    let tree = repository.find_tree(tree)?;
    let time = git2::Time::new(time.as_second(), 0);
    let signature = git2::Signature::new(&author.name, &author.email, &time)
        .or_else(|_| git2::Signature::new("gitcrew", "gitcrew@localhost", &time))?;
    let parents = Vec::from_iter(&parent);
    author
        .commit(repository, &signature, message, &tree, &parents)
        .map(revision)
}

/// Starts `branch` in the bare repository `to` with the files of `revision`, and none of its history.
pub(crate) fn copy_tree(
    from: &Repository,
    revision: &Revision,
    to: &std::path::Path,
    branch: &str,
    time: Timestamp,
) -> Result<(), GitError> {
    let (tree, to) = (
        from.find_commit(oid(revision)?)?.tree_id(),
        Repository::open_bare(to)?,
    );
    let mut pack = from.packbuilder()?;
    pack.insert_tree(tree)?;
    pack.write(&to.path().join("objects/pack"), 0)?;
    let time = git2::Time::new(time.as_second(), 0);
    let signature = git2::Signature::new("gitcrew", "gitcrew@localhost", &time)?;
    let (name, message) = (
        format!("refs/heads/{branch}"),
        format!("A copy of {}", revision.short()),
    );
    to.commit(
        Some(&name),
        &signature,
        &signature,
        &message,
        &to.find_tree(tree)?,
        &[],
    )?;
    Ok(())
}
