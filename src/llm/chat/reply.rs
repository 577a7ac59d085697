//! Reads one reply, streamed or whole, and judges whether it is an answer.

use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

use super::fault::{Fault, Kind};
use crate::llm::{Spent, http};

/// Far beyond any model's output limit, so only a runaway server reaches these.
const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_WIRE_BYTES: usize = 128 << 20;
const BOM: &[u8] = b"\xEF\xBB\xBF";

/// What has arrived so far. It reports its cost when dropped, so a cancelled call is counted too.
pub(super) struct Reply<'a> {
    content: String,
    refusal: String,
    reasoned: bool,
    finish: Option<String>,
    whole: bool,
    usage: Spent,
    spent: &'a (dyn Fn(Spent) + Send + Sync),
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        if self.billed() {
            (self.spent)(self.usage);
        }
    }
}

impl<'a> Reply<'a> {
    pub(super) fn new(spent: &'a (dyn Fn(Spent) + Send + Sync)) -> Self {
        Reply {
            content: String::new(),
            refusal: String::new(),
            reasoned: false,
            finish: None,
            whole: false,
            usage: Spent::default(),
            spent,
        }
    }

    /// Whether the model got as far as working on the request.
    pub(super) fn billed(&self) -> bool {
        self.whole
            || self.reasoned
            || !self.content.is_empty()
            || !self.refusal.is_empty()
            || self.usage.output_tokens.is_some_and(|tokens| tokens > 0)
    }

    pub(super) async fn read(&mut self, response: Response, idle: Duration) -> Result<(), Fault> {
        let mut wire_bytes = 0;
        let mut chunks = pin!(response.bytes_stream().map(move |chunk| {
            let chunk = chunk
                .map_err(|error| Fault::new(Kind::Outage, http::cause(&error.without_url())))?;
            wire_bytes += chunk.len();
            if wire_bytes > MAX_WIRE_BYTES {
                Err(too_long())
            } else {
                Ok(Vec::from(chunk))
            }
        }));
        // Content types are often wrong, so the first bytes decide: JSON is read to its end here.
        let mut head = Vec::new();
        let sniff = async {
            while let Some(chunk) = chunks.next().await {
                head.extend(chunk?);
                let start = significant(&head);
                if start.len() >= BOM.len() && !start.starts_with(b"{") {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let streamed = timeout(idle, sniff)
            .await
            .map_err(|_| Fault::silent(idle))??;
        let head = significant(&head).to_vec();
        if head.starts_with(b"<") {
            return Err(Fault::new(Kind::NotFound, "it answered with a web page"));
        }
        if streamed {
            // The parser drops a last event that no blank line follows.
            let end = stream::iter([Ok(b"\n\n".to_vec())]);
            return self
                .read_events(stream::iter([Ok(head)]).chain(chunks).chain(end), idle)
                .await;
        }
        let value = parse(&head)?;
        self.absorb(&value)?;
        if !value["choices"].is_array() {
            return Err(Fault::new(
                Kind::NotFound,
                "its reply is not a chat completion",
            ));
        }
        self.whole = true;
        Ok(())
    }

    async fn read_events(
        &mut self,
        chunks: impl Stream<Item = Result<Vec<u8>, Fault>>,
        idle: Duration,
    ) -> Result<(), Fault> {
        let mut events = pin!(chunks.eventsource());
        let fault = loop {
            // Keep-alive comments are not events, so they can't hold a call open for ever.
            let event = match timeout(idle, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(EventStreamError::Transport(fault)))) => break fault,
                Ok(Some(Err(_))) => break Fault::new(Kind::Outage, "the stream is garbled"),
                Ok(None) => break Fault::new(Kind::Outage, "the stream ended early"),
                Err(_) => break Fault::silent(idle),
            };
            match event.data.trim() {
                "[DONE]" => {
                    self.whole = true;
                    return Ok(());
                }
                data if data.is_empty() || event.event == "ping" => {}
                data if event.event == "error" => {
                    let value = parse(data.as_bytes()).unwrap_or_else(|_| data.into());
                    self.absorb(&value)?;
                    self.absorb(&serde_json::json!({"error": value}))?;
                }
                data => match parse(data.as_bytes()) {
                    Ok(value) => self.absorb(&value)?,
                    Err(fault) => break fault,
                },
            }
        };
        // After a finish reason, only the usage can have been lost.
        self.whole = self.finish.is_some();
        if self.whole { Ok(()) } else { Err(fault) }
    }

    fn absorb(&mut self, value: &Value) -> Result<(), Fault> {
        let choice = &value["choices"][0];
        // Counts are running totals, and Kimi puts them inside the choice.
        for usage in [&choice["usage"], &value["usage"]] {
            self.usage = Spent {
                input_tokens: usage["prompt_tokens"].as_u64().or(self.usage.input_tokens),
                output_tokens: usage["completion_tokens"]
                    .as_u64()
                    .or(self.usage.output_tokens),
                ..Spent::default()
            };
        }
        if let Some(fault) = Fault::inside(value) {
            return Err(fault);
        }
        let part = match &choice["delta"] {
            Value::Null => {
                // A whole message after deltas repeats them.
                if choice["message"]["content"]
                    .as_str()
                    .is_some_and(|text| !text.is_empty())
                {
                    self.content.clear();
                }
                &choice["message"]
            }
            delta => delta,
        };
        match &part["content"] {
            Value::String(text) => self.content.push_str(text),
            Value::Array(blocks) => self.content.extend(
                blocks
                    .iter()
                    .filter(|b| b["type"] == "text")
                    .filter_map(|b| b["text"].as_str()),
            ),
            _ => {}
        }
        self.refusal
            .push_str(part["refusal"].as_str().unwrap_or_default());
        self.reasoned |= ["reasoning_content", "reasoning"]
            .iter()
            .any(|field| part[field].as_str().is_some_and(|text| !text.is_empty()));
        if let Some(reason) = choice["finish_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            self.finish = Some(reason.to_owned());
        }
        if self.content.len() + self.refusal.len() > MAX_TEXT_BYTES {
            return Err(too_long());
        }
        Ok(())
    }

    /// The answer in a reply that arrived whole.
    pub(super) fn text(&self) -> Result<String, Fault> {
        let unusable = |detail: &str| Err(Fault::new(Kind::Unusable, detail));
        if !self.refusal.trim().is_empty() {
            return unusable(&format!("the model refused: {}", self.refusal));
        }
        match self.finish.as_deref().unwrap_or_default() {
            "length" | "max_tokens" | "model_length" => unusable(
                "the reply was cut off at the token limit: raise --max-tokens, or ask for less",
            ),
            "content_filter" | "sensitive" | "refusal" => {
                unusable("the provider's content filter stopped the reply")
            }
            "tool_calls" | "function_call" => unusable("the model called a tool, but has none"),
            reason @ ("error" | "abort" | "insufficient_system_resource") => Err(Fault::new(
                Kind::Outage,
                format!("the server stopped the reply: {reason}"),
            )),
            _ => match without_thoughts(&self.content) {
                text if text.trim().is_empty() => unusable("the model's reply was empty"),
                text => Ok(text.to_owned()),
            },
        }
    }
}

/// Drops the reasoning that opens a reply. Tags further on are part of the answer.
fn without_thoughts(content: &str) -> &str {
    let mut text = content;
    // Some chat templates put the opening tag in the prompt, leaving the closing one on its own line.
    if let Some((before, after)) = text.split_once("\n</think>\n")
        && !before.contains("<think>")
    {
        text = after;
    }
    while let Some(thought) = text.trim_start().strip_prefix("<think>") {
        text = thought
            .split_once("</think>")
            .map_or("", |(_, after)| after.trim_start_matches(' '));
    }
    text.trim_start_matches(['\r', '\n']).trim_end()
}

/// Skips a byte-order mark, and the blank lines that a server sends while a request is queued.
fn significant(bytes: &[u8]) -> &[u8] {
    let mut rest = bytes.trim_ascii_start();
    while let Some(after) = rest.strip_prefix(BOM) {
        rest = after.trim_ascii_start();
    }
    rest
}

fn parse(bytes: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(bytes)
        .map_err(|error| Fault::new(Kind::Outage, format!("the reply is not JSON: {error}")))
}

fn too_long() -> Fault {
    let limit = MAX_TEXT_BYTES >> 20;
    Fault::new(
        Kind::Unusable,
        format!("the reply grew past {limit} MiB: set --max-tokens"),
    )
}
