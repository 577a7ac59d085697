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

const SHARED_RECORD: &str = r#"{
  "format_version": 1,
  "attempt": {"token": "00000000000000cc", "file": "tasks/gone.json", "id": "gone", "agent": "old", "spec": "0",
              "outcome": "failed", "error": "no", "retry": true},
  "more": [{"token": "00000000000000aa", "file": "tasks/a.json", "id": "a", "agent": "old", "spec": "06409855ff962eee",
            "run_seconds": 1.5, "outcome": "completed", "result": "saved"}]
}"#;

const SEALED_FILE: &str = "done/ca/a.completed.2.6ddfd0af.json";
const SEALED: &str = r#"{"id": "a", "type": "job", "state": "completed", "result": "kept"}"#;

/// Gives the paths in the outbox of the world's state folder.
fn outbox(world: &World) -> impl Fn(&str) -> String {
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
    let outbox = outbox(&world);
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
