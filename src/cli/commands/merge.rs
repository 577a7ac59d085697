//! `gitcrew merge`

use std::path::PathBuf;

use anyhow::Result;

use super::diff;
use crate::cli::context::Context;
use crate::cli::{engine, output};
use crate::format::text;
use crate::ops::merge::Merge;
use crate::ops::{self, Selection, view};

#[derive(clap::Args)]
#[command(after_help = "\
It prints the id of each merge step, dependencies first. A worker that may merge into that branch
does the steps. If one of the tasks can't be merged, no step is queued.

Examples:
  gitcrew show fix-login --diff
  gitcrew merge fix-login --into main
  gitcrew wait $(gitcrew merge --group night --into main)")]
pub(in crate::cli) struct Args {
    /// The completed tasks' ids or files
    #[arg(value_name = "ID", required_unless_present = "group")]
    ids: Vec<String>,
    /// Every task of this group that has completed with a commit
    #[arg(long, value_name = "NAME", conflicts_with = "ids")]
    group: Option<String>,
    /// The branch to merge into [default: the `merge`, or else the `base`, of the task's `code`]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// A worker's TOML file, to look into other repositories than the queue's before queueing
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let config = engine::read_config(args.config.as_deref())?;
    let queue = context.open().await?;
    let is_single = args.ids.len() == 1;
    let merge = Merge {
        selection: Selection {
            group: args.group,
            ..Selection::named(args.ids)
        },
        into: args.into,
    };
    let open = diff::opener(context, &queue, &config).await?;
    let steps = ops::merge::merge(&queue, merge, |repo| open(repo).ok()).await?;
    match (context.json, is_single) {
        (true, true) => output::json(&view::tasks(&queue, &steps).first()),
        (true, false) => output::json(&view::tasks(&queue, &steps)),
        (false, _) => steps
            .iter()
            .for_each(|step| output::print(&text::inert(&step.id))),
    }
    Ok(())
}
