//! A worker's state: the attempts that it runs, and the results that it has yet to deliver.

mod participant;
mod pauses;
mod recovery;
mod reserve;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::{mpsc, watch};

use super::Terms;
use super::blame::Blame;
use super::brake::Brake;
use super::outbox::Adopted;
use super::renewal::{Assurance, Renewal};
use super::roster::Roster;
use super::slot::{Halt, Stopper};
use crate::attempt::Stage;
use crate::attempt::rates::Rates;
use crate::clock::Clock;
use crate::format::finished::{Finished, Verdict};
use crate::format::ids::{Instance, Token};
use crate::format::secrets::Secrets;
use crate::format::sync::lock;
use crate::format::task::Task;
use crate::format::usage::Usage;
use crate::queue::Error;
use crate::queue::participant::Contention;
use crate::queue::participant::Timing;
use crate::rules::lifecycle::leases;
use crate::rules::lifecycle::readiness::Claimant;
use crate::rules::policy::budget;
use crate::rules::policy::route::Part;
use crate::rules::snapshot::Snapshot;
use recovery::Recovery;
use reserve::Reserve;

/// What the worker state asks of the worker loop, which does the I/O.
pub(super) enum WorkerAction {
    Start(Started),
    /// Delivery of the result is over. If the queue rejected it, the text says why.
    Settled(Arc<Finished>, Option<String>),
    /// The host refuses the first record. Keep it locally, and deliver the second in its place.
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
    pub(super) stage: Stage,
    /// The executor and the service that run it.
    pub(super) parts: Vec<Part>,
    /// The task's first choice of service, if it was claimed for a fallback.
    pub(super) stands_in_for: Option<Part>,
}

pub(super) struct SharedWorker {
    pub(super) instance: Instance,
    pub(super) renewal: Renewal,
    pub(super) roster: Roster,
    pub(super) terms: watch::Receiver<Terms>,
    pub(super) slots: usize,
    pub(super) timing: Timing,
    pub(super) usual_push_interval: Duration,
    pub(super) drain: bool,
    pub(super) first_secrets: Secrets,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) rates: Arc<Rates>,
    pub(super) actions: mpsc::UnboundedSender<WorkerAction>,
    pub(super) state: Mutex<WorkerState>,
}

#[derive(Default)]
pub(super) struct WorkerState {
    /// Claims that have landed, to be started if they still stand on the tip.
    claimed: Vec<Started>,
    reserve: Reserve,
    /// While this holds, the reserved claims are certainly ours, so a task can start from them without a fetch.
    assurance: Option<Assurance>,
    running: BTreeMap<Token, Running>,
    delivering: IndexMap<Token, Arc<Finished>>,
    /// Results that the host refused, while they are being copied to `kept/`.
    replacing: BTreeSet<Token>,
    recovery: Recovery,
    /// Files that the host won't let us change, and until when to leave them alone.
    blocked_until: BTreeMap<String, Duration>,
    /// After the host refused a claim of several tasks: how many to claim at once.
    claim_limit: Option<usize>,
    /// For trouble with the state folder, which stops every executor.
    brake: Brake,
    blame: Blame,
    /// The types that the registry is known to list for each agent.
    registered: BTreeMap<String, Vec<String>>,
    is_stopping: bool,
    denials: u32,
}

/// A running attempt. It holds no snapshot, so that a long task doesn't keep an old one in memory.
struct Running {
    task: Arc<Task>,
    stopper: Stopper,
    stage: Stage,
    parts: Vec<Part>,
    since: Duration,
    /// The size of the attempt's last checkpoint that landed.
    checkpoint_bytes: usize,
}

impl SharedWorker {
    /// The worker's agents on this tip, under the operator's latest terms.
    pub(super) fn claimants(&self, snapshot: &Snapshot) -> Vec<Claimant> {
        self.roster.claimants(snapshot, &self.terms.borrow())
    }

    /// The unblocked tasks that one of the worker's agents could take.
    fn unblocked<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Task>> {
        let claimants = self.claimants(snapshot);
        let lanes = snapshot.lanes();
        lanes
            .filter(move |(lane, _)| claimants.iter().any(|claimant| claimant.serves(lane)))
            .flat_map(|(_, tasks)| tasks)
    }

    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = self.first_secrets.clone();
        secrets.extend(&self.terms.borrow().secrets);
        secrets
    }

    /// Moves an attempt from its slot to the results that wait for a commit.
    pub(super) fn finished(&self, finished: Arc<Finished>, snapshot: &Snapshot) {
        let (mut state, now) = (self.state(), self.clock.monotonic());
        if let Some(running) = state.running.remove(&finished.token) {
            match &finished.verdict {
                Verdict::Completed(_) => {
                    state.brake.succeeded();
                    state.blame.completed(&running.run());
                    state.reserve.timed(now.saturating_sub(running.since));
                }
                Verdict::Failed { .. } if running.stage.lock().is_refused => {}
                Verdict::Failed { error, .. } | Verdict::TimedOut { error } => {
                    state.blame.failed(&running.run(), error, now)
                }
                _ => {}
            }
        }
        let is_overdrawn = overdraft(snapshot, &finished) != Usage::default();
        state.delivering.insert(finished.token.clone(), finished);
        if is_overdrawn {
            state.drop_undercharged(snapshot);
        }
        if state.assurance.is_some_and(|it| it.holds(&*self.clock)) {
            self.fill_slots(&mut state);
        }
    }

    /// Starts reserved claims in the free slots. Those that can't start, because the worker is
    /// stopping or paused, become orphans, which the next commit releases.
    fn fill_slots(&self, state: &mut WorkerState) {
        let slots = self.open_slots(state);
        if slots == 0 {
            state.reserve.claims.clear();
        }
        while state.running.len() < slots
            && let Some(started) = state.reserve.claims.pop_front()
        {
            if !state.may_start(&started, self.clock.monotonic()) {
                continue;
            }
            let running = Running {
                parts: started.parts.clone(),
                task: started.task.clone(),
                stopper: started.stopper.clone(),
                stage: started.stage.clone(),
                since: self.clock.monotonic(),
                checkpoint_bytes: 0,
            };
            state.running.insert(started.token.clone(), running);
            let _ = self.actions.send(WorkerAction::Start(started));
        }
    }

    /// Queues a record that didn't come from a slot, such as one adopted from a dead instance.
    pub(super) fn deliver(&self, finished: Arc<Finished>) {
        let mut state = self.state();
        state.replacing.remove(&finished.token);
        state.delivering.insert(finished.token.clone(), finished);
    }

    pub(super) fn recover(&self, Adopted { dead, in_hand, .. }: Adopted) {
        self.state().recovery = Recovery { dead, in_hand };
    }

    pub(super) fn pause(&self, reason: &str) {
        self.state()
            .brake
            .pause(reason, None, self.clock.monotonic());
    }

    /// Returns how many attempts are running.
    pub(super) fn stop_claiming(&self) -> usize {
        let mut state = self.state();
        state.is_stopping = true;
        self.fill_slots(&mut state);
        state.running.len()
    }

    pub(super) fn halt_all(&self, halt: &Halt) {
        self.state()
            .running
            .values()
            .for_each(|running| running.stopper.stop(halt.clone()));
    }

    pub(super) fn undelivered(&self) -> usize {
        let state = self.state();
        state.delivering.len() + state.replacing.len()
    }

    /// Whether the worker could exit without abandoning anything that it can do on this tip.
    pub(super) fn is_clear(&self, snapshot: &Snapshot) -> bool {
        let state = self.state();
        let is_busy = !(state.claimed.is_empty()
            && state.reserve.claims.is_empty()
            && state.running.is_empty()
            && state.replacing.is_empty());
        let is_registered = |claimant: &Claimant| state.registered.contains_key(&claimant.agent);
        !is_busy
            && (state.is_stopping || self.claimants(snapshot).iter().all(is_registered))
            && state.deliverable(snapshot).next().is_none()
            && self.orphans(&state, snapshot).next().is_none()
            && (state.is_stopping || state.refunds(snapshot).is_empty())
    }

    pub(super) fn held<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Task>, &'a Token)> {
        let claims = self.renewal.claims(snapshot);
        claims.map(|(task, claim)| (task, &claim.token))
    }

    /// Our claims that we are neither running nor delivering.
    fn orphans<'a>(
        &self,
        state: &WorkerState,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Arc<Task>, &'a Token)> {
        self.held(snapshot).filter(|(task, token)| {
            // A copy of a running task's file carries its token too.
            let is_running = state
                .running
                .get(*token)
                .is_some_and(|running| running.task.file == task.file);
            let is_delivering = state
                .delivering
                .get(*token)
                .is_some_and(|finished| finished.file == task.file);
            !(is_running
                || is_delivering
                || state.reserve.holds(task, token)
                || state.replacing.contains(*token)
                || state.blocked_until.contains_key(&task.file))
        })
    }

    fn open_slots(&self, state: &WorkerState) -> usize {
        if state.is_stopping {
            0
        } else {
            state.brake.slots(self.slots, self.clock.monotonic())
        }
    }

    fn room(&self, state: &WorkerState) -> usize {
        self.open_slots(state)
            .saturating_sub(state.running.len() + state.reserve.claims.len())
            .min(state.claim_limit.unwrap_or(usize::MAX))
    }

    /// How many workers share the push rate, this one included, and the time between their pushes.
    fn rate(&self, snapshot: &Snapshot) -> (usize, Duration) {
        let interval = snapshot
            .settings()
            .push_interval
            .unwrap_or(self.usual_push_interval);
        let fleet = leases::fleet(snapshot);
        (
            fleet.len() + usize::from(!fleet.contains(&self.instance)),
            interval,
        )
    }

    /// Shrinks the reserve if it is over twice the size needed. Returns how many more tasks to claim ahead.
    fn trim_reserve(
        &self,
        state: &mut WorkerState,
        snapshot: &Snapshot,
        (fleet, interval): (usize, Duration),
        contention: Contention,
    ) -> usize {
        let now = self.clock.monotonic();
        let ages = state
            .running
            .values()
            .map(|running| now.saturating_sub(running.since));
        let age = ages.sum::<Duration>() / state.running.len().max(1) as u32;
        let is_sound = self.open_slots(state) == self.slots && state.claim_limit.is_none();
        let wanted = if is_sound {
            state
                .reserve
                .wanted(self.slots, interval * fleet as u32, contention, age)
        } else {
            0
        };
        if state.reserve.claims.len() > wanted * 2 {
            state.reserve.claims.truncate(wanted);
        }
        if wanted == 0 {
            return 0;
        }
        // The last tasks of a queue are shared out, not left in one worker's reserve.
        let ready = self.unblocked(snapshot).take((wanted + self.slots) * fleet);
        let share = (ready.count() + snapshot.assigned().count()).div_ceil(fleet);
        wanted
            .min(share.saturating_sub(self.slots))
            .saturating_sub(state.reserve.claims.len())
    }

    fn state(&self) -> MutexGuard<'_, WorkerState> {
        lock(&self.state)
    }
}

/// What an attempt used beyond its charge, as an estimate.
fn overdraft(snapshot: &Snapshot, finished: &Finished) -> Usage {
    let charge = snapshot.charge(&finished.token, &finished.file);
    charge.map_or_else(Usage::default, |(_, charge)| {
        let used = finished.usage.amount().in_units_of(charge.cap);
        used.less(&charge.cap.as_estimate()).as_estimate()
    })
}

impl WorkerState {
    /// Gives the reserve back if its charges have turned out too low to keep the day within its budget.
    fn drop_undercharged(&mut self, snapshot: &Snapshot) {
        let mut claims = self.reserve.claims.iter();
        let Some(charge) = claims.find_map(|it| snapshot.charge(&it.token, &it.task.file)) else {
            return;
        };
        let unpushed = self.delivering.values().map(|it| overdraft(snapshot, it));
        if budget::is_undercharged(snapshot, charge, &unpushed.sum()) {
            self.reserve.claims.clear();
        }
    }

    /// The reports still to be made for claims that a dead instance never started.
    fn refunds(&self, snapshot: &Snapshot) -> Vec<Arc<Finished>> {
        let mut refunds = self.recovery.unstarted(snapshot);
        refunds.retain(|it| !self.blocked_until.contains_key(&it.file));
        refunds
    }

    /// The results that can be pushed. If a task's file can't be parsed, its result waits for a repair.
    fn deliverable(&self, snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Finished>> {
        self.delivering.values().filter(|finished| {
            snapshot.flaw(&finished.file).is_none() && snapshot.settings().too_new.is_none()
        })
    }
}
