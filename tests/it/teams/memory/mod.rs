//! Preferences and patterns, through commands, plain git and an agent's tools.

mod patterns;
mod preferences;
mod tools;

use serde_json::json;

use crate::support::World;

const COPY: &str = "memory/copy/preferences.json";

/// Each preference as `agent value confidence`, as they are listed.
fn listed(world: &World) -> Vec<String> {
    let all = world.json(&["memory", "preferences"]);
    let line = |it: &serde_json::Value| {
        format!("{} {} {}", it["agent"], it["value"], it["confidence"]).replace('"', "")
    };
    all.as_array().unwrap().iter().map(line).collect()
}

fn push_pattern(world: &World) {
    let steps = json!([
        {"id": "topic", "name": "选题", "type": "job", "prompt": "Pick: {{ request }}\n# one only\n"},
        {"id": "script", "type": "job", "prompt": "no", "depends_on": ["topic"]},
    ]);
    let flow =
        json!({"parameters": {"request": {"description": "What is wanted"}}, "steps": steps});
    let file = json!({"successes": 3, "about": ["A video about tea"], "flow": flow}).to_string();
    world.push(&[("memory/patterns/video.json", Some(file.as_bytes()))]);
}
