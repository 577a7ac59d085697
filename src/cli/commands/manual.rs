//! `gitcrew claim`, `complete` and `fail`: working by hand, or from another agent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::value::RawValue;

use crate::attempt;
use crate::cli::context::{self, Context};
use crate::cli::output;
use crate::model::finished::{Finished, Product, Verdict};
use crate::model::ids::{Instance, Token};
use crate::model::path::QueuePath;
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::{limits, registry, text};
use crate::queue::Queue;
use crate::rules::budget::Metering;
use crate::rules::claim::{Request, Wanted};
use crate::rules::offer::Offer;
use crate::rules::{Operation, finish};
use crate::view;
use crate::worker;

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
    let offer = Arc::new(Offer {
        is_by_hand: true,
        ..Offer::plain(Metering::Free)
    });
    let mut taker =
        worker::taker(&snapshot, &args.agent, &can, offer).map_err(|why| anyhow!(why))?;
    taker.group = args.group;
    let wanted = args.id.map_or(
        Wanted::Next {
            ahead: 0,
            count: 1,
            except: Default::default(),
        },
        Wanted::Named,
    );
    let claimed = queue
        .submit(Operation::Claim(Request {
            taker,
            instance: Instance(queue.random_id()),
            lease: args.lease,
            wanted,
        }))
        .await?
        .tasks;
    let Some((task, claim)) = claimed
        .first()
        .and_then(|task| Some((task, task.claim.as_ref()?)))
    else {
        bail!(
            "no task is ready for {}; `gitcrew status` says why",
            args.agent
        );
    };
    if context.json {
        let mut shown = view::tasks(&queue, &claimed).remove(0);
        shown.set("token", &claim.token);
        output::json(&shown);
    } else {
        output::note(&text::inert(&format!(
            "Claimed {}: {}",
            task.id,
            output::fit(&task.input(), 200)
        )));
        output::print(&claim.token.0);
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
    if task.check.is_some() || task.code.is_some() {
        bail!(
            "{} has a `check` or `code`, which only a worker can enforce",
            task.id
        );
    }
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
    let agent = task
        .assigned_to
        .clone()
        .or_else(|| task.attempts.last()?.agent.clone())
        .unwrap_or_default();
    // Repeating a command whose reply was lost is fine. Another answer must not vanish silently.
    if let Verdict::Completed(product) = &verdict
        && task.state == State::Completed
        && task
            .attempts
            .last()
            .is_some_and(|attempt| attempt.token.as_ref() == Some(&token))
        && queue
            .whole_result(&queue.snapshot(), task)
            .await?
            .is_some_and(|result| {
                result != product.result
                    && task.document.get("result").map(RawValue::get) != Some(&product.result)
            })
    {
        bail!(
            "{} is already completed with another result; `gitcrew retry` opens it again",
            task.id
        );
    }
    let spec = task.text("spec").unwrap_or_else(|| task.spec.clone());
    let finished = Finished {
        spec,
        // Nobody can tell what was spent by hand, so a charge stands.
        usage_unknown: true,
        ..Finished::new(token, task, &agent, verdict)
    };
    let outcome = queue
        .submit(Operation::Finish(Arc::new(finished)))
        .await
        .map_err(|error| anyhow!("{} was not finished: {error}", task.id))?;
    if let Some(why) = outcome.rejected {
        let what = if outcome.tasks.is_empty() {
            "was not finished"
        } else {
            "failed"
        };
        bail!("{} {what}: {why}", task.id);
    }
    let task = outcome
        .tasks
        .first()
        .cloned()
        .unwrap_or_else(|| Arc::new(task.clone()));
    if context.json {
        output::json(&view::tasks(queue, &[task]).first());
    } else {
        output::print(&text::inert(&format!("{} is {}", task.id, task.state)));
    }
    Ok(())
}
