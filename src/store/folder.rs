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

    /// The parent of the folders of a remote's branches. It exists once the remote has been reached.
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

    /// Creates a subfolder. Only this user can read it, because it holds the queue's content.
    pub(crate) fn make(&self, name: &str) -> io::Result<PathBuf> {
        let dir = self.0.join(name);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .map(|()| dir)
    }

    /// An id that changes each time the operator accepts a rewind of the remote's history.
    pub(crate) fn epoch(&self) -> String {
        fs::read_to_string(self.0.join("epoch"))
            .unwrap_or_default()
            .trim()
            .to_owned()
    }

    /// If a worker on this machine saw a rewind in this epoch: the lost commit, and the error message.
    pub(crate) fn rewind(&self, epoch: &str) -> Option<(Revision, String)> {
        let note = fs::read_to_string(self.0.join("rewound")).ok()?;
        let (lost, message) = note
            .strip_prefix(epoch)?
            .strip_prefix('\n')?
            .split_once('\n')?;
        Some((Revision(lost.to_owned()), message.to_owned()))
    }

    /// Records a rewind, which also pauses this machine's other workers, even if they never saw the commit.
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

/// Takes the file lock at `path` if it is free. Dropping the file, or the process's death, releases it.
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
