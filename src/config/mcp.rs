//! `[mcp]` in `worker.toml`: the catalogue of MCP servers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpConfig {
    /// By name. Each has a `command` or a `url`.
    pub(crate) servers: BTreeMap<String, ServerConfig>,
    /// By name. Each member is a server or a server/tool.
    pub(crate) groups: BTreeMap<String, Vec<String>>,
    /// The groups, servers or tools that every agent starts with.
    #[serde(deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) start: Vec<String>,
}

/// A server has a `command` or a `url`, and only the keys that go with it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerConfig {
    /// Shown to agents, and searched.
    pub(crate) description: String,
    /// The only tools that agents may have. By default all.
    pub(crate) tools: Option<Vec<String>>,
    /// For one call. By default 60s.
    #[serde(deserialize_with = "super::span")]
    #[schemars(with = "Option<super::schema::Span>")]
    pub(crate) timeout: Option<Duration>,
    /// Begin with `initialize`, for a server that exits on any other first message.
    pub(crate) legacy: bool,

    /// A program and its arguments, run on the agent's computer.
    pub(crate) command: Vec<String>,
    /// Variables to set.
    pub(crate) env: BTreeMap<String, String>,
    /// Names of the worker's variables to hand on.
    #[serde(deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) pass_env: Vec<String>,
    /// Absolute paths that it also sees, read-only.
    pub(crate) mounts: Vec<PathBuf>,
    /// Gives it the network even where the computer has none.
    pub(crate) network: bool,

    /// A server over HTTP.
    pub(crate) url: Option<String>,
    /// The name of the variable that holds a bearer token.
    pub(crate) key_env: Option<String>,
    /// For each header, the name of the variable that holds its value.
    pub(crate) header_env: BTreeMap<String, String>,
}
