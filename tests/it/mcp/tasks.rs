//! Adding and reading tasks and files, messages and memory, and the bounds on replies.

use serde_json::{Value, json};

use super::host::Host;
use crate::faults::Rig;
use crate::support::{World, assert_has, column};

#[test]
fn a_task_is_added_done_by_a_worker_awaited_and_found_in_memory() {
    let world = World::new();
    let mut host = Host::greet(&world, &[]);
    let task = json!({"id": "a", "type": "job", "input": "spring tides", "max_retries": 1});
    let added = host.call("add_task", task.clone());
    assert_eq!(added["task"]["state"], "pending");
    assert_has(&added["warnings"], &["job"]);
    host.refused("add_task", task, &["already has that id"]);

    let waiting = host.begin("get_task", json!({"id": "a", "wait_seconds": 50}));
    world.drain("tr a-z A-Z");
    let mut task = host.answer(waiting)["task"].clone();
    assert_eq!(task.as_object_mut().unwrap().remove("cut"), Some(json!([])));
    assert_eq!(task["result"], "SPRING TIDES");
    assert_eq!(task, world.json(&["list"])[0]);

    let hits = host.call("search_memory", json!({"query": "tides", "kind": "result"}));
    assert_eq!(column(&hits["hits"], "snippet"), ["SPRING TIDES"]);

    let agents = host.call("list_agents", json!({}));
    assert_eq!(column(&agents["agents"], "id"), ["w"]);
    let message = |to| json!({"to": to, "text": "Thank you", "priority": "high"});
    assert_eq!(host.call("send_message", message("W"))["wakes"], true);
    host.refused("send_message", message("nobody"), &["there is no agent"]);
    let letter = &world.json(&["inbox", "w"])["waiting"][0];
    assert_has(letter, &[r#""from":"mcp""#, "Thank you", "high"]);
    world.audit();
}

#[test]
fn a_model_reaches_neither_local_files_nor_the_queues_own() {
    let world = World::new();
    let local = world.write("local.txt", "private");
    let mut host = Host::greet(&world, &[]);
    let before = world.commits();
    host.refused("read_file", json!({"path": local}), &["must be relative"]);
    host.refused("read_file", json!({"path": "local.txt"}), &["has no file"]);
    host.refused("read_file", json!({"path": "../local.txt"}), &["leaves"]);
    let flow = world.write("flow.yaml", "steps: [{id: a, prompt: x}]");
    host.refused("run_flow", json!({"name": flow}), &["has no flow"]);
    for (key, value, why) in [
        ("outputs", json!("AGENTS.md"), "under results/ or docs/"),
        ("outputs", json!(["results/../AGENTS.md"]), "leaves"),
        ("state", json!("completed"), "the queue's to set"),
        ("approved_spec", json!("x"), "the queue's to set"),
        ("dependsOn", json!(["b"]), "did you mean `depends_on`"),
        ("input", json!(" "), "asks for nothing"),
        ("type", json!(null), "a `type` or an `agent`"),
    ] {
        let mut task = json!({"type": "job", "input": "x"});
        task[key] = value;
        host.refused("add_task", task, &[why]);
    }
    assert_eq!(world.commits(), before);
}

#[test]
fn long_listings_tasks_and_files_come_in_parts() {
    let long = "行\"\u{1}\n".repeat(20_000);
    let small =
        |n| json!({"id": format!("t{n:03}"), "input": "长".repeat(200), "title": "题".repeat(200)});
    let mut tasks = Vec::from_iter((0..120).map(small));
    tasks.push(json!({"id": "big", "input": long, "notes": long, "inputs": ["docs/long.txt"], "outputs": ["results/x"]}));
    let world = World::with(tasks.into());
    world.push(&[("docs/long.txt", Some(long.as_bytes()))]);
    let mut host = Host::greet(&world, &[]);

    let mut parts = |tool, mut arguments: Value| {
        let mut replies = vec![host.call(tool, arguments.clone())];
        while let Some(next) = replies.last().unwrap()["next_offset"].as_u64() {
            arguments["offset"] = next.into();
            replies.push(host.call(tool, arguments.clone()));
        }
        replies
    };
    let pages = parts("list_tasks", json!({"limit": 100}));
    let ids = pages.iter().flat_map(|page| column(&page["tasks"], "id"));
    assert_eq!(Vec::from_iter(ids), column(&world.json(&["list"]), "id"));
    assert_eq!(pages[0]["total"], 121);
    let texts = parts("read_file", json!({"path": "docs/long.txt"}));
    assert!(column(&texts.into(), "text").concat() == long);

    let claim = host.call("claim_task", json!({"id": "big"}));
    assert_eq!(claim["task"]["cut"], json!(["input", "notes"]));
    assert_eq!(claim["task"]["outputs"], json!(["results/x"]));
    let input = claim["task"]["input"].as_str().unwrap();
    assert!(input.len() > 1000 && long.starts_with(input));
    assert!(claim["files"][0]["next_offset"].as_u64() > Some(1000));
}
