//! An agent that reads the web, through the binary.

use serde_json::json;

use crate::support::http::{Response, Server};
use crate::support::script::{Script, call, say};
use crate::support::{World, assert_has};

#[test]
fn an_agent_reads_only_from_the_hosts_that_its_operator_allows() {
    let page = |_: &_| Response::new(200, "Content-Type: text/html", "<h1>Open at nine</h1>");
    let (allowed, other) = (Server::start(page), Server::start(page));
    let world = World::with(json!([{"id": "a", "input": "Look it up."}]));
    let read = |server: &Server| call("read_web_page", json!({"url": server.url("/hours")}));
    let script = Script::of([read(&allowed), read(&other), say("done")]);
    let toml = format!("web_hosts = [{:?}]", allowed.url("/"));
    world.agent("w", &script, &toml, &["--drain"]).wait().ok();

    let results = script.last().results();
    assert_has(&results[0], &["# Open at nine"]);
    assert_has(&results[1], &["is not allowed"]);
    let [request] = allowed.requests().try_into().unwrap();
    assert_eq!((&*request.method, &*request.target), ("GET", "/hours"));
    assert!(other.requests().is_empty());
}
