//! The JSON API. Its routes and fields are stable.

mod chat;
mod reading;
mod steering;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use serde::de::DeserializeOwned;

use super::AppState;
use super::reply::{Refused, Reply};
use crate::format::document::Source;
use crate::format::task::Task;
use crate::format::text;
use crate::ops::Snapshot;

pub(super) fn routes() -> Router<Arc<AppState>> {
    Router::new()
        .route("/tasks", get(reading::tasks).post(steering::add))
        .route("/tasks/{id}", get(reading::task))
        .route("/tasks/{id}/result", get(reading::result))
        .route("/tasks/{id}/transcript", get(reading::transcript))
        .route("/tasks/{id}/commits", get(reading::commits))
        .route("/tasks/{id}/{action}", post(steering::steer))
        .route("/files/{*path}", get(reading::file))
        .route("/agents", get(reading::agents))
        .route("/preferences/{agent}", get(reading::preferences))
        .route("/usage", get(reading::usage))
        .route("/metrics", get(reading::metrics))
        .route("/search", get(reading::search))
        .route("/changes", get(reading::changes))
        .route("/chat", post(chat::ask))
}

pub(super) fn find(snapshot: &Snapshot, name: &str) -> Reply<Arc<Task>> {
    Ok(snapshot.find(name).map_err(crate::queue::Error::from)?)
}

/// Parses the body as a JSON object, whatever its Content-Type. An empty body counts as `{}`.
fn body<T: DeserializeOwned>(bytes: &[u8]) -> Reply<T> {
    let bytes = if bytes.trim_ascii().is_empty() {
        b"{}"
    } else {
        bytes
    };
    let refuse = |why: String| {
        Refused::bad(format!(
            "the request's body: {}",
            text::without_type_names(&why)
        ))
    };
    let source = Source::from_bytes(bytes).map_err(|flaw| refuse(flaw.to_string()))?;
    source.object().map_err(|flaw| refuse(flaw.to_string()))?;
    serde_json::from_str(source.text()).map_err(|error| refuse(error.to_string()))
}
