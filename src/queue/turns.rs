//! Holds a fleet to a push rate, with no leader and no shared clock.
//!
//! Every worker sees every commit, and counts each as a debt of one interval. It pushes only once
//! the debt has run out on its own clock. Two that go at once race, and only one lands.

use std::time::Duration;

use crate::format::ids::Random;

/// The extra wait, as a fraction of an interval, of the worker that pushed last. The others learn
/// of that push up to a poll later, and must still be able to go first.
const COURTESY: f64 = 0.35;
/// A worker that seems to be alone adds [`COURTESY`] only once in this many pushes, to let a newcomer in.
const LONE_PUSHES: u32 = 4;
const MOST_OWED: f64 = 64.0;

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
}

impl Turns {
    pub(super) fn new(random: Random) -> Self {
        Self {
            random,
            owed: 0.0,
            counted: Duration::ZERO,
            delay: 0.0,
            others_since_ours: 0,
            ours_in_a_row: 0,
        }
    }

    /// When we may push next.
    pub(super) fn next(&self, interval: Duration) -> Duration {
        if interval.is_zero() || self.owed == 0.0 {
            return Duration::ZERO;
        }
        self.counted + interval.mul_f64(self.owed + self.delay)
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
        self.owed = (self.owed - paid + f64::from(pushes)).clamp(1.0, MOST_OWED);
        self.counted = now;
    }
}
