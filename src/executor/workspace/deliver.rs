//! Commits an attempt's tree, pushes it to a branch of its own, and records the commit in the task.

use std::time::Duration;

use super::start::Checkout;
use super::{WorkspaceConfig, briefing, fault};
use crate::attempt::{Attempt, Failure};
use crate::code_repo::Oid;
use crate::format::code::{self, Work};
use crate::format::ids::Token;
use crate::format::task::Task;
use crate::format::text;
use crate::git::{GitErrorKind, Push};

/// How many times a push is tried before giving up, when the edits are safe in the checkpoint.
const TRIES: u32 = 4;
const SUBJECT_BYTES: usize = 72;
const BODY_BYTES: usize = 4_000;

impl Checkout {
    /// Fails if the task can't complete with `tree`, because nothing changed or conflict markers are left.
    pub(super) async fn judge(&self, tree: Oid) -> Result<(), Failure> {
        if self.is_at(self.start.base, tree).await? {
            return Err(Failure::new(
                "the diff is empty: no file of the repository was changed",
            ));
        }
        if self.was_sent_back && self.is_at(self.start.head, tree).await? {
            return Err(Failure::new(
                "no file was changed since the commit that was sent back with a note",
            ));
        }
        let marked = match self.had_markers {
            true => self.clone.marked(tree).await.map_err(fault)?,
            false => Vec::new(),
        };
        if !marked.is_empty() {
            let files = briefing::list(&marked, marked.len());
            return Err(Failure::new(format!(
                "conflict markers are left in {files}"
            )));
        }
        Ok(())
    }

    pub(super) async fn is_at(&self, commit: Oid, tree: Oid) -> Result<bool, Failure> {
        let found = self.clone.with(move |repo| repo.tree(commit)).await;
        Ok(found.map_err(fault)? == tree)
    }

    /// Commits and pushes `tree`. Unless the edits are `saved` in the checkpoint, it retries through an
    /// outage for as long as the attempt lasts.
    pub(super) async fn deliver(
        &self,
        attempt: &Attempt,
        tree: Oid,
        message: String,
        saved: bool,
    ) -> Result<Work, Failure> {
        let task = attempt.task();
        let token = task.claim.as_ref().map(|claim| claim.token.clone());
        let token = token.unwrap_or_else(|| Token(attempt.queue.random_id()));
        let branch = code::work_branch(&task.id, &token);
        let (parents, author) = (self.start.parents.clone(), self.author.clone());
        let written = self
            .clone
            .with(move |repo| repo.write_commit(tree, &parents, &author, &message));
        let commit = written.await.map_err(fault)?;
        for tries in 1.. {
            let (why, may_pass) = match self.clone.push(&branch, None, commit).await {
                Push::Accepted => break,
                Push::Refused(why) => {
                    // The cause may be the host's rules or the task's files, and only a person can tell.
                    return Err(Failure::permanent(format!(
                        "the host refused {branch}: {why}; `retry` once the host takes it, or `retry --note` to have the files changed"
                    )));
                }
                Push::Conflict(why) => (why, true),
                Push::Unknown(fault) => (fault.message, fault.kind != GitErrorKind::Denied),
            };
            let why = format!("can't push {branch}: {why}");
            if (saved && (tries >= TRIES || !may_pass)) || !back_off(attempt, tries).await {
                return Err(Failure::not_now(why));
            }
            tracing::warn!("{why}; trying again");
        }
        let work = Work {
            repo: self.repo.clone(),
            branch,
            commit: commit.to_string(),
            base: self.start.base.to_string(),
            spec: task.spec.clone(),
        };
        attempt.record_work(work.clone());
        self.retire_earlier(task).await;
        Ok(work)
    }

    /// Deletes the branches of earlier attempts whose commit is contained in the new one, or was never
    /// recorded. A recorded commit for an earlier version of the task keeps its branch.
    async fn retire_earlier(&self, task: &Task) {
        let earlier = task.attempts.iter().filter_map(|attempt| {
            let branch = code::work_branch(&task.id, attempt.token.as_ref()?);
            Some((branch, attempt.code.is_some()))
        });
        let (earlier, head): (Vec<_>, _) = (earlier.collect(), self.start.head);
        let superseded = self.clone.with(move |repo| {
            let mut found = Vec::new();
            for (branch, is_recorded) in earlier {
                if let Some(tip) = repo.branch(&branch)
                    && (!is_recorded || repo.contains(head, tip)?)
                {
                    found.push((branch, tip));
                }
            }
            Ok(found)
        });
        for (branch, tip) in superseded.await.unwrap_or_default() {
            self.clone.retire(&branch, tip).await;
        }
    }
}

impl WorkspaceConfig {
    /// The commit message: the task's title, and then the result or what went wrong.
    pub(super) fn message(&self, task: &Task, outcome: &Result<String, Failure>) -> String {
        let title = task.title.clone().unwrap_or_else(|| task.input());
        let title = self.secrets.scrub(&title);
        let title = title.lines().find(|line| !line.trim().is_empty());
        let title = text::one_line(text::head(title.unwrap_or(&task.id), 1_000));
        let (lead, body) = match outcome {
            Ok(result) => ("", result),
            Err(failure) => ("Unfinished: ", &failure.message),
        };
        let body = text::abridge(self.secrets.scrub(body).trim(), BODY_BYTES);
        let paragraphs = [
            text::head(&format!("{lead}{title}"), SUBJECT_BYTES).to_owned(),
            body,
            format!("Task: {}", text::one_line(&self.secrets.scrub(&task.id))),
        ];
        let paragraphs: Vec<_> = paragraphs.into_iter().filter(|it| !it.is_empty()).collect();
        paragraphs.join("\n\n")
    }

    /// Stages the task's hook task and merge task, if any, to land in the same commit as its completion.
    pub(super) fn add_steps(&self, attempt: &Attempt, work: &Work) -> Result<(), Failure> {
        let task = attempt.task();
        if self.hook(&work.repo).is_some() {
            attempt.add_task(code::hook_step(task, work))?;
        }
        if let Some(into) = task.code.as_ref().and_then(|code| code.merge.as_deref()) {
            attempt.add_task(code::merge_step(task, work, into).1)?;
        }
        Ok(())
    }
}

/// Waits a second, then two, up to about a minute. Returns whether the attempt goes on.
pub(super) async fn back_off(attempt: &Attempt, tries: u32) -> bool {
    let wait = Duration::from_secs(1 << (tries - 1).min(6));
    let stopped = tokio::time::timeout(wait, attempt.cancelled()).await;
    stopped.is_err()
}
