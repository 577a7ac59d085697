//! How a worker takes part in the writer's commits.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::clock::Moment;
use crate::format::ids::Instance;
use crate::rules::lifecycle::leases::Watch;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome, Refusal};
use crate::store::GitError;

/// The writer asks its participants again for every commit that it tries, so their proposals are
/// never out of date, and a lost race leaves nothing to undo. No method may block.
pub(crate) trait CommitParticipant: Send + Sync {
    /// The writer names this instance in every commit, which renews the instance's claims.
    fn instance(&self) -> &Instance;

    fn timing(&self) -> Timing;

    /// The operations that the participant wants on this tip, in order. `round` is how long other
    /// writers are likely to delay the next push.
    fn propose(&self, snapshot: &Snapshot, watch: &Watch, contention: Contention)
    -> Vec<Operation>;

    /// Reports the final outcome of an operation that the participant proposed.
    fn settle(&self, operation: &Operation, settled: Settled<'_>);

    /// A commit that was built at `built` has landed.
    fn renewed(&self, built: Moment);

    /// Reports what was the remote's tip at some time since `asked`. Every operation that landed up
    /// to that tip has been settled.
    fn observe(&self, snapshot: &Arc<Snapshot>, asked: Moment);

    /// A fetch or a push failed. The writer will try again.
    fn troubled(&self, fault: &GitError);

    /// How long until the participant has something to propose, even if the queue doesn't change.
    fn next_due(&self, snapshot: &Snapshot, now: Timestamp) -> Option<Duration>;

    /// How long until the participant needs a commit to renew its claims. `None` if it has no claims.
    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration>;

    /// How many tasks the participant is running or about to run.
    fn in_hand(&self) -> usize;

    /// Whether the participant is about to exit, and so can't wait for its turn under a push rate.
    fn is_leaving(&self) -> bool;

    /// Whether the participant could take a task now, so that a change on the remote is worth a fetch.
    fn has_room(&self) -> bool;

    /// Whether the participant has claims that wait for a slot, so that putting off a push idles none.
    fn has_reserve(&self) -> bool {
        false
    }
}

/// How much the other writers are in the way.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contention {
    /// About how long the rivals of the last push take to push once each.
    pub(crate) round: Duration,
    /// How long a large fleet needs to push once each with few collisions. Zero for a small fleet.
    pub(crate) crowded: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) poll: Duration,
    pub(crate) lease: Duration,
}

pub(crate) enum Settled<'a> {
    /// The operation landed, or had nothing to change, in this snapshot.
    Done(&'a Outcome, &'a Arc<Snapshot>),
    Refused(&'a Refusal),
    /// The host refuses this operation but accepts others. Holds the outcome that the operation
    /// would have had, and the host's reason.
    Barred(&'a Outcome, &'a str),
}
