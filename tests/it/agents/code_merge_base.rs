//! The merge base: a merge lands only the task's own changes. If the task was built on unmerged
//! work, the merge waits for that work or is refused.

use serde_json::{Value, json};

use super::code_shop::{MAY_MERGE, PROTECT_MAIN, Shop, assert_failed, assert_says, endings};
use crate::support::until;

fn files(shop: &Shop, branch: &str) -> String {
    let listed = shop.git("hub.git", &["ls-tree", "--name-only", branch]);
    let is_new = |name: &&str| ![".gitignore", "a.txt", "lib"].contains(name);
    Vec::from_iter(listed.lines().filter(is_new)).join(" ")
}

/// `b` depends on `a`, and both have completed.
fn pair(b_code: Value) -> Shop {
    let shop = Shop::new(MAY_MERGE);
    shop.add(json!([
        {"id": "b", "group": "night", "code": b_code, "depends_on": ["a"], "input": "touch b"},
        {"id": "a", "group": "night", "code": true, "input": "echo $GITCREW_TASK_ID $$ >> a"},
    ]));
    shop.work("w");
    shop
}

#[test]
fn a_dependency_that_awaits_review_is_merged_first_or_not_at_all() {
    let shop = pair(json!({"merge": "main"}));
    assert_failed(&shop.steps("b", "merge")[0], "review and merge a first");
    shop.cli("merge b").fails(1, "review and merge a first");
    assert_eq!(files(&shop, "main"), "");

    let steps = shop.out("merge --group night --into main");
    assert_eq!(
        Vec::from_iter(steps.lines().map(|it| &it[..8])),
        ["a-merge-", "b-merge-"]
    );
    assert_eq!(shop.out("merge b a --into main"), steps);
    shop.work("w");
    assert_eq!(files(&shop, "main"), "a b");
}

#[test]
fn a_dependency_that_was_rejected_or_redone_never_lands_through_its_dependent() {
    let shop = pair(json!(true));
    shop.run(&["retry", "a", "--note", "Again"]).ok();
    shop.work("w");
    assert_eq!(shop.task("b")["stale"], true);
    shop.cli("merge b --into main")
        .fails(1, "b was built on work that has been sent back since");

    // Whoever vouches for `b` still can't bring the first version of `a` in.
    shop.out("edit b --unset spec");
    shop.cli("merge b --into main")
        .fails(1, "review and merge a first");
    shop.out("cancel a");
    shop.out("edit b --unset spec");
    shop.cli("merge b --into main").fails(1, "(a is cancelled)");

    shop.out("retry a b");
    shop.work("w");
    shop.merge("a b --into main");
    assert_eq!(files(&shop, "main"), "a b");
    assert_eq!(
        shop.at("main", "a"),
        shop.at(&shop.pushed("a", "commit"), "a")
    );
    assert_eq!(shop.git("hub.git", &["rev-list", "--count", "main"]), "3\n");
    shop.out("verify");
}

#[test]
fn a_dependency_that_was_squashed_into_the_target_counts_as_merged() {
    let shop = pair(json!(true));
    let branch = shop.pushed("a", "branch");
    shop.commit(&format!(
        "git fetch -q; git merge -q --squash origin/{branch}"
    ));
    shop.commit("echo rewritten > a");
    shop.merge("b --into main");
    assert_eq!(files(&shop, "main"), "a b");
}

#[test]
fn work_on_last_nights_branch_is_merged_with_no_second_attempt_once_that_is_squashed() {
    for (has_target, deletes) in [(false, true), (true, false), (true, true)] {
        let shop = Shop::new(MAY_MERGE);
        let task = |id, into, on: &[&str]| json!({"id": id, "code": {"merge": into}, "depends_on": on, "input": format!("echo {id} > {id}")});
        shop.add(json!([task("a", "night/1", &[])]));
        shop.work("w");
        // With a target that has moved, `b` lands as a new commit.
        shop.add(json!([{"id": "b", "code": true, "depends_on": ["a"], "input": "echo b > b"}]));
        shop.work("w");
        if has_target {
            shop.by_hand(
                "git fetch -q; git checkout -q night/1; git commit -qm Moved --allow-empty
                git push -q; git checkout -q main",
            );
        }
        shop.merge("b --into night/1");
        shop.add(json!([task("c", "night/2", &["b"])]));
        if has_target {
            shop.add(json!([task("d", "night/2", &[])]));
        }
        shop.work("w");
        let step = &shop.steps("c", "merge")[0];
        assert_failed(
            step,
            "merge night/1 into main or night/2 first, and then run `gitcrew merge c",
        );

        shop.commit("git fetch -q; git merge -q --squash origin/night/1");
        if deletes {
            shop.by_hand("git push -q origin :night/1");
        }
        shop.merge("c");
        let expected = if has_target { "a b c d" } else { "a b c" };
        assert_eq!(files(&shop, "night/2"), expected);
        assert_eq!(endings(&shop.task("c")), ["completed"]);
        let proposed = shop.git("hub.git", &["diff", "--name-only", "main...night/2"]);
        assert_eq!(proposed.replace('\n', " ").trim(), &expected[4..]);
        shop.out("verify");
    }
}

#[test]
fn a_chain_merges_by_itself_though_its_first_merge_is_delayed_and_then_conflicts() {
    let shop = Shop::new(&format!("{MAY_MERGE}[checks]\ntests = 'true'"));
    let task = |id, on: &[&str]| json!({"id": id, "code": {"merge": "main"}, "depends_on": on, "input": format!("touch {id}")});
    shop.add(json!([
        {"id": "a", "group": "first", "code": {"merge": "main"}, "check": "tests",
         "input": "if [ -e a ]; then echo both; else echo ours; fi > a.txt; touch a"},
        task("b", &["a"]), task("c", &["a"]), task("d", &["b", "c"]),
    ]));
    // Delays the merge of `a`: only a worker that has the check can do it, and `w` has exited by
    // the time that `main` accepts pushes again.
    shop.pre_receive(PROTECT_MAIN);
    shop.coder("w", &["--drain", "--group", "first"])
        .wait()
        .ok();
    shop.pre_receive("");
    shop.cli("merge a").ok();
    shop.configure(MAY_MERGE);
    let worker = shop.coder("other", &["--slots", "2"]);
    until("the other steps wait", || {
        let waits = |id: &&str| {
            shop.steps(id, "merge")
                .iter()
                .any(|it| it["depends_on"][1].is_string())
        };
        ["b", "c", "d"].iter().all(waits).then_some(())
    });
    worker.signal(libc::SIGTERM);
    assert!(!worker.wait().stderr.contains("paus"));
    assert_eq!(files(&shop, "main"), "");

    shop.commit("echo theirs > a.txt");
    shop.configure(&format!("{MAY_MERGE}[checks]\ntests = 'true'"));
    let workers = ["w", "other"].map(|agent| shop.coder(agent, &["--drain", "--slots", "2"]));
    workers.into_iter().for_each(|it| drop(it.wait().ok()));
    assert_eq!(files(&shop, "main"), "a b c d");
    assert_eq!(shop.at("main", "a.txt"), "both\n");
    for id in ["b", "c", "d"] {
        assert_eq!(endings(&shop.steps(id, "merge")[0]), ["completed"]);
    }
    shop.cli("verify").ok();
}

#[test]
fn a_target_may_lag_behind_the_branch_that_it_was_cut_from_but_gets_no_other_branch() {
    let shop = Shop::new(MAY_MERGE);
    shop.by_hand(
        "git push -q origin main:night/old main:night/x; git checkout -qb dev
        for f in dev1 dev2; do touch $f; git add .; git commit -qm $f; done
        git push -q origin dev dev~1:refs/heads/night/dev; git checkout -q main",
    );
    shop.commit("touch newer");
    shop.add(json!([
        {"id": "one", "code": {"merge": "night/old"}, "input": "touch one"},
        {"id": "two", "code": {"merge": "night/old"}, "input": "touch two"},
        {"id": "cut", "code": {"base": "dev", "merge": "night/dev"}, "input": "touch cut"},
        {"id": "dev", "code": {"base": "dev", "merge": "main"}, "input": "touch mine"},
        {"id": "queue", "code": {"base": "gitcrew", "merge": "main"}, "input": "touch mine"},
        {"id": "t", "code": true, "input": "echo ours > a.txt"},
    ]));
    shop.work("w");
    assert_eq!(files(&shop, "night/old"), "newer one two");
    assert_eq!(files(&shop, "night/dev"), "cut dev1 dev2");
    assert_failed(&shop.steps("dev", "merge")[0], "merge dev into main first");
    assert_failed(
        &shop.steps("queue", "merge")[0],
        "built on the queue's branch",
    );

    shop.by_hand(
        "git checkout -q night/x; echo x | tee x > a.txt; git add .; git commit -qm x; git push -q",
    );
    shop.merge("t --into night/x");
    assert_says(
        shop.task("t")["attempts"][0]["unmerged"].as_str().unwrap(),
        "conflicts with night/x",
    );
    shop.cli("merge t --into main")
        .fails(1, "merge night/x into main first");
    assert_eq!(files(&shop, "main"), "newer");
}

#[test]
fn a_name_that_can_be_no_branch_is_refused_before_any_work() {
    let shop = pair(json!(true));
    for (code, words) in [
        ("{}", "write true for a checkout"),
        (r#"{"merge": "night/*"}"#, "name one branch"),
        (r#"{"base": "refs/heads/x"}"#, "leave out refs/heads/"),
        (r#"{"merge": "a..b"}"#, "isn't a valid branch name"),
    ] {
        let set = format!("code={code}");
        shop.run(&["add", "x", "--type", "code", "--set", &set])
            .fails(1, words);
    }
    for into in ["mian", "origin/main"] {
        shop.run(&["merge", "a", "--into", into])
            .fails(1, "did you mean \"main\"?");
    }
    assert_eq!(shop.steps("a", "merge"), [Value::Null; 0]);
}
