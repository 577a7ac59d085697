//! One task's page, and what every view needs of a task that a person decides about.

use std::sync::Arc;

use axum::extract::Query;
use serde_json::{Value, json};

use super::{Name, PREVIEW_BYTES, code};
use crate::format::each::Origin;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::format::{fields, ids};
use crate::ops::catalogue::{Catalogue, Entry};
use crate::ops::{self, Explainer};
use crate::web::markdown::{Prose, SHOWN_BYTES};
use crate::web::reply::{self, Reply};
use crate::web::{State, api};

const MOST_LINKS: usize = 100;
/// The fields that the page shows in places of their own.
const SHOWN_APART: [&str; 14] = [
    "id",
    "title",
    "type",
    "agent",
    "group",
    "priority",
    "state",
    "status",
    "inputs",
    "outputs",
    "parent",
    "parent_id",
    "created_at",
    "updated_at",
];

pub(super) async fn page(app: State, Query(name): Query<Name>) -> Reply {
    let catalogue = app.catalogue().await?;
    let snapshot = &catalogue.snapshot;
    let task = api::find(snapshot, &name.id)?;
    let result = app.queue.whole_result(snapshot, &task).await?;
    let shown = ops::read::shown(&app.queue, snapshot, task.clone()).await;
    let explainer = catalogue.explainer();
    let cards = |tasks: &mut dyn Iterator<Item = &Arc<Task>>| {
        Vec::from_iter(
            tasks
                .take(MOST_LINKS)
                .map(|task| catalogue.card(task, &explainer)),
        )
    };
    let others = |is_wanted: &dyn Fn(&Entry) -> bool| {
        catalogue.cards(&catalogue.those(is_wanted), MOST_LINKS)
    };
    let is_its_name = |name: &String| {
        *name == task.id || (task.member_of() == Some(name) && snapshot.means_group(name))
    };
    let used = task.used();
    let more = json!({
        "result": result.map(|result| Prose::of(&result)),
        "is_partial": false,
        "rejected": shown.text("rejected_result").map(|it| Prose::of(&it)),
        "note": task.text("retry_note"),
        "answered": ops::read::answered(&task),
        "attempts": task.attempts,
        "has_transcript": ops::read::has_transcript(&task),
        "priority": task.text("priority"),
        "created_at": task.created_at,
        "run": task.group.as_deref().filter(|group| snapshot.flows.run(group).is_some()),
        "tokens": used.input_tokens + used.output_tokens,
        "usd": used.usd,
        "estimated_usd": used.estimated_usd,
        "unpriced_tokens": used.unpriced_tokens(),
        "parent": cards(&mut task.parent.iter().filter_map(|id| snapshot.dependency(id))),
        "before": cards(&mut ops::read::upstream(snapshot, &task)),
        "downstream": others(&|other| other.depends_on.iter().any(is_its_name)),
        "subtasks": others(&|other| other.parent.as_deref() == Some(&task.id)),
    });
    let mut page = matter(&catalogue, &explainer, &task, &shown.input(), SHOWN_BYTES);
    for (key, value) in more.as_object().into_iter().flatten() {
        page[key] = value.clone();
    }
    reply::json(&page)
}

/// The task's card, and what a person can do to the task as it stands.
pub(super) fn handle(catalogue: &Catalogue, explainer: &Explainer<'_>, task: &Task) -> Value {
    let card = catalogue.card(task, explainer);
    let choices = ops::steer::choices(&catalogue.snapshot, task, card.standing, catalogue.now());
    json!({
        "card": card,
        "choices": {
            "verbs": choices.verbs,
            "wants": if catalogue.awaits_merge(task) { Some("merge") } else { choices.wants },
            "question": ops::read::question(task).map(Prose::of),
            "version": task.version(),
        },
    })
}

/// [`handle`], with all that the task asks and gave. Each text is cut at `bytes`.
pub(super) fn matter(
    catalogue: &Catalogue,
    explainer: &Explainer<'_>,
    task: &Task,
    input: &str,
    bytes: usize,
) -> Value {
    let snapshot = &catalogue.snapshot;
    let is_asked = |key: &str| {
        let is_ours = table::has(key, Trait::ByWorker) || table::has(key, Trait::Bookkeeping);
        let is_anothers_row = key == "row" && task.row.is_none();
        (!is_ours || is_anothers_row) && !SHOWN_APART.contains(&key) && task.input_key != Some(key)
    };
    let asks = task
        .document
        .entries()
        .filter(|(key, value)| is_asked(key) && !fields::is_blank(value) && value.get() != "[]");
    let asks = asks.map(|(key, value)| {
        (
            key,
            Prose::plain(&fields::text_or_json(value), PREVIEW_BYTES),
        )
    });
    let cells = Origin::of(task)
        .map(|origin| origin.cells)
        .unwrap_or_default();
    let row = cells
        .iter()
        .map(|(name, cell)| (name, Prose::plain(cell.text(), PREVIEW_BYTES)));
    let inputs = task
        .inputs
        .iter()
        .map(|path| json!({"path": path, "exists": snapshot.entry(path.as_str()).is_some()}));
    // The page asks for the outputs again when this changes.
    let outputs = ops::outputs::paths(task);
    let blobs = Vec::from_iter(
        outputs
            .iter()
            .map(|path| ops::outputs::in_queue(snapshot, path)),
    );
    let stamp = ids::digest(
        &json!([task.state.as_str(), task.attempts.len(), outputs, blobs]).to_string(),
        16,
    );

    let mut matter = handle(catalogue, explainer, task);
    matter["input"] = json!(Prose::plain(input, bytes));
    matter["asks"] = json!(Vec::from_iter(asks));
    matter["row"] = json!(Vec::from_iter(row));
    matter["inputs"] = inputs.collect();
    matter["result"] = json!(task.result().map(|result| Prose::within(&result, bytes)));
    matter["is_partial"] = task.document.get("result_file").is_some().into();
    matter["outputs_stamp"] = json!((!outputs.is_empty()).then_some(stamp));
    matter["verdicts"] = code::verdicts(task);
    matter["work"] = json!(code::work(catalogue, task));
    matter
}
