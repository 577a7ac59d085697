//! A role reaches every kind of executor, and an edit reaches the next task.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{assert_once, on_model, push, results, team, work};
use crate::support::script::{Script, refuse, say};
use crate::support::{GATED, World, assert_has};

const GUIDE: &str = "alias: 小导
role: Leads tours
temperature: 0.3
system_prompt: |
  Keep {input} and $(this) as they are.

  Greet everyone.
";
const TOLD: [&str; 2] = [
    "Your role: Leads tours",
    "Keep {input} and $(this) as they are.\n\nGreet everyone.",
];

fn tour() -> World {
    let world = team(&[("guide", GUIDE)]);
    world.add(json!([{"id": "a", "agent": "小导", "input": "Go."}]));
    world
}

#[test]
fn a_model_is_told_the_role_with_tools_or_without() {
    for toml in ["", "tools = 'time'\n[computer]\nkind = 'folder'"] {
        let (world, script) = (tour(), Script::of([say("done")]));
        on_model(&world, &script, toml, &["--drain"]).wait().ok();
        let request = script.last().0;
        let system = request["messages"][0]["content"].as_str().unwrap();
        assert!(system.starts_with("You are guide (小导)"), "{system}");
        assert_has(system, &TOLD);
        assert_eq!(request["temperature"], 0.3);
        assert_eq!(world.task("a")["assigned_to"], "guide");
    }
}

#[test]
fn a_role_is_not_told_of_the_types_that_its_worker_runs_with_commands() {
    let world = team(&[("guide", "role: Leads tours\ncapabilities: [tour]")]);
    world.add(json!([{"id": "a", "type": "tour", "input": "Go."}]));
    let script = Script::of([say("done")]);
    let toml = "[types.send]\nexec = 'cat'";
    on_model(&world, &script, toml, &["--drain"]).wait().ok();
    assert_has(world.file("agents.json"), &["send"]);
    let system = &script.last().0["messages"][0]["content"];
    assert_has(system, &["Your skills: tour."]);
}

#[test]
fn a_coding_agent_and_a_command_are_told_too() {
    let world = tour();
    let events = r#"{"type":"item.completed","item":{"type":"agent_message","text":"ok"}}
{"type":"turn.completed","usage":{"input_tokens":1,"output_tokens":1}}"#;
    let script = format!("#!/bin/sh\ncat > \"$WORLD/prompt\"\necho '{events}'\n");
    let program = world.write("stand-in", script);
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let toml = format!(
        "team = true\npreset = 'codex'\n[cli]\nprogram = {program:?}\npass = 'WORLD'\n[computer]\nkind = 'folder'"
    );
    world.write("worker.toml", toml);
    world.cli("work --config worker.toml --drain").ok();
    assert_has(world.lines("prompt").join("\n"), &TOLD);

    world.add(json!([{"id": "b", "agent": "guide"}, {"id": "c", "agent": "plain"}]));
    let exec = r#"cat "$GITCREW_ROLE_FILE""#;
    world.worker("guide,plain", exec, &["--drain"]).wait().ok();
    assert_eq!(results(&world, &["b", "c"]), [&TOLD.join("\n\n"), ""]);
}

#[test]
fn a_pushed_edit_applies_to_the_next_task_even_one_that_was_claimed_ahead() {
    let world = team(&[("guide", "role: first")]);
    world.push(&[("gitcrew.json", Some(br#"{"pushes_per_minute": 30}"#))]);
    world.add(json!([{"id": "a", "agent": "guide"}, {"id": "b", "agent": "guide"}]));
    let exec = format!("cat \"$GITCREW_ROLE_FILE\"; {GATED}");
    let worker = work(&world, &["--team", "--slots", "1", "--exec", &exec]);
    world.until_started(1);
    assert_eq!(world.states(), ["a assigned", "b assigned"]);
    push(&world, &[("guide", "role: second"), ("new", "role: new")]);
    worker.until_logged("works as guide, new");
    world.write("go", "");
    world.until_state("b", "completed");
    assert_eq!(
        results(&world, &["a", "b"]),
        ["Your role: first\ndone", "Your role: second\ndone"]
    );
}

#[test]
fn a_temperature_that_the_model_refuses_is_dropped_once_and_the_operators_wins() {
    let world = tour();
    world.add(json!([{"id": "b", "agent": "guide", "depends_on": "a"}]));
    let script = Script::new(|asked| match asked.0["temperature"].as_f64() {
        Some(0.3) => refuse(400, "Unsupported value: 'temperature' does not support 0.3"),
        _ => say("done"),
    });
    let log = on_model(&world, &script, "", &["--drain"]).wait().ok();
    assert_once(&log.stderr, "takes no temperature of 0.3");
    world.add(json!([{"id": "c", "agent": "guide"}]));
    let toml = "extra_body = {temperature = 1.0}";
    on_model(&world, &script, toml, &["--drain"]).wait().ok();
    let sent = script.asked().into_iter();
    let sent: Vec<_> = sent.map(|asked| asked.0["temperature"].as_f64()).collect();
    assert_eq!(sent, [Some(0.3), None, None, Some(1.0)]);
    assert_eq!(results(&world, &["a", "b", "c"]), ["done"; 3]);
}
