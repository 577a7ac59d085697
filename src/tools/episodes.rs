//! `search_memory`: full-text search over the queue's history.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kit::{ToolError, parse};
use crate::attempt::Attempt;
use crate::format::{gate, text};
use crate::search::{self, Hit, Kind, Query};

const USUAL_HITS: u32 = 10;
const MOST_HITS: u32 = 50;

/// Search the team's earlier tasks, results, errors, notes and events, newest first. A match must hold
/// every word, so give one to three keywords.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    query: String,
    #[schemars(extend("enum" = ["task", "result", "error", "note", "event"]))]
    kind: Option<String>,
    /// 10 by default, and 50 at most.
    limit: Option<u32>,
}

pub(super) async fn search(attempt: &Attempt, arguments: Value) -> Result<String, ToolError> {
    let Search { query, kind, limit } = parse(arguments)?;
    let kind = kind.filter(|kind| !kind.trim().is_empty());
    let kind = kind.as_deref().map(Kind::parse).transpose();
    let kind = kind.map_err(|why| ToolError::Model(format!("bad arguments: `kind`: {why}")))?;
    let limit = limit.unwrap_or(USUAL_HITS).clamp(1, MOST_HITS);
    let query = Query::new(&query, kind, limit).map_err(ToolError::Model)?;
    let hits = match attempt.queue.git() {
        Some(store) => {
            let snapshot = attempt.queue.snapshot();
            search::search(store, snapshot.revision.as_ref(), query).await
        }
        None => Ok(Vec::new()),
    };
    // A task can be done without the history, so this error goes to the model and doesn't pause the worker.
    let hits = hits.map_err(|fault| {
        tracing::warn!("the history can't be searched: {fault}");
        ToolError::Model("the history can't be searched just now; go on without it".to_owned())
    })?;
    if hits.is_empty() {
        return Ok("[nothing holds all of those words]".to_owned());
    }
    Ok(Vec::from_iter(hits.iter().map(line)).join("\n"))
}

fn line(hit: &Hit) -> String {
    let mut line = format!("{} {}", hit.time.strftime("%F"), hit.kind.as_str());
    line.extend(hit.task.iter().map(|task| format!(" of {task}")));
    line.extend(hit.by.iter().map(|by| format!(" by {by}")));
    format!(
        "{}: {}",
        text::one_line(&line),
        gate::unmarked(&hit.snippet)
    )
}
