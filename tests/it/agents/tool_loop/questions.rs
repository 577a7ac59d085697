//! Asking a person: the task waits, and any worker can resume it with the answer.

use serde_json::{Value, json};

use super::{assert_each_has, drain, world};
use crate::support::outcomes;
use crate::support::script::{Script, call, run, say};

#[test]
fn each_answer_reaches_its_question_on_another_worker_and_the_other_calls_run_once() {
    let world = world(json!({"outputs": "docs/log.txt", "max_retries": 0}));
    let script = Script::of([
        run("echo before >> docs/log.txt")
            .and("ask_person", json!({"question": "Which colour?"}))
            .and(
                "run_command",
                json!({"command": "echo between >> docs/log.txt"}),
            )
            .and("ask_person", json!({"question": "Which size?"}))
            .and(
                "run_command",
                json!({"command": "echo after >> docs/log.txt"}),
            ),
        say("done"),
    ]);
    for (agent, question, answer) in [
        ("one", "Which colour?", "red"),
        ("two", "Which size?", "large"),
    ] {
        world.agent(agent, &script, "", &["--drain"]).wait().ok();
        let task = world.task("a");
        assert_eq!(
            (&task["state"], &task["resume"]["question"]),
            (&json!("waiting"), &json!(question))
        );
        world.run(&["answer", "a", answer]).ok();
    }
    assert_eq!(outcomes(&drain(&world, &script, "")), ["completed"]);
    assert_eq!(script.turns(), [1, 2]);
    assert_each_has(
        &script.last().results(),
        &["exit code 0", "red", "exit code 0", "large", "exit code 0"],
    );
    assert_eq!(world.file("docs/log.txt"), "before\nbetween\nafter\n");
}

#[test]
fn a_task_that_is_only_set_pending_goes_on_without_an_answer() {
    let world = world(json!({}));
    let script = Script::of([
        call("ask_person", json!({"question": "Which?"})),
        say("done"),
    ]);
    drain(&world, &script, "");
    let mut task: Value = serde_json::from_str(&world.file("tasks/a.json")).unwrap();
    task["state"] = "pending".into();
    world.push(&[("tasks/a.json", Some(task.to_string().as_bytes()))]);
    assert_eq!(drain(&world, &script, "")["result"], "done");
    assert_each_has(&script.last().results(), &["Nobody answered"]);
}
