//! Tools from the MCP servers in the operator's catalogue.

use std::collections::BTreeMap;

use crate::computer::Desk;
use crate::config::mcp::McpConfig;

/// The operator's servers. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Catalogue {}

impl Catalogue {
    /// Checks the settings against the worker's environment, without starting anything.
    pub(crate) fn new(
        _config: &McpConfig,
        _env: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        Ok(Self {})
    }

    pub(crate) fn is_empty(&self) -> bool {
        true
    }

    /// Starts each server at `desk`, and gives its name with its number of tools or its error.
    pub(crate) async fn probe(&self, _desk: &Desk) -> Vec<(String, Result<usize, String>)> {
        Vec::new()
    }

    /// Keys that its servers are given, to be scrubbed from whatever leaves the process.
    pub(crate) fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}
