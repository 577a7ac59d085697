//! `gitcrew send` and `gitcrew inbox`

use anyhow::Result;
use serde_json::json;

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::output::{self, Table};
use crate::cli::usage;
use crate::model::agenda::signal::{self, Form, Signal};
use crate::model::registry::same_agent;
use crate::model::{limits, text};
use crate::queue::Queue;
use crate::rules::Operation;
use crate::rules::agenda::waking::{self, Layer};
use crate::rules::agenda::{self, letters};
use crate::rules::snapshot::Snapshot;
use crate::view;

/// How many delivered messages `inbox` shows.
const RECENT: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
A worker turns the message into a task for its reader, once. Off duty, only a critical one wakes it,
and the others wait for its shift. Everyone who can read the repository can read an inbox.

Examples:
  gitcrew send ceo \"We need a landing page for our tea by Friday\"
  gitcrew send ops_engineer \"The site is down\" --priority critical")]
pub(in crate::cli) struct Send {
    /// An agent's id, or its role's alias
    agent: String,
    /// The message, or - to read it from stdin
    text: String,
    /// low, normal, high, critical (or emergency) or a number
    #[arg(long, value_name = "P", default_value = "normal")]
    priority: String,
}

#[derive(clap::Args)]
#[command(after_help = "\
Shows the messages that wait, the latest that became tasks, and what the agent will see when it next works.

Examples:
  gitcrew inbox ceo
  gitcrew inbox ceo --json")]
pub(in crate::cli) struct Inbox {
    /// An agent's id, or its role's alias
    agent: String,
}

pub(super) async fn send(args: Send, context: &Context) -> Result<()> {
    let said = context::text_or_stdin(&args.text, limits::YAML_BYTES)?;
    let priority = signal::priority(&options::json_or_text(&args.priority));
    let priority = priority.map_err(|why| usage(format!("--priority: {why}")))?;
    let queue = context.open().await?;
    let (file, message) = post(&queue, &args.agent, &said, priority).await?;
    let snapshot = queue.snapshot();
    let to = letters::addressee(&snapshot, &args.agent)?;
    let why = prospect(&queue, &snapshot, to, &message);
    if context.json {
        output::json(&json!({"to": to, "file": file, "why": why}));
    } else {
        output::print(&text::one_line(&format!("Sent to {to}: {why}")));
    }
    Ok(())
}

/// Sends a message in the user's name. Returns it with its file.
pub(super) async fn post(
    queue: &Queue,
    to: &str,
    said: &str,
    priority: f64,
) -> Result<(String, Signal)> {
    let by = queue.user().await;
    let message = Signal::letter(Form::Message, &by, said, priority).map_err(usage)?;
    let request = agenda::Request::Send {
        to: to.to_owned(),
        message: Box::new(message.clone()),
    };
    let sent = queue.submit(Operation::Agenda { request, by }).await?;
    Ok((sent.files.concat(), message))
}

/// What will become of a message that waits.
fn prospect(queue: &Queue, snapshot: &Snapshot, agent: &str, message: &Signal) -> String {
    let now = queue.clock().calendar();
    let ruling = waking::judge(snapshot, agent, message, None, now);
    match (
        message.at.filter(|at| *at > now),
        ruling.wakes,
        ruling.layer,
    ) {
        (Some(at), ..) => format!("it waits until {at}"),
        (_, true, _) => "any running worker makes a task of it".to_owned(),
        (_, _, Layer::State) => format!("it waits, since {agent} is {}", ruling.why),
        _ => format!(
            "{agent} sees it with its next task, and isn't woken, since {}",
            ruling.why
        ),
    }
}

pub(super) async fn inbox(args: Inbox, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    let agent = letters::addressee(&snapshot, &args.agent)?;
    let waiting = letters::waiting(&snapshot, agent, &Form::Message);
    let delivered = snapshot.loaded().filter(|task| {
        task.agent
            .as_deref()
            .is_some_and(|to| same_agent(to, agent))
            && waking::woken_by(task).is_some_and(|wake| wake["by"] == "message")
    });
    let mut delivered = Vec::from_iter(delivered.cloned());
    delivered.sort_by_key(|task| task.created_at);
    delivered.drain(..delivered.len().saturating_sub(RECENT));
    let ambient = snapshot
        .agenda
        .ambient
        .get(agent)
        .and_then(|file| file.read.ok());
    let ambient = ambient.cloned().unwrap_or_default();
    let folder = format!("inbox/{}/", agent.to_lowercase());
    let unreadable = snapshot.agenda.unreadable.iter();
    for (file, flaw) in unreadable.filter(|(file, _)| file.to_lowercase().starts_with(&folder)) {
        tracing::warn!("{file} can't be read: {flaw}");
    }

    if context.json {
        let message = |(file, it): &(&str, &Signal)| {
            let (priority, why) = (
                signal::priority_json(it.priority),
                prospect(&queue, &snapshot, agent, it),
            );
            json!({"file": file, "from": it.source, "priority": priority, "text": it.text, "why": why})
        };
        output::json(&json!({
            "agent": agent,
            "waiting": Vec::from_iter(waiting.iter().map(message)),
            "delivered": view::tasks(&queue, &delivered),
            "ambient": ambient.items,
            "dropped": ambient.dropped,
        }));
        return Ok(());
    }
    let mut parts = Vec::new();
    if !waiting.is_empty() {
        let mut table = Table::new(&["from", "priority", "text", "next"]);
        for (_, it) in &waiting {
            let priority = signal::priority_json(it.priority)
                .to_string()
                .replace('"', "");
            let next = prospect(&queue, &snapshot, agent, it);
            table.row([
                output::fit(&it.source, 24),
                priority,
                output::fit(&it.text, 60),
                next,
            ]);
        }
        parts.push(format!("Waiting:\n{}", table.lines().join("\n")));
    }
    if !delivered.is_empty() {
        let mut table = Table::new(&["task", "state", "title"]);
        for task in &delivered {
            let title = output::fit(task.title.as_deref().unwrap_or_default(), 90);
            table.row([task.id.clone(), task.state.to_string(), title]);
        }
        parts.push(format!("Delivered:\n{}", table.lines().join("\n")));
    }
    if !ambient.items.is_empty() {
        let lines = Vec::from_iter(ambient.lines().iter().map(|line| output::fit(line, 140)));
        parts.push(format!("For its next task:\n{}", lines.join("\n")));
    }
    if parts.is_empty() {
        output::note(&text::one_line(&format!("Nothing has come for {agent}.")));
    } else {
        output::print(&parts.join("\n\n"));
    }
    Ok(())
}
