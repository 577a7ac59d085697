//! `GET /metrics`, and what Prometheus's own parser makes of it.

use serde_json::json;

use super::client::Board;
use crate::support::{Process, World, assert_has, until};

/// The metrics of a queue on which one task has run while the server watched.
fn metrics() -> (World, String) {
    let ago =
        |minutes| (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes)).to_string();
    let world = World::with(
        json!([{"id": "run", "input": "x"}, {"id": "next", "type": "later", "input": "x", "depends_on": "run"}]),
    );
    let odd = json!({"type": "a\"b\\c", "input": "x", "created_at": ago(60)}).to_string();
    let stuck = json!({"type": "later", "input": "x", "depends_on": "odd", "created_at": ago(90)})
        .to_string();
    world.push(&[
        ("tasks/odd.json", Some(odd.as_bytes())),
        ("tasks/stuck.json", Some(stuck.as_bytes())),
    ]);
    let board = Board::start(&world, &[]);
    board
        .send("GET /metrics", &["Host: localhost"], "")
        .refuses(401, "token");
    let before = world.commits();
    world.out("work --agent w --can job --exec cat --drain");
    let pushes = format!("\ngitcrew_pushes_total {}\n", world.commits() - before);
    let text = until("the server has seen the work", || {
        Some(board.get("/metrics").body).filter(|text| text.contains(&pushes))
    });
    drop(board);
    (world, text)
}

#[test]
fn they_count_tasks_attempts_pushes_and_money() {
    let text = metrics().1;
    assert_has(
        &text,
        &[
            "gitcrew_tasks{phase=\"ready\",type=\"later\"} 1\n",
            "gitcrew_tasks{phase=\"blocked\",type=\"later\"} 1\n",
            "gitcrew_tasks{phase=\"ready\",type=\"job\"} 0\n",
            r#"gitcrew_oldest_ready_task_age_seconds{type="a\"b\\c"} 3"#,
            "gitcrew_finished_tasks{state=\"completed\"} 1\n",
            "gitcrew_attempt_events_total{event=\"claimed\"} 1\n",
            "gitcrew_attempt_events_total{event=\"completed\"} 1\n",
            "gitcrew_lost_races_total 0\n",
            "gitcrew_budget_dollars{agent=\"\",part=\"left\"} 25\n",
            "gitcrew_remote_up 1\n",
        ],
    );
    // The blocked task is older, but only a ready one counts.
    let age = text.lines().find_map(|line| {
        line.strip_prefix("gitcrew_oldest_ready_task_age_seconds{type=\"later\"} ")
    });
    assert!(age.unwrap().parse::<f64>().unwrap() < 3600.0, "{text}");
}

#[test]
fn a_task_is_not_counted_as_waiting_from_before_it_was_seen_to_be_ready() {
    let world = World::with(json!([]));
    let board = Board::start(&world, &[]);
    let age = |kind: &str| {
        let name = format!("gitcrew_oldest_ready_task_age_seconds{{type=\"{kind}\"}} ");
        let text = board.get("/metrics").body;
        text.lines()
            .find_map(|line| line.strip_prefix(&name)?.parse::<f64>().ok())
    };
    assert_eq!(age("old"), None);
    world.push(&[
        (
            "tasks/old.json",
            Some(br#"{"type": "old", "input": "x", "created_at": "2020-01-01T00:00:00Z"}"#),
        ),
        (
            "tasks/undated.json",
            Some(br#"{"type": "undated", "input": "x"}"#),
        ),
    ]);
    assert!(until("the server has seen the tasks", || age("old")) < 3600.0);
    let first = age("undated").unwrap();
    assert!(age("undated").unwrap() > first);
}

#[test]
#[ignore = "needs Prometheus's client for Python"]
fn prometheuss_own_parser_reads_every_sample() {
    const SCRIPT: &str = "import sys
from prometheus_client.parser import text_string_to_metric_families as parse
for family in parse(sys.stdin.read()):
    for sample in family.samples:
        print(family.type, sample.name, *sample.labels.values())";
    let (world, text) = metrics();
    let tools = std::env::var("GITCREW_DEPLOY_BIN").expect("source .ci/setup/deploy.sh");
    let file = std::fs::File::open(world.write("metrics.txt", &text)).unwrap();
    let mut python = world.program(format!("{tools}/../venv/bin/python"));
    let read = Process::start_with_stdin(python.args(["-c", SCRIPT]), file)
        .wait()
        .ok()
        .stdout;
    assert_eq!(
        read.lines().count(),
        text.lines().filter(|line| !line.starts_with('#')).count()
    );
    assert_has(
        read,
        &[
            "counter gitcrew_pushes_total\n",
            "gauge gitcrew_tasks ready a\"b\\c\n",
        ],
    );
}
