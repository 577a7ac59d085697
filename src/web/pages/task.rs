//! One task's page, and the buttons that a task gets.

use std::sync::Arc;

use axum::extract::Query;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::format::task::Task;
use crate::ops::catalogue::{Card, Entry};
use crate::ops::{self, Explainer, Phase, Snapshot};
use crate::web::markdown::Prose;
use crate::web::reply::{self, Reply};
use crate::web::{State, api};

const MOST_LINKS: usize = 100;

/// The task's id. It is a query parameter, since a browser would resolve an id such as `..` in a path.
#[derive(Deserialize)]
pub(super) struct Name {
    id: String,
}

pub(super) async fn page(app: State, Query(name): Query<Name>) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let task = api::find(snapshot, &name.id)?;
    let result = app.queue.whole_result(snapshot, &task).await?;
    let shown = ops::read::shown(&app.queue, snapshot, task.clone()).await;
    let explainer = Explainer::new(snapshot, app.queue.clock().calendar());
    let card = Card::of(&task, &explainer);
    let cards = |tasks: &mut dyn Iterator<Item = &Arc<Task>>| {
        Vec::from_iter(
            tasks
                .take(MOST_LINKS)
                .map(|task| Card::of(task, &explainer)),
        )
    };
    let others = |is_wanted: &dyn Fn(&Entry) -> bool| {
        catalogue.cards(&catalogue.those(is_wanted), MOST_LINKS)
    };
    let files = |paths: &[crate::format::path::QueuePath]| {
        let file = |path: &str| json!({"path": path, "exists": snapshot.entry(path).is_some()});
        Vec::from_iter(paths.iter().map(|path| file(path.as_str())))
    };
    let is_its_name = |name: &String| {
        *name == task.id || (task.member_of() == Some(name) && snapshot.means_group(name))
    };
    let used = task.used();
    reply::json(&json!({
        "choices": choices(snapshot, &task, card.standing, app.queue.clock().calendar()),
        "card": card,
        "input": Prose::of(&shown.input()),
        "result": result.map(|result| Prose::of(&result)),
        "inputs": files(&task.inputs),
        "outputs": files(&task.outputs),
        "attempts": task.attempts,
        "has_transcript": ops::read::has_transcript(&task),
        "priority": task.text("priority"),
        "created_at": task.created_at,
        "tokens": used.tokens(),
        "usd": used.usd,
        "unpriced_tokens": used.unpriced_tokens(),
        "parent": cards(&mut task.parent.iter().filter_map(|id| snapshot.dependency(id))),
        "upstream": cards(&mut ops::read::upstream(snapshot, &task)),
        "downstream": others(&|other| other.depends_on.iter().any(is_its_name)),
        "subtasks": others(&|other| other.parent.as_deref() == Some(&task.id)),
    }))
}

/// What a person can do to the task as it stands, and what it asks.
pub(super) fn choices(
    snapshot: &Snapshot,
    task: &Arc<Task>,
    standing: Phase,
    now: Timestamp,
) -> Value {
    let choices = ops::steer::choices(snapshot, task, standing, now);
    json!({
        "verbs": choices.verbs,
        "wants": choices.wants,
        "question": ops::read::question(task).map(Prose::of),
        "version": task.version(),
    })
}
