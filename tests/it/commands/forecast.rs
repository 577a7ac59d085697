//! What `status` names as the bottleneck, and its estimate of the time left.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{World, assert_has};

/// Ten tasks that ended a minute apart. Each was claimed for that whole minute, and ran for
/// `seconds`. One more task is running, and 19 are ready.
fn busy_queue(seconds: u64) -> World {
    let ago = |minutes: u64| (Timestamp::now() - Duration::from_secs(60 * minutes)).to_string();
    let ended = |n| {
        let attempt = json!({"outcome": "completed", "started_at": ago(n + 1), "ended_at": ago(n), "run_seconds": seconds});
        json!({"state": "completed", "attempts": [attempt]})
    };
    let world = World::with(
        (0..10)
            .map(ended)
            .chain((0..20).map(|_| json!({})))
            .collect(),
    );
    world.push(&[(
        "agents.json",
        Some(br#"[{"id": "me", "capabilities": ["job"]}]"#),
    )]);
    world.out("claim --agent me --lease 5m");
    world
}

fn bottleneck(world: &World) -> Value {
    world.json(&["status"])["bottleneck"].clone()
}

#[test]
fn the_time_left_follows_from_the_latest_results() {
    let world = busy_queue(59);
    let status = world.json(&["status"]);
    assert_eq!(status["bottleneck"], "slots");
    assert!(
        (1195..1205).contains(&status["seconds_left"].as_u64().unwrap()),
        "{status:#}"
    );
    assert_has(
        world.out("status"),
        &[
            "Bottleneck: slots",
            "Time left: about",
            "1.0 tasks a minute",
        ],
    );
}

#[test]
fn tasks_that_are_held_far_longer_than_they_run_wait_for_pushes() {
    let world = busy_queue(2);
    world.push(&[("gitcrew.json", Some(br#"{"pushes_per_minute": 6}"#))]);
    assert_eq!(bottleneck(&world), "pushes");
    assert_has(
        world.out("status"),
        &[
            "Bottleneck: pushes, held to one every 10s",
            "pushes_per_minute",
        ],
    );
}

#[test]
fn a_queue_that_is_not_flowing_names_what_it_lacks_and_gives_no_time() {
    let world = World::with(json!([{"id": "a"}, {"id": "b", "depends_on": ["a"]}]));
    assert_eq!(bottleneck(&world), "workers");
    world.out("claim --agent me --can job");
    assert_eq!(bottleneck(&world), "dependencies");
    world.out("cancel a");
    assert_eq!(bottleneck(&world), "people");
    assert_eq!(world.json(&["status"])["seconds_left"], Value::Null);
    world.out("cancel b");
    assert_eq!(bottleneck(&world), Value::Null);
}

#[test]
fn the_time_left_leaves_out_what_waits_for_a_date_or_for_a_missing_agent() {
    let world = busy_queue(59);
    world.add(json!([
        {"id": "later", "not_before": "2999-01-01T00:00:00Z"},
        {"depends_on": ["later"]},
        {"id": "odd", "type": "odd"},
        {"depends_on": ["odd"]},
    ]));
    let left = world.json(&["status"])["seconds_left"].as_u64().unwrap();
    assert!((1195..1205).contains(&left), "{left}");
}

#[test]
fn a_fleet_that_has_fallen_silent_needs_workers() {
    let world = busy_queue(2);
    let file = world.json(&["status"])["running"][0]["file"].clone();
    let file = file.as_str().unwrap();
    let mut task: Value = serde_json::from_str(&world.file(file)).unwrap();
    task["updated_at"] = "2020-01-01T00:00:00Z".into();
    world.push(&[
        (file, Some(task.to_string().as_bytes())),
        (
            "agents.json",
            Some(br#"[{"id": "me", "capabilities": ["job"]}]"#),
        ),
    ]);
    assert_eq!(bottleneck(&world), "workers");
    assert_eq!(world.json(&["status"])["seconds_left"], Value::Null);
}

#[test]
fn more_slots_are_advised_only_where_a_running_worker_could_use_them() {
    let world = World::with(json!([{"id": "a"}, {"id": "b", "type": "other"}]));
    world.push(&[(
        "agents.json",
        Some(br#"[{"id": "me", "capabilities": ["job"]}]"#),
    )]);
    world.out("claim --agent me --lease 5m");
    assert_eq!(bottleneck(&world), "workers");
    world.out("edit b --type job");
    assert_eq!(bottleneck(&world), "slots");
    world.out("release a");
    world.out("claim --agent me");
    assert_eq!(bottleneck(&world), "workers");

    let chain = busy_queue(2);
    chain.push(&[("gitcrew.json", Some(br#"{"pushes_per_minute": 6}"#))]);
    chain.out("cancel --state ready");
    assert_has(chain.out("status"), &["every 10s; raise pushes_per_minute"]);
}
