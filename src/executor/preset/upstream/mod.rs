//! The provider's side of the gateway: passes a coding agent's calls on with the real key, and meters each.

mod allowed;
mod pricing;
mod refresh;
mod sender;
mod stream;
#[cfg(test)]
mod tests;

use axum::body::Body;
use hyper::header::{HeaderMap, HeaderName};
use hyper::{Method, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::oneshot;

use super::grant::Grant;
use super::report::Ending;
use super::route::Route;
use crate::attempt::Failure;
use crate::format::text;
use crate::format::transcript::{Entry, Kind};
use crate::gateway::{Call, Calls, refusal};
use crate::http;
use crate::llm::{Overheard, Wire};
pub(super) use pricing::Payer;
pub(super) use refresh::Issuer;
use sender::{Onward, Sender, Unsent};
use stream::Count;

/// Twice what the most generous provider takes.
const REQUEST_BYTES: usize = 64 << 20;

type Reply = oneshot::Sender<Response<Body>>;

pub(super) struct Upstream<'a> {
    grant: &'a Grant,
    route: &'a Route,
    /// `None` for `doctor`.
    payer: Option<Payer<'a>>,
    sender: Sender<'a>,
    /// The size of the last request that the provider answered.
    answered_bytes: usize,
    /// How many calls to a model the provider has answered.
    pub(super) calls: usize,
    /// Why the provider refused the conversation's latest call, if it did.
    pub(super) refused: Option<Ending>,
}

/// Why a run can't go on.
pub(super) enum Halt {
    Unaffordable(Failure),
    Ending(Ending),
}

/// A request that may be passed on.
struct Allowed {
    onward: Onward,
    /// `None` for a request that is free.
    wire: Option<Wire>,
    model: String,
    surcharge: Option<u64>,
}

impl<'a> Upstream<'a> {
    pub(super) fn new(grant: &'a Grant, route: &'a Route, payer: Option<Payer<'a>>) -> Self {
        let sender = Sender {
            credential: &route.credential,
            login: grant.login.as_ref(),
            client: None,
        };
        Self {
            grant,
            route,
            payer,
            sender,
            answered_bytes: 0,
            calls: 0,
            refused: None,
        }
    }

    /// Takes calls one at a time, so that at most one can overshoot a budget. The call that halts the run is
    /// returned unanswered, so that the program waits to be stopped instead of going on without its model.
    pub(super) async fn serve(&mut self, calls: &mut Calls) -> (Halt, Reply) {
        while let Some(Call {
            request,
            key_headers,
            reply,
        }) = calls.recv().await
        {
            match self.allow(request, key_headers).await {
                Ok(allowed) => {
                    if let Err(halted) = self.pass(allowed, reply).await {
                        return halted;
                    }
                }
                Err((status, why)) => {
                    let why = text::one_line(&why);
                    if let Some(payer) = &self.payer {
                        payer.attempt.note(Entry::new(
                            Kind::Note,
                            format!("The gateway refused a request: {why}."),
                        ));
                    }
                    let _ = reply.send(refusal(status, &why));
                }
            }
        }
        std::future::pending().await
    }

    async fn allow(
        &self,
        request: Request<Body>,
        key_headers: Vec<HeaderName>,
    ) -> Result<Allowed, (StatusCode, String)> {
        let (head, body) = request.into_parts();
        let endpoint =
            allowed::endpoint(&self.route.base, &head.method, &head.uri).ok_or_else(|| {
                let path = text::head(head.uri.path(), 200);
                (
                    StatusCode::NOT_FOUND,
                    format!("{} {path} is not a call to a model", head.method),
                )
            })?;
        let body = match head.method {
            Method::GET => Value::Null,
            _ => Call::json(body, REQUEST_BYTES)
                .await
                .map_err(|why| (StatusCode::BAD_REQUEST, why))?,
        };
        if let Some(what) = allowed::reaches_out(&body).filter(|_| !self.grant.provider_tools) {
            let why = format!(
                "data could leave through {what}, so it needs `provider_tools = true` under [cli] in worker.toml"
            );
            return Err((StatusCode::BAD_REQUEST, why));
        }
        let model = endpoint.model.as_deref().or(body["model"].as_str());
        Ok(Allowed {
            model: model.unwrap_or_default().to_owned(),
            wire: endpoint.wire,
            surcharge: pricing::surcharge(&body),
            onward: Onward {
                url: endpoint.url,
                headers: allowed::headers(head.headers),
                key_headers,
                // Written anew, so that the provider reads exactly what was checked.
                body: match head.method {
                    Method::GET => Vec::new(),
                    _ => body.to_string().into_bytes(),
                },
                method: head.method,
            },
        })
    }

    async fn pass(&mut self, allowed: Allowed, mut reply: Reply) -> Result<(), (Halt, Reply)> {
        let Allowed {
            onward,
            wire,
            model,
            surcharge,
        } = allowed;
        let (payer, bytes) = (
            self.payer.as_mut().filter(|_| wire.is_some()),
            onward.body.len(),
        );
        if let Some(attempt) = payer.as_ref().map(|payer| payer.attempt) {
            if let Err(failure) = attempt.afford().await {
                return Err((Halt::Unaffordable(failure), reply));
            }
            attempt.turn().await;
        }
        let key = match self.sender.key(None).await {
            Ok(_) if reply.is_closed() => return Ok(()),
            Ok(key) => key,
            Err(ending) => return Err((Halt::Ending(ending), reply)),
        };
        let mut count = wire.map(|wire| Count {
            heard: Overheard::new(wire),
            call: payer.map(|payer| payer.call(self.grant, self.route, (&model, surcharge), bytes)),
            is_whole: false,
        });
        let sent = tokio::select! {
            sent = self.sender.send(&onward, key) => sent,
            () = reply.closed() => return Ok(()),
        };
        // A request that was sent may be billed, although no reply came.
        let is_free = match &sent {
            Ok((response, _)) => !response.status().is_success(),
            Err(Unsent::Error(error)) => error.is_connect() || error.is_builder(),
            Err(Unsent::Ending(_)) => true,
        };
        if let Some(count) = count.take_if(|_| is_free) {
            count.waive();
        }
        let (response, secrets) = match sent {
            Ok(sent) => sent,
            Err(Unsent::Ending(ending)) => return Err((Halt::Ending(ending), reply)),
            Err(Unsent::Error(error)) => {
                let server = self.route.base.origin().ascii_serialization();
                let why = format!("can't reach {server}: {}", http::cause(&error));
                let _ = reply.send(refusal(StatusCode::BAD_GATEWAY, &why));
                self.refused = Some(Ending::Paused(why, None));
                return Ok(());
            }
        };

        let (status, until) = (response.status(), retry_after(response.headers()));
        if count.is_some() {
            (self.calls, self.answered_bytes, self.refused) = (self.calls + 1, bytes, None);
        }
        // The conversation only grows, so a smaller request is one on the side, as for a title.
        let is_refused = is_free && wire.is_some() && bytes >= self.answered_bytes;
        let ending = |message: &str| {
            Some(Ending::of_status(
                Some(status.as_u16().into()),
                message,
                until,
            ))
        };
        if is_refused {
            self.refused = ending(&format!("its provider answered {status}"));
        }
        let said = stream::pass_back(response, reply, &secrets, count.as_mut()).await;
        if let Some(message) = said["error"]["message"].as_str().filter(|_| is_refused) {
            self.refused = ending(&secrets.scrub(message));
        }
        Ok(())
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Timestamp> {
    let seconds = headers.get("retry-after")?.to_str().ok()?.parse().ok()?;
    Timestamp::now()
        .checked_add(SignedDuration::from_secs(seconds))
        .ok()
}
