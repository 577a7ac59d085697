//! Which tasks a worker takes, in what order, and what it says of itself.

use serde_json::{Value, json};

use crate::support::git_backend::serve_git;
use crate::support::http::Server;
use crate::support::script::{Script, say};
use crate::support::{GATED, World, assert_has, time, until};

#[test]
fn a_worker_takes_only_its_types_and_tasks_addressed_to_it() {
    let world = World::with(json!([
        {"id": "a", "type": "search", "input": "x"},
        {"id": "b", "type": " QA ", "input": "x"},
        {"id": "c", "type": "doc", "input": "x"},
        {"id": "d", "type": "search", "agent": "kimi", "input": "x"},
        {"id": "e", "type": "search", "agent": "step", "input": "x"},
        {"id": "f", "type": "doc", "agent": "step", "input": "x"},
    ]));
    world.out("work --agent step --can search,qa --exec cat --drain");
    assert_eq!(
        world.states().join(", "),
        "a completed, b completed, c pending, d pending, e completed, f pending"
    );
}

#[test]
fn capabilities_default_to_the_registry() {
    let world = World::with(json!([
        {"id": "a", "type": "search", "input": "x"},
        {"id": "b", "type": "doc", "input": "x"},
    ]));
    let registry = br#"[{"id": "step", "capabilities": ["search"], "desk": 7}]"#;
    world.push(&[("agents.json", Some(registry))]);
    world
        .cli("work --agent stop --exec cat --drain")
        .fails(1, "--can");
    world.out("work --agent step --exec cat --drain");
    assert_eq!(world.states(), ["a completed", "b pending"]);
    assert_eq!(world.json(&["agents"])[0]["desk"], 7);
}

#[test]
fn a_worker_can_keep_to_one_group() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "group": "day"},
        {"id": "b", "input": "x", "group": "night"},
    ]));
    world
        .worker("w", "cat", &["--group", "night", "--drain"])
        .wait()
        .ok();
    assert_eq!(world.states(), ["a pending", "b completed"]);
}

#[test]
fn the_highest_priority_runs_first_then_the_oldest_then_the_first_path() {
    let old = "2020-01-01T00:00:00Z";
    let world = World::with(json!([
        {"id": "low", "input": "x", "priority": "low"},
        {"id": "new", "input": "x"},
        {"id": "old-b", "input": "x", "priority": "normal", "created_at": old},
        {"id": "old-a", "input": "x", "priority": 3, "created_at": old},
        {"id": "high", "input": "x", "priority": "high"},
        {"id": "seven", "input": "x", "priority": 7},
        {"id": "critical", "input": "x", "priority": "critical"},
    ]));
    world.write("go", "");
    world.drain(GATED);
    assert_eq!(
        world.lines("started"),
        ["critical", "seven", "high", "old-a", "old-b", "new", "low"]
    );
}

#[test]
fn a_task_waits_for_its_not_before() {
    let world = World::new();
    let soon = json!(jiff::Timestamp::now() + std::time::Duration::from_secs(2));
    world.add(json!([{"id": "later", "input": "x", "not_before": soon}]));
    world.drain("cat");
    let started = time(&world.task("later")["attempts"][0]["started_at"]);
    assert!(started.as_millisecond() >= time(&soon).as_millisecond());
}

#[test]
fn a_task_with_a_safeguard_that_the_worker_cannot_enforce_is_not_run() {
    let world = World::new();
    // Each case is a field, its value, and whether a worker with other settings could take the task.
    let reserved = [
        ("approval", json!({"quorum": 2}), false),
        ("check", json!("tests"), true),
        ("budget", json!({"euros": 1}), false),
        ("code", json!({"repo": "app"}), true),
        ("resume", json!({"checkpoint": "abc"}), false),
    ];
    for (field, value, _) in &reserved {
        let task = json!({"type": "job", "input": "x", *field: value}).to_string();
        world.push(&[(&format!("tasks/{field}.json"), Some(task.as_bytes()))]);
    }
    world.add(json!([{"id": "plain", "input": "x"}]));
    world.write("go", "");
    world.drain(GATED);
    assert_eq!(world.lines("started"), ["plain"]);
    for (field, _, is_ready) in reserved {
        let task = world.task(field);
        assert_eq!(
            (&task["state"], &task["ready"]),
            (&json!("pending"), &json!(is_ready))
        );
        assert_has(
            &task["why"],
            &[if field == "code" { "repos.app" } else { field }],
        );
    }
}

#[test]
fn slots_run_at_once_and_are_claimed_in_one_commit() {
    let tasks = (0..5).map(|n| json!({"id": format!("t{n}"), "input": "x"}));
    let world = World::with(tasks.collect());
    let before = world.commits();
    let worker = world.worker("w", GATED, &["--slots", "3", "--drain"]);
    world.until_started(3);
    let counts = &world.json(&["status"])["counts"];
    assert_eq!(
        (&counts["assigned"], &counts["pending"]),
        (&json!(3), &json!(2))
    );
    assert_eq!(world.commits(), before + 1);
    world.write("go", "");
    worker.wait().ok();
    assert_eq!(world.json(&["status"])["counts"]["completed"], 5);
}

#[test]
fn the_registry_follows_the_work_with_no_commit_of_its_own() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let entry = || serde_json::from_str::<Value>(&world.file("agents.json")).unwrap()[0].take();
    let before = world.commits();
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_started(1);
    assert_eq!(entry()["status"], "busy");
    let seen = time(&entry()["last_seen"]);
    world.write("go", "");
    worker.wait().ok();
    assert_eq!(entry()["status"], "idle");
    assert!(time(&entry()["last_seen"]) >= seen);
    assert_eq!(world.commits(), before + 2, "a claim and a completion");
}

#[test]
fn an_idle_worker_registers_once_and_then_pushes_nothing() {
    let mut world = World::new();
    world.drain("cat");
    assert_eq!(world.json(&["agents"])[0]["id"], "w");
    let before = world.commits();
    let root = world.path("");
    let host = Server::start(move |request| serve_git(&root, request));
    world.repo = host.url("/hub.git");
    let worker = world.worker("w", "cat", &["--lease", "1s"]);
    let asked = |service: &str| {
        let targets = host.requests().into_iter().map(|request| request.target);
        targets.filter(|target| target.ends_with(service)).count()
    };
    // At 100 ms each, these polls take longer than the lease.
    until("it has polled many times", || {
        (asked("=git-upload-pack") > 12).then_some(())
    });
    worker.signal(libc::SIGTERM);
    worker.wait().ok();
    assert_eq!((asked("git-receive-pack"), world.commits()), (0, before));
}

#[test]
fn finishing_a_task_and_claiming_its_successor_share_a_commit() {
    let world = World::with(json!([
        {"id": "a", "input": "x"},
        {"id": "b", "input": "x", "depends_on": "a"},
    ]));
    world.drain("cat");
    assert_has(
        world.git("hub.git", &["log", "-1", "--format=%B", "HEAD^"]),
        &[
            "w: completed a, claimed b\n",
            "[skip ci]",
            "Gitcrew-Id: ",
            "Gitcrew-Instance: ",
        ],
    );
}

#[test]
fn a_worker_needs_no_name_and_takes_no_types_from_another_that_has_none() {
    let world = World::with(json!([{"id": "a", "type": "chat", "input": "Hello"}]));
    let script = Script::of([say("Hi.")]);
    world.out(&format!(
        "work --can chat --drain {}",
        script.flags().join(" ")
    ));
    assert_eq!(world.task("a")["assigned_to"], "worker");
    let prompt = script.last().text();
    assert!(prompt.starts_with("You are one of a team"), "{prompt}");

    world.add(json!([{"id": "b", "type": "chat"}, {"id": "c", "type": "count"}]));
    world.cli("work --exec cat --drain").fails(2, "--can TYPES");
    world.out("work --can count --exec cat --drain");
    world.write("worker.toml", "[types.other]\nexec = 'cat'");
    world.out("work --config worker.toml --drain");
    assert_eq!(world.states(), ["a completed", "b pending", "c completed"]);
}
