//! `gitcrew show --diff` and `--stat`

use anyhow::Result;

use crate::cli::output;
use crate::format::task::Task;
use crate::format::text;
use crate::ops::{self, Repos};
use crate::queue::Queue;

pub(super) async fn print(queue: &Queue, task: &Task, repos: &Repos, is_stat: bool) -> Result<()> {
    print_own(queue, task, repos, is_stat).await?;
    if let Some(branch) = ops::diff::moved_branch(task, repos).await {
        tracing::warn!("someone has pushed to {branch} since, and that isn't shown");
    }
    Ok(())
}

async fn print_own(queue: &Queue, task: &Task, repos: &Repos, is_stat: bool) -> Result<()> {
    let diff = ops::diff::of(queue, &queue.snapshot(), task, repos, is_stat).await?;
    if diff.was_refused {
        tracing::warn!("{} wasn't allowed to push these changes", task.id);
    } else if diff.text.is_empty() {
        tracing::info!("{} changed no file", task.id);
    }
    output::content(&diff.text);
    Ok(())
}

/// Prints each task's changes under a line that names it, which `git apply` passes over.
pub(super) async fn print_group(
    queue: &Queue,
    group: &str,
    repos: &Repos,
    is_stat: bool,
) -> Result<()> {
    for task in ops::diff::authors(queue, &queue.snapshot(), group)? {
        let title = output::fit(&task.caption(), 72);
        output::print(&format!(
            "# {} ({}): {title}",
            text::one_line(&task.id),
            task.state
        ));
        match print_own(queue, &task, repos, is_stat).await {
            Err(why) if task.works().next().is_none() => tracing::info!("{why}"),
            printed => printed?,
        }
        output::print("");
    }
    Ok(())
}
