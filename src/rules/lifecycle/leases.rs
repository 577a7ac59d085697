//! Lease expiry: when a silent owner loses its claims. Only the watcher's own monotonic clock counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::ending::Ended;
use crate::format::finished::{Finished, Verdict};
use crate::format::ids::{Instance, Revision};
use crate::format::record::{Ending, State};
use crate::format::sabotage::Safeguard;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::policy::budget::charges;
use crate::rules::snapshot::Snapshot;

/// Ends the attempt of an owner that is gone. It counts as a failed attempt.
#[derive(Clone, Debug)]
pub(crate) struct TakeOver {
    /// The task as the watcher last saw it.
    pub(crate) task: Arc<Task>,
    pub(crate) ending: Ending,
    pub(crate) by: String,
    /// If set, the silence is known only up to this tip, and any later commit may have been a renewal.
    pub(crate) as_of: Option<Revision>,
}

/// Extends to `lease` every claim of `instance` whose lease is shorter than `least`.
#[derive(Clone, Debug)]
pub(crate) struct Lengthen {
    pub(crate) instance: Instance,
    pub(crate) least: Duration,
    pub(crate) lease: Duration,
}

/// How long each owner has been seen to stay silent.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Watch {
    silent_since: BTreeMap<Instance, Duration>,
    /// The latest moment at which the tip that we know was certainly the remote's tip.
    as_of: Duration,
}

/// An owner that should have renewed by now. It is dead, or it keeps losing the race to push.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Late {
    /// How far the owner is into the second half of its lease, in sixths of the lease: 0, 1 or 2.
    pub(crate) stage: u32,
    pub(crate) sixth: Duration,
}

impl Watch {
    /// Records a fetch that began at `asked` and finished at `answered`. `heard` are the instances
    /// named in the fetched commits.
    pub(crate) fn observe(
        &mut self,
        snapshot: &Snapshot,
        heard: &[Instance],
        asked: Duration,
        answered: Duration,
    ) {
        for instance in heard {
            self.silent_since.remove(instance);
        }
        let since = |owner: Instance| {
            (
                self.silent_since.get(&owner).copied().unwrap_or(answered),
                owner,
            )
        };
        let owners = snapshot
            .assigned()
            .filter_map(|task| Some(lease(snapshot, task)?.0));
        self.silent_since = owners
            .map(since)
            .map(|(since, owner)| (owner, since))
            .collect();
        self.as_of = asked;
    }

    /// Forgets all silence: if we couldn't reach the remote, perhaps the owners couldn't either.
    pub(crate) fn restart(&mut self) {
        self.silent_since.clear();
    }

    /// The tasks whose owners have been silent for a whole lease.
    pub(crate) fn overdue<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = &'a Arc<Task>> {
        snapshot.assigned().filter(|task| {
            self.deadline(snapshot, task)
                .is_some_and(|deadline| deadline <= self.as_of)
        })
    }

    /// The owner of a claim who is furthest into the second half of its lease.
    pub(crate) fn latest(&self, snapshot: &Snapshot) -> Option<Late> {
        let late = |task: &Arc<Task>| {
            let claim = task.claim.as_ref()?;
            let silence = (self.as_of).checked_sub(*self.silent_since.get(&claim.instance)?)?;
            let sixth = claim.lease()? / 6;
            let stage = (0..3)
                .find(|stage| (sixth * (3 + stage)..sixth * (4 + stage)).contains(&silence))?;
            Some(Late { stage, sixth })
        };
        snapshot.assigned().filter_map(late).max()
    }

    /// When to fetch again, to see the next lease expire.
    pub(crate) fn next_deadline(&self, snapshot: &Snapshot) -> Option<Duration> {
        snapshot
            .assigned()
            .filter_map(|task| self.deadline(snapshot, task))
            .filter(|deadline| *deadline > self.as_of)
            .min()
    }

    fn deadline(&self, snapshot: &Snapshot, task: &Task) -> Option<Duration> {
        let (owner, lease) = lease(snapshot, task)?;
        self.silent_since.get(&owner)?.checked_add(lease)
    }
}

/// The owner whose silence ends an assignment, and after how long. `None` if the assignment never expires.
pub(crate) fn lease(snapshot: &Snapshot, task: &Task) -> Option<(Instance, Duration)> {
    match &task.claim {
        Some(claim) => Some((claim.instance.clone(), claim.lease()?)),
        None => {
            let after = snapshot.settings().release_unclaimed_after?;
            let holder = format!(
                "{}\n{:?}\n{:?}",
                task.file,
                task.assigned_to,
                task.text("updated_at")
            );
            Some((Instance(holder), after))
        }
    }
}

pub(in crate::rules) fn take_over(
    draft: &mut Draft<'_>,
    takeover: &TakeOver,
) -> Result<(), Refusal> {
    let watched = &takeover.task;
    let task = draft
        .snapshot
        .task(&watched.file)
        .filter(|task| task.state == watched.state && task.claim == watched.claim)
        .filter(|_| takeover.as_of.is_none() || takeover.as_of == draft.snapshot.revision)
        .cloned();
    let task = task.ok_or_else(|| Refusal::new("the task has moved on".to_owned()))?;
    let owner = task.assigned_to.as_deref().unwrap_or("its holder");
    let error = match (takeover.ending, lease(&draft.snapshot, &task)) {
        (Ending::Expired, Some((_, lease))) => format!(
            "{owner} stayed silent for its whole lease of {}",
            text::span(lease)
        ),
        _ => format!("{owner} stopped before it finished"),
    };
    if let Some(claim) = task
        .claim
        .as_ref()
        .filter(|_| Safeguard::OwnReport.is_removed())
    {
        let nothing = Finished::new(claim.token.clone(), &task, owner, Verdict::OverBudget);
        charges::settle(draft, &nothing, None);
    }
    Ended::new(&task, &takeover.by).fail(draft, takeover.ending, &error, true)
}

pub(in crate::rules) fn lengthen(draft: &mut Draft<'_>, lengthen: &Lengthen) {
    for task in draft.snapshot.assigned().cloned().collect::<Vec<_>>() {
        let Some(mut claim) = task.claim.clone().filter(|claim| {
            claim.instance == lengthen.instance
                && claim.lease().is_some_and(|lease| lease < lengthen.least)
        }) else {
            continue;
        };
        claim.set_lease(lengthen.lease);
        let mut document = task.document.clone();
        document.set("claim", &claim);
        let _ =
            draft.all_or_nothing(|draft| draft.rewrite(&task, document, State::Assigned).map(drop));
    }
}

/// The instances that hold a claim with a lease, and so must push now and then.
pub(crate) fn fleet(snapshot: &Snapshot) -> BTreeSet<&Instance> {
    let claims = snapshot.assigned().filter_map(|task| task.claim.as_ref());
    claims
        .filter(|claim| claim.lease_seconds.is_some())
        .map(|claim| &claim.instance)
        .collect()
}

/// The shortest lease at which renewals use at most half of the push rate. Each of `fleet`
/// instances renews three times a lease, and the queue allows one push every `interval`.
pub(crate) fn shortest_for(fleet: usize, interval: Duration) -> Duration {
    interval * 6 * fleet as u32
}

/// The lease that `instance` should have: `chosen`, or longer if the push rate requires it.
pub(crate) fn fitting(
    snapshot: &Snapshot,
    instance: &Instance,
    chosen: Duration,
    usual_interval: Duration,
) -> Lengthen {
    let interval = snapshot.settings().push_interval.unwrap_or(usual_interval);
    let mut fleet = fleet(snapshot);
    fleet.insert(instance);
    let least = shortest_for(fleet.len(), interval);
    Lengthen {
        instance: instance.clone(),
        least,
        // With a margin, so that claims aren't rewritten for each worker that joins.
        lease: chosen.max(least + least / 4),
    }
}
