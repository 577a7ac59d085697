//! The requests to the team, as a conversation.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::Query;
use serde_json::{Value, json};

use super::{PREVIEW_BYTES, SHOWN, Scope, task};
use crate::format::task::Task;
use crate::format::text;
use crate::ops;
use crate::ops::catalogue::Column;
use crate::web::State;
use crate::web::markdown::Prose;
use crate::web::reply::{self, Reply};

/// One page of requests, oldest first. The first page has the latest.
pub(super) async fn thread(app: State, Query(scope): Query<Scope>) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let mut requests = catalogue.those(|entry| entry.is_request);
    requests.sort_by_key(|entry| Reverse(entry.created_at()));
    let explainer = catalogue.explainer();
    let card = |task: &Arc<Task>| catalogue.card(task, &explainer);
    let exchange = |request: &Arc<Task>| -> Value {
        let mut steps = ops::read::descendants(snapshot, request);
        steps.sort_by_key(|step| step.created_at);
        let needy = steps
            .iter()
            .chain([request])
            .filter(|task| card(task).column == Column::Needs);
        let matter = |task: &Arc<Task>| {
            task::matter(&catalogue, &explainer, task, &task.input(), PREVIEW_BYTES)
        };
        json!({
                   "card": card(request),
        "handle": (!request.is_done()).then(|| task::handle(&catalogue, &explainer, request)),
                   "message": text::abridge(&request.input(), PREVIEW_BYTES),
                   "answered": ops::read::answered(request),
                   "steps": Vec::from_iter(steps.iter().take(SHOWN).map(card)),
                   "needs": Vec::from_iter(needy.take(SHOWN).map(matter)),
                   "report": request.result().filter(|_| request.state.is_finished()).map(|report| Prose::of(&report)),
                   "is_partial": request.document.get("result_file").is_some(),
               })
    };
    let page = requests.get(scope.offset..).unwrap_or_default();
    let mut exchanges = Vec::from_iter(catalogue.tasks(page, SHOWN).map(exchange));
    exchanges.reverse();
    let assistant = ops::ask::assistant(snapshot);
    reply::json(&json!({
        "assistant": assistant.as_ref().ok(),
        "obstacle": assistant.as_ref().err().map(ToString::to_string),
        "exchanges": exchanges,
        "count": requests.len(),
    }))
}
