//! A path that a model gave, inside a folder from which no path or link leads out.

use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};

use crate::computer::WorkDir;
use crate::format::limits;
use crate::tools::ToolError;

const OUTSIDE: &str = "it leads outside your working folder and your home";

pub(super) struct Place {
    pub(super) root: Dir,
    /// Relative to `root`, and starting with `.`.
    pub(super) path: PathBuf,
    /// How the model writes `root`.
    prefix: &'static str,
}

impl Place {
    pub(super) fn find(work_dir: &WorkDir, typed: &str) -> Result<Self, ToolError> {
        let path = Path::new(typed);
        let under = |folder: &str| path.strip_prefix(folder).ok();
        // A command prints absolute paths, and models copy them.
        let (root, inside, prefix) = match (
            under(work_dir.path()),
            under("~").or(under(work_dir.home())),
        ) {
            (None, Some(inside)) => (home(work_dir)?, inside, "~/"),
            (inside, _) => (work_dir.files(), inside.unwrap_or(path), ""),
        };
        if inside.is_absolute() {
            return Err(ToolError::Model(format!("{typed}: {OUTSIDE}")));
        }
        // A command can remove either folder, so this may be the model's own doing.
        let root = root.map_err(|error| ToolError::Model(format!("{typed}: {error}")))?;
        Ok(Self {
            root,
            path: Path::new(".").join(inside),
            prefix,
        })
    }

    /// Formats a path under the same root as the model would write it.
    pub(super) fn show(&self, path: &Path) -> String {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        format!("{}{}", self.prefix, parts.collect::<PathBuf>().display())
    }

    pub(super) fn read(&self) -> Result<Vec<u8>, String> {
        self.read_at(&self.path, limits::FILE_BYTES)
    }

    pub(super) fn read_unlinked(&self) -> Result<Vec<u8>, String> {
        let is_link = |path| {
            self.root
                .symlink_metadata(path)
                .is_ok_and(|found| found.is_symlink())
        };
        if self.path.ancestors().any(is_link) {
            return Err("it is a link, or behind one".into());
        }
        self.read()
    }

    pub(super) fn read_at(&self, path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
        let file = self.open(path, OpenOptions::new().read(true))?;
        let too_large = || limits::too_large("it", max_bytes);
        if file.metadata().map_err(explain)?.len() > max_bytes {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        // Limit the read too, since the file may be growing.
        let read = file
            .take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .map_err(explain)?;
        (read as u64 <= max_bytes)
            .then_some(bytes)
            .ok_or_else(too_large)
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<(), String> {
        let is_missing = |folder: &&Path| {
            let found = self.root.metadata(folder);
            found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        if let Some(folder) = self.path.parent().filter(is_missing) {
            self.root.create_dir_all(folder).map_err(explain)?;
        }
        let mut file = self.open(&self.path, OpenOptions::new().write(true).create(true))?;
        file.set_len(0)
            .and_then(|()| file.write_all(bytes))
            .map_err(explain)
    }

    /// Opens only a plain file. The type is checked before opening, since opening a device can have side
    /// effects, and again after, since a running program can put a pipe in the file's place.
    fn open(&self, path: &Path, options: &mut OpenOptions) -> Result<File, String> {
        let plain = |found: cap_std::fs::Metadata| match found.file_type() {
            kind if kind.is_file() => Ok(()),
            kind if kind.is_dir() => Err("it is a folder"),
            _ => Err("it is a pipe, socket or device, not a file"),
        };
        self.root.metadata(path).map_or(Ok(()), plain)?;
        options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = self.root.open_with(path, options).map_err(explain)?;
        plain(file.metadata().map_err(explain)?)?;
        Ok(file)
    }
}

fn home(work_dir: &WorkDir) -> Result<io::Result<Dir>, ToolError> {
    work_dir.home_files().ok_or_else(|| {
        ToolError::Model("your home is on another machine, where only commands reach it".into())
    })
}

pub(super) fn explain(error: io::Error) -> String {
    match (error.kind(), error.raw_os_error()) {
        // With no OS error code, this is cap-std refusing a path that leaves the root.
        (io::ErrorKind::PermissionDenied, None) => OUTSIDE.to_owned(),
        (io::ErrorKind::NotFound, _) => "it doesn't exist".to_owned(),
        _ => error.to_string(),
    }
}
