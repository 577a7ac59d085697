//! The queue as JSON, for `--json`, the board and the MCP server. The fields are a stable API.

pub(crate) mod budgets;
pub(crate) mod runs;
pub(crate) mod team;
pub(crate) mod usage;

use std::sync::Arc;

use crate::format::document::Document;
use crate::format::registry::{self, Agent};
use crate::format::task::{self, Task};
use crate::queue::Queue;
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;

/// The task's file as JSON. A field that has several spellings is given under its standard name,
/// and `file`, `ready`, `stale` and `why` are added.
pub(crate) fn task(task: &Task, explainer: &Explainer<'_>) -> Document {
    let (phase, why) = explainer.task(task);
    let mut view = task.document.clone();
    view.set_first("id", &task.id);
    view.set("type", &task.kind);
    view.set("state", task.state.as_str());
    view.set(
        "input",
        &task.input_key.and_then(|key| task.document.get(key)),
    );
    view.set("depends_on", &task.depends_on);
    view.set("outputs", &task.outputs);
    view.set("assigned_to", &task.assigned_to);
    view.set("result", &task.document.get("result"));
    view.set("attempts", &task::raw_attempts(&task.document));
    if let Some(parent) = task
        .document
        .get("parent")
        .or(task.document.get("parent_id"))
    {
        view.set("parent", parent);
    }
    view.set("file", &task.file);
    view.set("ready", &(phase == Phase::Ready));
    view.set("stale", &task.is_stale());
    view.set("why", &why);
    view
}

/// The view of each task, explained against the queue's latest snapshot.
pub(crate) fn tasks(queue: &Queue, tasks: &[Arc<Task>]) -> Vec<Document> {
    let snapshot = queue.snapshot();
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    tasks.iter().map(|each| task(each, &explainer)).collect()
}

/// The agent's entry, with the ids of the tasks that it holds.
pub(crate) fn agent(agent: &Agent, snapshot: &Snapshot) -> Document {
    let mut view = agent.document.clone();
    view.set("id", &agent.id);
    view.set("capabilities", &agent.capabilities);
    view.set("status", &status(agent, snapshot));
    view.set("last_seen", &agent.text("last_seen"));
    view.set("tasks", &holdings(agent, snapshot));
    view
}

/// The agent's status in the registry, except that `busy` and `idle` are derived from the tasks
/// that it holds.
pub(crate) fn status(agent: &Agent, snapshot: &Snapshot) -> String {
    match agent.status() {
        Some(status) if status != "busy" && status != "idle" => status,
        _ if holdings(agent, snapshot).is_empty() => "idle".to_owned(),
        _ => "busy".to_owned(),
    }
}

pub(crate) fn holdings<'a>(agent: &Agent, snapshot: &'a Snapshot) -> Vec<&'a str> {
    let is_holder = |task: &&Arc<Task>| {
        task.assigned_to
            .as_deref()
            .is_some_and(|holder| registry::same_agent(holder, &agent.id))
    };
    snapshot
        .assigned()
        .filter(is_holder)
        .map(|task| task.id.as_str())
        .collect()
}
