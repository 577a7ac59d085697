//! `gitcrew status`

mod report;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use console::Term;

use crate::cli::board::Live;
use crate::cli::context::Context;
use crate::cli::output;
use crate::format::{path, text};
use crate::ops::read;
use crate::ops::status::Status;
use crate::ops::{Selection, Snapshot};
use crate::queue::Queue;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew status
  gitcrew status --watch --group trade")]
pub(in crate::cli) struct Args {
    /// Keep the board up to date until every task is completed, then show who did what
    #[arg(long)]
    watch: bool,
    /// Only the tasks of this group
    #[arg(long)]
    group: Option<String>,
    /// How often --watch asks the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
    /// Let this machine's workers go on from a remote whose history was rewound or replaced
    #[arg(long)]
    accept_rewind: bool,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let mut location = context.location().await?;
    location.accept_rewind = args.accept_rewind;
    let queue = context.open_at(location).await?;
    if args.accept_rewind {
        output::note("This machine's workers will go on from the remote as it is now.");
    }
    if context.repo().is_none() {
        warn_of_unpushed(&queue);
    }
    super::code::glance(&queue).await?;
    let selection = Selection {
        group: args.group,
        ..Selection::default()
    };
    let snapshot = match args.watch {
        true => watch(&queue, &selection, args.poll, context.json).await?,
        false => read::current(&queue),
    };
    let status = Status::of(&queue, &snapshot, &selection)?;
    if context.json {
        if !args.watch {
            output::json(&status.json());
        }
        return Ok(());
    }
    let victory = match status.is_won() {
        true => Some(report::victory(&queue, &status).await?),
        false => None,
    };
    let lines = match args.watch {
        true => victory.unwrap_or_default(),
        false => report::lines(&queue, &status, victory),
    };
    output::print(&lines.join("\n"));
    Ok(())
}

/// Shows each change, and returns the snapshot in which every task is completed.
async fn watch(
    queue: &Queue,
    selection: &Selection,
    poll: Duration,
    is_json: bool,
) -> Result<Arc<Snapshot>> {
    let (mut live, mut printed) = (Live::on(Term::stdout()), None);
    let show = |snapshot: &Arc<Snapshot>| {
        let status = Status::of(queue, snapshot, selection)?;
        if !is_json {
            live.show(&status.tasks, || report::lines(queue, &status, None));
        } else if printed.replace(snapshot.revision.clone()) != Some(snapshot.revision.clone()) {
            output::print(&status.json().to_string());
        }
        Ok(status.is_won().then(|| snapshot.clone()))
    };
    let won = queue.until(poll, show).await?;
    if !is_json {
        live.finish();
    }
    Ok(won)
}

/// Warns of a task file that is in this checkout but not on the queue's branch, as the task would seem lost.
fn warn_of_unpushed(queue: &Queue) {
    let snapshot = queue.snapshot();
    let local = std::fs::read_dir("tasks")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| format!("tasks/{}", entry.file_name().to_string_lossy()));
    let is_absent = |file: &String| {
        path::is_task_file(file)
            && snapshot.entry(file).is_none()
            && snapshot.named(path::stem(file)).is_empty()
    };
    if let Some(file) = local.filter(is_absent).min() {
        tracing::warn!(
            "{file} is in this checkout but not in the queue; push it to the branch {}, or use `gitcrew add --file`",
            queue.whereabouts().1
        );
    }
}
