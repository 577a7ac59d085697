//! The routes that change nothing.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::json;

use super::{find, states};
use crate::ops::catalogue::{Column, Filter};
use crate::ops::view::usage::{Cut, Report};
use crate::ops::view::{self, team};
use crate::ops::{self, Explainer};
use crate::web::State;
use crate::web::reply::{self, Refused, Reply};

/// The timeout of a long poll. It is under a minute, after which proxies tend to hang up.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const MOST_COMMITS: usize = 200;
const MOST_HITS: u32 = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    state: Option<String>,
    group: Option<String>,
    agent: Option<String>,
    column: Option<Column>,
    #[serde(default)]
    q: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    since: Option<Date>,
}

/// What the client knows already.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    since: Option<String>,
    trouble: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    q: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Period {
    since: Option<String>,
    group: Option<String>,
}

pub(super) async fn tasks(app: State, Query(asked): Query<Listing>) -> Reply {
    let usual = if asked.column.is_some() {
        "all"
    } else {
        "pending"
    };
    let states = states(asked.state.as_deref().unwrap_or(usual))?;
    let catalogue = app.catalogue().await?;
    let entries = catalogue.select(&Filter {
        states: &states,
        group: asked.group.as_deref(),
        agent: asked.agent.as_deref(),
        column: asked.column,
    });
    let hits = app
        .searcher
        .find(&app.queue, &catalogue, entries, &asked.q)
        .await?;
    let page = hits.get(asked.offset..).unwrap_or_default();
    let page = &page[..page.len().min(asked.limit.unwrap_or(usize::MAX))];
    let cards = app
        .searcher
        .cards(&app.queue, &catalogue, page, &asked.q)
        .await?;
    app.queue.check_archive()?;
    Ok(([("x-total-count", hits.len())], Json(cards)).into_response())
}

pub(super) async fn task(app: State, Path(id): Path<String>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    let explainer = Explainer::new(&snapshot, app.queue.clock().calendar());
    let tag = [(header::ETAG, format!("\"{}\"", task.version()))];
    Ok((tag, Json(view::task(&task, &explainer))).into_response())
}

pub(super) async fn result(app: State, Path(id): Path<String>) -> Reply<String> {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    Ok(ops::read::result(&app.queue, &snapshot, &task).await?)
}

pub(super) async fn transcript(app: State, Path(id): Path<String>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    reply::json(&ops::read::transcript(&app.queue, &snapshot, &task, &app.repos).await?)
}

pub(super) async fn commits(app: State, Path(id): Path<String>) -> Reply {
    let task = find(&app.queue.snapshot(), &id)?;
    reply::json(&app.queue.log(Some(&task.id), MOST_COMMITS).await?)
}

pub(super) async fn diff(app: State, Path(id): Path<String>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    reply::download(
        ops::diff::of(&app.queue, &snapshot, &task, &app.repos, false)
            .await?
            .text,
    )
}

pub(super) async fn outputs(app: State, Path(id): Path<String>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    reply::json(&ops::outputs::list(&app.queue, &snapshot, &task).await?)
}

pub(super) async fn output(app: State, Path((id, path)): Path<(String, String)>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = find(&snapshot, &id)?;
    let (_, content) = ops::outputs::content(&app.queue, &snapshot, &task, &path).await?;
    reply::download(content.to_vec())
}

pub(super) async fn file(app: State, Path(path): Path<String>) -> Reply {
    let content =
        ops::read::file(&app.queue, &app.queue.snapshot(), &ops::read::path(&path)?).await?;
    reply::download(content.to_vec())
}

pub(super) async fn report(app: State, Query(asked): Query<Period>) -> Reply {
    let (snapshot, now) = (app.queue.snapshot().afresh(), app.queue.clock().calendar());
    let request = ops::report::Request::new(asked.since.as_deref(), asked.group, now);
    let request = request.map_err(|why| Refused::bad(format!("`since`: {why}")))?;
    let report = tokio::task::block_in_place(|| ops::report::report(&snapshot, request, now));
    app.queue.check_archive()?;
    reply::json(&report.map_err(Refused::missing)?)
}

pub(super) async fn agents(app: State) -> Reply {
    let (snapshot, now) = (app.queue.snapshot(), app.queue.clock().calendar());
    let agents = team::all(&snapshot)?.into_iter();
    reply::json(&Vec::from_iter(
        agents.map(|agent| team::as_json(&agent, &snapshot, now)),
    ))
}

pub(super) async fn preferences(app: State, Path(agent): Path<String>) -> Reply {
    let mut used = ops::memory::preferences(&app.queue, Some(&agent))?.found;
    used.retain(|preference| preference.in_prompt);
    reply::json(&used)
}

pub(super) async fn usage(app: State, Query(asked): Query<Since>) -> Reply {
    let cut = Cut {
        by_day: true,
        by_agent: true,
        by_model: true,
        since: asked.since,
        ..Cut::default()
    };
    let report = Report::of(&app.queue.snapshot(), &cut, app.queue.clock().calendar());
    reply::json(&report.map_err(Refused::conflict)?.to_json())
}

pub(super) async fn metrics(app: State) -> Reply {
    let is_reachable = app.news.borrow().trouble.is_none();
    let metrics = tokio::task::block_in_place(|| {
        ops::metrics::of(
            &app.queue,
            is_reachable,
            &mut crate::format::sync::lock(&app.waits),
        )
    });
    app.queue.check_archive()?;
    let kind = [(
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    )];
    Ok((kind, ops::metrics::to_text(&metrics)).into_response())
}

pub(super) async fn search(app: State, Query(asked): Query<Search>) -> Reply {
    reply::json(&ops::memory::search(&app.queue, &asked.q, None, MOST_HITS).await?)
}

/// A long poll that answers once the queue's commit differs from `since`, or the remote's
/// reachability changes.
pub(super) async fn changes(app: State, Query(known): Query<Known>) -> Reply {
    let mut news = app.news.subscribe();
    let now = news.borrow_and_update().clone();
    let commit = now.revision.as_ref().map(ToString::to_string);
    let knows_trouble = known.trouble.is_none_or(|it| it == now.trouble.is_some());
    if known.since.is_some() && known.since == commit && knows_trouble {
        let _ = tokio::time::timeout(LONGEST_WAIT, news.changed()).await;
    }
    let news = news.borrow().clone();
    reply::json(&json!({"commit": news.revision, "trouble": news.trouble}))
}
