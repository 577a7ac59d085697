//! `hire` and `dismiss`, on a team that is at work.

use serde_json::json;

use super::{company, drain, put, team, who};
use crate::support::script::{Gate, Script, call, say};
use crate::support::{assert_has, outcomes, until};

#[test]
fn a_hire_is_checked_and_then_works_with_no_restart_and_no_more_than_the_default_tools() {
    let world = company(true);
    let script = Script::new(|asked| {
        let (text, mut role) = (
            asked.text(),
            json!({"name": "rustacean", "role": "Writes Rust", "capabilities": ["rust"], "system_prompt": "Use no\n  `unsafe`: #never"}),
        );
        match who(asked).as_str() {
            "hr" if text.contains("is taken; choose") => {}
            "hr" if text.contains("doesn't fit the schema") => role["name"] = "CFO".into(),
            "hr" => role["can_hire"] = true.into(),
            _ if asked.turn() == 1 => return call("run_command", json!({"command": "echo $HOME"})),
            _ => return say(&asked.result()),
        }
        say(&role.to_string())
    });
    let _worker = team(&world, "one", &script, &[]);
    let hired = world.json(&["hire", "Someone for Rust", "--poll", "100ms"]);
    assert_eq!(hired["name"], "rustacean");
    assert_eq!(script.asked().len(), 3);
    world.out("check");
    world.add(json!([{"id": "a", "type": "rust", "input": "Port it."}]));
    let done = world.until_state("a", "completed");
    assert_has(&done["result"], &["rustacean"]);
    assert_has(script.last().text(), &["Use no\n  `unsafe`: #never"]);
    let tools = script.last().tools();
    for (tool, has_it) in [
        ("talk", true),
        ("write_file", true),
        ("hire", false),
        ("ask_person", false),
        ("search_memory", false),
    ] {
        assert_eq!(tools.contains(&tool.to_owned()), has_it, "{tool}");
    }

    put(&world, "gitcrew.json", r#"{"max_agents": 4}"#);
    world.cli("hire architect").fails(1, "max_agents");
    world.cli("hire anyone").fails(1, "max_agents");
}

#[test]
fn hr_lists_who_is_hired_and_can_put_a_ready_role_to_work() {
    let world = company(true);
    let script = Script::of([
        call("activate_role", json!({"name": "architect"})),
        call("list_hires", json!({})).and("list_colleagues", json!({})),
        say("done"),
    ]);
    world
        .cli("hire architekt")
        .fails(2, "did you mean the role architect");
    world.out("send hr architect");
    drain(&world, &script);
    let results = script.last().results();
    assert_has(&results[1], &["hired by hr", "cfo", "not active"]);
    assert_has(&results[2], &["architect", "on duty"]);
    assert_has(
        world.file("agents/architect.yaml"),
        &["active: true", "system_prompt: |"],
    );
}

#[test]
fn a_dismissed_agent_loses_its_task_to_a_colleague_with_no_attempt_spent() {
    let (world, never) = (company(true), Gate::default());
    let held = never.clone();
    let script = Script::new(move |asked| match who(asked).as_str() {
        "coo" => say("late").after(&held),
        _ => say("taken over"),
    });
    let tasks = json!([
        {"id": "a", "type": "planning", "input": "Plan."},
        {"id": "b", "agent": "coo", "input": "Later.", "depends_on": "a"},
    ]);
    world.add(tasks);
    let _worker = team(&world, "one", &script, &[]);
    script.until_turn(1);
    let dismissed = world.json(&["dismiss", "coo"]);
    assert_eq!(
        dismissed,
        json!({"name": "coo", "released": ["a"], "held": ["b"]})
    );
    put(&world, "agents/deputy.yaml", "capabilities: [planning]");
    let done = world.until_state("a", "completed");
    assert_eq!(done["result"], "taken over");
    assert_eq!(outcomes(&done), ["completed"]);
    assert_has(&world.task("b")["why"], &["gitcrew hire coo"]);
    world.out("edit b --agent deputy");
    world.until_state("b", "completed");
    never.open();
    world.out("verify");
}

#[test]
fn two_hires_that_choose_one_name_at_once_both_land() {
    let (world, gate) = (company(true), Gate::default());
    let held = gate.clone();
    let script = Script::new(move |asked| {
        let name = if asked.text().contains("is taken") {
            "second"
        } else {
            "first"
        };
        let role = json!({"name": name, "role": "Writes Rust", "capabilities": ["rust"], "system_prompt": "Write."});
        say(&role.to_string()).after(&held)
    });
    world.out("hire Rust --no-wait");
    world.out("hire gRPC --no-wait");
    let worker = team(&world, "one", &script, &["--drain"]);
    until("both are asked", || {
        (script.asked().len() == 2).then_some(())
    });
    gate.open();
    worker.wait().ok();
    assert_has(
        world.files().join(" "),
        &["agents/first.yaml", "agents/second.yaml"],
    );
}

#[test]
fn a_hire_that_times_out_says_what_it_waits_for() {
    let ran = company(false).cli("hire Rust --timeout 100ms --json-errors");
    assert_has(
        ran.fails(1, r#""kind":"timeout""#)
            .stderr
            .lines()
            .last()
            .unwrap(),
        &["off duty"],
    );
}
