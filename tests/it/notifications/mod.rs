//! Notifications, from the command to a loopback server that stands in for each service.

mod delivery;
mod events;
mod services;
mod settings;
mod tool;

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server};
use crate::support::{Ran, World, column, until};

/// The part of a hook's URL that must never be shown.
const TOKEN: &str = "hush0123456789hush0123456789";

struct Hook(Server);

impl Hook {
    /// A hook that accepts every message, with a reply that every service's client takes for success.
    fn new() -> Self {
        Self::answering(|_| reply(200, r#"{"code": 0, "errcode": 0}"#))
    }

    fn answering(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self(Server::start(answer))
    }

    fn url(&self) -> String {
        self.0.url(&format!("/hook/{TOKEN}"))
    }

    /// The hook's table in a `worker.toml`, with `more` keys.
    fn table(&self, name: &str, more: &str) -> String {
        format!("[notify.{name}]\nurl = '{}'\n{more}\n", self.url())
    }

    fn bodies(&self) -> Vec<Value> {
        let body = |request: &Request| serde_json::from_slice(&request.body).unwrap();
        self.0.requests().iter().map(body).collect()
    }

    fn notices(&self) -> Vec<Value> {
        let notices = |body: &Value| body["notices"].as_array().unwrap().clone();
        self.bodies().iter().flat_map(notices).collect()
    }

    fn texts(&self) -> Vec<String> {
        column(&self.notices().into(), "text")
    }

    /// Each notice as its kind and subject, sorted.
    fn heard(&self) -> Vec<String> {
        let line = |notice: &Value| {
            let subject = notice["task"].as_str().or(notice["run"].as_str());
            format!(
                "{} {}",
                notice["kind"].as_str().unwrap(),
                subject.unwrap_or("-")
            )
        };
        let mut lines = Vec::from_iter(self.notices().iter().map(line));
        lines.sort();
        lines
    }

    fn until_requests(&self, count: usize) {
        until(&format!("{count} requests have come"), || {
            (self.0.requests().len() >= count).then_some(())
        });
    }
}

fn reply(status: u16, body: &str) -> Response {
    Response::new(status, "Content-Type: application/json", body)
}

/// An empty queue whose commands have `GITCREW_NOTIFY` set to `value`.
fn notifying(value: &str) -> World {
    let mut world = World::new();
    world.env.push(("GITCREW_NOTIFY".into(), value.into()));
    world
}

/// An empty queue whose commands notify the targets in `toml`.
fn with_tables(toml: &str) -> World {
    let world = notifying("notify.toml");
    world.write("notify.toml", toml);
    world
}

/// Adds a task that needs a person at once, which is the shortest way to a notice.
fn add_gated(world: &World, id: &str, title: &str) -> Ran {
    let task = json!({"id": id, "title": title, "type": "job", "approval": "before"});
    world.pipe(&task.to_string(), &["add", "--file", "-"]).ok()
}
