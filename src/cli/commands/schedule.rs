//! `gitcrew schedule`

use anyhow::Result;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::agenda::zone;
use crate::format::text;
use crate::ops;
use crate::ops::schedules::Upcoming;

#[derive(clap::Args)]
#[command(after_help = "\
A schedule is a file in the queue, schedules/NAME.yaml, and any running worker fires it:

  cron: \"0 9 * * mon-fri\"
  timezone: Europe/Berlin
  task: {type: report, input: \"Write the report for {{ date }}\"}

Examples:
  gitcrew schedule
  gitcrew schedule standup -n 10
  gitcrew schedule --cancel reminder-3fa2c1")]
pub(in crate::cli) struct Args {
    /// One schedule [default: all, with the reminders and timed events]
    name: Option<String>,
    /// How many due times to show of each [default: 1, or 5 of one schedule]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: Option<u16>,
    /// Withdraw a reminder or a timed event
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "count"])]
    cancel: Option<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    if let Some(id) = args.cancel {
        ops::schedules::withdraw(&queue, &id).await?;
        match context.json {
            true => output::json(&json!({"name": id})),
            false => output::print(&text::one_line(&format!("Withdrew {id}"))),
        }
        return Ok(());
    }
    let count = args
        .count
        .unwrap_or(if args.name.is_some() { 5 } else { 1 });
    let listing = ops::schedules::list(&queue, args.name.as_deref(), count.into())?;
    for line in &listing.broken {
        tracing::warn!("{line}");
    }
    let rows = listing.upcoming;
    if context.json {
        output::json(&rows);
    } else if rows.is_empty() {
        output::note("Nothing is scheduled. `gitcrew schedule --help` shows a file to push.");
    } else {
        print(&rows);
    }
    Ok(())
}

fn print(rows: &[Upcoming]) {
    let mut table = Table::new(&["name", "next", "cron", "zone", "starts", "last", "note"]);
    for row in rows {
        let mut times = row.next.iter().map(|due| zone::show(*due, &row.zone));
        let recurring = row.recurring.as_ref();
        table.row([
            row.name.clone(),
            times.next().unwrap_or_default(),
            recurring.map(|it| it.cron.clone()).unwrap_or_default(),
            recurring.map(|it| it.timezone.clone()).unwrap_or_default(),
            output::fit(&row.starts, 50),
            recurring.and_then(|it| it.last.clone()).unwrap_or_default(),
            row.why.clone().unwrap_or_default(),
        ]);
        for time in times {
            table.row(["", &time, "", "", "", "", ""].map(str::to_owned));
        }
    }
    table.print();
}
