//! Live transcripts of this machine's attempts, in one file that all the machine's workers share.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::document;
use crate::format::transcript::Entry;
use crate::store::folder::Folder;

/// Past this size the file is deleted and started again. The lasting transcripts are in the queue.
const FILE_BYTES: u64 = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) time: Timestamp,
    pub(crate) task: String,
    pub(crate) agent: String,
    #[serde(flatten)]
    pub(crate) entry: Entry,
}

/// Ignores write errors, which only leave the line out of the live view.
pub(super) fn append(folder: &Folder, line: &Line) {
    let write = || {
        let mut file = open(folder)?;
        file.write_all(format!("{}\n", document::raw(line)).as_bytes())?;
        if file.metadata()?.len() > FILE_BYTES {
            fs::remove_file(path(folder)?)?;
        }
        io::Result::Ok(())
    };
    let _ = write();
}

/// Follows the live transcript file, like `tail -F`.
pub(crate) struct Tail {
    folder: Folder,
    file: BufReader<File>,
    partial: Vec<u8>,
}

impl Tail {
    /// With `from_start`, the lines already in the file are read too.
    pub(crate) fn open(folder: &Folder, from_start: bool) -> io::Result<Self> {
        let mut file = open(folder)?;
        if !from_start {
            file.seek(io::SeekFrom::End(0))?;
        }
        Ok(Self {
            folder: folder.clone(),
            file: BufReader::new(file),
            partial: Vec::new(),
        })
    }

    pub(crate) fn read(&mut self) -> io::Result<Vec<Line>> {
        let is_removed = self.file.get_ref().metadata()?.nlink() == 0;
        let mut lines = Vec::new();
        while self.file.read_until(b'\n', &mut self.partial)? > 0 && self.partial.ends_with(b"\n") {
            lines.extend(serde_json::from_slice(&std::mem::take(&mut self.partial)).ok());
        }
        if is_removed {
            *self = Self::open(&self.folder, true)?;
        }
        Ok(lines)
    }
}

fn path(folder: &Folder) -> io::Result<PathBuf> {
    Ok(folder.make("live")?.join("transcripts.jsonl"))
}

fn open(folder: &Folder) -> io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path(folder)?)
}
