//! The agents with their roles, and what they have learnt.

use jiff::Timestamp;
use serde_json::json;

use crate::format::document::Document;
use crate::format::registry::{self, Agent};
use crate::queue::Error;
use crate::rules::features::agenda::shifts::{self, Duty};
use crate::rules::lifecycle::presence::STOP_REASON;
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;

/// The registered agents and the roles that aren't registered yet. Each agent also gets its role's
/// capabilities, and is shown as paused if its role's file is broken.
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

/// As [`with_roles`], and whoever holds a task without having registered.
pub(crate) fn with_holders(snapshot: &Snapshot) -> Vec<Agent> {
    let mut agents = with_roles(snapshot);
    for holder in snapshot
        .assigned()
        .filter_map(|task| task.assigned_to.as_ref())
    {
        if !agents.iter().any(|it| registry::same_agent(&it.id, holder)) {
            agents.push(Agent::new(holder, &[]));
        }
    }
    agents
}

/// As [`with_roles`], but fails if `agents.json` can't be read.
pub(crate) fn all(snapshot: &Snapshot) -> Result<Vec<Agent>, Error> {
    match snapshot.registry_flaw() {
        Some(flaw) => Err(Error::invalid(format!("agents.json can't be read: {flaw}"))),
        None => Ok(with_roles(snapshot)),
    }
}

/// The agent's duty in words, or `None` for an agent that is always on duty.
pub(crate) fn duty(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Option<String> {
    let role = snapshot.team.role(&agent.id)?;
    let duty = shifts::duty(snapshot, &agent.id, now);
    match (duty, &role.dismissed_by) {
        (Duty::Away, Some(by)) => Some(format!("dismissed by {by}")),
        (Duty::On, _) if !role.hours.are_kept() => None,
        _ => Some(duty.describe(snapshot, &agent.id)),
    }
}

/// What the queue knows of the agent's worker. An idle worker pushes nothing, so it can't be told from none.
pub(crate) fn presence(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> &'static str {
    let explainer = Explainer::new(snapshot, now);
    let is_holder = |holder: &String| registry::same_agent(holder, &agent.id);
    let held = snapshot
        .assigned()
        .filter(|task| task.assigned_to.as_ref().is_some_and(is_holder));
    let is_heard = held
        .map(|task| explainer.task(task).0 != Phase::Silent)
        .max();
    match is_heard {
        Some(false) => "silent",
        _ if agent.status().as_deref() == Some("paused") => "paused",
        Some(true) => "holding",
        None if agent.text(STOP_REASON).is_some() => "stopped",
        None => "unknown",
    }
}

/// The agent's view with the keys of its role, including those inherited from the base role.
pub(crate) fn as_json(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Document {
    let mut view = super::agent(agent, snapshot);
    view.set("presence", presence(agent, snapshot, now));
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
