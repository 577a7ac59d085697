//! The old and new versions of the protocol, bad requests, and the official Python client.

use std::path::PathBuf;

use serde_json::json;

use super::host::Host;
use crate::faults::Rig;
use crate::support::{Process, World, assert_has, column, outcomes, project};

#[test]
fn a_host_of_2026_needs_no_handshake() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let mut host = Host::start(&world, &["--agent", "ann"]);
    let found = host.request("server/discover", json!({"_meta": meta}));
    let expected = ["2026-07-28", "2025-11-25", r#"you are \"ann\""#];
    assert_has(&found["result"], &expected);

    let id = host.send("tools/call", json!({"_meta": meta, "name": "claim_task"}));
    assert_eq!(host.reply(id)["result"]["resultType"], "complete");
    assert_eq!(host.answer(id)["task"]["assigned_to"], "ann");
    host.leave().ok();
}

#[test]
fn every_tool_answers_and_is_in_the_manual_with_its_arguments() {
    let world = World::new();
    let mut host = Host::greet(&world, &[]);
    let manual = std::fs::read_to_string(project("docs/mcp-server.md")).unwrap();
    let tools = host.request("tools/list", json!({}))["result"]["tools"].clone();
    assert_eq!(column(&tools, "name").len(), 16);
    for tool in tools.as_array().unwrap() {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let start = format!("| `{name}` |");
        let row = manual.lines().find(|line| line.starts_with(&start));
        for argument in schema["properties"].as_object().unwrap().keys() {
            assert_has(row.expect(name), &[&format!("`{argument}`")]);
        }
        let required = schema["required"].as_array().into_iter().flatten();
        let arguments = required.map(|key| match key.as_str().unwrap() {
            "action" => ("action", "start"),
            key => (key, "x"),
        });
        let id = host.begin(name, arguments.collect());
        let said = host.reply(id)["result"]["content"][0]["text"].to_string();
        assert!(
            said != "null" && !said.contains("no tool"),
            "{name}: {said}"
        );
    }
}

#[test]
fn a_bad_request_is_explained_and_the_session_goes_on() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let mut host = Host::greet(&world, &[]);
    host.line("this is not JSON");
    let id = host.begin("list", json!({}));
    assert_has(&host.reply(id)["error"], &["-32602", "list_tasks"]);
    host.refused("get_task", json!({}), &["\"id\" is a required"]);
    let misnamed = ["no argument `task_id`", "id, wait_seconds"];
    host.refused("get_task", json!({"task_id": "a"}), &misnamed);
    host.refused("list_tasks", json!({"limit": 5000}), &["limit", "100"]);
    host.refused("list_tasks", json!({"state": "open"}), &["ready, blocked"]);

    let huge = json!({"type": "job", "input": "x".repeat(17 << 20)});
    let id = host.begin("add_task", huge);
    assert!(host.reply(id)["error"].is_object());

    let loose = json!({"state": " Ready", "limit": "1", "group": null, "type": ""});
    assert_eq!(
        column(&host.call("list_tasks", loose)["tasks"], "id"),
        ["a"]
    );
    host.leave().ok();
}

#[test]
fn bad_flags_are_refused_with_nothing_on_stdout() {
    let world = World::new();
    let ran = world.cli("mcp --lease 10ms").fails(2, "the lease is from");
    assert_eq!(ran.stdout, "");
    let ran = world.cli("mcp --agent a/b").fails(1, "an agent's id");
    assert_eq!(ran.stdout, "");
    assert_eq!(world.out("mcp"), "");
}

#[test]
#[ignore = "needs the mcp package in CI's Python environment"]
fn the_official_python_client_completes_a_task_beside_a_worker() {
    let tools = std::env::var_os("GITCREW_CI_TOOLS").expect("run this through .ci/run");
    let python = PathBuf::from(tools).join("venv/bin/python");
    for (mode, version) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let world = World::new();
        let _worker = world.start(&["work", "--agent=w", "--can=shout", "--exec=tr a-z A-Z"]);
        let mut client = world.program(&python);
        client.arg(project("tests/it/mcp/client.py"));
        client.args([env!("CARGO_BIN_EXE_gitcrew"), mode]);
        let said = Process::start(&mut client).wait().ok().json();
        assert_eq!(said, json!({"version": version, "last": "SIGN IT"}));

        let review = world.task("review");
        assert_eq!(review["result"], "HELLO reads well");
        assert_eq!(review["assigned_to"], "python");
        assert_eq!(outcomes(&review), ["completed"]);
        assert_eq!(world.file("results/review.md"), "好\n");
        assert_eq!(world.task("spare")["state"], "pending");
        world.audit();
    }
}
