//! Tasks on code: the checkout, the branch, and resuming from earlier edits.

use serde_json::json;

use super::code_shop::{BRIEFED, PROTECT_MAIN, Shop, assert_failed, assert_says, endings};
use crate::support::script::{Gate, Script, run, say};
use crate::support::{World, outcomes, until};

const THIS: &str = "[repos.this]\n";

#[test]
fn an_attempt_pushes_only_a_branch_of_its_own_and_records_the_commit() {
    let shop = Shop::new(THIS);
    shop.pre_receive(PROTECT_MAIN);
    let main = shop.tip("main");
    shop.add(json!([
        {"id": "plan", "input": "echo steps > results/plan.md", "outputs": ["results/plan.md"]},
        {"id": "fix", "title": "Fix it [skip ci]", "code": true, "depends_on": ["plan"],
         "outputs": ["results/report.md"], "input": r#"
            test -z "$(git status --porcelain)$(git remote)"
            test "$(git log --format=%s)" = Start
            cat "$GITCREW_INPUTS/results/plan.md" >> a.txt
            git commit -qam 'Its own commit'
            rm -r lib; echo now a file > lib
            echo : > run.sh; chmod +x run.sh; ln -s a.txt link
            mkdir build; echo x > build/x; echo x > debug.log
            echo fine > results/report.md
            echo 'Done [ci skip]'"#},
    ]));
    shop.work("w");

    let (branch, commit) = (shop.pushed("fix", "branch"), shop.pushed("fix", "commit"));
    assert!(branch.starts_with("gitcrew-work/fix-"), "{branch}");
    assert_eq!(shop.work_branches(), [branch.as_str()]);
    assert_eq!((shop.tip(&branch), shop.tip("main")), (commit, main));
    assert_eq!(
        shop.changed("fix"),
        "M a.txt\nA lib\nD lib/b.txt\nA link\nA run.sh\n"
    );
    assert_eq!(shop.at(&branch, "a.txt"), "one\nsteps\n");
    let tree = shop.git("hub.git", &["ls-tree", &branch, "link", "run.sh"]);
    let modes: Vec<_> = tree.lines().map(|line| &line[..6]).collect();
    assert_eq!(modes, ["120000", "100755"]);
    assert_eq!(
        shop.git("hub.git", &["log", "-1", "--format=%B", &branch]),
        "Fix it (skip ci)\n\nDone (ci skip)\n\nTask: fix\n\n"
    );
    assert_eq!(shop.at("gitcrew", "results/report.md"), "fine\n");
    shop.cli("verify").ok();
}

#[test]
fn show_diff_prints_the_tasks_own_changes_as_a_patch_that_applies() {
    let shop = Shop::new(THIS);
    shop.add(json!([
        {"id": "first", "code": true, "input": "echo first > first.txt"},
        {"id": "second", "code": true, "depends_on": ["first"],
         "input": r"printf '\033[2J\r\n' >> a.txt; printf '\0\377' > data.bin"},
        {"id": "plain", "input": ":"},
    ]));
    shop.cli("show first --diff").fails(1, "pushed no changes");
    shop.work("w");
    shop.cli("show plain --diff").fails(1, "has no `code`");
    let patch = shop.out("show second --diff");
    assert_says(&patch, "+\x1b[2J\r\n");
    assert!(!patch.contains("first.txt"), "{patch}");
    shop.write("patch", patch);
    shop.by_hand("git apply ../patch");
    assert_eq!(std::fs::read(shop.path("dev/data.bin")).unwrap(), [0, 255]);
}

#[test]
fn a_task_gets_another_repository_only_by_the_operators_name_for_it() {
    let shop = Shop::new("[repos.api]\nurl = 'WORLD/api.git'\nmerge = 'main'\n");
    shop.start_repository("api.git", "api");
    shop.git("api", &["tag", "-am", "First", "v1"]);
    shop.write("api/later.txt", "later");
    shop.git("api", &["add", "--all"]);
    shop.git("api", &["commit", "-qm", "Later"]);
    shop.git("api", &["push", "-q", "origin", "main", "v1"]);
    shop.add(json!([
        {"id": "named", "code": {"repo": "api", "base": "v1", "merge": "main"},
         "input": "test ! -e later.txt; echo new > a.txt"},
        {"id": "address", "code": shop.path("api.git"), "input": "echo x > a.txt"},
        {"id": "this", "code": true, "input": "echo x > a.txt"},
    ]));
    shop.work("w");
    assert_eq!(shop.git("api.git", &["show", "main:a.txt"]), "new\n");
    assert_eq!(shop.git("api.git", &["show", "main:later.txt"]), "later");
    assert_eq!(shop.at("main", "a.txt"), "one\n");
    for id in ["address", "this"] {
        assert_eq!(shop.task(id)["state"], "pending");
    }
    shop.cli("show named --diff").fails(1, "[repos.api]");
    assert_says(&shop.out("show named --diff --config worker.toml"), "+new");
}

#[test]
fn a_queue_on_the_default_branch_is_a_base_like_any_other() {
    let shop = Shop(World::new());
    shop.configure(THIS);
    shop.add(json!([{"id": "t", "code": true, "input": "test -e gitcrew.json; echo x > new"}]));
    shop.work("w");
    assert_eq!(shop.changed("t"), "A new\n");
    assert!(!shop.files().contains(&"new".to_owned()));
}

#[test]
fn a_dependent_task_starts_from_its_dependencies_changes() {
    let shop = Shop::new(THIS);
    let resolve = format!(
        "{BRIEFED}; test -e left; test -e right; grep -q '^<<<<<<<' a.txt
         case $GITCREW_ATTEMPT in 1) echo half > half;; *) echo both > a.txt;; esac"
    );
    shop.add(json!([
        {"id": "left", "code": true, "input": "echo left > a.txt; touch left; rm lib/b.txt"},
        {"id": "right", "code": true, "input": "echo right | tee a.txt lib/b.txt; touch right"},
        {"id": "review", "depends_on": ["left"], "input": "echo fine"},
        {"id": "both", "code": true, "depends_on": ["review", "right"], "input": resolve},
    ]));
    shop.work("w");
    assert_eq!(
        endings(&shop.task("both")),
        ["conflict markers are left in a.txt", "completed"]
    );
    assert_says(&shop.briefing("both", 1), "one side was kept: lib/b.txt");
    for attempt in [1, 2] {
        assert_says(&shop.briefing("both", attempt), "in these files: a.txt");
    }
    assert_eq!(shop.changed("both"), "M a.txt\nA half\n");
    assert_eq!(shop.at(&shop.pushed("both", "branch"), "a.txt"), "both\n");
}

#[test]
fn after_a_failed_check_the_next_attempt_starts_from_the_edits_with_the_reason() {
    let check = "echo junk | tee junk lib/b.txt; grep -qx three a.txt || { echo three is missing; exit 3; }";
    let shop = Shop::new(&format!("{THIS}[checks]\ntests = '{check}'"));
    let script = format!(
        "{BRIEFED}; if grep -q two a.txt; then echo three; else echo two; fi > next; cat next >> a.txt; rm next"
    );
    shop.add(
        json!([{"id": "t", "code": true, "check": "tests", "max_retries": 0, "input": script}]),
    );
    shop.work("here");
    assert_failed(&shop.task("t"), "the check `tests` exited with 3");
    assert_eq!(shop.at(&shop.pushed("t", "commit"), "a.txt"), "one\ntwo\n");
    assert_eq!(shop.work_branches(), [""; 0]);
    assert_says(&shop.out("show t --diff"), "+two");

    shop.commit("echo moved > moved.txt");
    shop.cli("retry t").ok();
    shop.work("elsewhere");
    assert_says(&shop.briefing("t", 2), "three is missing");
    assert_says(&shop.briefing("t", 2), "edits of an earlier attempt");
    let branch = shop.pushed("t", "branch");
    assert_eq!(shop.at(&branch, "a.txt"), "one\ntwo\nthree\n");
    assert_eq!(shop.changed("t"), "M a.txt\n");
    assert_eq!(shop.tip(&format!("{branch}^")), shop.tip("main"));
    assert_eq!(shop.work_branches(), [branch]);
}

#[test]
fn after_a_time_out_the_next_attempt_starts_from_the_edits() {
    let shop = Shop::new(THIS);
    let script = format!(
        "{BRIEFED}; test -e half || {{ touch half $WORLD/began; sleep 600; }}; touch whole"
    );
    shop.add(json!([
        {"id": "t", "code": true, "timeout_seconds": 2, "max_retries": 0, "input": script}
    ]));
    shop.work("here");
    until("the time runs out after the checkout is made", || {
        if !shop.path("began").exists() {
            shop.cli("reset t").ok();
            shop.work("here");
        }
        shop.path("began").exists().then_some(())
    });
    assert_failed(&shop.task("t"), "timed out");
    assert_eq!(shop.changed("t"), "A half\n");
    shop.cli("edit t --set timeout_seconds=600").ok();
    shop.cli("retry t").ok();
    shop.work("elsewhere");
    assert_says(&shop.briefing("t", 2), "timed out");
    assert_eq!(shop.changed("t"), "A half\nA whole\n");
}

#[test]
fn a_retry_with_a_note_goes_on_and_an_edit_or_a_reset_starts_afresh() {
    let shop = Shop::new(THIS);
    let script = format!("{BRIEFED}; echo more >> a.txt");
    shop.add(json!([{"id": "t", "code": true, "input": script}]));
    let after = |steer: &[&[&str]]| {
        steer.iter().for_each(|args| drop(shop.run(args).ok()));
        shop.work("w");
        shop.at(&shop.pushed("t", "branch"), "a.txt")
    };
    assert_eq!(after(&[]), "one\nmore\n");
    let noted = after(&[&["retry", "t", "--note", "Once more"]]);
    assert_eq!(noted, "one\nmore\nmore\n");
    assert_says(&shop.briefing("t", 2), "Once more");
    assert_eq!(shop.work_branches().len(), 1);
    assert_eq!(after(&[&["reset", "t"]]), "one\nmore\n");
    let edit = ["edit", "t", "--input", "echo other >> a.txt"];
    assert_eq!(after(&[&edit, &["retry", "t"]]), "one\nother\n");
    assert_eq!(shop.work_branches().len(), 1);
}

#[test]
fn a_retry_with_a_note_that_changes_nothing_waits_for_a_person() {
    let shop = Shop::new(THIS);
    shop.add(json!([{"id": "t", "code": true, "input": "touch new"}]));
    shop.work("w");
    shop.run(&["retry", "t", "--note", "Not so"]).ok();
    shop.work("w");
    let task = shop.task("t");
    assert_eq!(
        (endings(&task), &task["state"]),
        (vec!["completed"; 2], &json!("waiting"))
    );
    assert_says(
        task["why"].as_str().unwrap(),
        "added nothing to its earlier changes",
    );
}

#[test]
fn a_task_that_changes_nothing_runs_once_waits_and_then_has_nothing_to_merge() {
    let shop = Shop::new("[repos.this]\nmerge = 'main'\nhook = 'touch WORLD/hooked'");
    let start = shop.tip("main");
    shop.add(json!([
        {"id": "t", "group": "g", "code": {"merge": "main"}, "outputs": ["results/r.md"],
         "input": "touch a.txt; echo x | tee only.log results/r.md; git commit -q --allow-empty -m x"},
        {"id": "next", "group": "g", "code": true, "depends_on": ["t"], "input": "touch new"},
    ]));
    shop.work("w");
    assert_eq!(shop.states(), ["next pending", "t waiting"]);
    assert_eq!(
        (endings(&shop.task("t")), &shop.task("t")["result"]),
        (vec!["completed"], &json!("x"))
    );
    assert_eq!(shop.work_branches(), [""; 0]);

    shop.commit("touch moved");
    shop.out("approve t");
    assert_eq!(shop.out("merge t"), "");
    assert!(!shop.path("hooked").exists());
    shop.work("w");
    assert_eq!(shop.pushed("next", "base"), start);
    assert_eq!(
        [
            shop.steps("t", "merge").len(),
            shop.steps("t", "hook").len()
        ],
        [0, 0]
    );
    assert_says(
        &shop.out("list"),
        "it changed no file, so there is nothing to merge",
    );
    shop.out("verify");
}

#[test]
fn a_reviewer_may_pass_a_task_that_changes_nothing() {
    let shop = Shop::new(THIS);
    shop.add(
        json!([{"id": "t", "code": true, "review": "review", "input": "echo It is gone already."}]),
    );
    let both = r#"case $GITCREW_TASK_ID in t) sh;; *) grep -q 'changed no file' && echo '{"approve": true}';; esac"#;
    shop.worker("w", both, &["--drain", "--config", "worker.toml"])
        .wait()
        .ok();
    assert_eq!(shop.states(), ["t completed", "t.review-1 completed"]);
}

#[test]
fn edits_that_were_only_saved_go_on_against_the_same_base_though_it_has_moved() {
    let shop = Shop::new(THIS);
    let base = shop.tip("main");
    let script = format!(
        r#"{BRIEFED}; if [ -e half ]; then test ! -e moved.txt; touch whole; exit; fi
        echo half > half; rm lib/b.txt; touch "$WORLD/started"; sleep 600"#
    );
    shop.add(json!([{"id": "t", "code": true, "input": script}]));
    let worker = shop.coder("here", &["--grace", "100ms"]);
    until("it starts", || shop.path("started").exists().then_some(()));
    worker.signal(libc::SIGTERM);
    worker.wait();
    assert_eq!(shop.work_branches(), [""; 0]);

    shop.commit("echo moved > moved.txt");
    shop.work("elsewhere");
    assert_says(&shop.briefing("t", 1), "half, lib/b.txt");
    assert_eq!(shop.pushed("t", "base"), base);
    assert_eq!(shop.changed("t"), "A half\nD lib/b.txt\nA whole\n");
}

#[test]
fn work_that_an_outage_kept_from_being_pushed_is_not_paid_for_again() {
    let shop = Shop::new("[repos.api]\nurl = 'WORLD/api.git'\n");
    shop.start_repository("api.git", "api");
    shop.add(json!([{"id": "t", "code": "api", "max_retries": 1,
        "input": r#"echo paid >> "$WORLD/paid"; echo new > a.txt; mv "$WORLD/api.git" "$WORLD/away"; echo done"#}]));
    let worker = shop.coder("here", &["--grace", "100ms"]);
    worker.until_logged("trying again");
    worker.signal(libc::SIGTERM);
    worker.wait();

    std::fs::rename(shop.path("away"), shop.path("api.git")).unwrap();
    // The queue must not have these files, so only this machine does.
    assert!(
        !shop
            .git("hub.git", &["log", "--patch", "gitcrew"])
            .contains("bench")
    );
    shop.work("here");
    let task = shop.task("t");
    assert_eq!(
        (endings(&task), &task["result"]),
        (vec!["completed"], &json!("done"))
    );
    assert_eq!(shop.lines("paid"), ["paid"]);
    let file = format!("{}:a.txt", shop.pushed("t", "branch"));
    assert_eq!(shop.git("api.git", &["show", &file]), "new\n");
}

#[test]
fn after_a_crash_a_model_has_its_last_commit_and_its_saved_edits_on_top() {
    let shop = Shop::new("");
    let settings = format!("{THIS}[checks]\ntests = 'test -e third'");
    let (base, gate) = (shop.tip("main"), Gate::default());
    let script = Script::of([
        run("touch first"),
        say("too early"),
        run("mv first second"),
        run("test -e second && test ! -e moved && touch third").after(&gate),
        say("done"),
    ]);
    shop.add(json!([{"id": "t", "code": true, "check": "tests", "input": "Go"}]));
    let worker = shop.agent("here", &script, &settings, &["--lease", "2s"]);
    until("the second attempt's files are saved", || {
        let log = ["log", "--patch", "gitcrew", "--", "checkpoints/*bench.json"];
        let saved = shop.git("hub.git", &log);
        saved.contains("\"second\"").then_some(())
    });
    worker.signal(libc::SIGKILL);
    worker.wait();
    gate.open();

    shop.commit("touch moved");
    let worker = shop.agent("elsewhere", &script, &settings, &["--drain"]);
    worker.wait().ok();
    assert_eq!(
        outcomes(&shop.task("t")),
        ["failed", "expired", "completed"]
    );
    assert_eq!(shop.pushed("t", "base"), base);
    assert_eq!(shop.changed("t"), "A second\nA third\n");
    assert_eq!(shop.work_branches().len(), 1);
}
