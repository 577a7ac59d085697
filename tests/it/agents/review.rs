//! A night's work under review, and how `wait`, `list` and `retry` treat its merge tasks.

use serde_json::json;

use super::code_shop::{MAY_MERGE, PROTECT_MAIN, Shop};
use crate::support::script::{Script, say};
use crate::support::{Process, assert_has, column, until};

#[test]
fn waiting_for_a_task_includes_the_merge_that_it_queues_later() {
    let shop = Shop::new(MAY_MERGE);
    shop.pre_receive(PROTECT_MAIN);
    let task = |id, code| json!({"id": id, "group": "night", "code": code, "input": format!("touch {id}")});
    shop.add(json!([
        task("auto", json!({"merge": "main"})),
        task("mine", json!(true))
    ]));
    let waits = [["--group", "night"], ["--poll=1s", "auto"]]
        .map(|what| shop.start(&["wait", what[0], what[1]]));
    shop.work("w");
    for wait in waits {
        wait.wait().fails(1, "main takes only pull requests");
    }
    shop.out("wait mine");
    assert_has(shop.out("list"), &["not merged into main", "awaits review"]);

    shop.pre_receive("");
    shop.out("retry --group night");
    shop.work("w");
    shop.out("wait --group night");
    assert_eq!(shop.task("auto")["why"], "merged into main");
}

#[test]
fn a_merge_that_a_conflict_superseded_fails_no_wait_and_is_not_retried_with_its_group() {
    let shop = Shop::new(MAY_MERGE);
    let input = r#"touch "$WORLD/began"; until [ -e "$WORLD/go" ]; do sleep 0.05; done; echo "try $GITCREW_ATTEMPT" > a.txt"#;
    shop.add(json!([{"id": "t", "group": "night", "code": {"merge": "main"}, "input": input}]));
    let worker = shop.coder("w", &["--drain"]);
    until("it has begun", || shop.path("began").exists().then_some(()));
    shop.commit("echo theirs > a.txt");
    shop.write("go", "");
    worker.wait().ok();
    assert_eq!(shop.at("main", "a.txt"), "try 2\n");
    assert_has(&shop.steps("t", "merge")[0]["why"], &["superseded"]);
    shop.out("wait --group night");
    assert_eq!(shop.json(&["retry", "--group", "night"]), json!([]));
}

#[test]
fn a_part_of_code_that_stands_beside_it_is_refused() {
    let shop = Shop::new(MAY_MERGE);
    shop.cli("add t --type job --set code=true --set repo=api")
        .fails(1, "belongs inside `code`");
    shop.out("add t --type job --set repo=api");
}

#[test]
fn doctor_finds_a_wrong_repository_branch_or_check_before_the_night() {
    let shop = Shop::new(&format!("{MAY_MERGE}[checks]\ntests = 'test -e a.txt'"));
    assert_has(
        shop.out("doctor --config worker.toml"),
        &["repos.this: reachable", "checks.tests"],
    );
    shop.configure("[repos.this]\nmerge = 'mian'\n[repos.api]\nurl = 'WORLD/none.git'\n[checks]\ntests = 'no-such-program test'");
    let ran = shop.cli("doctor --config worker.toml").fails(1, "");
    assert_eq!(
        ran.stdout.matches("FAILED   code").count(),
        3,
        "{}",
        ran.stdout
    );
    assert_has(ran.stdout, &["did you mean \"main\"", "no-such-program"]);
}

#[test]
fn a_reviewer_rejects_a_completed_task_by_name_and_it_is_never_merged() {
    let shop = Shop::new(MAY_MERGE);
    shop.add(json!([{"id": "t", "group": "night", "code": true, "input": "touch wrong"}]));
    shop.work("w");
    assert_eq!(shop.json(&["cancel", "--group", "night"]), json!([]));
    let main = shop.tip("main");
    shop.out("merge t --into main");
    shop.out("cancel t");
    shop.work("w");
    assert_eq!(
        (shop.tip("main"), &shop.task("t")["state"]),
        (main, &json!("cancelled"))
    );
    shop.out("verify");
}

#[test]
fn only_the_commit_that_its_reviewer_passed_is_merged_and_the_reviewer_changes_nothing() {
    let shop = Shop::new(MAY_MERGE);
    let input =
        r#"grep -q 'Say two' "$GITCREW_BRIEFING_FILE" && echo two > a.txt || echo wrong > a.txt"#;
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "input": input, "review": "review"}]));
    let worker = |can: &str, exec: &str| {
        let flags = ["--drain", "--config", "worker.toml", "--exec", exec];
        shop.start(
            &[
                &["work", "--agent", can, "--can", can, "--poll", "100ms"][..],
                &flags,
            ]
            .concat(),
        )
    };
    let judge = r#"cat >> "$WORLD/seen"; git rev-parse HEAD > "$WORLD/judged"; touch meddled
        grep -q two a.txt && echo '{"approve": true}' || echo '{"approve": false, "notes": "Say two"}'"#;
    let main = shop.tip("main");
    worker("job", "sh -e").wait().ok();
    assert_eq!(
        (shop.tip("main"), &shop.task("t")["state"]),
        (main, &json!("waiting"))
    );

    let _both = [
        worker("review", judge),
        shop.start(&[
            "work",
            "--agent",
            "job",
            "--poll",
            "100ms",
            "--config",
            "worker.toml",
            "--exec",
            "sh -e",
        ]),
    ];
    shop.out("wait t --poll 100ms");
    assert_has(
        shop.lines("seen").join("\n"),
        &["grep -q 'Say two'", "-one\n+wrong", "-one\n+two"],
    );
    assert_eq!(shop.lines("judged"), [shop.pushed("t", "commit")]);
    assert_eq!(shop.at("main", "a.txt"), "two\n");
    assert!(
        !shop
            .git("hub.git", &["log", "--all", "--name-only"])
            .contains("\nmeddled")
    );
    shop.out("verify");
}

#[test]
fn the_report_says_that_rejected_changes_wait_and_who_overruled_the_reviewer() {
    let shop = Shop::new(MAY_MERGE);
    let review = json!({"type": "review", "rounds": 2});
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "review": review, "input": "x"}]));
    shop.write("w.toml", MAY_MERGE);
    let work = r#"case $GITCREW_TASK_ID in t) touch new;; *) echo '{"approve": false, "notes": "No"}';; esac"#;
    let drain = || {
        shop.worker("w", work, &["--drain", "--config=w.toml"])
            .wait()
            .ok()
    };
    drain();
    assert_has(
        shop.out("report"),
        &["added nothing to its earlier changes"],
    );
    shop.out("approve t");
    drain();
    assert_has(
        shop.out("report"),
        &[
            "Merged (1)",
            "turned down by w in round 2, then approved by tester",
        ],
    );
}

#[test]
fn a_model_with_no_tools_and_a_claim_by_hand_can_review_code() {
    let shop = Shop::new(MAY_MERGE);
    let task =
        |id, review| json!({"id": id, "code": true, "input": "echo new > a.txt", "review": review});
    shop.add(json!([task("m", "model"), task("h", "hand")]));
    shop.out("work --agent w --can job --config worker.toml --drain --exec sh");

    let script = Script::of([say("Fine by me!"), say(r#"{"approve": true, "notes": ""}"#)]);
    let mut model = shop.gitcrew(&[
        "work",
        "--agent",
        "m",
        "--can",
        "model",
        "--drain",
        "--config",
        "worker.toml",
    ]);
    Process::start(model.args(script.flags())).wait().ok();
    assert_has(script.last().text(), &["echo new > a.txt", "-one\n+new"]);

    let claimed = shop.json(&["claim", "--agent", "me", "--can", "hand"]);
    assert_has(&claimed, &["echo new > a.txt", "gitcrew show h --diff"]);
    let token = shop.task("h.review-1")["claim"]["token"]
        .as_str()
        .unwrap()
        .to_owned();
    let complete = |result| shop.run(&["complete", "--token", &token, "--result", result]);
    complete("yes").fails(1, "the claim still stands");
    complete(r#"{"approve": true}"#).ok();
    assert_eq!(column(&shop.json(&["list"]), "state"), ["completed"; 4]);
}

#[test]
fn a_reset_takes_back_the_merge_that_waited_for_the_verdict() {
    let shop = Shop::new(MAY_MERGE);
    shop.add(
        json!([{"id": "t", "code": {"merge": "main"}, "approval": true, "input": "touch new"}]),
    );
    shop.work("w");
    shop.out("reset t --downstream");
    assert_eq!(shop.steps("t", "merge")[0]["state"], "cancelled");
}
