//! What a model is told about the built-in tools.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::llm::ToolSpec;

#[derive(Deserialize)]
struct Described {
    description: String,
    #[serde(default)]
    required: Vec<String>,
    #[serde(default)]
    arguments: serde_json::Map<String, Value>,
}

static FAMILIES: LazyLock<IndexMap<String, IndexMap<String, Described>>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("specs.json")).expect("specs.json is read by every test")
});

pub(super) fn of(family: &str) -> Vec<ToolSpec> {
    let tools = FAMILIES.get(family).into_iter().flatten();
    tools
        .map(|(name, tool)| ToolSpec {
            name: name.clone(),
            description: tool.description.clone(),
            parameters: json!({
                "type": "object",
                "properties": tool.arguments,
                "required": tool.required,
            }),
        })
        .collect()
}
