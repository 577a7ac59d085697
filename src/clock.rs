//! The calendar and the monotonic clock, as given to the writer and the worker. Waiting uses tokio's timer.

use std::time::Duration;

use jiff::Timestamp;

pub(crate) trait Clock: Send + Sync {
    /// Time since some fixed moment. Only this clock is used to decide who owns a task.
    fn monotonic(&self) -> Duration;

    /// The date and time, which may be hours off on any machine.
    fn calendar(&self) -> Timestamp;
}

pub(crate) struct SystemClock(tokio::time::Instant);

impl SystemClock {
    pub(crate) fn new() -> Self {
        Self(tokio::time::Instant::now())
    }
}

impl Clock for SystemClock {
    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }

    fn calendar(&self) -> Timestamp {
        Timestamp::now()
    }
}
