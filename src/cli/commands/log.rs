//! `gitcrew log`

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::history::Event;
use crate::ops;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew log
  gitcrew log trade_phase2
  gitcrew log --follow
  gitcrew log -n 500 --json")]
pub(in crate::cli) struct Args {
    /// A task's id or file [default: the whole queue]
    id: Option<String>,
    /// How many events to show, newest first
    #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on with new events, oldest first, and with what agents on this machine say and do. For one
    /// task, until it has finished
    #[arg(short, long)]
    follow: bool,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let name = args.id.as_deref();
    let events = ops::read::log(&queue, name, args.limit as usize).await?;
    if args.follow {
        return super::follow::run(&queue, name, events, context.json).await;
    }
    if context.json {
        output::json(&events);
        return Ok(());
    }
    print(events);
    Ok(())
}

pub(super) fn print(events: impl IntoIterator<Item = Event>) {
    let zone = jiff::tz::TimeZone::system();
    let mut table = Table::new(&["commit", "time", "by", "action", "task", "note"]);
    for event in events {
        let transition = event.transition;
        table.row([
            event.commit.short().to_owned(),
            event
                .time
                .to_zoned_datetime(zone.clone())
                .strftime("%F %T")
                .to_string(),
            output::fit(&transition.by.unwrap_or_default(), 24),
            format!(
                "{}{}",
                transition.action.in_words(),
                if event.by_hand { " by hand" } else { "" }
            ),
            transition.task.unwrap_or_default(),
            output::fit(&transition.note.unwrap_or_default(), 120),
        ]);
    }
    table.print();
}
