//! `gitcrew claim`, `complete` and `fail`: working by hand, or from another agent.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::{engine, output};
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::ops::{Cause, by_hand, view};
use crate::queue::Queue;

#[derive(clap::Args)]
#[command(after_help = "\
Prints the claim's token, which complete and fail need. Exits with 3 if nothing is ready.
It takes over a claim whose holder has stayed silent for its lease since an earlier `claim` here.

Examples:
  token=$(gitcrew claim trade_phase1 --agent step)
  gitcrew claim --agent me --can review --lease 2h --json")]
pub(in crate::cli) struct Claim {
    /// The task [default: the best ready one that the agent can take]
    id: Option<String>,
    /// Who claims it
    #[arg(long, value_name = "ID")]
    agent: String,
    /// The task types to take [default: the agent's in agents.json]
    #[arg(long, value_name = "TYPES")]
    can: Vec<String>,
    /// Only a task of this group
    #[arg(long)]
    group: Option<String>,
    /// Let others take the task over after this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    lease: Option<Duration>,
}

#[derive(clap::Args)]
struct Claimed {
    /// The task [default: the one that has this token]
    id: Option<String>,
    /// What claim printed
    #[arg(long)]
    token: String,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew complete --token $token --result \"Looks right\"
  gitcrew complete trade_phase1 --token $token --output results/trade_routes.json=routes.json
  my-agent | gitcrew complete --token $token --result -")]
pub(in crate::cli) struct Complete {
    #[command(flatten)]
    claimed: Claimed,
    /// The answer, or - to read it from stdin
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    result: String,
    /// Publish the local FILE, or the local PATH, as PATH; needed for each declared output
    #[arg(long, value_name = "PATH[=FILE]")]
    output: Vec<String>,
    /// For the program of a `work --stdio` that died: its `result` line, or - to read that from stdin
    #[arg(long, value_name = "FILE", conflicts_with_all = ["result", "output"], requires = "folder")]
    line: Option<PathBuf>,
    /// With --line: the task's folder, which holds its outputs
    #[arg(long, value_name = "DIR", requires = "line")]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "\
The task is tried again, after a wait, while it has attempts left.

Examples:
  gitcrew fail --token $token --error \"The source is offline\"
  gitcrew fail routes --token $token --error \"Impossible as asked\" --no-retry")]
pub(in crate::cli) struct Fail {
    #[command(flatten)]
    claimed: Claimed,
    /// What went wrong
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "failed by hand",
        allow_hyphen_values = true
    )]
    error: String,
    /// Fail the task now, whatever attempts it has left
    #[arg(long)]
    no_retry: bool,
}

/// The exit status that tells a script to ask again later.
const NOTHING_READY: u8 = 3;

pub(super) async fn claim(args: Claim, context: &Context) -> Result<ExitCode> {
    let queue = context.open().await?;
    let claim = by_hand::Claim {
        name: args.id,
        agent: args.agent.clone(),
        can: args.can,
        group: args.group,
        lease: args.lease,
    };
    let claimed = match by_hand::claim(&queue, claim).await {
        Err(error) if error.cause == Some(Cause::NotReady) => Err(error.to_string()),
        claimed => claimed?.ok_or_else(|| {
            format!(
                "no task is ready for {}; `gitcrew status` says why",
                args.agent
            )
        }),
    };
    let (task, token) = match claimed {
        Ok(claimed) => claimed,
        Err(why) => {
            output::note(&text::inert(&why));
            if context.json {
                output::json(&());
            }
            return Ok(NOTHING_READY.into());
        }
    };
    if context.json {
        let mut shown = view::tasks(&queue, &[task]).remove(0);
        shown.set("token", &token);
        output::json(&shown);
    } else {
        output::note(&text::inert(&format!(
            "Claimed {}: {}",
            task.id,
            output::fit(&task.input(), 200)
        )));
        output::print(&token.0);
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn complete(args: Complete, context: &Context) -> Result<()> {
    if let Some((line, folder)) = args.line.zip(args.folder) {
        let orphan = by_hand::Orphan {
            line: context::read(&line, limits::ALL_OUTPUTS_BYTES)?,
            folder,
            secrets: engine::secrets()?,
        };
        let queue = context.open().await?;
        report(
            &queue,
            by_hand::rescue(&queue, args.claimed.into(), orphan).await?,
            context,
        );
        return Ok(());
    }
    let answer = by_hand::Answer {
        result: context::text_or_stdin(&args.result, limits::FILE_BYTES)?,
        outputs: options::outputs(&args.output)?,
    };
    let queue = context.open().await?;
    let task = by_hand::complete(&queue, args.claimed.into(), answer).await?;
    report(&queue, task, context);
    Ok(())
}

pub(super) async fn fail(args: Fail, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let task = by_hand::fail(&queue, args.claimed.into(), &args.error, !args.no_retry).await?;
    report(&queue, task, context);
    Ok(())
}

impl From<Claimed> for by_hand::Claimed {
    fn from(Claimed { id, token }: Claimed) -> Self {
        Self { token, name: id }
    }
}

fn report(queue: &Queue, task: Arc<Task>, context: &Context) {
    if context.json {
        output::json(&view::tasks(queue, &[task]).first());
    } else {
        output::print(&text::inert(&format!("{} is {}", task.id, task.state)));
    }
}
