//! Finds the commits under a task's work that a merge would bring into the target branch unnoticed.

use git2::{ErrorCode, Oid};

use super::landing::is_by_worker;
use super::repo::Repo;
use crate::format::code::WORK_BRANCHES;
use crate::git::GitError;

/// How many of a person's commits on a task's branch are looked past.
const CORRECTIONS: usize = 100;

/// A commit that the target branch lacks. It also stands for those of its ancestors that the target lacks.
pub(crate) struct Missing {
    pub(crate) commit: Oid,
    /// Its message or, for a person's commit on a task's branch, that of the task's commit.
    pub(crate) message: String,
    /// A branch that contains the commit, other than a work branch.
    pub(crate) branch: Option<String>,
}

impl Repo {
    /// The newest commit under `base` that the target's `tip` may catch up with, being only behind the branch
    /// that it was cut from. If `night/a` is behind `main`, that is the commit of `main` which the task
    /// started from. That parent branch is `start`, where the work began, or else the repository's `default`.
    /// It is that branch's tip if the work was built on changes that have been merged into it since.
    pub(crate) fn catch_up(
        &self,
        base: Oid,
        tip: Oid,
        start: Option<Oid>,
        default: Option<Oid>,
    ) -> Result<Option<Oid>, GitError> {
        let parent = match self.fork(start, Some(tip))? {
            None => None,
            Some(fork) if self.fork(Some(fork), default)? == Some(fork) => {
                self.fork(start, default)?
            }
            Some(_) => start,
        };
        let started_from = self.fork(Some(base), parent)?;
        let gaps = |catch_up| self.missing(base, tip, catch_up).map(|it| it.len());
        let is_needed = started_from != Some(base) && gaps(parent)? < gaps(started_from)?;
        Ok(if is_needed { parent } else { started_from })
    }

    /// The commits under `base` whose changes the target's `tip` lacks, even once it has `catch_up`.
    pub(crate) fn missing(
        &self,
        base: Oid,
        tip: Oid,
        catch_up: Option<Oid>,
    ) -> Result<Vec<Missing>, GitError> {
        let mut missing = Vec::new();
        for id in self.heads(&[base])? {
            let commit = self.0.find_commit(id)?;
            let has_it = |tip| {
                // Whoever merged a commit's own changes has seen to what that was built on.
                let own = commit
                    .parent_id(0)
                    .ok()
                    .filter(|_| commit.parent_count() == 1);
                Ok::<_, GitError>(
                    self.has_all_of(tip, id)?
                        || own.map_or(Ok(false), |parent| self.has_landed(tip, (parent, id)))?,
                )
            };
            let is_caught_up = self.fork(Some(id), catch_up)? == Some(id);
            let branch = if is_caught_up {
                None
            } else {
                self.branch_with(id)?
            };
            let is_there = match branch {
                _ if is_caught_up => true,
                Some(_) => {
                    self.has_all_of(tip, id)?
                        || catch_up.map_or(Ok(false), |it| self.has_all_of(it, id))?
                }
                None => has_it(tip)? || catch_up.map_or(Ok(false), has_it)?,
            };
            if !is_there {
                let history = std::iter::successors(Some(commit.clone()), |it| it.parent(0).ok());
                let mut history = history.take(if branch.is_none() { CORRECTIONS } else { 1 });
                let written = history.find(is_by_worker).unwrap_or(commit);
                let message = String::from_utf8_lossy(written.message_bytes()).into_owned();
                missing.push(Missing {
                    commit: id,
                    message,
                    branch,
                });
            }
        }
        Ok(missing)
    }

    /// The merge base of two commits, if both are given and have one.
    pub(crate) fn fork(
        &self,
        one: Option<Oid>,
        other: Option<Oid>,
    ) -> Result<Option<Oid>, GitError> {
        match one.zip(other).map(|(a, b)| self.0.merge_base(a, b)) {
            Some(Err(error)) if error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(found.transpose()?),
        }
    }

    fn branch_with(&self, commit: Oid) -> Result<Option<String>, GitError> {
        for name in self.branches()? {
            if let Some(tip) = self
                .branch(&name)
                .filter(|_| !name.starts_with(WORK_BRANCHES))
                && self.contains(tip, commit)?
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    pub(crate) fn branches(&self) -> Result<Vec<String>, GitError> {
        let mut names = Vec::new();
        for found in self.0.branches(Some(git2::BranchType::Local))? {
            names.push(String::from_utf8_lossy(found?.0.name_bytes()?).into_owned());
        }
        Ok(names)
    }
}
