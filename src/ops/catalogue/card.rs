//! What a list shows of a task.

use jiff::Timestamp;
use serde::Serialize;

use super::Column;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::report::explain::{Explainer, Phase};

const TITLE_BYTES: usize = 200;
const WHY_BYTES: usize = 600;

/// A summary of a task. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Card {
    #[serde(skip)]
    pub(crate) standing: Phase,
    id: String,
    title: String,
    status: &'static str,
    phase: &'static str,
    pub(crate) column: Column,
    agent: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    group: Option<String>,
    file: String,
    why: Option<String>,
    updated_at: Option<Timestamp>,
    /// In a search: the text around the first word that was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) excerpt: Option<String>,
}

impl Card {
    pub(super) fn of(task: &Task, explainer: &Explainer<'_>, awaits_merge: bool) -> Self {
        let (standing, why) = explainer.task(task);
        let title = task.caption();
        let title = text::one_line(&short(title.trim(), TITLE_BYTES));
        Self {
            standing,
            id: task.id.clone(),
            title: if title.is_empty() {
                task.id.clone()
            } else {
                title
            },
            status: task.state.as_str(),
            phase: standing.as_str(),
            column: Column::of(standing, explainer.is_paused(task), awaits_merge),
            excerpt: None,
            agent: task.assigned_to.clone().or_else(|| task.agent.clone()),
            kind: task.kind.clone(),
            group: task.group.clone(),
            file: task.file.clone(),
            why: why.map(|why| short(&why, WHY_BYTES)),
            updated_at: task.updated_at().or(task.created_at),
        }
    }
}

fn short(whole: &str, bytes: usize) -> String {
    let head = text::head(whole, bytes);
    format!("{head}{}", if head.len() < whole.len() { "…" } else { "" })
}
