//! The routes that add a task, or act on some.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::{body, find, states, warnings};
use crate::format::document::{Document, Source};
use crate::format::task::Task;
use crate::ops::add::NewTasks;
use crate::ops::merge::Merge;
use crate::ops::steer::{Action, GateDecision};
use crate::ops::{self, Author, Selection, view};
use crate::web::reply::{self, Refused, Reply};
use crate::web::{State, guard};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Said {
    #[serde(default)]
    text: String,
    #[serde(default)]
    remember: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    into: Option<String>,
    #[serde(default)]
    done: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Many {
    action: String,
    ids: Option<Vec<String>>,
    group: Option<String>,
    state: Option<String>,
    #[serde(default)]
    text: String,
}

enum Verb {
    Steer(Action),
    Remove,
}

pub(super) async fn add(app: State, bytes: Bytes) -> Reply {
    let task = Source::from_bytes(&bytes).and_then(|source| source.object());
    let task = task.map_err(|flaw| Refused::bad(format!("not a task: {flaw}")))?;
    let new = NewTasks::new(vec![task], Author::Person)?;
    let added = ops::add::add(&app.queue, new)
        .await
        .map_err(Refused::of_creation)?;
    let mut shown = view::tasks(&app.queue, &added.tasks).remove(0);
    shown.set("warnings", &warnings(&added.problems));
    Ok((StatusCode::CREATED, Json(shown)).into_response())
}

pub(super) async fn steer(
    app: State,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Reply {
    let verb = Verb::named(&name, body(&bytes)?)?;
    one(&app, id, &headers, verb).await
}

/// The body has the fields to set. A null removes its field.
pub(super) async fn edit(
    app: State,
    Path(id): Path<String>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Reply {
    let fields: Document = body(&bytes)?;
    let change = |(key, _): (&str, _)| (key.to_owned(), fields.get(key).map(ToOwned::to_owned));
    let edit = Action::Edit(fields.entries().map(change).collect());
    one(&app, id, &headers, Verb::Steer(edit)).await
}

pub(super) async fn merge(
    app: State,
    Path(id): Path<String>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Reply {
    let Target { into, done } = body(&bytes)?;
    let task = find(&*app.queue.refresh().await?, &id)?;
    let merge = Merge {
        selection: as_seen(id, &headers),
        into,
        is_done: done,
    };
    let steps = Box::pin(ops::merge::merge(&app.queue, merge, &app.repos)).await?;
    match view::tasks(&app.queue, &steps).first() {
        Some(step) => reply::json(step),
        None => Err(Refused::conflict(format!(
            "{} changed no file, so there is nothing to merge",
            task.id
        ))),
    }
}

pub(super) async fn many(app: State, bytes: Bytes) -> Reply {
    let asked: Many = body(&bytes)?;
    let said = Said {
        text: asked.text,
        remember: false,
    };
    let verb = Verb::named(&asked.action, said).map_err(|refused| Refused::bad(refused.1))?;
    // An empty selection would mean every task.
    let is_chosen = asked
        .ids
        .as_ref()
        .map_or(asked.group.is_some() || asked.state.is_some(), |ids| {
            !ids.is_empty()
        });
    if !is_chosen {
        return Err(Refused::bad(
            "say which tasks: by `ids`, `group` or `state`",
        ));
    }
    let selection = Selection {
        group: asked.group,
        states: states(asked.state.as_deref().unwrap_or("all"))?,
        ..Selection::named(asked.ids.unwrap_or_default())
    };
    let changed = verb.apply(&app, selection).await?;
    reply::json(&json!({"changed": Vec::from_iter(changed.iter().map(|task| &task.id))}))
}

async fn one(app: &State, id: String, headers: &HeaderMap, verb: Verb) -> Reply {
    let task = find(&*app.queue.refresh().await?, &id)?;
    let changed = verb.apply(app, as_seen(id, headers)).await?;
    let changed = changed.into_iter().find(|changed| changed.id == task.id);
    reply::json(&view::tasks(&app.queue, &[changed.unwrap_or(task)]).first())
}

/// Selects one task, and only in the version that `If-Match` names.
fn as_seen(id: String, headers: &HeaderMap) -> Selection {
    let seen = guard::header(headers, "if-match").filter(|seen| *seen != "*");
    Selection {
        seen: seen.map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned()),
        ..Selection::named(vec![id])
    }
}

impl Verb {
    fn named(name: &str, Said { text, remember }: Said) -> Reply<Self> {
        if remember && name != "reject" {
            return Err(Refused::bad("only `reject` takes `remember`"));
        }
        let text = Some(text).filter(|text| !text.trim().is_empty());
        Ok(Self::Steer(match (name, text) {
            ("remove", None) => return Ok(Self::Remove),
            ("approve", None) => Action::Gate(GateDecision::Approve),
            ("cancel", None) => Action::Cancel,
            ("release", None) => Action::Release,
            ("reset", None) => Action::Reset,
            ("retry", note) => Action::Retry { note },
            ("reject", Some(note)) => Action::Gate(GateDecision::Reject { note, remember }),
            ("answer", Some(answer)) => Action::Gate(GateDecision::Answer(answer)),
            ("reject" | "answer", None) => {
                return Err(Refused::bad(format!("`{name}` needs a `text`")));
            }
            ("approve" | "cancel" | "release" | "reset" | "remove", Some(_)) => {
                return Err(Refused::bad(format!("`{name}` takes no `text`")));
            }
            _ => {
                return Err(Refused::missing(
                    "a task takes approve, reject, answer, release, reset, remove, cancel or retry",
                ));
            }
        }))
    }

    /// Returns the tasks that changed.
    async fn apply(self, app: &State, selection: Selection) -> Reply<Vec<Arc<Task>>> {
        Ok(match self {
            Self::Steer(action) => {
                ops::steer::steer(&app.queue, action, selection)
                    .await?
                    .tasks
            }
            Self::Remove => ops::steer::remove(&app.queue, selection).await?,
        })
    }
}
