//! A worker's books: what it runs, what it has yet to deliver, and so what it asks of each commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::brake::Brake;
use super::slot::{Halt, Stopper};
use crate::clock::Clock;
use crate::executor::Blame;
use crate::model::finished::{Finished, Verdict};
use crate::model::ids::{Instance, Token};
use crate::model::record::{Claim, Ending, Usage};
use crate::model::secrets::Secrets;
use crate::model::task::Task;
use crate::model::{settings, text};
use crate::queue::Error;
use crate::queue::member::{Member, Settled, Timing};
use crate::rules::claim::{Request, Wanted};
use crate::rules::finish::{self, Standing};
use crate::rules::leases::{TakeOver, Watch};
use crate::rules::presence::Presence;
use crate::rules::readiness::Taker;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome};
use crate::store::{Fault, FaultKind};

/// How long a task is left alone after the host has refused a change to its file.
const SHUN: Duration = Duration::from_secs(600);
/// A draining worker that is turned down this often before any push has landed is set up wrongly.
const DENIALS: u32 = 3;

/// What the books ask of the worker's loop, which does the I/O.
pub(super) enum Chore {
    Start(Started),
    /// The result needs no more delivering. If the queue didn't take it, this says why.
    Settled(Arc<Finished>, Option<String>),
    /// The host won't take the result: keep it, then deliver the second record in its place.
    Replace(Arc<Finished>, Arc<Finished>),
    Forget(Instance),
    Look,
    GiveUp(Error),
}

#[derive(Clone)]
pub(super) struct Started {
    pub(super) token: Token,
    pub(super) task: Arc<Task>,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) stopper: Stopper,
}

pub(super) struct Crew {
    pub(super) instance: Instance,
    pub(super) taker: Taker,
    pub(super) slots: usize,
    pub(super) timing: Timing,
    pub(super) drain: bool,
    pub(super) secrets: Secrets,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) chores: mpsc::UnboundedSender<Chore>,
    pub(super) books: Mutex<Books>,
}

#[derive(Default)]
pub(super) struct Books {
    /// Claims that have landed, to be started if they still stand on the tip.
    claimed: Vec<Started>,
    running: BTreeMap<Token, Running>,
    delivering: IndexMap<Token, Arc<Finished>>,
    /// Results that the host refused, while they are being put somewhere safe.
    replacing: BTreeSet<Token>,
    /// Instances known to be dead, whose claims needn't wait for a lease.
    dead: BTreeSet<Instance>,
    /// Except these, whose results another worker on this machine may be delivering.
    in_hand: BTreeSet<Token>,
    /// Files that the host won't let us change, and until when to leave them alone.
    shunned: BTreeMap<String, Duration>,
    /// After the host refused a claim of several tasks: how many to claim at once.
    claim_limit: Option<usize>,
    brake: Brake,
    is_registered: bool,
    is_stopping: bool,
    renewed: Option<Duration>,
    denials: u32,
}

/// Holds no snapshot: a long task must not pin the queue as it was.
struct Running {
    task: Arc<Task>,
    stopper: Stopper,
}

impl Crew {
    /// Moves an attempt from its slot to the results that wait for a commit.
    pub(super) fn finished(&self, finished: Arc<Finished>, blame: Option<Blame>) {
        let (mut books, now) = (self.books(), self.clock.monotonic());
        match (&finished.verdict, blame) {
            (Verdict::Completed(_), _) => books.brake.succeeded(),
            (Verdict::Released { reason, .. }, Some(Blame::Worker(wait))) => {
                books.brake.pause(reason, wait, now)
            }
            (Verdict::Failed { error, .. } | Verdict::TimedOut { error }, _) => {
                books.brake.failed(&finished.file, error, now)
            }
            (Verdict::Released { .. }, _) => {}
        }
        books.running.remove(&finished.token);
        books.delivering.insert(finished.token.clone(), finished);
    }

    /// Queues a record that no slot of ours produced just now.
    pub(super) fn deliver(&self, finished: Arc<Finished>) {
        let mut books = self.books();
        books.replacing.remove(&finished.token);
        books.delivering.insert(finished.token.clone(), finished);
    }

    pub(super) fn recover(&self, dead: Vec<Instance>, in_hand: BTreeSet<Token>) {
        let mut books = self.books();
        books.dead.extend(dead);
        books.in_hand = in_hand;
    }

    pub(super) fn pause(&self, reason: &str) {
        self.books()
            .brake
            .pause(reason, None, self.clock.monotonic());
    }

    /// Returns how many attempts are running.
    pub(super) fn stop_claiming(&self) -> usize {
        let mut books = self.books();
        books.is_stopping = true;
        books.running.len()
    }

    pub(super) fn halt_all(&self, halt: &Halt) {
        self.books()
            .running
            .values()
            .for_each(|running| running.stopper.stop(halt.clone()));
    }

    pub(super) fn undelivered(&self) -> usize {
        let books = self.books();
        books.delivering.len() + books.replacing.len()
    }

    /// Whether leaving now would abandon nothing that could be done on this tip.
    pub(super) fn is_clear(&self, snapshot: &Snapshot) -> bool {
        let books = self.books();
        let is_busy =
            !(books.claimed.is_empty() && books.running.is_empty() && books.replacing.is_empty());
        !is_busy
            && (books.is_registered || books.is_stopping)
            && books.deliverable(snapshot).next().is_none()
            && self.orphans(&books, snapshot).next().is_none()
    }

    pub(super) fn held<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Task>, &'a Token)> {
        snapshot.assigned().filter_map(|task| {
            task.claim
                .as_ref()
                .filter(|claim| claim.instance == self.instance)
                .map(|claim| (task, &claim.token))
        })
    }

    /// Our claims that we are neither running nor delivering.
    fn orphans<'a>(
        &self,
        books: &Books,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Task>, &'a Token)> {
        self.held(snapshot).filter(|(task, token)| {
            // A copy of a running task's file carries its token too.
            let is_running = books
                .running
                .get(*token)
                .is_some_and(|running| running.task.file == task.file);
            let is_delivering = books
                .delivering
                .get(*token)
                .is_some_and(|finished| finished.file == task.file);
            !(is_running
                || is_delivering
                || books.replacing.contains(*token)
                || books.shunned.contains_key(&task.file))
        })
    }

    fn room(&self, books: &Books) -> usize {
        let slots = if books.is_stopping {
            0
        } else {
            books.brake.slots(self.slots, self.clock.monotonic())
        };
        slots
            .saturating_sub(books.running.len())
            .min(books.claim_limit.unwrap_or(usize::MAX))
    }

    /// How long until we have been silent for a third of the lease while holding a task.
    fn until_renewal(&self, books: &Books, snapshot: &Snapshot) -> Option<Duration> {
        self.held(snapshot).next()?;
        Some((books.renewed? + self.timing.lease / 3).saturating_sub(self.clock.monotonic()))
    }

    fn settle_finish(&self, books: &mut Books, finished: &Arc<Finished>, settled: &Settled<'_>) {
        if !books
            .delivering
            .get(&finished.token)
            .is_some_and(|ours| Arc::ptr_eq(ours, finished))
        {
            if let Settled::Barred(outcome, reason) = settled {
                self.shun(books, outcome, reason);
            }
            return;
        }
        books.delivering.shift_remove(&finished.token);
        const UNSPEAKABLE: &str =
            "the remote refused this attempt's record; the worker's log has the reason";
        let chore = match settled {
            Settled::Done(outcome, _) => Chore::Settled(finished.clone(), outcome.rejected.clone()),
            Settled::Refused(refusal) => Chore::Settled(finished.clone(), Some(refusal.0.clone())),
            Settled::Barred(outcome, reason) => {
                let reason = self.secrets.scrub(reason);
                tracing::warn!("the remote refused what {} produced: {reason}", finished.id);
                // The host's reason may quote the very text that it objects to.
                let error = match &finished.verdict {
                    Verdict::Completed(_) => {
                        Some(format!("the remote refused the result: {reason}"))
                    }
                    Verdict::Failed { error, .. } | Verdict::TimedOut { error }
                        if error != UNSPEAKABLE =>
                    {
                        Some(UNSPEAKABLE.to_owned())
                    }
                    _ => None,
                };
                match error {
                    Some(error) => {
                        books.replacing.insert(finished.token.clone());
                        Chore::Replace(finished.clone(), Arc::new(finished.failed_for_good(error)))
                    }
                    None => {
                        self.shun(books, outcome, &reason);
                        Chore::Settled(finished.clone(), Some(reason))
                    }
                }
            }
        };
        let _ = self.chores.send(chore);
    }

    fn shun(&self, books: &mut Books, outcome: &Outcome, reason: &str) {
        if let [task] = outcome.tasks.as_slice() {
            tracing::warn!(
                "the remote refuses changes to {}, so it is left alone for {}: {reason}",
                task.file,
                text::span(SHUN)
            );
            books
                .shunned
                .insert(task.file.clone(), self.clock.monotonic() + SHUN);
        } else {
            books.claim_limit = Some((outcome.tasks.len() / 2).max(1));
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Books {
    /// A result whose file is unreadable waits for the person who broke it.
    fn deliverable(&self, snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Finished>> {
        self.delivering.values().filter(|finished| {
            snapshot.flaw(&finished.file).is_none() && snapshot.settings().too_new.is_none()
        })
    }
}

impl Member for Crew {
    fn instance(&self) -> &Instance {
        &self.instance
    }

    fn timing(&self) -> Timing {
        self.timing
    }

    fn propose(&self, snapshot: &Snapshot, watch: &Watch) -> Vec<Operation> {
        let (mut books, now, agent) = (self.books(), self.clock.monotonic(), &self.taker.agent);
        books.shunned.retain(|_, until| *until > now);
        let mut operations: Vec<_> = books
            .deliverable(snapshot)
            .cloned()
            .map(Operation::Finish)
            .collect();
        operations.extend(self.orphans(&books, snapshot).map(|(task, token)| {
            let verdict = Verdict::Released {
                reason: "its worker isn't running it".to_owned(),
                interrupted: false,
            };
            let (file, id, spec) = (task.file.clone(), task.id.clone(), task.spec.clone());
            Operation::Finish(Arc::new(Finished {
                token: token.clone(),
                file,
                id,
                agent: agent.clone(),
                spec,
                usage: Usage::default(),
                verdict,
            }))
        }));
        if !books.is_stopping {
            let owner = |task: &Task| task.claim.as_ref().map(|claim| claim.instance.clone());
            let is_recoverable = |claim: &Claim| {
                books.dead.contains(&claim.instance) && !books.in_hand.contains(&claim.token)
            };
            let of_dead = snapshot
                .assigned()
                .filter(|task| task.claim.as_ref().is_some_and(is_recoverable));
            let overdue = watch
                .overdue(snapshot)
                .filter(|task| owner(task).as_ref() != Some(&self.instance));
            let abandoned = of_dead
                .map(|task| (task, Ending::Interrupted))
                .chain(overdue.map(|task| (task, Ending::Expired)));
            let abandoned = abandoned.filter(|(task, _)| !books.shunned.contains_key(&task.file));
            operations.extend(abandoned.map(|(task, ending)| {
                Operation::TakeOver(TakeOver {
                    task: task.clone(),
                    ending,
                    by: agent.clone(),
                })
            }));
            if !books.is_registered {
                operations.push(Operation::Register {
                    agent: agent.clone(),
                    capabilities: self.taker.capabilities.clone(),
                });
            }
        }
        if let count @ 1.. = self.room(&books) {
            let except = books
                .running
                .values()
                .map(|running| &running.task.file)
                .chain(books.shunned.keys())
                .cloned()
                .collect();
            let (taker, instance) = (self.taker.clone(), self.instance.clone());
            operations.push(Operation::Claim(Request {
                taker,
                instance,
                lease: Some(self.timing.lease),
                wanted: Wanted::Next { count, except },
            }));
        }
        if self.until_renewal(&books, snapshot) == Some(Duration::ZERO) {
            operations.push(Operation::Renew {
                agent: agent.clone(),
            });
        }
        operations.push(Operation::Presence(Presence {
            agent: agent.clone(),
            paused: books.brake.reason(now).map(str::to_owned),
        }));
        operations
    }

    fn settle(&self, operation: &Operation, settled: Settled<'_>) {
        let mut books = self.books();
        match (operation, &settled) {
            (Operation::Finish(finished), _) => self.settle_finish(&mut books, finished, &settled),
            (Operation::Register { .. }, _) => {
                books.is_registered = true;
                let _ = self.chores.send(Chore::Look);
            }
            (Operation::Claim(_), Settled::Done(outcome, snapshot)) => {
                books.claim_limit = books
                    .claim_limit
                    .map(|limit| limit * 2)
                    .filter(|limit| *limit < self.slots);
                for (task, claim) in outcome
                    .tasks
                    .iter()
                    .filter_map(|task| Some((task, task.claim.as_ref()?)))
                {
                    books.claimed.push(Started {
                        token: claim.token.clone(),
                        task: task.clone(),
                        snapshot: Arc::clone(snapshot),
                        stopper: Stopper::default(),
                    });
                }
            }
            (Operation::TakeOver(_), Settled::Done(outcome, _)) => {
                for task in &outcome.tasks {
                    tracing::warn!(
                        "took {} over: {}",
                        task.id,
                        task.last_error().unwrap_or_default()
                    );
                }
            }
            (Operation::Claim(_) | Operation::TakeOver(_), Settled::Barred(outcome, reason)) => {
                self.shun(&mut books, outcome, reason)
            }
            _ => {}
        }
    }

    fn renewed(&self, built: Duration) {
        self.books().renewed = Some(built);
    }

    fn observe(&self, snapshot: &Arc<Snapshot>) {
        let mut books = self.books();
        let standing =
            |task: &Task, token| finish::standing(snapshot, &task.file, token, &task.spec);
        for (token, running) in &books.running {
            match standing(&running.task, token) {
                Standing::Lost(why) => running.stopper.stop(Halt::Lost(why)),
                Standing::Recorded(ending) => running
                    .stopper
                    .stop(Halt::Lost(format!("someone recorded it as {ending}"))),
                Standing::Holds(_) | Standing::Late(_) | Standing::Unknown => {}
            }
        }
        // A claim that isn't started is an orphan, and the next commit gives it back.
        let may_start = !books.is_stopping && books.brake.reason(self.clock.monotonic()).is_none();
        for started in std::mem::take(&mut books.claimed) {
            if may_start
                && matches!(
                    finish::standing(
                        snapshot,
                        &started.task.file,
                        &started.token,
                        &started.task.spec
                    ),
                    Standing::Holds(_)
                )
            {
                books.running.insert(
                    started.token.clone(),
                    Running {
                        task: started.task.clone(),
                        stopper: started.stopper.clone(),
                    },
                );
                let _ = self.chores.send(Chore::Start(started));
            }
        }
        let holds_nothing = |dead: &Instance| {
            snapshot.assigned().all(|task| {
                task.claim
                    .as_ref()
                    .is_none_or(|claim| claim.instance != *dead)
            })
        };
        for dead in books.dead.extract_if(.., holds_nothing) {
            let _ = self.chores.send(Chore::Forget(dead));
        }
        let too_new = snapshot
            .settings()
            .too_new
            .map(|version| Chore::GiveUp(Error::invalid(settings::too_new(version))));
        let _ = self.chores.send(too_new.unwrap_or(Chore::Look));
    }

    fn troubled(&self, fault: &Fault) {
        let mut books = self.books();
        if self.drain
            && books.renewed.is_none()
            && matches!(fault.kind, FaultKind::Denied | FaultKind::Refused)
        {
            books.denials += 1;
            if books.denials == DENIALS {
                let _ = self.chores.send(Chore::GiveUp(fault.clone().into()));
            }
        }
    }

    fn next_due(&self, snapshot: &Snapshot, now: Timestamp) -> Option<Duration> {
        let books = self.books();
        let timed = (self.room(&books) > 0).then(|| {
            let tasks = snapshot
                .lanes()
                .filter(|(lane, _)| self.taker.serves(lane))
                .flat_map(|(_, tasks)| tasks);
            let next = tasks
                .filter_map(|task| task.not_before.max(task.retry_time()))
                .filter(|time| *time > now)
                .min()?;
            Some(now.duration_until(next).unsigned_abs())
        });
        [
            self.until_renewal(&books, snapshot),
            books.brake.remaining(self.clock.monotonic()),
            timed.flatten(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration> {
        self.until_renewal(&self.books(), snapshot)
    }

    fn has_room(&self) -> bool {
        self.room(&self.books()) > 0
    }
}
