//! Runs the operator's commands on what an attempt left, in the agent's computer: a check, or a set-up.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::WorkspaceConfig;
use crate::attempt::{Attempt, Failure};
use crate::computer::{Broken, Run, WorkDir};
use crate::config::code::CheckConfig;
use crate::format::transcript::{Entry, Kind};
use crate::format::{limits, text};
use crate::http::hosts::Hosts;
use crate::process::End;

/// Some test runners colour their output even when no terminal shows it.
static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("a valid pattern"));

/// How much of the end of a command's output is quoted in the error, leaving room for the rest
/// of the message.
const TAIL_BYTES: usize = limits::ERROR_BYTES - 700;
/// Long enough for a computer to start.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Check<'a> {
    pub(super) name: &'a str,
    /// As in "the check `tests`".
    label: String,
    config: &'a CheckConfig,
    hosts: Hosts,
    grant: &'a WorkspaceConfig,
}

/// What a command is told.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject<'a> {
    pub(super) id: &'a str,
    pub(super) result: &'a str,
    /// For a command with no timeout of its own.
    pub(super) deadline: Duration,
}

/// Why a command didn't pass.
pub(super) struct Unpassed {
    /// How it ended and then, from the second line, the end of its output.
    pub(super) why: String,
    /// The installed program that its shell couldn't run, if that is why.
    pub(super) missing: Option<String>,
}

impl WorkspaceConfig {
    pub(super) fn check(&self, name: Option<&str>) -> Result<Option<Check<'_>>, Failure> {
        let Some(name) = name else {
            return Ok(None);
        };
        let (name, config) = self.checks.get_key_value(name).ok_or_else(|| {
            let name = text::one_line(text::head(name, 80));
            Failure::not_now(format!("worker.toml has no `{name}` under [checks]"))
        })?;
        let label = format!("the check `{name}`");
        Ok(Some(Check {
            name,
            label,
            config,
            hosts: config.allow_hosts.clone(),
            grant: self,
        }))
    }

    pub(super) fn setup(&self, repo: &str) -> Option<Check<'_>> {
        let (name, repo) = self.repos.configs.get_key_value(repo)?;
        let (label, config) = (
            format!("the `setup` of [repos.{name}]"),
            repo.setup.as_ref()?,
        );
        Some(Check {
            name,
            label,
            config,
            hosts: config.allow_hosts.and(&Hosts::registries()),
            grant: self,
        })
    }
}

impl Check<'_> {
    /// The command's first word, if that names an installed program and not a file that a task could supply.
    fn program(&self) -> Option<&str> {
        let first = self.config.command.split_whitespace().next();
        first.filter(|word| is_installed_name(word))
    }

    pub(super) fn command(&self) -> String {
        self.grant.secrets.scrub(self.config.command.trim())
    }

    /// Whether the command itself names `program`.
    pub(super) fn calls(&self, program: &str) -> bool {
        self.config
            .command
            .split_whitespace()
            .any(|word| word == program)
    }

    /// Finds out, before any work is paid for, whether this computer could run a check at all.
    pub(super) async fn probe(&self, work_dir: &WorkDir) -> Result<(), Failure> {
        let program = self.program().unwrap_or(":");
        let run = Run {
            deadline: PROBE_DEADLINE,
            ..shell(&format!("command -v {program} || exit 127"))
        };
        let ran = Box::pin(work_dir.run(run, std::future::pending())).await;
        match ran.map_err(broken)?.end {
            End::Exited(127) => Err(self.fails_without(program)),
            _ => Ok(()),
        }
    }

    /// The failure for a missing program. It is permanent, because another attempt would end the same way,
    /// and pausing the worker would hold up tasks with other checks.
    pub(super) fn fails_without(&self, program: &str) -> Failure {
        Failure::permanent(format!("{}, and then `retry`", self.lacks(program)))
    }

    /// Says that the computer lacks `program`, and what to do about it.
    pub(super) fn lacks(&self, program: &str) -> String {
        let hidden = self.grant.computers.hidden_files_of(program);
        let hidden = Vec::from_iter(hidden.iter().map(|file| file.display().to_string()));
        let remedy = match hidden.is_empty() {
            true => "install it, or add its folder to `read_only` under [computer]".to_owned(),
            false => format!(
                "it is outside the sandbox, so add what {} needs to `read_only` under [computer]",
                hidden.join(" and ")
            ),
        };
        format!(
            "{} needs `{program}`, which the computer can't run; {remedy}",
            self.label
        )
    }

    /// If the sandbox runs another program under the command's first word than this machine does, says so.
    pub(super) fn shadowed(&self) -> String {
        let hidden = self.program().and_then(|it| {
            Some((
                it,
                self.grant
                    .computers
                    .hidden_files_of(it)
                    .into_iter()
                    .next()?,
            ))
        });
        hidden.map_or_else(String::new, |(program, file)| {
        format!(" (it ran the system's `{program}`; if it needs yours, {}, show that with `read_only` under [computer])", file.display())
    })
    }

    /// Names the hosts that the command was refused in `work_dir`, if it was refused any.
    pub(super) fn refused(&self, work_dir: &WorkDir) -> Option<String> {
        work_dir
            .refusals
            .take_notice()
            .map(|notice| self.grant.secrets.scrub(&notice))
    }

    /// Puts [`Self::refused`] in the transcript, for a command that passed all the same.
    pub(super) fn note_refused(&self, attempt: &Attempt, work_dir: &WorkDir) {
        if let Some(notice) = self.refused(work_dir) {
            attempt.note(Entry::new(
                Kind::Note,
                format!("During {}, {notice}.", self.label),
            ));
        }
    }

    /// The inner error says why the command didn't pass, and the outer error why it gave no verdict.
    pub(super) async fn run(
        &self,
        work_dir: &WorkDir,
        subject: Subject<'_>,
        cancel: impl Future<Output = ()> + Send,
    ) -> Result<Result<(), Unpassed>, Failure> {
        let (secrets, deadline) = (
            &self.grant.secrets,
            self.config.timeout.unwrap_or(subject.deadline),
        );
        let mut env = self.config.env.clone();
        env.insert("GITCREW_TASK_ID".to_owned(), subject.id.replace('\0', ""));
        let run = Run {
            stdin: Some(secrets.scrub(subject.result).into_bytes()),
            env,
            deadline,
            network: self.config.network,
            allow_hosts: self.hosts.clone(),
            ..shell(&self.config.command)
        };
        Box::pin(work_dir.upload()).await.map_err(broken)?;
        let output = Box::pin(work_dir.run(run, cancel)).await.map_err(broken)?;
        let how = match output.end {
            End::Exited(0) => return Ok(Ok(())),
            End::Exited(code) => format!("exited with {code}"),
            End::Signalled(signal) => format!("was killed by signal {signal}"),
            End::TimedOut => format!("took over {}", text::span(deadline)),
            End::Overflowed => "wrote too much".to_owned(),
            End::Cancelled => return Err(Failure::new(format!("{} was stopped", self.label))),
        };
        let missing =
            unrunnable(&output.stderr).filter(|_| matches!(output.end, End::Exited(126 | 127)));
        let said = secrets.scrub(COLOUR.replace_all(&output.stderr, "").trim_end());
        let refused = self
            .refused(work_dir)
            .map(|notice| format!(" ({})", text::abridge(&notice, 400)));
        let refused = refused.unwrap_or_default();
        let tail = text::tail(&said, TAIL_BYTES - refused.len());
        let colon = if tail.is_empty() { "" } else { ":\n" };
        Ok(Err(Unpassed {
            why: format!("{} {how}{refused}{colon}{tail}", self.label),
            missing: missing.map(str::to_owned),
        }))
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
        argv: [
            "/bin/sh",
            "-c",
            include_str!("clean_home.sh"),
            "sh",
            command,
        ]
        .map(str::to_owned)
        .into(),
        max_stdout_bytes: 64 * 1024,
        hides_home: true,
        ..Run::default()
    }
}

pub(super) fn broken(broken: Broken) -> Failure {
    Failure::not_now(broken.0)
}
