//! One run of a worker: the loop that starts attempts, manages the outbox, and decides when to exit.

mod review;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::outbox::{Adopted, Outbox};
use super::renewal::Renewal;
use super::roster::Roster;
use super::slot::{self, Halt};
use super::state::{SharedWorker, Started, WorkerAction};
use super::{Stop, Worker};
use crate::attempt::Executor;
use crate::format::finished::Finished;
use crate::format::ids::{Instance, Revision};
use crate::format::text;
use crate::queue::participant::CommitParticipant;
use crate::queue::{Error, ErrorKind, Queue};
use crate::rules::Operation;
use crate::rules::lifecycle::presence;
use crate::rules::policy::route::Health;
use crate::rules::report::drain::{self, DrainStatus};
use crate::rules::snapshot::Snapshot;

/// How often the loop runs its periodic checks.
const TICK: Duration = Duration::from_secs(1);
/// How long a draining worker waits, while the queue doesn't change, for an upstream task that no registered
/// agent can take or that is held with no lease. A worker for that task may be just starting.
const LINGER: Duration = Duration::from_secs(10);
/// How long a stopping worker keeps trying to deliver. After that the outbox holds the results.
const LAST_DELIVERY: Duration = Duration::from_secs(20);
const HURRIED_DELIVERY: Duration = Duration::from_secs(8);

pub(super) struct WorkerLoop {
    queue: Queue,
    shared: Arc<SharedWorker>,
    outbox: Arc<dyn Outbox>,
    actions: mpsc::UnboundedReceiver<WorkerAction>,
    signals: watch::Receiver<Stop>,
    grace: Duration,
    stop: Stop,
    /// When running attempts are cut short, once the worker is stopping.
    grace_ends: Option<Instant>,
    /// When a stopping worker exits, even with results undelivered.
    last_call: Option<Instant>,
    error: Option<Error>,
    /// The last tip seen, and since when.
    seen: (Option<Revision>, Instant),
    /// The tip at which problems were last looked for, and the earliest time to look again.
    reviewed: (Option<Revision>, Instant),
    logged: BTreeSet<(String, String)>,
    /// The last description of the worker's agents that was logged.
    announced: String,
    is_idle: bool,
}

impl WorkerLoop {
    pub(super) async fn begin(
        worker: Worker,
        roster: Roster,
        instance: Instance,
        outbox: Arc<dyn Outbox>,
    ) -> Self {
        let Worker {
            queue,
            slots,
            drain,
            timing,
            grace,
            secrets,
            terms,
            stop,
            ..
        } = worker;
        let (sender, actions) = mpsc::unbounded_channel();
        let clock = queue.clock().clone();
        let shared = Arc::new(SharedWorker {
            renewal: Renewal::new(&queue, instance.clone(), worker.timing.lease),
            instance,
            roster,
            terms,
            slots,
            timing,
            usual_push_interval: queue.usual_push_interval(),
            drain,
            first_secrets: secrets,
            clock,
            rates: Arc::default(),
            actions: sender,
            state: Default::default(),
        });
        let mut signals = stop.0.subscribe();
        signals.mark_changed();
        let now = Instant::now();
        let mut worker_loop = Self {
            queue,
            shared,
            outbox,
            actions,
            signals,
            grace,
            stop: Stop::No,
            grace_ends: None,
            last_call: None,
            error: None,
            seen: (None, now),
            reviewed: (None, now),
            logged: BTreeSet::new(),
            announced: String::new(),
            is_idle: false,
        };
        worker_loop.announce(&worker_loop.queue.snapshot());
        let adopted = worker_loop.adopt().await;
        worker_loop.shared.recover(adopted);
        worker_loop
    }

    pub(super) async fn work<E: Executor>(mut self, executor: Arc<E>) -> Result<(), Error> {
        self.queue
            .attach(Arc::downgrade(&self.shared) as std::sync::Weak<dyn CommitParticipant>);
        let mut attempts = JoinSet::new();
        // A final fetch, after any push in progress, to confirm that the worker can exit.
        let mut last_look = JoinSet::new();
        let mut terms = self.shared.terms.clone();
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.signals.changed() => {
                    let stop = *self.signals.borrow_and_update();
                    self.stop(stop);
                }
                Some(action) = self.actions.recv() => self.perform(action, &executor, &mut attempts).await,
                Some(_) = attempts.join_next() => {}
                Ok(()) = terms.changed() => {
                    self.reviewed.0 = None;
                    self.shared.forgive();
                    self.queue.wake();
                }
                Some(looked) = last_look.join_next() => {
                    let is_current = matches!(looked, Ok(Ok(_)));
                    if self.actions.is_empty() && self.may_leave() && (is_current || self.stop != Stop::No) {
                        break;
                    }
                }
                _ = tick.tick() => {
                    self.queue.check_alive()?;
                    // If another worker on this machine died, deliver its results. Its claims
                    // expire as usual.
                    self.adopt().await;
                    self.review();
                }
            }
            if self
                .grace_ends
                .take_if(|ends| *ends <= Instant::now())
                .is_some()
            {
                self.shared.halt_all(&Halt::GraceOver);
            }
            if !attempts.is_empty() || !self.actions.is_empty() {
                continue;
            }
            if self.stop != Stop::No {
                let patience = if self.stop == Stop::Release {
                    HURRIED_DELIVERY
                } else {
                    LAST_DELIVERY
                };
                if *self.last_call.get_or_insert(Instant::now() + patience) <= Instant::now() {
                    break;
                }
            }
            if last_look.is_empty() && self.may_leave() {
                let queue = self.queue.clone();
                last_look.spawn(async move { queue.refresh().await });
            }
        }
        self.end().await
    }

    fn stop(&mut self, stop: Stop) {
        if stop <= self.stop {
            return;
        }
        self.stop = stop;
        let running = self.shared.stop_claiming();
        self.queue.wake();
        if let undelivered @ 1.. = self.shared.undelivered() {
            tracing::info!(
                "stopping: {} not pushed yet, and safe in the outbox if that fails",
                text::count(undelivered, "outcome")
            );
        }
        if stop == Stop::Release {
            self.shared.halt_all(&Halt::Released);
            self.last_call = self
                .last_call
                .map(|call| call.min(Instant::now() + HURRIED_DELIVERY));
        } else if running > 0 {
            tracing::info!(
                "stopping: {} may run for up to {} more; signal again to release at once",
                text::count(running, "task"),
                text::span(self.grace)
            );
            self.grace_ends = Some(Instant::now() + self.grace);
        }
    }

    async fn perform<E: Executor>(
        &mut self,
        action: WorkerAction,
        executor: &Arc<E>,
        attempts: &mut JoinSet<()>,
    ) {
        match action {
            WorkerAction::Start(started) => {
                self.is_idle = false;
                attempts.spawn(attempt(
                    executor.clone(),
                    self.queue.clone(),
                    self.shared.clone(),
                    self.outbox.clone(),
                    started,
                ));
            }
            WorkerAction::Settled(finished, refusal) => {
                if self.keep(&finished, refusal.as_deref()).await {
                    self.outbox.remove(&finished.token).await;
                }
            }
            WorkerAction::Replace(refused, record) => {
                self.keep(&refused, Some("the remote refused it")).await;
                self.shared.deliver(record);
                self.queue.wake();
            }
            WorkerAction::Forget(instance) => self.outbox.forget(&instance).await,
            WorkerAction::Look => {}
            WorkerAction::GiveUp(error) => {
                self.error.get_or_insert(error);
                self.stop(Stop::Finish);
            }
        }
    }

    /// Copies a rejected result to `kept/`. Returns whether the result can be removed from the outbox.
    async fn keep(&self, finished: &Arc<Finished>, refusal: Option<&str>) -> bool {
        let Some(why) = refusal.filter(|_| finished.product().is_some()) else {
            return true;
        };
        let kept = self.outbox.keep(finished, why).await;
        match &kept {
            Ok(place) => tracing::warn!(
                "the result of {} was not accepted ({why}); it is kept in {place}",
                finished.id
            ),
            Err(error) => tracing::warn!(
                "the result of {} was not accepted ({why}); it stays in the outbox: {error}",
                finished.id
            ),
        }
        kept.is_ok()
    }

    /// Queues the results that dead instances left.
    async fn adopt(&self) -> Adopted {
        let mut adopted = self.outbox.adopt().await;
        for finished in adopted.results.drain(..) {
            tracing::info!("delivering the saved result of {}", finished.id);
            self.shared.deliver(Arc::new(finished));
            self.queue.wake();
        }
        adopted
    }

    fn may_leave(&mut self) -> bool {
        let snapshot = self.queue.snapshot();
        if self.seen.0 != snapshot.revision {
            self.seen = (snapshot.revision.clone(), Instant::now());
        }
        if !self.shared.is_clear(&snapshot) {
            return self.error.is_some() && self.shared.held(&snapshot).next().is_none();
        }
        if self.stop != Stop::No {
            return true;
        }
        if !self.shared.drain {
            if !std::mem::replace(&mut self.is_idle, true) && self.shared.has_room() {
                tracing::info!("waiting for tasks");
            }
            return false;
        }
        let health = self.shared.stranded().unwrap_or_default().0;
        match self.outlook(&snapshot, &health) {
            DrainStatus::Work => false,
            DrainStatus::Perhaps => self.seen.1.elapsed() >= LINGER,
            DrainStatus::Drained => true,
        }
    }

    fn outlook(&self, snapshot: &Snapshot, health: &Health) -> DrainStatus {
        let mut claimants = self.shared.claimants(snapshot);
        for claimant in &mut claimants {
            claimant.health = health.clone();
        }
        drain::outlook(snapshot, &claimants, self.queue.clock().calendar())
    }

    /// Corrects the registry if the last commit left one of the worker's agents busy or paused, and says there why
    /// the worker `gave_up`.
    async fn leave(&self, snapshot: &Snapshot, gave_up: Option<String>) {
        self.shared.stop_claiming();
        let claimants = self.shared.claimants(snapshot).into_iter();
        let agents = Vec::from_iter(claimants.map(|claimant| claimant.agent));
        if self.error.is_none()
            && (gave_up.is_some()
                || agents
                    .iter()
                    .any(|it| presence::is_misleading(snapshot, it)))
        {
            let left = self.queue.submit(Operation::Leave { agents, gave_up });
            let _ = tokio::time::timeout(HURRIED_DELIVERY, left).await;
        }
    }

    async fn end(mut self) -> Result<(), Error> {
        let snapshot = self.queue.snapshot();
        self.is_idle = true;
        self.log_problems(&snapshot);
        let (undelivered, held) = (
            self.shared.undelivered(),
            self.shared.held(&snapshot).count(),
        );
        let gave_up = self.shared.stranded().map(|(_, why)| why).filter(|_| {
            self.stop == Stop::No
                && self.outlook(&snapshot, &Health::default()) == DrainStatus::Work
        });
        if undelivered == 0 && held == 0 {
            self.outbox.retire().await;
            self.leave(&snapshot, gave_up.clone()).await;
        }
        if let Some(why) = gave_up {
            let message = format!("tasks are left, with no attempt spent: {why}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        if let Some(error) = self.error {
            return Err(error);
        }
        if undelivered > 0 {
            let message = format!(
                "{} could not be pushed; the next worker that starts with this state folder delivers them",
                text::count(undelivered, "saved outcome")
            );
            return Err(Error::new(ErrorKind::Remote, message));
        }
        tracing::info!(
            "{}",
            if self.stop == Stop::No {
                "drained: nothing is left that it could take"
            } else {
                "stopped"
            }
        );
        Ok(())
    }
}

async fn attempt<E: Executor>(
    executor: Arc<E>,
    queue: Queue,
    shared: Arc<SharedWorker>,
    outbox: Arc<dyn Outbox>,
    started: Started,
) {
    let (task, mut said) = (&started.task, String::new());
    if let Some(agent) = task
        .assigned_to
        .as_ref()
        .filter(|_| !shared.roster.is_alone())
    {
        said += &format!(" as {agent}");
    }
    if let Some(fallback) = task.claim.as_ref().and_then(|it| it.fallback.as_ref()) {
        said += &format!(" on the fallback {fallback}");
    }
    if !task.attempts.is_empty() {
        said += &format!(" (attempt {})", task.attempts.len() + 1);
    }
    tracing::info!("started {}{said}", task.id);
    // If a power cut erased this record, the attempt would be taken never to have started. That
    // matters only where it would refund money, or allow one run too many.
    let matters = started
        .snapshot
        .charge(&started.token, &task.file)
        .is_some()
        || task.spent_attempts() >= started.snapshot.max_retries(task);
    if let Err(error) = outbox.begin(&started.token, matters).await {
        let why = format!("the state folder can't be written: {error}");
        shared.pause(&why);
        started.stopper.stop(Halt::Lost(why));
    }
    let (token, stage) = (started.token.clone(), started.stage.clone());
    let blames_task = |reason: &str, trouble| shared.blames_task(&token, reason, trouble);
    let finished = slot::run(
        executor,
        queue.clone(),
        started,
        &shared.secrets(),
        blames_task,
    )
    .await;
    let finished = Arc::new(finished);
    let saved = outbox.save(&finished).await;
    // This result is still pushed from memory. Pause, because a crash would lose further results too.
    if let Err(error) = saved {
        shared.pause(&format!(
            "a result can't be saved in the state folder: {error}"
        ));
    }
    let told = std::mem::take(&mut stage.lock().once_saved);
    for tell in told {
        tell();
    }
    shared.finished(finished, &queue.snapshot());
    queue.wake();
}
