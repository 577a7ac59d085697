//! Turns the difference between two commits of a clone into an update for a snapshot.

use std::sync::Arc;

use super::shards::Shards;
use super::{GitError, GitErrorKind, Update};
use crate::format::file_kind::FileKind;
use crate::format::flow::{closed, run};
use crate::format::ids::Revision;
use crate::format::tree::{Changed, Entry};
use crate::format::{archive, limits};
use crate::git::{objects, trees};

/// The ref to the last tip seen. It keeps that commit in the clone, and tells the next fetch what we have.
pub(super) const SEEN: &str = "refs/gitcrew/seen";

/// The changes from `known` to `tip`. If `guard` is set and `tip` doesn't descend from `base`, the
/// branch was rewound, and the inner `Err` holds `base`.
pub(super) fn compare(
    repository: &git2::Repository,
    shards: &Arc<Shards>,
    base: Option<&Revision>,
    known: Option<&Revision>,
    tip: Option<Revision>,
    guard: bool,
) -> Result<Result<Update, Revision>, GitError> {
    let held = base.filter(|base| objects::has_commit(repository, base));
    if held.is_none() && base.is_some() && objects::resolve(repository, SEEN)?.as_ref() == base {
        return Err(GitError::new(
            GitErrorKind::Damaged,
            "the private clone has lost its last commit",
        ));
    }
    let commits = held
        .zip(tip.as_ref())
        .map(|(base, tip)| objects::commits_between(repository, base, tip))
        .transpose()?
        .flatten();
    if let Some(lost) = base.filter(|_| commits.is_none()) {
        if held.is_some() {
            objects::set_ref(repository, &format!("refs/gitcrew/lost/{lost}"), lost)?;
        }
        if guard {
            return Ok(Err(lost.clone()));
        }
    }
    let Some(tip) = tip else {
        return Ok(Ok(Update::default()));
    };
    let commits = commits.filter(|_| known.is_some());
    let from = known.filter(|_| commits.is_some());
    let is_closed: fn(&str) -> bool = match from {
        Some(_) => archive::is_shard,
        None => |folder| archive::is_shard(folder) || closed::is_folder(folder),
    };
    let (differences, folders) = trees::diff_around(repository, from, &tip, is_closed)?;
    let (folders, runs) = folders.into_iter().partition(|it| archive::is_shard(&it.0));
    let (closed_runs, mut changed) = shards.open_runs(repository, runs)?;
    changed.extend(with_content(repository, differences)?);
    let shard_updates = shards.open(repository, folders)?;
    objects::set_ref(repository, SEEN, &tip)?;
    let commits = commits.map(|commits| {
        commits
            .into_iter()
            .map(|commit| (commit.revision, commit.message))
            .collect()
    });
    Ok(Ok(Update {
        tip: Some(tip),
        changed,
        shard_updates,
        closed_runs,
        commits,
    }))
}

/// Every file at `tip` in the folders that may have been handed out as closed runs.
pub(super) fn runs(
    repository: &git2::Repository,
    tip: &Revision,
) -> Result<Vec<Changed>, GitError> {
    let (mut differences, _) =
        trees::diff_around(repository, None, tip, |it| !it.starts_with(run::FOLDER))?;
    differences.retain(|it| run::is_file(&it.path));
    with_content(repository, differences)
}

/// Adds the content of each changed file that a snapshot parses.
pub(crate) fn with_content(
    repository: &git2::Repository,
    differences: Vec<trees::Difference>,
) -> Result<Vec<Changed>, GitError> {
    let changed = |difference: trees::Difference| {
        let content = match difference.after {
            Some(Entry::File(blob)) if FileKind::of(&difference.path).is_some() => {
                objects::read_blob(repository, blob, limits::DOCUMENT_BYTES)?
            }
            _ => None,
        };
        Ok(Changed {
            path: difference.path,
            entry: difference.after,
            content,
        })
    };
    differences.into_iter().map(changed).collect()
}
