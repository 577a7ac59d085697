//! A server's tool, in a form that every model API takes.

use serde_json::{Map, Value, json};

use super::Pick;
use super::server::Server;
use crate::format::{ids, text};
use crate::llm::ToolSpec;

const MAX_NAME: usize = 64;
/// The protocol's own limit.
const MAX_OWN_NAME: usize = 128;
const MAX_DESCRIPTION_BYTES: usize = 2048;
const MAX_SCHEMA_BYTES: usize = 32 * 1024;
const CHOICES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

pub(crate) struct Tool {
    pub(crate) pick: Pick,
    pub(crate) spec: ToolSpec,
    /// The bytes that offering this tool adds to every request.
    pub(crate) bytes: usize,
}

impl Tool {
    /// None for a tool whose name can't be shown on a line.
    pub(super) fn new(server: &Server, tool: &rmcp::model::Tool) -> Option<Self> {
        let name = &*tool.name;
        if !(1..=MAX_OWN_NAME).contains(&name.len()) || text::one_line(name) != name {
            return None;
        }
        let description = tool.description.as_deref().or(tool.title.as_deref());
        let description = server.scrub(description.unwrap_or(name));
        let spec = ToolSpec {
            name: model_name(&server.name, name),
            description: text::head(&description, MAX_DESCRIPTION_BYTES).to_owned(),
            parameters: parameters((*tool.input_schema).clone()),
        };
        Some(Self {
            pick: Pick {
                server: server.name.clone(),
                tool: Some(name.to_owned()),
            },
            bytes: spec.description.len() + spec.parameters.to_string().len(),
            spec,
        })
    }

    /// The tool's name on its server.
    pub(crate) fn name(&self) -> &str {
        self.pick.tool.as_deref().unwrap_or_default()
    }
}

/// The name that a model sees: `mcp__SERVER__TOOL`, with a hash if it had to be changed or cut. It depends on
/// no other tool, so it is the same after a resume. No built-in name starts with `mcp__`.
pub(super) fn model_name(server: &str, tool: &str) -> String {
    let full = format!("mcp__{server}__{tool}");
    let safe = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if safe == full && full.len() <= MAX_NAME {
        return full;
    }
    let hash = ids::digest(tool, 8);
    format!("{}_{hash}", text::head(&safe, MAX_NAME - 9))
}

/// Makes a tool's schema a plain object at the top level, since model APIs reject the whole request
/// otherwise. The MCP server still checks any constraint that is dropped here.
pub(super) fn parameters(schema: Map<String, Value>) -> Value {
    let mut schema = Value::Object(schema);
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        schema = json!({});
    }
    let branches = CHOICES.iter().filter_map(|key| schema[key].as_array());
    let mut properties = Map::new();
    for part in std::iter::once(&schema).chain(branches.flatten()) {
        let pointer = part["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let target = pointer.and_then(|pointer| schema.pointer(pointer));
        let sources = [Some(part), target].into_iter().flatten();
        for (name, property) in sources
            .filter_map(|s| s["properties"].as_object())
            .flatten()
        {
            properties.entry(name).or_insert_with(|| property.clone());
        }
    }
    if let Some(top) = schema.as_object_mut() {
        let refused = ["$schema", "$ref", "enum", "const", "not"];
        top.retain(|key, _| !CHOICES.contains(&&**key) && !refused.contains(&&**key));
    }
    schema["type"] = "object".into();
    schema["properties"] = properties.into();
    mend(&mut schema);
    schema
}

/// Gives each array an `items`, and drops a `required` that isn't a list. The JSON parser bounds
/// the recursion.
fn mend(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    let is_array = schema.get("type").is_some_and(|kind| {
        kind == "array" || (kind.as_array()).is_some_and(|kinds| kinds.contains(&"array".into()))
    });
    if is_array {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    schema.retain(|key, value| key != "required" || value.is_array());
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(mend);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().for_each(mend);
            }
            ("items" | "additionalProperties", inner) => mend(inner),
            _ => {}
        }
    }
}
