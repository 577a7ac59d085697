//! `gitcrew log`

use serde_json::json;

use crate::support::{World, assert_row, column};

#[test]
fn a_new_machine_sees_the_whole_history_though_its_first_fetch_was_shallow() {
    let mut world = World::with(json!([{"id": "a", "input": "x"}, {"id": "b", "input": "x"}]));
    world.drain("cat");
    world.repo = format!("file://{}", world.repo);
    world.env = vec![(
        "GITCREW_HOME".into(),
        world.path("new").display().to_string(),
    )];
    world.out("list");

    let events = world.json(&["log", "a"]);
    assert_eq!(column(&events, "action"), ["completed", "claimed", "added"]);
    assert_eq!(column(&events, "by"), ["w", "w", "tester"]);
    assert_eq!(
        column(&world.json(&["log"]), "action").last().unwrap(),
        "initialized"
    );
    assert_eq!(column(&world.json(&["log", "-n2"]), "task"), ["b", "b"]);
    let tip = world.git("hub.git", &["rev-parse", "HEAD"]);
    assert_eq!(world.json(&["log"])[0]["commit"], tip.trim());
    assert_row(&world.out("log"), &["w", "completed", "b"]);
    world.out("add More --type t");
}

#[test]
fn hand_commits_are_read_from_their_changes_and_a_deleted_task_keeps_its_history() {
    let world = World::new();
    for content in [
        Some(&br#"{"input": "x", "type": "t"}"#[..]),
        Some(br#"{"input": "y", "type": "t"}"#),
        Some(br#"{"input": "y", "type": "t", "state": "cancelled"}"#),
        None,
    ] {
        world.push(&[("tasks/a.json", content)]);
    }
    let events = world.json(&["log", "a"]);
    assert_eq!(
        column(&events, "action"),
        ["deleted", "set_cancelled", "edited", "added"]
    );
    assert_eq!(events[0]["by_hand"], true);
    assert_row(
        &world.out("log a"),
        &["tester", "set cancelled by hand", "a"],
    );
    world.cli("log never").fails(1, "no task has the id");
}
