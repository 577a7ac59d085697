//! Resuming from a checkpoint: after a crash, a stop, a failure or a person's note.

use serde_json::{Value, json};

use super::{drain, world};
use crate::support::script::{Gate, Script, call, run, say, write};
use crate::support::{World, assert_has, outcomes, until};

fn until_saved(world: &World, turn: u32, last_result: &str) {
    world.until_pushed(&format!("the checkpoint of turn {turn} lands"), || {
        (world.task("a")["resume"]["turn"] == turn).then_some(())?;
        // The model's reply is saved before its tool results, so wait for those too.
        let files = world.git(
            "hub.git",
            &["grep", "-h", "", "HEAD", "--", "checkpoints/*agent.json"],
        );
        files.contains(last_result).then_some(())
    });
}

#[test]
fn a_worker_killed_after_turn_5_of_8_is_resumed_by_another_with_its_files() {
    let world = world(json!({"outputs": "docs/log.txt"}));
    let gate = Gate::default();
    let held = gate.clone();
    let script = Script::new(move |asked| {
        let step = |turn| {
            run(&format!(
                "echo {turn} >> scratch; cp scratch docs/log.txt; echo did-$(wc -l < scratch | tr -d ' ')"
            ))
        };
        match asked.turn() {
            6 => step(6).after(&held),
            8 => say("done"),
            turn => step(turn),
        }
    });
    let first = world.agent("first", &script, "", &["--lease", "2s"]);
    script.until_turn(6);
    until_saved(&world, 5, "did-5");
    first.signal(libc::SIGKILL);
    first.wait();
    gate.open();

    world.agent("second", &script, "", &["--drain"]).wait().ok();
    let task = world.task("a");
    assert_eq!(outcomes(&task), ["expired", "completed"]);
    assert_eq!(task["assigned_to"], "second");
    assert_eq!(script.turns(), [1, 2, 3, 4, 5, 6, 6, 7, 8]);
    assert_eq!(world.file("docs/log.txt"), "1\n2\n3\n4\n5\n6\n7\n");
    let asked = script.asked();
    assert_eq!(asked[6].results(), asked[5].results());
    assert_eq!(asked[6].told().len(), 1, "there is nothing to tell");
}

#[test]
fn a_saved_final_answer_is_not_asked_for_again() {
    let world = world(json!({"check": "slow"}));
    let script = Script::of([write("f", "x"), say("the answer")]);
    let check = |command| format!("[checks]\nslow = '{command}'");
    let first = world.agent("first", &script, &check("sleep 600"), &["--lease", "2s"]);
    until_saved(&world, 2, "the answer");
    first.signal(libc::SIGKILL);
    first.wait();
    assert_eq!(
        drain(&world, &script, &check("test -e f"))["result"],
        "the answer"
    );
    assert_eq!(script.turns(), [1, 2]);
}

#[test]
fn a_command_cut_short_by_a_stop_is_reported_and_not_run_again() {
    let world = world(json!({}));
    let log = world.path("log");
    let script = Script::of([
        run(&format!("echo ran >> {}; sleep 600 & wait", log.display())),
        say("done"),
    ]);
    let first = world.agent("first", &script, "", &["--grace", "0.1"]);
    until("the command runs", || world.lines("log").pop());
    first.signal(libc::SIGTERM);
    first.wait();
    assert_eq!(outcomes(&drain(&world, &script, "")), ["completed"]);
    assert_eq!(world.lines("log"), ["ran"]);
    assert_has(script.last().result(), &["may have been done in part"]);
    assert_has(
        &script.last().told()[1],
        &["programs that you left running are gone"],
    );
}

#[test]
fn a_failed_check_and_a_persons_note_are_each_told_once() {
    let world = world(json!({"check": "tests", "max_retries": 0}));
    let toml = "[checks]\ntests = 'grep -q right f || { echo assertion-$(cat f); exit 1; }'";
    let script = Script::of([
        write("f", "wrong"),
        say("done"),
        call("ask_person", json!({"question": "Really?"})),
        call(
            "edit_file",
            json!({"path": "f", "old": "wrong", "new": "right"}),
        ),
        say("fixed"),
    ]);
    assert_eq!(drain(&world, &script, toml)["state"], "failed");
    world
        .run(&["retry", "a", "--note", "Mind the spelling."])
        .ok();
    assert_eq!(drain(&world, &script, toml)["state"], "waiting");
    world.out("answer a yes");
    assert_eq!(drain(&world, &script, toml)["result"], "fixed");
    assert_eq!(script.turns(), [1, 2, 3, 4, 5]);
    for words in ["assertion-wrong", "Mind the spelling."] {
        assert_eq!(script.last().text().matches(words).count(), 1, "{words}");
        assert_has(&script.last().told()[1], &[words]);
    }
}

#[test]
fn a_damaged_state_starts_afresh_and_a_newer_one_pauses_the_worker() {
    let world = world(json!({}));
    drain(
        &world,
        &Script::of([call("ask_person", json!({"question": "Go?"}))]),
        "",
    );
    world.out("answer a yes");
    let replace = |state: Value| {
        let file = world
            .files()
            .into_iter()
            .find(|file| file.ends_with("/agent.json"))
            .unwrap();
        world.push(&[(&file, Some(state.to_string().as_bytes()))]);
    };
    let script = Script::of([say("done")]);

    replace(json!({"version": 2}));
    let worker = world.agent("w", &script, "", &[]);
    worker.until_logged("saved by a newer gitcrew");
    worker.signal(libc::SIGTERM);
    worker.wait().ok();
    assert_eq!(world.task("a")["state"], "pending");

    replace(json!({"version": 1, "history": 7}));
    assert_eq!(outcomes(&drain(&world, &script, "")), ["completed"]);
    assert_eq!(script.turns(), [1]);
    assert_has(world.out("show a"), &["starting afresh"]);
}
