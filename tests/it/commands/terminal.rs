//! What a person sees on a real terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{GATED, Process, World, assert_has, until};

#[test]
fn the_board_is_redrawn_in_place_until_the_victory() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let (watcher, screen) = on_terminal(&world, "status --watch --poll 100ms");
    let until_shown = |words: &str| {
        until(&format!("the screen shows {words:?}"), || {
            let shown = String::from_utf8_lossy(&screen.lock().unwrap()).into_owned();
            shown.contains(words).then_some(shown)
        })
    };
    until_shown("ready");
    let _worker = world.worker("w", GATED, &[]);
    until_shown("assigned");
    world.write("go", "");
    let shown = until_shown("Victory!");
    watcher.wait().ok();
    let cursor_up = |code: &str| code.trim_start_matches(char::is_numeric).starts_with('A');
    assert!(shown.split("\x1b[").skip(1).any(cursor_up), "{shown:?}");
    assert_has(&shown, &["\x1b[32m"]);
    assert!(
        !shown.contains("claimed by"),
        "plain lines are for pipes: {shown:?}"
    );
}

/// Runs a command line with a terminal as its stdout. Also returns all that it has written there.
fn on_terminal(world: &World, line: &str) -> (Process, Arc<Mutex<Vec<u8>>>) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: `openpty` fills in two new descriptors, which nothing else owns.
    let (mut ours, theirs) = unsafe {
        let opened = libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut());
        assert_eq!(opened, 0);
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    let screen = Arc::<Mutex<Vec<u8>>>::default();
    let written = screen.clone();
    std::thread::spawn(move || {
        let mut chunk = [0; 4096];
        while let Ok(size @ 1..) = ours.read(&mut chunk) {
            written.lock().unwrap().extend(&chunk[..size]);
        }
    });
    // `Process` takes stdout for itself, so the terminal goes in as stdin.
    let mut shell = world.program("/bin/sh");
    shell.args([
        "-c",
        &format!("exec \"$0\" {line} >&0"),
        env!("CARGO_BIN_EXE_gitcrew"),
    ]);
    (
        Process::start_with_stdin(shell.env("TERM", "xterm"), theirs),
        screen,
    )
}
