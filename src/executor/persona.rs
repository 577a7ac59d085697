//! What an agent is told about itself, the same for every executor: its role and its preferences.

use super::model::prompt::fill;
use crate::attempt::Attempt;
use crate::rules::memory::preferences;

const PERSONA: &str = include_str!("prompts/persona.md");

/// Paragraphs for a prompt. Empty for an agent that has neither.
pub(super) fn of(attempt: &Attempt) -> String {
    let (snapshot, agent) = (&attempt.snapshot, attempt.agent());
    let role = snapshot.team.role(agent);
    let line = role.and_then(|role| role.role.as_deref());
    let prompt = role.and_then(|role| role.system_prompt.as_deref());
    let preferences = preferences::for_prompt(snapshot, agent, attempt.queue.clock().calendar());
    let values = [
        ("role", line.unwrap_or_default()),
        ("system_prompt", prompt.unwrap_or_default()),
        ("preferences", preferences.trim_end()),
    ];
    fill(PERSONA, &values)
}
