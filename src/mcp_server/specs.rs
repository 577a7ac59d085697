//! Declares the tools, and parses a host's call into a tool's arguments.

use std::sync::LazyLock;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::Value;

use super::arguments;
use crate::format::text;
use crate::json_schema;

/// What a tool does to the queue, as a hint to the host.
#[derive(PartialEq)]
enum Access {
    Reads,
    Writes,
    Destroys,
}

/// Declares each tool once: its name, the type of its arguments, and its access.
macro_rules! tools {
    ($($name:literal: $arguments:ident, $access:ident;)*) => {
        pub(super) enum Call {
            $($arguments(arguments::$arguments),)*
        }

        pub(super) static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
            vec![$(describe::<arguments::$arguments>($name, Access::$access),)*]
        });

        fn deserialize(tool: &Tool, given: Value) -> Result<Call, String> {
            let call = match &*tool.name {
                $($name => serde_json::from_value(given).map(Call::$arguments),)*
                other => return Err(format!("there is no tool {other}")),
            };
            call.map_err(|error| format!("{}: {error}", tool.name))
        }
    };
}

tools! {
    "list_tasks": ListTasks, Reads;
    "get_task": GetTask, Reads;
    "add_task": AddTask, Writes;
    "read_file": ReadFile, Reads;
    "claim_task": ClaimTask, Writes;
    "complete_task": CompleteTask, Writes;
    "fail_task": FailTask, Writes;
    "release_task": ReleaseTask, Writes;
    "list_flows": ListFlows, Reads;
    "run_flow": RunFlow, Writes;
    "list_runs": ListRuns, Reads;
    "get_run": GetRun, Reads;
    "steer_run": SteerRun, Destroys;
    "list_agents": ListAgents, Reads;
    "send_message": SendMessage, Writes;
    "search_memory": SearchMemory, Reads;
}

pub(super) fn find(name: &str) -> Result<&'static Tool, String> {
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
        let names = Vec::from_iter(TOOLS.iter().map(|tool| &*tool.name)).join(", ");
        format!(
            "there is no tool {:?}; there are {names}",
            text::head(name, 80)
        )
    })
}

/// Checks `given` against the tool's schema, and parses it. `add_task` accepts any field, so its
/// arguments are checked by `ops` instead.
pub(super) fn read(tool: &Tool, mut given: JsonObject) -> Result<Call, String> {
    let schema = Value::Object(JsonObject::clone(&tool.input_schema));
    given.retain(|_, value| !value.is_null());
    if schema["additionalProperties"] != false {
        return deserialize(tool, given.into());
    }
    let known = schema["properties"].as_object();
    for (key, value) in &mut given {
        let Some(property) = known.and_then(|known| known.get(key)) else {
            let keys = Vec::from_iter(known.into_iter().flatten().map(|it| it.0.as_str()));
            let (name, key, keys) = (&tool.name, text::head(key, 80), keys.join(", "));
            return Err(format!("{name} has no argument `{key}`; it takes {keys}"));
        };
        *value = as_meant(value.take(), property);
    }
    let given = Value::Object(given);
    jsonschema::validate(&schema, &given).map_err(|error| {
        let (name, at) = (&tool.name, error.instance_path());
        format!("{name}{at}: {}", text::abridge(&error.to_string(), 300))
    })?;
    deserialize(tool, given)
}

fn describe<T: JsonSchema>(name: &'static str, access: Access) -> Tool {
    let (description, mut schema) = json_schema::of_tool::<T>();
    schema.entry("additionalProperties").or_insert(false.into());
    let hints = ToolAnnotations::new().read_only(access == Access::Reads);
    let hints = match access {
        Access::Reads => hints,
        _ => hints.destructive(access == Access::Destroys),
    };
    Tool::new(name, description, schema).annotate(hints)
}

/// Coerces a value to its schema's type. Models send JSON where a string is wanted, a string where
/// JSON is wanted, and a single item where a list is wanted.
fn as_meant(value: Value, property: &Value) -> Value {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
    match (property["type"].as_str(), value) {
        (Some("string"), text @ Value::String(_)) => text,
        (Some("string"), other) => other.to_string().into(),
        (Some("array"), list @ Value::Array(_)) => list,
        (Some("array"), one) => {
            let list = one.as_str().and_then(parsed).filter(Value::is_array);
            list.unwrap_or_else(|| Value::Array(vec![one]))
        }
        (Some("integer"), value) => {
            let value = value.as_str().and_then(parsed).unwrap_or(value);
            let whole = value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
            whole.map_or(value, |whole| (whole as u64).into())
        }
        (_, value) => value.as_str().and_then(parsed).unwrap_or(value),
    }
}
