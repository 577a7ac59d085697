//! The Chat Completions client: sends a request, and decides whether to send it again.

mod body;
mod fault;
mod reply;
#[cfg(test)]
mod tests;

use std::time::Duration;

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use tokio::time::{sleep, timeout};

use super::provider::Endpoint;
use super::{Failure, Patience, Request, SetupError, Spent, http};
use body::Wording;
use fault::{Fault, Kind};
use reply::Reply;

/// Replies that may break after tokens were billed before the task takes the blame.
const MAX_BROKEN: u32 = 2;

pub(super) struct Client {
    http: reqwest::Client,
    url: Url,
    endpoint: Endpoint,
    max_tokens: Option<u32>,
    /// The first wait between tries; it doubles.
    pub(super) backoff: Duration,
    /// The longest silence. Reasoning models think for minutes before their first token.
    pub(super) idle: Duration,
}

impl Client {
    pub(super) fn new(endpoint: Endpoint, max_tokens: Option<u32>) -> Result<Client, SetupError> {
        let mut url = endpoint.base.clone();
        let base = endpoint
            .base
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        Ok(Client {
            http: http::client(&url)?,
            url,
            endpoint,
            max_tokens,
            backoff: Duration::from_millis(500),
            idle: Duration::from_secs(600),
        })
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        self.endpoint
            .key
            .iter()
            .cloned()
            .chain(http::credentials(&self.url))
            .collect()
    }

    pub(super) async fn complete(
        &self,
        request: &Request,
        spent: &(dyn Fn(Spent) + Send + Sync),
    ) -> Result<String, Failure> {
        let (max_tries, longest_wait) = match request.patience {
            Patience::Usual => (3, Duration::from_secs(20)),
            Patience::Insistent => (8, Duration::from_secs(120)),
        };
        let mut wording = Wording::new(self.endpoint.dialect, &request.shape);
        let (mut tries, mut broken) = (0, 0);
        loop {
            let mut reply = Reply::new(spent);
            let body = wording.body(&self.endpoint.model, request, self.max_tokens);
            let outcome = self.send(body.to_string(), &mut reply).await;
            let mut fault = match outcome.and_then(|()| reply.text()) {
                Ok(text) => return Ok(text),
                Err(fault) => fault,
            };
            let billed = reply.billed();
            drop(reply);
            fault.scrub(&self.secrets());
            if !billed && wording.concede(&fault) {
                tracing::debug!(cause = fault.detail, "asking again in simpler terms");
                continue;
            }
            if !fault.kind.passes() {
                return Err(self.failure(fault));
            }
            // A pause spends no attempt, so a reply that always breaks would be billed for ever.
            if billed {
                broken += 1;
                if broken == MAX_BROKEN {
                    return Err(Failure::Task(format!(
                        "the reply broke off {broken} times after tokens were billed: {}",
                        fault.detail
                    )));
                }
            } else {
                // One more long silence would use up the task's whole time-out.
                tries += if fault.kind == Kind::Silent {
                    max_tries
                } else {
                    1
                };
            }
            let wait = fault.retry_after.unwrap_or_else(|| {
                self.backoff
                    .mul_f64(f64::from(1 << tries.min(7)) * (0.5 + fastrand::f64() / 2.0))
            });
            if tries >= max_tries || wait > longest_wait || !fault.may_retry {
                return Err(self.failure(fault));
            }
            tracing::warn!("{}; asking the model again in {wait:.1?}", fault.detail);
            sleep(wait).await;
        }
    }

    async fn send(&self, body: String, reply: &mut Reply<'_>) -> Result<(), Fault> {
        let mut post = self
            .http
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        if let Some(key) = &self.endpoint.key {
            post = post.bearer_auth(key);
        }
        let response = timeout(self.idle, post.send())
            .await
            .map_err(|_| Fault::silent(self.idle))?
            .map_err(|error| Fault::new(Kind::Unreachable, http::cause(&error.without_url())))?;
        if response.status().is_success() {
            reply.read(response, self.idle).await
        } else {
            Err(Fault::from_response(response).await)
        }
    }

    fn failure(&self, fault: Fault) -> Failure {
        let Fault {
            kind,
            detail,
            retry_after,
            ..
        } = fault;
        let (server, model) = (http::display(&self.endpoint.base), &self.endpoint.model);
        let reason = match kind {
            Kind::Overflow => {
                return Failure::Overflow(format!("the prompt is too long for {model}: {detail}"));
            }
            Kind::BadRequest => {
                return Failure::Task(format!("{server} rejected the request: {detail}"));
            }
            Kind::Unusable => return Failure::Task(detail),
            Kind::Key => format!(
                "{server} denied access ({detail}); {}",
                self.endpoint.key_advice
            ),
            Kind::Balance => {
                format!("{server} wants payment ({detail}); top up the account or raise its limit")
            }
            Kind::NotFound => {
                format!("{server} doesn't serve `{model}` ({detail}); check --model and --base-url")
            }
            Kind::Setting => format!("{server} rejected a setting ({detail}); check --max-tokens"),
            Kind::Unreachable => {
                format!("can't reach {server} ({detail}); check the URL, and that the server is up")
            }
            Kind::Outage | Kind::Silent => format!("{server} is busy or down ({detail})"),
        };
        Failure::Worker {
            reason,
            retry_after,
        }
    }
}
