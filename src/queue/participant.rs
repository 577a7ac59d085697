//! How a worker takes part in the writer's commits.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::format::ids::Instance;
use crate::rules::lifecycle::leases::Watch;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome, Refusal};
use crate::store::GitError;

/// The writer asks its members afresh for every commit that it tries, so nothing that they
/// propose is ever out of date, and a lost race needs no undoing. No method may block.
pub(crate) trait CommitParticipant: Send + Sync {
    /// Named in every commit, which renews its claims.
    fn instance(&self) -> &Instance;

    fn timing(&self) -> Timing;

    /// What it wants done on this tip, in order. `round` is how long its rivals are likely to keep
    /// it from pushing again.
    fn propose(&self, snapshot: &Snapshot, watch: &Watch, round: Duration) -> Vec<Operation>;

    /// The final word on something that it proposed.
    fn settle(&self, operation: &Operation, settled: Settled<'_>);

    /// A commit that was built at `built` has landed.
    fn renewed(&self, built: Duration);

    /// The remote's tip, after everything up to it has been settled.
    fn observe(&self, snapshot: &Arc<Snapshot>);

    /// A fetch or a push failed. The writer will try again.
    fn troubled(&self, fault: &GitError);

    /// How long until it will have something to propose even if nothing else happens.
    fn next_due(&self, snapshot: &Snapshot, now: Timestamp) -> Option<Duration>;

    /// How long until it must have a commit to keep its claims, if it has any.
    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration>;

    /// How many tasks it is running or about to run.
    fn in_hand(&self) -> usize;

    /// Whether it is about to leave, and so can't wait for its turn under a push rate.
    fn is_leaving(&self) -> bool;

    /// Whether it could take a task now, so that news of the remote is worth a fetch.
    fn has_room(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) poll: Duration,
    pub(crate) lease: Duration,
}

pub(crate) enum Settled<'a> {
    /// It landed, or had nothing to change, in this snapshot.
    Done(&'a Outcome, &'a Arc<Snapshot>),
    Refused(&'a Refusal),
    /// The host turns this operation down while it accepts others. With what it would have done.
    Barred(&'a Outcome, &'a str),
}
