//! The page in real Chromium. Each test sets a queue up, and a function under `scenes/` acts as the user.

mod basics;
mod deciding;
mod running;
mod watching;

use super::client::Board;
use crate::support::{Process, World, project};

/// Runs the scene of that name, which fails on any error in the page or any request to another site.
fn act(world: &World, board: &Board, scene: &str) {
    let tools =
        std::env::var("GITCREW_WEB_TOOLS").expect("GITCREW_WEB_TOOLS holds playwright-core");
    let mut node = world.program("node");
    node.arg(project("tests/it/web/browser.mjs"))
        .args([scene, &board.link])
        .env("GITCREW", env!("CARGO_BIN_EXE_gitcrew"));
    Process::start(node.env("NODE_PATH", format!("{tools}/node_modules")))
        .wait()
        .ok();
}
