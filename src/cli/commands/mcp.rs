//! `gitcrew mcp`

use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::context::Context;
use crate::cli::usage;
use crate::format::{registry, text};
use crate::mcp_server;
use crate::ops::session::{self, Settings};
use crate::queue::Location;
use crate::store::git::OnRewind;

#[derive(clap::Args)]
#[command(after_help = "\
An agent host starts this command, and talks to it on stdin and stdout. Claims are renewed for as
long as it runs, and given back when stdin ends or a signal stops it.

Examples:
  gitcrew mcp --repo git@example.com:team/crew.git
  gitcrew mcp --repo ~/crew.git --agent reviewer --can review")]
pub(in crate::cli) struct Args {
    /// Who claims tasks, adds them and sends messages: an id or a role's alias
    #[arg(long, value_name = "ID", default_value = "mcp")]
    agent: String,
    /// The task types that it may claim [default: the role's, or the agent's in agents.json, or else any]
    #[arg(long, value_name = "TYPES")]
    can: Vec<String>,
    /// How long it may stay silent before workers take its tasks over
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = text::parse_span)]
    lease: Duration,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    session::check_lease(args.lease).map_err(usage)?;
    let location = Location {
        on_rewind: OnRewind::Pause,
        ..context.location().await?
    };
    let queue = context.open_at(location).await?;
    let settings = Settings {
        agent: args.agent,
        can: registry::capabilities(&args.can),
        lease: args.lease,
    };
    // These stay caught to the end: a host sends SIGTERM soon after it has closed stdin.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut hangups = signal(SignalKind::hangup())?;
    let stop = async {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = terminations.recv() => {}
            _ = hangups.recv() => {}
        }
    };
    let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
    Ok(mcp_server::serve(queue, settings, input, output, stop).await?)
}
