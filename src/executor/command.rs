//! Runs the operator's shell command in a fresh folder. Task text reaches it only as data.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::value::RawValue;

use super::{Executor, Failure};
use crate::attempt::Attempt;
use crate::model::document::{self, Document};
use crate::model::path::{self, QueuePath};
use crate::model::task::Task;
use crate::model::{limits, text};
use crate::process::{self, End, Job};
use crate::rules::finish;

/// `EX_TEMPFAIL`: the command can't work just now, through no fault of the task.
const NOT_NOW: i32 = 75;
/// The worker enforces the task's time-out. This only backs it up.
const DEADLINE_SLACK: Duration = Duration::from_secs(60);

pub(crate) struct CommandExecutor {
    pub(crate) command: String,
    /// Set on top of the worker's own environment.
    pub(crate) variables: BTreeMap<String, String>,
}

impl Executor for CommandExecutor {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let task = attempt.task();
        let scratch = tempfile::Builder::new()
            .prefix("gitcrew-")
            .tempdir()
            .map_err(no_folder)?;
        let (folder, task_file) = (
            scratch.path().join("work"),
            scratch.path().join("task.json"),
        );
        lay_out(attempt, &folder).await?;
        std::fs::write(&task_file, describe(attempt).await?).map_err(no_folder)?;

        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.command])
            .current_dir(&folder)
            .envs(&self.variables);
        command
            .env("GITCREW_TASK_ID", task.id.replace('\0', ""))
            .env("GITCREW_AGENT", attempt.agent());
        command
            .env("GITCREW_ATTEMPT", attempt.number().to_string())
            .env("GITCREW_TASK_FILE", &task_file);
        let job = Job {
            command,
            stdin: Some(task.input().into_bytes()),
            deadline: finish::timeout(&attempt.snapshot, task) + DEADLINE_SLACK,
            max_stdout_bytes: limits::FILE_BYTES as usize,
            leave_nothing: true,
        };
        let output = process::run(job, attempt.cancelled())
            .await
            .map_err(|error| Failure::not_now(format!("can't start the command: {error}")))?;

        let stdout = String::from_utf8_lossy(&output.stdout);
        let said = [output.stderr.trim(), stdout.trim()]
            .into_iter()
            .find(|said| !said.is_empty());
        let with_words = |what: String| said.map_or(what.clone(), |said| format!("{what}: {said}"));
        match output.end {
            End::Exited(0) => {}
            End::Exited(NOT_NOW) => return Err(Failure::not_now(with_words(format!("the command exited with {NOT_NOW}, \"not now\"")))),
            End::Exited(127) => return Err(Failure::new(with_words("the command exited with 127 (it runs in a fresh folder, so give a script by its full path)".to_owned()))),
            End::Exited(code) => return Err(Failure::new(with_words(format!("the command exited with {code}")))),
            End::Signalled(signal) => return Err(Failure::new(with_words(format!("the command was killed by signal {signal}")))),
            End::Overflowed => return Err(Failure::new(limits::too_large("the command's stdout", limits::FILE_BYTES))),
            End::TimedOut | End::Cancelled => return Err(Failure::new("the command was stopped")),
        }
        for path in &task.outputs {
            attempt.write(
                path.as_str(),
                read_output(&folder, path).map_err(Failure::new)?,
            )?;
        }
        // The result needn't wait for a large folder to be deleted.
        tokio::task::spawn_blocking(move || drop(scratch));
        Ok(text::without_final_newline(&stdout).to_owned())
    }
}

/// Puts attachments and dependencies' outputs under `inputs/`, and makes the outputs' folders.
async fn lay_out(attempt: &Attempt, folder: &Path) -> Result<(), Failure> {
    let make_parent = |file: &Path| file.parent().map_or(Ok(()), std::fs::create_dir_all);
    std::fs::create_dir_all(folder.join("inputs")).map_err(no_folder)?;
    for path in attempt.task().inputs.iter().chain(
        attempt
            .dependencies()
            .into_iter()
            .flat_map(|task| &task.outputs),
    ) {
        if let Some(bytes) = attempt
            .read(path.as_str())
            .await
            .map_err(Failure::reading)?
        {
            let file = folder.join("inputs").join(path.as_str());
            make_parent(&file)
                .and_then(|()| std::fs::write(&file, bytes))
                .map_err(no_folder)?;
        }
    }
    attempt
        .task()
        .outputs
        .iter()
        .try_for_each(|path| make_parent(&folder.join(path.as_str())).map_err(no_folder))
}

/// The task's file, with `dependencies` added: each one's id, result and outputs.
async fn describe(attempt: &Attempt) -> Result<Vec<u8>, Failure> {
    let mut dependencies = Vec::new();
    for dependency in attempt.dependencies() {
        let mut entry = Document::default();
        entry.set("id", &dependency.id);
        entry.set("result", &whole_result(attempt, dependency).await?);
        entry.set("outputs", &dependency.outputs);
        dependencies.push(entry);
    }
    let task = attempt.task();
    let mut described = task.document.clone();
    described.set("id", &task.id);
    if let Some(input) = task.input_key.and_then(|key| task.document.get(key)) {
        described.set("input", input);
    }
    described.set("dependencies", &dependencies);
    Ok(described.to_bytes())
}

async fn whole_result(attempt: &Attempt, task: &Task) -> Result<Option<Box<RawValue>>, Failure> {
    let Some(file) = task.text("result_file") else {
        return Ok(task.document.get("result").map(ToOwned::to_owned));
    };
    let result = attempt
        .queue
        .whole_result(&attempt.snapshot, task)
        .await
        .map_err(Failure::reading)?;
    Ok(result.map(|result| {
        let json = path::has_extension(&file, "json")
            .then(|| RawValue::from_string(result.clone()).ok())
            .flatten();
        json.unwrap_or_else(|| document::raw(&result))
    }))
}

/// Reads a plain file under `folder`. A link could point at anything that the worker can read.
fn read_output(folder: &Path, output: &QueuePath) -> Result<Vec<u8>, String> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => format!("the declared output {output} was not produced"),
        _ => format!("the output {output} can't be read: {error}"),
    };
    for part in path::folders(output.as_str()).chain([output.as_str()]) {
        let kind = std::fs::symlink_metadata(folder.join(part))
            .map_err(unreadable)?
            .file_type();
        if kind.is_symlink() {
            return Err(format!(
                "the output {output} is or lies behind a symlink, and links are never followed"
            ));
        } else if part == output.as_str() && !kind.is_file() {
            return Err(format!("the output {output} isn't a plain file"));
        }
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(folder.join(output.as_str())).map_err(unreadable)?;
    file.take(limits::FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    Ok(bytes)
}

fn no_folder(error: io::Error) -> Failure {
    Failure::not_now(format!(
        "can't prepare the task's folder: {}",
        text::one_line(&error.to_string())
    ))
}
