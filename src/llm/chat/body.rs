//! The request's JSON, and the simpler forms to fall back to when a server rejects it.

use serde_json::{Value, json};

use super::fault::{Fault, Kind};
use crate::llm::provider::Dialect;
use crate::llm::{Request, Shape};

/// The optional parts of a request. Each is given up at most once, so conceding ends.
pub(super) struct Wording {
    /// The values of `response_format` still to try, the best last.
    formats: Vec<Value>,
    ask_usage: bool,
    completion_tokens: bool,
}

impl Wording {
    pub(super) fn new(dialect: Dialect, shape: &Shape) -> Wording {
        let mut formats = Vec::new();
        if let Shape::Json(schema) = shape {
            // `json_object` would turn an array that was asked for into something else.
            if schema
                .as_ref()
                .is_some_and(|schema| schema["type"] == "object")
            {
                formats.push(json!({"type": "json_object"}));
            }
            if dialect.json_schema {
                let any = || json!({"anyOf": [{"type": "object"}, {"type": "array"}]});
                // Not `strict`, which takes only a subset of schemas; the caller validates.
                formats.push(json!({
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "schema": schema.clone().unwrap_or_else(any)},
                }));
            }
        }
        Wording {
            formats,
            ask_usage: true,
            completion_tokens: dialect.completion_tokens,
        }
    }

    /// There is no `temperature`: reasoning models reject any but their own.
    pub(super) fn body(&self, model: &str, request: &Request, max_tokens: Option<u32>) -> Value {
        let messages: Vec<_> = request
            .turns
            .iter()
            .map(|turn| json!({"role": turn.role.as_str(), "content": turn.text}))
            .collect();
        let mut body = json!({"model": model, "messages": messages, "stream": true});
        if self.ask_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        if let Some(limit) = max_tokens {
            let field = if self.completion_tokens {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            body[field] = limit.into();
        }
        if let Some(format) = self.formats.last() {
            body["response_format"] = format.clone();
        }
        body
    }

    /// Gives up the part that `fault` may be about. False if there is none.
    pub(super) fn concede(&mut self, fault: &Fault) -> bool {
        let mentions = |word| fault.detail.to_lowercase().contains(word);
        match fault.kind {
            Kind::Setting if !self.completion_tokens && mentions("max_completion_tokens") => {
                self.completion_tokens = true;
                true
            }
            Kind::BadRequest if self.ask_usage && mentions("stream_options") => {
                self.ask_usage = false;
                true
            }
            // Servers word this refusal in too many ways to match, and a rejected call is free.
            Kind::BadRequest => self.formats.pop().is_some(),
            // Some servers answer 500 to a schema that they can't compile.
            Kind::Outage
                if ["schema", "grammar", "response_format"]
                    .into_iter()
                    .any(mentions) =>
            {
                self.formats.pop().is_some()
            }
            _ => false,
        }
    }
}
