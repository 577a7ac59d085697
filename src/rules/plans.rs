//! What is kept of a plan that worked.

use serde_json::{Value, json};

use super::draft::Draft;
use super::memory::patterns::{self, Success};
use super::suspension;
use crate::model::task::Task;
use crate::model::{plan, text};

/// Yields a pattern if `task`, which is giving its report, is a plan whose every step completed.
pub(super) fn learn(draft: &mut Draft<'_>, task: &Task, by: &str) {
    let ids = suspension::awaited(task);
    if task.kind.as_deref() != Some(plan::ASK) || ids.is_empty() {
        return;
    }
    let name = |id: &String| {
        Some(format!(
            "step{}",
            ids.iter().position(|other| other == id)? + 1
        ))
    };
    let step = |id: &String| {
        let step = draft
            .snapshot
            .dependency(id)
            .filter(|_| draft.snapshot.is_satisfied(id))?;
        // A step's input is about one request, while its title names the kind of work. A prompt is a
        // template, in which a model's text must open no tag.
        let title = text::one_line(text::head(step.title.as_deref()?, 200)).replace(['{', '}'], "");
        let mut fields = json!({
            "id": name(id)?,
            "name": title,
            "agent": step.agent.as_deref()?,
            "prompt": format!("{{{{ request }}}}\n\nYour part in this: {title}"),
            "depends_on": Vec::from_iter(step.depends_on.iter().filter_map(name)),
        });
        if step.approval.is_some() {
            fields["approval"] = step.field("approval")?;
        }
        Some(fields)
    };
    if let Some(steps) = ids.iter().map(step).collect::<Option<Vec<Value>>>() {
        let success = Success {
            source: &task.id,
            about: &task.input(),
            flow: json!({"parameters": {"request": {"description": "What is wanted"}}, "steps": steps}),
        };
        patterns::learn(draft, &success, by);
    }
}
