//! Reviewing code, reading what is approved, and correcting a task.

use serde_json::json;

use super::{Board, act};
use crate::agents::code_shop::{MAY_MERGE, Shop};
use crate::support::{World, assert_has, until};

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn code_is_shown_with_its_verdicts_and_then_merged_sent_back_or_dropped() {
    let shop = Shop::new(&format!("{MAY_MERGE}[checks]\ntests = 'true'"));
    shop.add(json!([
        {"id": "greet", "title": "Greet", "code": true, "check": "tests", "review": "review",
         "input": "echo '2*3*4' > a.txt; echo oolong > 'lib/茶 list.txt'"},
        {"id": "rough", "title": "Rough", "code": true, "input": "echo try $GITCREW_ATTEMPT > rough"},
        {"id": "junk", "title": "Junk", "code": true, "input": "echo junk > junk"},
        {"id": "signed", "title": "Signed", "code": {"merge": "main"}, "approval": true, "input": "echo signed > signed"},
    ]));
    let both = r#"case $GITCREW_TASK_ID in *.review-*) echo '{"approve": true, "notes": "Neat."}';; *) sh -e;; esac"#;
    shop.worker("w", both, &["--drain", "--config", "worker.toml"])
        .wait()
        .ok();
    // Work that waits for a person does so in the archive too.
    shop.out("archive junk");
    let _worker = shop.worker("w", both, &["--config", "worker.toml"]);
    act(&shop, &Board::start(&shop, &[]), "deciding/review");

    let merged = until("both are merged", || {
        Some(shop.git("hub.git", &["ls-tree", "--name-only", "main"]))
            .filter(|files| files.contains("signed"))
    });
    assert_eq!(merged, ".gitignore\na.txt\nlib\nsigned\n");
    assert_eq!(shop.git("hub.git", &["show", "main:a.txt"]), "2*3*4\n");
    assert_eq!(shop.task("junk")["state"], "cancelled");
    shop.out("verify");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_merge_that_nobody_takes_and_an_outdated_result_each_have_a_way_on() {
    let shop = Shop::new(MAY_MERGE);
    shop.add(json!([
        {"id": "greet", "code": true, "input": "echo hello > greeting"},
        {"id": "edited", "input": "echo old", "approval": true},
    ]));
    shop.worker("w", "sh -e", &["--drain", "--config", "worker.toml"])
        .wait()
        .ok();
    shop.out("edit edited --input new");
    act(&shop, &Board::start(&shop, &[]), "deciding/stuck");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn no_character_is_lost_from_what_is_being_approved() {
    let sum = "2*3*4 and _a_\n\n    rm -rf build/*.o build/*.d <!-- [x](y) --> \\* \u{202e}exe.txt";
    let world = World::with(json!([
        {"id": "sum", "title": "Sum", "input": sum, "approval": true},
        {"id": "long", "title": "Long", "input": "word ".repeat(20_000) + "the very end", "approval": true},
    ]));
    world.drain("cat");
    act(&world, &Board::start(&world, &[]), "deciding/exactly");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_tasks_output_files_are_its_own() {
    let world = World::with(json!([
        {"id": "first", "outputs": "docs/a.md"},
        {"id": "second", "outputs": "docs/a.md", "depends_on": "first"},
        {"id": "never", "outputs": "docs/a.md", "approval": "before"},
    ]));
    world.drain("echo by $GITCREW_TASK_ID > docs/a.md");
    act(&world, &Board::start(&world, &[]), "deciding/outputs");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_second_click_on_retry_leaves_the_next_task_and_its_result_alone() {
    let world = World::with(
        json!([{"id": "first", "title": "First", "input": "a"}, {"id": "second", "title": "Second", "input": "b"}]),
    );
    world.drain("cat");
    world.out("edit first second --input Other");
    act(&world, &Board::start(&world, &[]), "deciding/retryTwice");
    assert_eq!(world.states(), ["first pending", "second completed"]);
    assert_eq!(world.task("second")["result"], "b");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_task_is_shown_whole_edited_retried_with_a_note_released_and_removed() {
    let world = World::with(
        json!([{"id": "broken", "title": "Broken", "max_retries": 0}, {"id": "spare", "title": "Spare"}]),
    );
    let mood = r#"{"id": "mood", "title": "Mood", "type": "job", "input": "Judge it", "approval": true,
        "schema": {"type": "object", "required": ["mood"]}, "context": {"order": 12345678901234567890123},
        "row": {"position": 1, "source": "r.csv", "cells": {"评论": "很好喝"}}}"#;
    world.pipe(mood, &["add", "--file", "-"]).ok();
    let exec = r#"test $GITCREW_TASK_ID != broken && echo '{"mood": "glum"}'"#;
    world.worker("w", exec, &["--drain"]).wait();
    world.run(&["reject", "mood", "Not glum"]).ok();
    world.write("issues.jsonl", r#"{"id": "bd-1", "title": "Imported", "status": "in_progress", "issue_type": "task", "priority": 2}"#);
    world.out("import issues.jsonl --type job");
    act(&world, &Board::start(&world, &[]), "deciding/correct");

    assert_eq!(
        world
            .json(&["list", "--state", "ready"])
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(world.task("broken")["retry_note"], "Use the other door");
    assert_has(world.file("tasks/mood.json"), &["12345678901234567890123"]);
    world.cli("show spare").fails(1, "no task has the id");
    world.out("verify");
}
