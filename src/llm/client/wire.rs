//! Reads a successful response's body, streamed or whole, with a size limit and an idle timeout.

use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::fault::{ClientError, Kind};
use super::reply::{Reply, too_long};
use crate::http;

const MAX_WIRE_BYTES: usize = 128 << 20;
const BOM: &[u8] = b"\xEF\xBB\xBF";

pub(super) async fn read(
    response: Response,
    idle: Duration,
    reply: &mut Reply<'_>,
) -> Result<(), ClientError> {
    let mut chunks = pin!(chunks(response, idle).fuse());
    // Content types are often wrong, so the first bytes decide: JSON is read to its end here.
    let (mut head, mut streamed) = (Vec::new(), false);
    while !streamed && let Some(chunk) = chunks.next().await {
        head.extend(chunk?);
        head.drain(..head.len() - significant(&head).len());
        streamed = head.len() >= BOM.len() && !head.starts_with(b"{");
    }
    if head.starts_with(b"<") {
        return Err(ClientError::new(
            Kind::NotFound,
            "it answered with a web page",
        ));
    }
    if !streamed {
        return reply.whole(&parse(&head)?);
    }
    // The parser drops a last event that no blank line follows.
    let end = stream::iter([Ok(b"\n\n".to_vec())]);
    let mut events = pin!(
        stream::iter([Ok(head)])
            .chain(chunks)
            .chain(end)
            .eventsource()
    );
    let fault = loop {
        let event = match events.next().await {
            Some(Ok(event)) => event,
            Some(Err(EventStreamError::Transport(fault))) => break fault,
            Some(Err(_)) => break ClientError::new(Kind::Outage, "the stream is garbled"),
            None => break ClientError::new(Kind::Outage, "the stream ended early"),
        };
        match event.data.trim() {
            "[DONE]" => return reply.done(),
            data if data.is_empty() || event.event == "ping" => {}
            data if event.event == "error" => {
                let value = parse(data.as_bytes()).unwrap_or_else(|_| data.into());
                reply.event(&value)?;
                reply.event(&json!({"error": value}))?;
            }
            data => match parse(data.as_bytes()) {
                Ok(value) => reply.event(&value)?,
                Err(fault) => break fault,
            },
        }
        if reply.has_ended() {
            return Ok(());
        }
    };
    // After a finish reason, only the usage can have been lost.
    if reply.has_finish() {
        Ok(())
    } else {
        Err(fault)
    }
}

/// The body in chunks. Any byte resets the idle timeout, so only the call's total timeout bounds
/// keep-alives. Each chunk but the last holds the end of a line, because the event parser rereads
/// an unfinished line from its start for every chunk.
fn chunks(response: Response, idle: Duration) -> impl Stream<Item = Result<Vec<u8>, ClientError>> {
    stream::try_unfold((Some(response), 0), move |(response, before)| async move {
        let (Some(mut response), mut bytes) = (response, Vec::new()) else {
            return Ok(None);
        };
        loop {
            let chunk = timeout(idle, response.chunk())
                .await
                .map_err(|_| ClientError::silent(idle))?
                .map_err(|error| {
                    ClientError::new(Kind::Outage, http::cause(&error.without_url()))
                })?;
            let Some(chunk) = chunk else {
                return Ok(Some((bytes, (None, 0))));
            };
            bytes.extend_from_slice(&chunk);
            let total = before + bytes.len();
            if total > MAX_WIRE_BYTES {
                return Err(too_long());
            }
            if memchr::memchr2(b'\n', b'\r', &chunk).is_some() {
                return Ok(Some((bytes, (Some(response), total))));
            }
        }
    })
}

/// Skips a byte-order mark, and the blank lines that a server sends while a request is queued.
fn significant(bytes: &[u8]) -> &[u8] {
    let mut rest = bytes.trim_ascii_start();
    while let Some(after) = rest.strip_prefix(BOM) {
        rest = after.trim_ascii_start();
    }
    rest
}

fn parse(bytes: &[u8]) -> Result<Value, ClientError> {
    serde_json::from_slice(bytes)
        .map_err(|error| ClientError::new(Kind::Outage, format!("the reply is not JSON: {error}")))
}
