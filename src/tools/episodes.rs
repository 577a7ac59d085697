//! `search_memory`: full-text search over the queue's history.

use serde_json::Value;

use super::kit::ToolError;
use crate::attempt::Attempt;

pub(super) async fn search(_attempt: &Attempt, _arguments: Value) -> Result<String, ToolError> {
    Ok(String::new())
}
