//! The command line. Only this module reads arguments and the environment, or prints.

mod board;
mod commands;
mod context;
mod engine;
mod failure;
mod help;
mod logging;
mod output;
mod progress;
#[cfg(test)]
mod reference;
mod spending;
mod transcript;

use commands::Command;
use context::Context;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// A work queue for AI agents, with nothing to run but git.
#[derive(Parser)]
#[command(
    name = "gitcrew",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  gitcrew play                                     Watch three agents win a game; needs no key
  gitcrew init crew && cd crew                     Start a queue
  gitcrew add \"Name three rivers\" --type chat      Add a task
  gitcrew work --can chat --model PROVIDER/NAME    Run it
  gitcrew status                                   See what runs, and why the rest doesn't

`gitcrew COMMAND --help` has each command's flags and examples.
Exit status: 0 on success, 1 on a failure or a finding, 2 on bad usage, 3 if `claim` finds nothing.
GITCREW_HOME moves the state folder (default: ~/.local/state/gitcrew)."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

/// A mistake in the command line that the parser can't see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

pub(crate) fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if matches!(cli.command, Command::Play(_) | Command::Simulate(_)) {
        // These commands use scratch queues, so notifications are off. The workers that they start
        // inherit this.
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var(engine::targets::VARIABLE, engine::targets::OFF) };
    }
    logging::start();
    let ran = tokio::runtime::Runtime::new()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let ran = runtime.block_on(cli.command.run(&cli.context));
            runtime.block_on(cli.context.flush());
            // Exit without waiting for blocking threads, such as a model in mid-token or a read of stdin.
            runtime.shutdown_background();
            cli.context.check_answer().and(ran)
        });
    ran.unwrap_or_else(|error| failure::report(&error, cli.context.json_errors))
}
