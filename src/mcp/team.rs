//! The tools for the other agents: who they are, messages to them, and what they have done before.

use super::reply::{self, ROOM_BYTES};
use super::specs::Arguments;
use super::{Answer, Server};
use crate::history::episodes::{self, Kind, Query};
use crate::model::agenda::signal::{self, Form, Signal};
use crate::model::document::raw;
use crate::model::{fields, text};
use crate::queue::Error;
use crate::rules::Operation;
use crate::rules::agenda::{self, letters, waking};
use crate::view::team;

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
    pub(super) async fn list_agents(&self, args: &Arguments) -> Answer {
        let snapshot = self.queue.refresh().await?;
        let (agents, now) = (team::with_roles(&snapshot), self.queue.clock().calendar());
        Ok(reply::page("agents", &agents, args, |agent| {
            let view = team::as_json(agent, &snapshot, now);
            reply::pick(&view, AGENT, FIELD_BYTES)
        }))
    }

    pub(super) async fn send_message(&self, args: &Arguments) -> Answer {
        let priority = signal::priority(&raw(args.word("priority").unwrap_or("normal")));
        let priority = priority.map_err(|why| Error::invalid(format!("`priority`: {why}")))?;
        let message = Signal::letter(Form::Message, &self.agent, args.text("text"), priority);
        let message = message.map_err(Error::invalid)?;
        let request = agenda::Request::Send {
            to: args.text("to").to_owned(),
            message: Box::new(message.clone()),
        };
        let by = self.agent.clone();
        let sent = self.queue.submit(Operation::Agenda { request, by }).await?;
        let snapshot = self.queue.snapshot();
        let to = letters::addressee(&snapshot, args.text("to"))?;
        let ruling = waking::judge(&snapshot, to, &message, None, self.queue.clock().calendar());
        let mut reply = reply::one("to", to);
        reply.set("file", &sent.files.concat());
        reply.set("wakes", &ruling.wakes);
        reply.set("why", &ruling.why);
        Ok(reply)
    }

    pub(super) async fn search_memory(&self, args: &Arguments) -> Answer {
        let kind = args.word("kind").map(Kind::parse).transpose();
        let kind = kind.map_err(|why| Error::invalid(format!("`kind`: {why}")))?;
        let limit = args.number("limit").unwrap_or(20) as u32;
        let query = Query::new(args.text("query"), kind, limit).map_err(Error::invalid)?;
        let (snapshot, store) = (self.queue.refresh().await?, self.queue.git());
        let store = store.ok_or_else(|| Error::invalid("this queue keeps no history"))?;
        let hits = episodes::search(store, snapshot.revision.as_ref(), query).await?;
        let hits = hits.into_iter().filter_map(|mut hit| {
            hit.by = hit.by.map(|by| text::head(&by, 200).to_owned());
            fields::object(&raw(&hit))
        });
        Ok(reply::one("hits", &reply::within(hits, ROOM_BYTES)))
    }
}
