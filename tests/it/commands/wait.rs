//! `gitcrew wait`

use serde_json::json;

use crate::support::{GATED, World, column};

#[test]
fn it_outlasts_the_work_and_prints_the_result() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "group": "g"},
        {"id": "b", "input": "x", "group": "g", "depends_on": "a"},
        {"id": "other", "input": "x", "agent": "nobody"},
    ]));
    let mut one = world.start(&["wait", "b", "--poll=100ms"]);
    let group = world.start(&["wait", "--group=g", "--poll=100ms", "--json"]);
    let _worker = world.worker("w", GATED, &[]);
    world.until_started(1);
    assert!(one.is_running());
    world.write("go", "");
    assert_eq!(one.wait().ok().stdout, "done\n");
    assert_eq!(column(&group.wait().ok().json(), "state"), ["completed"; 2]);
    assert_eq!(world.out("wait a b"), "2 tasks completed\n");
    assert_eq!(world.json(&["wait", "a"])["result"], "done");
}

#[test]
fn it_exits_with_1_and_says_why_when_a_task_will_not_complete() {
    let world = World::with(json!([
        {"id": "failed", "input": "x", "state": "failed"},
        {"id": "cancelled", "input": "x", "state": "cancelled"},
        {"id": "child", "input": "x", "depends_on": "failed"},
        {"id": "grandchild", "input": "x", "depends_on": "child"},
        {"id": "ready", "input": "x"},
    ]));
    for (args, words) in [
        ("failed", "failed is failed"),
        ("cancelled", "cancelled is cancelled"),
        ("grandchild", "depends on failed"),
        ("ready --timeout 100ms", "The time ran out"),
        ("absent", "no task has the id"),
    ] {
        assert_eq!(
            world.cli(&format!("wait {args}")).fails(1, words).stdout,
            ""
        );
    }
}
