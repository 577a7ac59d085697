//! Runs days in minutes: whenever the queue is idle, the calendar jumps to the next time that work is due.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::clock::{Clock, SystemClock};
use crate::format::ids::{Instance, Random};
use crate::format::sync::lock;
use crate::rules::features::agenda;
use crate::rules::features::roles::sharing::Shared;
use crate::rules::lifecycle::readiness::Claimant;
use crate::rules::policy::budget;
use crate::rules::snapshot::Snapshot;
use crate::rules::{self, Operation};

/// A clock whose calendar can jump ahead. Leases and timeouts follow the monotonic clock, which stays real.
pub(crate) struct FastClock {
    real: SystemClock,
    /// A calendar time, and the monotonic time at which the calendar was set to it.
    set: Mutex<(Timestamp, Duration)>,
}

impl FastClock {
    pub(crate) fn starting(at: Timestamp) -> Self {
        let real = SystemClock::new();
        let set = Mutex::new((at, real.monotonic()));
        Self { real, set }
    }

    pub(crate) fn jump(&self, to: Timestamp) {
        let to = to.max(self.calendar());
        *lock(&self.set) = (to, self.monotonic());
    }
}

impl Clock for FastClock {
    fn monotonic(&self) -> Duration {
        self.real.monotonic()
    }

    fn calendar(&self) -> Timestamp {
        let (at, then) = *lock(&self.set);
        at + self.monotonic().saturating_sub(then)
    }
}

/// Whether no task is running, and a worker with these claimants would have nothing to push.
pub(crate) fn is_idle(snapshot: &Snapshot, claimants: Vec<Claimant>, now: Timestamp) -> bool {
    let claim = Shared {
        claimants,
        instance: Instance(String::new()),
        lease: Duration::from_secs(1),
        count: 1,
        ahead: 0,
        except: BTreeSet::new(),
    };
    let is_moot = |operation: &Operation| {
        let decided = rules::decide(snapshot, operation, now, &mut Random::seeded(0));
        decided.map_or(true, |decision| decision.transitions.is_empty())
    };
    let operations = [
        Operation::Advance { by: String::new() },
        claim.into_operation(),
    ];
    snapshot.assigned().next().is_none() && operations.iter().all(is_moot)
}

/// The next time at which an idle queue may have something to do.
pub(crate) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let ready = || snapshot.lanes().flat_map(|(_, tasks)| tasks);
    let timed = ready().filter_map(|task| task.not_before.max(task.retry_time()));
    let midnight = budget::today(snapshot, now).to_datetime(jiff::civil::Time::midnight());
    let midnight = snapshot.settings().days.offset.to_timestamp(midnight).ok();
    let new_budget = ready()
        .next()
        .and(midnight)
        .map(|it| it + SignedDuration::from_hours(24));
    let times = timed.chain(new_budget).chain(agenda::next(snapshot, now));
    times.filter(|time| *time > now).min()
}
