//! Replays a branch's whole history through the auditor.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::audit::{Auditor, Point, Violation};
use super::{Event, WHOLE, log};
use crate::format::ids::Revision;
use crate::format::tree::Changed;
use crate::format::{archive, commit};
use crate::git::{GitError, objects, trees};
use crate::rules::snapshot::Snapshot;
use crate::store::changes;
use crate::store::git::GitStore;
use crate::store::shards::Shards;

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
    let (tip, shards) = (tip.clone(), store.past_shards()?);
    let replay = move |repository: &_| replay(repository, &shards, &tip, is_whole);
    let verdict = store.objects.with(replay).await?;
    store.check_archive().map(|()| verdict)
}

/// The queue at a commit whose children have yet to be judged.
struct Open {
    point: Point,
    children: usize,
    sealing: Sealing,
}

/// Keeps a long history's archived tasks out of memory, by handing the snapshot their shards now and then.
#[derive(Clone, Default)]
struct Sealing {
    /// The commit at which that was last done.
    last: Option<Revision>,
    /// How many files of the archive had changed up to then, and how many have since.
    before: usize,
    since: usize,
}

impl Sealing {
    /// Sealing costs as much as the whole archive, so it waits until that has grown by one part in this many.
    const PARTS: usize = 8;

    fn step(
        &mut self,
        repository: &git2::Repository,
        shards: &Arc<Shards>,
        (revision, changed): (&Revision, &[Changed]),
        snapshot: &mut Snapshot,
    ) -> Result<(), GitError> {
        let archived = changed
            .iter()
            .filter(|it| archive::shard_of(&it.path).is_some());
        self.since += archived.count();
        if self.since > self.before / Self::PARTS {
            let last = self.last.replace(revision.clone());
            let (_, folders) =
                trees::diff_around(repository, last.as_ref(), revision, archive::is_shard)?;
            snapshot.apply_shard(&shards.open(repository, folders)?);
            self.before += std::mem::take(&mut self.since);
        }
        Ok(())
    }
}

fn replay(
    repository: &git2::Repository,
    shards: &Arc<Shards>,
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
    let mut points = HashMap::<Revision, Open>::new();
    let (mut auditor, mut verdict) = (Auditor::default(), Verdict::default());
    for oid in order {
        let commit = objects::read_commit(repository, oid)?;
        let differences = trees::diff(repository, commit.parents.first(), &commit.revision)?;
        let changed = changes::with_content(repository, differences)?;
        let parents: Vec<_> = commit
            .parents
            .iter()
            .filter_map(|parent| points.get(parent))
            .collect();
        let mut sealing = (parents.first()).map_or_else(Sealing::default, |it| it.sealing.clone());
        let parents = Vec::from_iter(parents.iter().map(|parent| &parent.point));
        // If the remote itself is shallow, its first commit can't be judged.
        let is_cut = !is_whole && parents.is_empty();
        let (mut point, violations) = auditor.step(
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
                .is_some_and(|Open { children: left, .. }| std::mem::replace(left, *left - 1) == 1)
            {
                points.remove(parent);
            }
        }
        sealing.step(
            repository,
            shards,
            (&commit.revision, &changed),
            &mut point.snapshot,
        )?;
        let children = children.remove(&oid).unwrap_or(0);
        points.insert(
            commit.revision,
            Open {
                point,
                children,
                sealing,
            },
        );
        verdict.commits += 1;
    }
    Ok(Verdict {
        ok: verdict.violations.is_empty(),
        claims: auditor.claims,
        results: auditor.results,
        ..verdict
    })
}
