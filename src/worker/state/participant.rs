//! What a worker proposes for each commit, and how it handles the outcomes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Running, SharedWorker, Started, WorkerAction, WorkerState};
use crate::attempt::Stage;
use crate::clock::Moment;
use crate::format::finished::{Finished, Verdict};
use crate::format::ids::{Instance, Token};
use crate::format::record::Ending;
use crate::format::task::Task;
use crate::format::{settings, text};
use crate::queue::Error;
use crate::queue::participant::{CommitParticipant, Contention, Settled, Timing};
use crate::rules::features::agenda;
use crate::rules::features::roles::sharing::Shared;
use crate::rules::lifecycle::finish::{self, Standing};
use crate::rules::lifecycle::leases::{TakeOver, Watch};
use crate::rules::lifecycle::presence::Presence;
use crate::rules::lifecycle::progress::Progress;
use crate::rules::policy::route::Health;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Operation, Outcome};
use crate::store::{GitError, GitErrorKind};
use crate::worker::renewal::Assurance;
use crate::worker::slot::{Halt, Stopper};
use crate::worker::{DENIALS, renewal};

/// How long a task is left alone after the host has refused a change to its file.
const BLOCKED_FOR: Duration = Duration::from_secs(600);
/// Other workers are taken to have seen a push after two polls and this long.
const SLOW_FETCH: Duration = Duration::from_secs(2);

impl CommitParticipant for SharedWorker {
    fn instance(&self) -> &Instance {
        &self.instance
    }

    fn timing(&self) -> Timing {
        self.timing
    }

    fn propose(
        &self,
        snapshot: &Snapshot,
        watch: &Watch,
        contention: Contention,
    ) -> Vec<Operation> {
        let (mut state, now) = (self.state(), self.clock.monotonic());
        let (mut claimants, agent) = (self.claimants(snapshot), &self.roster.speaker().to_owned());
        let health = state.health(now);
        for claimant in &mut claimants {
            claimant.health = health.clone();
        }
        state.blocked_until.retain(|_, until| *until > now);
        let (fleet, interval) = self.rate(snapshot);
        // Work that has started comes first when money is short.
        let is_short = state
            .running
            .values()
            .any(|it| it.stage.lock().purse.is_short);
        if is_short {
            state.reserve.claims.clear();
        }
        let ahead = self.trim_reserve(&mut state, snapshot, (fleet, interval), contention);
        let mut operations: Vec<_> = state
            .deliverable(snapshot)
            .cloned()
            .map(Operation::Finish)
            .collect();
        let orphans = self.orphans(&state, snapshot);
        operations.extend(orphans.map(|(task, token)| Operation::Finish(unstarted(task, token))));
        let urgent = |it: &Running| it.stage.lock().purse.urgent(snapshot, &it.task);
        operations.extend(
            state
                .running
                .values()
                .filter_map(urgent)
                .map(Operation::Fund),
        );
        if !state.is_stopping {
            operations.extend(state.refunds(snapshot).into_iter().map(Operation::Finish));
            let owner = |task: &Task| task.claim.as_ref().map(|claim| claim.instance.clone());
            let of_dead = state.recovery.interrupted(snapshot);
            let overdue = watch
                .overdue(snapshot)
                .filter(|task| owner(task).as_ref() != Some(&self.instance));
            let abandoned = of_dead
                .map(|task| (task, Ending::Interrupted))
                .chain(overdue.map(|task| (task, Ending::Expired)));
            let abandoned =
                abandoned.filter(|(task, _)| !state.blocked_until.contains_key(&task.file));
            operations.extend(abandoned.map(|(task, ending)| {
                Operation::TakeOver(TakeOver {
                    task: task.clone(),
                    ending,
                    by: agent.clone(),
                    as_of: None,
                })
            }));
            operations.push(Operation::Advance { by: agent.clone() });
            for claimant in &claimants {
                let capabilities = claimant.types();
                if state.registered.get(&claimant.agent) != Some(&capabilities) {
                    operations.push(Operation::Register {
                        agent: claimant.agent.clone(),
                        capabilities,
                    });
                }
            }
        }
        let count = self.room(&state);
        if count + ahead > 0 && !is_short {
            let except = state
                .running
                .values()
                .map(|running| &running.task.file)
                .chain(state.blocked_until.keys())
                .chain(state.blame.aside(now))
                .cloned()
                .collect();
            let shared = Shared {
                claimants: claimants.clone(),
                instance: self.instance.clone(),
                lease: self.renewal.fitting_lease(snapshot),
                count,
                ahead,
                except,
            };
            operations.push(shared.into_operation());
        }
        for running in state.running.values() {
            let mut staged = running.stage.lock();
            let is_new = |progress: Progress| progress.new_bytes(snapshot) > 0;
            if std::mem::take(&mut staged.is_urgent)
                && staged.progress(&running.task).is_some_and(is_new)
            {
                self.renewal.hurry();
            }
        }
        let renewals = self.renewal.operations(snapshot, agent, renewal::ALL);
        let is_due = renewals
            .iter()
            .any(|it| matches!(it, Operation::Renew { .. }));
        operations.extend(renewals);
        let mut is_left_out = false;
        for running in state.running.values() {
            let Some(mut progress) = running.stage.lock().progress(&running.task) else {
                continue;
            };
            if !is_due && progress.can_wait(snapshot, running.checkpoint_bytes) {
                (progress.checkpoint, is_left_out) = (None, true);
            }
            operations.push(Operation::Progress(progress));
        }
        self.renewal.leave_out(is_left_out);
        operations.extend(claimants.into_iter().map(|claimant| {
            Operation::Presence(Presence {
                paused: state
                    .pause_reason(snapshot, &claimant, now)
                    .map(str::to_owned),
                agent: claimant.agent,
            })
        }));
        operations
    }

    fn settle(&self, operation: &Operation, settled: Settled<'_>) {
        let mut state = self.state();
        match (operation, &settled) {
            (Operation::Finish(finished), _) => self.settle_finish(&mut state, finished, &settled),
            (
                Operation::Register {
                    agent,
                    capabilities,
                },
                _,
            ) => {
                state.registered.insert(agent.clone(), capabilities.clone());
                let _ = self.actions.send(WorkerAction::Look);
            }
            (Operation::Claim(_) | Operation::Share(_), Settled::Done(outcome, snapshot)) => {
                state.claim_limit = state
                    .claim_limit
                    .map(|limit| limit * 2)
                    .filter(|limit| *limit < self.slots);
                for (task, claim) in outcome
                    .tasks
                    .iter()
                    .filter_map(|task| Some((task, task.claim.as_ref()?)))
                {
                    state
                        .claimed
                        .push(self.started(snapshot, task, &claim.token));
                }
            }
            (Operation::Progress(progress), Settled::Done(..)) => {
                let running = state.running.get_mut(&progress.token);
                if let Some((running, checkpoint)) = running.zip(progress.checkpoint.as_ref()) {
                    running.checkpoint_bytes = checkpoint.bytes();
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
            (
                Operation::Claim(_) | Operation::Share(_) | Operation::TakeOver(_),
                Settled::Barred(outcome, reason),
            ) => self.block(&mut state, outcome, reason),
            _ => {}
        }
    }

    fn renewed(&self, built: Moment) {
        self.renewal.landed(built);
    }

    fn observe(&self, snapshot: &Arc<Snapshot>, asked: Moment) {
        self.rates
            .observe(snapshot, &self.instance, self.timing.poll * 2 + SLOW_FETCH);
        let mut state = self.state();
        let standing = |task: &Task, token: &Token| {
            finish::standing(snapshot, &task.file, &task.id, token, &task.spec)
        };
        for (token, running) in &state.running {
            match standing(&running.task, token) {
                Standing::Lost(why) => running.stopper.stop(Halt::Lost(why)),
                Standing::Recorded(ending) => running
                    .stopper
                    .stop(Halt::Lost(format!("someone recorded it as {ending}"))),
                Standing::Holds(_) | Standing::Late(_) | Standing::Unknown => {}
            }
        }
        let claimed = std::mem::take(&mut state.claimed);
        state.reserve.add(claimed);
        let WorkerState {
            reserve,
            delivering,
            ..
        } = &mut *state;
        reserve.claims.retain(|Started { task, token, .. }| {
            let stands = matches!(standing(task, token), Standing::Holds(_));
            // Only this worker knows that the task never started, so it must report that to get the refund.
            if !stands && snapshot.charge(token, &task.file).is_some() {
                delivering.insert(token.clone(), unstarted(task, token));
            }
            stands && !snapshot.settings().is_paused(task.group.as_deref())
        });
        state.drop_undercharged(snapshot);
        state.assurance = self.renewal.assurance(snapshot);
        // This look vouches for the claims too, unless the machine has slept or stalled since it was taken.
        let mut assurances = state
            .assurance
            .into_iter()
            .flat_map(|it| [it, Assurance { since: asked, ..it }]);
        if assurances.any(|it| it.holds(&*self.clock)) || self.open_slots(&state) == 0 {
            self.fill_slots(&mut state);
        }
        for dead in state.recovery.cleared(snapshot) {
            let _ = self.actions.send(WorkerAction::Forget(dead));
        }
        let too_new = snapshot
            .settings()
            .too_new
            .map(|version| WorkerAction::GiveUp(Error::invalid(settings::too_new(version))));
        let _ = self.actions.send(too_new.unwrap_or(WorkerAction::Look));
    }

    fn troubled(&self, fault: &GitError) {
        let mut state = self.state();
        // Throttling leaves the reserve usable: its purpose is to keep the slots busy while pushes wait.
        if fault.kind != GitErrorKind::Throttled {
            state.assurance = None;
        }
        // The registration may be among the lost commits, and an unknown agent gets no mail.
        if fault.kind == GitErrorKind::Rewound {
            state.registered.clear();
        }
        if self.drain && !self.renewal.has_landed() && fault.kind.is_denial() {
            state.denials += 1;
            if state.denials == DENIALS {
                let _ = self
                    .actions
                    .send(WorkerAction::GiveUp(fault.clone().into()));
            }
        }
    }

    fn next_due(&self, snapshot: &Snapshot, now: Timestamp) -> Option<Duration> {
        let state = self.state();
        let timed = (self.room(&state) > 0).then(|| {
            let next = self
                .unblocked(snapshot)
                .filter_map(|task| task.not_before.max(task.retry_time()))
                .filter(|time| *time > now)
                .min()?;
            Some(now.duration_until(next).unsigned_abs())
        });
        let due = agenda::next(snapshot, now).filter(|_| !state.is_stopping);
        [
            due.map(|due| now.duration_until(due).unsigned_abs()),
            self.renewal_due(snapshot),
            state.brake.remaining(self.clock.monotonic()),
            state.blame.remaining(self.clock.monotonic()),
            timed.flatten(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn renewal_due(&self, snapshot: &Snapshot) -> Option<Duration> {
        self.renewal.due(snapshot, renewal::ALL)
    }

    fn in_hand(&self) -> usize {
        let state = self.state();
        state.running.len() + state.reserve.claims.len()
    }

    fn is_leaving(&self) -> bool {
        let state = self.state();
        state.is_stopping && state.running.is_empty()
    }

    fn has_reserve(&self) -> bool {
        !self.state().reserve.claims.is_empty()
    }

    fn has_room(&self) -> bool {
        self.room(&self.state()) > 0
    }
}

impl SharedWorker {
    fn started(&self, snapshot: &Arc<Snapshot>, task: &Arc<Task>, token: &Token) -> Started {
        let grant = self.terms.borrow().grant.clone();
        let route = grant.claimed_route(snapshot, task);
        let first_choice = |_| {
            let agent = task.assigned_to.as_deref()?;
            let route = grant.route(snapshot, agent, task, &Health::default());
            Some(route.ok()?.service?.part())
        };
        let stage = Stage::default();
        stage.lock().rates = Some(self.rates.clone());
        Started {
            token: token.clone(),
            task: task.clone(),
            snapshot: snapshot.clone(),
            stopper: Stopper::default(),
            stage,
            parts: route.parts(),
            stands_in_for: route.fallback.and_then(first_choice),
        }
    }

    fn settle_finish(
        &self,
        state: &mut WorkerState,
        finished: &Arc<Finished>,
        settled: &Settled<'_>,
    ) {
        if !state
            .delivering
            .get(&finished.token)
            .is_some_and(|ours| Arc::ptr_eq(ours, finished))
        {
            if let Settled::Barred(outcome, reason) = settled {
                self.block(state, outcome, reason);
            }
            return;
        }
        state.delivering.shift_remove(&finished.token);
        const UNSPEAKABLE: &str =
            "the remote refused this attempt's record; the worker's log has the reason";
        let action = match settled {
            Settled::Done(outcome, _) => {
                WorkerAction::Settled(finished.clone(), outcome.rejected.clone())
            }
            Settled::Refused(refusal) => {
                WorkerAction::Settled(finished.clone(), Some(refusal.message.clone()))
            }
            Settled::Barred(_, reason) if finished.checkpoint.is_some() => {
                tracing::warn!(
                    "the remote refused the checkpoint or transcript of {}: {reason}",
                    finished.id
                );
                state.delivering.insert(
                    finished.token.clone(),
                    Arc::new(finished.without_checkpoint()),
                );
                WorkerAction::Look
            }
            Settled::Barred(outcome, reason) => {
                let reason = self.secrets().scrub(reason);
                tracing::warn!("the remote refused what {} produced: {reason}", finished.id);
                // The host's reason may quote the text that it refused, so a second
                // refusal gets a fixed error.
                let error = match &finished.verdict {
                    Verdict::Completed(_) => {
                        Some(format!("the remote refused the result: {reason}"))
                    }
                    Verdict::Failed { error, .. }
                    | Verdict::TimedOut { error }
                    | Verdict::Interrupted { error }
                        if error != UNSPEAKABLE =>
                    {
                        Some(UNSPEAKABLE.to_owned())
                    }
                    Verdict::Waiting { .. } => Some(UNSPEAKABLE.to_owned()),
                    _ if !finished.acts.is_empty() => Some(UNSPEAKABLE.to_owned()),
                    _ => None,
                };
                match error {
                    Some(error) => {
                        state.replacing.insert(finished.token.clone());
                        WorkerAction::Replace(
                            finished.clone(),
                            Arc::new(finished.failed_for_good(error)),
                        )
                    }
                    None => {
                        self.block(state, outcome, &reason);
                        WorkerAction::Settled(finished.clone(), Some(reason))
                    }
                }
            }
        };
        let _ = self.actions.send(action);
    }

    fn block(&self, state: &mut WorkerState, outcome: &Outcome, reason: &str) {
        if let [task] = outcome.tasks.as_slice() {
            tracing::warn!(
                "the remote refuses changes to {}, so it is left alone for {}: {reason}",
                task.file,
                text::span(BLOCKED_FOR)
            );
            state
                .blocked_until
                .insert(task.file.clone(), self.clock.monotonic() + BLOCKED_FOR);
        } else {
            state.claim_limit = Some((outcome.tasks.len() / 2).max(1));
        }
    }
}

/// Gives back a claim that no slot is running.
pub(super) fn unstarted(task: &Task, token: &Token) -> Arc<Finished> {
    let agent = task.assigned_to.as_deref().unwrap_or_default();
    let verdict = Verdict::Released {
        reason: "its worker isn't running it".to_owned(),
        interrupted: false,
    };
    Arc::new(Finished::new(token.clone(), task, agent, verdict))
}
