//! `gitcrew schema`

use anyhow::{Context as _, Result};
use clap::builder::PossibleValuesParser;
use serde_json::{Map, Value, json};

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::config::WorkerConfig;
use crate::format::task::table::{FIELDS, Field};
use crate::json_schema;

/// Each kind with its schema, whose `title` says which files it is for.
const KINDS: [(&str, &str); 11] = [
    ("task", include_str!("../schemas/task.json")),
    ("agents", include_str!("../schemas/agents.json")),
    ("settings", include_str!("../schemas/settings.json")),
    ("role", include_str!("../schemas/role.json")),
    ("flow", include_str!("../schemas/flow.json")),
    ("schedule", include_str!("../schemas/schedule.json")),
    ("message", include_str!("../schemas/message.json")),
    ("event", include_str!("../schemas/event.json")),
    ("preferences", include_str!("../schemas/preferences.json")),
    ("game", include_str!("../schemas/game.json")),
    ("worker", r#"{"title": "worker.toml"}"#),
];
/// The definitions that the schemas of several kinds share.
const VALUES: (&str, &str) = ("values", include_str!("../schemas/values.json"));

#[derive(clap::Args)]
#[command(after_help = "\
A schema lets an editor complete keys and mark mistakes. `gitcrew check` has the last word.

Examples:
  gitcrew schema                            List the kinds, and the files that each is for
  gitcrew schema task > task.schema.json")]
pub(in crate::cli) struct Args {
    /// The kind of file [default: list the kinds]
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(KINDS.map(|kind| kind.0)))]
    kind: Option<String>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<()> {
    let Some(kind) = args.kind else {
        return list(context);
    };
    let (mut schema, mut definitions) = (part(&kind.to_lowercase(), "")?, Map::new());
    gather(&mut schema, &mut definitions)?;
    schema.shift_insert(
        0,
        "$schema".to_owned(),
        "http://json-schema.org/draft-07/schema#".into(),
    );
    schema.insert("definitions".to_owned(), definitions.into());
    output::json(&schema);
    Ok(())
}

fn list(context: &Context) -> Result<()> {
    let (mut table, mut rows) = (Table::new(&["kind", "files"]), Vec::new());
    for (kind, _) in KINDS {
        let schema = part(kind, "")?;
        let files = schema["title"].as_str().unwrap_or_default();
        table.row([kind, files].map(str::to_owned));
        rows.push(json!({"kind": kind, "files": files}));
    }
    if context.json {
        output::json(&rows);
    } else {
        table.print();
    }
    Ok(())
}

/// The subschema at the JSON Pointer `pointer` in the schema `name`, without `$schema` and `definitions`.
fn part(name: &str, pointer: &str) -> Result<Map<String, Value>> {
    let missing = || format!("there is no schema at {name}.json#{pointer}");
    let file = whole(name).with_context(missing)?;
    let part = file.pointer(pointer).and_then(Value::as_object);
    let mut part = part.with_context(missing)?.clone();
    part.retain(|key, _| key != "$schema" && key != "definitions");
    Ok(part)
}

/// The complete schema `name`, including the parts that are derived from the code.
fn whole(name: &str) -> Option<Value> {
    let (_, text) = KINDS.into_iter().chain([VALUES]).find(|it| it.0 == name)?;
    let mut file: Value = serde_json::from_str(text).ok()?;
    if name == "task" {
        let property = |field: &Field| {
            let mut property = json!({"description": field.about});
            if let Some(shape) = field.shape {
                property["$ref"] = format!("values.json#/definitions/{shape}").into();
            }
            (field.name, property)
        };
        file["properties"] = FIELDS.iter().map(property).collect();
    } else if name == "worker" {
        file.as_object_mut()?
            .extend(json_schema::of::<WorkerConfig>());
    }
    Some(file)
}

/// Copies whatever `schema` refers to into `definitions`, so that one file is all an editor needs.
fn gather(schema: &mut Map<String, Value>, definitions: &mut Map<String, Value>) -> Result<()> {
    if let Some(Value::String(target)) = schema.get_mut("$ref") {
        let (file, pointer) = target.split_once('#').unwrap_or((target, ""));
        let file = file.trim_end_matches(".json");
        let name = format!("{file}{}", pointer.replace("/definitions", "")).replace('/', ".");
        if !definitions.contains_key(&name) {
            let mut part = part(file, pointer)?;
            gather(&mut part, definitions)?;
            definitions.insert(name.clone(), part.into());
        }
        *target = format!("#/definitions/{name}");
    }
    let inner = schema.values_mut().flat_map(|value| match value {
        Value::Array(items) => items.as_mut_slice(),
        other => std::slice::from_mut(other),
    });
    inner
        .filter_map(Value::as_object_mut)
        .try_for_each(|inner| gather(inner, definitions))
}
