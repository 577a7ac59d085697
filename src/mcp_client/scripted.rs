//! For tests: a computer, and MCP servers that follow a script, over stdio and over HTTP.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Catalogue;
use crate::computer::{Computers, WorkDir};
use crate::llm::scripted::{Canned, Seen, Server, env};

pub(crate) const KEY: &str = "key-0123456789";

pub(crate) struct Rig {
    folder: tempfile::TempDir,
    computers: Computers,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("server.sh"), include_str!("scripted.sh")).unwrap();
        let config = toml::from_str("kind = 'folder'").unwrap();
        let env = env(&[("PATH", "/usr/bin:/bin")]);
        let computers = Computers::new(&config, &folder.path().join("state"), &env);
        Self { folder, computers }
    }

    pub(crate) async fn work_dir(&self, agent: &str) -> WorkDir {
        self.computers.work_dir(agent).await.unwrap()
    }

    /// The settings of a stdio server, to which more keys can be appended.
    pub(crate) fn stdio(&self, name: &str, era: &str) -> String {
        let folder = self.folder.path().display();
        format!(
            "[servers.{name}]\ncommand = \
             ['/bin/sh', '{folder}/server.sh', '{era}', '{folder}/{name}.log', '{{work}}+{{home}}']\n"
        )
    }

    /// How often the stdio server `name` has noted `event`.
    pub(crate) fn count(&self, name: &str, event: &str) -> usize {
        let log = std::fs::read_to_string(self.folder.path().join(format!("{name}.log")));
        let log = log.unwrap_or_default();
        log.lines().filter(|line| *line == event).count()
    }

    pub(crate) async fn until(&self, name: &str, event: &str) {
        let began = Instant::now();
        while self.count(name, event) == 0 {
            assert!(began.elapsed().as_secs() < 120, "{name}: no {event}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Parses the contents of `[mcp]`. The worker has the variables `SOME_TOKEN` and `OTHER_TOKEN`.
pub(crate) fn catalogue(settings: &str) -> Result<Catalogue, String> {
    let config = toml::from_str(settings).map_err(|error| error.message().to_owned())?;
    let env = env(&[("SOME_TOKEN", KEY), ("OTHER_TOKEN", "Basic other-key")]);
    Catalogue::new(&config, &env)
}

/// An HTTP server for the modern or the legacy protocol, which leaves requests about tools to `reply`.
pub(crate) async fn http(
    is_modern: bool,
    mut reply: impl FnMut(&Seen) -> Canned + Send + 'static,
) -> Server {
    Server::start(move |seen| match seen.body["method"].as_str() {
        Some("server/discover") if is_modern => {
            let found = json!({
                "resultType": "complete",
                "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}},
                "ttlMs": 0,
                "cacheScope": "private",
            });
            as_json(seen, found)
        }
        Some("server/discover") => Canned::raw(400, "no session"),
        Some("initialize") if !is_modern => {
            let greeting = json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "scripted", "version": "1"},
            });
            as_json(seen, greeting).header("mcp-session-id", "session-1")
        }
        Some("tools/list" | "tools/call") => reply(seen),
        Some(_) => Canned::raw(202, ""),
        None => Canned::raw(405, ""),
    })
    .await
}

pub(crate) fn as_json(request: &Seen, result: Value) -> Canned {
    let reply = json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
    Canned::raw(200, reply.to_string()).header("content-type", "application/json")
}

/// The result, after a notification.
pub(crate) fn as_events(request: &Seen, result: Value) -> Canned {
    let note = json!({"level": "info", "data": "busy"});
    Canned::events(&[
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": note}),
        json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}),
    ])
    .header("content-type", "text/event-stream")
}

/// A page of `tools/list`.
pub(crate) fn tools(names: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let tool = |name: Value| json!({"name": name, "inputSchema": {"type": "object"}});
    json!({"tools": names.into_iter().map(Into::into).map(tool).collect::<Vec<_>>()})
}
