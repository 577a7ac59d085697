//! Answers the generated code's Chat Completions requests with the worker's own model.

use axum::body::Body;
use hyper::{Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::asking::{Asker, turn};
use crate::attempt::Failure;
use crate::executor::correction::CallError;
use crate::gateway::{json_reply, refusal};
use crate::llm::{Role, Shape, Turn};

#[derive(Deserialize)]
struct Asked {
    messages: Vec<Message>,
    temperature: Option<f64>,
    #[serde(default)]
    response_format: Value,
    stream: Option<bool>,
    tools: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: String,
}

/// The generated code chooses the messages, but has no say in where they are sent.
pub(super) async fn answer(asker: Asker<'_>, body: Value) -> Result<Response<Body>, Failure> {
    let refuse = |why: &str| {
        Ok(refusal(
            StatusCode::BAD_REQUEST,
            &asker.attempt.secrets.scrub(why),
        ))
    };
    let (turns, shape, temperature) = match read(body) {
        Ok(read) => read,
        Err(why) => return refuse(&why),
    };
    let before = asker.attempt.used();
    let reply = match asker.complete(turns, shape, temperature).await {
        Ok(reply) => asker.attempt.secrets.scrub(&reply),
        Err(CallError::Reply(why)) => return refuse(&why),
        Err(CallError::Other(failure)) => return Err(failure),
    };
    let used = asker.attempt.used().less(&before);
    let message = json!({"role": "assistant", "content": reply});
    let body = json!({
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens},
    });
    Ok(json_reply(StatusCode::OK, &body))
}

fn read(body: Value) -> Result<(Vec<Turn>, Shape, Option<f64>), String> {
    let asked: Asked = serde_json::from_value(body).map_err(|error| error.to_string())?;
    if asked.stream == Some(true) || asked.tools.is_some() {
        return Err("this endpoint takes no `stream` and no `tools`".to_owned());
    }
    if asked.messages.last().is_none_or(|last| last.role != "user") {
        return Err("the last message must be the user's".to_owned());
    }
    let one = |Message { role, content }| match role.as_str() {
        "system" | "developer" => Ok(turn(Role::System, content)),
        "user" => Ok(turn(Role::User, content)),
        "assistant" => Ok(turn(Role::Assistant, content)),
        _ => Err("a `role` is system, user or assistant".to_owned()),
    };
    let turns = asked
        .messages
        .into_iter()
        .map(one)
        .collect::<Result<_, _>>()?;
    let shape = match asked.response_format["type"].as_str() {
        Some("json_object" | "json_schema") => Shape::Json(None),
        _ => Shape::Text,
    };
    Ok((turns, shape, asked.temperature.map(|it| it.clamp(0.0, 2.0))))
}
