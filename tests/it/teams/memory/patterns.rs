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

#[test]
fn completed_runs_of_one_shape_merge_into_a_pattern_that_runs_and_prints_as_a_flow() {
    let world = World::new();
    let post = "description: 写一篇推文\nparameters: {subject: {}}\nsteps:\n\
                - {id: pick, type: job, prompt: 'Pick {{ subject }}'}\n\
                - {id: write, type: job, discipline: deep, prompt: Write}\n\
                edges: [[pick, write]]\n";
    let note = "steps:\n- {id: b, type: job, discipline: deep, prompt: B, depends_on: a}\n\
                - {id: a, type: job, prompt: A}\n";
    world.push(&[
        ("flows/post.yaml", Some(post.as_bytes())),
        ("flows/note.yaml", Some(note.as_bytes())),
    ]);
    let finish = |line: &str| {
        world.out(line);
        world.drain("cat");
        let all = world.json(&["memory", "patterns"]);
        assert_eq!(all.as_array().unwrap().len(), 1, "{all:#}");
        all[0]["successes"].as_u64().unwrap()
    };
    assert_eq!(finish("flow run post --id one --set subject=tides"), 1);
    assert_eq!(finish("reset --group one"), 1);
    assert_eq!(finish("flow run note"), 2);

    let name = column(&world.json(&["memory", "patterns", "来条推文"]), "name").remove(0);
    assert!(name.starts_with("post-"), "{name}");
    assert_eq!(
        finish(&format!("flow run {name} --id two --set subject=owls")),
        3
    );
    let printed = world.out(&format!("memory pattern {name}"));
    world.push(&[("flows/kept.yaml", Some(printed.as_bytes()))]);
    assert_eq!(finish("flow run kept --id three --set subject=moss"), 4);
    let results = column(&world.json(&["list"]), "result").join("\n");
    assert_has(results, &["Pick tides", "Pick owls", "Pick moss"]);
    assert_has(world.out("check"), &["0 errors, 0 warnings"]);
    world.out("verify");
}
