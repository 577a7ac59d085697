//! The phases before any code is written. They need only a stub of Python, to pass the check for it.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Phase, architect, model, phase, play, prompts, question};
use crate::support::script::{Script, refuse, say};
use crate::support::{World, assert_has};

const FOLDER: &str = "--config worker.toml";

/// A world whose `python3` does nothing, and exits with `code`.
fn world(code: u8) -> World {
    let mut world = super::world();
    let python = world.write("bin/python3", format!("#!/bin/sh\nexit {code}\n"));
    std::fs::set_permissions(python, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        world.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    world.env.push(("PATH".to_owned(), path));
    world.write("worker.toml", "[computer]\nkind = 'folder'");
    world
}

#[test]
fn with_no_terminal_the_gates_are_commands_and_a_limit_leaves_the_best_draft() {
    let (world, script) = (world(0), model(&[]));
    let running = architect(
        &world,
        &script,
        &format!("teas --id t --drafts 2 --out out {FOLDER}"),
    );
    running.until_logged("Waiting for `gitcrew answer t TEXT`");
    world.out("answer t Oolongs");
    running.until_logged("In which language?");
    world.out("answer t 中文");
    running.until_logged("Waiting for `gitcrew approve t`");
    // There is a second draft, although the model called the first one final.
    assert_has(
        question(&world.task("t")),
        &["draft 2 of Tea_namer", "take 2", "Cloud Ridge"],
    );
    assert_has(world.out("status"), &["gitcrew reject t NOTE"]);
    world.out("reject t Shorter");
    let stopped = running.wait().fails(1, "reached the limit on drafts");
    assert_has(
        stopped.stderr,
        &[
            "best attempt is draft 2",
            "-    This is take 1.",
            "It is the last within the limit",
            "--config worker.toml --out out --drafts N",
        ],
    );
    assert_has(
        world.lines("out/Tea_namer.draft-2.txt").concat(),
        &["take 2"],
    );
    assert_has(
        &prompts(&script, Phase::Clarify)[2],
        &["teas", "Oolongs", "中文"],
    );

    let running = architect(&world, &script, &format!("--resume t --drafts 3 {FOLDER}"));
    running.until_logged("draft 3 of Tea_namer");
    let drafts = prompts(&script, Phase::Draft);
    assert_eq!(drafts.len(), 3);
    assert_has(
        &drafts[2],
        &["take 1", "take 2", "Cloud Ridge", "Shorter", "Oolongs"],
    );
    running.signal(libc::SIGINT);
    running.wait().fails(1, "interrupted");
    assert_has(
        world.out("log t"),
        &["draft 1 is written", "draft 1 has been tried"],
    );
    world.out("verify");
}

#[test]
fn a_wrong_reply_is_asked_for_again_and_three_of_them_stop_the_run() {
    let world = world(0);
    let script = Script::new(|asked| match (phase(asked), asked.turn()) {
        (Phase::Clarify, 1) if asked.text().contains("Answer:") => {
            say(r#"{"question": "which teas", "idea": null}"#)
        }
        (Phase::Draft, _) => say(r#"{"name": "x"}"#),
        _ => play(asked, &[]),
    });
    let ran = architect(
        &world,
        &script,
        &format!("teas --id t --yes --json {FOLDER}"),
    );
    let ended = ran.wait().fails(1, "").json();
    assert_has(&ended["error"], &["asked 3 times for a design", "scope"]);
    assert_has(&prompts(&script, Phase::Clarify)[2], &["answered already"]);
    assert_eq!(prompts(&script, Phase::Draft).len(), 3);
    assert_eq!(ended["usage"]["output_tokens"], 8 * 7);
}

#[test]
fn the_limit_on_questions_makes_the_model_assume_and_a_budget_stops_it() {
    let (world, script) = (world(0), model(&[]));
    let line = format!(r#"teas --yes --questions 1 --set budget={{"tokens":50}} {FOLDER}"#);
    let said = architect(&world, &script, &line)
        .wait()
        .fails(1, "budget")
        .stderr;
    assert_has(
        &said,
        &[
            "limit on questions",
            "Tea_namer.draft-1.txt",
            "--yes --set 'budget=",
        ],
    );
    assert_eq!(said.matches("is spent").count(), 1, "{said}");
    assert_eq!(script.asked().len(), 3);
}

#[test]
fn nothing_is_paid_for_with_no_python_and_a_bad_key_leaves_the_run_as_it_is() {
    let script = Script::of([refuse(401, "bad key")]);
    let line = format!("teas --id t {FOLDER}");
    architect(&world(127), &script, &line)
        .wait()
        .fails(1, "no python3");
    assert!(script.asked().is_empty());
    let world = world(0);
    architect(&world, &script, &line).wait().fails(1, "bad key");
    assert_eq!(world.states(), ["t pending"]);
    let script = model(&[]);
    let running = architect(&world, &script, &format!("--resume t {FOLDER}"));
    running.until_logged("Which teas?");
}

#[test]
fn only_a_worker_whose_operator_names_the_type_builds_agents() {
    let (world, script) = (world(0), model(&[]));
    assert_eq!(world.out("architect teas --id t --no-wait"), "t\n");
    world.push(&[("agents/w.yaml", Some(b"capabilities: [gitcrew.architect]"))]);
    let work = |can: &str| {
        let line = format!(
            "work --agent w --drain {FOLDER} --model m --base-url {}{can}",
            script.url()
        );
        world.out(&line);
    };
    work("");
    work(" --can *");
    assert!(script.asked().is_empty());
    assert_has(&world.task("t")["why"], &["--can gitcrew.architect"]);
    work(" --can gitcrew.architect");
    assert_eq!(question(&world.task("t")), "Which teas?");

    for (flags, code, why) in [
        ("--exec cat", 2, "needs a --model"),
        ("--base-url http://localhost:1", 2, "needs a --model"),
        ("--model embedded --tools", 2, "no --tools"),
        ("--set limits={}", 2, "use --questions"),
        ("--set type=chat", 2, "can't change `type`"),
        ("--out worker.toml", 1, "no folder to write in"),
    ] {
        world
            .cli(&format!("architect teas {flags}"))
            .fails(code, why);
    }
    assert_eq!(world.states(), ["t waiting"]);
    world
        .cli("architect teas --drafts 1")
        .fails(2, "from 2 to 20");
    world.add(json!([{"id": "other", "input": "x"}]));
    world
        .cli("architect --resume other")
        .fails(1, "isn't a run");
}
