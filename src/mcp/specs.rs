//! What a host is told about the tools, and its arguments checked against that.

use std::sync::LazyLock;

use rmcp::model::{JsonObject, Tool};
use serde_json::Value;

use crate::model::text;

/// Their names and fields are promised.
pub(super) static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("tools.json")).expect("tools.json is read by every test")
});

pub(super) fn find(name: &str) -> Result<&'static Tool, String> {
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
        let names = Vec::from_iter(TOOLS.iter().map(|tool| &*tool.name)).join(", ");
        format!(
            "there is no tool {:?}; there are {names}",
            text::head(name, 80)
        )
    })
}

/// Arguments that fit their tool's schema. Only a tool that takes any field has the rest unchecked.
pub(super) struct Arguments(pub(super) JsonObject);

impl Arguments {
    pub(super) fn read(tool: &Tool, mut given: JsonObject) -> Result<Self, String> {
        let schema = Value::Object(JsonObject::clone(&tool.input_schema));
        given.retain(|_, value| !value.is_null());
        if schema["additionalProperties"] != false {
            return Ok(Self(given));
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
        serde_json::from_value(given)
            .map(Self)
            .map_err(|error| error.to_string())
    }

    /// A name or a keyword. A blank one is as good as none.
    pub(super) fn word(&self, key: &str) -> Option<&str> {
        Some(self.text(key).trim()).filter(|word| !word.is_empty())
    }

    pub(super) fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn number(&self, key: &str) -> Option<usize> {
        Some(self.0.get(key)?.as_f64()? as usize)
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.0.get(key)?.as_bool()
    }

    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &Value> {
        let list = self.0.get(key).and_then(Value::as_array);
        list.into_iter().flatten()
    }

    /// A list of keywords, each read by `parse`.
    pub(super) fn keywords<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let words = self.list(key).filter_map(Value::as_str);
        let parsed: Result<_, _> = words.map(parse).collect();
        parsed.map_err(|why| format!("`{key}`: {why}"))
    }
}

/// Models send JSON where its text is wanted, text where JSON is, and one item for a list.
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
        (_, value) => value.as_str().and_then(parsed).unwrap_or(value),
    }
}
