//! How `wait`, `list` and `retry` treat the merge tasks of a night's work.

use serde_json::json;

use super::code_shop::{MAY_MERGE, PROTECT_MAIN, Shop};
use crate::support::{assert_has, until};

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
