//! The tools for the other agents: who they are, messages to them, and what they have done before.

use super::arguments::{ListAgents, SearchMemory, SendMessage, word};
use super::reply::{self, ROOM_BYTES};
use super::{Answer, Server};
use crate::format::agenda::signal;
use crate::format::document::raw;
use crate::format::{fields, text};
use crate::ops::messages::Message;
use crate::ops::view::team;
use crate::ops::{self, Author};
use crate::queue::Error;
use crate::search::Kind;

const FIELD_BYTES: usize = 1_000;
const AGENT: &[&str] = &[
    "id",
    "name",
    "role",
    "capabilities",
    "status",
    "last_seen",
    "tasks",
];

impl Server {
    pub(super) async fn list_agents(&self, args: ListAgents) -> Answer {
        let snapshot = self.queue.refresh().await?;
        let (agents, now) = (team::with_roles(&snapshot), self.queue.clock().calendar());
        Ok(reply::page("agents", &agents, &args.page, |agent| {
            let view = team::as_json(agent, &snapshot, now);
            reply::pick(&view, AGENT, FIELD_BYTES)
        }))
    }

    pub(super) async fn send_message(&self, args: SendMessage) -> Answer {
        let priority = signal::priority(&raw(word(&args.priority).unwrap_or("normal")));
        let priority = priority.map_err(|why| Error::invalid(format!("`priority`: {why}")))?;
        let from = Author::Agent(self.session.agent.clone());
        let message = Message {
            from,
            to: &args.to,
            text: &args.text,
            priority,
        };
        let sent = ops::messages::send(&self.queue, message).await?;
        let mut reply = reply::one("to", &sent.to);
        reply.set("file", &sent.file);
        reply.set("wakes", &sent.ruling.wakes);
        reply.set("why", &sent.ruling.why);
        Ok(reply)
    }

    pub(super) async fn search_memory(&self, args: SearchMemory) -> Answer {
        let kind = word(&args.kind).map(Kind::parse).transpose();
        let kind = kind.map_err(|why| Error::invalid(format!("`kind`: {why}")))?;
        let limit = args.limit.unwrap_or(20) as u32;
        self.queue.refresh().await?;
        let hits = ops::memory::search(&self.queue, &args.query, kind, limit).await?;
        let hits = hits.into_iter().filter_map(|mut hit| {
            hit.by = hit.by.map(|by| text::head(&by, 200).to_owned());
            fields::object(&raw(&hit))
        });
        Ok(reply::one("hits", &reply::within(hits, ROOM_BYTES)))
    }
}
