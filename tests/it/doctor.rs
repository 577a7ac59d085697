//! `doctor` finds each mistake in a set-up, and names its fix.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::git_backend::serve_git;
use crate::support::http::Server;
use crate::support::{World, assert_has, chat, column};

/// The finding of one check. The exit status must agree with the findings.
#[track_caller]
fn finding(world: &World, flags: &[&str], check: &str) -> Value {
    let ran = world.run(&[&["doctor", "--json"], flags].concat());
    let checks = ran.json()["checks"].clone();
    assert_eq!(
        ran.code,
        Some(i32::from(
            column(&checks, "status").contains(&"failed".to_owned())
        )),
        "{ran:#?}"
    );
    checks
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == check)
        .unwrap()
        .clone()
}

#[track_caller]
fn assert_finding(finding: &Value, status: &str, detail: &str, fix: &str) {
    assert_eq!(finding["status"], status, "{finding:#}");
    assert_has(&finding["detail"], &[detail]);
    assert_has(&finding["fix"], &[fix]);
}

fn script(world: &World, name: &str, body: &str) {
    let path = world.write(name, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_sound_set_up_passes_and_changes_no_file() {
    let (world, model) = (World::new(), chat::script([chat::say("OK")]));
    let tree = || world.git("hub.git", &["rev-parse", "HEAD^{tree}"]);
    let (before, commits) = (tree(), world.commits());
    let report = world.json(&["doctor", "--model", "m", "--base-url", &model.url("/v1")]);
    assert_eq!(
        column(&report["checks"], "check"),
        [
            "git", "state", "remote", "clock", "push", "size", "files", "model"
        ]
    );
    assert_eq!(column(&report["checks"], "status"), ["ok"; 8]);
    world.out("doctor --no-push");
    assert_eq!(
        (tree(), world.commits(), model.requests().len()),
        (before, commits + 1, 1)
    );
}

#[test]
fn an_old_git_is_named() {
    let mut world = World::new();
    script(&world, "bin/git", "echo git version 2.20.1");
    world.env.push((
        "PATH".into(),
        format!("{}:/usr/bin:/bin", world.path("bin").display()),
    ));
    assert_finding(
        &finding(&world, &[], "git"),
        "failed",
        "2.20.1",
        "install git 2.31",
    );
}

#[test]
fn a_missing_remote_and_a_missing_queue_have_different_fixes() {
    let world = World::bare();
    assert_finding(
        &finding(&world, &[], "remote"),
        "failed",
        "no repository",
        "check the address",
    );
    assert_eq!(finding(&world, &[], "push")["status"], "skipped");
    world.git("", &["init", "--quiet", "--bare", "hub.git"]);
    assert_finding(
        &finding(&world, &[], "remote"),
        "failed",
        "holds no queue",
        "gitcrew init",
    );
}

#[test]
fn a_protected_branch_is_told_from_another_hook() {
    let world = World::new();
    script(
        &world,
        "hub.git/hooks/pre-receive",
        "echo 'Not allowed to push to protected branch main' >&2; exit 1",
    );
    assert_finding(
        &finding(&world, &[], "push"),
        "failed",
        "Not allowed",
        "the branch is protected",
    );
    assert_has(
        world.run(&["doctor"]).stdout,
        &["FAILED", "fix: the branch is protected"],
    );
    script(
        &world,
        "hub.git/hooks/pre-receive",
        "echo 'name a ticket' >&2; exit 1",
    );
    assert_finding(
        &finding(&world, &[], "push"),
        "failed",
        "name a ticket",
        "a hook",
    );
}

#[test]
fn skew_shows_against_the_hosts_clock_or_the_queues_times() {
    let world = World::new();
    let root = world.path("");
    let host = Server::start(move |request| {
        let mut response = serve_git(&root, request);
        response
            .headers
            .push("Date: Mon, 01 Jan 2001 00:00:00 GMT".to_owned());
        response
    });
    assert_finding(
        &finding(&world, &["--repo", &host.url("/hub.git")], "clock"),
        "warning",
        "ahead of the host",
        "synchronisation",
    );

    world.push(&[(
        "agents.json",
        Some(br#"[{"id": "fast", "last_seen": "2999-01-01T00:00:00Z"}]"#),
    )]);
    assert_finding(
        &finding(&world, &[], "clock"),
        "warning",
        "future",
        "synchronisation",
    );
}

#[test]
fn a_large_repository_is_a_warning() {
    let world = World::new();
    // The file is sparse, so it takes no disk space.
    std::fs::File::create(world.path("hub.git/objects/info/ballast"))
        .unwrap()
        .set_len(6_000_000_000)
        .unwrap();
    assert_finding(&finding(&world, &[], "size"), "warning", "GiB", "git gc");
}

#[test]
fn a_bad_key_fails_the_model_check_and_is_not_shown() {
    let (mut world, model) = (
        World::with(json!([{"id": "a"}])),
        chat::script([chat::error(401, "bad key sk-0123456789")]),
    );
    world
        .env
        .push(("GITCREW_API_KEY".into(), "sk-0123456789".into()));
    let finding = finding(
        &world,
        &["--model", "m", "--base-url", &model.url("/v1")],
        "model",
    );
    assert_finding(&finding, "failed", "bad key", "the key");
    assert!(!finding.to_string().contains("0123456789"));
}

#[test]
fn a_rewind_that_paused_a_worker_here_is_reported_until_it_is_accepted() {
    let world = World::with(json!([{"id": "a"}]));
    let work = ["work", "--agent=w", "--can=*", "--exec=cat", "--drain"];
    world.run(&work).ok();
    world.git("hub.git", &["update-ref", "refs/heads/main", "main~2"]);
    let worker = world.start(&work);
    worker.until_logged("no longer holds commit");
    assert_finding(
        &finding(&world, &[], "remote"),
        "failed",
        "no longer holds",
        "--accept-rewind",
    );
    assert_has(world.out("status"), &["workers paused", "no longer holds"]);

    world.out("status --accept-rewind");
    worker.wait().ok();
    assert_eq!(finding(&world, &[], "remote")["status"], "ok");
}

#[test]
fn a_file_that_only_sets_up_a_computer_has_it_tried() {
    let world = World::new();
    world.write("worker.toml", "[computer]\nkind = 'folder'");
    assert_has(
        world.out("doctor --config worker.toml"),
        &["a plain folder with no sandbox"],
    );
}
