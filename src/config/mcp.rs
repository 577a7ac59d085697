//! `[mcp]` in `worker.toml`: the catalogue of MCP servers.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpConfig {}
