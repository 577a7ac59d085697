//! What a claim session proposes for each commit, and how it handles the outcomes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::ClaimSession;
use super::delivery::DeliveryResult;
use crate::clock::Moment;
use crate::format::ids::Instance;
use crate::queue::participant::{CommitParticipant, Contention, Settled, Timing};
use crate::rules::Operation;
use crate::rules::lifecycle::leases::Watch;
use crate::rules::lifecycle::presence::Presence;
use crate::rules::snapshot::Snapshot;
use crate::store::GitError;

/// A session rarely needs to poll: it starts no task by itself, and each request does its own fetch.
const POLL: Duration = Duration::from_secs(60);

impl CommitParticipant for ClaimSession {
    fn instance(&self) -> &Instance {
        &self.instance
    }

    fn timing(&self) -> Timing {
        Timing {
            poll: POLL,
            lease: self.lease,
        }
    }

    fn propose(&self, snapshot: &Snapshot, _: &Watch, _: Contention) -> Vec<Operation> {
        let state = self.state();
        // If a task's file can't be parsed, its result waits until someone repairs the file.
        let reports = state.delivering.values().filter(|delivery| {
            delivery.awaits.is_some()
                && snapshot.flaw(&delivery.finished.file).is_none()
                && snapshot.settings().too_new.is_none()
        });
        let given_back = self.given_back(&state, snapshot).into_iter();
        let ends = (reports.map(|it| it.finished.clone())).chain(given_back.map(Arc::new));
        let mut operations = Vec::from_iter(ends.map(Operation::Finish));
        operations.extend(
            self.renewal
                .operations(snapshot, &self.agent, &|claim| state.keeps(claim)),
        );
        operations.push(Operation::Presence(Presence {
            agent: self.agent.clone(),
            paused: None,
        }));
        operations
    }

    fn settle(&self, operation: &Operation, settled: Settled<'_>) {
        let Operation::Finish(finished) = operation else {
            return;
        };
        let result = match settled {
            Settled::Done(outcome, _) => DeliveryResult::Done(outcome.clone()),
            Settled::Refused(refusal) => DeliveryResult::Refused(refusal.message.clone()),
            Settled::Barred(_, reason) => DeliveryResult::Barred(reason.to_owned()),
        };
        let mut state = self.state();
        let delivery = state.delivering.get_mut(&finished.token);
        let delivery = delivery.filter(|it| Arc::ptr_eq(&it.finished, finished));
        match (delivery.and_then(|it| it.awaits.take()), result) {
            (Some(awaits), result) => drop(awaits.send(result)),
            (None, DeliveryResult::Done(_)) => {}
            (None, DeliveryResult::Refused(why) | DeliveryResult::Barred(why)) => {
                tracing::warn!("{} can't be given back: {why}", finished.id);
                state.blocked.insert(finished.token.clone());
            }
        }
    }

    fn renewed(&self, built: Moment) {
        self.renewal.landed(built);
    }

    fn observe(&self, _: &Arc<Snapshot>, _: Moment) {}

    fn troubled(&self, _: &GitError) {
        self.troubles.notify_waiters();
    }

    fn next_due(&self, snapshot: &Snapshot, _: Timestamp) -> Option<Duration> {
        self.renewal_due(snapshot)
    }

    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration> {
        let state = self.state();
        self.renewal.due(snapshot, &|claim| state.keeps(claim))
    }

    fn in_hand(&self) -> usize {
        0
    }

    /// Also true while a report is pending: an agent is waiting for the reply, so the push rate
    /// must not delay it.
    fn is_leaving(&self) -> bool {
        let state = self.state();
        state.is_closing || state.delivering.values().any(|it| it.awaits.is_some())
    }

    fn has_room(&self) -> bool {
        false
    }
}
