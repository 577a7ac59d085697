//! `gitcrew budget`

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::output;
use crate::ops::settings::{self, Change, Limit};
use crate::ops::view;

#[derive(clap::Args)]
#[command(after_help = "\
With no option, shows the budgets. Until one is set, a queue may spend $25 a day. A limit in tokens
that gitcrew.json has beside the dollars stays, unless you say `unlimited`.

Examples:
  gitcrew budget
  gitcrew budget --day 50 --task 2
  gitcrew budget --agent kimi --day 10
  gitcrew budget --day unlimited")]
pub(in crate::cli) struct Args {
    /// What the queue may spend each day, in dollars, or `unlimited`
    #[arg(long, value_name = "USD", value_parser = settings::parse_limit, allow_negative_numbers = true)]
    day: Option<Limit>,
    /// What a task with no budget of its own may spend, in dollars, or `unlimited`
    #[arg(long, value_name = "USD", value_parser = settings::parse_limit, allow_negative_numbers = true)]
    task: Option<Limit>,
    /// Set --day for this agent, not for the queue
    #[arg(long, value_name = "ID", requires = "day", conflicts_with = "task")]
    agent: Option<String>,
}

pub(super) async fn run(Args { day, task, agent }: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    if day.or(task).is_some() {
        settings::change(&queue, Change::Budgets { agent, day, task }).await?;
    }
    if context.json {
        output::json(&settings::budgets(&queue)?);
        return Ok(());
    }
    let snapshot = queue.snapshot();
    let budgets = view::budgets::checked(&snapshot, queue.clock().calendar())?;
    let settings = snapshot.settings();
    if settings.days.of(None).cap.is_unlimited() {
        output::print("The queue's budget today: unlimited");
    }
    budgets
        .iter()
        .for_each(|budget| output::print(&budget.to_string()));
    output::print(&match settings.budget {
        cap if cap.is_unlimited() => {
            "A task with no budget of its own: only the day's limits".to_owned()
        }
        cap => format!("A task with no budget of its own: {cap}"),
    });
    Ok(())
}
