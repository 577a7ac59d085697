//! Nothing that a command started outlives its attempt.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use serde_json::{Value, json};

use super::rig::{Rig, job_with, output};
use crate::support::{Process, World, until};

/// Starts a grandchild and an orphan, which both ignore SIGTERM. `$LAUNCH` may put them in other sessions.
const BROOD: &str = r#"exec 3> "$WORLD/pipe"
trap '' TERM
$LAUNCH sh -c 'sleep 600; :' &
($LAUNCH sh -c 'echo a >> "$WORLD/runs"; sleep 600; :' > /dev/null 2>&1 &)
"#;

/// Every descendant holds a pipe open, so end-of-file shows that all have exited, even if some are zombies.
fn leaves_nothing(launch: &str, fields: Value, last: &str, end: impl FnOnce(&World, &Process)) {
    let mut world = World::with(json!([job_with("a", fields)]));
    world.env.push(("LAUNCH".to_owned(), launch.to_owned()));
    output(world.program("mkfifo").arg("pipe"));
    let mut pipe = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(world.path("pipe"))
        .unwrap();
    let worker = world.worker("w", &format!("{BROOD}{last}"), &[]);
    world.until_runs(1);
    end(&world, &worker);
    until("every descendant is gone", || pipe.read(&mut [0]).ok());
}

fn every_ending_leaves_nothing(launch: &str) {
    leaves_nothing(launch, json!({"timeout_seconds": 2}), "wait", |world, _| {
        world.until_pushed("it has timed out", || {
            world.task("a")["attempts"].get(0).map(drop)
        });
        // A retry would start another process tree.
        world.run(&["cancel", "a"]);
    });
    leaves_nothing(launch, json!({}), "wait", |world, _| {
        world.run(&["cancel", "a"]).ok();
    });
    leaves_nothing(launch, json!({}), "wait", |_, worker| {
        worker.signal(libc::SIGKILL);
    });
    let exit = r#"until [ -s "$WORLD/runs" ]; do sleep 0.05; done"#;
    leaves_nothing(launch, json!({}), exit, |world, _| {
        world.until_state("a", "completed");
    });
}

#[test]
fn no_descendant_survives_a_time_out_a_cancel_a_kill_or_the_commands_exit() {
    every_ending_leaves_nothing("");
}

#[test]
#[ignore = "needs Linux and setsid"]
fn nor_does_one_that_left_the_process_group() {
    every_ending_leaves_nothing("setsid");
}
