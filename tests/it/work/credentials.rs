//! A remote that wants a password: the user's git settings supply it, and nothing ever prompts.

use serde_json::json;

use crate::support::git_backend::serve_git;
use crate::support::http::{Response, Server};
use crate::support::{World, assert_has};

const PASSWORD: &str = "open-sesame-1234";
/// `crew:open-sesame-1234`
const AUTHORIZATION: &str = "Basic Y3JldzpvcGVuLXNlc2FtZS0xMjM0";

#[test]
fn a_credential_helper_in_the_checkouts_own_config_is_used() {
    let (world, _server) = checkout_of_a_private_remote();
    let helper = format!("!f() {{ echo username=crew; echo password={PASSWORD}; }}; f");
    world.git("desk", &["config", "credential.helper", &helper]);
    drain_from_the_checkout(&world);
}

#[test]
fn an_extra_header_in_the_checkouts_own_config_is_used() {
    let (world, server) = checkout_of_a_private_remote();
    let key = format!("http.{}.extraheader", server.url("/"));
    world.git(
        "desk",
        &["config", &key, &format!("Authorization: {AUTHORIZATION}")],
    );
    drain_from_the_checkout(&world);
}

#[test]
fn with_no_credentials_it_fails_and_says_so_instead_of_prompting() {
    let (mut world, _server) = checkout_of_a_private_remote();
    world.env.push(("GIT_TERMINAL_PROMPT".into(), "1".into()));
    for args in [
        &["list"][..],
        &["work", "--agent=w", "--can=*", "--exec=cat"],
    ] {
        let ran = world.run_in("desk", args).fails(1, "/hub.git");
        assert_has(
            ran.stderr.to_lowercase(),
            &["prompts disabled", "credential"],
        );
    }
}

#[track_caller]
fn drain_from_the_checkout(world: &World) {
    let args = ["work", "--agent=w", "--can=*", "--exec=cat", "--drain"];
    let ran = world.run_in("desk", &args).ok();
    assert_eq!(world.task("a")["result"], "x");
    assert!(!ran.stderr.contains(PASSWORD));
}

fn checkout_of_a_private_remote() -> (World, Server) {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let root = world.path("");
    let server = Server::start(move |request| match request.header("authorization") {
        Some(AUTHORIZATION) => serve_git(&root, request),
        _ => Response::new(401, "WWW-Authenticate: Basic realm=\"hub\"", ""),
    });
    world.git("", &["clone", "--quiet", "hub.git", "desk"]);
    world.git(
        "desk",
        &["remote", "set-url", "origin", &server.url("/hub.git")],
    );
    (world, server)
}
