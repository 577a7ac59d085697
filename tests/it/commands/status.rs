//! `gitcrew status`: why nothing is running, and a shared game from its board to its victory table.

use serde_json::{Value, json};

use crate::support::{GATED, World, assert_has, assert_row, column, until};

#[test]
fn each_reason_for_a_quiet_queue_is_named() {
    let world = World::new();
    assert_has(
        world.out("status"),
        &["Nothing is running, because:", "the queue is empty"],
    );
    let registry = br#"[{"id": "step", "capabilities": ["search"]}]"#;
    world.push(&[("agents.json", Some(registry))]);
    for (task, why) in [
        (
            r#""type": "weld""#,
            "no registered agent has the capability \"weld\"",
        ),
        (r#""agent": "ann""#, "--agent ann"),
        (
            r#""type": "search""#,
            "is `gitcrew work --agent step` running, or a worker for the whole team?",
        ),
        (r#""depends_on": "b""#, "depends on b, which doesn't exist"),
        (r#""depends_on": "a""#, "cycle"),
        (r#""dependsOn": "b""#, "did you mean"),
        (r#""inputs": "docs/brief.md""#, "isn't a file in the queue"),
        (
            r#""not_before": "2999-01-01T00:00:00Z""#,
            "not before 2999-01-01",
        ),
        (r#""approval": "twice""#, "approval"),
        (r#""approval": "before""#, "starts after `gitcrew approve"),
        (
            r#""state": "assigned", "assigned_to": "ann""#,
            "`release` takes it back",
        ),
        (r#""state": "waiting""#, "waits for a person"),
        (r#""state": "cancelled""#, "every task has finished"),
        (r#""type": "#, "no task can be read"),
    ] {
        let kind = if task.contains("type") {
            ""
        } else {
            r#""type": "search","#
        };
        let task = format!(r#"{{"input": "x", {kind} {task}}}"#);
        world.push(&[("tasks/a.json", Some(task.as_bytes()))]);
        assert_has(world.out("status"), &[why]);
        assert_has(world.json(&["status"])["why"][0].as_str().unwrap(), &[why]);
    }
    assert_has(world.out("status"), &["Problems:", "tasks/a.json:1:"]);
}

#[test]
fn a_failure_is_named_with_what_it_holds_up() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "max_retries": 0},
        {"id": "b", "input": "x", "depends_on": "a"},
    ]));
    world.drain("echo out of ink >&2; false");
    assert_has(
        world.out("status"),
        &["out of ink", "depends on a, which is failed; `retry` a"],
    );
}

#[test]
fn a_back_off_is_named_with_its_cause() {
    let attempt =
        json!({"outcome": "failed", "error": "no ink", "retry_after": "2999-01-01T00:00:00Z"});
    let world = World::with(json!([{"id": "a", "input": "x", "attempts": [attempt]}]));
    assert_has(
        world.out("status"),
        &["will be retried at 2999-01-01", "no ink"],
    );
}

#[test]
fn running_tasks_and_the_wait_for_a_slot_are_shown() {
    let world = World::with(json!([{"id": "a", "input": "x"}, {"id": "b", "input": "x"}]));
    let _worker = world.worker("w", GATED, &[]);
    world.until_started(1);
    let shown = world.out("status");
    assert_row(&shown, &["a", "assigned", "w"]);
    assert_has(
        shown,
        &[
            "2 tasks: 1 ready, 1 assigned",
            "waits for a free slot; w is busy",
        ],
    );
    let status = world.json(&["status"]);
    assert_eq!(
        status["running"],
        json!([{"id": "a", "file": "tasks/a.json", "agent": "w"}])
    );
    assert_eq!(
        (&status["total"], &status["won"]),
        (&json!(2), &json!(false))
    );
    assert_eq!(
        status["commit"],
        world.git("hub.git", &["rev-parse", "HEAD"]).trim()
    );
}

#[test]
fn three_players_win_a_shared_game_twice_while_someone_watches() {
    let mut world = World::bare();
    world.out("init --game trade");
    let exec = super::play::script_for(&world, "trade");
    for round in ["first", "second"] {
        world.env = vec![("WORDS".into(), round.into())];
        let watcher = world.start(&["status", "--watch", "--poll=100ms"]);
        until("the board is shown", || {
            watcher.stdout().contains("trade_phase3").then_some(())
        });
        let players = ["kouzi", "kimi", "step"].map(|agent| {
            world.start(&[
                "work",
                "--agent",
                agent,
                "--exec",
                &exec,
                "--drain",
                "--poll=100ms",
            ])
        });
        let shown = watcher.wait().ok().stdout;
        let (board, victory) = shown.split_once("Victory!").unwrap();
        assert_row(board, &["2", "trade_phase2", "blocked"]);
        assert_has(board, &["trade_phase3 completed by kouzi"]);
        assert!(!shown.contains('\x1b'), "a pipe gets plain lines");
        assert_row(victory, &["PHASE", "TASK", "AGENT", "OUTPUT", "TIME"]);
        assert_row(
            victory,
            &["1", "trade_phase1", "step", "results/trade_routes.json"],
        );
        assert_row(
            victory,
            &["2", "trade_phase2", "kimi", "docs/trade_agreement.md"],
        );
        assert_eq!(world.file("docs/trade_agreement.md"), format!("{round}\n"));
        players
            .into_iter()
            .for_each(|player| drop(player.wait().ok()));

        assert_eq!(column(&world.json(&["reset"]), "state"), ["pending"; 3]);
    }
}

#[test]
fn watching_as_json_prints_a_line_for_each_change_until_the_group_is_won() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "group": "g"},
        {"id": "other", "input": "x", "agent": "nobody"},
    ]));
    let watcher = world.start(&["status", "--watch", "--json", "--group=g", "--poll=100ms"]);
    until("the first line", || {
        watcher.stdout().contains('\n').then_some(())
    });
    world.drain("cat");
    let won = |line| serde_json::from_str::<Value>(line).unwrap()["won"] == true;
    let shown = watcher.wait().ok().stdout;
    assert_eq!(shown.lines().position(won), Some(shown.lines().count() - 1));
    assert!(shown.lines().count() > 1);
}

#[test]
fn a_task_file_that_was_never_pushed_is_pointed_out() {
    let world = World::bare();
    world.run_in("", &["init", "desk"]).ok();
    world.write("desk/tasks/hello.json", r#"{"type": "chat"}"#);
    let warned = world.run_in("desk", &["status"]).ok().stderr;
    assert_has(
        warned,
        &["tasks/hello.json is in this checkout", "branch main"],
    );
}
