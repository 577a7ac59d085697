//! Lists a working directory or its remote copy, and packs the archives that carry changes between the two.
//!
//! Listings and archives from the remote copy are untrusted.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, MetadataExt, OpenOptions};
use tar::EntryType;

pub(super) const MAX_BYTES: u64 = 512 << 20;
const MAX_ENTRIES: usize = 100_000;
/// Longer paths aren't synced.
const MAX_PATH_BYTES: usize = 1000;

/// Folders, files and links. A folder sorts before what is in it.
#[derive(Default)]
pub(super) struct Listing(pub(super) BTreeMap<PathBuf, Entry>);

#[derive(Clone, PartialEq)]
pub(super) enum Entry {
    Folder,
    /// A file or a symlink. `version` changes whenever the file does.
    File {
        bytes: u64,
        version: String,
    },
}

impl Listing {
    pub(super) fn of(top: &Dir) -> io::Result<Self> {
        let (mut listing, mut waiting) = (Self::default(), vec![PathBuf::new()]);
        while let Some(folder) = waiting.pop() {
            for entry in top.read_dir(Path::new(".").join(&folder))? {
                let entry = entry?;
                let (path, found) = (folder.join(entry.file_name()), entry.metadata()?);
                if found.is_dir() {
                    if listing.add(&path, Entry::Folder)? {
                        waiting.push(path);
                    }
                } else if found.is_file() || found.is_symlink() {
                    let times = (
                        found.mtime(),
                        found.mtime_nsec(),
                        found.ctime(),
                        found.ctime_nsec(),
                    );
                    let version = format!("{:?}", (found.mode(), times, found.ino()));
                    listing.add(
                        &path,
                        Entry::File {
                            bytes: found.len(),
                            version,
                        },
                    )?;
                }
            }
        }
        listing.bounded()
    }

    /// Reads what `supervisor.sh` lists: `TYPE SIZE VERSION PATH`, each ended by a NUL.
    pub(super) fn parse(listed: &[u8]) -> io::Result<Self> {
        let mut listing = Self::default();
        for record in listed.split(|byte| *byte == 0) {
            let fields: Vec<_> = record.splitn(4, |byte| *byte == b' ').collect();
            let [kind, size, version, path] = fields[..] else {
                continue;
            };
            let entry = match kind {
                b"d" => Entry::Folder,
                b"f" | b"l" => Entry::File {
                    bytes: String::from_utf8_lossy(size).parse().unwrap_or(u64::MAX),
                    version: String::from_utf8_lossy(version).into_owned(),
                },
                _ => continue,
            };
            listing.add(Path::new(OsStr::from_bytes(path)), entry)?;
        }
        listing.bounded()
    }

    /// The paths at which this differs from an `earlier` listing of the same folder.
    pub(super) fn changes<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = PathBuf> + 'a {
        let paths = self.0.keys().chain(earlier.0.keys());
        paths
            .filter(|path| self.0.get(*path) != earlier.0.get(*path))
            .cloned()
    }

    pub(super) fn is_folder(&self, path: &Path) -> bool {
        self.0.get(path) == Some(&Entry::Folder)
    }

    /// Adds `path`, and returns whether it did. The parent must be a listed folder, so that no path
    /// leads through a symlink.
    fn add(&mut self, path: &Path, entry: Entry) -> io::Result<bool> {
        let is_inside = |parent: &Path| parent == Path::new("") || self.is_folder(parent);
        let fits = path.as_os_str().len() <= MAX_PATH_BYTES
            && path
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
            && path.parent().is_some_and(is_inside)
            && !self.0.contains_key(path);
        if self.0.len() >= MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "it holds over {MAX_ENTRIES} files"
            )));
        } else if fits {
            self.0.insert(path.to_owned(), entry);
        }
        Ok(fits)
    }

    fn bounded(self) -> io::Result<Self> {
        let total = self.0.values().fold(0u64, |total, entry| match entry {
            Entry::Folder => total,
            Entry::File { bytes, .. } => total.saturating_add(*bytes),
        });
        if total > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it holds over {} MiB",
                MAX_BYTES >> 20
            )));
        }
        Ok(self)
    }
}

pub(super) fn pack(top: &Dir, paths: &BTreeSet<PathBuf>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for path in paths {
        let (found, mut header) = (top.symlink_metadata(path)?, tar::Header::new_gnu());
        header.set_mode(found.mode() & 0o777);
        header.set_size(0);
        if found.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, path, top.read_link_contents(path)?)?;
        } else if found.is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, path, io::empty())?;
        } else {
            let content = top.read(path)?;
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, path, &content[..])?;
        }
    }
    archive.into_inner()
}

/// Extracts the `wanted` files and symlinks. Their folders must exist, and their own paths must not.
pub(super) fn unpack(top: &Dir, archive: &[u8], mut wanted: BTreeSet<PathBuf>) -> io::Result<()> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if !wanted.remove(&path) {
            continue;
        }
        let header = entry.header();
        if header.entry_type() == EntryType::Regular {
            let mode = header.mode()? & 0o755 | 0o600;
            let seconds = header.mtime().unwrap_or(0).min(u32::MAX.into());
            let options = OpenOptions::new().write(true).create_new(true).clone();
            let mut file = top.open_with(&path, &options)?.into_std();
            io::copy(&mut entry.by_ref().take(MAX_BYTES), &mut file)?;
            file.set_permissions(std::fs::Permissions::from_mode(mode))?;
            file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds))?;
        } else if header.entry_type() == EntryType::Symlink
            && let Some(target) = entry.link_name()?
            && stays_inside(&path, &target)
        {
            top.symlink(target, &path)?;
        }
    }
    Ok(())
}

/// Whether a symlink's target stays inside the working directory. `a/../b` is refused, since `a`
/// may be a symlink.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts = || {
        target
            .components()
            .filter(|part| *part != Component::CurDir)
    };
    let ups = parts()
        .take_while(|part| *part == Component::ParentDir)
        .count();
    ups < link.components().count()
        && parts()
            .skip(ups)
            .all(|part| matches!(part, Component::Normal(_)))
}
