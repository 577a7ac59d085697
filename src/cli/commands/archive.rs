//! `gitcrew archive`

use anyhow::Result;

use super::options::Filter;
use crate::cli::context::Context;
use crate::cli::output;
use crate::format::text;
use crate::ops::{self, view};

#[derive(clap::Args)]
#[command(after_help = "\
Every command still sees archived tasks, and others can depend on them. Archiving also happens by
itself, once tasks/ holds more than 1,000 finished tasks.

Examples:
  gitcrew archive
  gitcrew archive --group night --state completed")]
pub(in crate::cli) struct Args {
    /// Tasks, by id or file [default: every finished task]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let (mut count, mut views) = (0, Vec::new());
    ops::steer::archive(&queue, args.filter.select(args.ids), |moved| {
        count += moved.len();
        if context.json {
            views.extend(view::tasks(&queue, moved));
        }
    })
    .await?;
    match count {
        _ if context.json => output::json(&views),
        0 => output::note("No task needed archiving."),
        _ => output::print(&format!("archived {}", text::count(count, "task"))),
    }
    Ok(())
}
