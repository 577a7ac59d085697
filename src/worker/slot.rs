//! Runs one attempt in one slot, and turns however it ends into a record.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::crew::Started;
use crate::attempt::Attempt;
use crate::executor::{Blame, Executor, Failure};
use crate::model::finished::{Finished, Product, Verdict};
use crate::model::secrets::Secrets;
use crate::model::{limits, text};
use crate::queue::Queue;
use crate::rules::finish;

/// How long an executor has to wind down once it is told to stop.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// Why an attempt is being stopped.
#[derive(Clone, Debug)]
pub(super) enum Halt {
    TimedOut(Duration),
    /// Its claim no longer stands.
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

/// Returns the attempt's record, and whose fault a failure was.
pub(super) async fn run<E: Executor>(
    executor: Arc<E>,
    queue: Queue,
    started: Started,
    secrets: &Secrets,
) -> (Finished, Option<Blame>) {
    let Started {
        token,
        task,
        snapshot,
        stopper,
    } = started;
    let (timeout, began) = (finish::timeout(&snapshot, &task), queue.clock().monotonic());
    let attempt = Arc::new(Attempt::new(
        queue.clone(),
        snapshot,
        task.clone(),
        stopper.cancel.clone(),
    ));
    tracing::info!(
        "started {}{}",
        task.id,
        if attempt.number() > 1 {
            format!(" (attempt {})", attempt.number())
        } else {
            String::new()
        }
    );

    let returned = execute(executor, attempt.clone(), &stopper, timeout).await;
    let staged = attempt.take_staged();
    let returned = returned.and_then(|result| {
        let mut product = Product {
            result: secrets.scrub(&result),
            is_json: false,
            outputs: staged.outputs,
            follow_ups: staged.follow_ups,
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
        finish::check_product(&task, &mut product)
            .map(|()| product)
            .map_err(Failure::new)
    });
    let released = |reason: &str, interrupted| Verdict::Released {
        reason: reason.to_owned(),
        interrupted,
    };
    let blame = returned
        .as_ref()
        .err()
        .map(|failure| failure.blame)
        .filter(|_| stopper.halt.get().is_none());
    // A result that arrives while the attempt is being stopped is paid for, so it is never dropped.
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
        (Err(Failure { message, blame }), None) => {
            // Scrubbed before it is cut, so that no part of a key is left at the cut.
            let error = text::abridge(&secrets.scrub(&message), limits::ERROR_BYTES);
            match blame {
                Blame::Worker(_) => released(&error, false),
                Blame::Attempt | Blame::Task | Blame::Budget | Blame::Person => Verdict::Failed {
                    error,
                    retry: blame == Blame::Attempt,
                },
            }
        }
    };
    let ran = queue.clock().monotonic().saturating_sub(began);
    let took = text::span(ran);
    match &verdict {
        Verdict::Completed(_) => tracing::info!("finished {} in {took}", task.id),
        Verdict::Failed { error, .. } | Verdict::TimedOut { error } => tracing::warn!(
            "{} failed after {took}: {}",
            task.id,
            text::abridge(error, 500)
        ),
        Verdict::Released { .. } if blame.is_some() => {
            tracing::info!("gave {} back, with no attempt spent", task.id)
        }
        Verdict::Released { reason, .. } => tracing::info!("stopped {}: {reason}", task.id),
    }
    let (file, id, spec) = (task.file.clone(), task.id.clone(), task.spec.clone());
    (
        Finished {
            token,
            file,
            id,
            agent: attempt.agent().to_owned(),
            spec,
            usage: staged.usage,
            run_seconds: Some(ran.as_millis() as f64 / 1000.0),
            verdict,
        },
        blame,
    )
}

async fn execute<E: Executor>(
    executor: Arc<E>,
    attempt: Arc<Attempt>,
    stopper: &Stopper,
    timeout: Duration,
) -> Result<String, Failure> {
    let stopped = || Failure::new("the attempt was stopped");
    if stopper.cancel.is_cancelled() {
        return Err(stopped());
    }
    if attempt.dependencies().len() < attempt.task().depends_on.len() {
        return Err(Failure::not_now(
            "an archived dependency can't be read from the private clone",
        ));
    }
    // A task of its own, so that a panic fails only the attempt. Dropping the set aborts it.
    let mut execution = JoinSet::new();
    execution.spawn(async move { executor.execute(&attempt).await });
    let overstayed = async {
        if tokio::time::timeout(timeout, stopper.cancel.cancelled())
            .await
            .is_err()
        {
            stopper.stop(Halt::TimedOut(timeout));
        }
        tokio::time::sleep(WIND_DOWN).await;
    };
    tokio::select! {
        biased;
        Some(joined) = execution.join_next() => joined.unwrap_or_else(|error| Err(Failure::new(format!("the executor crashed: {error}")))),
        () = overstayed => Err(stopped()),
    }
}
