//! People edit the queue by hand while it runs, and tasks write over each other.

use serde_json::{Value, json};

use super::rig::{GATED, QUICK, Rig, job, job_with, last_error};
use crate::support::{Process, World, assert_has, outcomes, until};

/// An edit that ends the running attempt, and the task's result once the queue has drained.
type Ending = (fn(&World), Value);

fn endings() -> [Ending; 5] {
    fn set(world: &World, key: &str, value: &str) {
        world.edit_by_hand("a", |task| task[key] = value.into());
    }
    [
        (|world| set(world, "input", "new"), json!("w: new")),
        (|world| set(world, "context", "more"), json!("w: a")),
        (|world| set(world, "state", "pending"), json!("w: a")),
        (|world| set(world, "state", "cancelled"), Value::Null),
        (|world| world.push(&[("tasks/a.json", None)]), Value::Null),
    ]
}

fn assert_ended_with(world: &World, result: &Value) {
    assert_eq!(&world.json(&["list"])[0]["result"], result);
    let runs = if result.is_null() { 1 } else { 2 };
    assert_eq!(world.lines("runs").len(), runs);
    world.audit();
}

#[test]
fn changing_resetting_cancelling_or_deleting_a_running_task_stops_its_attempt() {
    for (edit, result) in endings() {
        let world = World::with(json!([job("a")]));
        let worker = world.worker("w", GATED, &["--drain"]);
        world.until_runs(1);
        edit(&world);
        worker.until_logged("stopped a");
        world.raise("go");
        worker.wait().ok();
        assert_ended_with(&world, &result);
    }
}

#[test]
fn a_result_on_its_way_when_such_an_edit_lands_is_not_accepted() {
    let hold = r#"if [ "$verb" = push ] && [ -e "$WORLD/runs" ]; then
    : > "$WORLD/at-push"; await release
fi"#;
    for (edit, result) in endings() {
        let world = World::with(json!([job("a")]));
        let mut command = world.work_command("w", QUICK, &["--drain"]);
        let worker = Process::start(command.env("PATH", world.path_with_git("w", hold)));
        world.until_raised("at-push");
        edit(&world);
        world.raise("release");
        worker.wait().ok();
        assert_ended_with(&world, &result);
        assert_has(world.stored("w", "kept"), &["w: a"]);
    }
}

#[test]
fn a_new_priority_title_or_unknown_field_does_not_stop_the_attempt() {
    let world = World::with(json!([job("a")]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    world.edit_by_hand("a", |task| {
        task["priority"] = "high".into();
        task["title"] = "A better title".into();
        task["ticket"] = 12.into();
    });
    world.raise("go");
    worker.wait().ok();

    let task = world.task("a");
    assert_eq!(world.lines("runs"), ["a"]);
    assert_eq!(
        (&task["result"], &task["ticket"]),
        (&json!("w: a"), &json!(12))
    );
    world.audit();
}

#[test]
fn a_new_title_stops_the_attempt_if_the_title_is_the_input() {
    let world = World::with(json!([{"id": "a", "type": "job", "title": "old"}]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    world.edit_by_hand("a", |task| task["title"] = "new".into());
    world.raise("go");
    worker.wait().ok();
    assert_eq!(world.task("a")["result"], "w: new");
}

#[test]
fn setting_pending_buys_one_more_attempt_when_none_is_left() {
    let world = World::with(json!([job_with("a", json!({"max_retries": 0}))]));
    for exec in ["exit 1", "exit 1", QUICK, QUICK] {
        world.drain_as("w", exec);
        world.edit_by_hand("a", |task| task["state"] = "pending".into());
    }
    let expected = ["failed", "failed", "completed", "completed"];
    assert_eq!(outcomes(&world.task("a")), expected);
    world.audit();
}

#[test]
fn a_result_waits_while_its_file_is_broken_and_lands_once_it_is_mended() {
    let world = World::with(json!([job("a"), job("b")]));
    let worker = world.worker("w", GATED, &[]);
    world.until_runs(1);
    let whole = world.on_hub(&["show", "main:tasks/a.json"]);
    world.push(&[("tasks/a.json", Some(format!("{whole},").as_bytes()))]);
    world.raise("go");
    world.until_state("b", "completed");
    worker.until_logged("tasks/a.json:");

    world.push(&[("tasks/a.json", Some(whole.as_bytes()))]);
    assert_eq!(world.until_state("a", "completed")["result"], "w: a");
    assert_eq!(world.lines("runs"), ["a", "b"]);
    world.audit();
}

#[test]
fn copying_or_renaming_a_running_tasks_file_leaves_no_task_stuck() {
    for keeps_original in [true, false] {
        let world = World::new();
        world.push(&[("tasks/a.json", Some(br#"{"type": "job", "input": "x"}"#))]);
        let _worker = world.worker("w", GATED, &[]);
        world.until_runs(1);
        let claimed = world.on_hub(&["show", "main:tasks/a.json"]);
        let copy = ("tasks/b.json", Some(claimed.as_bytes()));
        world.push(&[
            copy,
            if keeps_original {
                copy
            } else {
                ("tasks/a.json", None)
            },
        ]);
        world.raise("go");
        world.until_state("b", "completed");
        if keeps_original {
            world.until_state("a", "completed");
        }
        assert_eq!(world.lines("runs"), ["a", "b"]);
        world.audit();
    }
}

#[test]
fn a_rebase_that_joins_a_new_question_to_an_old_answer_makes_the_task_stale() {
    // The fields after `input` keep the two edits far enough apart for git to merge them.
    let world = World::with(json!([job_with("a", json!({"group": "g", "priority": 3}))]));
    world.git("", &["clone", "--quiet", &world.repo, "mine"]);
    let old = std::fs::read_to_string(world.path("mine/tasks/a.json")).unwrap();
    world.write(
        "mine/tasks/a.json",
        old.replace(r#""input": "a""#, r#""input": "new""#),
    );
    world.git("mine", &["commit", "--quiet", "--all", "-m", "ask again"]);
    world.drain_as("w", QUICK);
    world.git("mine", &["pull", "--quiet", "--rebase"]);
    world.git("mine", &["push", "--quiet"]);

    world.add(json!([job_with("b", json!({"depends_on": "a"}))]));
    world.drain_as("w", QUICK);
    assert_eq!(world.task("a")["stale"], true);
    assert_has(&world.task("b")["why"], &["edited after it completed"]);
    assert_eq!(world.run(&["check"]).code, Some(1));

    world.run(&["retry", "a"]).ok();
    world.drain_as("w", QUICK);
    assert_eq!(world.task("a")["result"], "w: new");
    assert_eq!(world.lines("runs"), ["a", "a", "b"]);
    world.audit();
}

#[test]
fn a_task_assigned_by_hand_is_taken_back_only_by_release_or_a_setting() {
    let world = World::with(json!([job("a"), job("b")]));
    for id in ["a", "b"] {
        world.edit_by_hand(id, |task| {
            task["state"] = "assigned".into();
            task["assigned_to"] = "ada".into();
        });
    }
    world
        .worker("w", QUICK, &["--drain", "--lease", "1s"])
        .wait()
        .ok();
    assert!(world.lines("runs").is_empty());
    assert_has(&world.run(&["status"]).ok().stdout, &["ada"]);

    world.run(&["release", "a"]).ok();
    world.drain_as("w", QUICK);
    assert_eq!(world.lines("runs"), ["a"]);

    let setting = br#"{"release_unclaimed_after_seconds": 1}"#;
    world.push(&[("gitcrew.json", Some(setting))]);
    world.drain_as("w", QUICK);
    assert_eq!(world.lines("runs"), ["a", "b"]);
    world.audit();
}

#[test]
fn an_unfinished_task_under_done_is_moved_back_and_run() {
    let world = World::new();
    let finished = job_with("old", json!({"state": "completed"})).to_string();
    let unfinished = job_with("a", json!({"depends_on": "old"})).to_string();
    world.push(&[
        ("done/3f/old.json", Some(finished.as_bytes())),
        ("done/3f/a.json", Some(unfinished.as_bytes())),
    ]);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["a"]);
    assert_eq!(world.task("a")["file"], "tasks/a.json");
    let archived = world.on_hub(&["ls-tree", "-r", "--name-only", "main", "done"]);
    assert_eq!(archived, "done/3f/old.json");
    world.audit();
}

fn writer(id: &str) -> Value {
    job_with(id, json!({"outputs": "results/shared.md"}))
}

#[test]
fn two_tasks_that_write_one_path_at_once_never_overwrite_silently() {
    // The two results land first in separate commits by two workers, and then in one worker's batch.
    for (agents, slots) in [(&["w", "v"][..], "1"), (&["w"], "2")] {
        let world = World::with(json!([writer("a"), writer("b")]));
        let exec = format!("echo $GITCREW_TASK_ID > results/shared.md; {GATED}");
        let start = |agent: &&str| world.worker(agent, &exec, &["--drain", "--slots", slots]);
        let workers: Vec<_> = agents.iter().map(start).collect();
        world.until_runs(2);
        world.raise("go");
        for worker in workers {
            worker.wait().ok();
        }

        let winner = world.on_hub(&["show", "main:results/shared.md"]);
        let loser = world.task(if winner == "a" { "b" } else { "a" });
        assert_eq!(world.task(&winner)["state"], "completed");
        assert_eq!(loser["state"], "failed");
        assert_has(
            last_error(&loser),
            &["wrote results/shared.md while this one ran"],
        );
        assert_ne!(world.stored("w", "kept") + &world.stored("v", "kept"), "");
        world.audit();
    }
}

#[test]
fn a_rerun_replaces_its_own_output_but_not_an_edit_made_while_it_ran() {
    let world = World::with(json!([writer("a")]));
    let shared = || world.on_hub(&["show", "main:results/shared.md"]);
    for text in ["first", "second"] {
        world.drain_as("w", &format!("echo {text} > results/shared.md"));
        assert_eq!(shared(), text);
        world.run(&["retry", "a"]).ok();
    }

    let _worker = world.worker(
        "w",
        &format!("echo third > results/shared.md; {GATED}"),
        &[],
    );
    world.until_runs(1);
    world.push(&[("results/shared.md", Some(b"by hand"))]);
    world.raise("go");
    world.until_state("a", "failed");
    assert_eq!(shared(), "by hand");
    until("the result is kept", || {
        world.stored("w", "kept").contains("third").then_some(())
    });
}
