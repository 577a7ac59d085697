//! Queues the merge of completed tasks' commits. A worker does each merge, as a task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::steer::{self, Action};
use super::{Explainer, Phase, Repos, Selection, Snapshot, bad_request, merged_elsewhere, submit};
use crate::code_repo::CodeClone;
use crate::executor::workspace::merge_base;
use crate::format::code::{self, Work};
use crate::format::record::State;
use crate::format::task::Task;
use crate::queue::{Error, Queue};
use crate::rules::features::merge_tasks;
use crate::rules::{Operation, graph};

/// An idle worker's usual poll, and time for its claim to land.
const NOTICED_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Merge {
    /// With a group, every task in it that has completed with a commit.
    pub(crate) selection: Selection,
    /// The target branch. By default the `merge`, or else the `base`, of each task's `code`.
    pub(crate) into: Option<String>,
    /// Whether a person has merged them already, so that this is only to be recorded.
    pub(crate) is_done: bool,
}

/// One task's commit, and the branch that it is to be merged into.
struct Wish<'a> {
    task: &'a Task,
    work: &'a Work,
    into: &'a str,
}

/// Returns the merge tasks, dependencies first. If one commit can't be merged, none is queued.
/// The merges are checked beforehand in each repository that `repos` can open.
pub(crate) async fn merge(
    queue: &Queue,
    merge: Merge,
    repos: &Repos,
) -> Result<Vec<Arc<Task>>, Error> {
    let snapshot = queue.snapshot();
    let tasks = choose(queue, &snapshot, &merge.selection)?;
    let (into, queue_branch) = (merge.into.as_deref(), queue.whereabouts().1);
    let wishes = tasks.iter().map(|task| Wish::of(task, into, &queue_branch));
    let wishes = wishes.collect::<Result<Vec<_>, _>>()?;

    let (mut ids, mut new, mut again) = (Vec::new(), Vec::new(), Vec::new());
    let mut clones = BTreeMap::new();
    for wish in &wishes {
        let (id, step) = code::merge_step(wish.task, wish.work, wish.into);
        let known = snapshot.dependency(&id);
        ids.push(id);
        if merge.is_done {
            if known.is_none_or(|step| step.state != State::Completed) {
                merged_elsewhere::record(queue, wish.task, wish.work, wish.into).await?;
            }
            continue;
        }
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
        if !clones.contains_key(repo)
            && let Ok(clone) = repos.open(repo)
        {
            let default = clone.default_branch().await?;
            clone.refresh(default.as_deref().as_slice()).await?;
            clones.insert(repo, (clone, default));
        }
        if let Some((clone, default)) = clones.get(repo) {
            wish.vet(clone, default.as_deref(), &snapshot, &wishes)
                .await?;
        }
    }

    // Failed merge tasks are retried before new ones are added, so that a new merge that must
    // follow them waits.
    if !again.is_empty() {
        steer::steer(queue, Action::Retry { note: None }, Selection::named(again)).await?;
    }
    if !new.is_empty() {
        submit(queue, |by| Operation::Add { tasks: new, by }).await?;
    }
    let snapshot = queue.snapshot();
    ids.iter().map(|id| Ok(snapshot.find(id)?)).collect()
}

/// Whether a worker takes any of the merge tasks `steps` within a few seconds, or is busy and may do so later.
/// An idle worker writes nothing to the queue, so there is no quicker way to know of one.
pub(crate) async fn is_attended(queue: &Queue, steps: &[Arc<Task>]) -> bool {
    let is_seen = |snapshot: &Arc<Snapshot>| {
        let explainer = Explainer::new(snapshot, queue.clock().calendar());
        let is_busy = snapshot
            .assigned()
            .any(|task| task.code.is_some() && explainer.task(task).0 != Phase::Silent);
        let mut open = steps
            .iter()
            .filter(|it| it.state == State::Pending)
            .peekable();
        let has_moved = |step: &Arc<Task>| {
            snapshot
                .current(step)
                .is_none_or(|now| now.version() != step.version())
        };
        Ok((is_busy || open.peek().is_none() || open.any(has_moved)).then_some(()))
    };
    tokio::time::timeout(
        NOTICED_WITHIN,
        queue.until(Duration::from_millis(500), is_seen),
    )
    .await
    .is_ok()
}

/// The selected tasks, each after the tasks that it depends on.
fn choose(
    queue: &Queue,
    snapshot: &Snapshot,
    selection: &Selection,
) -> Result<Vec<Arc<Task>>, Error> {
    selection.refuse_unseen(snapshot)?;
    let mut tasks = selection.resolve(snapshot, queue.clock().calendar())?;
    if let Some(group) = &selection.group {
        let (done, passed_over) = merge_tasks::mergeable(tasks);
        for why in passed_over {
            tracing::info!("{why}");
        }
        tasks = done;
        if tasks.is_empty() {
            let why = format!("no task in the group \"{group}\" has completed with a commit");
            return Err(Error::invalid(why));
        }
    }
    tasks.retain(|task| {
        let is_empty = task.completed_work().is_some_and(Work::is_empty);
        if is_empty {
            tracing::info!("{}", merge_tasks::nothing_to_merge(task));
        }
        !is_empty
    });
    tasks.sort_by_cached_key(|task| graph::ancestors(snapshot, task).count());
    Ok(tasks)
}

impl<'a> Wish<'a> {
    fn of(task: &'a Task, into: Option<&'a str>, queue_branch: &str) -> Result<Self, Error> {
        let done = task.code.as_ref().zip(task.completed_work());
        let (code, work) =
            done.ok_or_else(|| Error::invalid(merge_tasks::nothing_to_merge(task)))?;
        let into = into.or(task.merge_target()).or(code.base.as_deref());
        let into =
            into.ok_or_else(|| bad_request("say which branch to merge into, as in --into main"))?;
        let into = into.trim();
        code::check_name(into).map_err(bad_request)?;
        let is_queue = code.repo == code::THIS_REPO && into.eq_ignore_ascii_case(queue_branch);
        merge_tasks::check_target(into, is_queue)?;
        Ok(Self { task, work, into })
    }

    /// Fails early if the merge task would refuse this merge even after the other merges in `all` are done.
    async fn vet(
        &self,
        clone: &CodeClone,
        default: Option<&str>,
        snapshot: &Snapshot,
        all: &[Wish<'_>],
    ) -> Result<(), Error> {
        let (into, built) = (self.into, (self.task, self.work));
        let branches = clone.with(|repo| repo.branches()).await?;
        if let Some(why) =
            code::typo(into, default).filter(|_| !branches.iter().any(|name| name == into))
        {
            return Err(Error::invalid(why));
        }
        let is_coming = |id: &String| all.iter().any(|it| it.task.id == *id && it.into == into);
        for gap in merge_base::gaps(clone, snapshot, built, into, default).await? {
            if gap.awaits.is_none() && !gap.owner.as_ref().is_some_and(is_coming) {
                return Err(Error::invalid(gap.why));
            }
        }
        Ok(())
    }
}
