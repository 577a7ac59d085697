//! What format version 1 stored must open in every later release. Never edit these fixtures.

use serde_json::json;

use crate::support::{World, outcomes};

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

#[test]
fn a_version_1_queue_and_outbox_are_delivered() {
    let world = World::new();
    world.push(&[
        ("gitcrew.json", Some(br#"{"format_version": 1}"#)),
        ("tasks/a.json", Some(ASSIGNED.as_bytes())),
    ]);
    let remote = world
        .path("state/queues")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let outbox = |name: &str| {
        remote
            .join("main-0d6e/outbox")
            .join(name)
            .display()
            .to_string()
    };
    world.write(&outbox("00000000000000bb.lock"), "");
    world.write(
        &outbox("00000000000000bb.00000000000000aa.json"),
        OUTBOX_RECORD,
    );
    world.write(&outbox("00000000000000aa/docs/a.md"), "prose");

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
