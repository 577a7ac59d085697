//! Which commits a task on code starts from, and which branch is its own.

use std::collections::{HashSet, VecDeque};

use crate::attempt::Failure;
use crate::code_repo::{CodeClone, Oid, Repo};
use crate::format::builtin::Builtin;
use crate::format::code::{self, Code, Origin, Work};
use crate::format::record::{Ending, State};
use crate::format::task::Task;
use crate::format::text;
use crate::git::{GitError, GitErrorKind};
use crate::rules::features::merge_tasks::{self, Steps};
use crate::rules::graph;
use crate::rules::snapshot::Snapshot;

/// The most commits that one checkout merges.
pub(super) const UPSTREAM: usize = 1_000;
/// The most of those that are targets of merges.
const TARGETS: usize = 8;

/// What the queue says of that. Only the repository can tell the rest.
pub(super) struct Sources {
    /// The branch, tag or commit that the task names, or else the default branch.
    pub(super) base: String,
    /// Whether the task itself names that base.
    is_asked: bool,
    pub(super) earlier: Option<Work>,
    /// Whether that is recorded as merged into `base`, perhaps with a person's corrections.
    pub(super) is_earlier_merged: bool,
    /// What was last pushed to the task's branch.
    pub(super) published: Option<Work>,
    dependencies: Vec<Dependency>,
    /// The branch that the task is to be merged into, and those that an earlier commit couldn't be.
    targets: Vec<String>,
    /// `None` for a review.
    branch: Option<Branch>,
}

struct Dependency {
    id: String,
    work: Work,
    /// Whether it has completed, and so has pushed its work to its branch.
    has_completed: bool,
    merged_into: Vec<String>,
}

struct Branch {
    usual: String,
    /// Whether a hook has run for it, and so may have opened a pull request.
    is_announced: bool,
    /// For when the usual one has had its day.
    spare: String,
}

impl Sources {
    pub(super) fn of(
        snapshot: &Snapshot,
        task: &Task,
        code: &Code,
        clone: &CodeClone,
        default: Option<&str>,
    ) -> Result<Self, Failure> {
        if task.is_review() {
            let work = snapshot.reviewed_by(task).and_then(|author| author.work());
            let work = work.ok_or_else(|| Failure::permanent("there is no commit to review"))?;
            return Ok(Self {
                base: work.base.clone(),
                is_asked: true,
                earlier: Some(work.clone()),
                is_earlier_merged: false,
                published: None,
                dependencies: Vec::new(),
                targets: Vec::new(),
                branch: None,
            });
        }
        let base = code.base.as_deref().or(default).ok_or_else(|| {
            Failure::permanent("the repository has no default branch; name one as `base` in `code`")
        })?;
        let own = HashSet::<&str>::from_iter(
            task.works()
                .filter(|it| it.spec == task.spec)
                .map(|it| it.commit.as_str()),
        );
        let was_turned_down = |step: &Task| {
            step.is(Builtin::Merge)
                && step.state != State::Completed
                && step.last_error().is_some()
                && step
                    .step_commit()
                    .is_some_and(|it| own.contains(it.as_str()))
        };
        let steps = snapshot.finished().filter(|step| was_turned_down(step));
        // What earlier tasks have merged into the target would else conflict, at the price of another attempt.
        let next = task.merge_target().filter(|it| {
            code.base.is_none()
                && *it != base
                && merge_tasks::check_target(it, clone.is_queue_branch(it)).is_ok()
        });
        let refused = steps
            .filter_map(|step| step.merge_target())
            .filter(|it| Some(*it) != next);
        let targets = Vec::from_iter(
            next.into_iter()
                .chain(refused)
                .take(TARGETS)
                .map(str::to_owned),
        );
        let is_earlier_merged = task.work().is_some_and(|work| {
            let mut steps = snapshot
                .finished()
                .filter(|step| step.parent.as_ref() == Some(&task.id));
            steps.any(|step| {
                merge_tasks::merged_into(step).is_some_and(|into| into == base)
                    && step.step_commit().as_ref() == Some(&work.commit)
            })
        });
        let completed = task
            .attempts
            .iter()
            .rfind(|it| it.outcome == Ending::Completed);
        Ok(Self {
            base: base.to_owned(),
            is_asked: code.base.is_some(),
            earlier: task.work().cloned(),
            is_earlier_merged,
            published: completed.and_then(|it| it.code.as_deref()).cloned(),
            targets,
            dependencies: dependencies(snapshot, task, &code.repo)?,
            branch: Some(Branch::of(snapshot, task, &code.repo, clone)),
        })
    }

    /// The work whose commits the clone must have.
    pub(super) fn works(&self) -> Vec<Work> {
        let theirs = self.dependencies.iter().map(|it| &it.work);
        theirs
            .chain(&self.earlier)
            .chain(&self.published)
            .cloned()
            .collect()
    }

    /// The dependencies' work that the queue knows of no merge for.
    pub(super) fn unmerged(&self) -> Vec<Work> {
        let open = self
            .dependencies
            .iter()
            .filter(|it| it.merged_into.is_empty() && !it.work.is_empty());
        open.map(|it| it.work.clone()).collect()
    }

    /// The task's branch, with its tip if a person's commits there must be kept.
    pub(super) fn branch(&self, repo: &Repo) -> Result<(String, Option<Oid>), GitError> {
        let Some(Branch {
            usual,
            is_announced,
            spare,
        }) = &self.branch
        else {
            return Ok((String::new(), None));
        };
        // Once a pull request is merged or its branch is deleted, further work needs a new one.
        let Some(tip) = repo.branch(usual) else {
            return Ok((if *is_announced { spare } else { usual }.clone(), None));
        };
        if repo
            .resolve(&self.base)
            .map_or(Ok(false), |base| repo.has_all_of(base, tip))?
        {
            return Ok((spare.clone(), None));
        }
        let bases = Vec::from_iter(self.published.iter().filter_map(|it| repo.commit(&it.base)));
        Ok(match (repo.was_edited(tip, &bases)?, &self.earlier) {
            (false, _) => (usual.clone(), None),
            (true, Some(_)) => (usual.clone(), Some(tip)),
            (true, None) => (spare.clone(), None),
        })
    }

    /// A refusal needs a person.
    pub(super) fn origin(&self, repo: &Repo, edited: Option<Oid>) -> Result<Origin, GitError> {
        let refused = |why| GitError::new(GitErrorKind::Refused, why);
        let start = repo.resolve(&self.base);
        let targets = Vec::from_iter(self.targets.iter().filter_map(|name| repo.branch(name)));
        let (mut unmerged, mut has_merged) = (Vec::new(), false);
        let starts = Vec::from_iter(start.iter().chain(&targets).copied());
        for dependency in &self.dependencies {
            match dependency.commit(repo, &starts, &self.base)? {
                Some(commit) => unmerged.push(commit),
                None => has_merged = true,
            }
        }
        let mut upstream = Vec::new();
        if self.is_asked || has_merged || unmerged.is_empty() || edited.is_some() {
            upstream.push(start.ok_or_else(|| {
                let base = text::one_line(text::head(&self.base, 100));
                refused(format!("the repository has no branch, tag or commit \"{base}\"; `edit` the task's `code`"))
            })?);
        }
        Ok(Origin {
            upstream: upstream
                .iter()
                .chain(&unmerged)
                .chain(&targets)
                .map(Oid::to_string)
                .collect(),
            earlier: self.earlier.as_ref().map(|work| work.commit.clone()),
            edited: edited.map(|tip| tip.to_string()),
        })
    }
}

impl Dependency {
    /// The commit to build on. `None` if one of `starts`, the branches that the task starts from, has its changes.
    fn commit(&self, repo: &Repo, starts: &[Oid], base: &str) -> Result<Option<Oid>, GitError> {
        let Self {
            id,
            work,
            has_completed,
            merged_into,
        } = self;
        let homes = Vec::from_iter(merged_into.iter().filter_map(|it| repo.branch(it)));
        if homes.iter().any(|home| starts.contains(home)) {
            return Ok(None);
        }
        let lost = |what: &str| {
            let why = format!(
                "{what}; if you have merged {id}, say so with `gitcrew merge {id} --into {base} --done`, and else `retry {id}`; then `retry` this task"
            );
            GitError::new(GitErrorKind::Refused, why)
        };
        let Some(own) = repo.commit(&work.base).zip(repo.commit(&work.commit)) else {
            let gone = || {
                lost(&format!(
                    "the commit of {id} is no longer in the repository"
                ))
            };
            return homes.first().copied().map(Some).ok_or_else(gone);
        };
        if work.is_empty() || !has_completed {
            return Ok(Some(own.1));
        }
        for start in starts {
            if repo.has_received(*start, work)? {
                return Ok(None);
            }
        }
        if let Some(home) = homes.first().copied() {
            for start in starts {
                if repo.has_all_of(*start, home)? {
                    return Ok(None);
                }
            }
            // Only that branch has what a person changed on the way.
            return Ok(Some(if repo.has_landed(home, own)? {
                own.1
            } else {
                home
            }));
        }
        // Work that a person has deleted or rewritten was either rejected, or merged in another form.
        match repo.branch(&work.branch).filter(|_| merged_into.is_empty()) {
            Some(tip) if repo.contains(tip, own.1)? => Ok(Some(tip)),
            Some(tip) if repo.has_landed(tip, own)? => Ok(Some(own.1)),
            _ if repo.any_has_received(work)? => Ok(Some(own.1)),
            _ => Err(lost(&format!("no branch has the changes of {id} any more"))),
        }
    }
}

impl Branch {
    fn of(snapshot: &Snapshot, task: &Task, repo: &str, clone: &CodeClone) -> Self {
        // The record comes from the queue, and must not name one of a person's branches.
        let is_fit = |work: &&Work| {
            work.repo == repo
                && work.branch.starts_with(code::WORK_BRANCHES)
                && code::check_name(&work.branch).is_ok()
        };
        let usual = task
            .works()
            .next_back()
            .filter(is_fit)
            .map(|work| work.branch.clone());
        let usual = usual.unwrap_or_else(|| {
            let (created, namesakes) = (
                task.text("created_at").unwrap_or_default(),
                snapshot.archived(&task.id).len(),
            );
            code::work_branch(
                &task.id,
                &format!("{} {created} {namesakes}", clone.queue_key),
            )
        });
        Self {
            is_announced: !merge_tasks::hooks_run(snapshot, task, &usual).is_empty(),
            spare: code::work_branch(
                &task.id,
                task.claim.as_ref().map_or("", |claim| &claim.token.0),
            ),
            usual,
        }
    }
}

/// The commits to `repo` of the nearest upstream tasks that have one. Each contains those further upstream.
fn dependencies(snapshot: &Snapshot, task: &Task, repo: &str) -> Result<Vec<Dependency>, Failure> {
    let (mut found, mut seen) = (Vec::new(), HashSet::from([task.file.as_str()]));
    let mut next: VecDeque<_> = graph::upstream(snapshot, task).collect();
    let steps = std::cell::LazyCell::new(|| Steps::at_hand(snapshot));
    while let Some(upstream) = next.pop_front() {
        // An item that was closed at its source wasn't done here, and may be ahead of its dependencies.
        let is_closed = upstream.is_closed_at_source();
        let work = (upstream.work()).filter(|_| upstream.state != State::Skipped && !is_closed);
        match work.filter(|work| work.repo == repo) {
            _ if !seen.insert(&upstream.file) => {}
            Some(work) => found.push(Dependency {
                id: upstream.id.clone(),
                work: work.clone(),
                has_completed: upstream.completed_work().is_some(),
                merged_into: steps.merged_into(upstream),
            }),
            None => next.extend(
                graph::upstream(snapshot, upstream).filter(|it| !is_closed || it.is_done()),
            ),
        }
    }
    let most = UPSTREAM - TARGETS - 2;
    if found.len() > most {
        return Err(Failure::permanent(format!(
            "it depends on more commits than the limit of {most}"
        )));
    }
    Ok(found)
}
