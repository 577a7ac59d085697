//! A role's skills narrow the operator's grant, and never widen it.

use serde_json::json;

use super::{assert_once, on_model, results, team};
use crate::support::script::{Script, run, say};
use crate::support::{assert_has, column};

const GRANT: &str =
    "tools = ['read_file', 'time', 'tasks']\n[subtasks]\ntypes = '*'\n[computer]\nkind = 'folder'";

#[test]
fn each_agent_gets_what_both_its_role_and_the_grant_allow() {
    let boss = "can_delegate: true\nskills:\n  - name: create_task\n    description: 派活\n  - name: get_task_status";
    let world = team(&[
        ("boss", boss),
        ("greedy", "skills: [files, shell, create_task, get_tim]"),
        ("all", "role: has no skills key"),
        ("none", "skills: []"),
    ]);
    let agents = ["boss", "greedy", "all", "none", "plain"];
    let tasks = agents.map(|agent| json!({"id": agent, "agent": agent}));
    world.add(json!(tasks));
    world.add(json!([{"id": "again", "agent": "greedy"}]));
    let script = Script::new(|asked| say(&asked.tools().join(" ")));
    let log = on_model(&world, &script, GRANT, &["--drain"]).wait().ok();
    world
        .agent("plain", &script, GRANT, &["--drain"])
        .wait()
        .ok();

    let tools = results(&world, &agents);
    assert_eq!(
        tools[..4],
        [
            "read_result create_task list_tasks",
            "read_result read_file",
            "read_result read_file get_time list_tasks",
            "read_result",
        ]
    );
    assert_has(&tools[4], &["read_file", "create_task", "cancel_task"]);
    for words in [
        "greedy goes without its skill `shell`: this worker's `tools` don't grant it",
        "`create_task`: that takes `can_delegate`",
        "`get_tim`: there is no such tool (did you mean `get_time`?)",
    ] {
        assert_once(&log.stderr, words);
    }
    assert_eq!(log.stderr.matches("goes without").count(), 3);
}

#[test]
fn a_granted_tool_that_the_role_left_out_cannot_be_called() {
    let world = team(&[("clerk", "skills: time")]);
    world.add(json!([{"id": "a", "agent": "clerk"}]));
    let touch = format!("touch {}", world.path("touched").display());
    let first = run(&touch).and("create_task", json!({"type": "job", "input": "x"}));
    let script = Script::of([first, say("done")]);
    let toml = GRANT.replace("'read_file'", "'shell'");
    on_model(&world, &script, &toml, &["--drain"]).wait().ok();
    assert_has(
        script.last().results().join("\n"),
        &["no tool `run_command`", "no tool `create_task`"],
    );
    assert!(!world.path("touched").exists());
    assert_eq!(column(&world.json(&["list"]), "id"), ["a"]);
}
