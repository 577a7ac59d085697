//! How often a target is sent a message, so that a long flood of notices is not a flood of messages.

use std::time::Duration;

use tokio::time::Instant;

/// Messages that may follow each other as fast as the service allows.
const BURST: u32 = 5;
/// After a burst, the interval between messages.
const CALM: Duration = Duration::from_secs(60);

/// A token bucket, kept as the time at which it is full again.
pub(super) struct Pace(Instant);

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self(now)
    }

    /// Takes a token for one message, and returns how long the message must wait.
    pub(super) fn book(&mut self, now: Instant) -> Duration {
        self.0 = self.0.max(now) + CALM;
        (self.0 - now).saturating_sub(CALM * BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_go_at_once_then_one_a_minute_and_quiet_restores_the_five() {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        for _ in 0..2 {
            let waits = [(); 8].map(|()| {
                let wait = pace.book(now);
                now += wait;
                wait.as_secs()
            });
            assert_eq!(waits, [0, 0, 0, 0, 0, 60, 60, 60]);
            now += Duration::from_secs(3_600);
        }
    }
}
