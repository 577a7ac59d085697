//! Delivers one target's backlog in the background, so that a slow target holds up no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::backlog::Backlog;
use super::digest::{Digest, Origin};
use super::pace::Pace;
use super::{LAST_CALL, Target};
use crate::format::text;
use crate::rules::report::notices::{Kind, Notice};

/// The seconds before each retry. Together they outlast a per-minute rate limit.
const BACK_OFF: [u64; 4] = [1, 4, 16, 64];
/// The cap on a server's `Retry-After`.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

pub(super) struct Channel {
    state: watch::Sender<State>,
    courier: JoinHandle<()>,
}

struct State {
    target: Arc<Target>,
    backlog: Backlog,
    /// The channel accepts no more notices, and sends its backlog without pacing.
    is_closing: bool,
}

struct Courier {
    state: watch::Sender<State>,
    /// When the service next allows a request.
    allowed: Instant,
}

impl Channel {
    pub(super) fn open(target: Target) -> Self {
        let state = watch::Sender::new(State {
            target: Arc::new(target),
            backlog: Backlog::default(),
            is_closing: false,
        });
        let courier = Courier {
            state: state.clone(),
            allowed: Instant::now(),
        };
        Self {
            state,
            courier: tokio::spawn(courier.run()),
        }
    }

    pub(super) fn serves(&self, target: &Target) -> bool {
        let state = self.state.borrow();
        !state.is_closing && state.target.has_url_of(target)
    }

    pub(super) fn retarget(&self, target: Target) {
        self.state
            .send_modify(|state| state.target = Arc::new(target));
    }

    pub(super) fn wants(&self, kind: Kind) -> bool {
        let state = self.state.borrow();
        !state.is_closing && state.target.wants(kind)
    }

    /// Adds the notices that the target wants to its backlog, and returns whether any was accepted.
    pub(super) fn offer(&self, origin: &Origin, notices: &[Notice]) -> bool {
        self.state.send_if_modified(|state| {
            let mut is_taken = false;
            for notice in notices {
                is_taken |=
                    !state.is_closing && state.target.takes(notice) && state.backlog.put(notice);
            }
            if is_taken {
                state.backlog.origin.clone_from(origin);
            }
            is_taken
        })
    }

    pub(super) fn close(&self) {
        self.state.send_modify(|state| state.is_closing = true);
    }

    pub(super) fn is_done(&self) -> bool {
        self.courier.is_finished()
    }

    pub(super) async fn finish(self) {
        self.close();
        if timeout(LAST_CALL, self.courier).await.is_err() {
            let name = self.state.borrow().target.name.clone();
            let waited = text::span(LAST_CALL);
            tracing::warn!("{name} took over {waited}, so its last notices may be lost");
        }
    }
}

impl Courier {
    async fn run(mut self) {
        let mut pace = Pace::new(Instant::now());
        loop {
            self.until(|state| state.is_closing || !state.backlog.is_empty())
                .await;
            if self.state.borrow().backlog.is_empty() {
                return;
            }
            // Notices that arrive during the wait join this message.
            self.pause(pace.book(Instant::now())).await;
            let mut taken = None;
            self.state.send_modify(
                |State {
                     target, backlog, ..
                 }| {
                    taken = Some(backlog.take(|digest| target.listed(digest)));
                },
            );
            if let Some(digest) = taken
                && !self.deliver(&digest).await
            {
                let lost = digest.lost + digest.count();
                self.state.send_modify(|state| state.backlog.lost += lost);
            }
        }
    }

    /// Posts the digest, with retries, and returns whether it was delivered.
    async fn deliver(&mut self, digest: &Digest) -> bool {
        let mut back_offs = BACK_OFF.into_iter().enumerate();
        loop {
            let target = self.state.borrow().target.clone();
            let posted = target.post(digest).await;
            let asked = posted.as_ref().err().and_then(|fault| fault.retry_after);
            let wait = asked
                .unwrap_or_default()
                .clamp(target.service.gap(), LONGEST_WAIT);
            self.allowed = Instant::now() + wait;
            let Err(fault) = posted else {
                return true;
            };
            // Someone may be waiting for the process to end.
            let is_closing = self.state.borrow().is_closing;
            let is_worth_it = |(retries, _): &(usize, u64)| {
                fault.passes && (!is_closing || (*retries == 0 && wait < LAST_CALL))
            };
            let Some((_, seconds)) = back_offs.next().filter(is_worth_it) else {
                let (name, what) = (&target.name, text::count(digest.count(), "notice"));
                tracing::warn!("{name} was not sent {what}: {}", fault.why);
                return false;
            };
            // Jittered, because a fleet's processes share the service's rate limit.
            let back_off = Duration::from_secs(seconds).mul_f64(1.0 + fastrand::f64() / 4.0);
            self.pause(back_off).await;
        }
    }

    /// Waits for `wait`, or less if the channel closes, and then until the service allows a request.
    async fn pause(&self, wait: Duration) {
        let _ = timeout_at(Instant::now() + wait, self.until(|state| state.is_closing)).await;
        sleep_until(self.allowed).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        drop(self.state.subscribe().wait_for(holds).await);
    }
}
