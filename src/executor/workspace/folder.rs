//! Reads and writes a folder that a model may have changed. No link in it is ever followed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};

use crate::format::code::Mode;

/// The most names that one walk looks at.
const WALK_ENTRIES: usize = 100_000;

pub(crate) struct Folder(pub(super) Dir);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }

    /// The file or link at `path`. A path that passes through a link counts as missing.
    pub(super) fn look(&self, path: &Path) -> io::Result<Option<(Mode, Metadata)>> {
        for parent in parents(path) {
            if !self.stat(parent)?.is_some_and(|found| found.is_dir()) {
                return Ok(None);
            }
        }
        Ok(self.stat(path)?.and_then(|found| {
            let mode = match found.mode() & 0o100 {
                _ if found.is_symlink() => Mode::Link,
                _ if !found.is_file() => return None,
                0 => Mode::File,
                _ => Mode::Executable,
            };
            Some((mode, found))
        }))
    }

    pub(super) fn stat(&self, path: &Path) -> io::Result<Option<Metadata>> {
        match self.0.symlink_metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Up to `max_bytes` of a file, or where a link points.
    pub(super) fn read(&self, path: &Path, mode: Mode, max_bytes: u64) -> io::Result<Vec<u8>> {
        if mode == Mode::Link {
            return Ok(self.0.read_link_contents(path)?.into_os_string().into_vec());
        }
        let mut bytes = Vec::new();
        self.file(path)?.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Never blocks, even if a pipe has taken the file's place since it was looked at.
    pub(super) fn file(&self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        self.0
            .open_with(path, options.read(true).custom_flags(libc::O_NONBLOCK))
    }

    /// Writes `path`, in place of whatever stands there or in its way.
    pub(super) fn put(&self, path: &Path, mode: Mode, bytes: &[u8]) -> io::Result<()> {
        for parent in parents(path) {
            if !self.stat(parent)?.is_some_and(|found| found.is_dir()) {
                self.clear(parent)?;
                self.0.create_dir(parent)?;
            }
        }
        self.clear(path)?;
        let bits = match mode {
            Mode::Link => return self.0.symlink(OsStr::from_bytes(bytes), path),
            Mode::File => 0o666,
            Mode::Executable => 0o777,
        };
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(bits);
        self.0.open_with(path, &options)?.write_all(bytes)
    }

    pub(super) fn remove(&self, path: &Path) -> io::Result<()> {
        self.look(path)?.map_or(Ok(()), |_| self.clear(path))
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
        match self.stat(path)? {
            Some(found) if found.is_dir() => self.0.remove_dir_all(path),
            Some(_) => self.0.remove_file(path),
            None => Ok(()),
        }
    }

    /// Returns every file and link, up to `WALK_ENTRIES` entries, and the folders that weren't scanned.
    pub(super) fn walk(&self) -> (BTreeSet<PathBuf>, Vec<PathBuf>) {
        let (mut files, mut unseen) = (BTreeSet::new(), Vec::new());
        let mut next = std::collections::VecDeque::from([PathBuf::new()]);
        let mut room = WALK_ENTRIES;
        while let Some(folder) = next.pop_front() {
            let listed = (room > 0).then(|| self.0.read_dir(Path::new(".").join(&folder)));
            let Some(Ok(entries)) = listed else {
                unseen.push(folder);
                continue;
            };
            for entry in entries.take(room).flatten() {
                room -= 1;
                let path = folder.join(entry.file_name());
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true if entry.file_name() == ".git" => unseen.push(path),
                    true => next.push_back(path),
                    false => drop(files.insert(path)),
                }
            }
        }
        (files, unseen)
    }
}

/// The folders above `path`, outermost first.
fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    let above: Vec<_> = path.ancestors().skip(1).collect();
    above.into_iter().rev().skip(1)
}
