//! `gitcrew check`

use serde_json::json;

use crate::support::{World, assert_has, column};

#[test]
fn warnings_alone_pass_and_an_error_is_a_finding() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    world.drain("cat");
    assert_eq!(world.out("check"), "1 task read: 0 errors, 0 warnings\n");
    world.push(&[(
        "tasks/b.json",
        Some(br#"{"input": "x", "type": "t", "priorty": 1}"#),
    )]);
    assert_has(world.out("check"), &["warning: tasks/b.json", "priority"]);

    world.push(&[(
        "tasks/c.json",
        Some(b"{\n  \"input\": \"x\", \"type\": \"t\",\n  oops\n}"),
    )]);
    assert_has(
        world.cli("check").fails(1, "").stdout,
        &["error: tasks/c.json:3:3"],
    );
    let report = world.cli("check --json").fails(1, "").json();
    assert_eq!(json!([report["ok"], report["tasks"]]), json!([false, 2]));
    let mut severities = column(&report["problems"], "severity");
    severities.sort();
    assert_eq!(severities, ["error", "warning"]);
}

#[test]
fn local_files_and_folders_are_checked_with_no_remote() {
    let world = World::bare();
    world.write(
        "desk/tasks/a.json",
        r#"{"input": "x", "type": "t", "depends_on": "b"}"#,
    );
    world.write(
        "desk/tasks/b.json",
        r#"{"input": "x", "type": "t", "depends_on": "a"}"#,
    );
    world.write(
        "batch.jsonl",
        "{\"input\": \"x\", \"type\": \"t\"}\n{\"input\": \"x\", \"type\": \"t\", \"aproval\": true}\n",
    );
    world.write("agents.json", "[{]");
    assert_has(world.out("check desk/tasks/a.json"), &["0 errors"]);
    for (path, words) in [
        ("desk", "cycle"),
        ("desk/tasks", "cycle"),
        ("batch.jsonl", "approval"),
        ("agents.json", "agents.json:1:"),
    ] {
        assert_has(world.run(&["check", path]).fails(1, "").stdout, &[words]);
    }
    world.cli("check absent.json").fails(1, "absent.json");
}
