//! `gitcrew agents`

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::ops::view::team::{as_json, duty};
use crate::ops::{Explainer, view};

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
    let (agents, now) = (&view::team::all(&snapshot)?, queue.clock().calendar());
    if context.json {
        output::json(
            &agents
                .iter()
                .map(|agent| as_json(agent, &snapshot, now))
                .collect::<Vec<_>>(),
        );
    } else if agents.is_empty() {
        output::note(
            "No agent is registered. A worker registers itself: gitcrew work --can TYPE --model MODEL",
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
                match view::team::presence(agent, &snapshot, now) {
                    known @ ("silent" | "stopped") => known.to_owned(),
                    _ => view::status(agent, &snapshot),
                },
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
