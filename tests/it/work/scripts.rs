//! An `--exec` that names a script in the folder where the worker starts.

use serde_json::json;

use crate::support::{World, outcomes};

#[test]
fn a_relative_script_is_refused_at_the_start_with_a_command_that_works() {
    for command in ["./job.sh", "sh job.sh", "cat | sh -e 'job.sh' now"] {
        let world = World::with(json!([{"id": "a", "input": "x"}]));
        let script = world.write("job.sh", "#!/bin/sh\necho done");
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(&script, mode).unwrap();
        let refused = world
            .run(&[
                "work",
                "--agent=w",
                "--can=job",
                "--drain",
                "--exec",
                command,
            ])
            .fails(2, script.to_str().unwrap());
        assert!(outcomes(&world.task("a")).is_empty());
        world.drain(refused.stderr.split_once("full path: ").unwrap().1.trim());
        assert_eq!(world.task("a")["result"], "done");
    }
}

#[test]
fn a_script_that_shows_only_when_the_command_runs_spends_no_attempt() {
    let world = World::with(json!([{"id": "a", "input": "x"}, {"id": "b", "input": "x"}]));
    let script = world.write("job.sed", "s/x/y/");
    world
        .run(&[
            "work",
            "--agent=w",
            "--can=job",
            "--drain",
            "--exec=sed -f job.sed",
        ])
        .fails(1, &format!("sed -f {}", script.display()));
    assert_eq!(world.states(), ["a pending", "b pending"]);
    assert!(outcomes(&world.task("a")).is_empty());
}
