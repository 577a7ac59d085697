//! `gitcrew show --diff`

use anyhow::{Result, anyhow};

use crate::cli::context::{self, Context};
use crate::cli::{logging, output};
use crate::code_repo::{CodeClone, Repo};
use crate::config::WorkerConfig;
use crate::format::task::Task;
use crate::queue::Queue;
use crate::store::folder::Folder;

/// Returns a function that opens this machine's clone of a repository, given its name in a task's `code`.
pub(super) async fn opener<'a>(
    context: &Context,
    queue: &Queue,
    config: &'a WorkerConfig,
) -> Result<impl Fn(&str) -> Result<CodeClone> + use<'a>> {
    let (address, branch) = queue.whereabouts();
    let folder = Folder::new(&context::state_dir()?, &address, &branch);
    let own = (context.location().await?.remote, branch);
    Ok(move |repo: &str| {
        let clone = CodeClone::named(repo, &config.repos, &own, &folder.0)
            .map_err(|why| anyhow!("{why}; name one that has with --config"))?;
        logging::hide(&clone.remote.secrets());
        Ok(clone)
    })
}

/// Prints the diff of the task's own changes, from the latest attempt that pushed a commit.
pub(super) async fn print(
    context: &Context,
    queue: &Queue,
    task: &Task,
    config: &WorkerConfig,
) -> Result<()> {
    let work = task.attempts.iter().rev().find_map(|it| it.code.as_deref());
    let work = work.ok_or_else(|| match task.code {
        Some(_) => anyhow!("{} is {} and has pushed no changes", task.id, task.state),
        None => anyhow!("{} has no `code`, and so no diff", task.id),
    })?;
    let clone = opener(context, queue, config).await?(&work.repo)?;

    let (base, commit) = (work.base.clone(), work.commit.clone());
    let find = move |repo: &Repo| Ok(repo.commit(&base).zip(repo.commit(&commit)));
    let mut found = clone.with(find.clone()).await.unwrap_or(None);
    if found.is_none() {
        clone.refresh(&[]).await?;
        found = clone.with(find).await?;
    }
    let (base, commit) = found.ok_or_else(|| {
        anyhow!(
            "the commit of {} is no longer in the repository; was its branch {} deleted?",
            task.id,
            work.branch
        )
    })?;
    output::content(&clone.diff(base, commit).await?);
    Ok(())
}
