//! The routes of the public HTTP API.

use serde_json::{Value, json};

use super::client::Board;
use crate::manual;
use crate::support::http::{Response, Server};
use crate::support::script::{Script, call, say};
use crate::support::{World, assert_has, column, until};

#[test]
fn tasks_are_listed_pending_by_default_and_can_be_filtered_and_paged() {
    let world = World::with(json!([
        {"id": "old", "title": "Über Tee", "state": "completed", "result": "龙井 (green)", "group": "g"},
        {"id": "a", "input": "First\nof two", "agent": "copy"},
        {"id": "b", "title": "Second", "depends_on": "a", "group": "g"},
    ]));
    world.out("archive");
    let board = Board::start(&world, &[]);
    let first = &board.get("/tasks").json(200)[0];
    assert_eq!(
        json!([first["id"], first["title"], first["status"], first["agent"]]),
        json!(["a", "First of two", "pending", "copy"])
    );
    for (query, expected) in [
        ("", "a b"),
        ("state=all", "a b old"),
        ("state=Blocked,done", "b old"),
        ("state=all&group=g", "b old"),
        ("agent=COPY", "a"),
        ("state=all&q=%C3%BCber+%E9%BE%99%E4%BA%95+(green", "old"),
        ("state=all&q=.*", ""),
        ("state=all&offset=1&limit=1", "b"),
    ] {
        assert_eq!(
            column(&board.get(&format!("/tasks?{query}")).json(200), "id").join(" "),
            expected,
            "{query}"
        );
    }
    assert_eq!(
        board
            .get("/tasks?state=all&limit=0")
            .header("x-total-count"),
        "3"
    );
    assert_eq!(board.get("/tasks/old").json(200), world.task("old"));
    assert_eq!(board.get("/agents").json(200), world.json(&["agents"]));
    assert_eq!(board.get("/usage").json(200), world.json(&["usage"]));
    assert_eq!(board.get("/search?q=green").json(200)[0]["task"], "old");
}

#[test]
fn a_bad_request_is_told_why_as_json_and_changes_nothing() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let (board, commits) = (Board::start(&world, &[]), world.commits());
    let (large, deep) = (
        " ".repeat((4 << 20) + 1),
        "[".repeat(10_000) + &"]".repeat(10_000),
    );
    for (line, body, status, words) in [
        ("GET /tasks?state=busy", "", 400, "or all"),
        ("GET /tasks?status=all", "", 400, "unknown field `status`"),
        ("GET /tasks/b", "", 404, "no task has the id"),
        ("GET /tasks/a/result", "", 404, "has no result"),
        ("GET /files/../config", "", 400, "leaves the queue's tree"),
        ("GET /nothing", "", 404, "no such route"),
        ("DELETE /tasks/a", "", 405, "another method"),
        ("POST /tasks", "{\"type\": ", 400, "line 1"),
        ("POST /tasks", &deep, 400, "128"),
        ("POST /tasks", &large, 413, "4 MiB"),
        (
            "POST /tasks",
            r#"{"input": "x"}"#,
            400,
            "`type` or an `agent`",
        ),
        (
            "POST /tasks",
            r#"{"type": "t", "id": "a", "input": "x"}"#,
            409,
            "already has that id",
        ),
        (
            "POST /tasks",
            r#"{"type": "t", "input": "x", "aproval": true}"#,
            400,
            "did you mean",
        ),
        (
            "POST /tasks/a/approve",
            "",
            409,
            "doesn't wait for a person",
        ),
        ("POST /tasks/a/reject", "", 400, "needs a `text`"),
        (
            "POST /tasks/a/retry",
            r#"{"note": "x"}"#,
            400,
            "unknown field `note`",
        ),
        ("POST /tasks/a/delete", "", 404, "cancel or retry"),
        ("POST /tasks/a/edit", "", 400, "which fields"),
        (
            "POST /tasks/a/edit",
            r#"{"priority": "soon"}"#,
            409,
            "`priority` is",
        ),
        (
            "POST /tasks/a/merge",
            r#"{"into": "main"}"#,
            409,
            "has no `code`",
        ),
        ("GET /tasks/a/diff", "", 404, "has no `code`"),
        (
            "GET /tasks/a/outputs/gitcrew.json",
            "",
            404,
            "a has no file",
        ),
        (
            "POST /steer",
            r#"{"action": "remove"}"#,
            400,
            "say which tasks",
        ),
        (
            "POST /steer",
            r#"{"action": "cancel", "ids": [], "state": "pending"}"#,
            400,
            "say which tasks",
        ),
        ("POST /budget", r#"{"day": -1}"#, 400, "number of dollars"),
        (
            "POST /pause",
            r#"{"group": "g"}"#,
            404,
            "no task is in the group",
        ),
        ("GET /report?since=soon", "", 400, "12h"),
        ("GET /export?group=g", "", 404, "no task is in the group"),
        ("GET /runs/r", "", 404, "no run has the id"),
        (
            "POST /runs",
            r#"{"flow": "../added.json"}"#,
            400,
            "has no flow",
        ),
        (
            "POST /batches",
            r#"{"task": {"input": "x"}}"#,
            400,
            "give a table",
        ),
        (
            "POST /batches",
            r#"{"task": {"input": "x"}, "files": [{"name": "added.json"}]}"#,
            400,
            "give its content",
        ),
        (
            "POST /batches",
            r#"{"task": {"input": "{{ b }}"}, "files": [{"name": "t.csv", "text": "a\n1"}]}"#,
            400,
            "t.csv",
        ),
        ("POST /chat", r#"{"message": " "}"#, 400, "empty"),
        ("POST /chat", r#"{"message": "Hello"}"#, 400, "init --team"),
    ] {
        board.ask(line, &[], body).refuses(status, words);
    }
    assert_eq!(world.commits(), commits);
}

#[test]
fn a_task_is_added_rejected_and_approved_and_only_in_the_version_that_was_seen() {
    let world = World::new();
    let exec = "mkdir -p docs; echo '<script>' > docs/p.html; echo draft $GITCREW_ATTEMPT";
    let board = Board::start(&world, &["--agent", "w", "--can", "t", "--exec", exec]);
    let task = json!({"id": "茶/1?", "type": "t", "input": "x", "approval": true, "outputs": "docs/p.html"});
    assert_eq!(board.post("/tasks", task).json(201)["id"], "茶/1?");
    let id = "%E8%8C%B6%2F1%3F";
    let approve = |seen: &str| {
        board.ask(
            &format!("POST /tasks/{id}/approve"),
            &[&format!("If-Match: {seen}")],
            "",
        )
    };

    let first = board.until_state(id, "waiting");
    board
        .post(
            &format!("/tasks/{id}/reject"),
            json!({"text": "Shorter", "remember": true}),
        )
        .json(200);
    let second = board.until_state(id, "waiting");
    approve(first.header("etag")).refuses(412, "has changed");
    assert_eq!(
        approve(second.header("etag")).json(200)["state"],
        "completed"
    );

    assert_eq!(board.get(&format!("/tasks/{id}/result")).body, "draft 2");
    let file = board.get("/files/docs/p.html");
    assert_eq!(
        [
            &file.body,
            file.header("content-type"),
            file.header("content-disposition")
        ],
        ["<script>\n", "application/octet-stream", "attachment"]
    );
    let actions = column(
        &board.get(&format!("/tasks/{id}/commits")).json(200),
        "action",
    );
    assert_eq!(
        [&actions[0], actions.last().unwrap()],
        ["approved", "added"]
    );
    assert_has(
        &board.get("/preferences/w").json(200)[0]["value"],
        &["Shorter"],
    );
    world.out("verify");
}

#[test]
fn preferences_are_the_five_strongest_that_enter_prompts() {
    let world = World::new();
    for (value, confidence) in ["a", "b", "c", "d", "e", "f"].into_iter().zip(4..) {
        world.out(&format!(
            "memory set copy tone {value} --confidence 0.{confidence}"
        ));
    }
    world.out("memory set ideas tone weak --confidence 0.2");
    let board = Board::start(&world, &[]);
    let found = board.get("/preferences/copy").json(200);
    assert_eq!(column(&found, "value"), ["f", "e", "d", "c", "b"]);
    assert_eq!(
        (&found[0]["category"], &found[0]["confidence"]),
        (&json!("tone"), &json!(0.9))
    );
    assert_eq!(board.get("/preferences/ideas").json(200), json!([]));
}

#[test]
fn chat_returns_the_report_or_says_that_a_person_is_needed() {
    let world = World::new();
    world.out("init --team studio");
    let script = Script::new(|asked| match asked.task() {
        text if text.contains("Plan how your team") => {
            let input = if text.contains("coffee") {
                "Find out which."
            } else {
                "On tea."
            };
            say(&json!({"tasks": [{"id": "a", "agent": "ideas", "title": "Ideas", "input": input}]}).to_string())
        }
        text if text.contains("Find out which.")
            && asked.turn() == 1
            && asked.tools().contains(&"ask_person".to_owned()) =>
        {
            call("ask_person", json!({"question": "Which roast?"}))
        }
        _ => say("Oolong at dawn."),
    });
    let board = Board::start(
        &world,
        &[
            "--team",
            "--model",
            "m",
            "--base-url",
            &script.url(),
            "--tools",
            "ask",
        ],
    );
    assert_eq!(
        board
            .post("/chat", json!({"message": "Ideas on tea"}))
            .json(200)["result"],
        "Oolong at dawn."
    );

    let asked = board
        .post("/chat", json!({"message": "Ideas on coffee", "id": "c"}))
        .json(202);
    assert_eq!(asked["result"], Value::Null);
    assert_has(&asked["why"], &["Which roast?"]);
    let waiting = column(&board.get("/tasks?state=waiting").json(200), "id").remove(0);
    board
        .post(&format!("/tasks/{waiting}/answer"), json!({"text": "Dark"}))
        .json(200);
    board.until_state("c", "completed");
    assert_has(
        board.get(&format!("/tasks/{waiting}/transcript")).json(200),
        &["Which roast?", "Dark"],
    );
}

#[test]
fn a_summary_turns_stale_after_an_edit_with_plain_git_though_no_worker_runs() {
    let world = World::with(json!([
        {"id": "a", "input": "first", "group": "rows"},
        {"id": "sum", "input": "x", "depends_on": "rows"},
    ]));
    world.drain("cat");
    let board = Board::start(&world, &["--poll", "100ms"]);
    let is_stale = || board.get("/tasks/sum").json(200)["stale"] == true;
    assert!(!is_stale());
    let edited =
        (world.file("tasks/a.json")).replace(r#""result": "first""#, r#""result": "mine""#);
    world.push(&[("tasks/a.json", Some(edited.as_bytes()))]);
    until("the summary is stale", || is_stale().then_some(()));
    world.out("verify");
}

#[test]
fn changes_tell_of_a_commit_and_of_an_outage() {
    let world = World::new();
    let board = Board::start(&world, &["--poll", "100ms"]);
    let after = |seen: &Value| {
        board
            .get(&format!(
                "/changes?since={}",
                seen["commit"].as_str().unwrap()
            ))
            .json(200)
    };
    let first = board.get("/changes").json(200);
    world.add(json!([{"id": "a", "input": "x"}]));
    let second = after(&first);
    assert_eq!(
        second["commit"],
        world.git("hub.git", &["rev-parse", "HEAD"]).trim()
    );

    let until_trouble = |is: bool| {
        until("it says so", || {
            (board.get("/changes").json(200)["trouble"].is_string() == is).then_some(())
        })
    };
    std::fs::rename(world.path("hub.git"), world.path("away")).unwrap();
    until_trouble(true);
    assert_eq!(column(&board.get("/tasks").json(200), "id"), ["a"]);
    assert_eq!(board.post("/tasks/a/cancel", json!({})).status, 502);
    std::fs::rename(world.path("away"), world.path("hub.git")).unwrap();
    until_trouble(false);
    assert_eq!(
        board.post("/tasks/a/cancel", json!({})).json(200)["state"],
        "cancelled"
    );
    assert_eq!(
        board
            .post("/tasks/a/retry", json!({"text": "Again"}))
            .json(200)["retry_note"],
        "Again"
    );
}

#[test]
#[ignore = "needs curl"]
fn the_manuals_requests_work() {
    let mut world = World::new();
    world.env = vec![("GITCREW_TOKEN".into(), "the-operators-own-token".into())];
    let board = Board::start(&world, &[]);
    let script = manual::swap(
        &manual::sh("docs/api.md#the-http-api"),
        "7700",
        &board.port.to_string(),
    );
    assert_has(
        manual::run(&world, &script),
        &[r#""title":"Name three rivers","status":"pending""#],
    );
}

#[test]
fn the_boards_own_commits_send_notifications() {
    let (mut world, chat) = (
        World::new(),
        Server::start(|_| Response::new(200, "Content-Type: text/plain", "ok")),
    );
    world.env.push(("GITCREW_NOTIFY".into(), chat.url("/hook")));
    let board = Board::start(&world, &[]);
    board
        .post(
            "/tasks",
            json!({"id": "a", "type": "t", "input": "x", "approval": "before"}),
        )
        .json(201);
    let sent = until("a notice is sent", || chat.requests().pop());
    assert_has(String::from_utf8_lossy(&sent.body), &["Needs you: a"]);
}
