//! `gitcrew claim`, `complete` and `fail`: working by hand, or from another agent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::attempt;
use crate::cli::context::{self, Context};
use crate::cli::output;
use crate::model::finished::{Product, Verdict};
use crate::model::ids::{Instance, Token};
use crate::model::path::QueuePath;
use crate::model::task::Task;
use crate::model::{limits, registry, text};
use crate::queue::Queue;
use crate::rules::{Operation, finish};
use crate::view;
use crate::worker::by_hand;

#[derive(clap::Args)]
#[command(after_help = "\
Prints the claim's token, which complete and fail need. Exits with 1 if there is nothing to claim.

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
    /// Let workers take the task over after this long [default: never]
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

pub(super) async fn claim(args: Claim, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    // Someone who names a task needn't be registered to do it.
    let is_guest =
        args.id.is_some() && args.can.is_empty() && snapshot.registry().get(&args.agent).is_none();
    let can = if is_guest {
        vec![registry::ANY.to_owned()]
    } else {
        registry::capabilities(&args.can)
    };
    let mut taker = by_hand::taker(&snapshot, &args.agent, &can)?;
    taker.group = args.group;
    let instance = Instance(queue.random_id());
    let claimed = by_hand::claim(&queue, taker, instance, args.lease, args.id).await?;
    let Some((task, token)) = claimed else {
        bail!(
            "no task is ready for {}; `gitcrew status` says why",
            args.agent
        );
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
    Ok(())
}

pub(super) async fn complete(args: Complete, context: &Context) -> Result<()> {
    let mut product = Product {
        result: context::text_or_stdin(&args.result, limits::FILE_BYTES)?,
        ..Product::default()
    };
    let queue = context.open().await?;
    let (snapshot, token) = (
        queue.snapshot(),
        Token(args.claimed.token.trim().to_owned()),
    );
    let task = finish::claimed_task(&snapshot, args.claimed.id.as_deref(), &token)?;
    by_hand::check_completable(&task)?;
    for output in &args.output {
        let (path, file) = output.split_once('=').unwrap_or((output, output));
        let (path, content) = (
            QueuePath::parse_output(path).map_err(|why| anyhow!(why))?,
            context::read(Path::new(file), limits::FILE_BYTES)?,
        );
        attempt::stage_output(&mut product.outputs, &snapshot, path, content)
            .map_err(|why| anyhow!(why))?;
    }
    finish::check_product(&task, &mut product).map_err(|why| {
        anyhow!("{why}; the claim still stands, so see `gitcrew complete --help` and try again")
    })?;
    end(&queue, &task, token, Verdict::Completed(product), context).await
}

pub(super) async fn fail(args: Fail, context: &Context) -> Result<()> {
    let (queue, token) = (
        context.open().await?,
        Token(args.claimed.token.trim().to_owned()),
    );
    let task = finish::claimed_task(&queue.snapshot(), args.claimed.id.as_deref(), &token)?;
    end(
        &queue,
        &task,
        token,
        Verdict::Failed {
            error: args.error,
            retry: !args.no_retry,
        },
        context,
    )
    .await
}

async fn end(
    queue: &Queue,
    task: &Task,
    token: Token,
    verdict: Verdict,
    context: &Context,
) -> Result<()> {
    let finished = by_hand::finished(queue, task, token, verdict).await?;
    let outcome = queue
        .submit(Operation::Finish(Arc::new(finished)))
        .await
        .map_err(|error| anyhow!("{} was not finished: {error}", task.id))?;
    let task = by_hand::ended(&task.id, outcome)?.unwrap_or_else(|| Arc::new(task.clone()));
    if context.json {
        output::json(&view::tasks(queue, &[task]).first());
    } else {
        output::print(&text::inert(&format!("{} is {}", task.id, task.state)));
    }
    Ok(())
}
