//! Reads what a call cost from a reply that another program asked for.

use serde_json::Value;

use super::fault::ClientError;
use super::reply::{Reader, Tally};
use crate::llm::Spent;
use crate::llm::provider::Api;

/// The APIs in which coding agents call their models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    Chat,
    Responses,
    Messages,
    Gemini,
    Ollama,
}

pub(crate) struct Overheard {
    wire: Wire,
    reader: Option<Box<dyn Reader>>,
    tally: Tally,
    has_failed: bool,
}

impl Overheard {
    pub(crate) fn new(wire: Wire) -> Self {
        let api = match wire {
            Wire::Chat => Some(Api::Chat),
            Wire::Responses => Some(Api::Responses),
            Wire::Messages => Some(Api::Messages),
            Wire::Gemini | Wire::Ollama => None,
        };
        Self {
            wire,
            reader: api.map(|api| api.reader(&Value::Null)),
            tally: Tally::default(),
            has_failed: false,
        }
    }

    /// Takes a stream's event, a whole body, or a list of events.
    pub(crate) fn absorb(&mut self, value: &Value) {
        if let Some(events) = value.as_array() {
            return events.iter().for_each(|event| self.absorb(event));
        }
        self.has_failed = ClientError::inside(value).is_some();
        let (tally, counts) = (&mut self.tally, &value["usageMetadata"]);
        if let Some(reader) = &mut self.reader {
            reader.absorb(value, tally);
        } else if self.wire == Wire::Ollama {
            tally.bytes += value["message"]["content"].as_str().map_or(0, str::len);
            tally.usage.input_tokens = value["prompt_eval_count"].as_u64();
            tally.usage.output_tokens = value["eval_count"].as_u64();
        } else if let Some(input) = counts["promptTokenCount"].as_u64() {
            let count = |kind: &str| counts[kind].as_u64().unwrap_or(0);
            let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
            tally.usage.input_tokens = Some(input);
            tally.usage.output_tokens =
                Some(output.max(count("totalTokenCount").saturating_sub(input)));
            tally.usage.cache_read_tokens = count("cachedContentTokenCount");
        }
    }

    /// `None` if the server gave an error before it had done any work.
    pub(crate) fn spent(&self) -> Option<Spent> {
        let has_worked = self.tally.bytes > 0 || self.tally.usage.input_tokens > Some(0);
        (has_worked || !self.has_failed).then_some(self.tally.usage)
    }

    /// The size of the text, reasoning and tool calls so far.
    pub(crate) fn bytes(&self) -> usize {
        self.tally.bytes
    }
}
