//! Tools from the MCP servers in the operator's catalogue.

mod connection;
mod content;
mod server;
mod session;
mod tool;

#[cfg(test)]
pub(crate) mod scripted;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::computer::WorkDir;
use crate::config::mcp::McpConfig;
use crate::format::text;

pub(crate) use server::Server;
pub(crate) use session::{McpError, Session};
pub(crate) use tool::Tool;

const MAX_SERVERS: usize = 64;

/// The operator's servers. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Catalogue {
    servers: BTreeMap<String, Arc<Server>>,
    groups: BTreeMap<String, Vec<Pick>>,
    start: Vec<Pick>,
}

/// A server of the catalogue, or one tool of it that the operator allows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pick {
    pub(crate) server: String,
    pub(crate) tool: Option<String>,
}

impl Catalogue {
    /// Checks the settings against the worker's environment, without starting anything.
    pub(crate) fn new(config: &McpConfig, env: &BTreeMap<String, String>) -> Result<Self, String> {
        if config.servers.len() > MAX_SERVERS {
            return Err(format!("[mcp] may have up to {MAX_SERVERS} servers"));
        }
        let mut catalogue = Self::default();
        for (name, server) in &config.servers {
            let server = check_name(name)
                .and_then(|()| Server::new(name, server, env))
                .map_err(|why| format!("[mcp.servers.{name}]: {why}"))?;
            catalogue.servers.insert(name.clone(), Arc::new(server));
        }
        for (name, members) in &config.groups {
            let picks = check_name(name)
                .and_then(|()| members.iter().map(|name| catalogue.pick(name)).collect())
                .map_err(|why| format!("[mcp.groups] {name}: {why}"))?;
            catalogue.groups.insert(name.clone(), picks);
        }
        for name in &config.start {
            let picks = catalogue.resolve(name);
            let picks = picks.map_err(|why| format!("[mcp] start: {why}"))?;
            catalogue.start.extend(picks);
        }
        Ok(catalogue)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.servers.is_empty()
    }

    /// Keys that its servers are given, to be scrubbed from whatever leaves the process.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let servers = self.servers();
        servers.flat_map(|server| server.keys.clone()).collect()
    }

    /// Starts each server in `work_dir`, and returns its name with its number of tools or its error.
    pub(crate) async fn probe(&self, work_dir: &WorkDir) -> Vec<(String, Result<usize, String>)> {
        let mut found = Vec::new();
        for (name, server) in &self.servers {
            let mut session = Session::new(server.clone(), work_dir);
            let listed = session.list().await.map_err(|fault| fault.to_string());
            let picks = self.groups.values().flatten().chain(&self.start);
            let picks = picks.filter(|pick| pick.server == *name);
            let mut named = (picks.filter_map(|pick| pick.tool.as_ref()))
                .chain(server.allowed.iter().flatten());
            let count = listed.and_then(|()| {
                named.try_for_each(|tool| session.find(tool).map(drop))?;
                Ok(session.tools().len())
            });
            found.push((name.clone(), count));
        }
        found
    }

    pub(crate) fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.values()
    }

    pub(crate) fn groups(&self) -> &BTreeMap<String, Vec<Pick>> {
        &self.groups
    }

    /// The servers and tools that every agent starts with.
    pub(crate) fn start(&self) -> &[Pick] {
        &self.start
    }

    /// What a `group`, a `server` or a `server/tool` stands for.
    pub(crate) fn resolve(&self, name: &str) -> Result<Vec<Pick>, String> {
        match self.groups.get(name) {
            Some(members) => Ok(members.clone()),
            None => Ok(vec![self.pick(name)?]),
        }
    }

    /// Reads `server` or `server/tool`.
    pub(crate) fn pick(&self, name: &str) -> Result<Pick, String> {
        let (server, tool) = match name.split_once('/') {
            Some((server, tool)) => (server, Some(tool)),
            None => (name, None),
        };
        let Some(found) = self.servers.get(server) else {
            let known = self.servers.keys().chain(self.groups.keys());
            return Err(format!(
                "the catalogue has no server {}",
                unknown(server, known.map(String::as_str))
            ));
        };
        if tool.is_some_and(|tool| !found.allows(tool)) {
            return Err(format!(
                "{:?} is not among the tools that the operator allows",
                text::head(name, 200)
            ));
        }
        Ok(Pick {
            server: server.to_owned(),
            tool: tool.map(str::to_owned),
        })
    }
}

impl Pick {
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.server == other.server && (self.tool.is_none() || self.tool == other.tool)
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tool {
            Some(tool) => write!(f, "{}/{tool}", self.server),
            None => f.write_str(&self.server),
        }
    }
}

/// In `mcp__SERVER__TOOL`, `__` ends the server's name, so that name may not contain `__` or end in `_`.
fn check_name(name: &str) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    if name.len() <= 32 && name.split(['-', '_']).all(is_word) {
        Ok(())
    } else {
        Err("a name is up to 32 letters and digits, with a single - or _ between words".to_owned())
    }
}

/// `name` in quotes, with a "did you mean" hint if a known name is close.
fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = text::closest(name, known).filter(|near| *near != name);
    let hint = hint.map(|near| format!("; did you mean {near:?}?"));
    format!("{:?}{}", text::head(name, 200), hint.unwrap_or_default())
}
