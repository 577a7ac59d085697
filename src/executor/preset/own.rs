//! A private folder for one run's login, settings and logs. The run can write anything there.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use tempfile::TempDir;

pub(super) const PROMPT: &str = "prompt.md";

const FILE_BYTES: u64 = 1 << 20;
/// How much of the logs is read at a time. A longer line is skipped.
const LOG_BYTES: u64 = 16 << 20;
/// How many files and folders are looked through for logs.
const LOG_ENTRIES: usize = 2_000;

/// Dropping it removes the folder.
pub(super) struct Own {
    folder: TempDir,
    dir: Dir,
    /// How much of each log has been read.
    offsets: BTreeMap<PathBuf, u64>,
}

impl Own {
    pub(super) fn new_in(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("cli-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        Ok(Self {
            dir: Dir::open_ambient_dir(folder.path(), cap_std::ambient_authority())?,
            folder,
            offsets: BTreeMap::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn make_folder(&self, name: impl AsRef<Path>) -> io::Result<()> {
        self.dir.create_dir_all(name)
    }

    /// Replaces a file atomically.
    pub(super) fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.make_folder(Path::new(name).parent().unwrap_or(Path::new("")))?;
        let new = format!("{name}.{}", uuid::Uuid::new_v4());
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        self.dir.open_with(&new, &options)?.write_all(bytes)?;
        self.dir.rename(&new, &self.dir, name)
    }

    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = self.open(Path::new(name))?;
        file.take(FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Calls `read` with each complete line that the files under `folder` have gained since the last call.
    pub(super) fn follow(&mut self, folder: &str, mut read: impl FnMut(&Path, &str)) {
        let mut room_bytes = LOG_BYTES;
        for path in self.files_under(folder) {
            let offset = self.offsets.get(&path).copied().unwrap_or(0);
            let mut bytes = Vec::new();
            // A log that can't be read leaves the usage unknown, and that is reported.
            let _ = self.open(&path).and_then(|mut file| {
                file.seek(SeekFrom::Start(offset))?;
                file.take(room_bytes).read_to_end(&mut bytes)
            });
            room_bytes -= bytes.len() as u64;
            let whole = match memchr::memrchr(b'\n', &bytes) {
                Some(at) => at + 1,
                None if bytes.len() as u64 == LOG_BYTES => bytes.len(),
                None => continue,
            };
            let text = String::from_utf8_lossy(&bytes[..whole]);
            text.lines().for_each(|line| read(&path, line));
            self.offsets.insert(path, offset + whole as u64);
        }
    }

    fn files_under(&self, folder: &str) -> Vec<PathBuf> {
        let (mut folders, mut files, mut left) = (vec![PathBuf::from(folder)], vec![], LOG_ENTRIES);
        while let Some(folder) = folders.pop() {
            let entries = self.dir.read_dir(&folder).into_iter().flatten().flatten();
            for entry in entries.take(left) {
                left -= 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => folders.push(folder.join(entry.file_name())),
                    Ok(kind) if kind.is_file() => files.push(folder.join(entry.file_name())),
                    _ => {}
                }
            }
        }
        files
    }

    /// Opens without blocking, since opening a named pipe would otherwise wait for ever.
    fn open(&self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        self.dir.open_with(path, &options)
    }
}
