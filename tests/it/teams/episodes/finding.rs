//! What is found, and what a query means.

use serde_json::json;

use super::found;
use crate::support::{World, assert_has, assert_row, column};

#[test]
fn tasks_results_errors_notes_and_events_are_found_once_also_after_they_are_gone() {
    let world = World::with(json!([
        {"id": "good", "title": "Heron report", "input": "Count the egrets"},
        {"id": "bad", "input": "Fail", "max_retries": 0},
        {"id": "gated", "input": "Wait", "approval": true},
    ]));
    world.drain(
        r#"if [ "$GITCREW_TASK_ID" = bad ]; then echo quota gone >&2; exit 1; fi; echo "ibis""#,
    );
    let note = format!("{} pelican {}", "more ".repeat(100), "less ".repeat(100));
    world.run(&["reject", "gated", &note]).ok();
    let check = || {
        assert_eq!(found(&world, "HERON egrets"), ["task good"]);
        assert_eq!(found(&world, "ibis good"), ["result good"]);
        assert_eq!(found(&world, "ibis gated"), ["result gated"]);
        assert_eq!(found(&world, "quota"), ["error bad"]);
        assert_eq!(found(&world, "pelican"), ["note gated"]);
        assert_eq!(found(&world, "rejected"), ["event gated"]);
        assert!(found(&world, "heron ibis").is_empty());
    };
    check();
    world.out("archive good");
    world.push(&[("tasks/bad.json", None), ("tasks/gated.json", None)]);
    check();
    world.out("memory rebuild");
    check();
    assert_eq!(found(&world, "deleted bad"), ["event bad"]);
    assert_row(
        &world.out("memory search ibis good"),
        &["result", "good", "w", "ibis"],
    );
    let events = world.json(&["memory", "search", "good", "--kind", "event", "-n", "3"]);
    assert_eq!(
        column(&events, "snippet"),
        ["archived", "completed", "claimed"]
    );
}

#[test]
fn commits_by_hand_are_found_with_every_version_and_both_sides_of_a_merge() {
    let world = World::new();
    let task = |input: &str| json!({"type": "job", "input": input}).to_string();
    world.push(&[
        ("tasks/a.json", Some(task("walrus").as_bytes())),
        ("tasks/broken.json", Some(b"{\"input\": \"narwhal\",}")),
        // With Unicode escapes, as Python's `json` writes it.
        (
            "tasks/b.json",
            Some(br#"{"state": "done", "result": {"t": "\u9009\u9898\nseal"}}"#),
        ),
    ]);
    assert_eq!(found(&world, "narwhal"), ["task broken"]);
    assert_eq!(found(&world, "选题 seal"), ["result b"]);

    world.add(json!([{"id": "c", "input": "otter"}]));
    assert_eq!(found(&world, "otter"), ["task c"]);
    world.write("by-hand/tasks/a.json", task("beluga"));
    world.git(
        "by-hand",
        &["commit", "-qam", "Swap\n\nThe tusks were wrong"],
    );
    world.git("by-hand", &["pull", "-q", "--no-rebase", "--no-edit"]);
    world.git("by-hand", &["push", "-q"]);
    for (word, hit) in [
        ("walrus", "task a"),
        ("beluga", "task a"),
        ("otter", "task c"),
        ("tusks", "event "),
    ] {
        assert_eq!(found(&world, word), [hit]);
    }
}

#[test]
fn chinese_is_found_inside_a_sentence_and_punctuation_is_text() {
    let inputs = [
        ("zh", "我们先确定下周的选题，再用AI写大纲。"),
        ("apart", "挑选，题目"),
        ("cpp", "Port it to C++ (not \"rust\") OR else: 100%"),
        ("c", "Port it to C at the Café"),
        ("arrow", "x -> y \u{1b}[31m 🚀"),
    ];
    let world = World::with(
        inputs
            .iter()
            .map(|(id, input)| json!({"id": id, "input": input}))
            .collect(),
    );
    for (query, tasks) in [
        ("选题", "zh"),
        ("下周的选题", "zh"),
        ("大纲 选题", "zh"),
        ("纲", "zh"),
        ("选", "apart zh"),
        ("用ａｉ写", "zh"),
        ("选题,再", "zh"),
        ("“选题”？", "zh"),
        ("题选", ""),
        ("C++", "cpp"),
        ("port c", "c cpp"),
        ("cafe", "c"),
        ("100%", "cpp"),
        ("\"rust", "cpp"),
        ("\"", "cpp"),
        ("->", "arrow"),
        ("🚀", "arrow"),
        ("port OR", "cpp"),
        ("port NOT rust", "cpp"),
        ("port AND c", ""),
        ("por*", ""),
        ("*", ""),
        ("NEAR(port c)", ""),
        ("body:port", ""),
        ("'; DROP TABLE episodes; --", ""),
        ("\u{e000}task", ""),
    ] {
        let ran = world
            .run(&["memory", "search", "--json", "--kind", "task", "--", query])
            .ok();
        let mut hits = column(&ran.json(), "task");
        hits.sort();
        assert_eq!(
            (hits.join(" ").as_str(), ran.stderr.as_str()),
            (tasks, ""),
            "{query}"
        );
    }
    assert!(!world.out("memory search 🚀").contains('\u{1b}'));
    for query in [" ", &"x".repeat(1_001)] {
        world
            .run(&["memory", "search", query])
            .fails(2, "from 1 to 1000 bytes");
    }
}

#[test]
fn a_result_that_overflowed_is_found_within_its_first_mebibyte() {
    let world = World::with(json!([{"id": "long", "input": "Talk"}]));
    let filler = "blahblahblahblahblah ".repeat(30_000);
    world.write("result", format!("{filler}a needle here {filler}beyond"));
    world.drain(r#"cat "$WORLD/result""#);
    assert!(world.task("long")["result_file"].is_string());
    let hits = world.json(&["memory", "search", "needle"]);
    let snippets = column(&hits, "snippet");
    assert!(
        snippets.len() == 1 && snippets[0].len() < 250,
        "{snippets:?}"
    );
    assert_has(&snippets[0], &["…", "blah a needle here blah"]);
    assert!(found(&world, "beyond").is_empty());
}

#[test]
fn each_attempt_that_ran_out_of_time_is_found_as_a_timeout() {
    let task = json!({"id": "slow", "input": "Wait", "timeout_seconds": 0.2, "max_retries": 1});
    let world = World::with(json!([task]));
    world.drain("sleep 60");
    assert_eq!(found(&world, "timeout"), ["error slow", "error slow"]);
    assert_eq!(found(&world, "timed out"), ["error slow", "error slow"]);
}
