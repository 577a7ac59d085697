//! Streamed replies in the APIs that coding agents use: a call of the shell, or else an answer.
//!
//! Each reply counts 100 tokens in and 20 out.

use serde_json::{Value, json};

use crate::support::http::{Request, Response};

pub(super) const ANSWER: &str = "Done.";

/// Runs `command` with whichever shell tool the program offers, or answers if there is no command.
pub(super) fn reply(request: &Request, command: Option<&str>) -> Response {
    let path = request.target.split('?').next().unwrap_or_default();
    let asked: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let offered = asked["tools"].to_string();
    let shell = ["Bash", "bash", "exec_command", "run_shell_command"].into_iter();
    let shell = shell
        .into_iter()
        .find(|name| offered.contains(&format!("\"name\":\"{name}\"")));
    let call = shell.zip(command).map(|(name, command)| match name {
        "exec_command" => (name, json!({"cmd": command, "yield_time_ms": 30_000})),
        _ => (name, json!({"command": command, "description": "Work"})),
    });
    let id = format!("call_{}", uuid::Uuid::new_v4().simple());
    if path.ends_with("/messages") {
        messages(&asked["model"], &id, call)
    } else if path.ends_with("/responses") {
        responses(&id, call)
    } else if path.ends_with(":streamGenerateContent") {
        gemini(call)
    } else {
        Response::new(404, "Content-Type: application/json", "{}")
    }
}

/// Whether the conversation already holds a tool's result.
pub(super) fn has_result(request: &Request) -> bool {
    let body = String::from_utf8_lossy(&request.body);
    let marks = [
        "\"tool_use_id\"",
        "\"function_call_output\"",
        "\"functionResponse\"",
    ];
    marks.iter().any(|mark| body.contains(mark))
}

fn messages(model: &Value, id: &str, call: Option<(&str, Value)>) -> Response {
    let (block, delta, reason) = match call {
        Some((name, input)) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": ANSWER}),
            "end_turn",
        ),
    };
    events([
        json!({"type": "message_start", "message": {"id": id, "type": "message", "role": "assistant",
            "model": model, "content": [], "usage": {"input_tokens": 100, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}),
        json!({"type": "message_stop"}),
    ])
}

fn responses(id: &str, call: Option<(&str, Value)>) -> Response {
    let item = match call {
        Some((name, input)) => {
            json!({"type": "function_call", "name": name, "call_id": id, "arguments": input.to_string()})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]})
        }
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 120});
    events([
        json!({"type": "response.created", "response": {"id": "r"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}),
    ])
}

fn gemini(call: Option<(&str, Value)>) -> Response {
    let part = match call {
        Some((name, args)) => json!({"functionCall": {"name": name, "args": args}}),
        None => json!({"text": ANSWER}),
    };
    events([json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 15,
            "thoughtsTokenCount": 5, "totalTokenCount": 120},
    })])
}

fn events(events: impl IntoIterator<Item = Value>) -> Response {
    let event = |event: Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let body: String = events.into_iter().map(event).collect();
    Response::new(200, "Content-Type: text/event-stream", body)
}
