//! The agents with their roles, and what they have learnt.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::document::Document;
use crate::model::fields;
use crate::model::memory::preference::Standing;
use crate::model::registry::{self, Agent};
use crate::rules::agenda::shifts::{self, Duty};
use crate::rules::snapshot::Snapshot;

/// The registry's agents and those that so far only have a role, each with what its role adds.
pub(crate) fn with_roles(snapshot: &Snapshot) -> Vec<Agent> {
    let (registry, team) = (snapshot.registry(), &snapshot.team);
    let unregistered = team.names().filter(|name| registry.get(name).is_none());
    let mut agents = registry.agents.clone();
    agents.extend(unregistered.map(|name| Agent::new(name, &[])));
    for agent in &mut agents {
        if let Some(role) = team.role(&agent.id) {
            let all = role.capabilities.iter().chain(&agent.capabilities);
            agent.capabilities = registry::capabilities(all);
        } else if let Some(broken) = team.broken(&agent.id) {
            agent.document.set("status", "paused");
            agent.document.set("pause_reason", &broken.to_string());
        }
    }
    agents
}

/// `None` for one that is always on duty.
pub(crate) fn duty(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Option<String> {
    let role = snapshot.team.role(&agent.id)?;
    let duty = shifts::duty(snapshot, &agent.id, now);
    match (duty, &role.dismissed_by) {
        (Duty::Away, Some(by)) => Some(format!("dismissed by {by}")),
        (Duty::On, _) if !role.hours.are_kept() => None,
        _ => Some(duty.describe(snapshot, &agent.id)),
    }
}

/// With its role's keys as they stand over the base.
pub(crate) fn as_json(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Document {
    let mut view = super::agent(agent, snapshot);
    if let Some(role) = snapshot.team.role(&agent.id) {
        view.set("alias", &role.alias);
        view.set("role", &role.role);
        view.set("system_prompt", &role.system_prompt);
        view.set("model", &role.model);
        view.set("temperature", &role.temperature);
        view.set("skills", &role.skills);
        view.set("can_delegate", &role.can_delegate);
        view.set("without", &role.without);
        view.set("can_hire", &role.can_hire);
        view.set("active", &!role.is_inactive);
        view.set("hired_by", &role.hired_by);
        view.set("keywords", &role.interests.keywords);
        view.set("threshold", &role.interests.threshold());
        view.set(
            "on_duty",
            &(shifts::duty(snapshot, &agent.id, now) == Duty::On),
        );
        let shift = role.hours.shift(now).filter(|_| role.hours.are_kept());
        view.set(
            "shift",
            &shift.map(|it| json!({"start": it.start, "end": it.end})),
        );
    }
    view
}

pub(crate) fn preference(agent: &str, standing: &Standing<'_>) -> Value {
    let preference = standing.preference;
    json!({
        "agent": agent,
        "id": preference.taste.id(),
        "category": preference.taste.category,
        "value": preference.taste.value,
        "confidence": standing.confidence,
        "in_prompt": standing.is_in_prompt,
        "evidence": preference.evidence,
        "updated_at": preference.updated_at.map(fields::stamp),
    })
}
