//! Transcripts in `show` and `log --follow`, and what checkpoints cost and may hold.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::script::{Gate, Script, call, refuse, run, say, write};
use crate::support::{Process, World, assert_has, column, until};

#[test]
fn a_run_is_shown_live_and_its_transcript_stays_with_the_task() {
    let world = World::with(json!([{"id": "a", "input": "Count."}]));
    let gate = Gate::default();
    let counts = run("printf 'one\\033[31m'").thinking("I should count.");
    let script = Script::of([counts, say("One.").after(&gate)]);
    let worker = world.agent("w", &script, "", &["--drain"]);
    script.until_turn(2);
    let mut follow = world.gitcrew(&["log", "a", "--follow"]);
    let follower = Process::start(follow.env("GITCREW_HOME", world.path("state-w")));
    until("the command's output is shown", || {
        follower.stdout().contains("one\\u{1b}[31m").then_some(())
    });
    assert!(
        world.task("a")["resume"].is_null(),
        "a checkpoint made a commit of its own"
    );
    gate.open();
    worker.wait().ok();
    assert_has(
        follower.wait().ok().stdout,
        &[
            "w claimed a",
            "thought I should count.",
            "call    run_command",
            "said    One.",
            "w completed a",
        ],
    );

    assert_has(
        world.out("show a"),
        &["Transcript", "call    run_command", "said    One."],
    );
    let kinds = column(&world.json(&["show", "a", "--transcript"]), "kind");
    let steps: Vec<_> = kinds.iter().filter(|kind| *kind != "note").collect();
    assert_eq!(steps, ["thought", "call", "result", "said"]);
    assert!(
        !world
            .files()
            .iter()
            .any(|file| file.starts_with("checkpoints/"))
    );
}

#[test]
fn no_key_reaches_a_checkpoint_a_transcript_or_the_live_log() {
    const KEY: &str = "sk-live-0123456789abcdef";
    let mut world = World::with(json!([{"id": "a", "input": "Ask."}]));
    world
        .env
        .push(("GITCREW_API_KEY".to_owned(), KEY.to_owned()));
    let asks = write("leak.txt", KEY)
        .thinking(KEY)
        .and("ask_person", json!({"question": format!("Is it {KEY}?")}));
    world
        .agent("w", &Script::of([asks]), "", &["--drain"])
        .wait()
        .ok();
    assert_has(world.out("show a"), &["Is it [redacted]?", "checkpoint"]);
    assert!(
        !world
            .git("hub.git", &["log", "--patch", "--text"])
            .contains(KEY)
    );
    let live = "grep -rh redacted state-w/queues/*/*/live";
    let shown = Process::start(world.program("sh").args(["-c", live]))
        .wait()
        .ok()
        .stdout;
    assert!(!shown.contains(KEY));
}

#[test]
fn a_host_that_refuses_the_transcript_still_gets_the_result() {
    let world = World::with(json!([{"id": "a", "input": "Look."}]));
    let hook = "#!/bin/sh\nread old new ref\n! git diff $old $new | grep -q LOOKS-LIKE-A-SECRET\n";
    let hook = world.write("hub.git/hooks/pre-receive", hook);
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let script = Script::of([run("echo LOOKS-LIKE-A-SECRET"), say("Seen.")]);
    let ran = world.agent("w", &script, "", &["--drain"]).wait().ok();
    assert_has(ran.stderr, &["refused the checkpoint or transcript of a"]);
    assert_eq!(
        (world.task("a")["result"].as_str(), script.turns()),
        (Some("Seen."), vec![1, 2])
    );
}

#[test]
fn a_refused_checkpoint_spends_an_attempt_and_takes_its_subtask_with_it() {
    let world = World::with(json!([{"id": "a", "input": "Split.", "max_retries": 0}]));
    let hook =
        "#!/bin/sh\nread old new ref\n! git diff --name-only $old $new | grep -q ^checkpoints/\n";
    let hook = world.write("hub.git/hooks/pre-receive", hook);
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let creates = call("create_task", json!({"type": "part", "input": "One."}));
    let script = Script::of([creates, refuse(402, "no balance")]);
    let worker = world.agent("w", &script, "[subtasks]\ntypes = ['part']", &["--drain"]);
    worker.wait().ok();
    assert_eq!(
        (world.states(), script.turns()),
        (vec!["a failed".to_owned()], vec![1, 2])
    );
    assert_has(
        &world.task("a")["why"],
        &["the remote refused its checkpoint"],
    );
}

#[test]
fn finished_work_is_not_done_again_after_a_stop_or_a_crash_during_its_check() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let world = World::with(json!([{"id": "a", "check": "slow"}]));
        let (go, started) = (world.path("go"), world.path("checking"));
        let check = format!(
            "touch {}; until [ -e {} ]; do sleep 0.05; done",
            started.display(),
            go.display()
        );
        world.write(
            "worker.toml",
            format!("[computer]\nkind = 'folder'\n[checks]\nslow = '{check}'"),
        );
        let exec = r#"echo >> "$WORLD/paid"; head -c 40000 /dev/zero | tr '\0' x"#;
        let flags = [
            "--config",
            "worker.toml",
            "--grace",
            "0",
            "--lease",
            "1h",
            "--drain",
        ];
        let first = world.worker("w", exec, &flags);
        until("the result is saved", || {
            (started.exists() && world.task("a")["resume"].is_object()).then_some(())
        });
        first.signal(signal);
        first.wait();
        world.write("go", "");
        world.worker("w", exec, &flags).wait().ok();
        assert_eq!(
            (
                world.out("show a --result").len(),
                world.lines("paid").len()
            ),
            (40_001, 1)
        );
    }
}
