//! The routes that change nothing.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::json;

use super::find;
use crate::ops::catalogue::Filter;
use crate::ops::view::usage::{Cut, Report};
use crate::ops::view::{self, team};
use crate::ops::{self, Explainer, Phase};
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
    #[serde(default)]
    q: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Since<T> {
    since: Option<T>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    q: String,
}

pub(super) async fn tasks(app: State, Query(asked): Query<Listing>) -> Reply {
    let states = match asked.state.as_deref().unwrap_or("pending") {
        all if all.trim().eq_ignore_ascii_case("all") => Ok(Vec::new()),
        list => list.split(',').map(Phase::parse).collect(),
    };
    let states = states.map_err(|why| Refused::bad(format!("`state`: {why}, or all")))?;
    let catalogue = app.catalogue().await?;
    let entries = catalogue.select(&Filter {
        states: &states,
        group: asked.group.as_deref(),
        agent: asked.agent.as_deref(),
        words: &asked.q,
    })?;
    let page = entries.get(asked.offset..).unwrap_or_default();
    let page = catalogue.cards(page, asked.limit.unwrap_or(usize::MAX));
    app.queue.check_archive()?;
    Ok(([("x-total-count", entries.len())], Json(page)).into_response())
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

/// Serves a file of the queue, always as a download: a model may have written a page with a script in it.
pub(super) async fn file(app: State, Path(path): Path<String>) -> Reply {
    let content =
        ops::read::file(&app.queue, &app.queue.snapshot(), &ops::read::path(&path)?).await?;
    Ok((
        [(header::CONTENT_DISPOSITION, "attachment")],
        content.to_vec(),
    )
        .into_response())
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

pub(super) async fn usage(app: State, Query(asked): Query<Since<Date>>) -> Reply {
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
    let metrics = tokio::task::block_in_place(|| ops::metrics::of(&app.queue, is_reachable));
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
pub(super) async fn changes(app: State, Query(asked): Query<Since<String>>) -> Reply {
    let mut news = app.news.subscribe();
    let commit = news
        .borrow_and_update()
        .revision
        .as_ref()
        .map(ToString::to_string);
    if asked.since.is_some() && asked.since == commit {
        let _ = tokio::time::timeout(LONGEST_WAIT, news.changed()).await;
    }
    let news = news.borrow().clone();
    reply::json(&json!({"commit": news.revision, "trouble": news.trouble}))
}
