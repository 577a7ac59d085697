//! Runs one attempt in one slot, and turns however it ends into a record.

use std::mem::take;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::blame::STRIKES;
use super::state::Started;
use crate::attempt::{Attempt, Disposition, Executor, Failure, Stage, Trouble, each};
use crate::contain;
use crate::format::builtin::Builtin;
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::format::{checkpoint, limits, text};
use crate::queue::Queue;
use crate::rules::lifecycle::finish;
use crate::rules::policy::gate;
use crate::rules::snapshot::Snapshot;

/// How long an executor has to wind down once it is told to stop.
const WIND_DOWN: Duration = Duration::from_secs(2);
/// The longest wind-down that an executor can ask for, unless it is being stopped by its timeout.
const HURRIED_WIND_DOWN: Duration = Duration::from_secs(10);

/// Why an attempt is being stopped.
#[derive(Clone, Debug)]
pub(super) enum Halt {
    TimedOut(Duration),
    /// The attempt's claim was lost, for this reason.
    Lost(String),
    /// The operator asked for the tasks to be given back.
    Released,
    /// The worker is stopping and can't wait any longer.
    GraceOver,
}

/// Stops one attempt. The first reason given is the one that counts.
#[derive(Clone, Default)]
pub(super) struct Stopper {
    cancel: CancellationToken,
    halt: Arc<OnceLock<Halt>>,
}

impl Stopper {
    pub(super) fn stop(&self, halt: Halt) {
        let _ = self.halt.set(halt);
        self.cancel.cancel();
    }
}

/// Returns the attempt's record. `blames_task` is asked about trouble that seems to be the worker's.
pub(super) async fn run<E: Executor>(
    executor: Arc<E>,
    queue: Queue,
    started: Started,
    secrets: &Secrets,
    blames_task: impl FnOnce(&str, Trouble) -> bool,
) -> Finished {
    let Started {
        token,
        task,
        snapshot,
        stopper,
        stage,
        ..
    } = started;
    let (timeout, began) = (snapshot.timeout(&task), queue.clock().monotonic());
    let attempt = Arc::new(Attempt::new(
        queue.clone(),
        with_latest_roles(snapshot, &queue.snapshot(), &task),
        task.clone(),
        stopper.cancel.clone(),
        secrets.clone(),
        stage.clone(),
    ));

    let returned = execute(executor, attempt.clone(), &stopper, &stage, timeout).await;
    let (outputs, follow_ups, is_json, unaffordable) = {
        let mut staged = stage.lock();
        (
            take(&mut staged.outputs),
            take(&mut staged.follow_ups),
            staged.is_json,
            staged.purse.stopped.take(),
        )
    };
    let returned = returned.map_err(|failure| unaffordable.unwrap_or(failure));
    let returned = returned.and_then(|result| {
        let mut product = Product {
            result: secrets.scrub(&result),
            is_json,
            outputs,
            follow_ups,
        };
        product
            .follow_ups
            .iter_mut()
            .for_each(|file| *file = secrets.scrub(file));
        for output in product.outputs.values_mut() {
            if let std::borrow::Cow::Owned(clean) = secrets.scrub_bytes(&output.bytes) {
                output.bytes = clean.into();
            }
        }
        let mut check = || finish::check_product(&task, &mut product);
        let checked = if task.schema().is_some() {
            contain::aside(check)
        } else {
            check()
        };
        checked.map(|()| product).map_err(Failure::new)
    });
    let released = |reason: &str, interrupted| Verdict::Released {
        reason: reason.to_owned(),
        interrupted,
    };
    // A result that arrives while the attempt is being stopped has been paid for, so it is never dropped.
    let verdict = match (returned, stopper.halt.get()) {
        (Ok(product), _) => Verdict::Completed(product),
        (_, Some(Halt::TimedOut(limit))) => Verdict::TimedOut {
            error: format!("timed out after {}", text::span(*limit)),
        },
        (_, Some(Halt::Lost(why))) => released(why, false),
        (_, Some(Halt::Released)) => released("its worker was told to stop", false),
        (_, Some(Halt::GraceOver)) => {
            released("its worker stopped, and the grace period ran out", true)
        }
        (
            Err(Failure {
                message,
                disposition,
            }),
            None,
        ) => {
            // Scrub before truncating, or part of a secret could survive at the cut.
            let said = secrets.scrub(&message);
            let error = text::abridge(&said, limits::ERROR_BYTES);
            match disposition {
                Disposition::Worker(trouble) if !blames_task(&error, trouble) => {
                    released(&error, false)
                }
                Disposition::Worker(_) => Verdict::Failed {
                    error: text::abridge(
                        &format!(
                            "the model answers other requests, but failed on this task {STRIKES} times: {said}"
                        ),
                        limits::ERROR_BYTES,
                    ),
                    retry: true,
                },
                Disposition::Attempt | Disposition::Task => Verdict::Failed {
                    error,
                    retry: disposition == Disposition::Attempt,
                },
                Disposition::Interrupted => Verdict::Interrupted { error },
                Disposition::Budget if attempt.allowance().is_spent() => Verdict::OverBudget,
                // Releasing the task would only spend more money to hit the same cap again.
                Disposition::Budget => Verdict::Failed {
                    error: "it was stopped by a spending cap of the executor's own".to_owned(),
                    retry: false,
                },
                Disposition::Subtasks => Verdict::Suspended {
                    subtasks: take(&mut stage.lock().awaited),
                },
                Disposition::Rest(until) => Verdict::Resting {
                    reason: error,
                    until,
                },
                Disposition::Person => Verdict::Waiting {
                    question: text::abridge(&said, limits::QUESTION_BYTES),
                },
            }
        }
    };
    let ran = queue.clock().monotonic().saturating_sub(began);
    let took = text::span(ran);
    match &verdict {
        Verdict::Completed(product)
            if gate::due(&task, product, stage.lock().work.as_ref()).is_some() =>
        {
            let judge = task.review.as_ref().map_or("a person", |_| "its review");
            tracing::info!(
                "finished {} in {took}; its result waits for {judge}",
                task.id
            )
        }
        Verdict::Suspended { subtasks } => {
            tracing::info!(
                "{} waits for {}",
                task.id,
                text::count(subtasks.len(), "subtask")
            )
        }
        Verdict::Completed(_) => tracing::info!("finished {} in {took}", task.id),
        Verdict::Failed { error, .. }
        | Verdict::TimedOut { error }
        | Verdict::Interrupted { error } => tracing::warn!(
            target: super::TASK_LOG,
            "{} failed after {took}: {}",
            task.id,
            text::abridge(error, 500)
        ),
        Verdict::Released { .. } if stopper.halt.get().is_none() => {
            tracing::info!("gave {} back, with no attempt spent", task.id)
        }
        Verdict::Released { reason, .. } | Verdict::Resting { reason, .. } => {
            tracing::info!("stopped {}: {reason}", task.id)
        }
        Verdict::OverBudget => tracing::warn!(
            target: super::TASK_LOG,
            "stopped {0}: it has used the {1} that it was charged; if its budget is spent, raise that with `gitcrew edit {0}` and `retry` it",
            task.id,
            attempt.charge().unwrap_or_default()
        ),
        Verdict::Waiting { question } => tracing::info!(
            "{} waits for a person: {}",
            task.id,
            text::abridge(question, 500)
        ),
    }
    let staged = stage.lock();
    let (mut checkpoint, mut acts) = (staged.checkpoint(), staged.acts_that_stand());
    if let Verdict::Completed(_) = verdict {
        acts.clone_from(&staged.acts);
        checkpoint
            .iter_mut()
            .for_each(|last| last.parts.retain(|name, _| name == checkpoint::TRANSCRIPT));
        checkpoint.take_if(|last| last.parts.is_empty());
    }
    Finished {
        usage: staged.purse.usage,
        usage_unknown: staged.purse.usage_unknown,
        model: staged.purse.model.clone(),
        billing: staged.purse.billing(),
        run_seconds: Some(ran.as_millis() as f64 / 1000.0),
        began_from: checkpoint.as_ref().map(|_| {
            (
                task.attempts.len(),
                task.resume.as_deref().map(|resume| resume.token.clone()),
            )
        }),
        checkpoint,
        acts,
        work: staged.work.clone(),
        ..Finished::new(token, &task, attempt.agent(), verdict)
    }
}

/// Applies any edit of the agent's role that was made while the claim waited for a slot. If the
/// role was broken or removed meanwhile, the task runs with the role under which it was claimed.
fn with_latest_roles(mut claimed: Arc<Snapshot>, latest: &Snapshot, task: &Task) -> Arc<Snapshot> {
    let agent = task.assigned_to.as_deref().unwrap_or_default();
    let role = latest.team.role(agent);
    if role.is_some() && role != claimed.team.role(agent) {
        Arc::make_mut(&mut claimed).team = latest.team.clone();
    }
    claimed
}

async fn execute<E: Executor>(
    executor: Arc<E>,
    attempt: Arc<Attempt>,
    stopper: &Stopper,
    stage: &Stage,
    timeout: Duration,
) -> Result<String, Failure> {
    let stopped = || Failure::new("the attempt was stopped");
    if stopper.cancel.is_cancelled() {
        return Err(stopped());
    }
    let is_unread = |name: &String| {
        attempt.snapshot.prerequisites(name).is_empty() || attempt.queue.check_archive().is_err()
    };
    if attempt.task().depends_on.iter().any(is_unread) {
        return Err(Failure::not_now(
            "an archived dependency can't be read from the private clone",
        ));
    }
    if attempt.task().schema().is_some() {
        contain::aside(|| attempt.task().check_in_depth()).map_err(Failure::permanent)?;
    }
    attempt.load().await.map_err(Failure::reading)?;
    attempt.recall().await.map_err(Failure::reading)?;
    // A separate tokio task, so that a panic fails only the attempt. Dropping the set aborts the task.
    let (mut execution, executed) = (JoinSet::new(), attempt.clone());
    execution.spawn(async move {
        // `each` is handled here, so that a library user's executor needn't know about it.
        if executed.task().is(Builtin::Each) {
            return each::run(&executed).await;
        }
        let filled = executed.filled().await.map_err(Failure::reading)?;
        executor.execute(&filled).await
    });
    let overstayed = async {
        let began = Instant::now();
        while !stopper.cancel.is_cancelled() {
            match (timeout + attempt.waited()).saturating_sub(began.elapsed()) {
                Duration::ZERO => stopper.stop(Halt::TimedOut(timeout)),
                left => drop(tokio::time::timeout(left, stopper.cancel.cancelled()).await),
            }
        }
        let longest = match stopper.halt.get() {
            Some(Halt::TimedOut(_)) => Duration::MAX,
            _ => HURRIED_WIND_DOWN,
        };
        let asked = stage.lock().wind_down;
        tokio::time::sleep(asked.clamp(WIND_DOWN, longest)).await;
    };
    let failure = tokio::select! {
        biased;
        Some(joined) = execution.join_next() => match joined {
            Ok(returned) => return returned,
            Err(error) => Failure::new(format!("the executor crashed: {error}")),
        },
        () = overstayed => stopped(),
    };
    // The executor crashed or was aborted, so it couldn't report the cost of any call in progress.
    if attempt.charge().is_some() {
        attempt.report_unknown();
    }
    Err(failure)
}
