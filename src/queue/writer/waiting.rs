//! When the writer looks at the remote next, and when it may push.

use std::time::Duration;

use super::Writer;

/// An idle worker's poll interval is a tenth of the time since the queue last changed, up to ten
/// times its usual interval.
const BACK_OFF: u32 = 10;
/// Under a push rate, or while it is large and busy, the whole fleet polls at most this often. GitHub advises 15 reads a second.
const FLEET_POLL: Duration = Duration::from_millis(200);

const GATHER_STEPS: u32 = 6;

impl Writer {
    pub(super) async fn idle(&mut self) {
        // These refreshes arrived during the last fetch, so they need another fetch.
        if !self.refreshes.is_empty() {
            return;
        }
        let since = self.clock.monotonic();
        let has_participants = !self.participants.is_empty();
        let look_at = self
            .watch
            .next_deadline(&self.snapshot)
            .map_or(self.next_poll, |deadline| deadline.min(self.next_poll));
        let due = self
            .participants()
            .filter_map(|participant| participant.next_due(&self.snapshot, self.clock.calendar()))
            .chain(self.turn().checked_sub(since))
            .min();
        let wait = look_at
            .saturating_sub(since)
            .min(due.unwrap_or(Duration::MAX))
            .max(Duration::from_millis(1));
        let has_room = self
            .participants()
            .any(|participant| participant.has_room());
        let hint = async {
            match self.hints.as_mut().filter(|_| has_room) {
                Some(hints) => hints.changed().await.is_ok(),
                None => false,
            }
        };
        tokio::select! {
            biased;
            command = self.commands.recv() => command.into_iter().for_each(|command| self.take(command)),
            true = hint => self.must_fetch = true,
            () = tokio::time::sleep(wait), if has_participants => {}
        }
        let now = self.clock.monotonic();
        self.must_fetch |= has_participants && now >= look_at;
        self.pace.idled(now.saturating_sub(since));
    }

    /// Sleeps for `wait`, so that rivals can push. A waiting caller or an exiting worker ends the
    /// sleep early, but only after one rival has had time to push.
    pub(super) async fn give_way(&mut self, wait: Duration) {
        let until = self.clock.monotonic() + wait;
        while let Some(left) = until
            .checked_sub(self.clock.monotonic())
            .filter(|left| !left.is_zero())
        {
            tokio::time::sleep(left.min(self.pace.push_time() * 3)).await;
            self.take_commands();
            if !self.callers.is_empty()
                || self
                    .participants()
                    .any(|participant| participant.is_leaving())
            {
                return;
            }
        }
    }

    /// Waits while tasks keep finishing, so that their results share a commit. Takes at most one push's time.
    pub(super) async fn gather(&mut self) {
        let in_hand = |writer: &Self| {
            writer
                .participants()
                .map(|participant| participant.in_hand())
                .sum::<usize>()
        };
        let mut before = if self.callers.is_empty() {
            in_hand(self)
        } else {
            0
        };
        for _ in 0..GATHER_STEPS {
            if before == 0 {
                return;
            }
            tokio::time::sleep(self.within_lease(self.pace.push_time() / GATHER_STEPS)).await;
            let after = in_hand(self);
            before = if after < before { after } else { 0 };
        }
    }

    pub(super) fn poll(&self, now: Duration) -> Duration {
        let usual = self
            .participants()
            .map(|participant| participant.timing().poll)
            .min()
            .unwrap_or_default();
        let holds_tasks = self
            .participants()
            .any(|participant| participant.renewal_due(&self.snapshot).is_some());
        let still = if holds_tasks {
            Duration::ZERO
        } else {
            now.saturating_sub(self.moved)
        };
        let poll = (still / BACK_OFF).clamp(usual, usual * BACK_OFF);
        let has_room = || self.participants().any(|it| it.has_room());
        if self.push_interval().is_zero() && (self.crowded().is_zero() || has_room()) {
            return poll;
        }
        poll.max(FLEET_POLL * self.fleet as u32)
    }

    pub(super) fn push_interval(&self) -> Duration {
        self.snapshot
            .settings()
            .push_interval
            .unwrap_or_else(|| self.store.usual_push_interval())
    }

    /// How long ago the last attempt ended. A clock that is far ahead gains one minute's turns, once.
    pub(super) fn quiet(&self) -> Duration {
        let lasts = self
            .snapshot
            .loaded()
            .filter_map(|task| task.attempts.last()?.period());
        let last = lasts.map(|(_, end)| end).max();
        last.map_or(Duration::MAX, |last| {
            last.duration_until(self.clock.calendar())
                .try_into()
                .unwrap_or_default()
        })
    }

    /// How long the whole fleet needs to push once each with few collisions, or zero if it is small.
    pub(super) fn crowded(&self) -> Duration {
        self.pace.crowded(self.fleet)
    }

    /// When the push rate, or a crowded branch, next allows a push. Callers, due renewals and an exiting
    /// worker's results don't wait.
    pub(super) fn turn(&self) -> Duration {
        let is_idle = self.participants().all(|it| it.in_hand() == 0);
        let mut turn = self
            .turns
            .next(self.push_interval(), is_idle)
            .max(self.reads_until);
        if self.participants().all(|it| it.has_reserve()) && !self.crowded().is_zero() {
            turn = turn.max(self.pace.last_won() + self.crowded());
        }
        let is_urgent = || {
            !self.callers.is_empty()
                || self.participants().any(|participant| {
                    participant.is_leaving()
                        || participant.renewal_due(&self.snapshot) == Some(Duration::ZERO)
                })
        };
        if turn.is_zero() || is_urgent() {
            Duration::ZERO
        } else {
            turn
        }
    }

    /// Shortens `wait` to end when the next renewal is due, so that yielding to rivals never loses a lease.
    pub(super) fn within_lease(&self, wait: Duration) -> Duration {
        let renewal = self
            .participants()
            .filter_map(|participant| participant.renewal_due(&self.snapshot))
            .min();
        wait.min(renewal.unwrap_or(Duration::MAX))
    }

    pub(super) fn lease(&self) -> Option<Duration> {
        self.participants()
            .map(|participant| participant.timing().lease)
            .min()
    }
}
