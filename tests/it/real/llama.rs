//! The trade game, and a tool call, through llama.cpp's server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use serde_json::json;

use super::{GAME_PATIENCE, required};
use crate::support::{Process, World, assert_has, assert_outputs, column, until};

/// With default sampling, a model this small repeats itself until it is cut off. Token 2 ends its turn.
pub(crate) const SAMPLING: &str =
    "--temp 0.4 --repeat-penalty 1.1 --dry-multiplier 0.8 --logit-bias 2+9";

#[test]
#[ignore = "needs llama-server (GITCREW_LLAMA_SERVER) and a model for it (GITCREW_GGUF)"]
fn a_real_server_wins_the_trade_game() {
    let mut world = World::bare();
    let (_server, url) = serve(&world, SAMPLING.split(' '));
    let game = world.start(&[
        "play",
        "--dir=game",
        "--model=smol",
        &url,
        "--max-tokens=1024",
    ]);
    println!("{}", game.wait_within(GAME_PATIENCE).ok().stdout);
    assert_eq!(assert_outputs(&world.path("game/checkout"), "trade"), 4);
    world.repo = world.path("game/hub.git").display().to_string();
    for task in world.json(&["list"]).as_array().unwrap() {
        assert!(task["usage"]["output_tokens"].as_u64() > Some(0), "{task}");
    }
}

#[test]
#[ignore = "needs llama-server (GITCREW_LLAMA_SERVER) and a model for it (GITCREW_GGUF)"]
fn a_real_model_calls_a_workers_tool_over_each_api() {
    let world = World::new();
    let template = include_str!("../../../src/llm/client/tests/llama.jinja");
    let (_server, url) = serve(&world, ["--jinja", "--chat-template", template]);
    // A model this small seldom calls a tool unless forced to, and when forced it never gives an answer.
    for (api, must) in [
        ("chat", "'required'"),
        ("responses", "'required'"),
        ("messages", "{type = 'any'}"),
    ] {
        world.add(
            json!([{"id": api, "type": api, "input": "Read the file README.md", "max_retries": 0}]),
        );
        let toml = format!(
            "tools = ['read_file']\nextra_body = {{temperature = 0, tool_choice = {must}}}\n[limits]\nturns = 1"
        );
        world.write("worker.toml", toml);
        let line = format!(
            "work --agent w --can {api} --api {api} --model smol {url} --max-tokens 120 --config worker.toml --drain"
        );
        let args: Vec<_> = line.split(' ').collect();
        world.start(&args).wait_within(GAME_PATIENCE).ok();
        let (task, told) = (world.task(api), world.json(&["show", api, "--transcript"]));
        println!("{api}: {told}");
        assert_has(&task["why"], &["the limit of 1 turn"]);
        assert_eq!(
            column(&told, "tool").concat(),
            "read_fileread_file",
            "no call with its outcome"
        );
        assert!(
            task["usage"]["input_tokens"].as_u64() > Some(200)
                && task["usage"].get("unmetered_calls").is_none(),
            "{task:#}"
        );
    }
}

/// Returns the server, and the flag that names it.
pub(crate) fn serve<'a>(
    world: &World,
    flags: impl IntoIterator<Item = &'a str>,
) -> (Process, String) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut server = Process::start(
        world
            .program(required("GITCREW_LLAMA_SERVER"))
            .args(["-m", &required("GITCREW_GGUF"), "-c", "8192", "-np", "1"])
            .args(["--host", "127.0.0.1", "--port", &address.port().to_string()])
            // Its threads spin while they wait for each other, which is slow on a busy machine.
            .args(["--offline", "--no-ui", "-t", "1"])
            .args(flags),
    );
    until("the model is loaded", || {
        assert!(server.is_running(), "llama-server stopped");
        health(address).filter(|reply| reply.starts_with("HTTP/1.1 200"))
    });
    (server, format!("--base-url=http://{address}/v1"))
}

fn health(address: SocketAddr) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    let request = format!("GET /health HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some(reply)
}
