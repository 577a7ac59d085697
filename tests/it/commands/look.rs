//! `gitcrew list`, `show`, `graph` and `agents`

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::support::{GATED, World, assert_has, assert_row, column};

/// `routes` is completed, `deal` is ready, and `charter` waits for it.
fn under_way() -> World {
    let world = World::with(json!([
        {"id": "routes", "type": "search", "title": "Find routes", "outputs": "docs/r.md"},
        {"id": "deal", "type": "write", "input": "Deal", "depends_on": "routes", "group": "g"},
        {"id": "charter", "type": "write", "input": "Found it", "depends_on": "deal", "group": "g"},
    ]));
    let exec = "--exec=echo Mars > docs/r.md; echo three routes";
    world
        .run(&["work", "--agent=step", "--can=search", "--drain", exec])
        .ok();
    world
}

#[test]
fn list_shows_tasks_in_the_order_of_their_dependencies_and_filters_them() {
    let world = under_way();
    let table = world.out("list");
    assert_row(
        &table,
        &["routes", "completed", "search", "step", "Find routes"],
    );
    assert_row(&table, &["deal", "ready", "write"]);
    assert_row(&table, &["charter", "blocked", "waits for deal (pending)"]);

    let tasks = world.json(&["list"]);
    assert_eq!(
        column(&tasks, "file"),
        ["tasks/routes.json", "tasks/deal.json", "tasks/charter.json"]
    );
    assert_eq!(
        (&tasks[1]["ready"], &tasks[2]["ready"]),
        (&json!(true), &json!(false))
    );
    let ids = |filter| column(&world.json(&["list", filter]), "id");
    assert_eq!(ids("--group=g"), ["deal", "charter"]);
    assert_eq!(ids("--state=completed,failed"), ["routes"]);
    assert!(ids("--state=failed").is_empty());
}

#[test]
fn show_prints_a_task_its_result_or_one_of_its_files() {
    let world = under_way();
    let shown = world.out("show routes");
    assert_row(&shown, &["state", "completed"]);
    assert_has(&shown, &["1. step completed", "Result:\n  three routes"]);
    assert_eq!(world.out("show tasks/routes.json"), shown);
    assert_eq!(world.out("show routes --result"), "three routes\n");
    assert_eq!(world.out("show routes --output docs/r.md"), "Mars\n");
    assert_row(
        &world.out("show charter"),
        &["why", "waits for deal (pending)"],
    );
    world.cli("show deal --result").fails(1, "has no result");
    world
        .cli("show deal --output docs/d.md")
        .fails(1, "no file docs/d.md");
}

#[test]
fn graph_draws_text_mermaid_and_json() {
    let world = under_way();
    assert_row(&world.out("graph"), &["3", "charter", "blocked", "<- deal"]);
    assert_has(
        world.out("graph --mermaid"),
        &[
            "flowchart LR",
            "t0[\"routes<br>completed\"]",
            "t0 --> t1",
            "t1 --> t2",
        ],
    );
    assert_has(world.out("graph --mermaid --group g"), &["([\"routes\"])"]);
    let graph = world.json(&["graph"]);
    assert_eq!(column(&graph["nodes"], "id"), ["routes", "deal", "charter"]);
    assert_eq!(
        graph["edges"],
        json!([{"from": "routes", "to": "deal"}, {"from": "deal", "to": "charter"}])
    );
}

#[test]
fn agents_shows_who_can_do_what_and_who_holds_what() {
    let world = under_way();
    let _worker = world.worker("kimi", GATED, &[]);
    world.until_started(1);
    let table = world.out("agents");
    assert_row(&table, &["step", "search", "idle"]);
    assert_row(&table, &["kimi", "*", "busy", "deal"]);
    let agents = world.json(&["agents"]);
    assert_eq!(agents[0]["capabilities"], json!(["search"]));
    assert_eq!(
        (&agents[0]["tasks"], &agents[1]["tasks"]),
        (&json!([]), &json!(["deal"]))
    );
}

#[test]
fn an_empty_queue_is_an_empty_array_or_a_note() {
    let world = World::new();
    for (command, note) in [("list", "No tasks"), ("agents", "No agent")] {
        assert_eq!(world.json(&[command]), json!([]));
        assert_eq!(world.cli(command).fails(0, note).stdout, "");
    }
}

#[test]
fn tables_align_with_chinese_text() {
    let world = World::with(json!([
        {"id": "火星城市选址", "title": "为新城市寻找三个候选地点".repeat(4), "type": "搜索"},
        {"id": "plain", "title": "Latin", "type": "search"},
    ]));
    world.drain("cat");
    world.out("work --agent 扣子 --can 搜索 --exec cat --drain");
    for (command, heading, cell) in [
        ("list", "STATE", "completed"),
        ("graph", "STATE", "completed"),
        ("agents", "STATUS", "idle"),
        ("status", "OUTPUT", "- "),
    ] {
        assert_aligned(&world.out(command), heading, cell);
    }
    world.out("reset --all");
    assert_aligned(&world.out("list"), "WHY", "no worker");
}

/// Asserts that both rows have `cell` directly under `heading`.
#[track_caller]
fn assert_aligned(table: &str, heading: &str, cell: &str) {
    let mut lines = table.lines().skip_while(|line| !line.contains(heading));
    let start = |line: &str, text| line.split_once(text).map(|(before, _)| before.width());
    let expected = start(lines.next().unwrap(), heading);
    let found: Vec<_> = lines.map(|line| start(line, cell)).collect();
    assert_eq!(found, [expected; 2], "{table}");
}

#[test]
fn the_state_filter_takes_the_words_that_list_shows() {
    let world = World::with(
        json!([{"id": "a"}, {"id": "b", "depends_on": "a"}, {"id": "c", "inputs": "docs/absent.md"}]),
    );
    for (state, ids) in [
        ("ready", &["a"][..]),
        ("blocked", &["b"]),
        ("held", &["c"]),
        ("pending", &["a", "c", "b"]),
    ] {
        assert_eq!(column(&world.json(&["list", "--state", state]), "id"), ids);
    }
}
