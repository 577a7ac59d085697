//! Commands, the computer's own tools, and the time.

use serde_json::json;

use super::{assert_each_has, results, world};
use crate::support::script::{call, run, write};

#[test]
fn a_command_reports_its_exit_code_and_both_streams() {
    let results = results(
        &world(json!({})),
        "",
        [
            write("s.sh", "cat; echo out; echo err >&2; exit 3"),
            run("sh s.sh"),
            run("true"),
        ],
    );
    assert_eq!(
        results[1..],
        ["exit code 3\nstdout:\nout\nstderr:\nerr", "exit code 0"]
    );
}

#[test]
fn a_command_that_hangs_floods_or_cannot_start_is_an_error_for_the_model() {
    let timed = |seconds: f64| {
        call(
            "run_command",
            json!({"command": "sleep 600", "timeout_seconds": seconds}),
        )
    };
    let results = results(
        &world(json!({})),
        "",
        [
            timed(0.2),
            timed(-1.0),
            run("yes"),
            run("echo \0"),
            run(&"#".repeat(30_000)),
            call(
                "run_command",
                json!({"command": "echo fine", "timeout_seconds": 1e300}),
            ),
        ],
    );
    assert_each_has(
        &results,
        &[
            "time limit of 0.2s",
            "above 0",
            "more than 1 MiB",
            "no NUL",
            "at most",
            "fine",
        ],
    );
    assert!(results[2].len() <= 30_000);
}

#[test]
fn the_computer_is_described_and_a_reboot_keeps_the_files() {
    let results = results(
        &world(json!({})),
        "",
        [
            write("f", "still here"),
            call("computer_status", json!({})),
            call("list_computers", json!({})),
            call("reboot_computer", json!({})),
            run("cat f"),
        ],
    );
    assert_each_has(
        &results[1..],
        &[
            "folder",
            "No other agent",
            "Ended this task's programs",
            "still here",
        ],
    );
}

#[test]
fn a_key_in_a_result_reaches_neither_the_model_nor_the_queue() {
    const KEY: &str = "sk-test-0123456789abcdef";
    let mut world = world(json!({}));
    world.env.push(("TEST_KEY".into(), KEY.into()));
    let file = world.write("keys", KEY.repeat(3000));
    let results = results(
        &world,
        "key_env = 'TEST_KEY'",
        [run(&format!("cat {}", file.display()))],
    );
    assert!(results[0].starts_with("exit code 0\nstdout:\n"));
    let history = world.git("hub.git", &["log", "--patch"]);
    for text in [&results[0], &history] {
        assert!(
            !text.contains("sk-t") && !text.contains("9abcdef"),
            "{text}"
        );
    }
}

#[test]
fn the_time_is_the_workers() {
    let before = jiff::Timestamp::now().as_second();
    let results = results(&world(json!({})), "", [call("get_time", json!({}))]);
    let time: jiff::Timestamp = results[0].split(' ').next().unwrap().parse().unwrap();
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&time.as_second()));
}
