//! A merge lands only a task's own changes, so what the task was built on must reach the target branch first.

use std::sync::Arc;

use super::merge_tasks::MergeTask;
use super::{WIND_DOWN, fault};
use crate::attempt::{Attempt, Failure};
use crate::code_repo::{CodeClone, Missing, Oid, Repo};
use crate::format::builtin::Builtin;
use crate::format::code::{self, Work};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{document, text};
use crate::git::{GitError, GitErrorKind};
use crate::rules::Operation;
use crate::rules::features::merge_tasks::Steps;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::report::explain::Phase;
use crate::rules::snapshot::Snapshot;

/// Something that a task was built on, and that the target branch lacks.
pub(crate) struct Gap {
    /// What is missing, and what to do about it.
    pub(crate) why: String,
    /// The completed task whose merge would close the gap.
    pub(crate) owner: Option<String>,
    /// The unfinished task or merge task that may close the gap when it finishes.
    pub(crate) awaits: Option<String>,
}

/// The branches that decide what a merge of a task's work may bring along.
#[derive(Clone)]
pub(super) struct Lineage {
    /// The task's `base`, or else the default branch.
    start: String,
    default: String,
}

impl Lineage {
    pub(super) fn of(task: &Task, default: Option<&str>) -> Self {
        let named = task.code.as_ref().and_then(|code| code.base.as_deref());
        // A work branch never counts as the branch that a target was cut from, whatever history the two share.
        let start = named.filter(|it| !it.starts_with(code::WORK_BRANCHES));
        Self {
            start: start.or(default).unwrap_or_default().to_owned(),
            default: default.unwrap_or_default().to_owned(),
        }
    }

    /// See [`Repo::catch_up`].
    pub(super) fn catch_up(
        &self,
        repo: &Repo,
        base: Oid,
        tip: Oid,
    ) -> Result<Option<Oid>, GitError> {
        repo.catch_up(
            base,
            tip,
            repo.resolve(&self.start),
            repo.branch(&self.default),
        )
    }

    /// The newest commit under `base` that a person's branch has. A target that doesn't exist begins there.
    pub(super) fn root(&self, repo: &Repo, base: Oid) -> Result<Option<Oid>, GitError> {
        repo.fork(
            Some(base),
            repo.branch(&self.start)
                .or_else(|| repo.branch(&self.default)),
        )
    }

    pub(super) fn default_has(&self, repo: &Repo, commit: Oid) -> Result<bool, GitError> {
        repo.branch(&self.default)
            .map_or(Ok(false), |tip| repo.contains(tip, commit))
    }
}

/// What `task` built `work` on that the branch `into` lacks. `default` is the default branch. The clone must
/// be no older than `snapshot`.
pub(crate) async fn gaps(
    clone: &CodeClone,
    snapshot: &Snapshot,
    (task, work): (&Task, &Work),
    into: &str,
    default: Option<&str>,
) -> Result<Vec<Gap>, GitError> {
    let gone = |what: &str| {
        GitError::new(
            GitErrorKind::Refused,
            format!("the repository no longer has {what}"),
        )
    };
    clone.fetch_work(vec![work.clone()]).await?;
    let (lineage, target, base) = (
        Lineage::of(task, default),
        into.to_owned(),
        work.base.clone(),
    );
    let missing = clone.with(move |repo: &Repo| {
        let base = repo
            .commit(&base)
            .ok_or_else(|| gone("the commit that the task was built on"))?;
        let tip = repo
            .branch(&target)
            .or(lineage.root(repo, base)?)
            .ok_or_else(|| gone("the branch that the task started from"))?;
        Ok((
            tip,
            repo.missing(base, tip, lineage.catch_up(repo, base, tip)?)?,
        ))
    });
    let (tip, missing) = missing.await?;
    let named = task.code.as_ref().and_then(|code| code.base.as_deref());
    let is_on_queue = named.is_some_and(|base| clone.is_queue_branch(base));
    let mut gaps = Vec::new();
    for missing in missing {
        // A person may have corrected it on the way into the target.
        let is_merged = |owner: &Arc<Task>| {
            let step = owner
                .completed_work()
                .and_then(|work| snapshot.dependency(&code::merge_step(owner, work, into).0));
            missing.branch.is_none() && step.is_some_and(|step| step.state == State::Completed)
        };
        if owner(snapshot, task, &missing).is_some_and(is_merged) {
            continue;
        }
        // A commit that its task has replaced, as after a conflict, is made up for by the newer one.
        if let Some(newer) = owner(snapshot, task, &missing)
            .and_then(|it| it.completed_work())
            .filter(|it| !it.is_empty())
            && let Some(own) = clone.commits_of(newer).await?
            && clone.with(move |repo| repo.has_landed(tip, own)).await?
        {
            continue;
        }
        let default = default.filter(|it| *it != into);
        gaps.push(Gap::of(
            snapshot,
            task,
            (into, default),
            is_on_queue,
            &missing,
        ));
    }
    Ok(gaps)
}

/// The task that made a missing commit, other than `task`.
fn owner<'a>(snapshot: &'a Snapshot, task: &Task, missing: &Missing) -> Option<&'a Arc<Task>> {
    let id = missing.message.lines().last()?.strip_prefix("Task: ")?;
    snapshot.dependency(id).filter(|owner| owner.id != task.id)
}

impl Gap {
    /// `default` is the default branch, unless that is `into`.
    fn of(
        snapshot: &Snapshot,
        task: &Task,
        (into, default): (&str, Option<&str>),
        is_on_queue: bool,
        it: &Missing,
    ) -> Self {
        let (id, commit) = (&task.id, it.commit.to_string());
        let owner = owner(snapshot, task, it);
        let done = owner.and_then(|owner| owner.completed_work());
        let awaits = owner.and_then(|owner| match done {
            Some(work) => snapshot.dependency(&code::merge_step(owner, work, into).0),
            None => (owner.code.as_ref()?.merge.as_deref() == Some(into)).then_some(owner),
        });
        // A commit is replaced as it lands, if the branch has moved.
        let homes = owner.map(|owner| Steps::at_hand(snapshot).merged_into(owner));
        let home = homes.into_iter().flatten().find(|it| it != into);
        let then = format!("first, and then run `gitcrew merge {id} --into {into}`");
        let (what, remedy) = match (owner, it.branch.as_ref().or(home.as_ref())) {
            _ if is_on_queue => (
                "the queue's branch".to_owned(),
                format!("`edit` the `base` in its `code`, and `retry {id}`"),
            ),
            (_, Some(branch)) => (
                format!("the branch {branch}"),
                match default.filter(|it| it != branch) {
                    Some(default) => format!("merge {branch} into {default} or {into} {then}"),
                    None => format!("merge {branch} into {into} {then}"),
                },
            ),
            (Some(owner), _) if done.is_some_and(|work| !work.is_empty()) => (
                format!("the changes of {}", owner.id),
                format!("review and merge {} {then}", owner.id),
            ),
            (Some(owner), _) => (
                format!("changes of {} that were withdrawn or redone", owner.id),
                format!(
                    "merge {0} once it has completed, or else `retry {id}` without it in `depends_on` ({0} is {1})",
                    owner.id, owner.state
                ),
            ),
            (None, None) => (
                "changes that no branch or task has any more".to_owned(),
                format!("`reset {id}` to do it again without them"),
            ),
        };
        let commit = text::head(&commit, 10);
        Self {
            why: format!(
                "{id} was built on {what} (commit {commit}), which {into} lacks; {remedy}"
            ),
            owner: owner.filter(|_| done.is_some()).map(|it| it.id.clone()),
            awaits: (awaits.filter(|it| !it.state.is_finished())).map(|it| it.id.clone()),
        }
    }
}

impl MergeTask<'_> {
    /// Makes this merge task depend on the tasks that `gaps` await, which ends the attempt without spending
    /// it. Fails for good if some gap awaits nothing.
    pub(super) async fn wait_for(&self, gaps: Vec<Gap>) -> Failure {
        if let Some(gap) = gaps.iter().find(|gap| gap.awaits.is_none()) {
            return Failure::permanent(format!("nothing was merged: {}", gap.why));
        }
        let (attempt, step) = (self.attempt, self.attempt.task());
        let awaited: Vec<_> = gaps.into_iter().filter_map(|gap| gap.awaits).collect();
        tracing::info!("{} waits for {}", step.id, awaited.join(", "));
        attempt.wind_down_for(WIND_DOWN);
        let all = [std::slice::from_ref(&self.parent.id), &awaited].concat();
        let waited = async {
            depend(attempt, step, &all, State::Assigned).await?;
            // If an awaited merge task was replaced just now, its replacement didn't see this task waiting.
            // Then stop waiting, so that the next attempt finds the gaps afresh.
            let now = attempt.queue.snapshot();
            let is_dead = |id: &String| now.dependency(id).is_none_or(|it| is_outdated(&now, it));
            if awaited.iter().any(is_dead) {
                depend(attempt, step, &all[..1], State::Pending).await?;
            }
            Ok(Failure::new(format!("it waits for {}", awaited.join(", "))))
        };
        waited.await.unwrap_or_else(|failure| failure)
    }

    /// Redirects merge tasks that depend on a merge task which this one replaces, so that they
    /// depend on this one.
    pub(super) async fn take_over_waiters(&self) -> Result<(), Failure> {
        let (snapshot, step) = (&self.attempt.snapshot, self.attempt.task());
        let is_superseded = |id: &str| {
            snapshot.dependency(id).is_some_and(|other| {
                is_outdated(snapshot, other)
                    && other.parent == step.parent
                    && other.code.as_ref().map(|it| &it.merge) == Some(&self.code.merge)
            })
        };
        for waiter in snapshot.unfinished().filter(|it| is_merge(it)) {
            let ids = waiter.depends_on.iter();
            let ids = ids.map(|id| if is_superseded(id) { &step.id } else { id });
            let ids: Vec<_> = ids.cloned().collect();
            if ids != waiter.depends_on {
                depend(self.attempt, waiter, &ids, State::Pending).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn gaps(
        &self,
        into: &str,
        default: Option<&str>,
    ) -> Result<Vec<Gap>, Failure> {
        let (snapshot, built) = (&self.attempt.snapshot, (self.parent, self.work));
        let found = gaps(&self.clone, snapshot, built, into, default).await;
        found.map_err(fault)
    }
}

fn is_merge(task: &Task) -> bool {
    task.is(Builtin::Merge)
}

/// Whether `step` is a merge task that never merged, and whose commit is no longer its parent's
/// completed work.
fn is_outdated(snapshot: &Snapshot, step: &Arc<Task>) -> bool {
    let parent = step.parent.as_ref().and_then(|id| snapshot.dependency(id));
    let commit = parent.and_then(|it| Some(it.completed_work()?.commit.clone()));
    is_merge(step) && step.state != State::Completed && step.step_commit() != commit
}

/// Sets the `depends_on` of the merge task `step`, if it is still in `state`. The edit ends any claim on it.
async fn depend(
    attempt: &Attempt,
    step: &Task,
    ids: &[String],
    state: State,
) -> Result<(), Failure> {
    let operation = Operation::Steer {
        action: Action::Edit(vec![("depends_on".to_owned(), Some(document::raw(&ids)))]),
        selection: Selection {
            names: vec![step.file.clone()],
            states: vec![Phase::Stored(state)],
            ..Selection::default()
        },
        by: attempt.agent().to_owned(),
    };
    attempt.queue.submit(operation).await?;
    Ok(())
}
