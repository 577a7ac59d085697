//! `gitcrew hire` and `gitcrew dismiss`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::ask;
use crate::cli::context::{self, Context};
use crate::cli::output::{self, shell_word};
use crate::format::{limits, text};
use crate::ops::staff::{self, Dismissed, Hiring};
use crate::queue::Queue;

#[derive(clap::Args)]
#[command(after_help = "\
A worker has the HR role's model write the new role, which running team workers take on at once. The
name of a role that isn't active puts that role to work instead, with no model call.

Examples:
  gitcrew hire \"A Rust backend engineer who knows gRPC and PostgreSQL\"
  gitcrew hire architect")]
pub(in crate::cli) struct Hire {
    /// What you need, the name of an inactive role, or - to read it from stdin
    need: String,
    /// The role that writes the new one [default: one with can_hire, or the assistant]
    #[arg(long)]
    agent: Option<String>,
    /// With critical, it is done also outside working hours
    #[arg(long, value_name = "P", default_value = "high")]
    priority: String,
    #[command(flatten)]
    waiting: ask::Waiting,
}

#[derive(clap::Args)]
#[command(after_help = "\
Its role stays in agents/, with `active: false`. What it is running is released with no attempt spent,
its reminders are deleted, and workers stop its computer. `gitcrew hire NAME` brings it back.

Examples:
  gitcrew dismiss rust_backend")]
pub(in crate::cli) struct Dismiss {
    /// A role's name or alias
    agent: String,
}

pub(super) async fn hire(args: Hire, context: &Context) -> Result<ExitCode> {
    let need = context::text_or_stdin(&args.need, limits::QUESTION_BYTES as u64 * 16)?;
    let queue = context.open().await?;
    let hire = staff::Hire {
        need,
        recruiter: args.agent,
        priority: super::options::json_or_text(&args.priority),
    };
    let (id, is_off_duty) = match staff::hire(&queue, hire).await? {
        Hiring::Requested { id, is_off_duty } => (id, is_off_duty),
        Hiring::Activated(name) => {
            announce(&queue, &name, None, context.json);
            return Ok(ExitCode::SUCCESS);
        }
    };
    let unfinished = json!({"name": null, "alias": null, "role": null, "task": id});
    if args.waiting.no_wait {
        match context.json {
            true => output::json(&unfinished),
            false => output::print(&id),
        }
        return Ok(ExitCode::SUCCESS);
    }
    output::note(&format!(
        "If you leave, the work goes on, and `gitcrew wait {id}` waits for it."
    ));
    if is_off_duty {
        output::note(&format!(
            "To have it done outside working hours: gitcrew edit {id} --priority critical"
        ));
    }
    args.waiting.follow(&queue, &id, context).await?;
    let Some(name) = staff::hired_by(&*queue.snapshot().find(&id)?) else {
        if context.json {
            output::json(&unfinished);
        }
        return Ok(ExitCode::FAILURE);
    };
    announce(&queue, &name, Some(&id), context.json);
    Ok(ExitCode::SUCCESS)
}

fn announce(queue: &Queue, name: &str, task: Option<&str>, as_json: bool) {
    let snapshot = queue.snapshot();
    let role = snapshot.team.role(name);
    if as_json {
        let (alias, line) = (role.map(|it| &it.alias), role.map(|it| &it.role));
        return output::json(&json!({"name": name, "alias": alias, "role": line, "task": task}));
    }
    let who = role.map_or(name.to_owned(), |role| role.introduction());
    output::print(&text::one_line(&format!("Hired {who}")));
}

pub(super) async fn dismiss(args: Dismiss, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let Dismissed {
        name,
        released,
        held,
    } = staff::dismiss(&queue, &args.agent).await?;
    if context.json {
        output::json(&json!({"name": name, "released": released, "held": held}));
        return Ok(());
    }
    let count = text::count(released.len(), "running task");
    output::print(&text::one_line(&format!(
        "Dismissed {name}, and released {count}"
    )));
    if !held.is_empty() {
        let ids = Vec::from_iter(held.iter().take(20).map(|id| shell_word(id))).join(" ");
        output::note(&format!(
            "Held, for naming it: {}. Cancel them, or hand them on:\n  gitcrew edit {ids} --agent NAME",
            text::count(held.len(), "task")
        ));
    }
    Ok(())
}
