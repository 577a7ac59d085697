//! The date and time.

use async_trait::async_trait;
use serde_json::Value;

use super::kit::{Kit, ToolError};
use super::specs;
use crate::attempt::Attempt;
use crate::llm::ToolSpec;

pub(super) struct TimeKit<'a>(pub(super) &'a Attempt);

#[async_trait]
impl Kit for TimeKit<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        specs::of("time")
    }

    async fn call(&mut self, _tool: &str, _arguments: Value) -> Result<String, ToolError> {
        let now = self.0.queue.clock().calendar();
        Ok(now.strftime("%Y-%m-%dT%H:%M:%SZ (%A, in UTC)").to_string())
    }
}
