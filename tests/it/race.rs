//! Many workers on one queue: each task runs once, and in order.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::World;

/// Appends to a ledger outside the queue.
pub(crate) const LEDGER: &str = r#"echo "start $GITCREW_TASK_ID" >> "$WORLD/ledger"; echo "end $GITCREW_TASK_ID" >> "$WORLD/ledger""#;

/// `count` tasks, most of which depend on one or two earlier ones.
pub(crate) fn web(count: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(7);
    let task = |n: usize| {
        let after: Vec<_> = (0..random.usize(0..=2).min(n))
            .map(|_| format!("t{}", random.usize(0..n)))
            .collect();
        json!({"id": format!("t{n}"), "type": "job", "input": "x", "depends_on": after, "priority": random.u8(1..4)})
    };
    (0..count).map(task).collect()
}

/// Drains `tasks` with `workers` processes, and checks the ledger against the tasks.
pub(crate) fn race(world: &World, tasks: &[Value], workers: usize, flags: &[&str]) {
    world.add(json!(tasks));
    let flags = [flags, &["--drain"]].concat();
    let racers: Vec<_> = (0..workers)
        .map(|n| world.worker(&format!("w{n}"), LEDGER, &flags))
        .collect();
    racers.into_iter().for_each(|racer| drop(racer.wait().ok()));

    let ledger = world.lines("ledger");
    let position: HashMap<_, _> = ledger
        .iter()
        .enumerate()
        .map(|(at, line)| (line.as_str(), at))
        .collect();
    assert_eq!(
        (ledger.len(), position.len()),
        (2 * tasks.len(), 2 * tasks.len()),
        "each task runs exactly once"
    );
    for task in tasks {
        let start = position[format!("start {}", task["id"].as_str().unwrap()).as_str()];
        for dependency in task["depends_on"].as_array().unwrap() {
            assert!(
                position[format!("end {}", dependency.as_str().unwrap()).as_str()] < start,
                "{task} ran early"
            );
        }
    }
    let listed = world.json(&["list"]);
    assert!(listed.as_array().unwrap().iter().all(
        |task| task["state"] == "completed" && task["attempts"].as_array().unwrap().len() == 1
    ));
}

#[test]
fn four_workers_drain_30_tasks_with_dependencies() {
    race_with_several_winners(&World::new(), 30, 4);
}

#[test]
#[ignore = "full size; needs a release build (GITCREW_RELEASE)"]
fn eight_workers_drain_500_tasks_with_dependencies() {
    race_with_several_winners(&World::new().on_release_build(), 500, 8);
}

fn race_with_several_winners(world: &World, tasks: usize, workers: usize) {
    race(world, &web(tasks), workers, &["--slots", "2"]);
    let mut agents: Vec<_> = world
        .json(&["list"])
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["assigned_to"].to_string())
        .collect();
    agents.sort();
    agents.dedup();
    assert!(agents.len() > 1, "there was no race");
}
