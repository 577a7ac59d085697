//! A model with tools, from the task file to the commit, against a scripted server.

mod answers;
mod context;
mod files;
mod grant;
mod limits;
mod questions;
mod resuming;
mod shell;
mod subtasks;

use serde_json::{Value, json};

use crate::support::World;
use crate::support::script::{Reply, Script, say};

/// A queue with the one task `a`, which has these fields too.
fn world(fields: Value) -> World {
    let mut task = json!({"id": "a", "input": "Do the job."});
    task.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    World::with(json!([task]))
}

#[track_caller]
fn drain(world: &World, script: &Script, toml: &str) -> Value {
    world.agent("w", script, toml, &["--drain"]).wait().ok();
    world.task("a")
}

/// Has the model give these replies and then finish. Returns the results of its tool calls.
#[track_caller]
fn results(world: &World, toml: &str, replies: impl IntoIterator<Item = Reply>) -> Vec<String> {
    let script = Script::of(replies.into_iter().chain([say("done")]));
    let task = drain(world, &script, toml);
    assert_eq!(task["result"], "done", "{task:#}");
    script.last().results()
}

/// Asserts that there are as many results as `parts`, and that each result contains its part.
#[track_caller]
fn assert_each_has(results: &[String], parts: &[&str]) {
    assert_eq!(results.len(), parts.len(), "{results:#?}");
    for (result, part) in results.iter().zip(parts) {
        assert!(
            result.contains(part),
            "no {part:?} in {result:?} of {results:#?}"
        );
    }
}
