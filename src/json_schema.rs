//! Derives a JSON Schema from a Rust type, in the plain form that models and editors read best.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// Draft 7, with nested types written in place. Doc comments become the descriptions.
pub(crate) fn of<T: JsonSchema>() -> Map<String, Value> {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.transforms = vec![Box::new(RecursiveTransform(simplify))];
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    std::mem::take(schema.ensure_object())
}

/// A tool's description and the schema of its arguments, from the arguments' type.
pub(crate) fn of_tool<T: JsonSchema>() -> (String, Map<String, Value>) {
    let mut schema = of::<T>();
    let description = schema.shift_remove("description").unwrap_or_default();
    // Some model servers refuse a tool without `properties`, even if the tool takes no arguments.
    schema
        .entry("properties")
        .or_insert_with(|| Map::new().into());
    (description.as_str().unwrap_or_default().to_owned(), schema)
}

/// Drops what only describes the Rust type. An optional key is one that may be left out, so
/// `null` is not offered for it: TOML has none, and some model servers refuse a list of types.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.retain(|key, _| !matches!(key.as_str(), "title" | "format" | "default"));
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|it| !(it.is_null() || it == "null" || it["type"] == "null"));
        }
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some([only]) = kind.as_array().map(Vec::as_slice)
    {
        *kind = only.clone();
    }
}
