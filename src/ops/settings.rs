//! Pauses and resumes work, and sets budgets.

use serde_json::{Value, json};

use super::{Snapshot, bad_request, submit, view};
use crate::format::budget;
use crate::format::document::raw;
use crate::format::fields;
use crate::queue::{Error, Queue};
use crate::rules::Operation;

pub(crate) use crate::rules::policy::configure::{Change, Limit};

/// Reads dollars, with or without a `$`, or `unlimited`.
pub(crate) fn parse_limit(typed: &str) -> Result<Limit, String> {
    if fields::is_no_limit(&raw(typed)) {
        return Ok(Limit::Unlimited);
    }
    let dollars = budget::dollars(&raw(typed)).map_err(|why| format!("{why}, or `unlimited`"))?;
    Ok(Limit::Dollars(dollars.into()))
}

/// Returns whether anything changed.
pub(crate) async fn change(queue: &Queue, change: Change) -> Result<bool, Error> {
    if let Change::Budgets {
        agent: Some(_),
        day: None,
        ..
    } = change
    {
        return Err(bad_request(
            "an agent has only a budget for the day; give that too",
        ));
    }
    let outcome = submit(queue, |by| Operation::Configure { change, by }).await?;
    Ok(!outcome.files.is_empty())
}

/// How many tasks of the queue, or of `group`, are still claimed.
pub(crate) fn claimed(queue: &Queue, group: Option<&str>) -> usize {
    let snapshot = queue.snapshot();
    let tasks = snapshot.assigned();
    tasks
        .filter(|task| group.is_none() || task.group.as_deref() == group)
        .count()
}

/// What is paused, as JSON.
pub(crate) fn pauses(snapshot: &Snapshot) -> Value {
    let settings = snapshot.settings();
    json!({"paused": settings.paused, "paused_groups": settings.paused_groups})
}

/// Today's budgets, and that of a task which has none, as JSON.
pub(crate) fn budgets(queue: &Queue) -> Result<Value, Error> {
    let snapshot = queue.snapshot();
    let budgets = view::budgets::checked(&snapshot, queue.clock().calendar())?;
    Ok(json!({"budgets": budgets, "task": snapshot.settings().budget}))
}
