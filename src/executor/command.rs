//! Runs the operator's shell command, in a fresh folder or a workspace. Task text reaches it only as data.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;

use super::handover::{self, Declared, brief, describe, scratch};
use super::workspace::folder::Folder;
use super::workspace::inputs::{self, no_folder};
use super::workspace::{Workspace, WorkspaceExecutor};
use super::{persona, script};
use crate::attempt::{Attempt, Executor, Failure, Trouble};
use crate::format::budget::Cap;
use crate::format::usage::Billing;
use crate::format::{limits, text};
use crate::process::{self, End, Job, Output};
use crate::rules::policy::budget;
use crate::rules::policy::route::Cure;

/// `EX_TEMPFAIL`: the command can't work just now, through no fault of the task.
const NOT_NOW: i32 = 75;
/// Added to the task's timeout. The worker enforces that timeout, so the process's deadline is
/// only a backstop.
const DEADLINE_SLACK: Duration = Duration::from_secs(60);
const USAGE_BYTES: u64 = 64 * 1024;

pub(crate) struct CommandExecutor {
    pub(crate) command: String,
    /// Set on top of the worker's own environment.
    pub(crate) variables: BTreeMap<String, String>,
    /// Whether the command costs money. If so, a run that reports no usage counts as unknown, not as free.
    pub(crate) paid: bool,
    /// The folder in which the worker was started.
    pub(crate) started_in: PathBuf,
}

impl Executor for CommandExecutor {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let scratch = scratch(attempt)?;
        let path = scratch.path().join("work");
        std::fs::create_dir(&path).map_err(no_folder)?;
        let folder = handover::lay_out(attempt, &path).await?;
        let place = (path.as_path(), inputs::INPUTS);
        let result = self.run(attempt, scratch.path(), place, "").await?;
        inputs::collect(attempt, &folder)?;
        // The result needn't wait for a large folder to be deleted.
        tokio::task::spawn_blocking(move || drop(scratch));
        Ok(result)
    }
}

#[async_trait]
impl WorkspaceExecutor for CommandExecutor {
    fn is_local(&self) -> bool {
        true
    }

    fn is_unconfined(&self) -> bool {
        true
    }

    async fn work(&self, attempt: &Attempt, workspace: &Workspace) -> Result<String, Failure> {
        let (scratch, place) = (
            scratch(attempt)?,
            (workspace.work_dir.folder(), workspace.inputs),
        );
        self.run(attempt, scratch.path(), place, &workspace.briefing)
            .await
    }
}

impl CommandExecutor {
    /// Runs the command in `folder`. The files that it exchanges with gitcrew are in `scratch`.
    async fn run(
        &self,
        attempt: &Attempt,
        scratch: &Path,
        (folder, inputs): (&Path, &str),
        briefing: &str,
    ) -> Result<String, Failure> {
        let task = attempt.task();
        // Any other command's charge is only a forecast from what it declared earlier, and no limit.
        let is_charged = self.paid || budget::has_budget(&attempt.snapshot, task);
        let allowance = if is_charged {
            attempt.allowance()
        } else {
            Cap::default()
        };
        if self.paid {
            attempt.is_billed(Billing::Billed);
        }
        if allowance.is_spent() {
            return Err(Failure::over_budget());
        }
        let [task_file, briefing_file, usage_file] =
            ["task.json", "briefing.md", "usage.json"].map(|name| scratch.join(name));
        std::fs::write(&task_file, describe(attempt).await?.to_bytes()).map_err(no_folder)?;
        std::fs::write(&briefing_file, brief(task, briefing)).map_err(no_folder)?;
        // Most agents have no role, and writing one more file would be a good part of a short task's cost.
        let mut role_file = PathBuf::from("/dev/null");
        let persona = persona::of(attempt);
        if !persona.is_empty() {
            role_file = scratch.join("role.md");
            std::fs::write(&role_file, persona + "\n").map_err(no_folder)?;
        }

        let mut command = shell(&self.command, folder, &self.variables);
        command
            .env("GITCREW_TASK_ID", task.id.replace('\0', ""))
            .env("GITCREW_AGENT", attempt.agent())
            .env("GITCREW_ATTEMPT", attempt.number().to_string())
            .env("GITCREW_TASK_FILE", &task_file)
            .env("GITCREW_INPUTS", inputs)
            .env("GITCREW_BRIEFING_FILE", &briefing_file)
            .env("GITCREW_ROLE_FILE", &role_file)
            .env("GITCREW_USAGE_FILE", &usage_file);
        let tokens = allowance.tokens.map(|tokens| tokens.to_string());
        let usd = allowance.usd.map(|usd| f64::from(usd).to_string());
        for (name, left) in [
            ("GITCREW_BUDGET_TOKENS", tokens),
            ("GITCREW_BUDGET_USD", usd),
        ] {
            command.env_remove(name).envs(left.map(|left| (name, left)));
        }
        let mut bill = Bill {
            attempt,
            file: Some(usage_file),
            paid: self.paid,
            allowance,
        };
        let ran = run_shell(attempt, command, task.input().into_bytes()).await;
        bill.file.take_if(|_| ran.is_err());
        match &ran {
            Ok(output) if output.end == End::Exited(0) => {
                check_product(attempt, &output.stdout, folder)?
            }
            Ok(Output {
                end: End::Exited(_),
                stderr,
                ..
            }) => {
                if let Some(fix) =
                    script::diagnosis(&self.command, &self.started_in, folder, stderr)
                {
                    return Err(Failure::trouble(
                        fix,
                        Trouble::of_service(Cure::Settings, None),
                    ));
                }
            }
            _ => {}
        }
        outcome(attempt, "the command", ran)
    }
}

/// Refuses what could be published only in a damaged form. Another attempt would produce the same.
fn check_product(attempt: &Attempt, stdout: &[u8], folder: &Path) -> Result<(), Failure> {
    if let Err(error) = std::str::from_utf8(stdout) {
        return Err(Failure::permanent(format!(
            "the command's stdout, which is the result, isn't UTF-8 from byte {}; convert it, as with \
             `iconv`, or write it to a file in `outputs`",
            error.valid_up_to()
        )));
    } else if !attempt.secrets.has_words() {
        return Ok(());
    }
    let outputs = inputs::collect(attempt, &Folder::open(folder).map_err(no_folder)?)?;
    let outputs = outputs.iter().map(|(path, bytes)| (*path, &bytes[..]));
    handover::refuse_words(&attempt.secrets, stdout, outputs).map_err(Failure::permanent)
}

pub(super) fn shell(line: &str, folder: &Path, variables: &BTreeMap<String, String>) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", line])
        .current_dir(folder)
        .envs(variables);
    process::confine_git(&mut command, folder);
    command
}

pub(super) async fn run_shell(
    attempt: &Attempt,
    command: Command,
    stdin: Vec<u8>,
) -> io::Result<Output> {
    let job = Job {
        command,
        stdin: Some(stdin),
        deadline: attempt.snapshot.timeout(attempt.task()) + DEADLINE_SLACK,
        max_stdout_bytes: limits::FILE_BYTES as usize,
        leave_nothing: true,
    };
    process::run(job, attempt.cancelled()).await
}

/// Turns an operator's command's output into a result or a failure. `what` names the command in errors.
pub(super) fn outcome(
    attempt: &Attempt,
    what: &str,
    ran: io::Result<Output>,
) -> Result<String, Failure> {
    let output = ran.map_err(|error| Failure::not_now(format!("can't start {what}: {error}")))?;
    let secrets = attempt.secrets.with_words();
    let stdout = secrets.scrub(&String::from_utf8_lossy(&output.stdout));
    let stderr = secrets.scrub(&output.stderr);
    let said = [stderr.trim(), stdout.trim()]
        .into_iter()
        .find(|said| !said.is_empty());
    let ended = |how: &str| match said {
        Some(said) => format!("{what} {how}: {said}"),
        None => format!("{what} {how}"),
    };
    Err(match output.end {
        End::Exited(0) => return Ok(text::without_final_newline(&stdout).to_owned()),
        End::Exited(NOT_NOW) => {
            Failure::not_now(ended(&format!("exited with {NOT_NOW}, \"not now\"")))
        }
        End::Exited(127) => Failure::new(ended(
            "exited with 127 (it runs in a fresh folder, so give a script by its full path)",
        )),
        End::Exited(code) => Failure::new(ended(&format!("exited with {code}"))),
        End::Signalled(signal) => Failure::new(ended(&format!("was killed by signal {signal}"))),
        End::Overflowed => Failure::new(limits::too_large(
            &format!("{what}'s stdout"),
            limits::FILE_BYTES,
        )),
        End::TimedOut | End::Cancelled => Failure::new(format!("{what} was stopped")),
    })
}

/// Reports the command's usage on drop, so that it is reported however the attempt ends.
struct Bill<'a> {
    attempt: &'a Attempt,
    /// None if the command never started.
    file: Option<PathBuf>,
    paid: bool,
    /// What the command was told that it may spend.
    allowance: Cap,
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        let (attempt, Some(file)) = (self.attempt, &self.file) else {
            return;
        };
        let allowance = self.allowance;
        let mut bytes = Vec::new();
        let read = std::fs::File::open(file)
            .and_then(|file| file.take(USAGE_BYTES).read_to_end(&mut bytes));
        if read.is_err() {
            if !allowance.is_unlimited() {
                tracing::info!(
                    "{}: the command wrote nothing to $GITCREW_USAGE_FILE, so all of its {allowance} counts as spent",
                    attempt.task().id
                );
            }
            if self.paid || !allowance.is_unlimited() {
                attempt.report_unknown();
            }
            return;
        }
        let declared = serde_json::from_slice::<Declared>(&bytes).ok();
        let Some((usage, declared)) = declared.and_then(|it| Some((it.usage(attempt).ok()?, it)))
        else {
            tracing::warn!(
                "{}: $GITCREW_USAGE_FILE must hold JSON with input_tokens and output_tokens, or usd; the usage counts as unknown",
                attempt.task().id
            );
            return attempt.report_unknown();
        };
        attempt.declare(usage);
        if allowance.tokens.is_some() && !declared.has_tokens() {
            attempt.report_unknown();
        }
    }
}
