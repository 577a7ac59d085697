//! Checks an answer against a task's `schema`.

use serde_json::Value;
use serde_json::value::RawValue;

use super::document::Source;
use super::{limits, text};

/// Whether `schema` is a JSON Schema that needs nothing from outside.
pub(super) fn check_usable(schema: &RawValue) -> Result<(), String> {
    compile(schema).map(drop)
}

/// `answer` as JSON, if it is JSON that fits `schema`. A code fence around it is no error.
pub(crate) fn validate(schema: &RawValue, answer: &str) -> Result<Box<RawValue>, String> {
    let not_json = |why: &dyn std::fmt::Display| {
        format!("the task has a schema, but the result isn't usable JSON: {why}")
    };
    // The result sits one level down in the task's file, which must stay readable.
    let source = Source::from_text(unfenced(answer).into(), limits::NESTING - 1)
        .map_err(|flaw| not_json(&flaw))?;
    let value: Value = serde_json::from_str(source.text()).map_err(|error| not_json(&error))?;
    if let Err(error) = compile(schema)?.validate(&value) {
        let why = text::abridge(&error.to_string(), 300);
        return Err(format!(
            "the result doesn't fit the task's schema at \"{}\": {why}",
            error.instance_path()
        ));
    }
    RawValue::from_string(source.text().to_owned()).map_err(|error| not_json(&error))
}

fn compile(schema: &RawValue) -> Result<jsonschema::Validator, String> {
    let unusable = |why: &dyn std::fmt::Display| {
        format!(
            "not a self-contained JSON Schema: {}",
            text::abridge(&why.to_string(), 200)
        )
    };
    let schema: Value = serde_json::from_str(schema.get()).map_err(|error| unusable(&error))?;
    jsonschema::validator_for(&schema).map_err(|error| unusable(&error))
}

fn unfenced(answer: &str) -> &str {
    let inner = answer
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inner
        .and_then(|inner| inner.split_once('\n'))
        .map_or(answer, |(_language, body)| body)
}
