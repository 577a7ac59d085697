//! Sends a message to an agent, and reads an agent's inbox.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Author, Snapshot, bad_request};
use crate::format::agenda::ambient::Ambient;
use crate::format::agenda::signal::{self, Form, Signal};
use crate::format::registry::same_agent;
use crate::format::task::Task;
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::agenda::waking::{self, Layer, Ruling};
use crate::rules::features::agenda::{self, messages};

/// How many delivered messages an inbox shows.
const RECENT: usize = 20;

pub(crate) struct Message<'a> {
    pub(crate) from: Author,
    /// An agent's id, or its role's alias.
    pub(crate) to: &'a str,
    pub(crate) text: &'a str,
    pub(crate) priority: f64,
}

pub(crate) struct Sent {
    /// The recipient's agent id.
    pub(crate) to: String,
    pub(crate) file: String,
    /// Whether the message wakes its recipient, and why.
    pub(crate) ruling: Ruling,
    /// What will become of the message, as a sentence.
    pub(crate) prospect: String,
}

pub(crate) struct Inbox {
    pub(crate) agent: String,
    pub(crate) waiting: Vec<Waiting>,
    /// The latest tasks that were made of messages, oldest first.
    pub(crate) delivered: Vec<Arc<Task>>,
    /// The messages and events that didn't wake the agent. The agent sees them with its next task.
    pub(crate) ambient: Ambient,
    /// One line for each message whose file can't be read.
    pub(crate) unreadable: Vec<String>,
}

/// A message that is not yet a task. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Waiting {
    file: String,
    pub(crate) from: String,
    pub(crate) priority: Value,
    pub(crate) text: String,
    pub(crate) why: String,
}

pub(crate) async fn send(queue: &Queue, message: Message<'_>) -> Result<Sent, Error> {
    let by = message.from.name(queue).await;
    let signal =
        Signal::message(Form::Message, &by, message.text, message.priority).map_err(bad_request)?;
    let request = agenda::Request::Send {
        to: message.to.to_owned(),
        message: Box::new(signal.clone()),
    };
    let sent = queue.submit(Operation::Agenda { request, by }).await?;
    let snapshot = queue.snapshot();
    let to = messages::addressee(&snapshot, message.to)?;
    let (ruling, prospect) = prospect(queue, &snapshot, to, &signal);
    Ok(Sent {
        to: to.to_owned(),
        file: sent.files.concat(),
        ruling,
        prospect,
    })
}

pub(crate) fn inbox(queue: &Queue, agent: &str) -> Result<Inbox, Error> {
    let snapshot = queue.snapshot();
    let agent = messages::addressee(&snapshot, agent)?;
    let waiting = |(file, message): (&str, &Signal)| Waiting {
        file: file.to_owned(),
        from: message.source.clone(),
        priority: signal::priority_json(message.priority),
        text: message.text.clone(),
        why: prospect(queue, &snapshot, agent, message).1,
    };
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
    let folder = format!("inbox/{}/", agent.to_lowercase());
    let unreadable = snapshot.agenda.unreadable.iter();
    let unreadable = unreadable.filter(|(file, _)| file.to_lowercase().starts_with(&folder));
    Ok(Inbox {
        agent: agent.to_owned(),
        waiting: messages::waiting(&snapshot, agent, &Form::Message)
            .into_iter()
            .map(waiting)
            .collect(),
        delivered,
        ambient: ambient.cloned().unwrap_or_default(),
        unreadable: unreadable
            .map(|(file, flaw)| format!("{file} can't be read: {flaw}"))
            .collect(),
    })
}

fn prospect(queue: &Queue, snapshot: &Snapshot, agent: &str, message: &Signal) -> (Ruling, String) {
    let now = queue.clock().calendar();
    let ruling = waking::judge(snapshot, agent, message, None, now);
    let prospect = match (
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
    };
    (ruling, prospect)
}
