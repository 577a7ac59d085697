//! `gitcrew pause` and `resume`

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::output;
use crate::format::text;
use crate::ops::settings::{self, Change};
use crate::queue::Queue;

#[derive(clap::Args)]
#[command(after_help = "\
No task, merge or hook starts, and workers give back what they had claimed ahead. Running attempts
finish, but a merge that hasn't pushed yet waits. `release --all` stops running attempts too.

Examples:
  gitcrew pause
  gitcrew pause --group night")]
pub(in crate::cli) struct Pause {
    /// Only the tasks of this group
    #[arg(long)]
    group: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gitcrew resume                   End every pause
  gitcrew resume --group night")]
pub(in crate::cli) struct Resume {
    /// Only the pause of this group
    #[arg(long)]
    group: Option<String>,
}

pub(super) async fn pause(Pause { group }: Pause, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let changed = settings::change(&queue, Change::Pause(group.clone())).await?;
    let is = if changed {
        "is paused"
    } else {
        "was already paused"
    };
    let still = match settings::claimed(&queue, group.as_deref()) {
        0 => String::new(),
        count => format!(", with {} still claimed", text::count(count, "task")),
    };
    report(&queue, group, &format!("{is}{still}"), context);
    Ok(())
}

pub(super) async fn resume(Resume { group }: Resume, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let changed = settings::change(&queue, Change::Resume(group.clone())).await?;
    report(
        &queue,
        group,
        if changed {
            "is no longer paused"
        } else {
            "wasn't paused"
        },
        context,
    );
    Ok(())
}

fn report(queue: &Queue, group: Option<String>, news: &str, context: &Context) {
    if context.json {
        output::json(&settings::pauses(&queue.snapshot()));
    } else {
        let what = group.map_or("The queue".to_owned(), |group| format!("The group {group}"));
        output::print(&text::one_line(&format!("{what} {news}.")));
    }
}
