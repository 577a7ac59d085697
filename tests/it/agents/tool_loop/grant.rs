//! Which tools the model is granted, and how an invalid call is handled.

use serde_json::json;

use super::{assert_each_has, drain, results, world};
use crate::support::assert_has;
use crate::support::script::{Script, call, run, say};

#[test]
fn the_default_is_everything_that_is_set_up() {
    let offered = |toml: &str| {
        let script = Script::of([say("done")]);
        drain(&world(json!({})), &script, toml);
        script.last().tools().join(" ")
    };
    let bare = "read_result ask_person read_file write_file edit_file list_files search_files \
                run_command computer_status reboot_computer list_computers get_time";
    assert_eq!(offered(""), bare);
    assert_eq!(
        offered("web_hosts = ['docs.example.invalid']\n[subtasks]\ntypes = ['job']"),
        format!(
            "{bare} create_task list_tasks wait_for_subtasks edit_task cancel_task read_web_page"
        )
    );
}

#[test]
fn a_tool_that_was_not_granted_is_neither_offered_nor_run() {
    let world = world(json!({}));
    let mark = world.path("mark");
    let script = Script::of([
        run(&format!("touch {}", mark.display()))
            .and("write_file", json!({"path": "f", "content": "x"}))
            .and("ask_person", json!({"question": "May I?"}))
            .and("read_file", json!({"path": "f"})),
        say("done"),
    ]);
    assert_eq!(
        drain(&world, &script, "tools = ['time', 'read_file']")["result"],
        "done"
    );
    assert_eq!(
        script.last().tools(),
        ["read_result", "read_file", "get_time"]
    );
    assert_each_has(
        &script.last().results(),
        &[
            "no tool `run_command`",
            "no tool `write_file`",
            "no tool `ask_person`",
            "doesn't exist",
        ],
    );
    assert!(!mark.exists());
}

#[test]
fn a_grant_or_limit_that_makes_no_sense_is_refused_at_the_start() {
    let (world, script) = (world(json!({})), Script::of([say("done")]));
    for (toml, words) in [
        ("tools = ['run_comand']", "did you mean `run_command`?"),
        ("tools = ['everything']", "one of files, shell"),
        ("tools = ['web']", "needs `web_hosts`"),
        ("tools = ['create_task']", "needs `types` under [subtasks]"),
        ("[limits]\nturns = 0", "`turns` under [limits] is 0"),
        ("[limits]\ncontext = 100", "at least 2000"),
        ("[limits]\nturn = 5", "unknown field `turn`"),
    ] {
        let ran = world.agent("w", &script, toml, &["--drain"]).wait();
        assert!(
            ran.code > Some(0) && ran.stderr.contains(words),
            "{toml}: {ran:#?}"
        );
    }
    assert_eq!(world.task("a")["state"], "pending");
    assert!(script.asked().is_empty());
}

#[test]
fn with_no_sandbox_the_default_has_no_commands_and_asking_for_them_pauses_the_worker() {
    let (mut world, script) = (world(json!({})), Script::of([say("done")]));
    let bin = world.path("bin");
    std::fs::create_dir(&bin).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&path).flat_map(std::fs::read_dir);
    for program in folders.flatten().flatten() {
        if program.file_name() != "bwrap" {
            // If two programs have the same name, the first is kept.
            let _ = std::os::unix::fs::symlink(program.path(), bin.join(program.file_name()));
        }
    }
    world.env.push(("PATH".into(), bin.display().to_string()));

    let worker = world.agent("w", &script, "tools = ['run_command']\n[computer]", &[]);
    worker.until_logged("install bubblewrap");
    worker.signal(libc::SIGTERM);
    worker.wait().ok();
    assert_eq!(world.task("a")["state"], "pending");
    assert!(script.asked().is_empty());

    let ran = world
        .agent("w", &script, "[computer]", &["--drain"])
        .wait()
        .ok();
    assert_has(ran.stderr, &["gets no commands"]);
    assert_eq!(
        script.last().tools().join(" "),
        "read_result ask_person read_file write_file edit_file list_files search_files get_time"
    );
}

#[test]
fn bad_arguments_go_back_to_the_model() {
    let calls = call("read_file", json!({"path": 7}))
        .and_raw("read_file", "{\"path\": \"a")
        .and_raw("read_file", "[\"a\"]")
        .and("read_file", json!({}))
        .and("read_file", json!({"path": "a", "lines": 3}))
        .and("read_file", json!({"path": "a", "offset": -1}))
        .and("ask_person", json!({"question": " "}))
        .and("read_result", json!({"id": "r9.9"}))
        .and("fly", json!({}))
        .and_raw("get_time", "");
    assert_each_has(
        &results(&world(json!({})), "", [calls]),
        &[
            "expected a string",
            "not valid JSON",
            "expected a JSON object",
            "missing field `path`",
            "unknown field `lines`",
            "invalid value",
            "from 1 to 2000 bytes",
            "nothing is kept",
            "no tool `fly`",
            "UTC",
        ],
    );
}
