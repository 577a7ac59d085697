//! The commands on the manual's page, with real Python in the real sandbox.

use serde_json::json;

use super::{REFERENCE, model};
use crate::manual::{run, sh, swap, use_model};
use crate::support::http::{Response, Server};
use crate::support::{World, assert_has};

#[test]
#[ignore = "needs bubblewrap and python3"]
fn the_manuals_agent_is_built_and_put_to_work() {
    let (mut world, script) = (World::new(), model(&[REFERENCE]));
    use_model(&mut world, &script.url());
    let build = sh("docs/architect.md#building-an-agent-from-an-idea");
    run(&world, &swap(&build, "--out .", "--out . --yes"));
    assert_eq!(world.lines("Tea_namer.py").join("\n"), REFERENCE.trim_end());

    let reply =
        json!({"choices": [{"message": {"content": "Ann: the draft"}, "finish_reason": "stop"}]});
    let server = Server::start(move |_| {
        Response::new(200, "Content-Type: application/json", reply.to_string())
    });
    world.add(json!([{"id": "a", "type": "action_items", "input": "Notes"}]));
    let work = sh("docs/architect.md#what-is-delivered");
    let work = swap(&work, "http://localhost:8080/v1", &server.url("/v1"));
    let work = swap(&work, "Action_Items.py", "Tea_namer.py");
    assert_has(
        run(&world, &swap(&work, "--exec", "--drain --exec")),
        &["Ann: the draft"],
    );
    assert_eq!(world.task("a")["result"], "Ann: the draft");
}
