//! `play`, a batch and `architect` as a newcomer runs them: the release binary, no key, no server.

use std::process::Command;

use super::{GAME_PATIENCE, required};
use crate::manual;
use crate::support::{Process, World, assert_has, assert_outputs, column, project};

#[test]
#[ignore = "needs a release build (GITCREW_RELEASE) and downloads a model"]
fn the_embedded_model_wins_the_trade_game() {
    assert_eq!(play(&[], "trade"), 4);
}

#[test]
#[ignore = "needs a release build (GITCREW_RELEASE) and downloads a model"]
fn the_embedded_model_wins_the_city_game() {
    assert_eq!(play(&["city"], "city"), 6);
}

#[test]
#[ignore = "needs bubblewrap, python3 and a release build (GITCREW_RELEASE), and downloads a model"]
fn the_embedded_model_builds_no_agent_and_says_so() {
    let (world, idea) = (World::new(), "Turn meeting notes into action items");
    let mut command = release(&world);
    command.args(["architect", idea, "--model=embedded", "--yes"]);
    command.args(["--questions=1", "--drafts=2", "--builds=1"]);
    let ran = Process::start(&mut command).wait_within(GAME_PATIENCE);
    println!("{}", ran.stderr);
    ran.fails(1, "no agent was delivered, because");
    assert!(world.files().iter().all(|file| !file.ends_with(".py")));
}

#[test]
#[ignore = "needs a release build (GITCREW_RELEASE) and downloads a model"]
fn the_embedded_model_classifies_the_manuals_twenty_rows() {
    let world = World::new();
    std::os::unix::fs::symlink(project("examples"), world.path("examples")).unwrap();
    let commands = manual::sh("docs/batches.md#batches");
    let script = format!("gitcrew() {{ \"$0\" \"$@\"; }}\n{commands}");
    let mut shell = online(&world, "/bin/sh");
    Process::start(shell.args(["-ec", &script, &required("GITCREW_RELEASE")]))
        .wait_within(GAME_PATIENCE)
        .ok();
    println!("{}", world.lines("topics.csv").join("\n"));
    let rows = world.json(&["export", "--group=tickets"]);
    assert_eq!(
        column(&rows, "ticket"),
        Vec::from_iter((1..=20).map(|n| format!("{n:04}")))
    );
    for topic in column(&rows, "topic") {
        assert!(
            ["billing", "delivery", "login"].contains(&topic.as_str()),
            "{rows:#}"
        );
    }
}

fn release(world: &World) -> Command {
    online(world, &required("GITCREW_RELEASE"))
}

fn online(world: &World, program: &str) -> Command {
    let mut command = world.program(program);
    // The user's own cache and network settings, so that the model is downloaded only once.
    command.env(
        "XDG_CACHE_HOME",
        std::env::home_dir().unwrap().join(".cache"),
    );
    command.envs(std::env::vars().filter(|(name, _)| {
        ["HF_", "SSL_CERT_", "XDG_CACHE_HOME"]
            .iter()
            .any(|start| name.starts_with(start))
            || name.to_uppercase().ends_with("_PROXY")
    }));
    command
}

/// Plays the game, and returns how many output files it left.
fn play(args: &[&str], game: &str) -> usize {
    let world = World::bare();
    let game_on = Process::start(release(&world).args(["play", "--dir=game"]).args(args));
    let shown = game_on.wait_within(GAME_PATIENCE).ok().stdout;
    println!("{shown}");
    assert_has(
        shown,
        &["Victory!", "The embedded model is tiny", "--model"],
    );
    assert_outputs(&world.path("game/checkout"), game)
}
