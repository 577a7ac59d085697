//! Runs the merge and hook tasks that follow a task on code. The merge itself is here too.
//!
//! Neither such a task nor the record that it reads is trusted: anyone who can push to the
//! queue can write them.

use std::time::Duration;

use super::check::Check;
use super::deliver::back_off;
use super::merge_base::{Gap, Lineage};
use super::setup::Site;
use super::verdict::Submission;
use super::{WorkspaceConfig, briefing, fault, private, unless_cancelled};
use crate::attempt::{Attempt, Failure};
use crate::code_repo::{self, CodeClone, Landing, Oid, Repo};
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Effect;
use crate::format::code::{self, Code, Work};
use crate::format::task::Task;
use crate::git::objects::Author;
use crate::git::remote::check_branch_name;
use crate::git::{GitError, GitErrorKind, Push};
use crate::rules::features::merge_tasks;
use crate::rules::lifecycle::readiness;

/// How many push races one attempt at a merge may lose.
const RACES: u32 = 30;
/// How many outages one attempt at a merge may wait out.
const OUTAGES: u32 = 3;

/// A merge task or a hook task, with the completed task that it follows.
pub(super) struct MergeTask<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) code: &'a Code,
    pub(super) parent: &'a Task,
    pub(super) work: &'a Work,
    pub(super) commit: Oid,
    pub(super) clone: CodeClone,
}

/// What merging would do, given the current tip of the target branch.
enum Plan {
    Done,
    /// `tip` is `None` for a target that doesn't exist yet.
    Push {
        tip: Option<Oid>,
        commit: Oid,
        unchecked: Option<Unchecked>,
    },
    Conflict(Vec<String>),
    Refused(String),
}

/// What the check needs, if it hasn't yet passed on the files that a merge would give.
struct Unchecked {
    parent: Oid,
    untouched: Option<Oid>,
}

/// What a plan is made from.
#[derive(Clone)]
struct Request {
    into: String,
    branch: String,
    base: String,
    commit: Oid,
    lineage: Lineage,
    author: Author,
    /// A commit of the queue. It identifies the queue's branch, whichever URL the repository is reached by.
    queue_commit: String,
    allow_ci_changes: bool,
}

impl WorkspaceConfig {
    /// Does a merge task or a hook task.
    pub(crate) async fn step(&self, attempt: &Attempt) -> Result<String, Failure> {
        match self.private(attempt).await? {
            Some(private) => {
                private
                    .guard(attempt, Box::pin(self.do_step(attempt)))
                    .await
            }
            None => Box::pin(self.do_step(attempt)).await,
        }
    }

    async fn do_step(&self, attempt: &Attempt) -> Result<String, Failure> {
        let step = self.read_step(attempt)?;
        match attempt.task().builtin() {
            Some(Builtin::Hook) => self.run_hook(&step).await,
            _ => match unless_cancelled(attempt, Duration::ZERO, Box::pin(self.merge(&step)))
                .await?
            {
                Ok(result) => Ok(result),
                Err(gaps) => Err(step.wait_for(gaps).await),
            },
        }
    }

    fn read_step<'a>(&self, attempt: &'a Attempt) -> Result<MergeTask<'a>, Failure> {
        let task = attempt.task();
        let parent = task.parent.as_deref();
        let parent = parent.and_then(|id| attempt.snapshot.dependency(id));
        let (parent, code) = parent.zip(task.code.as_ref()).ok_or_else(|| {
            Failure::permanent("a step needs `code`, and a task on code as its `parent`")
        })?;
        let refuse = |why: &str| Failure::permanent(format!("{} {why}", parent.id));
        let work = parent.completed_work().filter(|it| it.repo == code.repo);
        let work =
            work.ok_or_else(|| refuse("hasn't completed with a commit to this repository"))?;
        if task.step_commit().is_some_and(|meant| meant != work.commit) {
            return Err(refuse(
                "has completed again since, with another commit than this step is for",
            ));
        }
        let is_ours =
            work.branch.starts_with(code::WORK_BRANCHES) && check_branch_name(&work.branch).is_ok();
        let commit = code_repo::commit_id(&work.commit).filter(|_| is_ours);
        Ok(MergeTask {
            attempt,
            code,
            parent,
            work,
            commit: commit.ok_or_else(|| refuse("records no commit on a gitcrew-work/ branch"))?,
            clone: self.code_clone(&code.repo)?,
        })
    }

    /// The inner error lists what must reach the target branch before this merge can.
    async fn merge(&self, step: &MergeTask<'_>) -> Result<Result<String, Vec<Gap>>, Failure> {
        let (attempt, clone) = (step.attempt, &step.clone);
        let default = clone.default_branch().await.map_err(fault)?;
        let default = default.as_deref();
        let request = self.request(step, default).await?;
        let (into, check) = (&request.into, self.check(attempt.task().check.as_deref())?);
        step.take_over_waiters().await?;
        // Merge one at a time: slots that raced each other would rerun the check for every lost race.
        let _turn = clone.lock(&format!("merge {into}")).await.map_err(fault)?;
        let (mut outages, mut passed) = (0, None);
        for _ in 0..RACES {
            clone.refresh(default.as_slice()).await.map_err(fault)?;
            clone
                .fetch_work(vec![step.work.clone()])
                .await
                .map_err(fault)?;
            let asked = request.clone();
            let plan = clone
                .with(move |repo| asked.plan(repo))
                .await
                .map_err(fault)?;
            if matches!(plan, Plan::Push { .. } | Plan::Conflict(_)) {
                let gaps = step.gaps(into, default).await?;
                if !gaps.is_empty() {
                    return Ok(Err(gaps));
                }
            }
            let (tip, commit, unchecked) = match plan {
                Plan::Done => return Ok(Ok(self.merged(step, "is already in", into).await)),
                Plan::Push {
                    tip,
                    commit,
                    unchecked,
                } => (tip, commit, unchecked),
                Plan::Refused(why) => return Err(Failure::permanent(why)),
                Plan::Conflict(files) => {
                    let files = briefing::list(&files, files.len());
                    return Err(step.reopen(format!("it conflicts with {into} in {files}")));
                }
            };
            if let Some((check, unchecked)) = check
                .as_ref()
                .zip(unchecked)
                .filter(|_| passed != Some(tip))
            {
                let verdict = self.check_merged(step, check, (commit, unchecked), &request.author);
                let reopen = |why| step.reopen(format!("once merged with {into}, {why}"));
                verdict.await?.map_err(reopen)?;
                passed = Some(tip);
            }
            // The check may have taken long, and a freeze that began meanwhile must hold this merge too.
            let latest = attempt.queue.refresh().await.map_err(Failure::reading)?;
            if let Some(pause) = readiness::pause(&latest, attempt.task()) {
                return Err(Failure::rest(pause.to_string(), None));
            }
            match clone.push(into, tip, commit).await {
                Push::Accepted => return Ok(Ok(self.merged(step, "was merged into", into).await)),
                Push::Conflict(why) => tracing::info!("{into} has moved ({why}); merging again"),
                Push::Refused(why) => {
                    return Err(Failure::permanent(format!(
                        "the host refused the merge into {into}: {why}; the branch {} is kept, and `retry` repeats this step",
                        step.work.branch
                    )));
                }
                Push::Unknown(unknown) => {
                    outages += 1;
                    if unknown.kind == GitErrorKind::Denied || outages > OUTAGES {
                        return Err(Failure::not_now(unknown.message));
                    }
                    back_off(attempt, outages).await;
                }
            }
        }
        Err(Failure::new(format!(
            "others pushed to {into} first, {RACES} times in a row"
        )))
    }

    async fn request(
        &self,
        step: &MergeTask<'_>,
        default: Option<&str>,
    ) -> Result<Request, Failure> {
        let into = step.code.merge.as_deref();
        let into = into.ok_or_else(|| Failure::permanent("`code` names no branch as `merge`"))?;
        check_branch_name(into).map_err(Failure::permanent)?;
        merge_tasks::check_target(into, step.clone.is_queue_branch(into))
            .map_err(|why| Failure::permanent(why.message))?;
        let repo = self.repos.configs.get(&step.code.repo);
        let repo = repo.filter(|repo| repo.grants_merge(into)).ok_or_else(|| {
            let repo = &step.code.repo;
            Failure::not_now(format!(
                "{into} isn't in `merge` under [repos.{repo}] in worker.toml"
            ))
        })?;

        let revision = step.attempt.snapshot.revision.as_ref();
        Ok(Request {
            into: into.to_owned(),
            branch: step.work.branch.clone(),
            commit: step.commit,
            author: step.clone.author(step.attempt.agent()).await,
            base: step.work.base.clone(),
            lineage: Lineage::of(step.parent, default),
            queue_commit: revision.map(ToString::to_string).unwrap_or_default(),
            allow_ci_changes: repo.allow_ci_changes,
        })
    }

    /// Runs the check on the merged commit, with the inputs and outputs that the parent task's own check saw.
    async fn check_merged(
        &self,
        step: &MergeTask<'_>,
        check: &Check<'_>,
        (commit, unchecked): (Oid, Unchecked),
        author: &Author,
    ) -> Result<Result<(), String>, Failure> {
        let (attempt, task) = (step.attempt, step.parent);
        let mut outputs = Vec::new();
        for output in &task.outputs {
            let bytes = attempt
                .read(output.as_str())
                .await
                .map_err(Failure::reading)?;
            outputs.extend(bytes.map(|bytes| (output.as_str(), bytes)));
        }
        let site = Site {
            repo: &step.code.repo,
            clone: &step.clone,
            agent: attempt.agent(),
            author,
            untouched: unchecked.untouched,
        };
        // The check passed on the task's own files, so its edits aren't why a program is missing.
        let submission = Submission {
            task,
            result: &step.result().await?,
            may_call: &|_| false,
        };
        Box::pin(self.judge_commit(
            attempt,
            check,
            (site, (unchecked.parent, commit)),
            outputs,
            submission,
        ))
        .await
    }

    /// Returns the merge task's result. Deletes the work branch, unless a hook may still need it.
    async fn merged(&self, step: &MergeTask<'_>, how: &str, into: &str) -> String {
        if self.hook(&step.code.repo).is_none() {
            step.clone.retire(&step.work.branch, step.commit).await;
        }
        format!("{} {how} {into}", step.commit)
    }
}

impl MergeTask<'_> {
    pub(super) async fn result(&self) -> Result<String, Failure> {
        let (queue, snapshot) = (&self.attempt.queue, &self.attempt.snapshot);
        let result = queue.whole_result(snapshot, self.parent).await;
        Ok(result.map_err(Failure::reading)?.unwrap_or_default())
    }

    /// Sends the parent task back for another attempt, since retrying the merge would end the same way.
    fn reopen(&self, why: String) -> Failure {
        let reason = format!("the commit wasn't merged: {why}");
        let told = if self.clone.is_apart_from_queue() {
            private::reason(&reason)
        } else {
            reason.clone()
        };
        // Many conflicts in a row are no sign of a broken worker.
        self.attempt.was_refused(true);
        if let Some(why) = merge_tasks::why_not_reopened(self.parent) {
            return Failure::permanent(format!("{why}: {reason}"));
        }
        let act = Effect::Reopen { reason: told };
        Failure::permanent(self.attempt.act(act).err().unwrap_or(reason))
    }
}

impl Request {
    fn plan(&self, repo: &Repo) -> Result<Plan, GitError> {
        let into = &self.into;
        let (Some(base), Some(_)) = (
            repo.commit(&self.base),
            repo.commit(&self.commit.to_string()),
        ) else {
            return Ok(Plan::Refused(not_at(&self.branch, self.commit)));
        };
        let (known, root) = (repo.branch(into), self.lineage.root(repo, base)?);
        let Some(tip) = known.or(root) else {
            return Ok(Plan::Refused(format!(
                "the repository has no branch {into}, and none to start it from; make it, and `retry` this step"
            )));
        };
        if repo
            .commit(&self.queue_commit)
            .map_or(Ok(false), |it| repo.contains(tip, it))?
        {
            return Ok(Plan::Refused(code::not_for_code(into)));
        } else if known.is_some() && repo.has_landed(tip, (base, self.commit))? {
            return Ok(Plan::Done);
        } else if repo.branch(&self.branch) != Some(self.commit) {
            return Ok(Plan::Refused(not_at(&self.branch, self.commit)));
        }
        let catch_up = self.lineage.catch_up(repo, base, tip)?;
        let commit = match repo.land(tip, (base, self.commit), catch_up, &self.author)? {
            Landing::Commit(commit) => commit,
            Landing::Conflict(files) => return Ok(Plan::Conflict(files)),
        };
        // The task's own changes were checked for CI files, but its record isn't trusted. Only the default branch's are.
        let mut ci = repo.changed(tip, commit)?;
        if let Some(newer) = catch_up.filter(|it| self.lineage.default_has(repo, *it) == Ok(true)) {
            let mut differing = repo.changed(newer, commit)?;
            differing.sort();
            ci.retain(|path| differing.binary_search(path).is_ok());
        }
        let mut ci = Vec::from_iter(ci.iter().map(|path| path.to_string_lossy()));
        ci.retain(|path| code::is_ci(path) && !self.allow_ci_changes);
        if !ci.is_empty() {
            return Ok(Plan::Refused(format!(
                "the merge would change the CI configuration of {into} ({}); merge {} by hand, or set allow_ci_changes",
                briefing::list(&ci, ci.len()),
                self.branch
            )));
        }
        let is_checked = repo.tree(commit)? == repo.tree(self.commit)?;
        Ok(Plan::Push {
            tip: known,
            commit,
            unchecked: (!is_checked).then_some(Unchecked {
                parent: tip,
                untouched: root,
            }),
        })
    }
}

pub(super) fn not_at(branch: &str, commit: Oid) -> String {
    format!(
        "the branch {branch} is no longer at {commit}; `retry` its task, which takes in whatever was pushed there, or merge it yourself and say so with `merge --done`"
    )
}
