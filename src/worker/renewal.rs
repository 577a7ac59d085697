//! Keeps one instance's leases from expiring. Any commit that names the instance renews them, so a
//! commit just for renewal is made only when there has been no other.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::MAX_WAIT;
use crate::clock::{Clock, Moment};
use crate::format::ids::Instance;
use crate::format::record::Claim;
use crate::format::sync::lock;
use crate::format::task::Task;
use crate::queue::Queue;
use crate::rules::Operation;
use crate::rules::lifecycle::leases;
use crate::rules::snapshot::Snapshot;

pub(super) struct Renewal {
    instance: Instance,
    /// The lease that the operator asked for. A large fleet under a push rate needs longer leases.
    lease: Duration,
    usual_push_interval: Duration,
    clock: Arc<dyn Clock>,
    /// When the last commit that landed was built.
    renewed: Mutex<Option<Moment>>,
    behind: Mutex<Option<Behind>>,
    /// Whether the next renewal is due now, for the sake of a checkpoint.
    is_hurried: Mutex<bool>,
}

/// Commits have been leaving out a checkpoint, which the next renewal must carry.
#[derive(Clone, Copy)]
struct Behind {
    /// When the last commit that left none out was built.
    since: Moment,
    /// Whether the commit that is being tried has them all.
    is_catching_up: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Assurance {
    pub(super) since: Moment,
    pub(super) lasts: Duration,
}

impl Assurance {
    pub(super) fn holds(&self, clock: &dyn Clock) -> bool {
        clock.age(self.since) < self.lasts
    }
}

/// Chooses the claims that are to be kept alive.
pub(super) type Kept<'a> = &'a dyn Fn(&Claim) -> bool;

pub(super) const ALL: Kept<'static> = &|_| true;

impl Renewal {
    pub(super) fn new(queue: &Queue, instance: Instance, lease: Duration) -> Self {
        Self {
            instance,
            lease,
            usual_push_interval: queue.usual_push_interval(),
            clock: queue.clock().clone(),
            renewed: Mutex::default(),
            behind: Mutex::default(),
            is_hurried: Mutex::default(),
        }
    }

    /// The instance's claims on this tip.
    pub(super) fn claims<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Task>, &'a Claim)> {
        let claims = snapshot
            .assigned()
            .filter_map(|task| Some((task, task.claim.as_deref()?)));
        claims.filter(|(_, claim)| claim.instance == self.instance)
    }

    /// The lease for a new claim.
    pub(super) fn fitting_lease(&self, snapshot: &Snapshot) -> Duration {
        self.fitting(snapshot).lease
    }

    /// The operations that the next commit needs in order to renew or lengthen the leases.
    pub(super) fn operations(
        &self,
        snapshot: &Snapshot,
        agent: &str,
        kept: Kept<'_>,
    ) -> Vec<Operation> {
        let mut operations = Vec::new();
        if self.due(snapshot, kept) == Some(Duration::ZERO) {
            operations.push(Operation::Renew {
                agent: agent.to_owned(),
            });
        }
        let fitting = self.fitting(snapshot);
        if fitting.least > self.lease {
            operations.push(Operation::Lengthen(fitting));
        }
        operations
    }

    /// A commit that was built at `built` has landed.
    pub(super) fn landed(&self, built: Moment) {
        *lock(&self.renewed) = Some(built);
        *lock(&self.is_hurried) = false;
        lock(&self.behind).take_if(|behind| behind.is_catching_up);
    }

    pub(super) fn hurry(&self) {
        *lock(&self.is_hurried) = true;
    }

    /// Records whether the commit that is being built leaves out a checkpoint. If so, it won't put off the next renewal.
    pub(super) fn leave_out(&self, is_left_out: bool) {
        let mut behind = lock(&self.behind);
        let renewed = lock(&self.renewed).filter(|_| is_left_out);
        *behind = (behind.map(|it| it.since).or(renewed)).map(|since| Behind {
            since,
            is_catching_up: !is_left_out,
        });
    }

    pub(super) fn has_landed(&self) -> bool {
        lock(&self.renewed).is_some()
    }

    /// How long until the instance has been silent for a third of its lease. `None` if it holds nothing.
    pub(super) fn due(&self, snapshot: &Snapshot, kept: Kept<'_>) -> Option<Duration> {
        let behind = lock(&self.behind).map(|behind| behind.since);
        let renewed = behind.or(*lock(&self.renewed))?;
        let pause = self.shortest_lease(snapshot, kept)? / 3;
        Some(match *lock(&self.is_hurried) {
            true => Duration::ZERO,
            false => pause.saturating_sub(self.clock.age(renewed)),
        })
    }

    /// For how long the claims on this tip can be trusted with no further look. No other worker can
    /// take one over within a lease of the last renewal, and half of that is left as a margin.
    pub(super) fn assurance(&self, snapshot: &Snapshot) -> Option<Assurance> {
        Some(Assurance {
            since: (*lock(&self.renewed))?,
            lasts: self.shortest_lease(snapshot, ALL)? / 2,
        })
    }

    fn fitting(&self, snapshot: &Snapshot) -> leases::Lengthen {
        leases::fitting(
            snapshot,
            &self.instance,
            self.lease,
            self.usual_push_interval,
        )
    }

    fn shortest_lease(&self, snapshot: &Snapshot, kept: Kept<'_>) -> Option<Duration> {
        let claims = self.claims(snapshot).filter(|(_, claim)| kept(claim));
        let shortest = claims.map(|(_, claim)| claim.lease()).min()?;
        Some(shortest.unwrap_or_default().clamp(self.lease, MAX_WAIT))
    }
}
