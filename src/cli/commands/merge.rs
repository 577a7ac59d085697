//! `gitcrew merge`

use anyhow::Result;

use super::code;
use crate::cli::context::Context;
use crate::cli::output;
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
    /// The branch to merge into, which is created if need be [default: the `merge`, or else the `base`, of the task's `code`]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Only record that you have merged them yourself
    #[arg(long)]
    done: bool,
    #[command(flatten)]
    settings: code::Settings,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let repos = args.settings.repos(&queue)?;
    let is_single = args.ids.len() == 1;
    let merge = Merge {
        selection: Selection {
            group: args.group,
            ..Selection::named(args.ids)
        },
        into: args.into,
        is_done: args.done,
    };
    let steps = ops::merge::merge(&queue, merge, &repos).await?;
    match (context.json, is_single) {
        (true, true) => output::json(&view::tasks(&queue, &steps).first()),
        (true, false) => output::json(&view::tasks(&queue, &steps)),
        (false, _) => steps
            .iter()
            .for_each(|step| output::print(&text::inert(&step.id))),
    }
    if !ops::merge::is_attended(&queue, &steps).await {
        tracing::warn!(
            "no worker has taken the merge, which stays queued; it needs one with that branch in `merge`, such as `gitcrew work --config worker.toml --drain`"
        );
    }
    Ok(())
}
