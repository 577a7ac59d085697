//! Remembers that a private clone must be rebuilt, for this process and for the next.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::{GitError, GitErrorKind};
use crate::format::sync::lock;

pub(super) struct Damage {
    mark: PathBuf,
    found: Mutex<Option<String>>,
    /// The error of a failed read of the archive. To the reader, it looked as if the task wasn't archived.
    missed: Mutex<Option<GitError>>,
}

impl Damage {
    pub(super) fn of(clone: &Path) -> Self {
        let mark = clone.join("damaged");
        Self {
            found: Mutex::new(std::fs::read_to_string(&mark).ok()),
            mark,
            missed: Mutex::default(),
        }
    }

    pub(super) fn note(&self, fault: &GitError) {
        if fault.kind == GitErrorKind::Damaged {
            let _ = std::fs::write(&self.mark, &fault.message);
            *lock(&self.found) = Some(fault.message.clone());
        }
    }

    /// Takes the error message that revealed the damage, if there is one. The caller must rebuild the clone.
    pub(super) fn take(&self) -> Option<String> {
        lock(&self.found).take()
    }

    pub(super) fn missed(&self) -> MutexGuard<'_, Option<GitError>> {
        lock(&self.missed)
    }
}
