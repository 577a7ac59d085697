//! Copies the queue's files into a task's folder, and collects the declared outputs from it.

use std::io;
use std::path::Path;

use super::changes::LaidOut;
use super::folder::Folder;
use crate::attempt::{Attempt, Failure};
use crate::format::code::Mode;
use crate::format::path::{self, QueuePath};
use crate::format::task::Task;
use crate::format::tree::BlobId;
use crate::format::{limits, text};
use crate::rules::graph;

pub(crate) const INPUTS: &str = "inputs";

/// Puts attachments and dependencies' outputs under `inputs`, and makes the outputs' folders.
/// Returns the files that it wrote.
pub(crate) async fn lay_out(
    attempt: &Attempt,
    task: &Task,
    folder: &Folder,
    inputs: &str,
) -> Result<LaidOut, Failure> {
    let mut written = LaidOut::new();
    folder.0.create_dir_all(inputs).map_err(no_folder)?;
    let upstream = graph::upstream(&attempt.snapshot, task).flat_map(|task| task.produced());
    let paths: Vec<_> = task.inputs.iter().chain(upstream).collect();
    for path in paths {
        let read = attempt.read(path.as_str()).await;
        if let Some(bytes) = read.map_err(Failure::reading)? {
            let file = Path::new(inputs).join(path.as_str());
            folder.put(&file, Mode::File, &bytes).map_err(no_folder)?;
            written.insert(file, (Mode::File, BlobId::of(&bytes)));
        }
    }
    for output in &task.outputs {
        if let Some(parent) = path::folders(output.as_str()).last() {
            // Whatever a checkout has in the way is reported when the output is collected.
            let _ = folder.0.create_dir_all(parent);
        }
    }
    Ok(written)
}

/// Stages each declared output, and returns their paths and contents.
pub(crate) fn collect<'a>(
    attempt: &'a Attempt,
    folder: &Folder,
) -> Result<Vec<(&'a str, Vec<u8>)>, Failure> {
    let stage = |output: &'a QueuePath| {
        let bytes = read_output(folder, output).map_err(Failure::new)?;
        attempt.write(output.as_str(), bytes.clone())?;
        Ok((output.as_str(), bytes))
    };
    attempt.task().outputs.iter().map(stage).collect()
}

/// Reads a plain file, and refuses links, which could point at anything that the worker can read.
pub(crate) fn read_output(folder: &Folder, output: &QueuePath) -> Result<Vec<u8>, String> {
    let unreadable = |error: io::Error| format!("the output {output} can't be read: {error}");
    for part in path::folders(output.as_str()).chain([output.as_str()]) {
        let found = folder.stat(Path::new(part)).map_err(unreadable)?;
        let found =
            found.ok_or_else(|| format!("the declared output {output} was not produced"))?;
        if found.is_symlink() {
            return Err(format!(
                "the output {output} is or lies behind a symlink, and links are never followed"
            ));
        } else if part == output.as_str() && !found.is_file() {
            return Err(format!("the output {output} isn't a plain file"));
        }
    }
    let path = Path::new(output.as_str());
    folder
        .read(path, Mode::File, limits::FILE_BYTES + 1)
        .map_err(unreadable)
}

pub(crate) fn no_folder(error: io::Error) -> Failure {
    Failure::not_now(format!(
        "can't prepare the task's folder: {}",
        text::one_line(&error.to_string())
    ))
}
