//! Where targets come from, mistakes in them, and `doctor`.

use serde_json::json;

use super::{Hook, TOKEN, add_gated, notifying, reply, with_tables};
use crate::manual::block;
use crate::support::script::{Script, say};
use crate::support::{World, assert_has, until};

#[test]
fn a_worker_follows_changes_to_its_targets_and_keeps_them_through_a_mistake() {
    let (first, second, world) = (Hook::new(), Hook::new(), World::new());
    let add = |id| world.add(json!([{"id": id, "input": "x", "approval": true}]));
    world.write("worker.toml", first.table("t", ""));
    let worker = world.worker("w", "cat", &["--config", "worker.toml"]);
    add("a");
    first.until_requests(1);

    world.write("worker.toml", "[notify.t]\nurl_env = 'HOOK'");
    worker.until_logged("old settings stay: [notify.t]: set HOOK");
    add("b");
    first.until_requests(2);

    world.write("vars", format!("HOOK={}\r\n", second.url()));
    world.write(
        "worker.toml",
        "env_file = 'vars'\n[notify.t]\nurl_env = 'HOOK'",
    );
    worker.until_logged("reloaded its settings");
    add("c");
    until("c is told of", || {
        (second.heard() == ["waiting c"]).then_some(())
    });
    assert_eq!(first.heard(), ["waiting a", "waiting b"]);
}

#[test]
fn a_url_in_both_the_variable_and_the_file_counts_once_and_off_silences_both() {
    let hook = Hook::new();
    let mut world = notifying(&hook.url());
    world.write("worker.toml", hook.table("t", ""));
    for id in ["a", "b"] {
        world.add(json!([{"id": id, "input": "x", "approval": true}]));
        world.out("work --agent w --can job --exec cat --config worker.toml --drain");
        world.env.push(("GITCREW_NOTIFY".into(), "Off".into()));
    }
    assert_eq!(world.states(), ["a waiting", "b waiting"]);
    assert_eq!(hook.heard(), ["waiting a"]);
}

#[test]
fn a_mistake_stops_a_worker_and_is_named_without_the_url() {
    let (world, hook) = (World::new(), Hook::new());
    let url = hook.url();
    for (toml, words) in [
        (format!("notify = '{url}'"), "line 1"),
        (format!("[notify]\nurl = '{url}'"), "as in [notify.team]"),
        (
            "[notify.t]".to_owned(),
            "[notify.t]: give either `url` or `url_env`",
        ),
        (
            format!("[notify.t]\nurl_env = '{url}'"),
            "the name of a variable",
        ),
        (
            format!("[notify.t]\nurl = 'hooks/{TOKEN}'"),
            "starts with https://",
        ),
        (hook.table("t", "on = ['faild']"), "did you mean `failed`?"),
        (
            hook.table("t", "service = 'irc'"),
            "slack, feishu, wecom or json",
        ),
        (
            hook.table("t", "service = 'slack'\nsecret_env = 'PATH'"),
            "no signature",
        ),
        (
            hook.table("t", &format!("board = 'http://b.invalid/#token={TOKEN}'")),
            "no token",
        ),
        (
            hook.table("t", "") + &hook.table("u", ""),
            "has the URL of [notify.t]",
        ),
    ] {
        world.write("worker.toml", &toml);
        let ran = world.cli("work --agent w --can job --exec cat --config worker.toml --drain");
        let is_named = ran.stderr.contains(words) && !ran.stderr.contains(TOKEN);
        assert!(ran.code > Some(0) && is_named, "{toml}: {ran:#?}");
    }
}

#[test]
fn a_mistake_in_the_variable_only_warns_any_other_command() {
    let world = notifying(&format!("hooks.example.invalid/{TOKEN}"));
    let warning = add_gated(&world, "a", "A").stderr;
    assert_has(&warning, &["nobody is notified: GITCREW_NOTIFY must be"]);
    assert!(!warning.contains(TOKEN));
    world
        .cli("work --agent w --can job --exec cat --drain")
        .fails(2, "GITCREW_NOTIFY must be");
}

#[test]
fn doctor_lists_the_targets_and_sends_a_test_only_when_asked() {
    let (good, gone) = (Hook::new(), Hook::answering(|_| reply(404, "no_service")));
    let world = with_tables(&good.table("good", "on = 'failed, run'"));
    assert_has(
        world.out("doctor --no-push"),
        &["good (json, on failed, run)"],
    );
    assert!(good.bodies().is_empty());

    world.write("worker.toml", gone.table("gone", "service = 'slack'"));
    let ran = world.cli("doctor --no-push --notify --config worker.toml");
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stdout, &["took a test message", "HTTP 404 no_service"]);
    assert_has(&good.texts()[0], &["This is a test"]);

    assert_has(
        World::new().cli("doctor --no-push --notify").stdout,
        &["there is no target"],
    );
}

#[test]
fn the_manuals_targets_each_get_their_kinds() {
    let (team, oncall) = (Hook::new(), Hook::new());
    let mut world = with_tables(&block("docs/notifications.md#targets", "toml"));
    world.env.extend([
        ("SLACK_WEBHOOK".into(), team.url()),
        ("FEISHU_WEBHOOK".into(), oncall.url()),
        ("FEISHU_SECRET".into(), "wax".into()),
    ]);
    add_gated(&world, "a", "A");
    world.add(json!([{"id": "b", "input": "x", "max_retries": 0}]));
    world.drain("false");
    assert_eq!(team.heard(), ["failed b", "waiting a"]);
    let [body] = <[_; 1]>::try_from(oncall.bodies()).unwrap();
    assert_has(&body["content"]["text"], &["Failed: b"]);
}

#[test]
fn play_and_simulate_notify_nobody() {
    let hook = Hook::new();
    let mut world = notifying(&hook.url());
    let task = json!({"id": "a", "type": "job", "input": "x", "max_retries": 0});
    let game = json!({"agents": [{"id": "p", "capabilities": ["job"]}], "tasks": [task]});
    world.write("game.json", game.to_string());
    let played = world.cli("play game.json --dir game --exec false");
    assert_eq!(played.code, Some(1), "{played:#?}");

    world.push(&[("agents/ann.yaml", Some(b"system_prompt: You help.\n"))]);
    world.add(json!([{"id": "b", "agent": "ann", "input": "x", "approval": true}]));
    let script = Script::of([say("done")]);
    world.write("worker.toml", hook.table("t", ""));
    let model = format!("--model m --base-url {}", script.url());
    world.out(&format!(
        "simulate --days 1 --dir copy --config worker.toml {model}"
    ));
    assert!(hook.bodies().is_empty());

    for (copy, id, state) in [("game", "a", "failed"), ("copy", "b", "waiting")] {
        world.repo = world.path(&format!("{copy}/hub.git")).display().to_string();
        assert_eq!(world.task(id)["state"], state);
    }
}
