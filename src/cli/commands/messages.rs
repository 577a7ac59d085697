//! `gitcrew send` and `gitcrew inbox`

use anyhow::Result;
use serde_json::json;

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::output::{self, Table};
use crate::cli::usage;
use crate::format::agenda::signal;
use crate::format::{limits, text};
use crate::ops::messages::{Message, Sent};
use crate::ops::{self, Author, view};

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
    /// The agent in whose name it is sent [default: your name in git]
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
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
    let message = Message {
        from: args.from.map_or(Author::Person, Author::Agent),
        to: &args.agent,
        text: &said,
        priority,
    };
    let Sent {
        to,
        file,
        prospect: why,
        ..
    } = ops::messages::send(&queue, message).await?;
    if context.json {
        output::json(&json!({"to": to, "file": file, "why": why}));
    } else {
        output::print(&text::one_line(&format!("Sent to {to}: {why}")));
    }
    Ok(())
}

pub(super) async fn inbox(args: Inbox, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let ops::messages::Inbox {
        agent,
        waiting,
        delivered,
        ambient,
        unreadable,
    } = ops::messages::inbox(&queue, &args.agent)?;
    for line in unreadable {
        tracing::warn!("{line}");
    }

    if context.json {
        output::json(&json!({
            "agent": agent,
            "waiting": waiting,
            "delivered": view::tasks(&queue, &delivered),
            "ambient": ambient.items,
            "dropped": ambient.dropped,
        }));
        return Ok(());
    }
    let mut parts = Vec::new();
    if !waiting.is_empty() {
        let mut table = Table::new(&["from", "priority", "text", "next"]);
        for it in waiting {
            table.row([
                output::fit(&it.from, 24),
                it.priority.to_string().replace('"', ""),
                output::fit(&it.text, 60),
                it.why,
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
