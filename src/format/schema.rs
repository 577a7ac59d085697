//! Checks an answer against a task's `schema`.

use std::cell::RefCell;

use serde_json::Value;
use serde_json::value::RawValue;

use super::document::Source;
use super::{limits, text};

/// This only reserves address space: a page is committed when it is first used.
const STACK_BYTES: usize = 256 << 20;

/// Whether `schema` is a JSON Schema that needs nothing from outside.
pub(crate) fn check_usable(schema: &RawValue) -> Result<(), String> {
    thread_local! {
        /// The last schema that passed. Opening a queue checks every pending task's schema, and the
        /// tasks of a batch all have the same schema.
        static LAST_USABLE: RefCell<String> = const { RefCell::new(String::new()) };
    }
    if LAST_USABLE.with_borrow(|last| last == schema.get()) {
        return Ok(());
    }
    let check = || compile(schema).map(drop);
    if schema.get().len() < 2048 {
        check()?;
    } else {
        with_room(check)?;
    }
    LAST_USABLE.set(schema.get().to_owned());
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
    with_room(|| {
        compile(schema)?.validate(&value).map_err(|error| {
            let why = text::abridge(&error.to_string(), 300);
            format!(
                "the result doesn't fit the task's schema at \"{}\": {why}",
                error.instance_path()
            )
        })
    })?;
    RawValue::from_string(source.text().to_owned()).map_err(|error| not_json(&error))
}

/// Runs `work` on a stack that is deep enough for any schema within the limits. The validator
/// recurses once for each reference at each level of the answer, and an overflow ends the process.
pub(crate) fn with_room<T: Send>(
    work: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work);
        let joined = thread
            .map_err(|error| format!("the schema can't be checked: {error}"))?
            .join();
        joined.unwrap_or_else(|_| Err("the schema can't be checked".to_owned()))
    })
}

fn compile(schema: &RawValue) -> Result<jsonschema::Validator, String> {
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
    let unusable = |why: &dyn std::fmt::Display| {
        format!(
            "not a self-contained JSON Schema: {}",
            text::abridge(&why.to_string(), 200)
        )
    };
    let schema: Value = serde_json::from_str(schema.get()).map_err(|error| unusable(&error))?;
    jsonschema::validator_for(&schema).map_err(|error| unusable(&error))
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
