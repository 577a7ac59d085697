//! Delivers an outside agent's report: first to the outbox on disk, then to the remote or to `kept/`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::ClaimSession;
use crate::format::document::raw;
use crate::format::finished::Finished;
use crate::format::task::Task;
use crate::queue::{Error, ErrorKind};
use crate::rules::Outcome;
use crate::worker::by_hand;
use crate::worker::outbox::Outbox;

/// How long a report waits for the remote. MCP hosts time a call out after about a minute.
const PATIENCE: Duration = Duration::from_secs(25);

pub(crate) enum Delivered {
    /// Holds the updated task, or `None` if the report was already recorded.
    Pushed(Option<Arc<Task>>),
    /// The report is on disk, and will be pushed when the remote allows.
    Saved,
}

pub(super) struct Delivery {
    pub(super) finished: Arc<Finished>,
    /// Receives the writer's answer. The report is proposed only while this is set.
    pub(super) awaits: Option<oneshot::Sender<DeliveryResult>>,
}

/// The writer's answer to a report.
pub(super) enum DeliveryResult {
    Done(Outcome),
    Refused(String),
    /// The git host refuses this report, but accepts other changes.
    Barred(String),
}

type Reply = Result<Delivered, Error>;

impl ClaimSession {
    pub(crate) async fn report(self: &Arc<Self>, finished: Finished) -> Reply {
        let (finished, trouble) = (Arc::new(finished), self.troubles.notified());
        let in_flight = self.in_flight.read().await;
        let saving = self.saving.lock().await;
        let earlier = (self.state().delivering.get(&finished.token)).map(|it| it.finished.clone());
        match earlier {
            Some(earlier) if is_same(&earlier, &finished) => return Ok(Delivered::Saved),
            Some(_) => {
                return Err(Error::invalid(format!(
                    "another outcome of {} is already saved, and is being pushed",
                    finished.id
                )));
            }
            None => {}
        }
        self.outbox.save(&finished).await.map_err(|error| {
            let why = "can't be saved in the state folder, so the claim still stands";
            let message = format!("the outcome of {} {why}: {error}", finished.id);
            Error::new(ErrorKind::Local, message)
        })?;
        let reply = self.deliver(finished);
        drop((saving, in_flight));
        self.queue.wake();
        tokio::select! {
            biased;
            Ok(reply) = reply => reply,
            () = trouble => Ok(Delivered::Saved),
            () = tokio::time::sleep(PATIENCE) => Ok(Delivered::Saved),
        }
    }

    /// Delivers a report that is in the outbox, whether or not anyone waits for the reply.
    pub(super) fn deliver(self: &Arc<Self>, finished: Arc<Finished>) -> oneshot::Receiver<Reply> {
        let (waiter, reply) = oneshot::channel();
        let (session, result) = (self.clone(), self.offer(finished.clone()));
        tokio::spawn(async move {
            if let Ok(result) = result.await {
                let reply = session
                    .conclude(&finished, result, !waiter.is_closed())
                    .await;
                session.state().delivering.remove(&finished.token);
                session.queue.wake();
                if let Err(Err(error)) = waiter.send(reply) {
                    tracing::warn!("{error}");
                }
            }
        });
        reply
    }

    fn offer(&self, finished: Arc<Finished>) -> oneshot::Receiver<DeliveryResult> {
        let (awaits, result) = oneshot::channel();
        let (token, awaits) = (finished.token.clone(), Some(awaits));
        let delivery = Delivery { finished, awaits };
        self.state().delivering.insert(token, delivery);
        self.queue.wake();
        result
    }

    async fn conclude(
        &self,
        finished: &Arc<Finished>,
        result: DeliveryResult,
        is_awaited: bool,
    ) -> Reply {
        let (id, token) = (&finished.id, &finished.token);
        let is_barred = matches!(result, DeliveryResult::Barred(_));
        let ended = match result {
            DeliveryResult::Done(outcome) => by_hand::ended(id, outcome),
            DeliveryResult::Refused(why) => {
                Err(Error::invalid(format!("{id} was not finished: {why}")))
            }
            DeliveryResult::Barred(why) => Err(Error::invalid(format!(
                "the remote refused what {id} produced{}: {}",
                if is_awaited {
                    ", so the claim still stands; change it and report again"
                } else {
                    ""
                },
                self.secrets.scrub(&why)
            ))),
        };
        let reply = match ended {
            Err(error) if finished.product().is_some() => {
                let place = match self.outbox.keep(finished, &error.to_string()).await {
                    Ok(place) => {
                        self.outbox.remove(token).await;
                        place
                    }
                    Err(fault) => format!("the outbox ({fault})"),
                };
                let message = format!("{error}; the result is kept in {place}");
                Err(Error::invalid(message))
            }
            ended => {
                self.outbox.remove(token).await;
                ended.map(Delivered::Pushed)
            }
        };
        if is_barred && is_awaited {
            return reply;
        }
        // No agent is waiting to fix the result, and a rerun would cost money and be refused again.
        if is_barred {
            let error = "the remote refused what it produced; the MCP server's log has the reason";
            let failure = Arc::new(finished.failed_for_good(error.to_owned()));
            let _ = self.offer(failure).await;
        }
        self.state().held.remove(token);
        reply
    }
}

fn is_same(one: &Finished, other: &Finished) -> bool {
    let files = |finished: &Finished| {
        let outputs = finished.product().map(|product| product.outputs.values());
        Vec::from_iter(outputs.into_iter().flatten().map(|it| it.bytes.clone()))
    };
    raw(&one.verdict).get() == raw(&other.verdict).get() && files(one) == files(other)
}
