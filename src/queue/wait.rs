//! The one loop in which a caller waits for the queue to change.

use std::sync::Arc;
use std::time::Duration;

use super::{Error, ErrorKind, Queue};
use crate::rules::snapshot::Snapshot;

/// How often a caller that waits asks the remote, unless it is told otherwise.
pub(crate) const WAIT_POLL: Duration = Duration::from_secs(3);
/// A local remote announces each push, and a busy one must not be fetched from without a break.
const BETWEEN_FETCHES: Duration = Duration::from_millis(10);
/// Looking at a large queue is costly, so each look is followed by a rest this many times as long.
const REST_PER_LOOK: u32 = 4;

impl Queue {
    /// Calls `look` until it returns something: first on the last snapshot seen, then whenever the
    /// queue changes, and at least every `poll`. An outage of the remote is waited out.
    pub(crate) async fn until<T>(
        &self,
        poll: Duration,
        mut look: impl FnMut(&Arc<Snapshot>) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        let mut snapshot = self.snapshot();
        loop {
            let began = self.clock().monotonic();
            if let Some(found) = look(&snapshot)? {
                return Ok(found);
            }
            let took = self.clock().monotonic().saturating_sub(began);
            tokio::time::sleep(took * REST_PER_LOOK).await;
            snapshot = self.next(&snapshot, poll).await?;
        }
    }

    /// Waits until the queue may have moved on from `seen`, for at most `poll`, and looks again.
    async fn next(&self, seen: &Snapshot, poll: Duration) -> Result<Arc<Snapshot>, Error> {
        let hint = async {
            tokio::time::sleep(BETWEEN_FETCHES).await;
            // Kept between calls, so that a change in between isn't missed.
            match &mut *self.0.hints.lock().await {
                Some(hints) => hints.changed().await,
                unset => {
                    *unset = Some(self.0.store.hints());
                    Ok(())
                }
            }
        };
        let mut snapshots = self.0.snapshots.clone();
        // The channel stays locked for as long as what `wait_for` returns is alive.
        let moved = async {
            snapshots
                .wait_for(|snapshot| snapshot.revision != seen.revision)
                .await
                .map(|snapshot| snapshot.clone())
        };
        tokio::select! {
            biased;
            Ok(snapshot) = moved => return Ok(snapshot),
            Ok(()) = hint => {}
            () = tokio::time::sleep(poll) => {}
        }
        match self.refresh().await {
            Err(error) if error.kind() == ErrorKind::Remote => {
                tracing::warn!("{error}");
                Ok(self.snapshot())
            }
            refreshed => refreshed,
        }
    }
}
