//! Finds the commits under a task's work that a merge would bring into the target branch unnoticed.

use std::collections::HashSet;

use git2::{ErrorCode, Oid};

use super::repo::{Repo, unfit};
use crate::format::code::WORK_BRANCHES;
use crate::git::GitError;

/// The message of a merge that only joins the commits which a checkout starts from.
pub(crate) const JOINT: &str = "Merge the changes to build on";

/// A commit that the target branch lacks. It also stands for those of its ancestors that the target lacks.
pub(crate) struct Missing {
    pub(crate) commit: Oid,
    pub(crate) message: String,
    /// A branch that contains the commit, other than a work branch.
    pub(crate) branch: Option<String>,
}

impl Repo {
    /// The commits that `base` has and the target's `tip` lacks, except where the target is only
    /// behind the branch that it was cut from. If `night/a` is behind `main`, the commits of `main`
    /// that the task started from are not missing. That parent branch is `start`, where the work
    /// began, or else the repository's `default`.
    pub(crate) fn missing(
        &self,
        base: Oid,
        tip: Oid,
        start: Option<Oid>,
        default: Option<Oid>,
    ) -> Result<Vec<Missing>, GitError> {
        let lag = match self.fork(start, Some(tip))? {
            None => None,
            Some(fork) if self.fork(Some(fork), default)? == Some(fork) => {
                self.fork(start, default)?
            }
            Some(_) => start,
        };
        let (mut missing, mut seen, mut next) = (Vec::new(), HashSet::new(), vec![base]);
        while let Some(id) = next.pop() {
            if !seen.insert(id) || self.contains(tip, id)? || self.fork(Some(id), lag)? == Some(id)
            {
                continue;
            }
            let commit = self.0.find_commit(id)?;
            let message = String::from_utf8_lossy(commit.message_bytes()).into_owned();
            if commit.parent_count() == 2 && message.trim() == JOINT {
                next.extend(commit.parent_ids());
            } else if self.would_change(tip, id)? {
                missing.push(Missing {
                    commit: id,
                    message,
                    branch: self.branch_with(id)?,
                });
            }
        }
        Ok(missing)
    }

    /// The merge base of two commits, if both are given and have one.
    fn fork(&self, one: Option<Oid>, other: Option<Oid>) -> Result<Option<Oid>, GitError> {
        match one.zip(other).map(|(a, b)| self.0.merge_base(a, b)) {
            Some(Err(error)) if error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(found.transpose()?),
        }
    }

    /// Whether merging `commit` would change the files of `tip`. After a squash merge, a branch has
    /// a commit's changes without having the commit.
    fn would_change(&self, tip: Oid, commit: Oid) -> Result<bool, GitError> {
        let (ours, theirs) = (self.0.find_commit(tip)?, self.0.find_commit(commit)?);
        let mut index = self.0.merge_commits(&ours, &theirs, None).map_err(unfit)?;
        Ok(index.has_conflicts() || index.write_tree_to(&self.0).map_err(unfit)? != ours.tree_id())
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
