//! Replays a branch's whole history through the auditor.

use std::collections::HashMap;

use serde::Serialize;

use super::audit::{Auditor, Point, Violation};
use super::{Event, WHOLE, log};
use crate::format::commit;
use crate::format::ids::Revision;
use crate::git::{GitError, objects, trees};
use crate::store::changes;
use crate::store::git::GitStore;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Verdict {
    pub(crate) ok: bool,
    pub(crate) commits: usize,
    pub(crate) claims: usize,
    pub(crate) results: usize,
    pub(crate) violations: Vec<Violation>,
    /// What people and other tools did to tasks, oldest first. None of it is a violation.
    pub(crate) by_hand: Vec<Event>,
}

pub(crate) async fn verify(store: &GitStore, tip: &Revision) -> Result<Verdict, GitError> {
    let is_whole = store.deepen(WHOLE).await?;
    let tip = tip.clone();
    store
        .objects
        .with(move |repository| replay(repository, &tip, is_whole))
        .await
}

fn replay(
    repository: &git2::Repository,
    tip: &Revision,
    is_whole: bool,
) -> Result<Verdict, GitError> {
    let mut walk = repository.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(objects::oid(tip)?)?;
    let order = walk.collect::<Result<Vec<_>, _>>()?;
    // A commit's snapshot is dropped once its last child has been judged.
    let mut children = HashMap::<git2::Oid, usize>::new();
    for oid in &order {
        repository
            .find_commit(*oid)?
            .parent_ids()
            .for_each(|parent| *children.entry(parent).or_default() += 1);
    }
    let mut points = HashMap::<Revision, (Point, usize)>::new();
    let (mut auditor, mut verdict) = (Auditor::default(), Verdict::default());
    for oid in order {
        let commit = objects::read_commit(repository, oid)?;
        let differences = trees::diff(repository, commit.parents.first(), &commit.revision)?;
        let changed = changes::with_content(repository, differences)?;
        let parents: Vec<_> = commit
            .parents
            .iter()
            .filter_map(|parent| points.get(parent))
            .map(|(point, _)| point)
            .collect();
        // If the remote itself is shallow, its first commit can't be judged.
        let is_cut = !is_whole && parents.is_empty();
        let (point, violations) = auditor.step(
            &parents,
            &commit.revision,
            if is_cut { "" } else { &commit.message },
            &changed,
        );
        verdict.violations.extend(violations);
        if commit::transitions(&commit.message).is_none() && !is_cut {
            let transitions = log::hand_made(repository, &commit)?
                .into_iter()
                .filter(|transition| transition.task.is_some());
            verdict.by_hand.extend(transitions.map(|transition| Event {
                commit: commit.revision.clone(),
                time: commit.time,
                transition,
                by_hand: true,
            }));
        }
        for parent in &commit.parents {
            if points
                .get_mut(parent)
                .is_some_and(|(_, left)| std::mem::replace(left, *left - 1) == 1)
            {
                points.remove(parent);
            }
        }
        points.insert(commit.revision, (point, children.remove(&oid).unwrap_or(0)));
        verdict.commits += 1;
    }
    Ok(Verdict {
        ok: verdict.violations.is_empty(),
        claims: auditor.claims,
        results: auditor.results,
        ..verdict
    })
}
