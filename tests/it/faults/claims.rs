//! One owner: a task starts only for the worker whose claim the remote accepted.

use std::process::Command;

use serde_json::json;

use super::rig::{QUICK, Rig, job, job_with, last_error, output};
use crate::support::{Process, World, assert_has, outcomes, until};

/// Adds a line to `at-push` for each push, and blocks the push until the file `release` exists.
const BARRIER: &str = r#"if [ "$verb" = push ]; then echo >> "$WORLD/at-push"; await release; fi"#;

/// Lets the workers push only when each has built its claim on the same tip.
fn release_together(world: &World, commands: Vec<Command>) {
    let path = world.path_with_git("barrier", BARRIER);
    let start = |mut command: Command| Process::start(command.env("PATH", &path));
    let workers: Vec<_> = commands.into_iter().map(start).collect();
    until("every worker is about to push", || {
        (world.lines("at-push").len() == workers.len()).then_some(())
    });
    world.raise("release");
    for worker in workers {
        worker.wait().ok();
    }
}

/// A draining worker that has built its claim, and is about to push it.
fn held_at_push(world: &World) -> Process {
    let path = world.path_with_git("w", BARRIER);
    let mut command = world.work_command("w", QUICK, &["--drain"]);
    let worker = Process::start(command.env("PATH", path));
    world.until_raised("at-push");
    worker
}

/// Makes `command` and its children see the calendar as libfaketime's `time` says.
pub(crate) fn with_clock<'a>(world: &World, command: &'a mut Command, time: &str) -> &'a Command {
    // The library is preloaded directly, since the `faketime` program would be an extra process
    // between the test and the worker.
    let ask = ["-m", "-f", "+0", "sh", "-c", "printf %s \"$LD_PRELOAD\""];
    let library = output(world.program("faketime").args(ask));
    command.env("LD_PRELOAD", library).envs([
        ("FAKETIME", time),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
        ("TZ", "UTC"),
    ])
}

#[test]
fn six_workers_released_together_run_each_task_once() {
    race_for_three_tasks(&World::new(), 6);
}

#[test]
#[ignore = "full size; needs a release build (GITCREW_RELEASE)"]
fn thirty_two_workers_released_together_run_each_task_once() {
    race_for_three_tasks(&World::new().on_release_build(), 32);
}

fn race_for_three_tasks(world: &World, workers: usize) {
    world.add(json!([job("a"), job("b"), job("c")]));
    let worker = |n| world.work_command(&format!("w{n}"), QUICK, &["--drain"]);
    release_together(world, (0..workers).map(worker).collect());

    let mut runs = world.lines("runs");
    runs.sort();
    assert_eq!(runs, ["a", "b", "c"]);
    world.audit();
}

#[test]
#[ignore = "needs faketime"]
fn twins_with_one_name_and_a_frozen_clock_have_one_winner() {
    let world = World::with(json!([job("a")]));
    let twin = |machine: &str| {
        let mut command = world.work_command("twin", QUICK, &["--drain"]);
        command.env("GITCREW_HOME", world.path(machine));
        with_clock(&world, &mut command, "2030-01-01 00:00:00");
        command
    };
    release_together(&world, vec![twin("left"), twin("right")]);

    assert_eq!(world.lines("runs"), ["a"]);
    let updated = world.task("a")["updated_at"].clone();
    assert_eq!(updated, "2030-01-01T00:00:00.000Z", "the clock ran");
    world.audit();
}

#[test]
fn nothing_starts_while_the_claim_cannot_be_pushed() {
    let world = World::with(json!([job("a")]));
    let worker = held_at_push(&world);
    world.take_remote_down();
    world.raise("release");
    worker.until_logged("no task starts until that is over");
    assert!(world.lines("runs").is_empty());

    world.bring_remote_up();
    worker.wait().ok();
    assert_eq!(world.lines("runs"), ["a"]);
}

#[test]
fn a_rival_that_lands_between_our_fetch_and_push_makes_us_decide_afresh() {
    let world = World::with(json!([job("a"), job("b")]));
    let worker = held_at_push(&world);
    world
        .run(&["claim", "a", "--agent", "rival", "--can", "job"])
        .ok();
    world.raise("release");
    worker.wait().ok();

    assert_eq!(world.lines("runs"), ["b"]);
    assert_eq!(world.task("a")["assigned_to"], "rival");
    world.audit();
}

/// Each push lands, someone else's commit follows it, and git reports a broken connection.
const LOSE_REPLIES: &str = r#"if [ "$verb" = push ]; then
    git "$@" > /dev/null 2>&1
    hub="git --git-dir $WORLD/hub.git"
    tip=$($hub rev-parse main)
    $hub update-ref refs/heads/main "$($hub commit-tree -p "$tip" -m later "$tip^{tree}")" "$tip"
    echo 'fatal: the remote end hung up unexpectedly' >&2
    exit 128
fi"#;

#[test]
fn a_push_whose_reply_is_lost_and_buried_is_not_done_again() {
    let world = World::with(json!([job("a"), job("b")]));
    let path = world.path_with_git("w", LOSE_REPLIES);
    let mut command = world.work_command("w", QUICK, &["--drain"]);
    output(command.env("PATH", path));

    assert_eq!(world.lines("runs"), ["a", "b"]);
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
    assert_eq!(world.stored("w", "kept"), "");
    world.audit();
}

#[test]
fn a_command_whose_reply_is_lost_and_buried_takes_effect_once() {
    let world = World::new();
    let path = world.path_with_git("person", LOSE_REPLIES);
    let id = output(
        world
            .gitcrew(&["add", "once", "--type", "job"])
            .env("PATH", &path),
    );
    let listed = world.json(&["list"]);
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(listed[0]["id"], id.trim());

    let claim = ["claim", "--agent", "me", "--can", "job"];
    let token = output(world.gitcrew(&claim).env("PATH", &path));
    let complete = ["complete", "--token", token.trim(), "--result", "yes"];
    output(world.gitcrew(&complete).env("PATH", &path));
    assert_eq!(outcomes(&world.task(id.trim())), ["completed"]);
}

#[test]
fn a_claim_that_lands_after_its_push_was_given_up_is_run_once() {
    let world = World::with(json!([job("a")]));
    // The first push is delayed in transit, and arrives just before the second.
    let delay = r#"if [ "$verb" = push ] && mkdir "$WORLD/first" 2> /dev/null; then
    echo 'fatal: the remote end hung up unexpectedly' >&2
    exit 128
elif [ "$verb" = push ] && mkdir "$WORLD/second" 2> /dev/null; then
    git "$@" > /dev/null 2>&1
fi"#;
    let mut command = world.work_command("w", QUICK, &["--drain"]);
    output(command.env("PATH", world.path_with_git("w", delay)));

    assert_eq!(world.lines("runs"), ["a"]);
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
}

#[test]
fn an_idle_worker_runs_nothing_and_pushes_nothing() {
    let mut world = World::new();
    world.make_remote_distant();
    world.drain_as("w", QUICK);
    let path = world.path_with_git("w", r#"echo "$verb" >> "$WORLD/verbs""#);
    let mut command = world.work_command("w", QUICK, &["--lease", "1s"]);
    let _worker = Process::start(command.env("PATH", path));
    // At this poll interval, 20 polls take longer than the lease.
    until("it has looked 20 times", || {
        (world.lines("verbs").len() > 20).then_some(())
    });

    assert!(!world.lines("verbs").contains(&"push".to_owned()));
    assert!(world.lines("runs").is_empty());
}

#[test]
fn exit_0_without_a_declared_output_is_a_failure() {
    let fields = json!({"outputs": ["results/a.md", "results/b.md"], "max_retries": 0});
    let world = World::with(json!([job_with("a", fields)]));
    world.drain_as("w", "echo half > results/a.md; echo done");

    let task = world.task("a");
    assert_eq!(task["state"], "failed");
    assert_has(last_error(&task), &["results/b.md was not produced"]);
    assert_eq!(world.on_hub(&["ls-tree", "main", "results"]), "");
}
