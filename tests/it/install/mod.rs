//! What it takes to install and deploy: the package, completions, schemas, and `examples/deploy`.

mod completions;
mod deploy;
mod keys;
mod package;
mod schemas;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::{World, column, project};

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

/// The project's files that match `pattern`. There must be some.
fn files(pattern: &str) -> Vec<PathBuf> {
    let root = glob::Pattern::escape(project("").to_str().unwrap());
    let found = glob::glob(&format!("{root}/{pattern}")).unwrap();
    let found = Vec::from_iter(found.map(Result::unwrap));
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

/// Each kind with its schema, as the binary prints them.
fn schemas() -> indexmap::IndexMap<String, Value> {
    let world = World::bare();
    let kinds = column(&world.json(&["schema"]), "kind").into_iter();
    kinds
        .map(|kind| (kind.clone(), world.json(&["schema", &kind])))
        .collect()
}
