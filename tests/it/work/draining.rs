//! What `--drain` waits for, and what it doesn't.

use serde_json::json;

use crate::support::{GATED, World, assert_has};

#[test]
fn it_leaves_what_only_a_person_can_free() {
    let world = World::with(json!([
        {"id": "broken", "input": "x", "max_retries": 0},
        {"id": "downstream", "input": "x", "depends_on": "broken"},
        {"id": "orphan", "input": "x", "depends_on": "missing"},
        {"id": "taken", "input": "x", "state": "assigned", "assigned_to": "ann"},
    ]));
    world.drain("false");
    assert_eq!(
        world.states(),
        [
            "broken failed",
            "downstream pending",
            "orphan pending",
            "taken assigned"
        ]
    );
}

#[test]
fn it_waits_for_an_upstream_task_that_another_agent_runs() {
    let world = World::with(json!([
        {"id": "up", "agent": "first", "input": "x"},
        {"id": "down", "agent": "second", "input": "x", "depends_on": "up"},
    ]));
    let first = world.worker("first", GATED, &["--drain"]);
    world.until_started(1);
    let second = world.worker("second", "cat", &["--drain"]);
    world.until_agent("second", "idle");
    world.write("go", "");
    second.wait().ok();
    assert_eq!(world.states(), ["down completed", "up completed"]);
    first.wait().ok();
}

#[test]
fn it_does_not_wait_for_a_running_task_that_frees_nothing_for_it() {
    let world = World::with(json!([{"id": "other", "agent": "first", "input": "x"}]));
    let _first = world.worker("first", GATED, &[]);
    world.until_started(1);
    world.drain("cat");
    assert_eq!(world.states(), ["other assigned"]);
}

#[test]
fn it_gives_up_on_an_upstream_task_that_no_agent_can_do() {
    let world = World::with(json!([
        {"id": "up", "type": "weld", "input": "x"},
        {"id": "down", "type": "paint", "input": "x", "depends_on": "up"},
    ]));
    let ran = world
        .cli("work --agent w --can paint --exec cat --drain --poll 100ms --json")
        .ok();
    assert_eq!(ran.json()["agent"], "w");
    assert_has(ran.stderr, &["weld"]);
    assert_eq!(world.states(), ["down pending", "up pending"]);
}
