//! The real Codex CLI in bubblewrap, against a scripted Responses server.

use std::path::Path;

use serde_json::json;

use super::provider_replies::{ANSWER, has_result, reply};
use super::real_presets::{drain, offline, world};
use crate::support::http::{Request, Response, Server};
use crate::support::{Process, World, assert_has, outcomes, project, read_json};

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
            let is_second = body.contains("2000: expected leap, got common");
            let command = if is_second {
                REMEMBERS_2000
            } else {
                FORGETS_2000
            };
            reply(request, (!has_result(request)).then_some(command))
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
        assert_eq!(task["result"], ANSWER);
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
        let server = Server::start(|request| reply(request, Some("true")));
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
        // The fifth call is the one that passes 500 tokens.
        assert_eq!(
            (server.requests().len(), &task["usage"]),
            (5, &json!({"input_tokens": 500, "output_tokens": 100}))
        );
    });
}

#[test]
#[ignore = "needs root, bubblewrap, iproute2 and Codex"]
fn slots_share_one_chatgpt_login_which_is_refreshed_once() {
    offline(|| {
        let server =
            Server::start(
                |request| match (&*request.target, request.header("authorization")) {
                    ("/token", _) => {
                        let tokens =
                            json!({"access_token": "new-access", "refresh_token": "new-refresh"});
                        Response::new(200, "Content-Type: application/json", tokens.to_string())
                    }
                    (_, Some("Bearer new-access"))
                        if request.header("chatgpt-account-id") == Some("account") =>
                    {
                        reply(request, None)
                    }
                    _ => Response::new(401, "Content-Type: application/json", "{}"),
                },
            );
        let mut world = world();
        world.env.push((
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE".to_owned(),
            server.url("/token"),
        ));
        let login = |age: &str| {
            let tokens = json!({"access_token": format!("{age}-access"), "refresh_token": format!("{age}-refresh"), "account_id": "account"});
            json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": tokens})
        };
        let file = world.write("home/.codex/auth.json", login("old").to_string());
        let settings = world.write(
            "codex.toml",
            format!("openai_base_url = '{}'", server.url("/codex")),
        );
        world.run(&["init"]).ok();
        world.add(json!([{"id": "a", "input": "Go."}, {"id": "b", "input": "Go."}, {"id": "c", "input": "Go."}]));
        drain(
            &world,
            &format!("preset = 'codex'\nslots = 3\n[cli]\nsettings = {settings:?}"),
        )
        .wait()
        .ok();
        for id in ["a", "b", "c"] {
            assert_eq!(outcomes(&world.task(id)), ["completed"]);
        }
        let refreshes = Vec::from_iter(
            server
                .requests()
                .into_iter()
                .filter(|it| it.target == "/token"),
        );
        assert_eq!(refreshes.len(), 1);
        assert_has(
            String::from_utf8_lossy(&refreshes[0].body),
            &["old-refresh"],
        );
        assert_eq!(read_json(&file), login("new"));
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
