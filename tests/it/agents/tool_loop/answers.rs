//! A final answer is checked, and the model is told what is missing.

use serde_json::json;

use super::{drain, world};
use crate::support::script::{Script, run, say, write};
use crate::support::{assert_has, outcomes};

#[test]
fn missing_or_broken_outputs_are_named_until_they_are_right() {
    let world = world(json!({"outputs": ["docs/a.md", "results/a.json"]}));
    let script = Script::of([
        write("results/a.json", "{oops"),
        say("done"),
        run("echo text > docs/a.md; echo '[1]' > results/a.json"),
        say("done now"),
    ]);
    let task = drain(&world, &script, "");
    assert_eq!(
        (&task["result"], outcomes(&task).len()),
        (&json!("done now"), 1)
    );
    assert_has(&script.last().told()[0], &["docs/a.md, results/a.json"]);
    assert_has(
        &script.last().told()[1],
        &[
            "docs/a.md: it doesn't exist",
            "results/a.json is not valid JSON",
        ],
    );
    assert_eq!(world.file("results/a.json"), "[1]\n");
}

#[test]
fn a_result_must_fit_the_schema_within_three_corrections() {
    let schema = json!({"type": "object", "required": ["population"]});
    let world = world(json!({"schema": schema, "max_retries": 0}));
    let stubborn = Script::of([say("{\"size\": 1}")]);
    let task = drain(&world, &stubborn, "");
    assert_eq!(stubborn.turns(), [1, 2, 3, 4]);
    assert_has(
        &task["attempts"][0]["error"],
        &["corrected 3 times", "population"],
    );

    world.out("retry a");
    let script = Script::of([say("```json\n{\"population\": 9}\n```")]);
    assert_eq!(
        drain(&world, &script, "")["result"],
        json!({"population": 9})
    );
    assert_eq!(script.turns(), [5]);
}

#[test]
fn a_model_that_calls_no_tools_is_asked_for_each_file() {
    let world = world(json!({"outputs": ["docs/a.md", "results/a.json"]}));
    let script = Script::of(["the summary", "the prose", "not JSON", "```json\n[1]\n```"].map(say));
    assert_eq!(drain(&world, &script, "")["result"], "the summary");
    assert_eq!(world.file("docs/a.md"), "the prose\n");
    assert_eq!(world.file("results/a.json"), "[1]\n");
    let told = script.last().told();
    assert_has(&told[1], &["Now write the file docs/a.md"]);
    assert_has(&told[3], &["not valid JSON"]);
}

#[test]
fn a_model_that_keeps_forgetting_a_file_is_asked_for_its_content() {
    let world = world(json!({"outputs": "docs/a.md"}));
    let script = Script::new(|asked| match asked.turn() {
        1 => run("true"),
        _ if asked.told().last().unwrap().contains("Now write the file") => say("the prose"),
        _ => say("done"),
    });
    assert_eq!(drain(&world, &script, "")["result"], "done");
    assert_eq!(world.file("docs/a.md"), "the prose\n");
}

#[test]
fn thoughts_calls_and_results_are_in_the_transcript_and_not_in_the_result() {
    let world = world(json!({}));
    let script = Script::of([
        run("expr 6000 + 789").thinking("A sum is needed."),
        say("done").thinking("That will do."),
    ]);
    assert_eq!(drain(&world, &script, "")["result"], "done");
    assert_has(
        world.out("show a"),
        &[
            "A sum is needed.",
            "expr 6000 + 789",
            "6789",
            "That will do.",
        ],
    );
}
