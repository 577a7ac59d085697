//! The trade game through llama.cpp's server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{GAME_PATIENCE, required};
use crate::support::{Process, World, assert_outputs, until};

/// Left to itself, so small a model repeats itself until it is cut off. Token 2 ends its turn.
const SAMPLING: &str = "--temp 0.4 --repeat-penalty 1.1 --dry-multiplier 0.8 --logit-bias 2+9";

#[test]
#[ignore = "needs llama-server (GITCREW_LLAMA_SERVER) and a model for it (GITCREW_GGUF)"]
fn a_real_server_wins_the_trade_game() {
    let mut world = World::bare();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut server = Process::start(
        world
            .program(required("GITCREW_LLAMA_SERVER"))
            .args(["-m", &required("GITCREW_GGUF"), "-c", "8192", "-np", "1"])
            .args(["--host", "127.0.0.1", "--port", &address.port().to_string()])
            .args(["--offline", "--no-ui"])
            .args(SAMPLING.split(' ')),
    );
    until("the model is loaded", || {
        assert!(server.is_running(), "llama-server stopped");
        health(address).filter(|reply| reply.starts_with("HTTP/1.1 200"))
    });

    let url = format!("--base-url=http://{address}/v1");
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

fn health(address: SocketAddr) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    let request = format!("GET /health HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some(reply)
}
