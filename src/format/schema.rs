//! Checks an answer against a task's `schema`, within limits on time and memory.

use std::cell::RefCell;
use std::sync::Once;

use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::document::Source;
use super::task::Task;
use super::{fields, limits, text};
use crate::contain::{self, Container};

/// Keywords with which the work can grow faster than the schema's size times the answer's.
const UNBOUNDED: [&str; 11] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "$id",
    "pattern",
    "patternProperties",
    "format",
    "contentSchema",
    "uniqueItems",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// With none of those keywords, a check of up to this many bytes of schema times bytes of answer is quick.
const QUICK_BYTES: usize = 16 << 20;
/// A schema this short can't nest deeply enough to need a larger stack.
const SHALLOW_BYTES: usize = 2048;
const MESSAGE_BYTES: usize = 240;

static CONTAINER: Container = Container::new();

/// One way in which an answer doesn't fit.
#[derive(Serialize, Deserialize)]
pub(crate) struct Misfit {
    /// A JSON pointer into the answer.
    pub(crate) place: String,
    pub(crate) why: String,
}

/// The mistakes in `schema` that can be found quickly. Every command does this for each unfinished
/// task, so a schema that could take long is left to [`check_usable`].
pub(crate) fn check_quickly(schema: &RawValue) -> Result<(), String> {
    thread_local!(static LAST: RefCell<String> = const { RefCell::new(String::new()) });
    LAST.with(|last| {
        unless_last(last, schema, || {
            let value = read(schema)?;
            match is_bounded(&value) {
                true if schema.get().len() < SHALLOW_BYTES => compile(&value).map(drop),
                true => misfits(&value, None, 0).map(drop),
                false => check_references(&value),
            }
        })
    })
}

/// Whether `schema` is a JSON Schema that needs nothing from outside.
pub(crate) fn check_usable(schema: &RawValue) -> Result<(), String> {
    thread_local!(static LAST: RefCell<String> = const { RefCell::new(String::new()) });
    LAST.with(|last| unless_last(last, schema, || misfits(&read(schema)?, None, 0).map(drop)))
}

/// Runs `check`, unless `schema` is the last one that passed it. A batch's tasks all have the same schema.
fn unless_last(
    last: &RefCell<String>,
    schema: &RawValue,
    check: impl FnOnce() -> Result<(), String>,
) -> Result<(), String> {
    if *last.borrow() != schema.get() {
        check()?;
        last.replace(schema.get().to_owned());
    }
    Ok(())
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
    if let Some(Misfit { place, why }) = misfits(&read(schema)?, Some(&value), 1)?.pop() {
        return Err(format!(
            "the result doesn't fit the task's schema at \"{place}\": {why}"
        ));
    }
    RawValue::from_string(source.text().to_owned()).map_err(|error| not_json(&error))
}

/// The first `most` ways in which `answer` doesn't fit `schema`. With no answer, only checks the schema.
pub(crate) fn misfits(
    schema: &Value,
    answer: Option<&Value>,
    most: usize,
) -> Result<Vec<Misfit>, String> {
    let check = || {
        let validator = compile(schema)?;
        // Collecting the errors can take far longer than finding that there is none.
        let unfit = answer.filter(|answer| !validator.is_valid(answer));
        let errors = unfit
            .into_iter()
            .flat_map(|answer| validator.iter_errors(answer));
        Ok(Vec::from_iter(errors.take(most).map(|error| Misfit {
            place: error.instance_path().to_string(),
            // A message starts with the offending value, which may be most of the answer.
            why: match said(&error) {
                said if said.len() <= MESSAGE_BYTES => said,
                _ => text::abridge(&error.masked().to_string(), 4 * MESSAGE_BYTES),
            },
        })))
    };
    let texts = (schema.to_string(), answer.map(Value::to_string));
    let bytes = texts
        .0
        .len()
        .saturating_mul(texts.1.as_ref().map_or(1, String::len));
    let checked = if is_bounded(schema) && bytes <= QUICK_BYTES {
        contain::on_deep_stack(check)
    } else {
        // What the validator sets up on first use would otherwise be set up again in each copy.
        static WARM: Once = Once::new();
        WARM.call_once(|| {
            drop(contain::on_deep_stack(|| {
                compile(&json!({"$ref": "#/$defs/a", "$defs": {"a": {}}})).is_ok()
            }))
        });
        CONTAINER.run(texts, check)
    };
    let what = if answer.is_some() {
        "checking the result against the task's schema"
    } else {
        "reading the schema"
    };
    checked.map_err(|why| format!("{what} {why}; use a simpler schema"))?
}

/// The validator's own message names only a few of an `enum`'s values.
fn said(error: &jsonschema::ValidationError<'_>) -> String {
    match error.kind() {
        ValidationErrorKind::Enum { options } => {
            format!("{} is not one of {options}", error.instance())
        }
        _ => error.to_string(),
    }
}

fn read(schema: &RawValue) -> Result<Value, String> {
    let references = ["$ref", "$dynamicRef", "$recursiveRef", "\\u0024"]
        .map(|key| schema.get().matches(key).count());
    if schema.get().len() > limits::SCHEMA_BYTES
        || references.iter().sum::<usize>() > limits::SCHEMA_REFERENCES
    {
        return Err(format!(
            "over the limit of {} KiB or {} references",
            limits::SCHEMA_BYTES / 1024,
            limits::SCHEMA_REFERENCES
        ));
    }
    serde_json::from_str(schema.get()).map_err(|error| unusable(&error))
}

fn compile(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| unusable(&error))
}

fn unusable(why: &dyn std::fmt::Display) -> String {
    format!(
        "not a self-contained JSON Schema: {}",
        text::abridge(&why.to_string(), 200)
    )
}

fn is_bounded(schema: &Value) -> bool {
    entries(schema)
        .iter()
        .all(|(key, _)| !UNBOUNDED.contains(key))
}

/// Finds a reference that leads out of the schema, or nowhere. An `$id` changes what references
/// mean, so a schema with one passes.
fn check_references(schema: &Value) -> Result<(), String> {
    let entries = entries(schema);
    let mut texts = entries
        .iter()
        .filter_map(|(key, value)| Some((*key, value.as_str()?)));
    if texts.clone().any(|(key, _)| ["$id", "id"].contains(&key)) {
        return Ok(());
    }
    let is_broken = |reference: &str| match reference.strip_prefix('#') {
        Some(pointer) => {
            pointer.starts_with('/') && !pointer.contains('%') && schema.pointer(pointer).is_none()
        }
        None => !reference.is_empty() && !reference.contains("//json-schema.org/"),
    };
    match texts.find(|(key, reference)| *key == "$ref" && is_broken(reference)) {
        Some((_, reference)) => Err(unusable(&format!(
            "it doesn't hold what `$ref` names: {reference}"
        ))),
        None => Ok(()),
    }
}

/// Every key in `schema` with its value, at any depth, other than those inside values that are data.
fn entries(schema: &Value) -> Vec<(&str, &Value)> {
    // With each value: whether its keys are names that the author chose, and not keywords.
    let (mut entries, mut next) = (Vec::new(), vec![(schema, false)]);
    while let Some((value, has_names)) = next.pop() {
        next.extend(
            value
                .as_array()
                .into_iter()
                .flatten()
                .map(|item| (item, false)),
        );
        for (key, inner) in value.as_object().into_iter().flatten() {
            let is = |keywords: &[&str]| !has_names && keywords.contains(&key.as_str());
            if !has_names {
                entries.push((key.as_str(), inner));
            }
            if !is(&["const", "enum", "default", "examples"]) {
                let naming = [
                    "properties",
                    "patternProperties",
                    "$defs",
                    "definitions",
                    "dependentSchemas",
                    "dependencies",
                ];
                next.push((inner, is(&naming)));
            }
        }
    }
    entries
}

pub(super) fn unfenced(answer: &str) -> &str {
    let inner = answer
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inner
        .and_then(|inner| inner.split_once('\n'))
        .map_or(answer, |(_language, body)| body)
}

impl Task {
    /// Finds the mistakes that only compiling shows, in the task's schemas and its `when`.
    pub(crate) fn check_in_depth(&self) -> Result<(), String> {
        for key in ["schema", "output_shape"] {
            let given = self.document.get(key).filter(|raw| !fields::is_off(raw));
            given
                .map_or(Ok(()), check_usable)
                .map_err(|why| format!("`{key}`: {why}"))?;
        }
        if let Some(when) = &self.when {
            when.check().map_err(|why| format!("`when`: {why}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_misses_an_enum_is_told_every_value() {
        let schema = json!({"enum": ["a", "b", "c", "d", "e", "f"]});
        let misfits = misfits(&schema, Some(&json!("z")), 1).unwrap();
        assert_eq!(
            misfits[0].why,
            r#""z" is not one of ["a","b","c","d","e","f"]"#
        );
    }
}
