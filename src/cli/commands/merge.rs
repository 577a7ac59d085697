//! `gitcrew merge`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use super::diff;
use super::steer::by_name;
use crate::checkout::Mirror;
use crate::cli::context::Context;
use crate::cli::{engine, output, usage};
use crate::executor::bench::footing;
use crate::model::code::{self, Work};
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::text;
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::{self, Action, Selection};
use crate::rules::{Operation, graph, steps};
use crate::view;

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

struct Wish<'a> {
    task: &'a Task,
    work: &'a Work,
    into: &'a str,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let config = engine::read_config(args.config.as_deref())?;
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    let tasks = choose(&args, &snapshot)?;
    let (into, queue_branch) = (args.into.as_deref(), queue.whereabouts().1);
    let wishes = tasks.iter().map(|task| Wish::of(task, into, &queue_branch));
    let wishes = wishes.collect::<Result<Vec<_>>>()?;

    let (mut ids, mut new, mut again) = (Vec::new(), Vec::new(), Vec::new());
    let mut mirrors = BTreeMap::new();
    for wish in &wishes {
        let (id, step) = code::merge_step(wish.task, wish.work, wish.into);
        let known = snapshot.dependency(&id);
        ids.push(id);
        match known {
            None => new.push(step),
            Some(step) if matches!(step.state, State::Failed | State::Cancelled) => {
                again.push(step.file.clone());
            }
            Some(step) => {
                let (id, state) = (&wish.task.id, step.state);
                tracing::info!("that merge of {id} was asked for before, and is {state}");
                continue;
            }
        }
        let repo = &wish.work.repo;
        let is_known = repo == code::THIS_REPO || config.repos.contains_key(repo);
        if is_known && !mirrors.contains_key(repo) {
            let mirror = diff::mirror(context, &queue, repo, &config).await?;
            let default = mirror.default_branch().await?;
            mirror.refresh(default.as_deref().as_slice()).await?;
            mirrors.insert(repo, (mirror, default));
        }
        if let Some((mirror, default)) = mirrors.get(repo) {
            let vetted = wish.vet(mirror, default.as_deref(), &snapshot, &wishes);
            vetted.await?;
        }
    }

    // Those that failed before go first, so that a new step finds them on their way.
    if !again.is_empty() {
        by_name(&queue, Action::Retry { note: None }, again).await?;
    }
    if !new.is_empty() {
        let by = queue.user().await;
        queue.submit(Operation::Add { tasks: new, by }).await?;
    }
    if context.json {
        let snapshot = queue.snapshot();
        let steps = ids.iter().map(|id| steer::find(&snapshot, id));
        let steps = view::tasks(&queue, &steps.collect::<Result<Vec<_>, _>>()?);
        match args.ids.len() {
            1 => output::json(&steps.first()),
            _ => output::json(&steps),
        }
    } else {
        ids.iter().for_each(|id| output::print(&text::inert(id)));
    }
    Ok(())
}

/// The tasks that are meant, each after those that it depends on.
fn choose(args: &Args, snapshot: &Snapshot) -> Result<Vec<Arc<Task>>> {
    let selection = Selection {
        names: args.ids.clone(),
        group: args.group.clone(),
        ..Selection::default()
    };
    // Only a selection by state looks at the time.
    let mut tasks = selection.resolve(snapshot, jiff::Timestamp::UNIX_EPOCH)?;
    if let Some(group) = &args.group {
        let (done, passed_over) = steps::mergeable(tasks);
        for why in passed_over {
            tracing::info!("{why}");
        }
        tasks = done;
        if tasks.is_empty() {
            bail!("no task in the group \"{group}\" has completed with a commit");
        }
    }
    tasks.sort_by_cached_key(|task| graph::ancestors(snapshot, task).count());
    Ok(tasks)
}

impl<'a> Wish<'a> {
    fn of(task: &'a Task, into: Option<&'a str>, queue_branch: &str) -> Result<Self> {
        let done = task.code.as_ref().zip(task.completed_work());
        let (code, work) = done.ok_or_else(|| anyhow!(steps::nothing_to_merge(task)))?;
        let into = into.or(code.merge.as_deref()).or(code.base.as_deref());
        let into =
            into.ok_or_else(|| usage("say which branch to merge into, as in --into main"))?;
        let into = into.trim();
        code::check_name(into).map_err(usage)?;
        let is_queue = code.repo == code::THIS_REPO && into.eq_ignore_ascii_case(queue_branch);
        steps::check_target(into, is_queue)?;
        Ok(Self { task, work, into })
    }

    /// Refuses now what the step would refuse, even after `all` the others.
    async fn vet(
        &self,
        mirror: &Mirror,
        default: Option<&str>,
        snapshot: &Snapshot,
        all: &[Wish<'_>],
    ) -> Result<()> {
        let (into, built) = (self.into, (self.task, self.work));
        let branches = mirror.with(|repo| repo.branches()).await?;
        if !branches.iter().any(|name| name == into) {
            bail!(code::no_branch(into, branches.iter().map(String::as_str)));
        }
        let is_coming = |id: &String| all.iter().any(|it| it.task.id == *id && it.into == into);
        for gap in footing::gaps(mirror, snapshot, built, into, default).await? {
            if gap.awaits.is_none() && !gap.owner.as_ref().is_some_and(is_coming) {
                bail!(gap.why);
            }
        }
        Ok(())
    }
}
