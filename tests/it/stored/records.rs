//! Single records as earlier versions stored them, each in a queue of its own.

use serde_json::json;

use crate::support::script::{Script, say};
use crate::support::{World, assert_has, outcomes};

const ASSIGNED: &str = r#"{
  "type": "job", "input": "question", "outputs": ["docs/a.md"], "state": "assigned", "assigned_to": "old",
  "claim": {"token":"00000000000000aa","instance":"00000000000000bb","lease_seconds":300,"agent":"old","started_at":"2026-12-25T20:00:00.000Z"},
  "spec": "06409855ff962eee",
  "attempts": [
    {"agent":"old","outcome":"timed_out","error":"slow","retry_after":"2026-12-25T19:00:02.000Z","token":"0000000000000099","started_at":"2026-12-25T18:00:00.000Z","ended_at":"2026-12-25T19:00:00.000Z"}
  ],
  "usage": {"input_tokens":5}
}"#;

const OUTBOX_RECORD: &str = r#"{
  "format_version": 1,
  "attempt": {
    "token": "00000000000000aa", "file": "tasks/a.json", "id": "a", "agent": "old", "spec": "06409855ff962eee",
    "usage": {"input_tokens": 7, "output_tokens": 2, "unmetered_calls": 0},
    "outcome": "completed", "result": "saved", "is_json": false,
    "outputs": {"docs/a.md": {"replaces": null}},
    "follow_ups": ["{\"id\": \"next\", \"type\": \"job\", \"input\": \"go on\", \"depends_on\": \"a\"}"]
  }
}"#;

const SHARED_RECORD: &str = r#"{
  "format_version": 1,
  "attempt": {"token": "00000000000000cc", "file": "tasks/gone.json", "id": "gone", "agent": "old", "spec": "0",
              "outcome": "failed", "error": "no", "retry": true},
  "more": [{"token": "00000000000000aa", "file": "tasks/a.json", "id": "a", "agent": "old", "spec": "06409855ff962eee",
            "run_seconds": 1.5, "outcome": "completed", "result": "saved"}]
}"#;

const SEALED_FILE: &str = "done/ca/a.completed.2.6ddfd0af.json";
const SEALED: &str = r#"{"id": "a", "type": "job", "state": "completed", "result": "kept"}"#;

const WAITING: &str = r#"{
  "title": "Write a script that finds the 1,000th prime, and run it", "type": "dev", "outputs": ["results/prime.sh"],
  "state": "waiting", "usage": {"input_tokens":3000,"output_tokens":150},
  "resume": {"token":"aeb7bce692943a83","spec":"c3c953535f41015e","turn":1,"acts":0,"question":"Is 7919 fine?"}
}"#;

const CHECKPOINT: [(&str, &str); 4] = [
    (
        "agent.json",
        r#"{"version":1,"history":{"turn":1,"steps":[{"turn":1,"said":{"text":"","reasoning":"hm",
        "calls":[{"id":"c2","name":"ask_person","arguments":"{\"question\": \"Is 7919 fine?\"}"}],
        "verbatim":{"by":{"api":"chat","provider":null,"model":"scripted"},"calls":["c2"],"turn":[{"reasoning_content":"hm","role":"assistant","content":null,
        "tool_calls":[{"function":{"name":"ask_person","arguments":"{\"question\": \"Is 7919 fine?\"}"},"id":"c2","type":"function"}]}]}},
        "results":[],"notices":[],"told":[],"paths":[],"used":1}],"stubs":{},"told":[]},"kits":{},"spent":{"turns":1,"tokens":3150,"is_warned":false},
        "seen_attempts":0,"seen_note":"e3b0c44298fc1c14","rounds":[],"round":"","asked":"Is 7919 fine?","has_called":true,"lacks_files":false,
        "closing":{"corrections":0,"answer":null,"dictating":null,"dictated":[]},"shrunk":null}"#,
    ),
    (
        "bench.json",
        r#"{"files":{"results/prime.sh":{"mode":"file","part":"bench-1b3c8192d0ad2944f40f43810b9000002c6394b2"}},"left_out":[],"left_out_count":0}"#,
    ),
    (
        "bench-1b3c8192d0ad2944f40f43810b9000002c6394b2",
        "echo 7919\n",
    ),
    (
        "transcript.json",
        r#"[{"kind":"call","tool":"ask_person","text":"stored"}]"#,
    ),
];

const LEDGER: &str = r#"{
  "spent": [{"agent":"old","model":"m","attempts":1,"input_tokens":3000,"output_tokens":150,"usd":0.5,"priced_tokens":3150}],
  "charges": [{"token":"00000000000000aa","instance":"00000000000000bb","agent":"old","file":"tasks/a.json","tasks":["a"],"cap":{"usd":2.0},"usage":{}}]
}"#;

const CHARGED_RECORD: &str = r#"{
  "format_version": 2,
  "attempt": {"token": "00000000000000aa", "file": "tasks/a.json", "id": "a", "agent": "old", "spec": "06409855ff962eee",
              "usage": {"input_tokens": 7, "usd": 0.25, "priced_tokens": 7}, "model": "m", "run_seconds": 1.5,
              "checkpoint": {"turn": 2, "parts": {"state": "c2F2ZWQ="}},
              "acts": [{"act": "create", "task": "{\"id\": \"a.1\", \"type\": \"other\", \"input\": \"part\"}"}],
              "outcome": "waiting", "question": "Go on?"}
}"#;

const ROW: &str = r#"{"id": "t-f90be640cf6e", "type": "general", "group": "t", "input": "a", "state": "completed", "result": "kept",
  "row": {"position": 1.5, "source": "t.csv", "cells": {"Word": "a", "n": "007"}}}"#;

const FAN: &str = r#"{"type": "gitcrew.each", "group": "r", "depends_on": ["list"],
  "input": {"list": "list", "keys": ["towns"], "values": {"tone": "dry"}, "task": {"type": "job", "input": "{{ tone }} {{ item }}"}}}"#;

const AGENDA: [(&str, &str); 9] = [
    (
        "agents/w.yaml",
        "hours: 00:00-24:00\ntimezone: UTC\nkeywords: [build]\nhired_by: hr\nhired_at: 2026-12-01T09:00:00Z",
    ),
    (
        "schedules/s.yaml",
        "cron: 0 0 1 1 *\ntimezone: UTC\nmissed: all\nstart: 2020-01-01T00:00Z\ntask: {type: job, input: yearly}",
    ),
    (
        "schedules/fired/s.json",
        r#"{"through": "2025-01-01T00:00:00Z", "timing": "0 0 1 1 * UTC", "last": "s-20250101T0000Z"}"#,
    ),
    ("schedules/seen/ff/25e2d1707bb949045ca8f8", ""),
    (
        "schedules/events/event-0123456789.json",
        r#"{"source": "ci", "kind": "build", "id": "7", "priority": "high", "payload": "stored event", "at": "2026-12-01T09:00:00Z"}"#,
    ),
    (
        "schedules/reminders/w/reminder-012345.json",
        r#"{"from": "w", "priority": "normal", "text": "stored reminder", "at": "2026-12-01T09:00:00Z", "cause": {"task": "a", "hops": 1}}"#,
    ),
    (
        "inbox/w/20261201T090000000-000012345.json",
        r#"{"from": "hr", "priority": 4.5, "text": "stored message", "cause": {"task": "a", "hops": 2, "shares_budget": true, "approval": true}}"#,
    ),
    (
        "memory/w/ambient.json",
        r#"{"items": [{"at": "2026-12-01T09:00:00Z", "what": "ping from ci", "text": "stored trifle", "score": 0.0, "addressed": false}], "dropped": 3}"#,
    ),
    (
        "memory/w/journal.json",
        r#"{"first_day": "2026-11-30", "closed": "2026-11-30", "open": {"day": "2026-12-01", "ends": "2026-12-02T00:00:00Z", "tasks": ["a"], "earlier": 0}, "woken": ["2026-12-01", 2]}"#,
    ),
];

/// Gives the paths in the outbox of the world's state folder.
fn outbox(world: &World) -> impl Fn(&str) -> String {
    // The first command makes the queue's folder.
    world.out("list");
    let mut remotes = world.path("state/queues").read_dir().unwrap();
    let dir = remotes
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("main-0d6e/outbox");
    move |name| dir.join(name).display().to_string()
}

#[test]
fn every_result_in_a_version_1_shared_record_is_delivered() {
    let world = World::new();
    world.push(&[("tasks/a.json", Some(ASSIGNED.as_bytes()))]);
    let (lock, record) = ["lock", "00000000000000cc.json"]
        .map(|end| outbox(&world)(&format!("00000000000000bb.{end}")))
        .into();
    world.write(&lock, "");
    world.write(&record, SHARED_RECORD);
    world.out("work --agent new --can job --exec cat --drain");
    let task = world.task("a");
    assert_eq!(
        (&task["result"], &task["attempts"][1]["run_seconds"]),
        (&json!("saved"), &json!(1.5))
    );
    assert_eq!(std::fs::read_dir(outbox(&world)("")).unwrap().count(), 0);
}

#[test]
fn a_version_1_archived_task_is_found_and_its_seal_still_fits() {
    let world = World::new();
    world.push(&[(SEALED_FILE, Some(SEALED.as_bytes()))]);
    assert_eq!(world.json(&["archive"]), json!([]));
    assert_eq!(world.out("wait a"), "kept\n");
}

#[test]
fn a_version_1_queue_and_outbox_are_delivered() {
    let world = World::new();
    world.push(&[
        ("gitcrew.json", Some(br#"{"format_version": 1}"#)),
        ("tasks/a.json", Some(ASSIGNED.as_bytes())),
    ]);
    leave_record(&world, OUTBOX_RECORD);
    world.write(&outbox(&world)("00000000000000aa/docs/a.md"), "prose");

    world
        .cli("work --agent new --can job --exec cat --drain")
        .ok();
    let task = world.task("a");
    assert_eq!(
        [&task["result"], &task["stale"], &task["usage"]],
        [
            &json!("saved"),
            &json!(false),
            &json!({"input_tokens": 12, "output_tokens": 2})
        ]
    );
    assert_eq!(outcomes(&task), ["timed_out", "completed"]);
    assert_eq!(
        (
            world.file("docs/a.md").as_str(),
            &world.task("next")["result"]
        ),
        ("prose", &json!("go on"))
    );
}

#[test]
fn a_stored_checkpoint_is_resumed_with_its_turns_files_and_transcript() {
    let world = World::new();
    let parts =
        CHECKPOINT.map(|(name, text)| (format!("checkpoints/ae/aeb7bce692943a83/{name}"), text));
    let parts = parts
        .iter()
        .map(|(path, text)| (path.as_str(), Some(text.as_bytes())));
    world.push(&Vec::from_iter(
        parts.chain([("tasks/prime.json", Some(WAITING.as_bytes()))]),
    ));
    world.out("answer prime Yes");
    let script = Script::of([say("Done.")]);
    world.agent("w", &script, "", &["--drain"]).wait().ok();
    assert_eq!(
        (script.turns(), script.last().results()),
        (vec![2], vec!["Yes".to_owned()])
    );
    assert_eq!(script.last().0["messages"][2]["reasoning_content"], "hm");
    assert_eq!(world.file("results/prime.sh"), "echo 7919\n");
    assert_eq!(
        world.json(&["show", "prime", "--transcript"])[0]["text"],
        "stored"
    );
}

#[test]
fn a_stored_charge_is_settled_by_a_version_2_record() {
    let world = World::new();
    world.push(&[
        ("tasks/a.json", Some(ASSIGNED.as_bytes())),
        ("usage/2026-12-25.json", Some(LEDGER.as_bytes())),
    ]);
    leave_record(&world, CHARGED_RECORD);
    world.out("work --agent new --can job --exec cat --drain");
    assert_eq!(world.states(), ["a waiting", "a.1 pending"]);
    assert_eq!(world.file("checkpoints/00/00000000000000aa/state"), "saved");
    let row = &world.json(&["usage"])["rows"][0];
    assert_eq!(
        [&row["day"], &row["attempts"], &row["usd"]],
        [&json!("2026-12-25"), &json!(2), &json!(0.75)]
    );
}

#[test]
fn stored_schedules_mail_and_journals_go_on_from_where_they_were() {
    let world = World::with(json!([{"id": "a", "input": "a", "state": "completed"}]));
    world.push(&AGENDA.map(|(file, text)| (file, Some(text.as_bytes()))));
    world.out("check");
    assert_has(world.out("emit ci build --id 7"), &["Ignored"]);
    world.drain("cat");
    let tasks = world.json(&["list"]).to_string();
    let stored = [
        "stored event",
        "stored reminder",
        "stored message",
        "stored trifle",
    ];
    assert_has(&tasks, &stored);
    assert_has(&tasks, &["s-20260101T0000Z", "Summary of 2026-12-01"]);
    assert!(!tasks.contains("s-2025"));
    assert_eq!(
        world.json(&["list", "--state", "waiting"])[0]["parent"],
        "a"
    );
}

#[test]
fn a_stored_row_is_known_by_its_id_and_a_stored_step_fans_out() {
    let world = World::with(
        json!([{"id": "list", "input": "x", "state": "completed", "result": {"towns": ["Oslo"]}}]),
    );
    world.push(&[
        ("tasks/row.json", Some(ROW.as_bytes())),
        ("tasks/fan.json", Some(FAN.as_bytes())),
    ]);
    world.write("t.csv", "Word,n\nb,1\na,007\n");
    assert_has(
        world.out("add --each t.csv --input {{word}}"),
        &["Added 1 row", "1 already there"],
    );
    world.drain("cat");
    assert_has(
        world.out("export --group t"),
        &["Word,n,result,state,error\nb,1,b,completed,\na,007,kept,completed,\n"],
    );
    assert_eq!(world.task("fan.1")["result"], "dry Oslo");
}

/// Leaves `record` in the outbox, as a worker that died would.
fn leave_record(world: &World, record: &str) {
    let outbox = outbox(world);
    world.write(&outbox("00000000000000bb.lock"), "");
    world.write(&outbox("00000000000000bb.00000000000000aa.json"), record);
}
