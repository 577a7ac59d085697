//! A private bare clone that one process has to itself, and that a later process reuses.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::folder::{self, Folder};
use crate::format::ids::Revision;

/// How many clones of a kind stay once nothing else runs. Two let a command run beside a `wait` or a board.
const KEPT: usize = 2;
/// The fixed size of the note in the lock file, so that one write replaces it.
const NOTE_BYTES: usize = 128;

pub(super) struct PrivateClone {
    pub(super) dir: PathBuf,
    /// The lock file. It also records the last tip seen, which must survive a rebuild of the clone.
    lock: File,
}

impl PrivateClone {
    /// Takes the first clone of this kind that nobody is using.
    pub(super) fn acquire(folder: &Folder, kind: &str) -> io::Result<Self> {
        let mut number = 0;
        loop {
            if let Some(clone) = Self::try_acquire(folder, &format!("{kind}-{number}"))? {
                return Ok(clone);
            }
            number += 1;
        }
    }

    /// Deletes the clones of this kind that a burst of processes left, if none of them is in use any more. A
    /// clone stays if it holds commits that the remote has lost.
    pub(super) fn remove_spare(folder: &Folder, kind: &str) {
        let name = |number| format!("{kind}-{number}");
        let exists = |name: &String| folder.0.join(format!("clones/{name}.lock")).exists();
        let made = (KEPT..).map(name).take_while(exists);
        let spare = made.filter(|name| folder.0.join(format!("clones/{name}.git")).exists());
        let spare: Option<Vec<_>> = spare
            .map(|name| Self::try_acquire(folder, &name).ok()?)
            .collect();
        for clone in spare.into_iter().flatten() {
            // Renamed first, so that an interrupted removal leaves no broken clone in use.
            let aside = clone.dir.with_file_name("spare.removed");
            if !clone.dir.join("refs/gitcrew/lost").exists() {
                let _ = remove(&aside)
                    .and_then(|()| fs::rename(&clone.dir, &aside))
                    .and_then(|()| remove(&aside));
            }
        }
    }

    pub(super) fn is_first(&self) -> bool {
        self.dir
            .file_stem()
            .is_some_and(|name| name.as_encoded_bytes().ends_with(b"-0"))
    }

    /// Takes the clone with this name, unless somebody is using it.
    pub(super) fn try_acquire(folder: &Folder, name: &str) -> io::Result<Option<Self>> {
        let clones = folder.make("clones")?;
        let lock = folder::try_lock(&clones.join(format!("{name}.lock")), true)?;
        let dir = clones.join(format!("{name}.git"));
        Ok(lock.map(|lock| Self { dir, lock }).inspect(Self::tidy))
    }

    /// The last tip seen, and the folder's epoch at that time.
    pub(super) fn last_seen(&self) -> Option<(Revision, String)> {
        let mut note = [0; NOTE_BYTES];
        self.lock.read_exact_at(&mut note, 0).ok()?;
        let (tip, epoch) = std::str::from_utf8(&note).ok()?.split_once(' ')?;
        (tip.len() == 40).then(|| (Revision(tip.to_owned()), epoch.trim().to_owned()))
    }

    pub(super) fn note_seen(&self, tip: Option<&Revision>, epoch: &str) {
        let note = format!(
            "{:NOTE_BYTES$}",
            format!("{} {epoch}", tip.map_or("", |tip| &tip.0))
        );
        // A failed write leaves an older note, which only makes the check for a rewind less strict.
        let _ = self.lock.write_all_at(note.as_bytes(), 0);
    }

    /// Removes the temporary files and locks that an interrupted git left. No other process writes here.
    pub(super) fn tidy(&self) {
        for place in ["", "refs/gitcrew", "objects", "objects/pack"] {
            for entry in fs::read_dir(self.dir.join(place))
                .into_iter()
                .flatten()
                .flatten()
            {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with("tmp_")
                    || name.starts_with(".tmp-")
                    || name.starts_with("shallow_")
                    || name.ends_with(".lock")
                    || name.ends_with(".keep")
                {
                    let _ = remove(&entry.path());
                }
            }
        }
    }

    /// Removes the clone, so that a new one can be made. A clone with history is renamed to `*.damaged`
    /// instead, replacing any earlier one: it may hold the only copy of commits that the remote has lost.
    pub(super) fn discard(&self) -> io::Result<()> {
        if !self.dir.join("refs/gitcrew/seen").exists() {
            return remove(&self.dir);
        }
        let aside = self.dir.with_extension("damaged");
        remove(&aside).and_then(|()| fs::rename(&self.dir, aside))
    }

    pub(super) fn is_shallow(&self) -> bool {
        self.dir.join("shallow").exists()
    }

    /// The commits at which this clone's history is cut.
    pub(super) fn boundary(&self) -> Vec<u8> {
        fs::read(self.dir.join("shallow")).unwrap_or_default()
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        done => done,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_clones_go_once_none_is_in_use_but_not_one_with_lost_commits() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::new(state.path(), "remote", "main");
        let mut clones =
            Vec::from_iter((0..6).map(|_| PrivateClone::acquire(&folder, "command").unwrap()));
        let dirs = Vec::from_iter(clones.iter().map(|clone| clone.dir.clone()));
        dirs.iter().for_each(|dir| fs::create_dir(dir).unwrap());
        fs::create_dir_all(dirs[3].join("refs/gitcrew/lost")).unwrap();
        let left = || {
            PrivateClone::remove_spare(&folder, "command");
            Vec::from_iter((0..6).filter(|number| dirs[*number].exists()))
        };
        clones.drain(..5);
        assert_eq!(left(), [0, 1, 2, 3, 4, 5]);
        // A child that another test is starting may hold the lock for a moment longer.
        clones.clear();
        assert!((0..1000).any(|_| left() == [0, 1, 3] || {
            std::thread::sleep(std::time::Duration::from_millis(10));
            false
        }));
    }
}
