//! Budgets, prices and the ledger, with real workers and a scripted model.

use serde_json::{Value, json};

use crate::support::script::{self, Gate, Script, call, say};
use crate::support::{Process, World, assert_has, assert_row, outcomes, until};

/// What each reply of [`looping`] costs.
const CALL: u64 = 100;

fn queue(settings: Value, tasks: Value) -> World {
    let world = World::new();
    world.push(&[("gitcrew.json", Some(settings.to_string().as_bytes()))]);
    world.add(tasks);
    world
}

/// A model that never gives a final answer, and never repeats a call.
fn looping(usage: Option<(u64, u64)>) -> Script {
    Script::new(move |asked| script::write("notes.txt", &asked.turn().to_string()).using(usage))
}

fn drain(world: &World, script: &Script, toml: &str) {
    world.agent("w", script, toml, &["--drain"]).wait().ok();
}

fn error(world: &World, id: &str) -> String {
    let task = world.task(id);
    assert_eq!(task["state"], "failed", "{task:#}");
    task["why"].as_str().unwrap().to_owned()
}

#[test]
fn three_workers_and_a_model_that_loops_for_ever_stay_within_one_shared_budget() {
    loop_on_one_budget(3, 3_000, 12);
}

#[test]
#[ignore = "full size"]
fn eight_workers_and_a_model_that_loops_for_ever_stay_within_one_shared_budget() {
    loop_on_one_budget(8, 10_000, 40);
}

fn loop_on_one_budget(workers: u64, day: u64, tasks: usize) {
    let settings =
        json!({"budgets": {"queue_day": {"tokens": day}}, "defaults": {"budget": {"tokens": 450}}});
    let world = queue(
        settings,
        (0..tasks).map(|_| json!({"input": "Go on."})).collect(),
    );
    let script = looping(Some((CALL - 10, 10)));
    let start = |number| world.agent(&format!("w{number}"), &script, "", &["--drain"]);
    for worker in Vec::from_iter((0..workers).map(start)) {
        worker.wait().ok();
    }

    let spent = script.asked().len() as u64 * CALL;
    println!("{spent} tokens of {day}");
    assert!((day..day + workers * CALL).contains(&spent), "{spent}");
    let usage = world.json(&["usage", "--by", "agent"]);
    let tokens = |row: &Value| {
        row["input_tokens"].as_u64().unwrap() + row["output_tokens"].as_u64().unwrap()
    };
    assert_eq!(tokens(&usage["total"]), spent);
    assert!(usage["rows"].as_array().unwrap().len() > 1, "{usage:#}");
    assert_eq!(usage["budgets"][0]["left"]["tokens"], 0);
    assert_has(
        world.out("status"),
        &[
            "Bottleneck: budget",
            &format!("the queue's budget for the day ({day} tokens) is spent"),
        ],
    );
    world.out("verify");
}

#[test]
fn a_looping_model_is_stopped_mid_run_and_goes_on_from_there_once_its_budget_is_raised() {
    let prices = json!({"prices": {"scripted": {"input": 1000, "output": 5000}}});
    let world = queue(
        prices,
        json!([{"id": "a", "input": "Go on.", "budget": {"usd": "$0.40"}}]),
    );
    let script = looping(Some((90, 10)));
    drain(&world, &script, "");
    assert_eq!(script.turns(), [1, 2, 3]);
    assert_has(
        error(&world, "a"),
        &["its budget ($0.40) is spent", "gitcrew edit a"],
    );
    assert_eq!(
        world.task("a")["usage"],
        json!({"input_tokens": 270, "output_tokens": 30, "usd": 0.42, "priced_tokens": 300})
    );

    assert_has(
        world.cli("retry a").ok().stderr,
        &["its budget ($0.40) is spent"],
    );
    assert_has(
        world.out("status"),
        &["a is held: its budget ($0.40) is spent"],
    );
    world.out(r#"edit a --set budget={"usd":0.5}"#);
    drain(&world, &script, "");
    assert_eq!(script.turns(), [1, 2, 3, 4]);
    assert_row(
        &world.out("usage"),
        &["w", "scripted", "2", "360", "40", "$0.56"],
    );
}

#[test]
fn with_no_price_or_usage_reported_every_cap_still_holds() {
    let tasks = json!([
        {"id": "tokens", "input": "Go on.", "budget": {"tokens": 5_000}},
        {"id": "money", "input": "Go on.", "budget": {"usd": 0.15}},
        {"id": "turns", "input": "Go on."},
    ]);
    let world = queue(json!({}), tasks);
    drain(&world, &looping(None), "[limits]\nturns = 12");
    for (id, words) in [
        ("tokens", "(5000 tokens) is spent"),
        ("money", "($0.15) is spent"),
        ("turns", "12 turns"),
    ] {
        assert_has(error(&world, id), &[words]);
        let usage = &world.task(id)["usage"];
        assert!(usage["estimated_tokens"].as_u64() >= Some(5_000), "{usage}");
    }
    assert_has(
        world.out("usage"),
        &["unknown", "calls with no figures, counted as"],
    );
}

#[test]
fn a_model_with_no_tools_is_stopped_between_its_files() {
    let outputs = ["docs/a.md", "docs/b.md", "docs/c.md"];
    let world = queue(
        json!({}),
        json!([{"id": "a", "outputs": outputs, "budget": {"tokens": 150}}]),
    );
    let script = Script::of([say("Text.").using(Some((90, 10)))]);
    drain(&world, &script, "tools = false");
    assert_eq!(script.asked().len(), 2);
    assert_has(error(&world, "a"), &["its budget (150 tokens) is spent"]);
}

#[test]
fn a_killed_workers_charge_stands_and_its_task_is_still_finished() {
    let settings = json!({"budgets": {"queue_day": {"tokens": 50_000}}});
    let world = queue(settings, json!([{"id": "a", "input": "Tell the time."}]));
    let gate = Gate::default();
    let script = Script::of([
        call("get_time", json!({})).using(Some((90, 10))),
        say("Late.").using(Some((90, 10))).after(&gate),
    ]);
    let first = world.agent("first", &script, "", &["--lease", "2s"]);
    world.until_pushed("the first turn is on record", || {
        (world.json(&["usage"])["total"]["input_tokens"] == 90).then_some(())
    });
    assert_has(
        world.out("status"),
        &["100 tokens spent of 50000 tokens, 400 tokens held by running tasks"],
    );
    first.signal(libc::SIGKILL);
    gate.open();
    drain(&world, &script, "");

    assert_eq!(outcomes(&world.task("a")), ["expired", "completed"]);
    assert_has(world.out("report"), &["1 attempt that never reported"]);
    let usage = world.json(&["usage"]);
    assert_eq!(
        (
            &usage["total"]["unreported"],
            &usage["budgets"][0]["spent"]["tokens"]
        ),
        (&json!(1), &json!(600))
    );
    assert_has(
        world.out("usage"),
        &[
            "1 attempt never reported",
            "400 tokens of the spending is assumed",
        ],
    );
}

#[test]
fn what_a_cancelled_attempt_used_is_counted_with_the_call_that_was_cut_short() {
    let world = queue(json!({}), json!([{"id": "a", "input": "Tell the time."}]));
    let gate = Gate::default();
    let script = Script::of([
        call("get_time", json!({})).using(Some((90, 10))),
        say("Late.").after(&gate),
    ]);
    let worker = world.agent("w", &script, "", &["--drain"]);
    script.until_turn(2);
    world.out("cancel a");
    worker.wait().ok();
    gate.open();
    let total = &world.json(&["usage"])["total"];
    for usage in [total, &world.task("a")["usage"]] {
        assert_eq!(
            (&usage["input_tokens"], &usage["unmetered_calls"]),
            (&json!(90), &json!(1)),
            "{usage}"
        );
        assert!(usage["estimated_tokens"].as_u64() > Some(0));
    }
    assert_eq!(total["unreported"], 0);
    world.out("verify");
}

#[test]
fn an_agent_whose_day_is_spent_leaves_the_work_to_others_and_an_idle_one_calls_no_model() {
    let budgets = json!({"agents": {"poor": {"tokens": 100}}});
    let world = queue(
        json!({"budgets": budgets}),
        json!([{"id": "a", "input": "One."}, {"id": "b", "input": "Two."}]),
    );
    let script = Script::of([say("Done.").using(Some((90, 10)))]);
    let poor = world.agent("poor", &script, "", &[]);
    poor.until_logged("poor's budget for the day (100 tokens) is spent");
    assert_eq!(world.states(), ["a completed", "b pending"]);
    assert_has(
        world.task("b")["why"].clone(),
        &["poor's budget for the day"],
    );
    drain(&world, &script, "");
    assert_eq!(
        (
            world.task("b")["assigned_to"].as_str(),
            script.asked().len()
        ),
        (Some("w"), 2)
    );
}

#[test]
fn a_paid_command_is_told_its_budget_and_pays_all_of_it_unless_it_reports() {
    let settings = json!({"budgets": {"queue_day": {"usd": 10}}});
    let world = queue(
        settings,
        json!([{"id": "honest"}, {"id": "silent"}, {"id": "free", "type": "count"}]),
    );
    let toml = r#"
        [types.job]
        paid = true
        exec = '[ $GITCREW_TASK_ID = silent ] || echo "{\"usd\": 0.25}" > $GITCREW_USAGE_FILE; echo $GITCREW_BUDGET_USD'
        [types.count]
        exec = 'echo "$GITCREW_BUDGET_USD"'
    "#;
    world.write("worker.toml", toml);
    Process::start(&mut world.gitcrew(&[
        "work",
        "--agent",
        "w",
        "--config",
        "worker.toml",
        "--drain",
    ]))
    .wait()
    .ok();
    assert_eq!(
        [
            &world.task("honest")["result"],
            &world.task("free")["result"]
        ],
        ["1", ""]
    );
    let total = &world.json(&["usage"])["total"];
    assert_eq!(
        [&total["usd"], &total["estimated_usd"], &total["attempts"]],
        [&json!(0.25), &json!(1.0), &json!(2)]
    );
}

#[test]
fn a_released_task_goes_on_from_turns_that_had_not_been_pushed() {
    let world = queue(json!({}), json!([{"id": "a", "input": "Write."}]));
    let gate = Gate::default();
    let script = Script::of([
        script::write("a.txt", "1"),
        script::write("b.txt", "2"),
        say("Done.").after(&gate),
    ]);
    let worker = world.agent("w", &script, "", &["--drain"]);
    script.until_turn(3);
    world.out("release a");
    until("it is asked again", || {
        (script.turns().len() > 3).then_some(())
    });
    gate.open();
    worker.wait().ok();
    assert_eq!(script.turns(), [1, 2, 3, 3]);
    world.out("verify");
}
