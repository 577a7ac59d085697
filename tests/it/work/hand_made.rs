//! A queue made with nothing but git and an editor.

use crate::support::{World, assert_has};

const TASK: &str = r#"{
  "zebra": {"weight": 1.50, "id": 123456789012345678901234567890, "far": 1e3},
  "type": "job",
  "备注": "保持原样",
  "input": "hello",
  "state": "pending",
  "apple": null
}
"#;

#[test]
fn a_running_worker_picks_up_a_plain_push_and_keeps_what_it_does_not_know() {
    let world = World::bare();
    world.git(
        "",
        &[
            "init",
            "--quiet",
            "--bare",
            "--initial-branch=master",
            "hub.git",
        ],
    );
    world.git(
        "",
        &["init", "--quiet", "--initial-branch=master", "by-hand"],
    );
    world.write(
        "by-hand/tasks/first.json",
        r#"{"type": "job", "input": "x"}"#,
    );
    world.git("by-hand", &["add", "tasks"]);
    world.git("by-hand", &["commit", "--quiet", "-m", "first"]);
    world.git("by-hand", &["remote", "add", "origin", &world.repo]);
    world.git("by-hand", &["push", "--quiet", "-u", "origin", "master"]);

    let _worker = world.worker("w", "tr a-z A-Z", &[]);
    world.until_state("first", "completed");
    world.push(&[("tasks/second.json", Some(TASK.as_bytes()))]);
    assert_eq!(world.until_state("second", "completed")["result"], "HELLO");

    let file = world.file("tasks/second.json");
    assert_has(
        &file,
        &["1.50", "123456789012345678901234567890", "1e3", "保持原样"],
    );
    let task: serde_json::Map<_, _> = serde_json::from_str(&file).unwrap();
    let keys: Vec<_> = task.keys().take(6).collect();
    assert_eq!(keys, ["zebra", "type", "备注", "input", "state", "apple"]);
    assert_eq!(
        world.git("hub.git", &["branch", "--format=%(refname:short)"]),
        "master\n"
    );
    world.git("by-hand", &["pull", "--quiet", "--ff-only"]);
}
