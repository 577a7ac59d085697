//! Passes a provider's reply back to the sandbox as it arrives, and counts what it cost.

use std::io;
use std::time::Duration;

use axum::body::Body;
use hyper::Response;
use hyper::header::CONTENT_LENGTH;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::executor::meter::{self, BYTES_PER_TOKEN, UNSEEN_REPLY_TOKENS};
use crate::format::secrets::Secrets;
use crate::gateway::without_hop_headers;
use crate::llm::{Overheard, Watcher};

/// Far beyond any model's longest reply, so only a runaway server reaches it.
const MOST_BYTES: usize = 256 << 20;
/// Reasoning models think for minutes before their first token.
const IDLE: Duration = Duration::from_secs(900);

/// A call that may be billed. It is counted when dropped, so one that is cut short counts too.
pub(super) struct Count<'a> {
    pub(super) heard: Overheard,
    /// `None` once the provider has refused the call, or if nobody pays.
    pub(super) call: Option<meter::Call<'a>>,
    pub(super) is_whole: bool,
}

impl Count<'_> {
    /// The provider didn't take the call, so it is free.
    pub(super) fn waive(mut self) {
        if let Some(call) = self.call.take() {
            call.end(None);
        }
    }
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        let Some(call) = self.call.take() else { return };
        if let Some(spent) = self.heard.spent() {
            call.spent(spent);
        }
        let unseen = UNSEEN_REPLY_TOKENS as usize * BYTES_PER_TOKEN;
        call.end(Some(
            self.heard.bytes() + if self.is_whole { 0 } else { unseen },
        ));
    }
}

/// Sends `response` to `reply` line by line, without `secrets`, which a server may quote in an error. Returns
/// when it has ended or the program has hung up, with the body if that was one JSON value.
pub(super) async fn pass_back(
    mut response: reqwest::Response,
    reply: oneshot::Sender<Response<Body>>,
    secrets: &Secrets,
    mut count: Option<&mut Count<'_>>,
) -> Value {
    let (chunks, mut received) = mpsc::unbounded_channel::<io::Result<Vec<u8>>>();
    let body = futures_util::stream::poll_fn(move |context| received.poll_recv(context));
    let mut head = Response::new(Body::from_stream(body));
    *head.status_mut() = response.status();
    let headers = without_hop_headers(response.headers().clone());
    for (name, value) in &headers {
        let is_clean = secrets.scrub_bytes(value.as_bytes()) == value.as_bytes();
        if is_clean && name != CONTENT_LENGTH && name != "set-cookie" {
            head.headers_mut().append(name, value.clone());
        }
    }
    let _ = reply.send(head);

    // `other` gathers the lines that are no event by themselves, as those of indented JSON aren't.
    let (mut pending, mut other, mut total) = (Vec::new(), Vec::new(), 0);
    let ended = loop {
        let chunk = tokio::select! {
            chunk = tokio::time::timeout(IDLE, response.chunk()) => chunk,
            () = chunks.closed() => break Ok(false),
        };
        let (chunk, is_last) = match chunk {
            Ok(Ok(Some(chunk))) if total + chunk.len() <= MOST_BYTES => (chunk, false),
            Ok(Ok(None)) => (Default::default(), true),
            _ => break Err(io::Error::other("the provider's reply broke off")),
        };
        total += chunk.len();
        let whole = memchr::memrchr(b'\n', &chunk).map(|at| pending.len() + at + 1);
        pending.extend_from_slice(&chunk);
        let whole = if is_last {
            pending.len()
        } else {
            whole.unwrap_or(0)
        };
        let lines = Vec::from_iter(pending.drain(..whole));
        for line in lines.split(|byte| *byte == b'\n') {
            let data = line
                .strip_prefix(b"data:")
                .or(Some(line).filter(|it| it.starts_with(b"{")));
            match (
                data.and_then(|data| serde_json::from_slice(data).ok()),
                &mut count,
            ) {
                (Some(event), Some(count)) => count.heard.absorb(&event),
                _ => other.extend_from_slice(line),
            }
        }
        if !lines.is_empty() {
            let _ = chunks.send(Ok(secrets.scrub_bytes(&lines).into_owned()));
        }
        if is_last {
            break Ok(true);
        }
    };
    let body: Value = serde_json::from_slice(&other).unwrap_or_default();
    if let Some(count) = count {
        count.is_whole = matches!(ended, Ok(true));
        if !body.is_null() {
            count.heard.absorb(&body);
        }
    }
    if let Err(error) = ended {
        let _ = chunks.send(Err(error));
    }
    body
}
