//! What holds for all commands: help, exit codes, and queues that they must refuse.

use serde_json::json;

use crate::support::{World, assert_has};

#[test]
fn every_command_has_help_with_an_example_of_itself() {
    let world = World::bare();
    let help = world.out("--help");
    assert_has(&help, &["Examples:"]);
    let listed = help.split_once("Everyday:\n  init ").unwrap().1;
    let listed = format!("  init {}", listed.split_once("Options:").unwrap().0);
    let names: Vec<_> = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(names.len() >= 50, "{help}");
    for name in names {
        let help = world.out(&format!("{name} --help"));
        assert_has(&help, &["Examples:", "--json", "--repo"]);
        assert_has(
            help.split("Examples:").nth(1).unwrap(),
            &[&format!("gitcrew {name}")],
        );
    }
}

#[test]
fn bad_usage_exits_with_2_and_a_failure_with_1_and_neither_prints_data() {
    let world = World::with(json!([{"id": "routes", "input": "x"}]));
    for (line, code, words) in [
        ("lst", 2, "list"),
        ("list --colour", 2, "--colour"),
        ("list --state asleep", 2, "pending"),
        ("show", 2, "<ID>"),
        ("show rotues", 1, "did you mean \"routes\""),
        ("show rotues --json", 1, "did you mean \"routes\""),
        ("list --group night", 1, "night"),
        ("list --branch other", 1, "no branch other"),
        ("list --repo nowhere.git", 1, "nowhere.git"),
    ] {
        assert_eq!(world.cli(line).fails(code, words).stdout, "");
    }
}

#[test]
fn where_there_is_no_queue_the_error_says_to_run_init() {
    let world = World::bare();
    world.run_in("", &["list"]).fails(1, "gitcrew init");
    world.git("", &["init", "--quiet", "--bare", "hub.git"]);
    world.cli("list").fails(1, "gitcrew init");
}

#[test]
fn a_newer_format_is_refused_with_a_hint_to_upgrade() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let running = world.worker("w", "cat", &[]);
    world.until_state("a", "completed");
    world.push(&[("gitcrew.json", Some(br#"{"format_version": 99}"#))]);
    let before = world.commits();
    running.wait().fails(1, "upgrade");
    for line in [
        "list",
        "init",
        "add x --type t",
        "reset",
        "work --agent w --exec cat --drain",
    ] {
        world.cli(line).fails(1, "upgrade").fails(1, "99");
    }
    assert_eq!(world.commits(), before);
}

#[test]
fn a_sha_256_remote_is_refused_by_name() {
    let world = World::bare();
    let init = [
        "init",
        "--quiet",
        "--object-format=sha256",
        "--initial-branch=main",
    ];
    world.git("", &[&init[..], &["--bare", "hub.git"]].concat());
    world.cli("init").fails(1, "SHA-256");

    world.git("", &[&init[..], &["desk"]].concat());
    world.write("desk/tasks/a.json", r#"{"input": "x", "type": "t"}"#);
    world.git("desk", &["add", "."]);
    world.git("desk", &["commit", "--quiet", "-m", "a task"]);
    world.git("desk", &["push", "--quiet", &world.repo, "main"]);
    world.cli("list").fails(1, "SHA-256");
}

#[test]
fn commands_in_a_checkout_use_its_remote_and_leave_it_alone() {
    let world = World::new();
    world.git("", &["clone", "--quiet", "hub.git", "desk"]);
    world.write("desk/tasks/draft.json", "{");
    let state = || world.git("desk", &["status", "--porcelain=v2", "--branch"]);
    let before = state();
    world
        .run_in("desk/tasks", &["add", "Hello", "--type=chat", "--id=a"])
        .ok();
    world
        .run_in(
            "desk",
            &["work", "--agent=w", "--can=chat", "--exec=cat", "--drain"],
        )
        .ok();
    assert_eq!(world.states(), ["a completed"]);
    assert_eq!(state(), before);
}

#[test]
fn json_errors_give_a_kind_and_keep_the_exit_status() {
    let world = World::new();
    world.out("add x --type job --id a");
    for (line, status, kind) in [
        ("show b", 1, "not_found"),
        ("add x --type job --id a", 1, "id_taken"),
        ("add x", 2, "invalid"),
        ("wait a --timeout 0", 1, "timeout"),
        ("list --branch other", 1, "no_queue"),
    ] {
        let ran = world
            .cli(&format!("{line} --json-errors"))
            .fails(status, "");
        let error: serde_json::Value =
            serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
        assert_eq!(error["kind"], kind, "{line}: {error}");
        assert!(error["error"].as_str().is_some_and(|it| !it.is_empty()));
    }
}
