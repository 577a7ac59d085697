//! Flows and their runs, through the binary and the library.

mod commands;
mod conditions;
mod fleet;
mod library;
mod redoing;

use crate::support::{World, column};

const DIAMOND: &str = "name: Four steps
parameters:
  subject: {description: What it is about}
steps:
  - {id: a, name: First, prompt: 'On {{ subject }}'}
  - {id: b, prompt: Left, depends_on: a}
  - {id: c, prompt: Right, depends_on: a}
  - {id: d, prompt: Last, depends_on: [b, c]}
";

/// A queue that has `yaml` as the flow `f`.
fn world_with(yaml: &str) -> World {
    let world = World::new();
    world.push(&[("flows/f.yaml", Some(yaml.as_bytes()))]);
    world
}

/// The run's state as its file has it, and then each step's.
fn states(world: &World, run: &str) -> String {
    let shown = world.json(&["flow", "show", run]);
    let file = world.file(shown["file"].as_str().unwrap());
    let file: serde_json::Value = serde_json::from_str(&file).unwrap();
    let steps = column(&shown["steps"], "state").join(" ");
    format!("{}: {steps}", file["state"].as_str().unwrap())
}
