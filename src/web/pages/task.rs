//! One task's page, and the buttons that a task gets.

use std::sync::Arc;

use axum::extract::Query;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::ids::Random;
use crate::model::record::State as TaskState;
use crate::model::task::Task;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::gate::{self, Wait, Word};
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::{Action, Selection};
use crate::rules::{self, Operation, architect, graph, progress};
use crate::web::catalogue::Card;
use crate::web::markdown::Prose;
use crate::web::reply::{self, Reply};
use crate::web::{State, api};

const MOST_LINKS: usize = 100;

/// In the query, since a browser would resolve an id such as `..` in a path.
#[derive(Deserialize)]
pub(super) struct Name {
    id: String,
}

pub(super) async fn page(site: State, Query(name): Query<Name>) -> Reply {
    let catalogue = site.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let task = api::find(snapshot, &name.id)?;
    let result = site.queue.whole_result(snapshot, &task).await?;
    let explainer = Explainer::new(snapshot, site.queue.clock().calendar());
    let card = Card::of(&task, &explainer);
    let cards = |tasks: &mut dyn Iterator<Item = &Arc<Task>>| {
        Vec::from_iter(
            tasks
                .take(MOST_LINKS)
                .map(|task| Card::of(task, &explainer)),
        )
    };
    let others = || catalogue.cards.iter().map(|card| &card.task);
    let files = |paths: &[crate::model::path::QueuePath]| {
        let file = |path: &str| json!({"path": path, "exists": snapshot.entry(path).is_some()});
        Vec::from_iter(paths.iter().map(|path| file(path.as_str())))
    };
    let used = task.used();
    reply::json(&json!({
        "choices": choices(snapshot, &card, site.queue.clock().calendar()),
        "card": card,
        "input": Prose::of(&task.input()),
        "result": result.map(|result| Prose::of(&result)),
        "inputs": files(&task.inputs),
        "outputs": files(&task.outputs),
        "attempts": task.attempts,
        "has_transcript": progress::transcript(&task).is_some(),
        "priority": task.text("priority"),
        "created_at": task.created_at,
        "tokens": used.tokens(),
        "usd": used.usd,
        "unpriced_tokens": used.unpriced_tokens(),
        "parent": cards(&mut task.parent.iter().filter_map(|id| snapshot.dependency(id))),
        "upstream": cards(&mut graph::upstream(snapshot, &task)),
        "downstream": cards(&mut others().filter(|other| other.depends_on.contains(&task.id))),
        "subtasks": cards(&mut others().filter(|other| other.parent.as_ref() == Some(&task.id))),
    }))
}

/// What a person can do to the task as it stands, and what it asks.
pub(super) fn choices(snapshot: &Snapshot, card: &Card, now: Timestamp) -> Value {
    let task = &card.task;
    let is_waiting = card.standing == Phase::Stored(TaskState::Waiting);
    let question = gate::question(task);
    let is_open_question = question.is_some_and(|asked| !architect::seeks_verdict(task, asked));
    let gate = |word| Action::Gate(word);
    let offered = [
        ("approve", gate(Word::Approve), is_waiting),
        ("answer", gate(Word::Answer(String::new())), is_waiting),
        ("reject", gate(Word::Reject(String::new())), is_waiting),
        (
            "retry",
            Action::Retry { note: None },
            task.state.is_finished(),
        ),
        ("cancel", Action::Cancel, !task.state.is_finished()),
    ];
    let is_allowed = |action: &Action| {
        let selection = Selection {
            names: vec![task.file.clone()],
            ..Selection::default()
        };
        let operation = Operation::Steer {
            action: action.clone(),
            selection,
            by: String::new(),
        };
        rules::decide(snapshot, &operation, now, &mut Random::seeded(0)).is_ok()
    };
    let possible = offered
        .into_iter()
        .filter(|(_, action, is_apt)| *is_apt && is_allowed(action));
    let wants = match gate::wait(task).filter(|_| is_waiting) {
        Some(Wait::Start) => Some("start"),
        Some(_) if is_open_question => Some("answer"),
        Some(_) => Some("review"),
        None => None,
    };
    json!({
        "verbs": Vec::from_iter(possible.map(|(verb, ..)| verb)),
        "wants": wants,
        "question": question.map(Prose::of),
        "version": api::version(task),
    })
}
