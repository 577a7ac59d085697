//! How the writer handles each outcome of a push, and how it reports to callers and participants.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Built, Next, Writer};
use crate::format::commit::Transition;
use crate::format::sync::lock;
use crate::queue::isolation::Finding;
use crate::queue::participant::{CommitParticipant, Settled};
use crate::queue::proposal::{Item, Key, Origin, Proposal};
use crate::queue::{Error, ErrorKind};
use crate::rules::Outcome;
use crate::rules::report::notices::{self, Kind};
use crate::rules::snapshot::Snapshot;
use crate::store::{GitError, GitErrorKind, Push};

/// After this many failed fetches and pushes, a caller gets an error. Participants retry forever.
const CALLER_PATIENCE: u32 = 5;
/// The same limit while the host is throttling. It adds up to about two minutes.
const THROTTLED_PATIENCE: u32 = 12;
/// How long automatic archiving pauses after the host refuses a commit that included it.
const ARCHIVE_RETRY: Duration = Duration::from_secs(600);

impl Writer {
    pub(super) async fn push(&mut self, mut built: Built) -> Next {
        let started = self.clock.moment();
        let build_time = started
            .monotonic
            .saturating_sub(built.proposal.built.monotonic);
        if !built.in_doubt {
            self.pace.built(build_time);
        }
        let pushed = self
            .store
            .push(self.snapshot.revision.as_ref(), &built.revision)
            .await;
        self.rechecked.clear();
        match pushed {
            Push::Accepted => {
                lock(&self.traffic).count(&built.message);
                self.unconfirmed.clear();
                self.blocked = None;
                self.moved = self.clock.monotonic();
                if built.proposal.changes_archive
                    && let Ok(shard_updates) = self
                        .store
                        .shard_updates(self.snapshot.revision.as_ref(), &built.revision)
                        .await
                {
                    built.proposal.snapshot.apply_shard(&shard_updates);
                }
                let is_work = built
                    .proposal
                    .effects()
                    .any(|item| matches!(item.origin, Origin::CommitParticipant(_)));
                self.snapshot = self.landed(built);
                if is_work {
                    self.turns.pushed(self.push_interval(), self.moved);
                }
                let ours: Vec<_> = self
                    .participants()
                    .map(|participant| participant.instance().clone())
                    .collect();
                // After a reply this late, the tip may be stale and our claims may have been taken over.
                if self
                    .lease()
                    .is_some_and(|lease| self.clock.age(started) > lease / 2)
                {
                    self.watch.restart();
                    self.must_fetch = true;
                    return Next::Again;
                }
                self.publish(&ours, started);
                let (late, now) = (self.watch.latest(&self.snapshot), self.clock.monotonic());
                let gap = self.pace.won(started.monotonic, now) + self.pace.room_for(late, now);
                let has_work = self.participants().any(|it| it.in_hand() > 0);
                if has_work || self.participants.is_empty() || gap.is_zero() {
                    return Next::GiveWay(self.within_lease(gap));
                }
                self.reads_until = now + gap;
                Next::Idle
            }
            Push::Conflict(obstacle) => {
                self.lost_races += 1;
                // The next fetch still looks for this commit, in case git misread the host's reply.
                self.unconfirmed.retain(|earlier| earlier.in_doubt);
                self.unconfirmed.push(built);
                let pushes = self.blocked.take().map_or(0, |(_, pushes)| pushes);
                self.blocked = Some((obstacle, pushes + 1));
                self.must_fetch = true;
                let wait = self.pace.lost(self.participants.is_empty(), build_time);
                match pushes {
                    0 => Next::GiveWay(self.within_lease(wait)),
                    _ => Next::Rest(self.within_lease(wait) + Duration::from_millis(100) * pushes),
                }
            }
            Push::Refused(reason) => {
                let next = self.refused(&built, &reason);
                self.unconfirmed.extend(built.in_doubt.then_some(built));
                next
            }
            Push::Unknown(fault) => {
                built.in_doubt |= fault.kind != GitErrorKind::Denied;
                for item in built.proposal.effects() {
                    if let Origin::Caller(id) = item.origin
                        && let Some(caller) = self.callers.get_mut(&id)
                    {
                        caller.was_in_doubt |= built.in_doubt;
                    }
                }
                // A rebuilt clone no longer holds the commit.
                self.push_again = built.in_doubt && fault.kind != GitErrorKind::Damaged;
                self.unconfirmed.extend(built.in_doubt.then_some(built));
                self.failed(&fault)
            }
        }
    }

    /// Reports the outcome of each operation in `built`. Returns the snapshot at that commit.
    pub(super) fn landed(&mut self, built: Built) -> Arc<Snapshot> {
        let Proposal {
            items,
            mut snapshot,
            built: at,
            is_partial,
            transitions,
            ..
        } = built.proposal;
        snapshot.revision = Some(built.revision);
        let snapshot = Arc::new(snapshot);
        // Announce before answering callers, because a caller's process may then exit.
        self.announce(&snapshot, &transitions);
        self.isolation.accepted(is_partial);
        self.lost_races = 0;
        self.recovered();
        self.participants()
            .for_each(|participant| participant.renewed(at));
        if items
            .iter()
            .any(|item| matches!(item.origin, Origin::Caller(_)))
        {
            // A caller that looks at the queue next must see its own write.
            self.published.send_replace(snapshot.clone());
        }
        items.iter().for_each(|item| self.settle(item, &snapshot));
        snapshot
    }

    /// Sends the commit's notices to the listener. `self.snapshot` must still be the commit's parent.
    fn announce(&self, landed: &Snapshot, transitions: &[Transition]) {
        if let Some(listener) = self.listener.get()
            && Kind::ALL.into_iter().any(|kind| listener.wants(kind))
        {
            let now = self.clock.calendar();
            listener.hear(&notices::of_commit(
                &self.snapshot,
                landed,
                transitions,
                now,
            ));
        }
    }

    pub(super) fn settle(&mut self, item: &Item, snapshot: &Arc<Snapshot>) {
        match (&item.origin, &item.decided) {
            (Origin::Caller(id), decided) => self.answer(*id, decided.clone().map_err(Error::from)),
            (Origin::CommitParticipant(participant), Ok(outcome)) => {
                tell(participant, item, Settled::Done(outcome, snapshot))
            }
            (Origin::CommitParticipant(participant), Err(refusal)) => {
                tell(participant, item, Settled::Refused(refusal))
            }
        }
    }

    fn answer(&mut self, id: u64, answer: Result<Outcome, Error>) {
        if let Some(caller) = self.callers.remove(&id) {
            let _ = caller.reply.send(answer);
        }
    }

    fn refused(&mut self, built: &Built, reason: &str) -> Next {
        let proposal = &built.proposal;
        let fault = GitError::new(
            GitErrorKind::Refused,
            format!("the remote refused the push: {reason}"),
        );
        self.watch.restart();
        self.must_fetch = true;
        if proposal.has_overflow {
            self.archive_from = self.clock.monotonic() + ARCHIVE_RETRY;
            return Next::Again;
        }
        let keys: Vec<_> = proposal.effects().map(Item::key).collect();
        match (self.isolation.refused(&keys), proposal.effects().next()) {
            (Finding::Everything, _) => return self.failed(&fault),
            (
                Finding::Culprit,
                Some(Item {
                    origin: Origin::Caller(id),
                    ..
                }),
            ) => {
                // An earlier push of this very commit may still be on its way.
                self.give_up(*id, &fault, built.in_doubt);
            }
            (
                Finding::Culprit,
                Some(
                    item @ Item {
                        origin: Origin::CommitParticipant(participant),
                        decided: Ok(outcome),
                        ..
                    },
                ),
            ) => {
                tell(participant, item, Settled::Barred(outcome, reason));
            }
            _ => {}
        }
        Next::Rest(if self.isolation.wants_probe() {
            self.pace.failed(self.lease())
        } else {
            Duration::ZERO
        })
    }

    pub(super) fn failed(&mut self, fault: &GitError) -> Next {
        self.watch.restart();
        self.must_fetch = true;
        for reply in self.refreshes.drain(..) {
            let _ = reply.send(Err(fault.clone().into()));
        }
        let patience = match fault.kind {
            GitErrorKind::Unreachable | GitErrorKind::Damaged => CALLER_PATIENCE,
            GitErrorKind::Throttled => THROTTLED_PATIENCE,
            _ => 0,
        };
        self.callers
            .values_mut()
            .for_each(|caller| caller.failures += 1);
        let spent: Vec<_> = self
            .callers
            .iter()
            .filter(|(_, caller)| caller.failures >= patience)
            .map(|(id, _)| *id)
            .collect();
        spent
            .into_iter()
            .for_each(|id| self.give_up(id, fault, false));
        if !self.participants.is_empty()
            && self
                .trouble
                .as_ref()
                .is_none_or(|last| last.kind != fault.kind)
        {
            tracing::warn!("{fault}; no task starts until that is over");
            self.trouble = Some(fault.clone());
        }
        self.participants()
            .for_each(|participant| participant.troubled(fault));
        Next::Rest(self.pace.failed(self.lease()))
    }

    /// Called when the branch no longer descends from the commit that we knew. A push that got no answer
    /// may have landed on the restored branch, where we can't look for it, so it isn't repeated.
    pub(super) fn give_up_doubtful(&mut self) {
        if self.snapshot.revision.is_none() {
            return;
        }
        let fault = GitError::new(
            GitErrorKind::Rewound,
            "the branch was rewound during the push",
        );
        let doubtful = self.callers.iter().filter(|(_, it)| it.was_in_doubt);
        for id in Vec::from_iter(doubtful.map(|(id, _)| *id)) {
            self.give_up(id, &fault, true);
        }
    }

    fn give_up(&mut self, id: u64, fault: &GitError, in_doubt: bool) {
        let error = if in_doubt || self.in_doubt().any(|item| item.key() == Key::Caller(id)) {
            Error::new(
                ErrorKind::Unconfirmed,
                format!(
                    "{fault}; the change may or may not have landed, so look before you repeat it"
                ),
            )
        } else {
            fault.clone().into()
        };
        self.answer(id, Err(error));
    }

    fn in_doubt(&self) -> impl Iterator<Item = &Item> {
        self.unconfirmed
            .iter()
            .filter(|built| built.in_doubt)
            .flat_map(|built| built.proposal.effects())
    }

    pub(super) fn recovered(&mut self) {
        if self.trouble.take().is_some() {
            tracing::info!("the remote is usable again");
        }
    }
}

fn tell(participant: &Weak<dyn CommitParticipant>, item: &Item, settled: Settled<'_>) {
    if let Some(participant) = participant.upgrade() {
        participant.settle(&item.operation, settled);
    }
}
