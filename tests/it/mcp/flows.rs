//! Workflows through the server.

use serde_json::{Value, json};

use super::host::Host;
use crate::faults::Rig;
use crate::support::{World, column};

fn ready(run: &Value) -> Vec<String> {
    let steps = run["steps"].as_array().unwrap().iter();
    let ready = steps.filter(|step| step["ready"] == true).cloned();
    column(&ready.collect(), "step")
}

#[test]
fn a_flow_that_the_host_defines_is_stepped_through_retried_and_learnt() {
    let world = World::new();
    let mut host = Host::greet(&world, &[]);
    let step = |id| json!({"id": id, "name": "步骤", "prompt": format!("Do {id}")});
    let definition = json!({
        "name": "report",
        "steps": [step("topic"), step("a"), step("b")],
        "edges": [["topic", "a"], ["topic", "b"]],
    });
    let new = json!({"definition": definition, "id": "r", "draft": true});
    assert_eq!(host.call("run_flow", new.clone())["run"]["state"], "draft");
    host.refused("run_flow", new, &["already has it"]);
    let steer = |action| json!({"id": "r", "action": action});
    assert_eq!(ready(&host.call("steer_run", steer("start"))), ["topic"]);

    let answer = json!({"token": host.claim("r.topic"), "result": "tides"});
    host.call("complete_task", answer);
    assert_eq!(ready(&host.call("get_run", json!({"id": "r"}))), ["a", "b"]);
    let failure = json!({"token": host.claim("r.a"), "error": "none", "retry": false});
    host.call("fail_task", failure);
    world.drain("cat");
    let failed = host.call("list_runs", json!({"state": ["failed"]}));
    assert_eq!(column(&failed["runs"], "id"), ["r"]);

    assert_eq!(ready(&host.call("steer_run", steer("retry"))), ["a"]);
    let waiting = host.begin("get_run", json!({"id": "r", "wait_seconds": 50}));
    world.drain("cat");
    let run = host.answer(waiting);
    assert_eq!(run["run"]["state"], "completed");
    assert_eq!(column(&run["steps"], "result"), ["tides", "Do a", "Do b"]);
    host.refused("steer_run", steer("cancel"), &["completed"]);

    let learnt = host.call("list_flows", json!({}))["flows"][0].clone();
    assert_eq!(learnt["learnt"], true);
    assert_eq!(learnt["steps"].as_array().unwrap().len(), 3);
    world.audit();
}

#[test]
fn a_named_flow_takes_parameters_and_can_be_cancelled() {
    let world = World::new();
    let post = "parameters: [words]\nsteps: [{id: write, prompt: 'In {{ words }} words'}]\n";
    world.push(&[
        ("flows/post.yaml", Some(post.as_bytes())),
        ("flows/broken.yaml", Some(b"steps: 3")),
    ]);
    let mut host = Host::greet(&world, &[]);
    let flows = host.call("list_flows", json!({}))["flows"].clone();
    assert_eq!(column(&flows, "name"), ["broken", "post"]);
    assert!(flows[0]["error"].is_string() && flows[1]["parameters"]["words"].is_object());

    host.refused("run_flow", json!({"name": "post"}), &["words"]);
    let new = json!({"name": "post", "parameters": {"words": 40}});
    let run = host.call("run_flow", new);
    assert_eq!(run["steps"][0]["input"], "In 40 words");
    let cancel = json!({"id": run["run"]["id"], "action": "cancel"});
    assert_eq!(host.call("steer_run", cancel)["run"]["state"], "cancelled");
    world.audit();
}

#[test]
fn a_definition_is_checked_and_writes_only_results_and_docs() {
    let world = World::new();
    let mut host = Host::greet(&world, &[]);
    let flow = |step: &str| json!({"definition": format!("steps:\n- {{id: a, prompt: x}}\n- {{id: b, {step}}}")});
    let open = "under results/ or docs/";
    for (step, why) in [
        ("prompt: x, depends_on: b", "`definition`"),
        ("prompt: x, outputs: AGENTS.md", open),
        (
            "prompt: '{{ item }}', each: a, outputs: '{{ item }}.md'",
            open,
        ),
    ] {
        host.refused("run_flow", flow(step), &[why]);
    }
    host.refused("run_flow", json!({}), &["give either"]);
    let fan = flow("prompt: '{{ item }}', each: a, outputs: 'results/{{ item }}.md'");
    assert_eq!(ready(&host.call("run_flow", fan)), ["a"]);
}

#[test]
fn a_refusal_names_the_tools_arguments_and_not_the_command_lines() {
    let world = World::new();
    let mut host = Host::greet(&world, &[]);
    host.refused(
        "run_flow",
        json!({"name": "nope"}),
        &["or give a `definition`"],
    );
    let definition =
        "parameters: {s: {description: A subject}}\nsteps: [{id: a, prompt: '{{ s }}'}]";
    host.refused(
        "run_flow",
        json!({"definition": definition}),
        &["give each in `parameters`"],
    );
}
