//! The real Codex CLI in bubblewrap, against a scripted Responses server.

use std::path::Path;

use serde_json::{Value, json};

use super::real_presets::{drain, events, offline, world};
use crate::support::http::{Request, Response, Server};
use crate::support::{Process, World, assert_has, outcomes, project};

const KEY: &str = "sk-from-the-login-file";
const FORGETS_2000: &str = r"sed -i 's/-eq 0 \]/& \&\& [ $(($1 % 100)) -ne 0 ]/' leap.sh";
/// Changes nothing unless [`FORGETS_2000`] has been applied.
const REMEMBERS_2000: &str = r"sed -i 's/-ne 0 \]/& || [ $(($1 % 400)) -eq 0 ]/' leap.sh";

#[test]
#[ignore = "needs root, bubblewrap, iproute2 and Codex"]
fn the_example_fails_its_check_once_and_is_then_merged() {
    offline(|| {
        let server = Server::start(|request| {
            let body = String::from_utf8_lossy(&request.body);
            if body.contains("\"function_call_output\"") {
                reply(json!({"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": "Fixed the rule."}]}))
            } else if body.contains("2000: expected leap, got common") {
                command(REMEMBERS_2000)
            } else {
                command(FORGETS_2000)
            }
        });
        let mut world = world();
        let mut copy = world.program("cp");
        Process::start(copy.arg("-R").arg(project("examples/codex")).arg("example"))
            .wait()
            .ok();
        let config = std::fs::read_to_string(world.path("example/worker.toml")).unwrap();
        world.write("example/worker.toml", config + &log_in(&world, &server));

        let binary = Path::new(env!("CARGO_BIN_EXE_gitcrew")).parent().unwrap();
        world.env[0].1 = format!("{}:{}", binary.display(), world.env[0].1);
        let ran = Process::start(world.program(world.path("example/run.sh")).arg("demo"));
        assert_has(ran.wait().ok().stdout, &["The test passes on main."]);

        world.repo = world.path("demo/hub.git").display().to_string();
        let task = world.task("fix-leap");
        assert_eq!(outcomes(&task), ["failed", "completed"]);
        assert_has(
            &task["attempts"][0]["error"],
            &["tests", "2000: expected leap"],
        );
        assert_eq!(task["result"], "Fixed the rule.");
        assert_eq!(task["usage"]["input_tokens"], 400);
        let merged = world.git("demo/hub.git", &["show", "main:leap.sh"]);
        assert_has(merged, &["% 100", "% 400"]);
        let files = world.git("demo/hub.git", &["ls-tree", "-r", "--name-only", "main"]);
        assert_eq!(files, "leap.sh\ntest.sh\n");
        let requests = server.requests();
        let is_ours =
            |request: &Request| request.header("authorization") == Some(&format!("Bearer {KEY}"));
        assert!(requests.len() == 4 && requests.iter().all(is_ours));
    });
}

#[test]
#[ignore = "needs root, bubblewrap, iproute2 and Codex"]
fn a_codex_that_loops_for_ever_is_stopped_by_its_budget() {
    offline(|| {
        let server = Server::start(|_| command("true"));
        let world = world();
        world.run(&["init"]).ok();
        world.add(json!([{"id": "a", "input": "Loop.", "budget": {"tokens": 500}}]));
        drain(
            &world,
            &format!("preset = 'codex'\n{}", log_in(&world, &server)),
        )
        .wait();
        let task = world.task("a");
        assert_eq!(outcomes(&task), ["failed"]);
        assert_has(&task["attempts"][0]["error"], &["budget"]);
        assert!(task["usage"]["input_tokens"].as_u64() >= Some(500));
    });
}

/// Logs the operator in, and returns the `[cli]` table that points Codex at `server`.
fn log_in(world: &World, server: &Server) -> String {
    let login = json!({"OPENAI_API_KEY": KEY});
    world.write("home/.codex/auth.json", login.to_string());
    let settings = format!(
        "model = 'scripted'\nmodel_provider = 'scripted'\n{}\n[model_providers.scripted]\n\
         name = 'scripted'\nbase_url = '{}'\nwire_api = 'responses'\nrequires_openai_auth = true\n",
        std::fs::read_to_string(project("src/executor/preset/codex.toml")).unwrap(),
        server.url("/v1"),
    );
    format!(
        "\n[cli]\nsettings = {:?}\n",
        world.write("codex.toml", settings)
    )
}

fn command(line: &str) -> Response {
    reply(json!({"type": "function_call", "name": "exec_command",
        "call_id": uuid::Uuid::new_v4().to_string(), "arguments": json!({"cmd": line}).to_string()}))
}

fn reply(item: Value) -> Response {
    let usage = json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 120});
    events([
        json!({"type": "response.created", "response": {"id": "r"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}),
    ])
}
