//! `gitcrew schema`: the schemas accept what gitcrew's parsers accept, and flag the usual mistakes.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use jsonschema::Validator;
use regex::Regex;
use serde_json::Value;

use super::{files, schemas};
use crate::support::{World, assert_row};

struct Validators(IndexMap<String, Validator>);

impl Validators {
    fn new() -> Self {
        let compile = |(kind, schema)| (kind, jsonschema::validator_for(&schema).unwrap());
        Self(schemas().into_iter().map(compile).collect())
    }

    fn errors(&self, kind: &str, text: &str) -> Vec<String> {
        let value = parse(kind == "worker", text).unwrap_or_else(|| panic!("unreadable: {text}"));
        let errors = self.0[kind].iter_errors(&value);
        errors.map(|error| error.to_string()).collect()
    }
}

/// Parses TOML or YAML. The YAML parser also handles JSON.
fn parse(is_toml: bool, text: &str) -> Option<Value> {
    if is_toml {
        return toml::from_str(text).ok();
    }
    // Parse as editors do: `no` is a string, not a boolean.
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options).ok()
}

#[test]
fn the_kinds_are_listed_and_a_wrong_one_is_refused() {
    let world = World::bare();
    assert_row(&world.out("schema"), &["settings", "gitcrew.json"]);
    assert_eq!(world.json(&["schema", "Worker"])["title"], "worker.toml");
    world.cli("schema taks").fails(2, "task");
}

#[test]
fn every_schema_is_valid_and_describes_its_keys() {
    for (kind, schema) in schemas() {
        assert!(jsonschema::meta::is_valid(&schema), "{kind}");
        let definitions = schema["definitions"].as_object().unwrap().values();
        for table in definitions.chain([&schema, &schema["items"]]) {
            for (key, value) in table["properties"].as_object().into_iter().flatten() {
                assert!(value["description"].is_string(), "{kind}: {key}");
            }
        }
    }
}

#[test]
fn a_schema_and_its_reader_agree_on_loose_files_and_on_mistakes() {
    let (world, validators) = (World::bare(), Validators::new());
    let (mut disagreements, mut tried) = (Vec::new(), BTreeSet::new());
    for case in include_str!("cases.txt").lines().skip(1) {
        let (kind, rest) = case.split_once(' ').unwrap();
        let (is_good, text) = (rest.starts_with('+'), rest[2..].replace("\\n", "\n"));
        let (errors, complaint) = (
            validators.errors(kind, &text),
            complaint(&world, kind, &text),
        );
        if errors.is_empty() != is_good || complaint.is_none() != is_good {
            disagreements.push(format!(
                "{case}\n  schema: {errors:?}\n  reader: {complaint:?}"
            ));
        }
        tried.insert((kind, is_good));
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert_eq!(tried.len(), 2 * validators.0.len());
}

/// The error or warning, if any, that gitcrew itself gives for the file.
fn complaint(world: &World, kind: &str, text: &str) -> Option<String> {
    let file = match kind {
        "task" => "tasks/a.json",
        "agents" => "agents.json",
        "settings" => "gitcrew.json",
        "role" => "agents/a.yaml",
        "flow" => "flows/a.yaml",
        "schedule" => "schedules/a.yaml",
        "message" => "inbox/ann/a.yaml",
        "event" => "schedules/events/a.json",
        "preferences" => "memory/ann/preferences.json",
        "game" => "game.json",
        _ => "worker.toml",
    };
    world.write(file, text);
    if kind == "worker" {
        // A valid file gets as far as the error for an empty name, which comes just after parsing.
        let said = world.run(&["work", "--agent=", "--config", file]).stderr;
        return (!said.contains("the agent's name is empty")).then_some(said);
    }
    let said = world.run(&["check", file]).stdout;
    (!said.contains(": 0 errors, 0 warnings")).then_some(said)
}

#[test]
fn the_examples_teams_and_games_fit() {
    let validators = Validators::new();
    for (kind, pattern) in [
        ("task", "tasks/*.json"),
        ("task", "examples/*/task.json"),
        ("agents", "agents.json"),
        ("settings", "examples/*/gitcrew.json"),
        ("role", "src/scenario/*/*.yaml"),
        ("flow", "examples/*/flow.yaml"),
        ("schedule", "examples/*/schedules/*.yaml"),
        ("game", "examples/games/*.json"),
        ("worker", "examples/*/worker.toml"),
    ] {
        for file in files(pattern) {
            let errors = validators.errors(kind, &std::fs::read_to_string(&file).unwrap());
            assert!(errors.is_empty(), "{}: {errors:#?}", file.display());
        }
    }
}

#[test]
fn what_a_worker_has_rewritten_still_fits() {
    let (world, validators) = (World::new(), Validators::new());
    let task = r#"{"$schema": "../task.schema.json", "type": "job", "input": "x"}"#;
    world.push(&[("tasks/a.json", Some(task.as_bytes()))]);
    world.drain("cat");
    assert_eq!(world.states(), ["a completed"]);
    assert!(world.file("tasks/a.json").contains("../task.schema.json"));
    for (kind, file) in [
        ("task", "tasks/a.json"),
        ("agents", "agents.json"),
        ("settings", "gitcrew.json"),
    ] {
        assert_eq!(validators.errors(kind, &world.file(file)), [""; 0]);
    }
}

#[test]
fn the_files_in_the_manual_fit() {
    let validators = Validators::new();
    let block = Regex::new(r"(?s)```(json|yaml|toml)\n(.*?)```").unwrap();
    let mut seen = BTreeSet::new();
    let pages = ["README.md", "docs/*.md", "examples/*/README.md"];
    for page in pages.into_iter().flat_map(files) {
        for found in block.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let (language, text) = (&found[1], &found[2]);
            let value = parse(language == "toml", text);
            assert!(
                value.is_some() || language == "json",
                "{}: {text}",
                page.display()
            );
            if let Some(kind) = value.and_then(|value| kind_of(language, &value)) {
                let errors = validators.errors(kind, text);
                assert!(errors.is_empty(), "{}: {text}{errors:#?}", page.display());
                seen.insert(kind);
            }
        }
    }
    assert!(seen.len() >= 9, "{seen:?}");
}

/// Guesses which schema applies to a block of the manual. Returns `None` for replies, stored
/// formats and other programs' settings.
fn kind_of(language: &str, value: &Value) -> Option<&'static str> {
    let has = |keys: &str| keys.split(' ').any(|key| value.get(key).is_some());
    Some(match language {
        "toml" if !has("mcp_servers dependencies") => "worker",
        "yaml" if has("cron") => "schedule",
        "yaml" if has("steps") => "flow",
        "yaml" if has("text subject") => "message",
        "yaml" if !has("jobs services apiVersion") => "role",
        "json" if has("type agent") && has("input title prompt") => "task",
        "json" if has("format_version defaults budgets prices") => "settings",
        "json" if value["tasks"][0].get("input").is_some() => "game",
        "json" if value[0].get("capabilities").is_some() => "agents",
        "json" if value[0].get("confidence").is_some() => "preferences",
        _ => return None,
    })
}
