//! What the server hands to the page.

use serde_json::{Value, json};

use super::client::Board;
use crate::support::{World, assert_has, column, project, until};

#[test]
fn every_file_of_the_page_is_served() {
    let world = World::new();
    let (board, root) = (Board::start(&world, &[]), project("src/web"));
    let files = glob::glob(&format!("{}/assets/**/*.*", root.display())).unwrap();
    let files = Vec::from_iter(files.map(Result::unwrap));
    assert!(files.len() > 10);
    for file in files {
        let path = file
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .replace("assets/index.html", "");
        assert_eq!(
            board.send(&format!("GET /{path}"), &[], "").body,
            std::fs::read_to_string(&file).unwrap()
        );
    }
}

#[test]
fn markup_stays_text_and_only_web_links_are_links() {
    let done = |id: &str, result: &str| json!({"id": id, "input": "x", "state": "completed", "result": result});
    let world = World::with(json!([
        done(
            "markup",
            "<b onclick=x>a</b> [b](JavaScript:x) [c](data:text/html,x) <javascript:x> ![d](https://a.test/p.png)"
        ),
        done("deep", &"> ".repeat(5_000)),
        done("json", r#"{"a":[1]}"#),
        done("digits", r#"{"a":1.10,"b":123456789012345678901234567890}"#),
    ]));
    let board = Board::start(&world, &[]);
    let result = |id| board.get(&format!("/ui/task?id={id}")).json(200)["result"].take();
    let all = |id, key| {
        Vec::from_iter(
            column(&result(id)["steps"], key)
                .into_iter()
                .filter(|it| !it.is_empty()),
        )
    };
    assert_eq!(all("markup", "link"), ["https://a.test/p.png"]);
    assert_eq!(all("markup", "open"), ["p", "span", "span", "span"]);
    assert_has(all("markup", "text").concat(), &["<b onclick=x>a</b>"]);
    assert_eq!(all("deep", "open").len(), 32);
    assert_eq!(result("json")["text"], "{\n  \"a\": [\n    1\n  ]\n}");
    assert_has(
        &result("digits")["text"],
        &["1.10", "123456789012345678901234567890"],
    );
}

#[test]
fn a_large_queue_is_counted_whole_and_sent_in_part() {
    let task = |n: usize| {
        let before = Vec::from_iter((n > 300).then(|| format!("t{}", n - 1)));
        json!({"id": format!("t{n}"), "input": "x", "state": if n < 300 { "completed" } else { "pending" }, "depends_on": before})
    };
    let world = World::with(Value::from_iter((0..500).map(task)));
    world.out("archive");
    let board = Board::start(&world, &[]);
    let columns = board.get("/ui/board").json(200);
    let size = |name: &str| {
        (
            columns[name]["count"].as_u64().unwrap(),
            column(&columns[name]["cards"], "id").len(),
        )
    };
    assert_eq!(
        [size("blocked"), size("ready"), size("done")],
        [(199, 30), (1, 1), (300, 30)]
    );
    let graph = board.get("/ui/graph").json(200);
    assert_eq!(
        (
            column(&graph["nodes"], "id").len(),
            graph["edges"].as_array().unwrap().len(),
            &graph["linked"]
        ),
        (150, 149, &json!(200))
    );
}

#[test]
fn a_task_gets_only_the_buttons_that_would_work() {
    let world = World::with(json!([
        {"id": "start", "input": "x", "approval": "before"},
        {"id": "early", "input": "x", "approval": "before", "depends_on": "start"},
        {"id": "review", "input": "x", "approval": true},
        {"id": "done", "input": "x"},
    ]));
    world.drain("cat");
    let board = Board::start(&world, &[]);
    for (id, verbs) in [
        (
            "start",
            json!(["approve", "reject", "edit", "cancel", "remove"]),
        ),
        ("early", json!(["edit", "cancel", "remove"])),
        (
            "review",
            json!(["approve", "answer", "reject", "edit", "cancel", "remove"]),
        ),
        ("done", json!(["retry", "edit", "remove"])),
    ] {
        assert_eq!(
            board.get(&format!("/ui/task?id={id}")).json(200)["choices"]["verbs"],
            verbs,
            "{id}"
        );
    }
    assert_eq!(board.get("/ui/needs").json(200)["count"], 2);
}

#[test]
fn the_archive_is_shown_searched_and_linked_as_it_changes() {
    let task = |n: usize| {
        let before = Vec::from_iter((n == 1).then_some("t0"));
        json!({"id": format!("t{n}"), "input": "x", "state": "completed", "result": format!("<{n}>"), "depends_on": before})
    };
    let world = World::with(Value::from_iter((0..300).map(task)));
    world.out("archive");
    let board = Board::start(&world, &[]);
    let found = |query: &str| {
        column(
            &board.get(&format!("/tasks?state=all&{query}")).json(200),
            "phase",
        )
        .join(" ")
    };
    let count = || {
        board
            .get("/tasks?state=all&limit=0")
            .header("x-total-count")
            .to_owned()
    };
    assert_eq!(
        (found("q=%3C77%3E"), count()),
        ("completed".into(), "300".into())
    );
    assert_eq!(
        column(&board.get("/ui/task?id=t0").json(200)["downstream"], "id"),
        ["t1"]
    );
    assert_eq!(board.get("/ui/graph").json(200)["linked"], 2);
    // A namesake shadows the archived task, both while it is live and once it is archived.
    world.out("add Again --id t77 --type job");
    until("the namesake shows", || {
        (found("q=t77") == "ready").then_some(())
    });
    world.out("cancel t77");
    world.out("archive");
    until("it is archived", || {
        let cards = board.get("/tasks?state=cancelled").json(200);
        cards[0]["file"]
            .as_str()?
            .starts_with("done/")
            .then_some(())
    });
    assert_eq!(
        (found("q=t77"), count()),
        ("cancelled".into(), "300".into())
    );
}
