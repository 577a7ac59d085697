//! The tools with which an agent chooses from the MCP catalogue, and those that it chose.

use async_trait::async_trait;
use serde_json::Value;

use super::kit::{Kit, ToolError};
use crate::computer::Desk;
use crate::llm::ToolSpec;
use crate::mcp_client::Catalogue;

pub(crate) struct McpKit<'a> {
    _desk: &'a Desk,
}

impl<'a> McpKit<'a> {
    /// `saved` is an earlier [`Kit::state`], or null.
    pub(crate) async fn open(
        _catalogue: &Catalogue,
        desk: &'a Desk,
        _saved: &Value,
    ) -> Result<McpKit<'a>, ToolError> {
        Ok(Self { _desk: desk })
    }
}

#[async_trait]
impl Kit for McpKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    async fn call(&mut self, tool: &str, _arguments: Value) -> Result<String, ToolError> {
        Err(ToolError::Model(format!("there is no tool {tool}")))
    }
}
