//! Asking the team, the agents, searching, and the connection.

use serde_json::{Value, json};

use super::{Board, act};
use crate::support::git_backend::serve_git;
use crate::support::http::{Response, Server};
use crate::support::script::{Script, call, say};
use crate::support::{GATED, World, column, until};

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_reply_in_ask_answers_the_question_and_a_plan_says_how_it_stands() {
    let old = |n| json!({"id": format!("old{n}"), "type": "gitcrew.ask", "agent": "assistant", "input": format!("Old {n}"), "state": "completed", "result": "Done."});
    let world = World::new();
    world.out("init --team studio");
    world.add(Value::from_iter((0..31).map(old)));
    let root = world.path("");
    let script = Script::new(move |asked| {
        let wait_for = |file| until(file, || root.join(file).exists().then_some(()));
        let text = asked.text();
        if asked.task().contains("Plan how your team") {
            wait_for("plan");
            let steps = json!([
                {"id": "a", "agent": "ideas", "title": "Find ideas", "input": "Find out which."},
                {"id": "b", "agent": "copy", "title": "Write it up", "input": "Write.", "depends_on": ["a"]},
            ]);
            let plan = match text.contains("answered: Green") {
                true => json!({"tasks": steps}),
                false => json!({"tasks": [], "question": "Green or 2*3*4 black?"}),
            };
            return say(&plan.to_string());
        }
        if !root.join("finish").exists() && asked.turn() == 1 {
            return call("ask_person", json!({"question": "Which harvest?"}));
        }
        wait_for("finish");
        say("Oolong at dawn.")
    });
    let flags = [
        "--team",
        "--model",
        "m",
        "--base-url",
        &script.url(),
        "--tools",
        "ask",
    ];
    act(&world, &Board::start(&world, &flags), "watching/ask");
    let requests = column(&world.json(&["list"]), "type");
    assert_eq!(
        requests
            .iter()
            .filter(|kind| *kind == "gitcrew.ask")
            .count(),
        32
    );
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn agents_shows_only_what_is_known_of_each_worker() {
    let world = World::with(json!([{"id": "done"}]));
    world.worker("rested", "cat", &["--drain"]).wait().ok();
    world.add(json!([{"id": "refused"}]));
    let refusing = Server::start(|_| {
        Response::new(
            401,
            "Content-Type: application/json",
            r#"{"error": {"message": "bad key"}}"#,
        )
    });
    let url = refusing.url("/v1");
    world
        .run(&[
            "work",
            "--agent",
            "quit",
            "--can",
            "job",
            "--model",
            "m",
            "--base-url",
            &url,
            "--drain",
        ])
        .fails(1, "bad key");
    world.out("claim refused --agent by-hand");
    world.add(json!([{"id": "orphan", "title": "Orphan"}]));
    let worker = world.worker("killed", GATED, &["--lease", "3s"]);
    world.until_started(1);
    worker.signal(libc::SIGKILL);
    world.write("go", "");
    until("its lease is over", || {
        (column(&world.json(&["list", "--state", "silent"]), "id") == ["orphan"]).then_some(())
    });
    act(&world, &Board::start(&world, &[]), "watching/agents");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn search_finds_what_people_type_and_a_phone_tells_its_rows_apart() {
    let part = |n| json!({"id": format!("part-{n}"), "title": format!("Translate the landing page of the new shop, part {n}")});
    let world = World::with(json!([
        {"id": "long", "title": "Long"}, {"id": "file", "outputs": "docs/notes.md"},
        {"id": "phrase", "input": "Brew green tea"}, {"id": "apart", "input": "Tea is green"},
        {"id": "french", "input": "Crème brûlée"}, {"id": "chinese", "input": "绿茶和龙井。"}, part(1), part(2),
    ]));
    world.drain("case $GITCREW_TASK_ID in long) seq 30000; echo zanzibar;; file) echo A quokka > docs/notes.md;; esac; test $GITCREW_TASK_ID = long || echo ok");
    act(&world, &Board::start(&world, &[]), "watching/search");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_wrong_link_signs_nobody_out_and_a_hanging_remote_is_told_of() {
    let mut world = World::new();
    let root = world.path("");
    let host = Server::start(move |request| {
        until("it may answer", || {
            (!root.join("hang").exists()).then_some(())
        });
        serve_git(&root, request)
    });
    world.repo = host.url("/hub.git");
    act(
        &world,
        &Board::start(&world, &["--poll", "200ms"]),
        "watching/connection",
    );
}
