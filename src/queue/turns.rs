//! Holds a fleet to a push rate, with no leader and no shared clock.
//!
//! Every worker sees every commit, and counts each as a debt of one interval. It pushes only once
//! the debt has run out on its own clock. Two that go at once race, and only one lands.
//!
//! Turns that nobody used are saved, up to a minute's worth. A saved turn is taken at once and adds to the debt
//! like any other, so no minute holds more pushes than the rate allows.

use std::collections::VecDeque;
use std::time::Duration;

use crate::format::ids::Random;

/// The extra wait, as a fraction of an interval, of the worker that pushed last. The others learn
/// of that push up to a poll later, and must still be able to go first.
const COURTESY: f64 = 0.35;
/// A worker that seems to be alone adds [`COURTESY`] only once in this many pushes, to let a newcomer in.
const LONE_PUSHES: u32 = 4;
const MOST_OWED: f64 = 64.0;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Turns {
    random: Random,
    /// The debt in intervals, at the time `counted`.
    owed: f64,
    counted: Duration,
    /// Extra wait on top of the debt, in intervals. It shrinks with each push by another worker,
    /// which favours the worker that has waited longest.
    delay: f64,
    others_since_ours: u32,
    ours_in_a_row: u32,
    /// The unused turns.
    saved: u32,
    /// When the pushes of the minute before `counted` were seen.
    recent: VecDeque<Duration>,
}

impl Turns {
    pub(super) fn new(random: Random, now: Duration) -> Self {
        Self {
            random,
            owed: 0.0,
            counted: now,
            delay: 0.0,
            others_since_ours: 0,
            ours_in_a_row: 0,
            saved: 0,
            recent: VecDeque::new(),
        }
    }

    /// When we may push next. Saved turns are for a worker that has nothing to do: a busy one would only run up a
    /// debt that outlasts its reserve.
    pub(super) fn next(&self, interval: Duration, is_idle: bool) -> Duration {
        let has_saved =
            is_idle && self.saved > 0 && self.recent.len() < per_minute(interval) as usize;
        if interval.is_zero() || self.owed == 0.0 || has_saved {
            return Duration::ZERO;
        }
        self.counted + interval.mul_f64(self.owed + self.delay)
    }

    /// Records that no worker had pushed for `quiet` when this one started.
    pub(super) fn start(&mut self, quiet: Duration, interval: Duration, now: Duration) {
        if self.owed == 0.0 {
            self.saved = per_minute(interval).min(quiet.div_duration_f64(interval) as u32);
            self.counted = now;
        }
    }

    /// Records that a fetch brought this many pushes by workers.
    pub(super) fn heard(&mut self, pushes: u32, interval: Duration, now: Duration) {
        if pushes > 0 {
            self.owe(pushes, interval, now);
            self.others_since_ours = self.others_since_ours.saturating_add(pushes);
            self.ours_in_a_row = 0;
            self.delay = COURTESY * self.random.fraction() / f64::from(self.others_since_ours);
        }
    }

    pub(super) fn pushed(&mut self, interval: Duration, now: Duration) {
        self.owe(1, interval, now);
        let is_courteous = self.ours_in_a_row.is_multiple_of(LONE_PUSHES);
        self.ours_in_a_row = self.ours_in_a_row.wrapping_add(1);
        self.delay = if is_courteous { COURTESY } else { 0.0 };
        self.others_since_ours = 0;
    }

    /// The last push may have been just now, so a whole interval is always owed.
    fn owe(&mut self, pushes: u32, interval: Duration, now: Duration) {
        let paid =
            now.saturating_sub(self.counted).as_secs_f64() / interval.as_secs_f64().max(1e-9);
        // A turn counts as saved from when it came, if no push has taken it.
        let come = if paid >= self.owed {
            ((paid - self.owed) as u32).saturating_add(1)
        } else {
            0
        };
        let saved = self.saved.saturating_add(come).min(per_minute(interval));
        self.saved = saved.saturating_sub(pushes);
        self.recent
            .retain(|seen| now.saturating_sub(*seen) < MINUTE);
        self.recent.extend(std::iter::repeat_n(
            now,
            pushes.min(per_minute(interval)) as usize,
        ));
        self.owed = (self.owed - paid + f64::from(pushes)).clamp(1.0, MOST_OWED);
        self.counted = now;
    }
}

/// How many turns can be saved. With no rate, or a high one, there is no need for many.
fn per_minute(interval: Duration) -> u32 {
    match interval.is_zero() {
        true => 0,
        false => MINUTE.div_duration_f64(interval).min(MOST_OWED) as u32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(10);

    /// The seconds at which a lone worker pushes, if it has something to push after each of these pauses.
    fn pushes(quiet: u64, pauses: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let (mut turns, mut now) = (
            Turns::new(Random::seeded(1), Duration::ZERO),
            Duration::ZERO,
        );
        turns.start(Duration::from_secs(quiet), INTERVAL, now);
        let push = |pause| {
            now = turns
                .next(INTERVAL, true)
                .max(now + Duration::from_secs(pause));
            turns.pushed(INTERVAL, now);
            now.as_secs()
        };
        pauses.into_iter().map(push).collect()
    }

    #[test]
    fn unused_turns_are_saved_up_to_a_minutes_worth() {
        assert_eq!(
            pushes(3600, [0, 1, 1, 1, 1, 1, 1, 1]),
            [0, 1, 2, 3, 4, 5, 60, 70]
        );
        assert_eq!(pushes(0, [0, 1, 1]), [0, 13, 23]);
        assert_eq!(pushes(0, [0, 35, 1, 1, 1]), [0, 35, 36, 37, 65]);
    }

    #[test]
    fn no_minute_holds_more_than_the_rate() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let pauses = [(); 100].map(|()| {
                if random.u8(..4) == 0 {
                    random.u64(..90)
                } else {
                    random.u64(..3)
                }
            });
            let times = pushes(seed, pauses);
            assert!(
                times.windows(7).all(|seven| seven[6] - seven[0] >= 60),
                "{seed}: {times:?}"
            );
        }
    }
}
