//! How long the writer waits between pushes, so that a fleet shares one branch fairly.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::ids::{Instance, Random};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Pace {
    random: Random,
    /// A moving average of how long a push takes.
    push_time: Duration,
    /// Who else has written lately, and when they were last heard.
    rivals: BTreeMap<Instance, Duration>,
    losses: u32,
    failures: u32,
    /// Since when we have pushed with no gap in which another writer could get in.
    busy_since: Option<Duration>,
}

impl Pace {
    pub(super) fn new(random: Random) -> Self {
        Self {
            random,
            push_time: Duration::from_millis(30),
            rivals: BTreeMap::new(),
            losses: 0,
            failures: 0,
            busy_since: None,
        }
    }

    pub(super) fn heard(&mut self, instances: &[Instance], now: Duration) {
        self.rivals
            .extend(instances.iter().map(|instance| (instance.clone(), now)));
        let memory = self.push_time * 50;
        self.rivals
            .retain(|_, heard| now.saturating_sub(*heard) < memory);
    }

    /// After a lost race. The wait shrinks with each loss, which favours whoever has waited longest.
    pub(super) fn lost(&mut self) -> Duration {
        self.losses += 1;
        self.failures = 0;
        self.busy_since = None;
        self.round().mul_f64(self.random.fraction()) / self.losses
    }

    /// After a push that landed. A writer that never paused would win every race.
    pub(super) fn won(&mut self, started: Duration, now: Duration) -> Duration {
        // One push that hung says little of the next.
        let took = now.saturating_sub(started).min(self.push_time * 5);
        self.push_time = (self.push_time * 3 + took) / 4;
        self.failures = 0;
        let busy_for = now.saturating_sub(*self.busy_since.get_or_insert(started));
        let gap = if std::mem::take(&mut self.losses) > 0 {
            self.round().mul_f64(0.5 + self.random.fraction())
        } else if busy_for > (self.push_time * 12).max(Duration::from_secs(1)) {
            // Long enough for a rival's fetch and push.
            self.push_time * 3
        } else {
            return Duration::ZERO;
        };
        self.busy_since = None;
        gap
    }

    /// After a fetch or push that failed. An owner must be back well within its lease once the
    /// remote is.
    pub(super) fn failed(&mut self, lease: Option<Duration>) -> Duration {
        let longest = lease.map_or(LONGEST_RETRY, |lease| (lease / 4).min(LONGEST_RETRY));
        let wait = FIRST_RETRY
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(longest);
        self.failures += 1;
        self.jittered(wait)
    }

    /// There was nothing to push for `rested`.
    pub(super) fn idled(&mut self, rested: Duration) {
        self.failures = 0;
        self.losses = 0;
        if rested > self.push_time * 2 {
            self.busy_since = None;
        }
    }

    /// So that workers which started together don't poll together.
    pub(super) fn jittered(&mut self, wait: Duration) -> Duration {
        wait.mul_f64(0.75 + self.random.fraction() / 4.0)
    }

    /// About how long it takes every rival to push once.
    fn round(&self) -> Duration {
        self.push_time * self.rivals.len().clamp(1, 16) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_push_that_hung_does_not_stretch_the_waits() {
        let (mut pace, hung) = (Pace::new(Random::seeded(1)), Duration::from_secs(150));
        pace.won(Duration::ZERO, hung);
        pace.heard(
            &(0..16).map(|n| Instance(n.to_string())).collect::<Vec<_>>(),
            hung,
        );
        assert!(pace.lost() < Duration::from_secs(1));
    }
}
