//! Sends notices to the operator's chat services and URLs. Nothing that goes wrong here reaches a task.

mod backlog;
mod channel;
mod digest;
mod pace;
mod service;
mod target;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;

use crate::format::sync;
use crate::queue::Queue;
use crate::queue::listener::Listener;
use crate::rules::report::notices::{Kind, Notice};
use channel::Channel;
pub(crate) use digest::Origin;
pub(crate) use target::Target;

/// The longest that an exiting process waits to send its remaining notices.
const LAST_CALL: Duration = Duration::from_secs(10);

/// One process's targets. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Notifier(Arc<Mutex<Vec<Channel>>>);

struct Follower {
    notifier: Notifier,
    origin: Origin,
}

impl Notifier {
    /// Replaces the targets. A URL that stays keeps its backlog and rate limit. A removed URL is
    /// still sent its backlog.
    pub(crate) fn set_targets(&self, mut targets: Vec<Target>) {
        let mut channels = self.channels();
        channels.retain(|channel| !channel.is_done());
        for channel in channels.iter() {
            match targets.iter().position(|target| channel.serves(target)) {
                Some(at) => channel.retarget(targets.remove(at)),
                None => channel.close(),
            }
        }
        channels.extend(targets.into_iter().map(Channel::open));
    }

    /// Sends the notices of the commits that this process makes in `queue`.
    pub(crate) fn follow(&self, queue: &Queue) {
        queue.listen(Box::new(Follower {
            notifier: self.clone(),
            origin: Origin::of(queue),
        }));
    }

    /// Sends what is left, for at most [`LAST_CALL`].
    pub(crate) async fn flush(&self) {
        let channels = std::mem::take(&mut *self.channels());
        join_all(channels.into_iter().map(Channel::finish)).await;
    }

    fn channels(&self) -> MutexGuard<'_, Vec<Channel>> {
        sync::lock(&self.0)
    }
}

impl Listener for Follower {
    fn wants(&self, kind: Kind) -> bool {
        let channels = self.notifier.channels();
        channels.iter().any(|channel| channel.wants(kind))
    }

    fn hear(&self, notices: &[Notice]) -> bool {
        let channels = self.notifier.channels();
        let offers = channels.iter().map(|it| it.offer(&self.origin, notices));
        offers.filter(|is_taken| *is_taken).count() > 0
    }
}
