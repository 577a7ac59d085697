//! A remote that was restored from an older backup: workers pause until their operator chooses.

use serde_json::json;

use super::rig::{GATED, QUICK, Rig, crash, job, output};
use crate::support::{Process, World, assert_has, until};

const PAUSED: &str = "no longer holds commit";

fn back_up(world: &World) {
    world.git(
        "",
        &[
            "clone",
            "--quiet",
            "--bare",
            "--no-local",
            "hub.git",
            "backup.git",
        ],
    );
}

/// Restores the backup. Later commits vanish from the remote altogether, not only from its branch.
fn restore(world: &World) {
    world.take_remote_down();
    std::fs::rename(world.path("backup.git"), world.path("hub.git")).unwrap();
}

/// A worker that completed `a`, and then saw the remote restored to before that.
fn paused_worker() -> (World, Process) {
    let world = World::with(json!([job("a")]));
    back_up(&world);
    let worker = world.worker("w", QUICK, &[]);
    world.until_state("a", "completed");
    worker.until_logged("waiting for tasks");
    restore(&world);
    worker.until_logged(PAUSED);
    assert_eq!(world.task("a")["state"], "pending");
    (world, worker)
}

/// The text of `log` between two phrases.
fn between<'a>(log: &'a str, start: &str, end: &str) -> &'a str {
    let found = log
        .split_once(start)
        .and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("no way out in: {log}")).0
}

fn accept_rewind(world: &World) {
    let mut command = world.gitcrew(&["status", "--accept-rewind"]);
    output(command.env("GITCREW_HOME", world.path("state-w")));
}

#[test]
fn the_command_in_the_message_pushes_the_lost_commits_back() {
    let (world, worker) = paused_worker();
    let log = worker.stderr();
    let command = between(&log, "To restore it: ", " -- or");
    output(world.program("sh").args(["-c", command]));

    world.add(json!([job("b")]));
    world.until_state("b", "completed");
    assert_eq!(world.task("a")["state"], "completed");
    assert_eq!(world.lines("runs"), ["a", "b"]);
    world.audit();
}

#[test]
fn accepting_the_rewind_lets_a_running_worker_go_on() {
    let (world, worker) = paused_worker();
    assert_has(worker.stderr(), &["gitcrew status --accept-rewind"]);
    assert_eq!(world.lines("runs"), ["a"]);

    accept_rewind(&world);
    world.until_state("a", "completed");
    assert_eq!(world.lines("runs"), ["a", "a"]);
    assert_has(world.file("agents.json"), &["\"w\""]);
    world.audit();
}

#[test]
fn neither_new_commits_nor_a_restart_nor_a_lost_clone_ends_the_pause() {
    let (world, worker) = paused_worker();
    world.add(json!([job("b")]));
    crash(worker);
    let restarted = world.worker("w", QUICK, &["--drain"]);
    restarted.until_logged(PAUSED);
    crash(restarted);

    std::fs::remove_dir_all(world.private_clone("w")).unwrap();
    let rebuilt = world.worker("w", QUICK, &["--drain"]);
    rebuilt.until_logged(PAUSED);
    assert_eq!(world.lines("runs"), ["a"]);

    accept_rewind(&world);
    rebuilt.wait().ok();
    assert_eq!(world.lines("runs"), ["a", "a", "b"]);
}

#[test]
fn a_second_worker_on_a_paused_machine_pauses_too() {
    let (world, _first) = paused_worker();
    let mut command = world.work_command("second", QUICK, &["--drain"]);
    let second = Process::start(command.env("GITCREW_HOME", world.path("state-w")));
    until("it pauses or runs the task again", || {
        (second.stderr().contains(PAUSED) || world.lines("runs").len() > 1).then_some(())
    });
    assert_eq!(world.lines("runs"), ["a"], "a finished task ran again");
}

#[test]
fn an_accepted_rewind_does_not_excuse_the_next_one() {
    let world = World::with(json!([job("a")]));
    back_up(&world);
    world.drain_as("w", QUICK);
    accept_rewind(&world);
    world.drain_as("w", QUICK);
    restore(&world);

    let worker = world.worker("w", QUICK, &["--drain"]);
    worker.until_logged(PAUSED);
    assert_eq!(world.lines("runs"), ["a"]);
}

#[test]
fn a_result_that_finishes_during_the_pause_is_delivered_once_the_history_is_back() {
    let world = World::with(json!([job("a")]));
    back_up(&world);
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    restore(&world);
    worker.until_logged(PAUSED);
    world.raise("go");
    worker.until_logged("finished a");

    let log = worker.stderr();
    output(
        world
            .program("sh")
            .args(["-c", between(&log, "To restore it: ", " -- or")]),
    );
    worker.wait().ok();
    assert_eq!(world.task("a")["result"], "w: a");
    assert_eq!(world.lines("runs"), ["a"]);
}

#[test]
fn a_merge_with_a_commit_from_before_the_worker_joined_is_no_rewind() {
    let world = World::with(json!([job("a")]));
    world.git("", &["clone", "--quiet", &world.repo, "mine"]);
    world.write("mine/tasks/merged.json", job("merged").to_string());
    world.git("mine", &["add", "--all"]);
    world.git("mine", &["commit", "--quiet", "-m", "from long ago"]);
    world.add(json!([job("b")]));
    world.add(json!([job("c")]));
    let worker = world.worker("w", QUICK, &[]);
    world.until_state("c", "completed");

    world.git("mine", &["pull", "--quiet", "--no-rebase", "--no-edit"]);
    world.git("mine", &["push", "--quiet"]);
    world.until_state("merged", "completed");
    assert_eq!(world.lines("runs"), ["a", "b", "c", "merged"]);
    assert!(!worker.stderr().contains("warning"), "{}", worker.stderr());
    world.audit();
}
