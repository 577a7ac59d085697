//! Searching the history.

mod cache;
mod finding;

use crate::support::{World, column};

/// Each hit as `kind task`, newest first.
#[track_caller]
fn found(world: &World, text: &str) -> Vec<String> {
    let hits = world
        .run(&["memory", "search", "--json", "--", text])
        .ok()
        .json();
    let pairs = column(&hits, "kind").into_iter().zip(column(&hits, "task"));
    pairs.map(|(kind, task)| format!("{kind} {task}")).collect()
}
