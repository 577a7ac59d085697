//! The gateway through the binary. The coding agent only says where its gateway is, and the test makes its calls.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::{Process, World, assert_has, outcomes, until};

const KEY: &str = "real-key-4f9c2e7ab1d05863";
/// Once the file `end` exists, it runs that as its ending.
const STAND_IN: &str = r#"#!/bin/sh
echo "$ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY" > "$WORLD/told"
until [ -e "$WORLD/end" ]; do sleep 0.05; done
. "$WORLD/end""#;
const ANSWER: &str =
    r#"echo '{"type":"result","subtype":"success","result":"Done.","total_cost_usd":0.001}'"#;

struct Run {
    world: World,
    worker: Process,
    address: String,
    token: String,
}

impl Run {
    fn start(url: &str, budget: Value) -> Self {
        Self::with("", url, budget)
    }

    fn with(settings: &str, url: &str, budget: Value) -> Self {
        let mut world =
            World::with(json!([{"id": "a", "input": "Go.", "max_retries": 0, "budget": budget}]));
        world
            .env
            .push(("ANTHROPIC_API_KEY".to_owned(), KEY.to_owned()));
        let program = world.write("stand-in", STAND_IN);
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
        let config = format!(
            "{settings}\npreset = 'claude'\nbase_url = '{url}'\n[cli]\nprogram = {program:?}\npass = 'WORLD'\n[computer]\nkind = 'folder'"
        );
        world.write("worker.toml", config);
        let worker = world.start(&[
            "work",
            "--agent=w",
            "--can=*",
            "--poll=100ms",
            "--config=worker.toml",
            "--drain",
        ]);
        let told = until("the program has started", || world.lines("told").pop());
        let (address, token) = told.trim_start_matches("http://").split_once(' ').unwrap();
        Self {
            world,
            worker,
            address: address.to_owned(),
            token: token.to_owned(),
        }
    }

    fn send(&self, path: &str, model: &str) -> TcpStream {
        let (model, speed) = model.split_once(' ').unwrap_or((model, "standard"));
        let body = json!({"model": model, "speed": speed}).to_string();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let (token, length) = (&self.token, body.len());
        write!(stream, "POST {path} HTTP/1.1\r\nx-api-key: {token}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").unwrap();
        stream
    }

    fn ask(&self, path: &str, model: &str) -> String {
        std::io::read_to_string(self.send(path, model)).unwrap()
    }

    /// Ends the program with `script`, and returns the task.
    fn end(self, script: &str) -> Value {
        std::fs::rename(self.world.write("ending", script), self.world.path("end")).unwrap();
        self.worker.wait();
        assert!(TcpStream::connect(&self.address).is_err());
        self.world.task("a")
    }
}

/// Each call uses 100,000 tokens in and 10,000 out, which cost $0.45 on `claude-sonnet-4-5`.
fn provider() -> Server {
    Server::start(|request| match request.header("x-api-key") {
        Some(KEY) if request.body.windows(7).any(|it| it == b"unknown") => Response::new(
            404,
            &format!("X-Key: {KEY}"),
            format!("no such model for {KEY}"),
        ),
        Some(KEY) => {
            let reply =
                json!({"content": [], "usage": {"input_tokens": 100_000, "output_tokens": 10_000}});
            Response::new(200, "Content-Type: application/json", format!("{reply:#}"))
        }
        _ => Response::new(401, "Content-Type: text/plain", "no key"),
    })
}

#[test]
fn calls_are_counted_by_the_gateway_so_a_crash_leaves_the_usage_known() {
    let server = provider();
    let run = Run::start(&server.url(""), json!({"usd": 5}));
    assert_ne!(run.token, KEY);
    assert_has(
        run.ask("/v1/messages", "claude-sonnet-4-5"),
        &["200 OK", "100000"],
    );
    assert_has(
        run.ask("/v1/messages/count_tokens", "claude-sonnet-4-5"),
        &["200 OK"],
    );
    assert_has(
        run.ask("/v1/files", ""),
        &["404", "is not a call to a model"],
    );
    let quoting = run.ask("/v1/messages", "unknown");
    assert!(
        quoting.contains("no such model for [redacted]") && !quoting.contains(KEY),
        "{quoting}"
    );
    assert_eq!(server.requests().len(), 3);
    let task = run.end("kill -9 $$");
    assert_eq!(outcomes(&task), ["failed"]);
    let used = json!({"input_tokens": 100_000, "output_tokens": 10_000, "usd": 0.45, "priced_tokens": 110_000});
    assert_eq!(task["usage"], used);
}

#[test]
fn a_price_that_is_not_listed_is_estimated_from_one_that_is() {
    let server = provider();
    let run = Run::start(&server.url(""), json!({"usd": 5}));
    // No such version was made, so it counts as 4.6, which costs the same as 4.5.
    run.ask("/v1/messages", "claude-sonnet-4-9");
    run.ask("/v1/messages", "claude-sonnet-4-5 fast");
    let used = run.end(&ANSWER.replace("0.001", "3"))["usage"].clone();
    assert_eq!(
        (&used["usd"], &used["estimated_usd"]),
        (&Value::Null, &json!(3.15))
    );

    let run = Run::start(&server.url(""), json!({"usd": 5}));
    run.ask("/v1/messages", "claude-sonnet-4-9");
    assert_eq!(
        run.end(&ANSWER.replace("0.001", "0.6"))["usage"]["estimated_usd"],
        0.6
    );
}

#[test]
fn a_stated_price_covers_a_helper_model_but_not_a_dearer_one() {
    let server = provider();
    let run = Run::with(
        "model = 'mine'\nprice = {input = 2, output = 10}",
        &server.url(""),
        json!({"usd": 5}),
    );
    for model in ["mine", "claude-haiku-4-5", "claude-sonnet-4-5"] {
        run.ask("/v1/messages", model);
    }
    assert_eq!(run.end(ANSWER)["usage"]["usd"], 1.05);
}

#[test]
fn of_many_calls_at_once_only_one_goes_past_the_budget() {
    let server = provider();
    let run = Run::start(&server.url(""), json!({"usd": 1}));
    let _calls = [(); 20].map(|()| run.send("/v1/messages", "claude-sonnet-4-5"));
    run.worker.wait();
    let task = run.world.task("a");
    assert_has(&task["attempts"][0]["error"], &["budget"]);
    assert_eq!(
        (server.requests().len(), &task["usage"]["usd"]),
        (3, &json!(1.35))
    );
}

#[test]
fn a_stream_arrives_as_it_is_written_and_one_that_is_cut_short_still_counts() {
    let provider = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = Run::start(
        &format!("http://{}", provider.local_addr().unwrap()),
        json!({"usd": 5}),
    );
    let mut call = run.send("/v1/messages", "claude-sonnet-4-5");
    let (mut stream, mut bytes) = (provider.accept().unwrap().0, [0; 4096]);
    assert!(stream.read(&mut bytes).unwrap() > 0);
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 100_000}}});
    write!(stream, "HTTP/1.1 200 OK\r\n\r\ndata: {start}\n\n").unwrap();
    let mut heard = String::new();
    while !heard.contains("message_start") {
        let read = call.read(&mut bytes).unwrap();
        assert!(read > 0, "{heard}");
        heard += &String::from_utf8_lossy(&bytes[..read]);
    }
    let task = run.end(ANSWER);
    assert_eq!(task["result"], "Done.");
    let used = ["usd", "estimated_tokens", "estimated_usd"].map(|key| &task["usage"][key]);
    assert_eq!(used, [&json!(0.3), &json!(2000), &json!(0.03)]);
}

#[test]
fn an_answer_that_no_model_gave_is_no_result() {
    let server = provider();
    let task = Run::start(&server.url(""), json!({"usd": 5})).end(ANSWER);
    assert_eq!(
        (&task["state"], outcomes(&task).len()),
        (&json!("pending"), 0)
    );
}
