//! The routes that pause work and set budgets.

use axum::body::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::body;
use crate::format::fields;
use crate::ops::settings::{self, Change};
use crate::web::State;
use crate::web::reply::{self, Refused, Reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    group: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    day: Option<Box<RawValue>>,
    task: Option<Box<RawValue>>,
    agent: Option<String>,
}

pub(super) async fn pause(app: State, bytes: Bytes) -> Reply {
    settings::change(&app.queue, Change::Pause(body::<Scope>(&bytes)?.group)).await?;
    reply::json(&settings::pauses(&app.queue.snapshot()))
}

pub(super) async fn resume(app: State, bytes: Bytes) -> Reply {
    settings::change(&app.queue, Change::Resume(body::<Scope>(&bytes)?.group)).await?;
    reply::json(&settings::pauses(&app.queue.snapshot()))
}

pub(super) async fn budgets(app: State) -> Reply {
    reply::json(&settings::budgets(&app.queue)?)
}

pub(super) async fn set_budgets(app: State, bytes: Bytes) -> Reply {
    let asked: Limits = body(&bytes)?;
    let limit = |name: &str, given: Option<Box<RawValue>>| {
        let limit = given.map(|raw| settings::parse_limit(&fields::text_or_json(&raw)));
        limit
            .transpose()
            .map_err(|why| Refused::bad(format!("`{name}`: {why}")))
    };
    let (day, task) = (limit("day", asked.day)?, limit("task", asked.task)?);
    if day.or(task).is_none() {
        return Err(Refused::bad(
            "give `day` or `task`, in dollars or as `unlimited`",
        ));
    }
    settings::change(
        &app.queue,
        Change::Budgets {
            agent: asked.agent,
            day,
            task,
        },
    )
    .await?;
    budgets(app).await
}
