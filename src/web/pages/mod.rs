//! The data for each view of the page, in one request. These routes ship with the page and aren't a
//! stable API.

mod graph;
mod task;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::markdown::Prose;
use super::reply::{self, Reply};
use super::{AppState, State};
use crate::format::builtin::Builtin;
use crate::format::record::State::{
    Assigned, Cancelled, Completed, Failed, Skipped, Suspended, Waiting,
};
use crate::format::registry;
use crate::format::task::Task;
use crate::ops::catalogue::{Card, Filter};
use crate::ops::view::{self, team};
use crate::ops::{self, Phase};

const NEEDY: &[Phase] = &[Phase::Stored(Waiting), Phase::Held, Phase::Stale];
const COLUMNS: [(&str, &[Phase]); 6] = [
    ("blocked", &[Phase::Blocked, Phase::Stored(Suspended)]),
    ("ready", &[Phase::Ready]),
    ("running", &[Phase::Stored(Assigned), Phase::Reviewing]),
    ("needs", NEEDY),
    ("done", &[Phase::Stored(Completed), Phase::Stored(Skipped)]),
    ("failed", &[Phase::Stored(Failed), Phase::Stored(Cancelled)]),
];
/// The most items in one list of a view. The search view pages through the rest.
const SHOWN: usize = 30;
const MOST_GROUPS: usize = 200;
const PREVIEW_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
struct Scope {
    group: Option<String>,
}

pub(super) fn routes() -> Router<Arc<AppState>> {
    Router::new()
        .route("/frame", get(frame))
        .route("/board", get(board))
        .route("/graph", get(graph::drawn))
        .route("/needs", get(needs))
        .route("/agents", get(agents))
        .route("/chat", get(chat))
        .route("/task", get(task::page))
}

/// The data for the frame around every view, and the suggestions for the new-task form.
async fn frame(app: State) -> Reply {
    let (catalogue, now) = (app.catalogue().await?, app.queue.clock().calendar());
    let (snapshot, entries) = (&catalogue.snapshot, &catalogue.entries);
    let agents = team::with_roles(snapshot);
    let mut types = BTreeSet::from_iter(agents.iter().flat_map(|agent| &agent.capabilities));
    types.retain(|kind| *kind != registry::ANY && !Builtin::is_reserved(kind));
    let groups = entries.iter().filter_map(|entry| entry.group.as_deref());
    let mut groups = indexmap::IndexSet::<_>::from_iter(groups);
    groups.truncate(MOST_GROUPS);
    groups.sort_unstable();

    let unreadable = (snapshot.unreadable())
        .chain(snapshot.registry_flaw().map(|flaw| ("agents.json", flaw)))
        .map(|(file, flaw)| format!("{file} can't be read: {flaw}"));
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
        "needs": entries.iter().filter(|entry| NEEDY.contains(&entry.standing)).count(),
        "warnings": Vec::from_iter(warnings.take(SHOWN)),
        "types": types,
        "agents": Vec::from_iter(agents.iter().map(|agent| &agent.id)),
        "groups": groups,
    }))
}

async fn board(app: State, Query(scope): Query<Scope>) -> Reply {
    let catalogue = app.catalogue().await?;
    let entries = catalogue.select(&Filter {
        group: scope.group.as_deref(),
        ..Filter::default()
    })?;
    let column = |(name, phases): (&'static str, &[Phase])| {
        let own = entries
            .iter()
            .filter(|entry| phases.contains(&entry.standing));
        let own = Vec::from_iter(own.copied());
        let column = json!({
            "count": own.len(),
            "states": Vec::from_iter(phases.iter().map(|phase| phase.as_str())).join(","),
            "cards": catalogue.cards(&own, SHOWN),
        });
        (name, column)
    };
    reply::json(&IndexMap::<_, _>::from_iter(COLUMNS.map(column)))
}

async fn needs(app: State) -> Reply {
    let catalogue = app.catalogue().await?;
    let mut entries = catalogue.those(|entry| NEEDY.contains(&entry.standing));
    entries.sort_by_key(|entry| entry.standing != Phase::Stored(Waiting));
    let explainer = catalogue.explainer();
    let item = |task: &Arc<Task>| {
        let card = Card::of(task, &explainer);
        let upstream = ops::read::upstream(&catalogue.snapshot, task);
        let unmet = upstream.filter(|task| !task.is_done());
        let preview = |text: String| Prose::within(&text, PREVIEW_BYTES);
        json!({
            "card": card,
            "choices": task::choices(&catalogue.snapshot, task, card.standing, app.queue.clock().calendar()),
            "input": preview(task.input()),
            "result": task.result().map(preview),
            "is_partial": task.document.get("result_file").is_some(),
            "outputs": task.outputs,
            "upstream": Vec::from_iter(unmet.take(SHOWN).map(|task| Card::of(task, &explainer))),
        })
    };
    let items = Vec::from_iter(catalogue.tasks(&entries, SHOWN).map(item));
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
        })?;
        let mut view = team::as_json(agent, snapshot, now);
        view.remove("system_prompt");
        view.set("duty", &team::duty(agent, snapshot, now));
        view.set("cards", &catalogue.cards(&held, SHOWN));
        Ok(view)
    };
    let agents = team::with_roles(snapshot);
    reply::json(&agents.iter().map(describe).collect::<Reply<Vec<_>>>()?)
}

/// The latest requests to the team, oldest first.
async fn chat(app: State) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let mut requests = catalogue.those(|entry| entry.is_request);
    requests.sort_by_key(|entry| Reverse(entry.created_at()));
    let explainer = catalogue.explainer();
    let exchange = |task: &Arc<Task>| -> Value {
        let mut steps = ops::read::descendants(snapshot, task);
        steps.sort_by_key(|step| step.created_at);
        json!({
            "card": Card::of(task, &explainer),
            "question": ops::read::question(task).map(Prose::of),
            "message": crate::format::text::abridge(&task.input(), PREVIEW_BYTES),
            "steps": Vec::from_iter(steps.iter().take(SHOWN).map(|step| Card::of(step, &explainer))),
            "report": task.result().map(|report| Prose::of(&report)),
            "is_partial": task.document.get("result_file").is_some(),
        })
    };
    let mut exchanges = Vec::from_iter(catalogue.tasks(&requests, SHOWN).map(exchange));
    exchanges.reverse();
    let assistant = ops::ask::assistant(snapshot);
    reply::json(&json!({
        "assistant": assistant.as_ref().ok(),
        "obstacle": assistant.as_ref().err().map(ToString::to_string),
        "exchanges": exchanges,
    }))
}
