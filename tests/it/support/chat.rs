//! Chat Completions replies, for a scripted model.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::http::{Request, Response, Server};

/// The usage that every streamed reply reports.
pub(crate) const TOKENS_IN: u64 = 11;
pub(crate) const TOKENS_OUT: u64 = 7;

/// Gives these replies in turn, and then the last one for ever.
pub(crate) fn script(replies: impl IntoIterator<Item = Response>) -> Server {
    let replies = Mutex::new(VecDeque::from_iter(replies));
    Server::start(move |_| {
        let mut replies = replies.lock().unwrap();
        match replies.len() {
            1 => replies[0].clone(),
            _ => replies.pop_front().unwrap(),
        }
    })
}

pub(crate) fn say(text: &str) -> Response {
    stream("content", text, "stop")
}

/// Streams `text` in the delta's `field`, a word a chunk.
pub(crate) fn stream(field: &str, text: &str, finish_reason: &str) -> Response {
    let words = text
        .split_inclusive(' ')
        .map(|word| json!({"choices": [{"index": 0, "delta": {field: word}}]}));
    let end = [
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}),
        json!({"choices": [], "usage": {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}}),
    ];
    let events = words.chain(end).map(|chunk| format!("data: {chunk}\n\n"));
    let body = events.collect::<String>() + "data: [DONE]\n\n";
    Response::new(200, "Content-Type: text/event-stream", body)
}

pub(crate) fn error(status: u16, message: &str) -> Response {
    let body = json!({"error": {"message": message}}).to_string();
    Response::new(status, "Content-Type: application/json", body)
}

pub(crate) fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

/// The text of all the request's messages.
pub(crate) fn prompt(request: &Request) -> String {
    let body = body(request);
    let messages = body["messages"].as_array().unwrap().iter();
    let texts: Vec<_> = messages
        .map(|message| message["content"].as_str().unwrap())
        .collect();
    texts.join("\n")
}

/// Answers any request acceptably: with JSON of the shape asked for, or else with a sentence.
pub(crate) fn oblige(request: &Request) -> Response {
    match &body(request)["response_format"] {
        Value::Null => say("All is agreed."),
        format => say(&instance(&format["json_schema"]["schema"]).to_string()),
    }
}

/// A value that fits `schema`. Only the keywords that the games use are supported. With no schema,
/// the value is an object.
pub(crate) fn instance(schema: &Value) -> Value {
    if let Some(choice) = schema["enum"].get(0) {
        return choice.clone();
    }
    let at_least = |key: &str| schema[key].as_u64().unwrap_or(1);
    match schema["type"].as_str() {
        Some("string") => json!("x".repeat(at_least("minLength") as usize)),
        Some("integer" | "number") => json!(at_least("minimum")),
        Some("array") => json!(vec![
            instance(&schema["items"]);
            at_least("minItems") as usize
        ]),
        _ => match schema["properties"].as_object() {
            Some(properties) => properties
                .iter()
                .map(|(key, schema)| (key.clone(), instance(schema)))
                .collect(),
            None => json!({"agreed": true}),
        },
    }
}
