//! Agents that take tools from the MCP catalogue, through the binary.

use serde_json::json;

use crate::support::script::{Script, call, run, say, write};
use crate::support::{Process, World, assert_has, project, until};

const KEY: &str = "key-0123456789";

/// The settings of the server `sh`, which is a shell script that is given a key.
fn scripted(world: &mut World, log: &str) -> String {
    world.env.push(("SOME_TOKEN".into(), KEY.into()));
    let script = project("src/mcp_client/scripted.sh");
    format!(
        "[mcp.servers.sh]\ncommand = ['/bin/sh', {script:?}, 'modern', '{log}', '{{work}}']\n\
         pass_env = ['SOME_TOKEN']\nmounts = [{script:?}]\n"
    )
}

fn real_servers() -> String {
    std::env::var("GITCREW_MCP_SERVERS").expect("source .ci/setup/mcp.sh")
}

#[test]
fn a_tool_added_in_one_task_is_there_in_the_next() {
    let mut world = World::with(json!([
        {"id": "a", "input": "First."},
        {"id": "b", "input": "Second.", "depends_on": "a"},
    ]));
    let log = world.path("server.log").display().to_string();
    let toml = scripted(&mut world, &log);
    let script = Script::new(|asked| {
        let has_it = asked.tools().contains(&"mcp__sh__echo".to_owned());
        match (has_it, asked.result().as_str()) {
            (_, "hello") => say(&format!("took {} turns", asked.turn())),
            (true, _) => call("mcp__sh__echo", json!({"text": "hello"})),
            (false, _) => call("mcp_add", json!({"names": ["sh/echo"]})),
        }
    });
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();
    assert_eq!(world.task("a")["result"], "took 3 turns");
    assert_eq!(world.task("b")["result"], "took 2 turns");
    let mut events = world.lines("server.log");
    // The working directory may be cleared before the server has logged "stdin closed".
    events.retain(|event| event != "stdin closed");
    assert_eq!(events, ["start", "call echo"].repeat(2));
}

#[test]
fn the_manuals_settings_are_accepted() {
    let mut world = World::new();
    world.env.push(("TRACKER_TOKEN".into(), KEY.into()));
    let manual = std::fs::read_to_string(project("docs/mcp.md")).unwrap();
    let blocks = manual.split("```toml\n").skip(1);
    let blocks: Vec<_> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    let [catalogue, hosts] = blocks.try_into().unwrap();
    let here = world.path("").display().to_string();
    let toml = format!(
        "tools = true\n{hosts}{}",
        catalogue.replace("/opt/mcp", &here)
    );
    // With no task, no server is started or called.
    let script = Script::of([say("done")]);
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();
}

#[test]
fn a_mistake_in_the_catalogue_stops_the_worker_before_it_claims() {
    let world = World::with(json!([{"id": "a", "input": "Do it."}]));
    let toml = "[mcp.servers.files]\ncommand = ['x']\npass_env = ['UNSET']";
    let script = Script::of([say("done")]);
    let ran = world.agent("w", &script, toml, &["--drain"]).wait();
    assert_ne!(ran.code, Some(0));
    assert_has(ran.stderr, &["[mcp.servers.files]", "UNSET"]);
    assert_eq!(world.task("a")["state"], "pending");
}

#[test]
#[ignore = "needs bubblewrap, node and the MCP filesystem server"]
fn an_agent_edits_its_output_through_the_real_filesystem_server() {
    let world = World::with(json!([{"id": "a", "input": "Fix it.", "outputs": ["docs/note.md"]}]));
    let servers = real_servers();
    let toml = format!(
        "[computer]\nkind = 'bubblewrap'\n[mcp.servers.files]\nmounts = ['{servers}']\n\
         command = ['{servers}/node_modules/.bin/mcp-server-filesystem', '{{work}}']"
    );
    let edit = |path: &str| {
        let edits = json!([{"oldText": "draft", "newText": "final"}]);
        call(
            "mcp__files__edit_file",
            json!({"path": path, "edits": edits}),
        )
    };
    let script = Script::of([
        write("docs/note.md", "A draft note.\n"),
        call("mcp_search", json!({"query": "edit a file"})),
        call("mcp_add", json!({"names": ["files/edit_file"]})),
        edit("/agent/home/note.md"),
        edit("/agent/desk/docs/note.md"),
        say("done"),
    ]);
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();
    let results = script.last().results();
    assert!(results[1].starts_with("- files/edit_file:"), "{results:#?}");
    assert_has(&results[3], &["outside allowed directories"]);
    assert_has(&results[4], &["+A final note."]);
    let offers = |turn: usize| {
        let tools = script.asked()[turn - 1].tools();
        tools
            .iter()
            .filter(|name| name.starts_with("mcp__"))
            .count()
    };
    assert_eq!((offers(3), offers(4)), (0, 1));
    assert_eq!(world.task("a")["state"], "completed");
    assert_eq!(world.file("docs/note.md"), "A final note.\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_bubblewrap_a_servers_key_is_out_of_the_agents_reach() {
    let mut world = World::with(json!([{"id": "a", "input": "Do it."}]));
    let server = scripted(&mut world, "{home}/log");
    let toml = format!("[computer]\nkind = 'bubblewrap'\n[mcp]\nstart = 'sh'\n{server}");
    let script = Script::of([
        call("mcp__sh__place", json!({})),
        run("echo $(cat ~/log), seen $(cat /proc/[0-9]*/environ | grep -c 'SOME_TOKE[N]=') times"),
        say("done"),
    ]);
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();
    let results = script.last().results();
    let place = "/agent/desk in / at /nonexistent, no mood, [redacted]";
    assert_eq!(results[0], place);
    assert_has(&results[1], &["start call place, seen 0 times"]);
}

#[test]
#[ignore = "needs node and the MCP SDKs"]
fn an_agent_calls_the_real_sdks_over_http_in_both_eras() {
    let world = World::with(json!([{"id": "a", "input": "Add up."}]));
    let mut node = world.program("node");
    node.args(["--input-type=module", "-e", include_str!("mcp_sdk.mjs")]);
    let mut node = Process::start(node.current_dir(real_servers()));
    let port = until("the server listens", || {
        assert!(node.is_running(), "{}", node.stderr());
        node.stdout().strip_suffix('\n').map(str::to_owned)
    });
    let toml = format!(
        "[mcp]\nstart = ['modern', 'legacy']\n\
         servers.modern.url = 'http://127.0.0.1:{port}/modern'\n\
         servers.legacy.url = 'http://127.0.0.1:{port}/legacy'"
    );
    let script = Script::of([
        call("mcp__modern__add", json!({"a": 2, "b": 3})),
        call("mcp__legacy__add", json!({"a": 4, "b": 5})),
        call("mcp__modern__add", json!({"a": "two", "b": 3})),
        say("done"),
    ]);
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();
    let results = script.last().results();
    assert_eq!(results[..2], ["5 by 2026-07-28", "9 by 2025-11-25"]);
    assert_has(&results[2], &["expected number"]);
}
