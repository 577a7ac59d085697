//! The command line, HTTP and MCP do the same thing, because `ops` does it for all of them.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::mcp::host::Host;
use crate::support::{World, assert_has};
use crate::web::client::Board;

#[derive(Clone, Copy)]
enum Verdict {
    Added,
    /// Refused with an error that contains this text.
    Refused(&'static str),
    /// A person may add the task. A model is refused with an error that contains this text.
    OnlyForPeople(&'static str),
}

fn tasks() -> Vec<(Value, Verdict)> {
    use Verdict::{Added, OnlyForPeople, Refused};
    let with = |more: Value| {
        let mut task = json!({"type": "job", "input": "x"});
        task.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        task
    };
    vec![
        (with(json!({})), Added),
        (json!({"agent": "ann", "input": "x"}), Added),
        (json!({"type": "job", "title": "Only a title"}), Added),
        (
            json!({"type": "job", "prompt": "Another tool's word"}),
            Added,
        ),
        (json!({"type": "job", "inputs": ["docs/a.md"]}), Added),
        (json!({"type": "job", "input": {"any": ["JSON"]}}), Added),
        (
            with(json!({"priority": "6", "depends_on": "later", "own": 1})),
            Added,
        ),
        (
            with(json!({"outputs": "results/a.md", "approval": "before"})),
            Added,
        ),
        (json!({"input": "x"}), Refused("a `type` or an `agent`")),
        (
            json!({"type": " ", "input": "x"}),
            Refused("a `type` or an `agent`"),
        ),
        (json!({"type": "job"}), Refused("asks for nothing")),
        (
            json!({"type": "job", "input": null}),
            Refused("asks for nothing"),
        ),
        (
            json!({"type": "job", "id": "a", "imput": "x"}),
            Refused("asks for nothing"),
        ),
        (
            json!({"type": "job", "input": " "}),
            Refused("asks for nothing"),
        ),
        (
            json!({"type": "job", "title": "", "inputs": []}),
            Refused("asks for nothing"),
        ),
        (with(json!({"id": "taken"})), Refused("already has that id")),
        (
            with(json!({"id": "loop", "depends_on": ["loop"]})),
            Refused("loop"),
        ),
        (with(json!({"priority": "soon"})), Refused("`priority` is")),
        (
            with(json!({"max_retries": -1})),
            Refused("`max_retries` is"),
        ),
        (
            with(json!({"not_before": "tomorrow"})),
            Refused("`not_before` is"),
        ),
        (
            with(json!({"dependsOn": ["a"]})),
            Refused("did you mean `depends_on`"),
        ),
        (
            with(json!({"schema": {"type": "nonsense"}})),
            Refused("`schema` is"),
        ),
        (
            with(json!({"outputs": ["../up.md"]})),
            Refused("leaves the queue's tree"),
        ),
        (
            with(json!({"outputs": ["notes/a.md"]})),
            OnlyForPeople("under results/ or docs/"),
        ),
        (
            with(json!({"state": "completed"})),
            OnlyForPeople("the queue's to set"),
        ),
        (
            with(json!({"result": "forged"})),
            OnlyForPeople("the queue's to set"),
        ),
    ]
}

#[test]
fn every_way_to_add_a_task_gives_the_same_verdict() {
    let world = World::with(json!([{"id": "taken"}]));
    let (board, mut host) = (Board::start(&world, &[]), Host::greet(&world, &[]));
    for (task, verdict) in tasks() {
        // `add` needs a title argument, and a blank title counts as none.
        let title = task["title"].as_str().unwrap_or_default();
        let mut flags = vec!["add".to_owned(), title.to_owned()];
        for (key, value) in task.as_object().unwrap() {
            flags.push(format!("--set={key}={value}"));
        }
        let by_flags = world.run(&Vec::from_iter(flags.iter().map(String::as_str)));
        let by_file = world.pipe(&task.to_string(), &["add", "--file", "-"]);
        let by_http = board.post("/tasks", task.clone());
        for ran in [by_flags, by_file] {
            match verdict {
                Verdict::Refused(words) => {
                    assert_ne!(ran.code, Some(0), "{task}");
                    assert_has(ran.stderr, &[words]);
                }
                _ => assert_eq!(ran.code, Some(0), "{task}: {}", ran.stderr),
            }
        }
        match verdict {
            Verdict::Refused(words) if task["id"] == "taken" => by_http.refuses(409, words),
            Verdict::Refused(words) => by_http.refuses(400, words),
            _ => drop(by_http.json(201)),
        }
        match verdict {
            Verdict::Added => drop(host.call("add_task", task)),
            Verdict::Refused(words) | Verdict::OnlyForPeople(words) => {
                host.refused("add_task", task, &[words])
            }
        }
    }
    let added = tasks().into_iter().map(|(_, verdict)| match verdict {
        Verdict::Added => 4,
        Verdict::OnlyForPeople(_) => 3,
        Verdict::Refused(_) => 0,
    });
    assert_eq!(world.states().len(), 1 + added.sum::<usize>());
}

/// The result changes while the server is pushing, after it has fetched and found the version current.
#[test]
fn an_approval_that_loses_a_race_does_not_land_on_a_result_that_nobody_read() {
    let world = World::with(json!([{"id": "a", "approval": true}]));
    world.drain("echo read");
    let tip = || {
        world
            .git("hub.git", &["rev-parse", "HEAD"])
            .trim()
            .to_owned()
    };
    let before = tip();
    let unread = world.file("tasks/a.json").replace("\"read\"", "\"unread\"");
    world.push(&[("tasks/a.json", Some(unread.as_bytes()))]);
    let rival = tip();
    world.git("hub.git", &["update-ref", "HEAD", &before]);

    let board = Board::start(&world, &[]);
    let seen = board.until_state("a", "waiting");
    assert_eq!(seen.json(200)["result"], "read");
    let hook = world.write(
        "hub.git/hooks/pre-receive",
        format!("#!/bin/sh\nrm \"$0\"\nunset GIT_QUARANTINE_PATH\ngit update-ref HEAD {rival}\n"),
    );
    std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();

    let version = format!("If-Match: {}", seen.header("etag"));
    board
        .ask("POST /tasks/a/approve", &[&version], "")
        .refuses(412, "has changed");
    assert!(!hook.exists(), "no push was tried, so no race was lost");
    assert_eq!(tip(), rival);
    let task = world.task("a");
    assert_eq!(
        (&task["state"], &task["result"]),
        (&json!("waiting"), &json!("unread"))
    );
}

#[test]
fn every_way_to_add_a_task_warns_of_a_misspelt_field() {
    let world = World::new();
    let (board, mut host) = (Board::start(&world, &[]), Host::greet(&world, &[]));
    let task = json!({"type": "job", "input": "x", "output": "results/a.md"});
    for said in [
        world
            .cli("add --input x --type job --set output=results/a.md")
            .ok()
            .stderr,
        board.post("/tasks", task.clone()).json(201)["warnings"].to_string(),
        host.call("add_task", task)["warnings"].to_string(),
    ] {
        assert_has(said, &["did you mean `outputs`?"]);
    }
}
