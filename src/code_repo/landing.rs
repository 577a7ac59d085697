//! A task lands on a branch as one commit that holds only its own changes.

use std::path::PathBuf;

use git2::Oid;

use super::SIGNATURE;
use super::repo::Repo;
use crate::format::code::WORK_BRANCHES;
use crate::git::GitError;
use crate::git::objects::Author;

/// How many of a branch's newer commits are searched for a task's changes.
const SEARCHED: usize = 5_000;
/// How many of the task's paths a commit is tested for, before it is compared in full.
const SAMPLED: usize = 10;

pub(crate) enum Landing {
    Commit(Oid),
    /// These paths conflict.
    Conflict(Vec<String>),
}

impl Repo {
    /// The commit that brings the changes from `base` to `commit` into the branch at `tip`, and with them
    /// the commit `catch_up` of the branch that it lags behind.
    pub(crate) fn land(
        &self,
        tip: Oid,
        (base, commit): (Oid, Oid),
        catch_up: Option<Oid>,
        author: &Author,
    ) -> Result<Landing, GitError> {
        let parents = match catch_up {
            Some(newer) if self.contains(newer, tip)? => vec![newer],
            Some(other) if !self.contains(tip, other)? => vec![tip, other],
            _ => vec![tip],
        };
        let own = self.0.find_commit(commit)?;
        let has_same_parents =
            own.parent_count() == parents.len() && own.parent_ids().all(|it| parents.contains(&it));
        let lacks_signature = author.signer.is_some() && own.header_field_bytes("gpgsig").is_err();
        if has_same_parents
            && !lacks_signature
            && self.heads(&[base])?.iter().all(|it| parents.contains(it))
        {
            return Ok(Landing::Commit(commit));
        }
        let onto = self.join(tip, catch_up.unwrap_or(tip), author)?;
        let landed = self.combine(base, onto.id, commit)?;
        let mut conflicts = [onto.conflicts, landed.conflicts].concat();
        conflicts.sort();
        conflicts.dedup();
        if !conflicts.is_empty() {
            return Ok(Landing::Conflict(conflicts));
        }
        let message = String::from_utf8_lossy(own.message_bytes());
        Ok(Landing::Commit(
            self.write_commit(landed.id, &parents, author, &message)?,
        ))
    }

    /// Whether the branch at `tip` has received the changes from `base` to `commit`: by a merge, a squash
    /// or a rebase, and whatever it has done with them since.
    pub(crate) fn has_landed(
        &self,
        tip: Oid,
        (base, commit): (Oid, Oid),
    ) -> Result<bool, GitError> {
        let has_them = |id: Oid| {
            let combined = self.combine(base, id, commit)?;
            Ok::<_, GitError>(combined.conflicts.is_empty() && combined.id == self.tree(id)?)
        };
        if self.contains(tip, commit)? || has_them(tip)? {
            return Ok(true);
        }
        let (mut walk, mut paths) = (self.0.revwalk()?, self.changed(base, commit)?);
        paths.truncate(SAMPLED);
        walk.push(tip)?;
        walk.hide(commit)?;
        for id in walk.take(SEARCHED) {
            let id = id?;
            if self.changes_all(id, &paths)? && has_them(id)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the branch at `tip` has received all that `commit` brings, as [`Self::has_landed`] sees it.
    pub(crate) fn has_all_of(&self, tip: Oid, commit: Oid) -> Result<bool, GitError> {
        let fork = self.fork(Some(tip), Some(commit))?;
        fork.map_or(Ok(false), |fork| self.has_landed(tip, (fork, commit)))
    }

    /// Whether the work branch at `tip` has a commit that no worker wrote, apart from those under `bases`
    /// and on other kinds of branch.
    pub(crate) fn was_edited(&self, tip: Oid, bases: &[Oid]) -> Result<bool, GitError> {
        let mut walk = self.0.revwalk()?;
        walk.push(tip)?;
        let others = self
            .branches()?
            .into_iter()
            .filter(|name| !name.starts_with(WORK_BRANCHES));
        for known in others
            .filter_map(|name| self.branch(&name))
            .chain(bases.iter().copied())
        {
            walk.hide(known)?;
        }
        for id in walk {
            if !is_by_worker(&self.0.find_commit(id?)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn changes_all(&self, id: Oid, paths: &[PathBuf]) -> Result<bool, GitError> {
        let commit = self.0.find_commit(id)?;
        let Ok(parent) = commit.parent(0) else {
            return Ok(false);
        };
        let (before, after) = (parent.tree()?, commit.tree()?);
        let entry = |tree: &git2::Tree<'_>, path| {
            tree.get_path(path).ok().map(|it| (it.id(), it.filemode()))
        };
        Ok(paths
            .iter()
            .all(|path| entry(&before, path) != entry(&after, path)))
    }
}

pub(super) fn is_by_worker(commit: &git2::Commit<'_>) -> bool {
    commit
        .committer()
        .name_bytes()
        .ends_with(SIGNATURE.as_bytes())
}
