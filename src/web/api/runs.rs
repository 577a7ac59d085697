//! The routes for flows and their runs.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;

use super::{body, warnings};
use crate::format::document::Document;
use crate::format::fields;
use crate::format::flow::run::RunState;
use crate::ops::flows::{Changed, Create, Filter, Verb};
use crate::ops::{self, Author, Explainer, view};
use crate::queue::Run;
use crate::web::State;
use crate::web::reply::{self, Refused, Reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    flow: Option<String>,
    state: Option<String>,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewRun {
    /// A flow in the queue, or a learnt pattern.
    flow: String,
    #[serde(default)]
    parameters: Document,
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steering {
    step: Option<String>,
    text: Option<String>,
}

pub(super) async fn flows(app: State) -> Reply {
    reply::json(&view::runs::flows(&app.queue.snapshot()))
}

pub(super) async fn list(app: State, Query(asked): Query<Listing>) -> Reply {
    let states = asked.state.iter().flat_map(|list| list.split(','));
    let states: Result<Vec<_>, _> = states.map(RunState::parse).collect();
    let filter = Filter {
        states: &states.map_err(|why| Refused::bad(format!("`state`: {why}")))?,
        flow: asked.flow.as_deref(),
    };
    let runs = tokio::task::block_in_place(|| ops::flows::list(&app.queue.snapshot(), &filter));
    app.queue.check_archive()?;
    let page = runs
        .iter()
        .skip(asked.offset)
        .take(asked.limit.unwrap_or(usize::MAX));
    let page = Vec::from_iter(page.map(view::runs::summary));
    Ok(([("x-total-count", runs.len())], Json(page)).into_response())
}

pub(super) async fn show(app: State, Path(id): Path<String>) -> Reply {
    let run = Run::find(&app.queue.snapshot(), &id).map_err(Refused::missing)?;
    reply::json(&whole(&app, &run))
}

pub(super) async fn create(app: State, bytes: Bytes) -> Reply {
    let asked: NewRun = body(&bytes)?;
    let flow = ops::flows::find(&*app.queue.refresh().await?, &asked.flow);
    let given = asked
        .parameters
        .entries()
        .filter(|(name, _)| asked.parameters.get(name).is_some());
    let create = Create {
        flow: flow.map_err(Refused::of_creation)?,
        parameters: given
            .map(|(name, value)| (name.to_owned(), fields::text_or_json(value)))
            .collect(),
        id: asked.id,
        is_draft: false,
        written_by: Author::Person,
    };
    let created = ops::flows::create(&app.queue, create).await;
    let Changed { run, problems } = created.map_err(Refused::of_creation)?;
    let mut view = whole(&app, &run);
    view.set("warnings", &warnings(&problems));
    Ok((StatusCode::CREATED, Json(view)).into_response())
}

pub(super) async fn steer(
    app: State,
    Path((id, verb)): Path<(String, String)>,
    bytes: Bytes,
) -> Reply {
    let Steering { step, text } = body(&bytes)?;
    let note = text.filter(|text| !text.trim().is_empty());
    let verb = match (verb.as_str(), step, note) {
        ("start", None, None) => Verb::Start,
        ("cancel", step, None) => Verb::Cancel { step },
        ("retry", step, note) => Verb::Retry { step, note },
        ("start" | "cancel", ..) => {
            return Err(Refused::bad(
                "only `retry` takes a `text`, and `start` takes no `step`",
            ));
        }
        _ => return Err(Refused::missing("a run takes start, cancel or retry")),
    };
    Run::find(&*app.queue.refresh().await?, &id).map_err(Refused::missing)?;
    let changed = ops::flows::steer(&app.queue, &id, verb).await?;
    reply::json(&whole(&app, &changed.run))
}

fn whole(app: &State, run: &Run) -> Document {
    let snapshot = app.queue.snapshot();
    view::runs::whole(
        &snapshot,
        &Explainer::new(&snapshot, app.queue.clock().calendar()),
        run,
    )
}
