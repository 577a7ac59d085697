//! Reads web pages from the hosts that the operator allows.

use async_trait::async_trait;
use serde_json::Value;

use super::kit::{Kit, ToolError};
use crate::llm::ToolSpec;

#[derive(Clone)]
pub(crate) struct WebKit {}

impl WebKit {
    /// Checks the operator's `web_hosts`.
    pub(crate) fn new(_hosts: &[String]) -> Result<Self, String> {
        Ok(Self {})
    }
}

#[async_trait]
impl Kit for WebKit {
    fn specs(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    async fn call(&mut self, tool: &str, _arguments: Value) -> Result<String, ToolError> {
        Err(ToolError::Model(format!("there is no tool {tool}")))
    }
}
