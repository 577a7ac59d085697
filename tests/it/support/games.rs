//! The built-in games, and what winning one must leave behind.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// A file of this project.
pub(crate) fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn read_json(path: &Path) -> Value {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

pub(crate) fn game(name: &str) -> Value {
    read_json(&project(&format!("examples/games/{name}.json")))
}

/// Asserts that no output of the game is empty and that the JSON ones parse. Returns their number.
pub(crate) fn assert_outputs(checkout: &Path, name: &str) -> usize {
    let game = game(name);
    let tasks = game["tasks"].as_array().unwrap().iter();
    let outputs: Vec<_> = tasks
        .flat_map(|task| task["outputs"].as_array().unwrap())
        .collect();
    for output in &outputs {
        let file = checkout.join(output.as_str().unwrap());
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        assert!(!text.trim().is_empty(), "{output} is empty or missing");
        if file.extension().unwrap() == "json" {
            read_json(&file);
        }
    }
    outputs.len()
}
