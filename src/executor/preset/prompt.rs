//! What a coding agent is told. It reads attachments and earlier outputs from its folder.

use crate::executor::brief::Brief;
use crate::format::prompt::render;
use crate::format::text;

pub(super) const PROBE: &str = include_str!("prompts/probe.md");
/// The template begins with fixed text, since coding agents take a leading `/` or `!` for a command.
const TASK: &str = include_str!("prompts/task.md");

/// The room for all earlier results together. Each gets at least `RESULT_BYTES`, until the room runs out.
const RESULTS_BYTES: usize = 128 * 1024;
const RESULT_BYTES: usize = 1024;

pub(super) fn build(brief: &Brief, briefing: &str) -> String {
    let room = (RESULTS_BYTES / brief.ancestors.len().max(1)).max(RESULT_BYTES);
    let shown = brief.ancestors.iter().take(RESULTS_BYTES / RESULT_BYTES);
    let ancestors: Vec<_> = shown
        .map(|ancestor| {
            let title = ancestor.title.as_ref().map(|title| format!(" ({title})"));
            let result = text::abridge(ancestor.result.trim(), room);
            let (id, title) = (&ancestor.id, title.unwrap_or_default());
            format!("{id}{}:\n\"\"\"\n{result}\n\"\"\"", text::head(&title, 200))
        })
        .collect();
    let schema = brief.schema.as_ref().map(ToString::to_string);
    let title = brief.title.as_deref().filter(|title| *title != brief.input);
    let values = [
        ("agent", brief.agent.as_str()),
        ("persona", &brief.persona),
        ("briefing", briefing),
        ("ancestors", &ancestors.join("\n\n")),
        ("title", title.unwrap_or_default()),
        ("input", &brief.input),
        ("context", brief.context.as_deref().unwrap_or_default()),
        ("attempt", &brief.attempt.to_string()),
        (
            "last_error",
            brief.last_error.as_deref().unwrap_or_default(),
        ),
        ("rejected", brief.rejected.as_deref().unwrap_or_default()),
        ("note", brief.note.as_deref().unwrap_or_default()),
        ("outputs", &brief.outputs.join(", ")),
        ("prose", if schema.is_none() { "yes" } else { "" }),
        ("schema", schema.as_deref().unwrap_or_default()),
    ];
    render(TASK, &values)
}
