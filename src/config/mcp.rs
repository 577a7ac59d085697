//! `[mcp]` in `worker.toml`: the catalogue of MCP servers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpConfig {
    pub(crate) servers: BTreeMap<String, ServerConfig>,
    /// Each member is a `server` or a `server/tool`.
    pub(crate) groups: BTreeMap<String, Vec<String>>,
    /// The groups, servers or tools that every agent starts with.
    #[serde(deserialize_with = "super::names")]
    pub(crate) start: Vec<String>,
}

/// A server has a `command` or a `url`, and only the keys that go with it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerConfig {
    pub(crate) description: String,
    /// The only tools that agents may have. Without it, all of them.
    pub(crate) tools: Option<Vec<String>>,
    /// For one call.
    #[serde(deserialize_with = "super::span")]
    pub(crate) timeout: Option<Duration>,
    /// Begins with `initialize`, for a server that exits on any other first message.
    pub(crate) legacy: bool,

    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// The worker's variables that it is given. Their values are treated as keys.
    #[serde(deserialize_with = "super::names")]
    pub(crate) pass_env: Vec<String>,
    /// Seen read-only.
    pub(crate) mounts: Vec<PathBuf>,
    pub(crate) network: bool,

    pub(crate) url: Option<String>,
    /// The variable that holds a bearer token.
    pub(crate) key_env: Option<String>,
    /// For each header, the variable that holds its value.
    pub(crate) header_env: BTreeMap<String, String>,
}
