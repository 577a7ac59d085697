//! The `spec` hash: what a task asks for, whatever the formatting of its file.

use serde_json::Value;

use super::task::Task;
use super::{fields, ids};

/// Stored in completed tasks, so neither this recipe nor its list of fields can ever change. A
/// field that is not set adds nothing, which lets later formats add fields.
pub(super) fn hash(task: &Task) -> String {
    let json = |key| {
        let raw = task.document.get(key).filter(|raw| !fields::is_off(raw))?;
        Some(serde_json::from_str(raw.get()).unwrap_or_else(|_| Value::from(raw.get())))
    };
    let set = |mut names: Vec<&str>| {
        names.sort_unstable();
        (!names.is_empty()).then(|| Value::from(names))
    };
    let parts = [
        (
            "agent",
            task.agent
                .as_deref()
                .map(|agent| agent.to_lowercase().into()),
        ),
        ("check", json("check")),
        ("code", json("code")),
        ("context", json("context")),
        (
            "depends_on",
            set(task.depends_on.iter().map(String::as_str).collect()),
        ),
        ("discipline", json("discipline")),
        ("input", task.input_key.and_then(json)),
        (
            "inputs",
            set(task.inputs.iter().map(|path| path.as_str()).collect()),
        ),
        (
            "outputs",
            set(task.outputs.iter().map(|path| path.as_str()).collect()),
        ),
        ("output_shape", json("output_shape")),
        ("schema", json("schema")),
        ("type", task.kind.as_deref().map(Value::from)),
    ];
    let mut asked: Value = parts
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect();
    respell_numbers(&mut asked);
    asked.sort_all_objects();
    ids::digest(&asked.to_string(), 16)
}

/// Tools such as `jq` rewrite `1.0` as `1`, which asks for nothing new.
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
