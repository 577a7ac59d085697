//! How long the writer waits between pushes, so that a fleet shares one branch fairly.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::format::ids::{Instance, Random};
use crate::rules::lifecycle::leases::Late;

const MOST_RIVALS: usize = 16;
/// A fleet of more workers than this keeps the branch busy for only one part in [`SPREAD`] of the time, if it can.
/// Any busier, and most pushes would collide.
const CROWD: usize = 8;
const SPREAD: u32 = 2;
/// After this many lost races in a row, the writer counts as starved rather than unlucky.
const STARVED: u32 = 4;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Pace {
    random: Random,
    /// A moving average of how long a push takes.
    push_time: Duration,
    /// A moving average of how long a fetch with new commits takes.
    fetch_time: Duration,
    /// A moving average of how long it takes to decide and write a commit.
    build_time: Duration,
    /// The other writers that have pushed since our last push, and when each was last seen.
    rivals: BTreeMap<Instance, Duration>,
    /// How many rivals there were before our last push.
    last_rivals: usize,
    losses: u32,
    /// Whether a commit in this streak of lost races took longer to build than a rival
    /// needs to fetch and push.
    is_outrun: bool,
    failures: u32,
    /// Since when we have been pushing with no gap long enough for another writer.
    busy_since: Option<Duration>,
    /// The earliest time at which to leave another gap for a worker that is late with its renewal.
    room_from: Duration,
    last_won: Duration,
}

impl Pace {
    pub(super) fn new(random: Random) -> Self {
        Self {
            random,
            push_time: Duration::from_millis(30),
            fetch_time: Duration::from_millis(30),
            build_time: Duration::ZERO,
            rivals: BTreeMap::new(),
            last_rivals: 0,
            losses: 0,
            is_outrun: false,
            failures: 0,
            busy_since: None,
            room_from: Duration::ZERO,
            last_won: Duration::ZERO,
        }
    }

    pub(super) fn heard(&mut self, instances: &[Instance], now: Duration) {
        self.rivals
            .extend(instances.iter().map(|instance| (instance.clone(), now)));
        let memory = self.cycle() * 25;
        self.rivals
            .retain(|_, heard| now.saturating_sub(*heard) < memory);
    }

    pub(super) fn fetched(&mut self, took: Duration) {
        self.fetch_time = averaged(self.fetch_time, took);
    }

    pub(super) fn built(&mut self, took: Duration) {
        self.build_time = (self.build_time + took.min(self.cycle() * 5)) / 2;
    }

    pub(super) fn push_time(&self) -> Duration {
        self.push_time
    }

    pub(super) fn has_rivals(&self) -> bool {
        self.last_rivals + self.rivals.len() > 0
    }

    /// Whether a rival has probably pushed since our last look at the remote, which was `looked` ago.
    pub(super) fn is_outdated(&self, looked: Duration) -> bool {
        self.has_rivals() && looked > self.push_time / 2
    }

    /// The wait after a lost race. It shrinks with each loss, which favours the writer that has
    /// waited longest. A person's command hardly waits at all.
    pub(super) fn lost(&mut self, is_command: bool, build_time: Duration) -> Duration {
        self.losses += 1;
        self.is_outrun =
            (self.is_outrun && self.losses > 1) || build_time > self.fetch_time + self.push_time;
        self.failures = 0;
        self.busy_since = None;
        let wait = match is_command {
            true => (self.fetch_time + self.push_time) / (self.losses + 1),
            false => {
                let rivals = self.last_rivals.max(self.rivals.len());
                // If it shrank quickly, all the losers would soon build a commit for every push.
                self.cycle() * rivals.clamp(1, MOST_RIVALS) as u32 * 4 / (self.losses + 4)
            }
        };
        wait.mul_f64(self.random.fraction())
    }

    /// The wait after a push that landed. It gives each rival time to fetch and push once. The
    /// jitter is small, so that a busy fleet settles into an order with no collisions.
    pub(super) fn won(&mut self, started: Duration, now: Duration) -> Duration {
        self.push_time = averaged(self.push_time, now.saturating_sub(started));
        (self.failures, self.losses, self.last_won) = (0, 0, now);
        self.last_rivals = std::mem::take(&mut self.rivals).len();
        let busy_for = now.saturating_sub(*self.busy_since.get_or_insert(started));
        let gap = if self.last_rivals > 0 {
            self.round().mul_f64(1.0 + self.random.fraction() / 8.0)
        } else if busy_for > (self.push_time * 12).max(Duration::from_secs(1)) {
            // A writer that never paused would win every race against one that it hasn't heard of.
            // The branch is also left alone while the next commit is built.
            (self.push_time * 3).saturating_sub(self.build_time)
        } else {
            return Duration::ZERO;
        };
        self.busy_since = None;
        gap
    }

    /// Extra wait after a push, for a worker that is late with its renewal. The usual gap suits a
    /// rival as fast as we are. This one grows as the lease runs out, to suit a much slower rival.
    /// A dead worker costs at most three such waits.
    pub(super) fn room_for(&mut self, late: Option<Late>, now: Duration) -> Duration {
        let Some(Late { stage, sixth }) = late.filter(|_| now >= self.room_from) else {
            return Duration::ZERO;
        };
        self.room_from = now + sixth;
        (self.cycle() * 4u32.pow(stage + 1)).min(sixth)
    }

    pub(super) fn is_starved(&self) -> bool {
        self.losses >= if self.is_outrun { 1 } else { STARVED }
    }

    /// The backoff after a failed fetch or push. It is at most a quarter of `lease`, so that a
    /// worker renews in time once the remote is back.
    pub(super) fn failed(&mut self, lease: Option<Duration>) -> Duration {
        let longest = lease.map_or(LONGEST_RETRY, |lease| (lease / 4).min(LONGEST_RETRY));
        let wait = FIRST_RETRY
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(longest);
        self.failures += 1;
        self.jittered(wait)
    }

    /// Records that there was nothing to push for the time `rested`.
    pub(super) fn idled(&mut self, rested: Duration) {
        self.failures = 0;
        self.losses = 0;
        if rested > self.push_time * 2 {
            self.busy_since = None;
        }
    }

    /// Shortens `wait` by up to a quarter at random, so that workers that started
    /// together don't poll together.
    pub(super) fn jittered(&mut self, wait: Duration) -> Duration {
        wait.mul_f64(0.75 + self.random.fraction() / 4.0)
    }

    /// About how long it takes the rivals of our last push to push once each.
    pub(super) fn round(&self) -> Duration {
        self.cycle() * self.last_rivals.min(MOST_RIVALS) as u32
    }

    /// How long `fleet` workers need to push once each with few collisions, or zero if they are few.
    pub(super) fn crowded(&self, fleet: usize) -> Duration {
        match fleet > CROWD {
            true => self.cycle() * SPREAD * fleet as u32,
            false => Duration::ZERO,
        }
    }

    pub(super) fn last_won(&self) -> Duration {
        self.last_won
    }

    /// How long one writer needs the tip to stand still.
    fn cycle(&self) -> Duration {
        self.fetch_time + self.build_time + self.push_time
    }
}

/// Updates a moving average. `took` is capped, because one transfer that hung says little about the next.
fn averaged(usual: Duration, took: Duration) -> Duration {
    ((usual * 3 + took.min(usual * 5)) / 4).max(Duration::from_millis(1))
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
        assert!(pace.lost(false, Duration::ZERO) < Duration::from_secs(1));
    }

    #[test]
    fn rivals_are_given_time_to_build_their_commits() {
        let (mut pace, push) = (Pace::new(Random::seeded(1)), Duration::from_millis(30));
        (0..20).for_each(|_| pace.built(Duration::from_millis(140)));
        pace.heard(
            &["a", "b"].map(|it| Instance(it.to_owned())),
            Duration::ZERO,
        );
        let gap = pace.won(Duration::ZERO, push).as_millis();
        assert!((399..=450).contains(&gap), "{gap}");
    }

    #[test]
    fn the_time_to_build_a_commit_counts_towards_a_lone_writers_gap() {
        let first_gap = |build| {
            let (mut pace, push) = (Pace::new(Random::seeded(1)), Duration::from_millis(30));
            pace.build_time = Duration::from_millis(build);
            (0..100)
                .map(|n| pace.won(push * n, push * (n + 1)))
                .find(|gap| !gap.is_zero())
        };
        assert_eq!(first_gap(0), Some(Duration::from_millis(90)));
        assert_eq!(first_gap(50), Some(Duration::from_millis(40)));
        assert_eq!(first_gap(200), None);
    }
}
