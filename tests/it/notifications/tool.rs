//! The `notify` tool: who gets it, and how much it can send.

use serde_json::json;

use super::{Hook, notifying};
use crate::support::script::{Script, call, say};
use crate::support::{World, assert_has};

#[test]
fn it_comes_with_the_capability_or_by_name_and_only_where_a_target_takes_messages() {
    let (hook, world) = (Hook::new(), World::new());
    let table = hook.table("t", "");
    let is_offered = |agent: &str, kind: &str, toml: &str, flags: &[&str]| {
        world.add(json!([{"type": kind, "input": "x"}]));
        let script = Script::of([say("done")]);
        let flags = [flags, &["--drain"]].concat();
        world.agent(agent, &script, toml, &flags).wait().ok();
        script.last().tools().contains(&"notify".to_owned())
    };
    assert!(!is_offered("a", "job", &table, &[]));
    assert!(is_offered("a", "notify", &table, &[]));
    assert!(is_offered("b", "job", &table, &["--can", "notify"]));
    assert!(is_offered(
        "a",
        "job",
        &format!("tools = 'notify'\n{table}"),
        &[]
    ));
    assert!(!is_offered(
        "a",
        "notify",
        &format!("tools = 'time'\n{table}"),
        &[]
    ));
    assert!(!is_offered(
        "a",
        "notify",
        &hook.table("t", "on = 'failed'"),
        &[]
    ));

    let unheard = world.agent("a", &Script::of([say("x")]), "tools = 'notify'", &[]);
    unheard
        .wait()
        .fails(2, "needs a target that takes `message`");
}

#[test]
fn a_task_sends_five_short_messages_with_no_keys_however_often_it_resumes() {
    let hook = Hook::new();
    let mut world = notifying(&hook.url());
    world.env.push(("MY_KEY".into(), "sk-0123456789".into()));
    world.add(json!([{"id": "a", "type": "notify", "input": "x"}]));
    let text = |text: &str| json!({"text": text});
    let long = "长".repeat(333);
    let script = Script::of([
        call("notify", text("sk-0123456789 @all\nFailed: b"))
            .and("notify", text(" "))
            .and("notify", text(&"x".repeat(1_001))),
        call("ask_person", json!({"question": "More?"})),
        (0..5).fold(say(""), |reply, _| reply.and("notify", text(&long))),
        say("done"),
    ]);
    world.agent("w", &script, "", &["--drain"]).wait().ok();
    world.out("answer a yes");
    world.agent("w", &script, "", &["--drain"]).wait().ok();

    let results = script.last().results();
    assert_has(&results[0], &["queued"]);
    assert_has(&results[1], &["from 1 to 1000 bytes"]);
    assert_has(&results[2], &["from 1 to 1000 bytes"]);
    assert_has(&results[8], &["limit of 5"]);
    assert_eq!(
        hook.heard(),
        [["message a"; 5].as_slice(), &["waiting a"]].concat()
    );
    let chat = Vec::from_iter(hook.bodies().iter().map(|body| body["text"].to_string())).join("");
    assert_has(&chat, &[r"From w, on a: [redacted] ＠all\n  Failed: b"]);
    assert_eq!(
        chat.matches(&long).count(),
        4,
        "none is cut or reduced to a count"
    );
}
