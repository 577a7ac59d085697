//! `gitcrew hire` and `gitcrew dismiss`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::ask;
use crate::cli::context::{self, Context};
use crate::cli::output::{self, shell_word};
use crate::cli::usage;
use crate::model::builtin::Builtin;
use crate::model::document::Document;
use crate::model::record::State;
use crate::model::{limits, text};
use crate::queue::Queue;
use crate::rules::{Operation, agenda, hiring, steer};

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
    /// Print the task's id and return
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// Stop watching after this long
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    timeout: Option<Duration>,
    /// How often to ask the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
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
    if need.trim().is_empty() {
        return Err(usage("say what you need"));
    }
    let queue = context.open().await?;
    let (snapshot, by) = (queue.snapshot(), queue.user().await);
    if let Some(name) = snapshot.team.name(&need) {
        let request = agenda::Request::Activate(name.to_owned());
        queue.submit(Operation::Agenda { request, by }).await?;
        announce(&queue, name, None, context.json);
        return Ok(ExitCode::SUCCESS);
    }
    let is_word = need.trim().is_ascii() && !need.trim().contains(' ');
    if let Some(near) = text::closest(need.trim(), snapshot.team.names()).filter(|_| is_word) {
        return Err(usage(format!(
            "did you mean the role {near}? To have a new one written, describe it in several words"
        )));
    }
    hiring::check_room(&snapshot)?;
    let id = format!("hire-{}", text::head(&queue.random_id(), 6));
    let mut task = Document::default();
    task.set("id", &id);
    task.set("type", &Builtin::Hire);
    task.set(
        "agent",
        &hiring::recruiter(&snapshot, args.agent.as_deref())?.name,
    );
    task.set_raw("priority", super::options::json_or_text(&args.priority));
    task.set("input", &need);
    queue
        .submit(Operation::Add {
            tasks: vec![task],
            by,
        })
        .await?;
    if args.no_wait {
        match context.json {
            true => output::json(&json!({"name": null, "alias": null, "role": null, "task": id})),
            false => output::print(&id),
        }
        return Ok(ExitCode::SUCCESS);
    }
    let now = queue.clock().calendar();
    let (snapshot, task) = (queue.snapshot(), steer::find(&queue.snapshot(), &id)?);
    output::note(&format!(
        "If you leave, the work goes on, and `gitcrew wait {id}` waits for it."
    ));
    if crate::rules::readiness::first_back(&snapshot, &task, now).is_some() {
        output::note(&format!(
            "To have it done outside working hours: gitcrew edit {id} --priority critical"
        ));
    }
    let limit = args.timeout.unwrap_or(Duration::MAX);
    match tokio::time::timeout(limit, ask::watch(&queue, &id, args.poll)).await {
        Ok(watched) => watched?,
        Err(_) => output::note("The time ran out."),
    }
    let task = steer::find(&queue.snapshot(), &id)?;
    let profile = task
        .result()
        .and_then(|it| serde_json::from_str::<Value>(&it).ok());
    let Some(name) = profile
        .as_ref()
        .filter(|_| task.state == State::Completed)
        .and_then(|it| it["name"].as_str())
    else {
        return Ok(ExitCode::FAILURE);
    };
    announce(&queue, name, Some(&id), context.json);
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
    let (request, by) = (
        agenda::Request::Dismiss(args.agent.clone()),
        queue.user().await,
    );
    let released = queue.submit(Operation::Agenda { request, by }).await?.tasks;
    let released = Vec::from_iter(released.iter().map(|task| task.id.as_str()));
    let snapshot = queue.snapshot();
    let name = snapshot.team.name(&args.agent).unwrap_or(&args.agent);
    let is_its = |agent: &String| snapshot.team.name(agent) == Some(name);
    let held = snapshot
        .unfinished()
        .filter(|task| task.agent.as_ref().is_some_and(is_its));
    let held = Vec::from_iter(held.map(|task| task.id.as_str()));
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
