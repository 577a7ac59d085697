//! A schema has every key that its reader knows.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::{read, schemas};
use crate::support::World;

type Keys = BTreeSet<String>;

fn keys_at(schema: &Value, pointer: &str) -> Keys {
    let keys = schema.pointer(&format!("{pointer}/properties")).unwrap();
    let keys = keys.as_object().unwrap().keys();
    keys.filter(|key| *key != "$schema").cloned().collect()
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    let found = Vec::from_iter(found.map(|found| found.get(1).unwrap().as_str()));
    assert!(!found.is_empty(), "{pattern} finds nothing in {text:.300}");
    found
}

/// The error for an unknown key lists the valid keys of that table.
#[test]
fn worker_toml_has_the_same_tables_and_keys_as_its_schema() {
    let (world, schema) = (World::bare(), &schemas()["worker"]);
    let mut tables = Vec::new();
    find_tables(schema, schema, Vec::new(), &mut tables);
    assert!(tables.len() > 12, "{tables:?}");
    for (path, keys) in tables {
        let dotted = String::from_iter(path.iter().map(|key| format!("{key}.")));
        world.write("worker.toml", format!("{dotted}zzzzzzzz = 1"));
        let refused = world.cli("work --config worker.toml").fails(1, "expected");
        let listed = refused.stderr.split_once("expected").unwrap().1;
        let known = Keys::from_iter(captures(r"`(\w+)`", listed).into_iter().map(str::to_owned));
        assert_eq!(known, keys, "the schema and the reader differ at {path:?}");
    }
}

/// Collects each distinct set of keys in the schema, with the path of the first table that has it.
fn find_tables(root: &Value, at: &Value, path: Vec<String>, found: &mut Vec<(Vec<String>, Keys)>) {
    let below = |key: &str| [&path[..], &[key.to_owned()]].concat();
    if let Some(target) = at["$ref"].as_str() {
        find_tables(
            root,
            root.pointer(&target[1..]).unwrap(),
            path.clone(),
            found,
        );
    }
    if let Some(properties) = at["properties"].as_object() {
        let keys = keys_at(at, "");
        if found.iter().any(|(_, seen)| *seen == keys) {
            return;
        }
        found.push((path.clone(), keys));
        for (key, inner) in properties {
            find_tables(root, inner, below(key), found);
        }
    }
    if at["additionalProperties"].is_object() {
        find_tables(root, &at["additionalProperties"], below("name"), found);
    }
    for choice in at["anyOf"].as_array().into_iter().flatten() {
        find_tables(root, choice, path.clone(), found);
    }
}

#[test]
fn the_readers_that_list_their_keys_agree_with_their_schemas() {
    let (world, schemas) = (World::bare(), schemas());
    let unknown = json!({"zzzzzzzz": 1});
    let flow = |key: &str, value: Value| json!({key: value});
    for (kind, file, content, definition) in [
        ("flow", "flows/a.json", unknown.clone(), ""),
        (
            "flow",
            "flows/a.json",
            flow("steps", json!([unknown])),
            "flow.step",
        ),
        (
            "flow",
            "flows/a.json",
            flow("defaults", unknown.clone()),
            "flow.defaults",
        ),
        (
            "flow",
            "flows/a.json",
            flow("parameters", json!([unknown])),
            "flow.parameter",
        ),
        ("schedule", "schedules/a.json", unknown.clone(), ""),
        (
            "event",
            "schedules/events/a.json",
            unknown.clone(),
            "event.fields",
        ),
        ("message", "inbox/ann/a.json", unknown.clone(), ""),
    ] {
        world.write(file, content.to_string());
        let said = world.run(&["check", file]).stdout;
        let listed = captures(r"it takes (.*?)(?:, and keys|\n)", &said)[0];
        let mut known = Keys::from_iter(listed.split(", ").map(str::to_owned));
        // The schema leaves out `cause`, which only workers write.
        known.extend((kind == "message").then(|| "cause".to_owned()));
        let pointer = match definition {
            "" => String::new(),
            name => format!("/definitions/{name}"),
        };
        let keys = keys_at(&schemas[kind], &pointer);
        assert_eq!(known, keys, "update src/cli/schemas/{kind}.json");
    }
}

/// These readers never list their keys in an error, so their source is searched instead. One regex
/// finds the passage, and a second finds the keys in it.
#[test]
fn every_key_in_the_other_readers_source_is_in_a_schema() {
    let schemas = schemas();
    let constant = |names: &str| format!(r"(?s)const (?:{names}):[^=]*=(.*?)\];");
    let function =
        |after: &str, name: &str| format!(r"(?s)impl {after} .*?fn {name}\((.*?)\n    }}");
    let (quoted, arm) = (r#""(\w+)""#, r#"(?m)^ *"(\w+)" =>"#);
    let lookup = r#"\.(?:read|get|text|has_key)\("(\w+)""#;
    let (whole, cap) = ("(?s)(.*)".to_owned(), "/definitions/values.cap/anyOf/0");
    for (kind, pointer, source, passage, key) in [
        (
            "task",
            "",
            "task/table",
            whole.clone(),
            r#"field\("([a-z_]+)""#,
        ),
        ("task", "", "task/read", function("Task", "parse"), lookup),
        (
            "task",
            "/definitions/values.code_table",
            "code",
            function("Code", "parse"),
            arm,
        ),
        ("task", cap, "budget", function("Cap", "parse"), arm),
        ("agents", "/items", "registry", whole.clone(), lookup),
        ("settings", "", "settings", constant("KEYS"), quoted),
        (
            "settings",
            "/definitions/settings.defaults",
            "settings",
            constant("DEFAULTS"),
            quoted,
        ),
        (
            "settings",
            "/definitions/settings.budgets",
            "budget",
            function("DayBudgets", "parse"),
            arm,
        ),
        ("role", "", "role/mod", function("Role", "set"), arm),
        (
            "preferences",
            "/items",
            "memory/preference",
            constant("KEYS"),
            quoted,
        ),
        (
            "game",
            "/definitions/game.game",
            "task_file",
            function("TaskFile", "read_game"),
            lookup,
        ),
    ] {
        let code = read(&format!("src/format/{source}.rs"));
        let keys = keys_at(&schemas[kind], pointer);
        for key in captures(key, &captures(&passage, &code).concat()) {
            assert!(
                keys.contains(key),
                "add `{key}` to src/cli/schemas/{kind}.json"
            );
        }
    }
}
