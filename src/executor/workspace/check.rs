//! Runs the operator's check on what an attempt left, in the agent's computer.

use std::collections::BTreeMap;
use std::time::Duration;

use super::WorkspaceConfig;
use crate::attempt::{Attempt, Failure};
use crate::computer::{Broken, Run, WorkDir};
use crate::config::code::CheckConfig;
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::process::End;

/// How much of the end of the check's output is quoted in the error, leaving room for the rest
/// of the message.
const TAIL_BYTES: usize = limits::ERROR_BYTES - 400;
/// Long enough for a computer to start.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Check<'a> {
    pub(super) name: &'a str,
    config: &'a CheckConfig,
    secrets: &'a Secrets,
}

impl<'a> Check<'a> {
    /// The check that the attempt's task names.
    pub(super) fn of(
        workspace_config: &'a WorkspaceConfig,
        attempt: &Attempt,
    ) -> Result<Option<Self>, Failure> {
        let name = attempt.task().check.as_deref();
        name.map(|name| Self::named(workspace_config, name))
            .transpose()
    }

    pub(super) fn named(
        workspace_config: &'a WorkspaceConfig,
        name: &str,
    ) -> Result<Self, Failure> {
        let (name, config) = workspace_config.checks.get_key_value(name).ok_or_else(|| {
            let name = text::one_line(text::head(name, 80));
            Failure::not_now(format!("worker.toml has no `{name}` under [checks]"))
        })?;
        Ok(Self {
            name,
            config,
            secrets: &workspace_config.secrets,
        })
    }

    /// The command's first word, if that names an installed program and not a file that a task could supply.
    pub(super) fn program(&self) -> Option<&str> {
        let first = self.config.command.split_whitespace().next();
        first.filter(|word| is_installed_name(word))
    }

    pub(super) fn command(&self) -> String {
        self.secrets.scrub(&self.config.command)
    }

    /// Finds out, before any work is paid for, whether this computer could run a check at all.
    pub(super) async fn probe(&self, work_dir: &WorkDir) -> Result<(), Failure> {
        let program = self.program().unwrap_or(":");
        let run = Run {
            deadline: PROBE_DEADLINE,
            ..shell(&format!("command -v {program} || exit 127"))
        };
        let ran = work_dir.run(run, std::future::pending()).await;
        match ran.map_err(broken)?.end {
            End::Exited(127) => Err(self.lacks(program)),
            _ => Ok(()),
        }
    }

    /// The failure for a missing program. It is permanent, because another attempt would end the same way,
    /// and pausing the worker would hold up tasks with other checks.
    fn lacks(&self, program: &str) -> Failure {
        Failure::permanent(format!(
            "the check `{}` needs `{program}`, which the computer can't run; install it, or add its folder to `read_only` under [computer], and then `retry`",
            self.name
        ))
    }

    /// The inner error says why the check didn't pass, and the outer error why it gave no verdict.
    /// `is_in_edits` says whether the task's own edits may be what calls a given program. If so, that
    /// program's absence is an ordinary failed check.
    pub(super) async fn run(
        &self,
        attempt: &Attempt,
        task: &Task,
        work_dir: &WorkDir,
        result: &str,
        is_in_edits: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Result<(), String>, Failure> {
        // A check with no timeout of its own is stopped by the attempt's timeout.
        let longest = attempt.snapshot.timeout(attempt.task()) * 2;
        let deadline = self.config.timeout.unwrap_or(longest);
        let run = Run {
            stdin: Some(self.secrets.scrub(result).into_bytes()),
            env: BTreeMap::from([("GITCREW_TASK_ID".to_owned(), task.id.replace('\0', ""))]),
            deadline,
            network: self.config.network,
            // Send all output to stderr, whose end is kept however much is written.
            ..shell(&format!("exec >&2; {}", self.config.command))
        };
        work_dir.upload().await.map_err(broken)?;
        let output = work_dir
            .run(run, attempt.cancelled())
            .await
            .map_err(broken)?;
        if matches!(output.end, End::Exited(126 | 127))
            && let Some(program) = unrunnable(&output.stderr)
            && (self
                .config
                .command
                .split_whitespace()
                .any(|word| word == program)
                || !is_in_edits(program))
        {
            return Err(self.lacks(program));
        }
        let how = match output.end {
            End::Exited(0) => return Ok(Ok(())),
            End::Exited(code) => format!("exited with {code}"),
            End::Signalled(signal) => format!("was killed by signal {signal}"),
            End::TimedOut => format!("took over {}", text::span(deadline)),
            End::Overflowed => "wrote too much".to_owned(),
            End::Cancelled => return Err(Failure::new("the check was stopped")),
        };
        let said = self.secrets.scrub(output.stderr.trim_end());
        let tail = text::tail(&said, TAIL_BYTES);
        let colon = if tail.is_empty() { "" } else { ":\n" };
        Ok(Err(format!("the check `{}` {how}{colon}{tail}", self.name)))
    }
}

/// The name of the installed program that a shell couldn't run, according to the last line of `stderr`.
fn unrunnable(stderr: &str) -> Option<&str> {
    let (before, complaint) = stderr.trim_end().lines().last()?.rsplit_once(": ")?;
    let name = before.rsplit(": ").next()?.trim_matches(['\'', '‘', '’']);
    let complaints = [
        "not found",
        "Permission denied",
        "No such file or directory",
    ];
    let is_complaint = complaints.iter().any(|it| complaint.ends_with(it));
    Some(name).filter(|name| is_complaint && is_installed_name(name))
}

/// Whether `word` is a bare name or a full path, and so doesn't refer to a file in the working directory.
fn is_installed_name(word: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+./".contains(c);
    let is_bare = word.starts_with(char::is_alphanumeric) && !word.contains('/');
    word.chars().all(is_plain) && (is_bare || word.starts_with('/'))
}

fn shell(command: &str) -> Run {
    Run {
        argv: ["/bin/sh", "-c", command].map(str::to_owned).into(),
        max_stdout_bytes: 64 * 1024,
        ..Run::default()
    }
}

pub(super) fn broken(broken: Broken) -> Failure {
    Failure::not_now(broken.0)
}
