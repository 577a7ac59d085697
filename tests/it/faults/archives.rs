//! Faults that involve the archive.

use serde_json::json;

use super::rig::{GATED, QUICK, Rig, files_under, job, job_with};
use crate::support::{World, outcomes};

#[test]
fn a_late_result_is_accepted_although_its_task_was_archived_as_failed() {
    let world = World::with(json!([job_with("a", json!({"max_retries": 0}))]));
    let slow = world.worker("slow", GATED, &["--lease", "1s", "--drain"]);
    world.until_runs(1);
    slow.signal(libc::SIGSTOP);
    world.drain_as("other", QUICK);
    assert_eq!(world.out("archive"), "archived 1 task\n");
    world.raise("go");
    slow.signal(libc::SIGCONT);
    slow.wait().ok();
    let task = world.task("a");
    assert_eq!(
        (outcomes(&task), &task["result"]),
        (vec!["completed".to_owned()], &json!("slow: a"))
    );
    world.audit();
}

#[test]
fn a_host_that_refuses_the_archive_costs_no_result() {
    let world = World::with((0..6).map(|n| job(&format!("t{n}"))).collect());
    world.push(&[("gitcrew.json", Some(br#"{"archive_after": 1}"#))]);
    let hook = r#"read -r _ new _; git cat-file -e "$new:done" 2>/dev/null || exit 0
echo >> "$WORLD/refusals"; exit 1"#;
    world.install("hub.git/hooks/pre-receive", hook);
    world.drain_as("w", QUICK);
    assert_eq!(world.json(&["status"])["counts"]["completed"], 6);
    assert_eq!(world.lines("refusals").len(), 1);
}

/// Removes the loose object of an archived task from the private clones under `state`.
fn lose(world: &World, state: &str, id: &str) {
    lose_file(world, state, world.task(id)["file"].as_str().unwrap());
}

fn lose_file(world: &World, state: &str, file: &str) {
    let blob = world.on_hub(&["rev-parse", &format!("main:{file}")]);
    let copies = files_under(&world.path(state));
    let copies: Vec<_> = copies
        .iter()
        .filter(|copy| copy.ends_with(&blob[2..]))
        .collect();
    assert!(!copies.is_empty());
    copies
        .into_iter()
        .for_each(|copy| std::fs::remove_file(copy).unwrap());
}

#[test]
fn a_look_up_reads_no_other_archived_task_and_a_failed_read_is_never_silent() {
    let world = World::with(json!([job("a"), job("b")]));
    world.drain_as("w", QUICK);
    world.out("archive");
    lose(&world, "state", "b");
    assert_eq!(world.task("a")["result"], "w: a");
    world.cli("list").fails(1, "archived tasks were left out");
    assert_eq!(world.states(), ["a completed", "b completed"]);
}

#[test]
fn a_worker_that_cannot_read_an_archived_dependency_rebuilds_its_clone() {
    let world = World::with(json!([job("a")]));
    world.drain_as("w", QUICK);
    world.out("archive");
    world.add(json!([job_with(
        "b",
        json!({"depends_on": ["a"], "state": "cancelled"})
    )]));
    world.drain_as("w", QUICK);
    lose(&world, "state-w", "a");
    world.out("retry b");
    assert!(world.drain_as("w", QUICK).contains("rebuilding"));
    assert_eq!(world.lines("runs"), ["a", "b"]);
}

/// A queue whose runs `r` and `s` have closed, and whose commands have noted that.
fn with_closed_runs() -> World {
    let world = World::with(json!([]));
    world.write("f.yaml", "steps: [{id: a, type: job, prompt: x}]");
    for id in ["r", "s"] {
        world.out(&format!("flow run f.yaml --id {id}"));
        world.out(&format!("flow advance {id} a --error torn"));
        world.drain_as("w", QUICK);
    }
    world.out("archive");
    world.out("status");
    world
}

fn run_file(world: &World, id: &str) -> String {
    let is_it = |file: &String| file.starts_with("runs/") && file.ends_with(&format!("/{id}.json"));
    world.files().into_iter().find(is_it).unwrap()
}

#[test]
fn a_closed_run_is_read_only_when_it_is_needed_and_a_failed_read_is_never_silent() {
    let world = with_closed_runs();
    lose_file(&world, "state", &run_file(&world, "s"));
    world.out("status");
    world
        .cli("flow run f.yaml --id R")
        .fails(1, "already has it");
    world.cli("flow list").fails(1, "left out");
    assert_eq!(world.json(&["flow", "list"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_closed_run_opens_again_for_a_worker_that_could_not_read_it_at_first() {
    let world = with_closed_runs();
    world.drain_as("w", QUICK);
    lose_file(&world, "state-w", &run_file(&world, "s"));
    world.out("retry r.a s.a");
    world.drain_as("w", QUICK);
    let state = |id| world.json(&["flow", "show", id])["state"].clone();
    assert_eq!([state("r"), state("s")], ["completed", "completed"]);
    world.push(&[(&run_file(&world, "r"), None)]);
    assert_eq!(world.json(&["flow", "list"]).as_array().unwrap().len(), 1);
}
