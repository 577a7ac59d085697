//! The data for each view of the page, in one request. These routes ship with the page and aren't a
//! stable API.

mod ask;
mod batches;
mod code;
mod forms;
mod graph;
mod spending;
mod task;

use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::routing::{get, post};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::reply::{self, Refused, Reply};
use super::{AppState, State};
use crate::format::record::State::{Assigned, Waiting};
use crate::format::task::Task;
use crate::format::{path, registry};
use crate::ops::catalogue::{Column, Filter};
use crate::ops::view::{self, team};
use crate::ops::{self, Phase};
use crate::queue::Run;

/// The most items in one list of a view. The search view pages through the rest.
const SHOWN: usize = 30;
const MOST_GROUPS: usize = 200;
const PREVIEW_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
struct Scope {
    group: Option<String>,
    #[serde(default)]
    offset: usize,
}

/// A task's or a run's id. It is a query parameter, since a browser would resolve an id such as `..` in a path.
#[derive(Deserialize)]
struct Name {
    id: String,
}

pub(super) fn routes() -> Router<Arc<AppState>> {
    Router::new()
        .route("/frame", get(frame))
        .route("/board", get(board))
        .route("/graph", get(graph::drawn))
        .route("/needs", get(needs))
        .route("/agents", get(agents))
        .route("/chat", get(ask::thread))
        .route("/spending", get(spending::page))
        .route("/task", get(task::page))
        .route("/diff", get(code::diff))
        .route("/run", get(run))
        .route("/batches", get(batches::list))
        .route("/rows", get(batches::rows))
        .route("/columns", post(batches::columns))
        .route("/suggestions", get(forms::suggestions))
        .route("/pick", get(forms::pick))
        .route("/source", get(forms::source))
}

/// The data for the frame around every view.
async fn frame(app: State) -> Reply {
    let (catalogue, now) = (app.catalogue().await?, app.queue.clock().calendar());
    let (snapshot, entries) = (&catalogue.snapshot, &catalogue.entries);
    let groups = entries.iter().filter_map(|entry| entry.group.as_deref());
    let mut groups = indexmap::IndexSet::<_>::from_iter(groups);
    groups.truncate(MOST_GROUPS);
    groups.sort_unstable();

    let settings = snapshot.settings();
    let unreadable = (settings.hold.iter().map(|flaw| (path::SETTINGS, flaw)))
        .chain(snapshot.unreadable())
        .chain(snapshot.registry_flaw().map(|flaw| (path::REGISTRY, flaw)))
        .map(|(file, flaw)| format!("{file} can't be read: {flaw}"));
    let agents = team::with_roles(snapshot);
    let paused = (agents.iter()).filter_map(|agent| {
        Some(format!(
            "{} is paused: {}",
            agent.id,
            agent.text("pause_reason")?
        ))
    });
    let warnings = app
        .queue
        .rewind()
        .into_iter()
        .chain(paused)
        .chain(unreadable);
    let (remote, branch) = app.queue.whereabouts();
    reply::json(&json!({
        "remote": remote,
        "branch": branch,
        "today": view::budgets::day(snapshot, now),
        "needs": entries.iter().filter(|entry| catalogue.column(entry) == Column::Needs).count(),
        "warnings": Vec::from_iter(warnings.take(SHOWN)),
        "groups": groups,
        "paused": settings.paused,
        "paused_groups": settings.paused_groups,
    }))
}

async fn board(app: State, Query(scope): Query<Scope>) -> Reply {
    let catalogue = app.catalogue().await?;
    let mut columns = IndexMap::<_, Vec<_>>::from_iter(Column::ALL.map(|it| (it, Vec::new())));
    let filter = Filter {
        group: scope.group.as_deref(),
        ..Filter::default()
    };
    for entry in catalogue.select(&filter) {
        columns[catalogue.column(entry) as usize].push(entry);
    }
    let shown = columns.into_iter().map(|(column, own)| {
        (
            column,
            json!({"count": own.len(), "cards": catalogue.cards(&own, SHOWN)}),
        )
    });
    reply::json(&IndexMap::<_, _>::from_iter(shown))
}

async fn needs(app: State, Query(scope): Query<Scope>) -> Reply {
    let catalogue = app.catalogue().await?;
    let mut entries = catalogue.those(|entry| catalogue.column(entry) == Column::Needs);
    // Oldest first within each kind, so that a newcomer moves nothing that a person is reading.
    entries.sort_by_key(|entry| {
        let is_stuck = matches!(entry.standing, Phase::Held | Phase::Stale);
        (
            is_stuck,
            entry.standing != Phase::Stored(Waiting),
            entry.created_at(),
        )
    });
    let page = entries.get(scope.offset..).unwrap_or_default();
    let mut items = Vec::new();
    for needy in Vec::from_iter(catalogue.tasks(page, SHOWN)) {
        let shown = ops::read::shown(&app.queue, &catalogue.snapshot, needy.clone()).await;
        let explainer = catalogue.explainer();
        let mut item = task::matter(&catalogue, &explainer, needy, &shown.input(), PREVIEW_BYTES);
        let unmet = ops::read::upstream(&catalogue.snapshot, needy).filter(|task| !task.is_done());
        let unmet = unmet
            .take(SHOWN)
            .map(|task| task::handle(&catalogue, &explainer, task));
        item["upstream"] = unmet.collect();
        items.push(item);
    }
    reply::json(&json!({"count": entries.len(), "items": items}))
}

async fn agents(app: State) -> Reply {
    let (catalogue, now) = (app.catalogue().await?, app.queue.clock().calendar());
    let snapshot = &catalogue.snapshot;
    let describe = |agent: &registry::Agent| {
        let held = catalogue.select(&Filter {
            states: &[Phase::Stored(Assigned)],
            agent: Some(&agent.id),
            ..Filter::default()
        });
        let mut view = team::as_json(agent, snapshot, now);
        view.remove("system_prompt");
        view.set("duty", &team::duty(agent, snapshot, now));
        view.set("cards", &catalogue.cards(&held, SHOWN));
        view
    };
    reply::json(&Vec::from_iter(
        team::with_holders(snapshot).iter().map(describe),
    ))
}

/// A run, with a card for each step that has a task.
async fn run(app: State, Query(name): Query<Name>) -> Reply {
    let catalogue = app.catalogue().await?;
    let (snapshot, explainer) = (&catalogue.snapshot, catalogue.explainer());
    let run = Run::find(snapshot, &name.id).map_err(Refused::missing)?;
    let card = |task: &Arc<Task>| catalogue.card(task, &explainer);
    let steps = ops::flows::steps(snapshot, &run);
    let steps = steps
        .iter()
        .map(|step| json!({"step": step.id, "card": step.task.map(card)}));
    let mut view = view::runs::summary(&run);
    view.set("steps", &Vec::from_iter(steps));
    reply::json(&view)
}
