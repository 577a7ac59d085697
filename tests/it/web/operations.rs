//! The routes for batches, flows, code and settings give what the command line gives.

use std::io::{Read, Write};

use serde_json::json;

use super::client::Board;
use crate::agents::code_shop::{MAY_MERGE, Shop};
use crate::support::{World, assert_has, column, until};

#[test]
fn an_upload_makes_the_rows_that_the_command_line_makes() {
    let world = World::new();
    let board = Board::start(&world, &[]);
    // `评论` and `好` in GBK, as Excel saves them in China.
    world.write("r.csv", b"\xc6\xc0\xc2\xdb\r\n\xba\xc3\r\nok\r\n");
    let mut batch = json!({"files": [{"name": "r.csv", "base64": "xsDC2w0KusMNCm9rDQo="}], "task": {"input": "{{ 评论 }}!"}});
    board
        .post("/batches", batch.clone())
        .refuses(400, "encoding");
    (batch["encoding"], batch["dry_run"]) = (json!("gbk"), json!(true));
    let planned = board.post("/batches", batch.clone()).json(200);
    assert_eq!(column(&planned["previews"], "prompt"), ["好!", "ok!"]);
    assert_eq!(world.states().len(), 0);

    batch["dry_run"] = json!(false);
    assert_eq!(board.post("/batches", batch.clone()).json(200)["added"], 2);
    assert_eq!(board.post("/batches", batch).json(200)["added"], 0);
    let again = world.json(&[
        "add",
        "--each",
        "r.csv",
        "--encoding",
        "gbk",
        "--input",
        "{{ 评论 }}!",
    ]);
    assert_eq!((&again["added"], &again["present"]), (&json!(0), &json!(2)));
    assert_eq!(
        board.get("/export?group=r").body,
        world.out("export --group r")
    );
}

#[test]
fn an_upload_over_the_limit_is_refused_before_it_is_sent() {
    let world = World::new();
    let board = Board::start(&world, &[]);
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", board.port)).unwrap();
    let head = format!(
        "Host: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: {}",
        board.token(),
        1 << 30
    );
    write!(stream, "POST /batches HTTP/1.0\r\n{head}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_has(answer, &["413", "128 MiB"]);
}

#[test]
fn many_tasks_are_steered_but_only_in_the_states_that_were_meant() {
    let world = World::with(
        json!([{"id": "a", "state": "failed"}, {"id": "b", "state": "completed", "result": "paid"}]),
    );
    let board = Board::start(&world, &[]);
    let retry = json!({"action": "retry", "ids": ["a", "b"], "state": "failed", "text": "Again"});
    assert_eq!(
        board.post("/steer", retry).json(200),
        json!({"changed": ["a"]})
    );
    assert_eq!(world.task("b")["result"], "paid");

    let edited = board
        .post(
            "/tasks/a/edit",
            json!({"input": "Other", "retry_note": null}),
        )
        .json(200);
    assert_eq!(
        (&edited["input"], edited.get("retry_note")),
        (&json!("Other"), None)
    );
    board
        .ask("POST /tasks/a/remove", &["If-Match: \"old\""], "")
        .refuses(412, "has changed");
    board.post("/tasks/a/remove", json!({})).json(200);
    assert_eq!(world.states(), ["b completed"]);
}

#[test]
fn runs_pauses_budgets_and_the_report_are_as_on_the_command_line() {
    let world = World::new();
    let flow = "parameters: {n: 1}\nsteps: [{id: s, type: job, prompt: 'Count to {{ n + 1 }}'}]";
    world.push(&[("flows/count.yaml", Some(flow.as_bytes()))]);
    let board = Board::start(&world, &[]);
    let run = json!({"flow": "count", "id": "r", "parameters": {"n": 2}});
    assert_eq!(
        board.post("/runs", run.clone()).json(201)["steps"][0]["input"],
        "Count to 3"
    );
    board.post("/runs", run).refuses(409, "already has it");
    assert_eq!(
        board.post("/pause", json!({"group": "r"})).json(200)["paused_groups"],
        json!(["r"])
    );
    assert_eq!(
        column(&board.get("/tasks?column=blocked").json(200), "phase"),
        ["held"]
    );
    assert_eq!(
        board.post("/resume", json!({})).json(200)["paused_groups"],
        json!([])
    );
    assert_eq!(
        board.post("/runs/r/cancel", json!({})).json(200)["state"],
        "cancelled"
    );
    assert_eq!(
        board
            .post("/budget", json!({"day": 5, "task": "0.5"}))
            .json(200)["task"]["usd"],
        0.5
    );
    for (route, command) in [
        ("/flows", "flow templates"),
        ("/runs", "flow list"),
        ("/runs/r", "flow show r"),
        ("/budget", "budget"),
        ("/report?group=r", "report --group r"),
    ] {
        assert_eq!(
            board.get(route).json(200),
            world.json(&Vec::from_iter(command.split(' '))),
            "{route}"
        );
    }
}

#[test]
fn only_the_commit_that_was_seen_is_merged_and_a_pull_request_ends_the_wait_too() {
    let shop = Shop::new(MAY_MERGE);
    let coded = |id: &str| json!({"id": id, "code": true, "input": format!("echo $GITCREW_ATTEMPT > {id}")});
    shop.add(json!([coded("a"), coded("b")]));
    shop.work("w");
    let board = Board::start(&shop, &[]);
    assert_eq!(
        board.get("/tasks?column=needs").header("x-total-count"),
        "2"
    );
    let seen = format!("If-Match: {}", board.get("/tasks/a").header("etag"));
    shop.out("retry a");
    shop.work("w");
    board
        .ask("POST /tasks/a/merge", &[&seen], r#"{"into": "main"}"#)
        .refuses(412, "has changed");
    assert_has(board.get("/tasks/a/diff").body, &["+2\n"]);
    assert_eq!(
        board
            .post("/tasks/a/merge", json!({"into": "main"}))
            .json(200)["type"],
        "gitcrew.merge"
    );
    assert_eq!(
        column(&board.get("/tasks?column=needs").json(200), "id"),
        ["b"]
    );

    drop(board);
    shop.git(
        "hub.git",
        &["update-ref", "refs/heads/main", &shop.pushed("b", "commit")],
    );
    let board = Board::start(&shop, &[]);
    until("the board has noticed", || {
        (board.get("/tasks?column=needs").json(200) == json!([])).then_some(())
    });
}
