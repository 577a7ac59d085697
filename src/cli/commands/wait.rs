//! `gitcrew wait`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::options::Filter;
use crate::cli::context::Context;
use crate::cli::progress::Progress;
use crate::cli::{failure, output};
use crate::format::text;
use crate::ops::wait::{Wait, Waited};
use crate::ops::{self, view};

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0 if all completed or were skipped, and with 1 if any failed, was cancelled, can't go on without a
person (it waits for approval, or is paused or held), or the time ran out. For one id, it prints that task's result. A task on code includes its
merge and its hook. For several tasks it shows the rate, the time left, failures and the spend.

Examples:
  gitcrew wait $(gitcrew add \"Name three rivers\" --type chat)
  gitcrew wait --group night --timeout 8h")]
pub(in crate::cli) struct Args {
    /// Tasks, by id or file [default: all that the queue has now]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Give up after this long
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    timeout: Option<Duration>,
    /// How often to ask the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let queue = context.open().await?;
    let is_single = args.ids.len() == 1;
    let wait = Wait {
        selection: args.filter.select(args.ids),
        timeout: args.timeout,
        poll: args.poll,
    };
    let mut progress = None;
    let waited = ops::wait::tasks(&queue, wait, move |tally| {
        if tally.total > 1 {
            progress
                .get_or_insert_with(|| Progress::new(tally.total))
                .show(tally);
        }
    });
    let Waited {
        snapshot,
        tasks,
        all_completed,
        timed_out,
        reasons,
    } = waited.await?;
    match (context.json, tasks.first().filter(|_| is_single)) {
        (true, Some(_)) => output::json(&view::tasks(&queue, &tasks).first()),
        (true, None) => output::json(&view::tasks(&queue, &tasks)),
        (false, Some(task)) if all_completed => output::content(
            format!(
                "{}\n",
                queue
                    .whole_result(&snapshot, task)
                    .await?
                    .unwrap_or_default()
            )
            .as_bytes(),
        ),
        (false, _) if all_completed => {
            output::print(&format!("{} completed", text::count(tasks.len(), "task")))
        }
        (false, _) => {}
    }
    if context.json_errors && !all_completed {
        failure::print_unfinished(timed_out, &reasons.join("\n"));
        return Ok(ExitCode::FAILURE);
    }
    if timed_out && !all_completed {
        output::note("The time ran out.");
    }
    for reason in reasons {
        output::note(&output::fit(&reason, 600));
    }
    Ok(ExitCode::from(u8::from(!all_completed)))
}
