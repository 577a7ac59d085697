//! Where a task that a model writes may put its files.

use crate::format::builtin::Builtin;
use crate::format::document::Document;
use crate::format::each::fan::Fan;
use crate::format::fields;
use crate::format::path::QueuePath;

pub(in crate::rules) fn is_open(path: &QueuePath) -> bool {
    (["results/", "docs/"].iter()).any(|open| path.as_str().starts_with(open))
}

/// Limits a task from an agent host to the output folders of a subtask, `results/` and `docs/`. So
/// the task can't replace `AGENTS.md`, or code.
pub(crate) fn check_outputs(task: &Document) -> Result<(), String> {
    let kind = task.get("type").and_then(|kind| fields::name(kind).ok());
    if kind.is_some_and(|kind| kind.eq_ignore_ascii_case(Builtin::Each.as_str())) {
        let input = task.get("input").map(fields::text_or_json);
        let fan: Fan = serde_json::from_str(&input.unwrap_or_default()).map_err(|_| {
            format!(
                "only a flow's `each` makes a task of the type {}",
                Builtin::Each
            )
        })?;
        check_outputs(&fan.task)?;
    }
    let outputs = task.get("outputs").filter(|it| !fields::is_blank(it));
    let outputs = outputs.map(fields::names).transpose();
    for output in (outputs.map_err(|why| format!("`outputs`: {why}"))?).unwrap_or_default() {
        let path = QueuePath::parse(&output)?;
        if !is_open(&path) {
            return Err(format!(
                "`outputs` must be under results/ or docs/, and \"{path}\" isn't"
            ));
        }
    }
    Ok(())
}
