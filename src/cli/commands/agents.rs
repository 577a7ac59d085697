//! `gitcrew agents`

use anyhow::{Result, bail};
use jiff::Timestamp;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::model::document::Document;
use crate::model::registry::{self, Agent};
use crate::rules::agenda::shifts::{self, Duty};
use crate::rules::explain::Explainer;
use crate::rules::snapshot::Snapshot;
use crate::view;

#[derive(clap::Args)]
#[command(after_help = "\
An idle worker pushes nothing, so LAST SEEN is when an agent last worked, not whether it is running.

Examples:
  gitcrew agents
  gitcrew agents --json")]
pub(in crate::cli) struct Args {}

pub(super) async fn run(context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    if let Some(flaw) = snapshot.registry_flaw() {
        bail!("agents.json can't be read: {flaw}");
    }
    let (agents, now) = (&with_roles(&snapshot), queue.clock().calendar());
    if context.json {
        output::json(
            &agents
                .iter()
                .map(|agent| as_json(agent, &snapshot, now))
                .collect::<Vec<_>>(),
        );
    } else if agents.is_empty() {
        output::note(
            "No agent is registered. A worker registers itself: gitcrew work --agent NAME --can TYPE --model MODEL",
        );
    } else {
        let explainer = Explainer::new(&snapshot, now);
        let mut table = Table::new(&[
            "id",
            "name",
            "alias",
            "role",
            "capabilities",
            "status",
            "duty",
            "last seen",
            "tasks",
            "paused because",
        ]);
        for agent in agents {
            let role = snapshot.team.role(&agent.id);
            let line = role.and_then(|role| role.role.as_deref());
            table.row([
                agent.id.clone(),
                output::fit(
                    &agent
                        .text("name")
                        .filter(|name| *name != agent.id)
                        .unwrap_or_default(),
                    30,
                ),
                role.and_then(|role| role.alias.clone()).unwrap_or_default(),
                output::fit(line.unwrap_or_default(), 50),
                output::fit(&agent.capabilities.join(", "), 60),
                view::status(agent, &snapshot),
                duty(agent, &snapshot, now).unwrap_or_default(),
                agent
                    .last_seen()
                    .map_or("never".to_owned(), |time| explainer.ago(time)),
                output::fit(&view::holdings(agent, &snapshot).join(", "), 50),
                agent.text("pause_reason").unwrap_or_default(),
            ]);
        }
        table.print();
    }
    Ok(())
}

/// The registry's agents and those that so far only have a role, each with what its role adds.
fn with_roles(snapshot: &Snapshot) -> Vec<Agent> {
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
fn duty(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Option<String> {
    let role = snapshot.team.role(&agent.id)?;
    let duty = shifts::duty(snapshot, &agent.id, now);
    match (duty, &role.dismissed_by) {
        (Duty::Away, Some(by)) => Some(format!("dismissed by {by}")),
        (Duty::On, _) if !role.hours.are_kept() => None,
        _ => Some(duty.describe(snapshot, &agent.id)),
    }
}

/// With its role's keys as they stand over the base.
fn as_json(agent: &Agent, snapshot: &Snapshot, now: Timestamp) -> Document {
    let mut view = view::agent(agent, snapshot);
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
            &shift.map(|it| serde_json::json!({"start": it.start, "end": it.end})),
        );
    }
    view
}
