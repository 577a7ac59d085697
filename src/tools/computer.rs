//! Commands on the agent's computer, and the tools that look after it.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{Kit, ToolError, parse};
use super::specs;
use crate::computer::{Broken, Run, Uncopied, WorkDir};
use crate::format::text;
use crate::llm::ToolSpec;
use crate::process::{End, Output};

const USUAL_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 1800.0;
const STDOUT_BYTES: usize = 1 << 20;
/// Linux accepts no argument over 128 KiB, and quoting for ssh makes a command longer.
const COMMAND_BYTES: usize = 24 * 1024;

pub(super) struct ShellKit<'a> {
    work_dir: &'a WorkDir,
    may_have_programs: bool,
}

pub(super) struct ComputerKit<'a>(pub(super) &'a WorkDir);

/// Run a command with sh in your working folder, and get its exit code and output. Each call starts a
/// new shell, with no input.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Command {
    command: String,
    /// 120 by default, and at most 1800.
    timeout_seconds: Option<f64>,
}

/// Describe your computer: its folders, network and limits.
#[derive(JsonSchema)]
pub(super) struct ComputerStatus {}

/// Restart your computer, which ends the programs that you left running. Your files stay.
#[derive(JsonSchema)]
pub(super) struct RebootComputer {}

/// List the other agents' computers, and how to reach them.
#[derive(JsonSchema)]
pub(super) struct ListComputers {}

impl From<Uncopied> for ToolError {
    fn from(uncopied: Uncopied) -> Self {
        match uncopied {
            Uncopied::Overfull(why) => Self::Model(why),
            Uncopied::Broken(broken) => broken.into(),
        }
    }
}

impl From<Broken> for ToolError {
    fn from(broken: Broken) -> Self {
        Self::Worker(broken.0)
    }
}

impl<'a> ShellKit<'a> {
    pub(super) fn new(work_dir: &'a WorkDir) -> Self {
        Self {
            work_dir,
            may_have_programs: false,
        }
    }
}

#[async_trait]
impl Kit for ShellKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("shell")
    }

    async fn call(&mut self, _tool: &str, arguments: Value) -> Result<String, ToolError> {
        let Command {
            command,
            timeout_seconds,
        } = parse(arguments)?;
        // A command that can't be started would otherwise look like a broken computer.
        if command.len() > COMMAND_BYTES || command.contains('\0') {
            return Err(ToolError::Model(format!(
                "a command takes at most {COMMAND_BYTES} bytes and no NUL; put a longer one in a file and run that"
            )));
        }
        let seconds = timeout_seconds.unwrap_or(USUAL_SECONDS).min(MOST_SECONDS);
        if seconds <= 0.0 {
            return Err(ToolError::Model("`timeout_seconds` must be above 0".into()));
        }
        let deadline = Duration::from_secs_f64(seconds);
        self.may_have_programs |= starts_in_background(&command);
        let run = Run {
            argv: vec!["sh".into(), "-c".into(), command],
            deadline,
            max_stdout_bytes: STDOUT_BYTES,
            ..Run::default()
        };
        let mut output = self.work_dir.run(run, std::future::pending()).await?;
        if let Some(notice) = self.work_dir.refusals.take_notice() {
            output.stderr += &format!("gitcrew: {notice}\n");
        }
        report(&output, deadline)
    }

    fn state(&self) -> Value {
        self.may_have_programs.then_some(true).into()
    }
}

#[async_trait]
impl Kit for ComputerKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("computer")
    }

    async fn call(&mut self, tool: &str, _arguments: Value) -> Result<String, ToolError> {
        Ok(match tool {
            "reboot_computer" => self.0.reboot().await?,
            "list_computers" => self.0.neighbours().await?,
            _ => self.0.status().await?,
        })
    }
}

/// A guess, which only decides whether a resumed model is told that its programs are gone.
fn starts_in_background(command: &str) -> bool {
    let others = ["&&", ">&", "<&", "&>"].into_iter();
    let bare = others.fold(command.to_owned(), |rest, other| rest.replace(other, ""));
    ["&", "nohup", "setsid", "daemon"]
        .iter()
        .any(|sign| bare.contains(sign))
}

fn report(output: &Output, deadline: Duration) -> Result<String, ToolError> {
    let mut report = match output.end {
        End::Exited(code) => format!("exit code {code}"),
        End::Signalled(signal) => format!("ended by signal {signal}"),
        End::TimedOut => format!("stopped at its time limit of {}", text::span(deadline)),
        End::Cancelled => "stopped".to_owned(),
        End::Overflowed => format!(
            "stopped for printing more than {} MiB; send the output to a file and read parts of that",
            STDOUT_BYTES >> 20
        ),
    };
    let stdout = String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(STDOUT_BYTES)]);
    for (name, printed) in [("stdout", &*stdout), ("stderr", &output.stderr)] {
        if !printed.is_empty() {
            report += &format!("\n{name}:\n{}", text::without_final_newline(printed));
        }
    }
    match output.end {
        End::Exited(_) => Ok(report),
        _ => Err(ToolError::Model(report)),
    }
}
