//! Batches, flows, pauses, budgets and the report.

use serde_json::json;

use super::{Board, act};
use crate::support::{World, assert_has, column, project};

const PAYS: &str = r#"echo '{"usd": 0.25, "input_tokens": 10}' > "$GITCREW_USAGE_FILE""#;

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_table_is_uploaded_previewed_steered_by_its_rows_and_downloaded() {
    let world = World::new();
    world.write(
        "reviews.csv",
        "\u{feff}id;评论\r\n007;很好喝\r\n2;bad one\r\n3;bad two\r\n4;skip\r\n",
    );
    world.push(&[(
        "gitcrew.json",
        Some(br#"{"paused": true, "defaults": {"max_retries": 0}}"#),
    )]);
    let exec = r#"if grep -q bad && [ ! -e "$WORLD/mended" ]; then echo no such tea >&2; exit 1; fi; echo '{"mood": "=fine"}'"#;
    let _worker = world.worker("w", exec, &[]);
    act(&world, &Board::start(&world, &[]), "running/table");

    let rows = world.json(&["export", "--group", "reviews"]);
    assert_eq!(
        column(&rows, "state"),
        ["completed", "completed", "completed", "cancelled"]
    );
    assert_eq!(column(&rows, "id")[0], "007");
    let read_back = world.run(&[
        "add",
        "--each",
        "downloaded.xlsx",
        "--input",
        "{{ id }} {{ 评论 }}",
        "--dry-run",
    ]);
    assert_has(read_back.ok().stdout, &["007 很好喝"]);
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_folder_of_documents_is_uploaded_and_asked_about_twice() {
    let world = World::new();
    for name in ["cleaning.pdf", "hosting.docx"] {
        let bytes = std::fs::read(project(&format!("examples/contracts/files/{name}"))).unwrap();
        world.write(&format!("contracts/{name}"), bytes);
    }
    world.write("contracts/.DS_Store", [0, 1, 2]);
    act(&world, &Board::start(&world, &[]), "running/documents");
    let again = world.json(&[
        "add",
        "--each",
        "contracts",
        "--group",
        "terms",
        "--input",
        "When does it end?",
    ]);
    assert_eq!((&again["added"], &again["present"]), (&json!(0), &json!(2)));
    assert_eq!(world.states().len(), 4);
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_flow_is_started_twice_paused_and_resumed_and_the_report_tells_of_it() {
    let world = World::new();
    let flow = "parameters: {subject: {description: What about}, words: 50}
steps:
  - {id: draft, type: job, prompt: 'Write {{ words }} words on {{ subject }}'}
  - {id: polish, type: job, depends_on: draft, prompt: Polish it}";
    world.push(&[("flows/essay.yaml", Some(flow.as_bytes()))]);
    let _worker = world.worker("w", &format!("{PAYS}; cat"), &[]);
    act(&world, &Board::start(&world, &[]), "running/flows");
    assert_eq!(
        column(&world.json(&["flow", "list"]), "state"),
        ["completed", "completed"]
    );
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn the_form_makes_a_task_on_code_after_a_picked_one_and_never_twice() {
    let world = World::with(json!([{"id": "a1", "title": "Make a plan"}]));
    act(&world, &Board::start(&world, &[]), "running/form");
    let tasks = world.json(&["list"]);
    let mut titles = column(&tasks, "title");
    titles.sort();
    assert_eq!(titles, ["Fix the login", "Make a plan", "Second"]);
    let fix = tasks
        .as_array()
        .unwrap()
        .iter()
        .find(|task| task["type"] == "code")
        .unwrap();
    assert_eq!(
        json!([fix["code"], fix["check"], fix["depends_on"]]),
        json!([{"merge": "night/a"}, "tests", ["a1"]])
    );
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn spending_tells_cost_from_assumption_and_says_what_waits_and_what_is_unreadable() {
    let budget = json!({"usd": 0.75});
    let world = World::with(
        json!([{"id": "paid", "budget": budget}, {"id": "mute", "budget": budget, "depends_on": "paid"}]),
    );
    world.out("budget --day 1");
    world.drain(&format!(
        "if [ $GITCREW_TASK_ID = paid ]; then {PAYS}; fi; cat"
    ));
    world.add(json!([{"id": "next", "budget": budget}]));
    act(&world, &Board::start(&world, &[]), "running/money");
    world.push(&[("gitcrew.json", Some(b"{\"budgets\": "))]);
    act(&world, &Board::start(&world, &[]), "running/unreadable");
}
