//! Hashes of what a task asks for, and of any JSON, whatever their formatting.

use serde_json::Value;
use serde_json::value::RawValue;

use super::document::Document;
use super::path::QueuePath;
use super::task::Task;
use super::task::table::{self, Trait};
use super::{fields, ids};

/// The hash is stored in completed tasks, so neither this algorithm nor its list of fields can ever
/// change. A field that is not set adds nothing, which lets later formats add fields.
pub(super) fn hash(task: &Task) -> String {
    let json = |key| value_of(task.document.get(key).filter(|raw| !fields::is_off(raw)));
    let paths = |paths: &[QueuePath]| set(paths.iter().map(QueuePath::as_str).collect());
    // A field that has several spellings is hashed in its parsed form.
    let value = |key| match key {
        "input" => task.input_key.and_then(json),
        "type" => task.kind.as_deref().map(Value::from),
        "agent" => task
            .agent
            .as_deref()
            .map(|agent| agent.to_lowercase().into()),
        "depends_on" => set(task.depends_on.iter().map(String::as_str).collect()),
        "inputs" => paths(&task.inputs),
        "outputs" => paths(&task.outputs),
        _ => json(key),
    };
    let keys = table::with(Trait::InSpec).chain(["input"]);
    digest(keys.filter_map(|key| Some((key, value(key)?))).collect())
}

pub(crate) fn result_hash(task: &Document) -> String {
    json_hash(task.get("result"))
}

pub(crate) fn json_hash(json: Option<&RawValue>) -> String {
    digest(value_of(json).unwrap_or_default())
}

fn value_of(raw: Option<&RawValue>) -> Option<Value> {
    raw.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| Value::from(raw.get())))
}

fn digest(mut value: Value) -> String {
    respell_numbers(&mut value);
    value.sort_all_objects();
    ids::digest(&value.to_string(), 16)
}

fn set(mut names: Vec<&str>) -> Option<Value> {
    names.sort_unstable();
    (!names.is_empty()).then(|| Value::from(names))
}

/// Tools such as `jq` rewrite `1.0` as `1`, which must not change the hash.
fn respell_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(map) => map.values_mut().for_each(respell_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53))
            {
                *value = Value::from(whole as i64);
            }
        }
        _ => {}
    }
}
