//! `play` as a newcomer runs it: the release binary, no key, no server.

use super::{GAME_PATIENCE, required};
use crate::support::{Process, World, assert_has, assert_outputs};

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

/// Returns how many outputs the game left.
fn play(args: &[&str], game: &str) -> usize {
    let world = World::bare();
    let mut command = world.program(required("GITCREW_RELEASE"));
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
    let game_on = Process::start(command.args(["play", "--dir=game"]).args(args));
    let shown = game_on.wait_within(GAME_PATIENCE).ok().stdout;
    println!("{shown}");
    assert_has(
        shown,
        &["Victory!", "The embedded model is tiny", "--model"],
    );
    assert_outputs(&world.path("game/checkout"), game)
}
