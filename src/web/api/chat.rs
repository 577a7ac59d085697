//! `POST /chat`: a request to the team, and its report.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::{body, find, steering};
use crate::model::record::State as TaskState;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;
use crate::rules::{delegate, plans};
use crate::web::State;
use crate::web::reply::{Refused, Reply};

const USUAL_WAIT_SECONDS: u64 = 600;
/// Looking at a large queue is costly, so it never follows every commit.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    message: String,
    agent: Option<String>,
    id: Option<String>,
    wait_seconds: Option<u64>,
}

pub(super) async fn ask(site: State, bytes: Bytes) -> Reply {
    let (asked, queue): (Request, _) = (body(&bytes)?, &site.queue);
    if asked.message.trim().is_empty() {
        return Err(Refused::bad("`message` is empty"));
    }
    let id = asked.id.filter(|id| !id.trim().is_empty());
    let id = id.unwrap_or_else(|| plans::request_id(&queue.random_id()));
    let snapshot = queue.refresh().await?;
    let task = plans::request(&snapshot, asked.agent.as_deref(), &id, &asked.message);
    let task = task.map_err(Refused::bad)?;
    let id = steering::publish(queue, &task).await?.id;

    let mut news = site.news.subscribe();
    let halt = || halt(&queue.snapshot(), &id, queue.clock().calendar());
    let watch = async {
        while halt().is_none() && news.changed().await.is_ok() {
            tokio::time::sleep(PAUSE).await;
        }
    };
    let patience = Duration::from_secs(asked.wait_seconds.unwrap_or(USUAL_WAIT_SECONDS));
    let _ = tokio::time::timeout(patience, watch).await;

    let snapshot = queue.snapshot();
    let task = find(&snapshot, &id)?;
    let (result, why) = match task.state {
        TaskState::Completed => (queue.whole_result(&snapshot, &task).await?, None),
        _ => (
            None,
            halt().or_else(|| {
                Explainer::new(&snapshot, queue.clock().calendar())
                    .task(&task)
                    .1
            }),
        ),
    };
    let status = if task.state.is_finished() {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    let answer = json!({"result": result, "id": id, "status": task.state.as_str(), "why": why});
    Ok((status, Json(answer)).into_response())
}

/// Why waiting any longer is no use: the request has ended, or needs a person.
fn halt(snapshot: &Snapshot, id: &str, now: jiff::Timestamp) -> Option<String> {
    let Ok(request) = find(snapshot, id) else {
        return Some("it was deleted".to_owned());
    };
    let explainer = Explainer::new(snapshot, now);
    if request.state.is_finished() {
        return explainer
            .task(&request)
            .1
            .or(Some(format!("it is {}", request.state)));
    }
    let stuck = explainer
        .stuck()
        .get(request.file.as_str())
        .map(ToString::to_string);
    let mut family = delegate::descendants(snapshot, &request)
        .into_iter()
        .chain([request]);
    stuck.or_else(|| {
        family.find_map(|task| match explainer.task(&task) {
            (Phase::Stored(TaskState::Waiting), why) => Some(format!("{}: {}", task.id, why?)),
            _ => None,
        })
    })
}
