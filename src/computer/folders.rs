//! Agents' folders in the state folder: a home each, and numbered slots for working directories.
//!
//! The process that locks `desks/N.lock` owns `desks/N`, so workers can share the state folder.
//! Files in an unlocked slot were left by a worker that died.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, Permissions};
use tokio::sync::watch;

use crate::format::{ids, path};
use crate::store::folder::try_lock;

/// The timeout for emptying a folder. It is reached only if a program keeps refilling the folder.
const EMPTYING: Duration = Duration::from_secs(600);

/// One agent's folder.
#[derive(Clone)]
pub(super) struct Place(pub(super) PathBuf);

/// An empty folder that is ours until this is dropped. It is then emptied in the background.
pub(super) struct Slot {
    pub(super) folder: PathBuf,
    lock: Option<File>,
    /// Held until the folder is empty again, so that a worker that is shutting down can wait for that.
    pub(super) awaited: OnceLock<watch::Receiver<()>>,
}

impl Place {
    pub(super) fn make(root: &Path, agent: &str) -> io::Result<Self> {
        let place = Self(root.join(folder_name(agent)));
        private_folder(&place.home())?;

        let name = place.0.join("agent");
        if !name.exists() {
            fs::write(name, agent)?;
        }
        Ok(place)
    }

    pub(super) fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub(super) fn work_dirs(&self) -> PathBuf {
        self.0.join("desks")
    }

    /// The slots that the agent's container has mounted.
    pub(super) fn mounted(&self) -> PathBuf {
        self.0.join("mounted")
    }
}

impl Slot {
    /// Takes the first of `most` slots under `parent` that is free.
    pub(super) fn take(parent: &Path, most: usize) -> io::Result<Self> {
        private_folder(parent)?;
        for folder in (0..most).map(|number| parent.join(number.to_string())) {
            let Some(lock) = try_lock(&folder.with_extension("lock"), true)? else {
                continue;
            };
            private_folder(&folder)?;
            match empty(&folder) {
                Ok(()) => {
                    return Ok(Self {
                        folder,
                        lock: Some(lock),
                        awaited: OnceLock::new(),
                    });
                }
                Err(error) => tracing::warn!("can't empty {}: {error}", folder.display()),
            }
        }
        Err(io::Error::other(format!(
            "all {most} of the agent's desks are in use, so give it fewer slots"
        )))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let (folder, held) = (self.folder.clone(), (self.lock.take(), self.awaited.take()));
        let _ = std::thread::Builder::new().spawn(move || {
            if let Err(error) = empty(&folder) {
                tracing::debug!("can't empty {}: {error}", folder.display());
            }
            drop(held);
        });
    }
}

/// Empties, in the background, every slot that a dead worker left.
pub(super) fn sweep(root: PathBuf, awaited: watch::Receiver<()>) {
    let _ = std::thread::Builder::new().spawn(move || {
        for (folder, _held) in unused_slots(&root) {
            let _ = empty(&folder);
        }
        drop(awaited);
    });
}

/// The working directories that dead workers left in a queue's state folder, each with its lock.
pub(crate) fn left_behind(queue_folder: &Path) -> Vec<(PathBuf, File)> {
    unused_slots(&queue_folder.join("computers")).collect()
}

fn unused_slots(root: &Path) -> impl Iterator<Item = (PathBuf, File)> + use<> {
    let parents = entries(root)
        .map(Place)
        .flat_map(|place| [place.work_dirs(), place.mounted()]);
    let filled = parents
        .flat_map(|parent| entries(&parent))
        .filter(|folder| entries(folder).next().is_some());
    filled.filter_map(|folder| {
        Some((
            folder.clone(),
            try_lock(&folder.with_extension("lock"), true).ok()??,
        ))
    })
}

/// Every agent that has had a working directory here, sorted. Ids that start with `_` are gitcrew's own.
pub(super) fn agents(root: &Path) -> BTreeSet<String> {
    let named = |folder: PathBuf| fs::read_to_string(folder.join("agent")).ok();
    entries(root)
        .filter_map(named)
        .filter(|id| !id.starts_with('_'))
        .collect()
}

/// The name of an agent's folder. `Ann` and `ann` get different names even on a disk that ignores case.
pub(super) fn folder_name(agent: &str) -> String {
    let stem = path::file_stem_for(agent);
    if !stem.is_empty() && stem == stem.to_lowercase() {
        stem
    } else {
        format!("{stem}-{}", ids::digest(agent, 8))
    }
}

pub(super) fn private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub(super) fn open(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, cap_std::ambient_authority())
}

/// Removes all that is in `folder`, read-only folders included, and follows no link.
///
/// An agent can nest folders deeply enough to overflow the stack of `remove_dir_all`, so this moves
/// each one up to the top instead of descending.
pub(crate) fn empty(folder: &Path) -> io::Result<()> {
    let ours = || fs::Permissions::from_mode(0o700);
    fs::set_permissions(folder, ours())?;
    let (top, began) = (open(folder)?, Instant::now());
    let mut waiting = vec![PathBuf::from(".")];
    while let Some(name) = waiting.pop() {
        if began.elapsed() > EMPTYING {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let inner = top.open_dir(&name)?;
        for entry in inner.entries()?.collect::<io::Result<Vec<_>>>()? {
            let child = entry.file_name();
            if entry.file_type()?.is_dir() {
                let moved = PathBuf::from(uuid::Uuid::new_v4().to_string());
                inner.set_permissions(&child, Permissions::from_std(ours()))?;
                inner.rename(&child, &top, &moved)?;
                waiting.push(moved);
            } else {
                inner.remove_file(&child)?;
            }
        }
        if name != Path::new(".") {
            top.remove_dir(&name)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    listed.map(|entry| entry.path())
}
