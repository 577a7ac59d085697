//! What a holder asks of each commit, and what it makes of the answers.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Holder;
use super::delivery::Word;
use crate::format::ids::Instance;
use crate::queue::participant::{Member, Settled, Timing};
use crate::rules::Operation;
use crate::rules::lifecycle::leases::Watch;
use crate::rules::snapshot::Snapshot;
use crate::store::Fault;

/// It starts nothing unasked, and each request fetches for itself, so it has little need to look.
const POLL: Duration = Duration::from_secs(60);

impl Member for Holder {
    fn instance(&self) -> &Instance {
        &self.instance
    }

    fn timing(&self) -> Timing {
        Timing {
            poll: POLL,
            lease: self.lease,
        }
    }

    fn propose(&self, snapshot: &Snapshot, _: &Watch, _: Duration) -> Vec<Operation> {
        let books = self.books();
        // A result whose file is unreadable waits for the person who broke it.
        let reports = books.delivering.values().filter(|delivery| {
            delivery.awaits.is_some()
                && snapshot.flaw(&delivery.finished.file).is_none()
                && snapshot.settings().too_new.is_none()
        });
        let given_back = self.given_back(&books, snapshot).into_iter();
        let ends = (reports.map(|it| it.finished.clone())).chain(given_back.map(Arc::new));
        let mut operations = Vec::from_iter(ends.map(Operation::Finish));
        operations.extend(
            self.renewal
                .operations(snapshot, &self.agent, &|claim| books.keeps(claim)),
        );
        operations
    }

    fn settle(&self, operation: &Operation, settled: Settled<'_>) {
        let Operation::Finish(finished) = operation else {
            return;
        };
        let word = match settled {
            Settled::Done(outcome, _) => Word::Done(outcome.clone()),
            Settled::Refused(refusal) => Word::Refused(refusal.message.clone()),
            Settled::Barred(_, reason) => Word::Barred(reason.to_owned()),
        };
        let mut books = self.books();
        let delivery = books.delivering.get_mut(&finished.token);
        let delivery = delivery.filter(|it| Arc::ptr_eq(&it.finished, finished));
        match (delivery.and_then(|it| it.awaits.take()), word) {
            (Some(awaits), word) => drop(awaits.send(word)),
            (None, Word::Done(_)) => {}
            (None, Word::Refused(why) | Word::Barred(why)) => {
                tracing::warn!("{} can't be given back: {why}", finished.id);
                books.shunned.insert(finished.token.clone());
            }
        }
    }

    fn renewed(&self, built: Duration) {
        self.renewal.landed(built);
    }

    fn observe(&self, _: &Arc<Snapshot>) {}

    fn troubled(&self, _: &Fault) {
        self.troubles.notify_waiters();
    }

    fn next_due(&self, snapshot: &Snapshot, _: Timestamp) -> Option<Duration> {
        self.renewal_due(snapshot)
    }

    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration> {
        let books = self.books();
        self.renewal.due(snapshot, &|claim| books.keeps(claim))
    }

    fn in_hand(&self) -> usize {
        0
    }

    /// An agent waits for the reply to its report, as a person does for a command's.
    fn is_leaving(&self) -> bool {
        let books = self.books();
        books.is_closing || books.delivering.values().any(|it| it.awaits.is_some())
    }

    fn has_room(&self) -> bool {
        false
    }
}
