//! The JSON API. Its routes and fields are stable.

pub(super) mod batches;
mod chat;
mod reading;
mod runs;
mod settings;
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
use crate::ops::{Phase, Problem, Snapshot};

pub(super) fn routes() -> Router<Arc<AppState>> {
    Router::new()
        .route("/tasks", get(reading::tasks).post(steering::add))
        .route("/tasks/{id}", get(reading::task))
        .route("/tasks/{id}/result", get(reading::result))
        .route("/tasks/{id}/transcript", get(reading::transcript))
        .route("/tasks/{id}/commits", get(reading::commits))
        .route("/tasks/{id}/diff", get(reading::diff))
        .route("/tasks/{id}/outputs", get(reading::outputs))
        .route("/tasks/{id}/outputs/{*path}", get(reading::output))
        .route("/tasks/{id}/edit", post(steering::edit))
        .route("/tasks/{id}/merge", post(steering::merge))
        .route("/tasks/{id}/{action}", post(steering::steer))
        .route("/steer", post(steering::many))
        .route("/batches", post(batches::add))
        .route("/export", get(batches::export))
        .route("/flows", get(runs::flows))
        .route("/runs", get(runs::list).post(runs::create))
        .route("/runs/{id}", get(runs::show))
        .route("/runs/{id}/{action}", post(runs::steer))
        .route("/pause", post(settings::pause))
        .route("/resume", post(settings::resume))
        .route(
            "/budget",
            get(settings::budgets).post(settings::set_budgets),
        )
        .route("/report", get(reading::report))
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

/// Parses states or phases with commas between. `all` gives none, which selects every task.
fn states(typed: &str) -> Reply<Vec<Phase>> {
    let states = match typed {
        all if all.trim().eq_ignore_ascii_case("all") => Ok(Vec::new()),
        list => list.split(',').map(Phase::parse).collect(),
    };
    states.map_err(|why| Refused::bad(format!("`state`: {why}, or all")))
}

fn warnings(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(ToString::to_string).collect()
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
