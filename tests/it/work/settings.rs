//! The worker's flags, `--config` and `--env-file`.

use serde_json::json;

use crate::support::World;

#[test]
fn a_config_file_stands_in_for_flags_and_the_flags_win() {
    let world = World::with(json!([
        {"id": "a", "type": "one", "input": "x"},
        {"id": "b", "type": "two", "input": "x"},
    ]));
    world.write("etc/vars", "COLOUR=teal\n");
    world.write(
        "etc/worker.toml",
        "agent = 'filed'\ncan = ['one']\nexec = 'echo $GITCREW_AGENT $COLOUR'\n\
         slots = 2\nlease = '1m'\nenv_file = 'vars'\n",
    );
    world.out("work --config etc/worker.toml --drain");
    assert_eq!(world.states(), ["a completed", "b pending"]);
    assert_eq!(world.task("a")["result"], "filed teal");
    world.out("work --config etc/worker.toml --drain --agent flagged --can two");
    assert_eq!(world.task("b")["result"], "flagged teal");
}

#[test]
fn a_mistake_in_a_config_file_is_named_with_its_line() {
    let world = World::new();
    world.write("worker.toml", "agent = 'w'\nslot = 2\n");
    world
        .cli("work --config worker.toml")
        .fails(1, "line 2")
        .fails(1, "`slot`");
    world
        .cli("work --config absent.toml")
        .fails(1, "absent.toml");
}

#[test]
fn an_env_file_fills_in_what_is_not_set() {
    let mut world = World::with(json!([{"id": "a", "input": "x"}]));
    world.env.push(("SHAPE".into(), "round".into()));
    world.write(
        ".env",
        "# A comment\nSHAPE=square\nexport COLOUR=\"dark red\"\n",
    );
    world
        .worker(
            "w",
            "echo $SHAPE $COLOUR",
            &["--env-file", ".env", "--drain"],
        )
        .wait()
        .ok();
    assert_eq!(world.task("a")["result"], "round dark red");
}

#[test]
fn a_broken_env_file_is_named_without_quoting_its_keys() {
    let world = World::new();
    world.write(".env", "A=1\nMY_KEY=sk-very secret\n");
    let ran = world
        .worker("w", "cat", &["--env-file", ".env"])
        .wait()
        .fails(1, "line 2");
    assert!(!ran.stderr.contains("sk-very"), "{}", ran.stderr);
}

#[test]
fn senseless_flags_are_bad_usage() {
    let world = World::new();
    for (flags, words) in [
        ("--agent= --exec cat", "--agent"),
        ("--agent w", "--exec CMD or --model"),
        ("--agent w --exec cat --model m", "cannot be used with"),
        ("--agent w --exec cat --slots 0", "slots"),
        ("--agent w --exec cat --lease 1ms", "lease"),
        ("--agent w --exec cat --poll soon", "--poll"),
    ] {
        world
            .cli(&format!("work --can * --drain {flags}"))
            .fails(2, words);
    }
}
