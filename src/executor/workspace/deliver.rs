//! Commits an attempt's tree, pushes it, and records the commit in the task.
//!
//! Every commit goes to a ref outside the branches. Only one that has passed moves the task's branch.

use std::time::Duration;

use super::capture::Captured;
use super::start::Checkout;
use super::{WorkspaceConfig, briefing, fault};
use crate::attempt::{Attempt, Failure};
use crate::code_repo::{Oid, Repo};
use crate::format::code::{self, Work};
use crate::format::import::Record;
use crate::format::record::Claim;
use crate::format::task::Task;
use crate::format::{gate, text};
use crate::git::{GitError, GitErrorKind, Push};
use crate::rules::lifecycle::finish::{self, Standing};

/// How many times a push is tried before giving up, when the edits are safe in the checkpoint.
pub(super) const TRIES: u32 = 4;
/// Git hosts take no longer title for a pull request.
const TITLE_BYTES: usize = 250;
const SUBJECT_BYTES: usize = 72;
const BODY_BYTES: usize = 4_000;

/// Why a push didn't get through.
enum Setback {
    /// It may on another try.
    Passing(GitError),
    Lasting(Failure),
}

impl From<GitError> for Setback {
    fn from(error: GitError) -> Self {
        match error.kind {
            GitErrorKind::Refused => Self::Lasting(Failure::permanent(error.message)),
            GitErrorKind::Damaged => Self::Lasting(fault(error)),
            _ => Self::Passing(error),
        }
    }
}

impl Checkout {
    /// Fails if `tree` still has the markers of a conflict.
    pub(super) async fn check_markers(&self, tree: Oid) -> Result<(), Failure> {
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

    /// Commits and pushes the tree, to the task's branch too if it `has_passed`. Unless the edits are `saved`
    /// where any worker finds them, it retries through an outage for as long as the attempt lasts.
    pub(super) async fn deliver(
        &self,
        attempt: &Attempt,
        captured: &Captured,
        message: String,
        (has_passed, saved): (bool, bool),
    ) -> Result<Work, Failure> {
        let (task, base, tree) = (attempt.task(), self.start.base, captured.tree);
        let is_empty = self.is_at(base, tree).await?;
        let commit = if is_empty {
            base
        } else {
            self.commit(task, tree, message).await?
        };
        let work = Work {
            repo: self.repo.clone(),
            branch: self.branch.clone(),
            commit: commit.to_string(),
            base: base.to_string(),
            spec: task.spec.clone(),
            stat: Some(
                self.clone
                    .with(move |repo| repo.stat(base, commit))
                    .await
                    .map_err(fault)?,
            ),
            unchanged: has_passed
                && (is_empty || (self.was_sent_back && self.is_at(self.start.head, tree).await?)),
        };
        for tries in 1.. {
            let pushed = async {
                self.clone.upload_lfs(commit, &captured.lfs_objects).await?;
                self.keep(task, commit, has_passed).await?;
                match has_passed {
                    true => self.publish(attempt, &work, commit).await,
                    false => Ok(()),
                }
            };
            let error = match pushed.await {
                Ok(()) => break,
                Err(Setback::Lasting(failure)) => return Err(failure),
                Err(Setback::Passing(error)) => error,
            };
            let why = format!("can't push {}: {error}", self.branch);
            if (saved && (tries >= TRIES || error.kind == GitErrorKind::Denied))
                || !back_off(attempt, tries).await
            {
                return Err(Failure::not_now(why));
            }
            tracing::warn!("{why}; trying again");
        }
        attempt.record_work(work.clone());
        Ok(work)
    }

    async fn commit(&self, task: &Task, tree: Oid, message: String) -> Result<Oid, Failure> {
        let (parents, author) = (self.start.parents.clone(), self.author.clone());
        let write = move |repo: &Repo| repo.write_commit(tree, &parents, &author, &message);
        loop {
            let commit = self.clone.with(write.clone()).await.map_err(fault)?;
            // A merge task knows its attempt by the commit, and the same files in the same second give the same one.
            if task
                .works()
                .all(|earlier| earlier.commit != commit.to_string())
            {
                return Ok(commit);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Pushes `commit` outside the branches, and the base too if that isn't in its history.
    async fn keep(&self, task: &Task, commit: Oid, has_passed: bool) -> Result<(), Setback> {
        let base = self.start.base;
        let has_base = self
            .clone
            .with(move |repo| repo.contains(commit, base))
            .await?;
        for commit in [commit].into_iter().chain((!has_base).then_some(base)) {
            match self.clone.keep(&task.id, &commit.to_string(), commit).await {
                Push::Accepted => {}
                Push::Unknown(error) => return Err(Setback::Passing(error)),
                // The branch will hold it, for as long as there is one.
                Push::Refused(why) | Push::Conflict(why) if has_passed && has_base => {
                    tracing::warn!(
                        "the host keeps {}'s commit only on its branch: {why}",
                        task.id
                    );
                }
                Push::Refused(why) | Push::Conflict(why) => {
                    return Err(refused("the commit", &why));
                }
            }
        }
        Ok(())
    }

    /// Moves the task's branch to `commit`, or deletes it if the task has no changes any more.
    async fn publish(&self, attempt: &Attempt, work: &Work, commit: Oid) -> Result<(), Setback> {
        // The tip is read before the claim is looked at, and the push needs that tip. So whatever a later
        // holder has pushed is never replaced.
        self.clone.refresh(&[]).await?;
        let (branch, task) = (self.branch.clone(), attempt.task());
        let bases = Vec::from_iter(task.works().chain([work]).map(|it| it.base.clone()));
        let found = self.clone.with(move |repo| {
            let Some(tip) = repo.branch(&branch) else {
                return Ok((None, false));
            };
            let bases = Vec::from_iter(bases.iter().filter_map(|it| repo.commit(it)));
            Ok((
                Some(tip),
                !repo.contains(commit, tip)? && repo.was_edited(tip, &bases)?,
            ))
        });
        let (tip, was_edited) = found.await?;
        check_claim(attempt).await?;
        if work.is_empty() {
            if let Some(tip) = tip.filter(|_| !was_edited) {
                self.clone.retire(&self.branch, tip).await;
            }
            return Ok(());
        } else if was_edited {
            attempt.record_work(work.clone());
            let why = format!(
                "someone pushed to {} while the task ran; the next attempt goes on from both",
                self.branch
            );
            return Err(Setback::Lasting(Failure::new(why)));
        }
        match self.clone.push(&self.branch, tip, commit).await {
            Push::Accepted => Ok(()),
            Push::Refused(why) => Err(refused(&self.branch, &why)),
            Push::Conflict(why) => Err(Setback::Passing(GitError::new(
                GitErrorKind::Unreachable,
                why,
            ))),
            Push::Unknown(error) => Err(Setback::Passing(error)),
        }
    }
}

/// Fails unless the queue would still accept this attempt's result.
async fn check_claim(attempt: &Attempt) -> Result<(), Setback> {
    let passing = |why: String| Setback::Passing(GitError::new(GitErrorKind::Unreachable, why));
    let (task, latest) = (attempt.task(), attempt.queue.refresh().await);
    let latest = latest.map_err(|error| passing(error.to_string()))?;
    let standing =
        |claim: &Claim| finish::standing(&latest, &task.file, &task.id, &claim.token, &task.spec);
    match task.claim.as_deref().map(standing) {
        Some(Standing::Holds(_) | Standing::Late(_)) => Ok(()),
        Some(Standing::Unknown) => Err(passing(format!("{} can't be read", task.file))),
        _ => Err(Setback::Lasting(Failure::rest(
            "its claim is gone, so its branch was left alone",
            None,
        ))),
    }
}

/// The cause may be the host's rules or the task's files, and only a person can tell.
fn refused(what: &str, why: &str) -> Setback {
    Setback::Lasting(Failure::permanent(format!(
        "the host refused {what}: {why}; `retry` once the host takes it, or `retry --note` to have the files changed"
    )))
}

impl WorkspaceConfig {
    /// The task's title or else the first line of its input, on one line.
    pub(super) fn title(&self, task: &Task) -> String {
        let title = self
            .secrets
            .scrub(&task.title.clone().unwrap_or_else(|| task.input()));
        let title = title.lines().find(|line| !line.trim().is_empty());
        text::one_line(text::head(title.unwrap_or(&task.id), TITLE_BYTES))
    }

    /// The commit message: the task's title, then the result or what went wrong, and where the task came from.
    pub(super) fn message(&self, task: &Task, outcome: &Result<String, Failure>) -> String {
        let title = self.title(task);
        let (lead, body) = match outcome {
            Ok(result) => ("", result),
            Err(failure) => ("Unfinished: ", &failure.message),
        };
        let body = text::abridge(gate::unmarked(&self.secrets.scrub(body)).trim(), BODY_BYTES);
        let record = Record::of(task);
        let closes = record.as_ref().and_then(Record::closes);
        let source = record.map(|it| format!("Source: {}\n", self.secrets.scrub(&it.source())));
        let id = text::one_line(&self.secrets.scrub(&task.id));
        let paragraphs = [
            subject(&format!("{lead}{title}")),
            body,
            closes.filter(|_| outcome.is_ok()).unwrap_or_default(),
            format!("{}Task: {id}", source.unwrap_or_default()),
        ];
        let paragraphs: Vec<_> = paragraphs.into_iter().filter(|it| !it.is_empty()).collect();
        paragraphs.join("\n\n")
    }

    /// Stages the task's hook task and merge task, if any, to land in the same commit as its completion.
    pub(super) fn add_steps(&self, attempt: &Attempt, work: &Work) -> Result<(), Failure> {
        let task = attempt.task();
        if work.is_empty() {
            return Ok(());
        }
        if self.hook(&work.repo).is_some() {
            attempt.add_task(code::hook_step(task, work))?;
        }
        if let Some(into) = task.merge_target() {
            attempt.add_task(code::merge_step(task, work, into).1)?;
        }
        Ok(())
    }
}

/// `title`, cut between words if it is too long for a commit's first line.
fn subject(title: &str) -> String {
    if title.len() <= SUBJECT_BYTES {
        return title.to_owned();
    }
    let start = text::head(title, SUBJECT_BYTES - "…".len());
    let words = start.rsplit_once(' ').map(|(words, _)| words);
    format!(
        "{}…",
        words
            .filter(|it| it.len() > SUBJECT_BYTES / 2)
            .unwrap_or(start)
    )
}

/// Waits a second, then two, up to about a minute. Returns whether the attempt goes on.
pub(super) async fn back_off(attempt: &Attempt, tries: u32) -> bool {
    let wait = Duration::from_secs(1 << (tries - 1).min(6));
    let stopped = tokio::time::timeout(wait, attempt.cancelled()).await;
    stopped.is_err()
}
