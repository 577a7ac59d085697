//! `gitcrew list`

use anyhow::Result;

use super::options::Filter;
use crate::cli::board;
use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::text;
use crate::ops::{self, Explainer, view};

#[derive(clap::Args)]
#[command(after_help = "\
A pending task is shown as ready, blocked (by a dependency or a time) or held (until a person acts).
A merge or a hook is shown in its task's row, and has its own entry with --json.
Past 5,000 archived tasks, those come last and unsorted, unless --group is given.

Examples:
  gitcrew list
  gitcrew list --state failed,cancelled
  gitcrew list --group night --json | jq -r '.[].result'")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    filter: Filter,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    super::code::glance(&queue).await?;
    let snapshot = ops::read::current(&queue);
    let (selection, now) = (args.filter.select(Vec::new()), queue.clock().calendar());
    let mut table = Table::new(&["id", "state", "type", "agent", "title", "why"]);
    let (mut array, mut is_empty) = (output::Array::default(), true);
    for part in ops::listing::parts(&snapshot, &selection, now)? {
        let explainer = Explainer::new(&part.snapshot, now);
        is_empty &= part.tasks.is_empty();
        if context.json {
            array.extend(part.tasks.iter().map(|task| view::task(task, &explainer)));
            continue;
        }
        for task in (part.tasks.iter()).filter(|task| !part.folds(task, &selection, &explainer)) {
            let (phase, why) = explainer.task(task);
            table.row([
                task.id.clone(),
                phase.as_str().to_owned(),
                output::fit(task.kind.as_deref().unwrap_or_default(), 20),
                output::fit(task.assigned_to.as_deref().unwrap_or_default(), 20),
                output::fit(&ops::read::caption(&snapshot, task), 40),
                output::fit(&why.unwrap_or_default(), 200),
            ]);
            table.style(1, board::colour(phase));
        }
        match part.is_whole {
            _ if part.tasks.is_empty() => {}
            true => table.print(),
            false => table.print_part(),
        }
    }
    queue.check_archive()?;
    if context.json {
        array.end();
    } else if is_empty {
        output::note("No tasks.");
    }
    if let unreadable @ 1.. = snapshot.unreadable().count() {
        tracing::warn!(
            "{} can't be read; `gitcrew check` says why",
            text::count(unreadable, "task file")
        );
    }
    Ok(())
}
