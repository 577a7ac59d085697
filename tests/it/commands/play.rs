//! `gitcrew play`, with a command or a scripted model in place of a real one.

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::{World, assert_has, assert_outputs, assert_row, chat, column, game};

/// A command that wins a built-in game. It writes `$WORDS` into the prose files.
pub(super) fn script_for(world: &World, name: &str) -> String {
    let mut script = "case $GITCREW_TASK_ID in\n".to_owned();
    for task in game(name)["tasks"].as_array().unwrap() {
        let answer = chat::instance(&task["output_shape"]);
        script += &format!("{})\n", task["id"]);
        for output in task["outputs"].as_array().unwrap() {
            script += &match output.as_str().unwrap().ends_with(".json") {
                true => format!("echo '{answer}' > {output}\n"),
                false => format!("echo \"${{WORDS:-words}}\" > {output}\n"),
            };
        }
        script += &format!("echo '{answer}';;\n");
    }
    format!(
        "sh '{}'",
        world.write("player.sh", script + "esac\n").display()
    )
}

#[test]
fn the_trade_game_ends_with_the_victory_table_the_log_and_the_files() {
    let world = World::bare();
    let exec = script_for(&world, "trade");
    let shown = world
        .run(&["play", "--dir=game", "--exec", &exec])
        .ok()
        .stdout;
    let (board, end) = shown.split_once("Victory!").unwrap();
    assert_has(board, &["trade_phase1 completed by step"]);
    assert_row(
        end,
        &["2", "trade_phase2", "kimi", "docs/trade_agreement.md"],
    );
    let checkout = world.path("game/checkout");
    let log = world.git("game/hub.git", &["log", "--oneline"]);
    assert_has(
        end,
        &[
            &log,
            "kouzi: completed trade_phase3",
            checkout.to_str().unwrap(),
        ],
    );
    assert!(
        !shown.contains('\x1b') && !shown.contains("tiny"),
        "{shown}"
    );
    assert_eq!(assert_outputs(&checkout, "trade"), 4);
    assert!(
        !world.path("hub.git").exists(),
        "GITCREW_REPO is left alone"
    );

    world
        .run(&["play", "--dir=game", "--exec", &exec])
        .fails(1, "already holds a game");
}

#[test]
fn both_games_are_won_on_a_model_server() {
    let server = Server::start(chat::oblige);
    for (name, agents) in [
        ("trade", "step kimi kouzi"),
        ("city", "step kimi kouzi kouzi step kimi"),
    ] {
        let world = World::bare();
        let played = world.json(&[
            "play",
            name,
            "--dir=game",
            "--model=m",
            "--base-url",
            &server.url("/v1"),
        ]);
        assert_eq!(played["won"], true);
        assert_eq!(column(&played["phases"], "agent").join(" "), agents);
        assert_outputs(&world.path("game/checkout"), name);
    }
}

#[test]
fn anyone_can_write_a_game_and_it_is_played_by_three_processes_in_a_temporary_folder() {
    let mut world = World::bare();
    world
        .env
        .push(("TMPDIR".into(), world.path("home").display().to_string()));
    let tasks = ["sing", "dance", "bow"].map(|kind| json!({"type": kind, "input": "x"}));
    world.write("show.json", json!(tasks).to_string());
    let played = world.json(&["play", "show.json", "--exec=echo $PPID"]);
    assert_eq!(
        column(&played["phases"], "task"),
        ["show_1", "show_2", "show_3"]
    );
    world.repo = played["remote"].as_str().unwrap().to_owned();
    assert!(world.repo.starts_with(world.path("home").to_str().unwrap()));
    let parents = std::collections::BTreeSet::from_iter(column(&world.json(&["list"]), "result"));
    assert_eq!(parents.len(), 3);
}

#[test]
fn a_lost_game_exits_with_1_and_says_why() {
    let world = World::bare();
    world.write(
        "one.json",
        r#"[{"type": "t", "input": "x", "max_retries": 0}]"#,
    );
    let ran = world.run(&[
        "play",
        "one.json",
        "--dir=game",
        "--exec=echo no dice >&2; false",
    ]);
    assert_has(
        ran.fails(1, "").stdout,
        &["The game was not won", "no dice"],
    );
}

#[test]
fn a_bad_key_ends_the_game_instead_of_hanging() {
    let (world, server) = (
        World::bare(),
        chat::script([chat::error(401, "Invalid API key")]),
    );
    let ran = world.run(&[
        "play",
        "--dir=game",
        "--json",
        "--model=m",
        "--base-url",
        &server.url("/v1"),
    ]);
    let played: Value = ran.fails(1, "").json();
    assert_eq!(played["won"], false);
    assert_has(&played["why"], &["Invalid API key"]);
}
