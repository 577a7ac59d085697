//! Agents' entries in the registry. An unreadable registry is left alone.

use std::sync::Arc;
use std::time::Duration;

use crate::format::commit::CommitAction;
use crate::format::registry::{self, Agent, same_agent};
use crate::format::task::Task;
use crate::format::{fields, path, text};
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

/// `last_seen` may lag by this much, so that most commits leave `agents.json` alone. Under a short
/// lease it lags less, or a live worker would seem silent.
const LAST_SEEN_STEP: Duration = Duration::from_secs(60);

/// The field that says why an agent's last worker ended with tasks left. It stays until the agent is busy again.
pub(crate) const STOP_REASON: &str = "stop_reason";

#[derive(Clone, Debug)]
pub(crate) struct Presence {
    pub(crate) agent: String,
    /// Why the agent's worker has stopped taking tasks, if it has.
    pub(crate) paused: Option<String>,
}

/// Writes only if the registry doesn't yet list the agent with all of `capabilities`.
pub(in crate::rules) fn register(draft: &mut Draft<'_>, agent: &str, capabilities: &[String]) {
    enrol(draft, &Agent::new(agent, capabilities), agent);
}

pub(in crate::rules) fn enrol(draft: &mut Draft<'_>, agent: &Agent, by: &str) {
    if draft.snapshot.registry_flaw().is_some() {
        return;
    }
    let mut registry = draft.snapshot.registry().clone();
    match registry.get_mut(&agent.id) {
        None => registry.agents.push(agent.clone()),
        Some(known) => {
            let all = registry::capabilities(known.capabilities.iter().chain(&agent.capabilities));
            if all == known.capabilities
                || known.capabilities.iter().any(|can| can == registry::ANY)
            {
                return;
            }
            known.document.set("capabilities", &all);
        }
    }
    draft.write(path::REGISTRY, Some(registry.to_bytes().into()));
    draft.record(
        CommitAction::Registered,
        None,
        by,
        Some(&format!(
            "{} can {}",
            agent.id,
            agent.capabilities.join(", ")
        )),
    );
}

pub(in crate::rules) fn refresh(draft: &mut Draft<'_>, presence: &Presence) {
    let Some(known) = draft.snapshot.registry().get(&presence.agent) else {
        return;
    };
    let reason = presence.paused.as_deref().map(brief);
    let status = match reason {
        Some(_) => "paused",
        None if is_busy(&draft.snapshot, &presence.agent) => "busy",
        None => "idle",
    };
    let leases =
        held(&draft.snapshot, &presence.agent).filter_map(|task| task.claim.as_ref()?.lease());
    let step = leases
        .map(|lease| lease / 4)
        .fold(LAST_SEEN_STEP, Duration::min);
    let is_fresh = known
        .last_seen()
        .is_some_and(|seen| seen.duration_until(draft.now).unsigned_abs() < step);
    if is_fresh && known.status().as_deref() == Some(status) && known.text("pause_reason") == reason
    {
        return;
    }
    let mut registry = draft.snapshot.registry().clone();
    if let Some(Agent { document, .. }) = registry.get_mut(&presence.agent) {
        document.set("status", status);
        if status == "busy" {
            document.remove(STOP_REASON);
        }
        document.set("last_seen", &fields::stamp(draft.now));
        match &reason {
            Some(reason) => document.set("pause_reason", reason),
            None => document.remove("pause_reason"),
        }
    }
    draft.write(path::REGISTRY, Some(registry.to_bytes().into()));
}

/// Lists `agents` as neither paused nor, unless another worker holds tasks for them, busy. `gave_up` says why
/// their worker leaves tasks undone.
pub(in crate::rules) fn leave(draft: &mut Draft<'_>, agents: &[String], gave_up: Option<&str>) {
    for agent in agents {
        if !is_misleading(&draft.snapshot, agent) && gave_up.is_none() {
            continue;
        }
        let presence = Presence {
            agent: agent.clone(),
            paused: None,
        };
        refresh(draft, &presence);
        let mut registry = draft.snapshot.registry().clone();
        if let Some((known, why)) = registry.get_mut(agent).zip(gave_up) {
            known.document.set(STOP_REASON, &brief(why));
            draft.write(path::REGISTRY, Some(registry.to_bytes().into()));
        }
        draft.record(CommitAction::Left, None, agent, None);
    }
}

fn brief(reason: &str) -> String {
    text::one_line(&text::abridge(reason, 300))
}

/// Whether the registry would be wrong about `agent` once its worker has stopped.
pub(crate) fn is_misleading(snapshot: &Snapshot, agent: &str) -> bool {
    match snapshot
        .registry()
        .get(agent)
        .and_then(Agent::status)
        .as_deref()
    {
        Some("paused") => true,
        Some("busy") => !is_busy(snapshot, agent),
        _ => false,
    }
}

fn is_busy(snapshot: &Snapshot, agent: &str) -> bool {
    held(snapshot, agent).next().is_some()
}

fn held<'a>(snapshot: &'a Snapshot, agent: &str) -> impl Iterator<Item = &'a Arc<Task>> {
    let is_holder = |holder: &str| same_agent(holder, agent);
    snapshot
        .assigned()
        .filter(move |task| task.assigned_to.as_deref().is_some_and(is_holder))
}
