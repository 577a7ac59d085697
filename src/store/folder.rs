//! One queue's part of the state folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::GitError;
use crate::format::ids::{self, Revision};
use crate::format::path;

/// `STATE/queues/NAME-HASH/BRANCH`, shared by every process on this machine that uses the queue.
#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn new(state: &Path, address: &str, branch: &str) -> Self {
        Self(Self::of_remote(state, address).join(format!(
            "{}-{}",
            path::file_stem_for(branch),
            ids::digest(branch, 4)
        )))
    }

    /// The folder above those of a remote's branches. It exists once the remote has been reached.
    pub(crate) fn of_remote(state: &Path, address: &str) -> PathBuf {
        let address = address
            .strip_prefix("file://")
            .unwrap_or(address)
            .trim_end_matches('/');
        let name = address
            .rsplit(['/', ':'])
            .next()
            .unwrap_or_default()
            .trim_end_matches(".git");
        state.join("queues").join(format!(
            "{}-{}",
            path::file_stem_for(name),
            ids::digest(address, 12)
        ))
    }

    /// A subfolder that only this user can read: it holds the queue's content.
    pub(crate) fn make(&self, name: &str) -> io::Result<PathBuf> {
        let dir = self.0.join(name);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .map(|()| dir)
    }

    /// Changes each time the operator accepts the remote's history as it now stands.
    pub(crate) fn epoch(&self) -> String {
        fs::read_to_string(self.0.join("epoch"))
            .unwrap_or_default()
            .trim()
            .to_owned()
    }

    /// The commit that a worker here saw the remote lose in this epoch, and what it said of that.
    pub(crate) fn rewind(&self, epoch: &str) -> Option<(Revision, String)> {
        let note = fs::read_to_string(self.0.join("rewound")).ok()?;
        let (lost, message) = note
            .strip_prefix(epoch)?
            .strip_prefix('\n')?
            .split_once('\n')?;
        Some((Revision(lost.to_owned()), message.to_owned()))
    }

    /// Pauses this machine's other workers too, including those that never saw the commit.
    pub(super) fn note_rewind(&self, epoch: &str, lost: &Revision, message: &str) {
        let _ = fs::write(
            self.0.join("rewound"),
            format!("{epoch}\n{lost}\n{message}"),
        );
    }

    pub(super) fn clear_rewind(&self) {
        let _ = fs::remove_file(self.0.join("rewound"));
    }

    pub(crate) fn accept_rewind(&self) -> Result<(), GitError> {
        let write = || {
            fs::write(
                self.make("")?.join("epoch"),
                uuid::Uuid::new_v4().to_string(),
            )
        };
        write().map_err(|error| GitError::io(&self.0, &error))
    }
}

/// Takes the lock at `path` if nobody holds it. It is let go when the file is dropped or we die.
pub(crate) fn try_lock(path: &Path, create: bool) -> io::Result<Option<File>> {
    let file = File::options()
        .create(create)
        .truncate(false)
        .read(true)
        .write(true)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}
