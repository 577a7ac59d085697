//! What an agent is told about itself, the same for every executor: its role, and what it remembers.

use crate::attempt::Attempt;
use crate::format::prompt::render;
use crate::rules::features::agenda::waking;
use crate::rules::features::memory::preferences;

const PERSONA: &str = include_str!("prompts/persona.md");

/// The agent's persona, as paragraphs for a prompt. Empty if there is nothing to tell.
pub(super) fn of(attempt: &Attempt) -> String {
    let (snapshot, agent) = (&attempt.snapshot, attempt.agent());
    let role = snapshot.team.role(agent);
    let line = role.and_then(|role| role.role.as_deref());
    let prompt = role.and_then(|role| role.system_prompt.as_deref());
    let preferences = preferences::for_prompt(snapshot, agent, attempt.queue.clock().calendar());
    let (day, summary) = attempt.summary().unwrap_or_default();
    let values = [
        ("role", line.unwrap_or_default()),
        ("system_prompt", prompt.unwrap_or_default()),
        ("preferences", preferences.trim_end()),
        ("day", &day.to_string()),
        ("summary", &summary),
        ("ambient", &waking::ambient(attempt.task())),
    ];
    render(PERSONA, &values)
}
