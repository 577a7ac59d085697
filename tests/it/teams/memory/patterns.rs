//! A person lists patterns, prints one as a flow, and forgets it.

use serde_json::{Value, json};

use super::push_pattern;
use crate::support::{World, assert_has, assert_row, column};

#[test]
fn a_pattern_is_listed_matched_printed_and_forgotten() {
    let world = World::new();
    assert_eq!(world.json(&["memory", "patterns"]), json!([]));
    push_pattern(&world);
    assert_row(
        &world.out("memory patterns"),
        &["video", "3", "topic, script", "A video about tea"],
    );
    let found = |request| column(&world.json(&["memory", "patterns", request]), "name");
    assert_eq!(found("Two videos, please"), ["video"]);
    assert_eq!(found("帮我想几个选题"), ["video"]);
    assert!(found("A poem about rain").is_empty());

    let printed: Value = serde_saphyr::from_str(&world.out("memory pattern video")).unwrap();
    assert_eq!(printed, world.json(&["memory", "pattern", "video"]));
    assert_eq!(printed["steps"][1]["prompt"], "no");
    world
        .cli("memory pattern vidoe")
        .fails(1, "did you mean video?");
    world.out("memory pattern video --forget");
    assert!(found("video").is_empty());
}

#[test]
fn a_broken_pattern_is_named_and_can_be_forgotten() {
    let world = World::new();
    push_pattern(&world);
    world.push(&[("memory/patterns/bad.json", Some(b"{\n\"flow\": {}}"))]);
    let checked = world.cli("check").fails(1, "").stdout;
    assert_has(checked, &["memory/patterns/bad.json:2:1", "`steps`"]);
    let listed = world.cli("memory patterns --json").fails(0, "bad.json");
    assert_eq!(column(&listed.json(), "name"), ["video"]);
    world.out("memory pattern bad --forget");
    world.out("check");
}
