//! Starts an agent's computer with its shift, and stops it afterwards or when the agent is dismissed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::router::Routes;
use crate::format::registry::same_agent;
use crate::queue::Queue;
use crate::rules::features::agenda::shifts::{self, Duty};
use crate::rules::snapshot::Snapshot;

const LOOK: Duration = Duration::from_secs(1);
/// How long to wait before retrying a computer that couldn't be started or stopped.
const AFTER_TROUBLE: Duration = Duration::from_secs(300);

/// Never returns. `agents` are the worker's agents, and an empty list means every role.
pub(crate) async fn tend(queue: &Queue, routes: watch::Receiver<Arc<Routes>>, agents: &[String]) {
    // For each agent: whether it was switched on, and until when that holds.
    let mut switched = BTreeMap::<String, (bool, Duration)>::new();
    loop {
        let (snapshot, computers) = (
            queue.snapshot(),
            routes.borrow().workspace_config.computers.clone(),
        );
        for (agent, is_on) in wanted(&snapshot, agents, queue.clock().calendar()) {
            let now = queue.clock().monotonic();
            let Some(is_on) = is_on else {
                switched.remove(&agent);
                continue;
            };
            if switched
                .get(&agent)
                .is_some_and(|(was, until)| *was == is_on && now < *until)
            {
                continue;
            }
            let lasts = computers
                .switch(&agent, is_on)
                .await
                .unwrap_or_else(|broken| {
                    tracing::warn!("{agent}'s computer can't follow its shift: {broken}");
                    AFTER_TROUBLE
                });
            switched.insert(agent, (is_on, now.saturating_add(lasts)));
        }
        tokio::time::sleep(LOOK).await;
    }
}

/// Whether each agent's computer should be on. `None` leaves a computer to start on demand, because its agent
/// has no working hours, or is busy outside them.
fn wanted(
    snapshot: &Snapshot,
    agents: &[String],
    now: jiff::Timestamp,
) -> Vec<(String, Option<bool>)> {
    let team = &snapshot.team;
    let is_ours =
        |name: &str| agents.is_empty() || agents.iter().any(|it| team.name(it) == Some(name));
    let roles = team.all_roles().filter(|role| is_ours(&role.name));
    let state = |role: &crate::format::role::Role| {
        // Use the id as the worker spells it, since the computer is named after that.
        let id = snapshot
            .registry()
            .get(&role.name)
            .map_or(&role.name, |known| &known.id);
        let is_busy = || {
            let mut holders = snapshot
                .assigned()
                .filter_map(|task| task.assigned_to.as_deref());
            holders.any(|holder| same_agent(holder, id))
        };
        let is_on = match shifts::duty(snapshot, id, now) {
            Duty::On => role.hours.are_kept().then_some(true),
            Duty::Off(_) | Duty::Away => (!is_busy()).then_some(false),
        };
        (id.clone(), is_on)
    };
    roles.map(state).collect()
}
