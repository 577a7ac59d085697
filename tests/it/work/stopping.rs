//! Signals, crashes, and people who stop a running task.

use serde_json::json;

use crate::support::{GATED, Process, World, outcomes, until};

/// Starts descendants that would outlive the test, lists them in `pids`, and waits.
const FAMILY: &str = r#"echo $$ >> "$WORLD/pids"
sh -c 'sleep 600 & echo $! >> "$WORLD/pids"; wait' &
echo $! >> "$WORLD/pids"
sh -c 'trap "" TERM; echo $$ >> "$WORLD/pids"; exec sleep 600' &
if [ -d /proc/self ]; then setsid=setsid; fi
$setsid sh -c 'echo $$ >> "$WORLD/pids"; exec sleep 600' &
wait"#;

#[test]
fn sigkill_leaves_no_child_and_another_worker_finishes_after_the_lease() {
    let world = two_tasks();
    let doomed = world.worker("doomed", FAMILY, &["--lease", "1s"]);
    let family = until_family(&world);
    doomed.signal(libc::SIGKILL);
    until_gone(&world, &family);
    assert_eq!(world.task("a")["state"], "assigned");

    world.drain("cat");
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["expired", "completed"]);
    assert_eq!(task["attempts"][0]["agent"], "doomed");
    assert_eq!(task["assigned_to"], "w");
}

#[test]
fn a_restart_recovers_its_claim_without_waiting_for_the_lease() {
    let world = two_tasks();
    let doomed = world.worker("w", GATED, &["--lease", "24h"]);
    world.until_started(1);
    doomed.signal(libc::SIGKILL);
    doomed.wait();
    world.drain("cat");
    assert_eq!(outcomes(&world.task("a")), ["interrupted", "completed"]);
}

#[test]
fn the_first_signal_stops_claiming_and_lets_the_task_finish() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let world = two_tasks();
        let worker = signalled(&world, signal, "1h");
        world.write("go", "");
        worker.wait().ok();
        assert_eq!(world.states(), ["a completed", "b pending"]);
    }
}

#[test]
fn the_second_signal_releases_the_task_with_no_attempt_spent() {
    let world = two_tasks();
    let worker = signalled(&world, libc::SIGTERM, "1h");
    worker.signal(libc::SIGINT);
    worker.wait().ok();
    assert_untouched(&world);
}

#[test]
fn the_task_is_released_when_the_grace_period_runs_out() {
    let world = two_tasks();
    signalled(&world, libc::SIGTERM, "200ms").wait().ok();
    assert_untouched(&world);
}

#[test]
fn a_task_with_no_retries_fails_when_the_grace_period_runs_out() {
    let world = World::with(json!([{"id": "a", "input": "x", "max_retries": 0}]));
    signalled(&world, libc::SIGTERM, "200ms").wait().ok();
    assert_eq!(world.states(), ["a failed"]);
    assert_eq!(outcomes(&world.task("a")), ["interrupted"]);
}

#[test]
fn cancelling_a_running_task_ends_its_whole_family() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let mut worker = world.worker("w", FAMILY, &[]);
    let family = until_family(&world);
    world.out("cancel a");
    until_gone(&world, &family);
    assert!(worker.is_running());
    assert_eq!(world.states(), ["a cancelled"]);
}

#[test]
fn editing_the_question_restarts_a_running_task_but_its_priority_does_not() {
    let world = World::with(json!([{"id": "a", "input": "old"}]));
    let worker = world.worker("w", &format!("{GATED}; cat"), &["--drain"]);
    world.until_started(1);
    world.out("edit a --input new");
    world.until_started(2);
    world.out("edit a --priority high --set colour=red");
    world.write("go", "");
    worker.wait().ok();
    let task = world.task("a");
    assert_eq!(
        (&task["result"], &task["colour"]),
        (&json!("done\nnew"), &json!("red"))
    );
    assert_eq!(world.lines("started").len(), 2);
}

fn two_tasks() -> World {
    World::with(json!([{"id": "a", "input": "x"}, {"id": "b", "input": "x"}]))
}

/// A worker that is running a task, and has handled its first signal.
fn signalled(world: &World, signal: i32, grace: &str) -> Process {
    let worker = world.worker("w", GATED, &["--grace", grace]);
    world.until_started(1);
    worker.signal(signal);
    worker.until_logged("stopping");
    worker
}

#[track_caller]
fn assert_untouched(world: &World) {
    assert_eq!(world.states(), ["a pending", "b pending"]);
    let task = world.task("a");
    assert!(
        outcomes(&task).is_empty() && task.get("claim").is_none(),
        "{task}"
    );
}

fn until_family(world: &World) -> Vec<String> {
    let family = until("the family is complete", || {
        Some(world.lines("pids")).filter(|pids| pids.len() == 5)
    });
    assert!(family.iter().all(|pid| is_alive(world, pid)));
    family
}

fn until_gone(world: &World, family: &[String]) {
    until("no descendant is left", || {
        (!family.iter().any(|pid| is_alive(world, pid))).then_some(())
    });
}

/// A zombie counts as dead: in a container, nothing may ever reap it.
fn is_alive(world: &World, pid: &str) -> bool {
    let state = if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(')').next().unwrap().to_owned()
    } else {
        Process::start(world.program("ps").args(["-o", "stat=", "-p", pid]))
            .wait()
            .stdout
    };
    !matches!(state.trim().chars().next(), None | Some('Z'))
}
