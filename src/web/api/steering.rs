//! Adding a task, and what a person does to one.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::{body, find, version};
use crate::model::document::{Document, Source};
use crate::model::fields;
use crate::model::task::Task;
use crate::queue::{ErrorKind, Queue};
use crate::rules::Operation;
use crate::rules::gate::{self, Word};
use crate::rules::steer::{Action, Selection};
use crate::view;
use crate::web::reply::{self, Refused, Reply};
use crate::web::{State, guard};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Said {
    #[serde(default)]
    text: String,
}

pub(super) async fn add(site: State, bytes: Bytes) -> Reply {
    let task = Source::from_bytes(&bytes).and_then(|source| source.object());
    let task = task.map_err(|flaw| Refused::bad(format!("not a task: {flaw}")))?;
    let has_any = |keys: &[&str]| {
        (keys.iter().filter_map(|key| task.get(key))).any(|it| !fields::is_blank(it))
    };
    if !has_any(&["type", "agent"]) {
        return Err(Refused::bad(
            "the task needs a `type` or an `agent`, to say who can take it",
        ));
    }
    if !has_any(&["input", "inputs", "prompt", "description", "title"]) {
        return Err(Refused::bad(
            "the task asks for nothing: give it a `title` or an `input`",
        ));
    }
    let added = [Arc::new(publish(&site.queue, &task).await?)];
    Ok((
        StatusCode::CREATED,
        Json(view::tasks(&site.queue, &added).first()),
    )
        .into_response())
}

/// A conflict only ever means that the id is taken, so a client that sends again can take it for success.
pub(super) async fn publish(queue: &Queue, task: &Document) -> Reply<Task> {
    queue.add(task).await.map_err(|error| {
        let id = task.get("id").and_then(|id| fields::name(id).ok());
        let is_taken = id.is_some_and(|id| !queue.snapshot().named(&id).is_empty());
        match error.kind() {
            ErrorKind::Invalid if !is_taken => Refused::bad(error),
            _ => error.into(),
        }
    })
}

pub(super) async fn steer(
    site: State,
    Path((id, verb)): Path<(String, String)>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Reply {
    let Said { text } = body(&bytes)?;
    let text = Some(text).filter(|text| !text.trim().is_empty());
    let check = |text: &String| gate::check_text("`text`", text).map_err(Refused::bad);
    text.iter().try_for_each(check)?;
    let action = match (verb.as_str(), text) {
        ("approve", None) => Action::Gate(Word::Approve),
        ("cancel", None) => Action::Cancel,
        ("retry", note) => Action::Retry { note },
        ("reject", Some(note)) => Action::Gate(Word::Reject(note)),
        ("answer", Some(answer)) => Action::Gate(Word::Answer(answer)),
        ("reject" | "answer", None) => {
            return Err(Refused::bad(format!("`{verb}` needs a `text`")));
        }
        ("approve" | "cancel", Some(_)) => {
            return Err(Refused::bad(format!("`{verb}` takes no `text`")));
        }
        _ => {
            return Err(Refused::missing(
                "a task takes approve, reject, answer, cancel or retry",
            ));
        }
    };
    let queue = &site.queue;
    let task = find(&*queue.refresh().await?, &id)?;
    // Nobody should approve a result that has replaced the one they read, or pay for a second click.
    let seen = guard::header(&headers, "if-match").filter(|seen| *seen != "*");
    if seen.is_some_and(|seen| seen.trim_start_matches("W/").trim_matches('"') != version(&task)) {
        let why = format!(
            "{} has changed since you saw it, so nothing was done; look again",
            task.id
        );
        return Err(Refused(StatusCode::PRECONDITION_FAILED, why));
    }
    let selection = Selection {
        names: vec![id],
        ..Selection::default()
    };
    let by = queue.user().await;
    let changed = queue
        .submit(Operation::Steer {
            action,
            selection,
            by,
        })
        .await?
        .tasks;
    let changed = changed.into_iter().find(|changed| changed.id == task.id);
    reply::json(&view::tasks(queue, &[changed.unwrap_or(task)]).first())
}
