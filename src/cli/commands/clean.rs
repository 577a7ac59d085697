//! `gitcrew clean`

use anyhow::{Result, bail};

use super::code;
use crate::cli::context::Context;
use crate::cli::output;
use crate::format::text;
use crate::ops;

#[derive(clap::Args)]
#[command(after_help = "\
It removes the branches of merged and cancelled tasks, the commits of superseded attempts, and the
checkpoints of cancelled tasks. While no worker runs on this machine, it also removes working
folders that a crash has left and, once no work on code is open, the clones of repositories with
their caches. A branch that a person has pushed to stays, and so does each task's last
transcript, and its last commit unless it was cancelled.

Examples:
  gitcrew clean --dry-run
  gitcrew clean --config worker.toml")]
pub(in crate::cli) struct Args {
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    settings: code::Settings,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let repos = args.settings.caught_up(&queue).await?;
    let cleaned = ops::clean::clean(&queue, &repos, args.dry_run).await?;
    if context.json {
        output::json(&cleaned);
    } else if cleaned.removed.is_empty() {
        output::note("Nothing needed removing.");
    } else {
        let verb = if args.dry_run {
            "would remove"
        } else {
            "removed"
        };
        for it in &cleaned.removed {
            let place = it
                .repo
                .as_ref()
                .map(|repo| format!(" of repos.{repo}"))
                .unwrap_or_default();
            output::print(&text::one_line(&format!(
                "{verb} the {} {}{place}",
                it.kind, it.name
            )));
        }
    }
    if !cleaned.failures.is_empty() {
        bail!(text::abridge(&cleaned.failures.join("; "), 2_000));
    }
    Ok(())
}
