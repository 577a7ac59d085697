//! What follows a task on code: the merge task, and the task that runs the operator's hook.

use serde_json::{Value, json};

use super::code_shop::{
    BRIEFED, MAY_MERGE, PROTECT_MAIN, Shop, assert_failed, assert_says, endings,
};

fn id(task: &Value) -> &str {
    task["id"].as_str().unwrap()
}

#[test]
fn a_night_of_tasks_in_many_slots_and_workers_is_all_merged() {
    let shop = Shop::new(&format!("{MAY_MERGE}[checks]\ntests = 'test -e a.txt'"));
    let task = |n| {
        json!({"id": format!("t{n}"), "group": "night", "code": {"merge": "main"},
               "check": "tests", "input": format!("echo {n} > f{n}")})
    };
    shop.add((0..10).map(task).collect());
    // Two of the workers share a state folder, and therefore a clone.
    let workers = ["a", "a", "b"].map(|agent| shop.coder(agent, &["--drain", "--slots", "3"]));
    workers.into_iter().for_each(|it| drop(it.wait().ok()));
    for n in 0..10 {
        assert_eq!(shop.at("main", &format!("f{n}")), format!("{n}\n"));
    }
    let tasks = shop.json(&["list", "--group", "night"]);
    let tasks = tasks.as_array().unwrap();
    assert_eq!(tasks.len(), 20);
    assert!(
        tasks.iter().all(|it| endings(it) == ["completed"]),
        "{tasks:#?}"
    );
    assert_eq!(shop.work_branches(), [""; 0]);
    let messages = shop.git("hub.git", &["log", "--format=%B", "main"]);
    assert!(!messages.contains("skip ci"), "{messages}");
    shop.cli("verify").ok();
}

#[test]
fn a_refused_merge_keeps_the_branch_and_can_be_repeated() {
    let shop = Shop::new(MAY_MERGE);
    shop.pre_receive(PROTECT_MAIN);
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "input": "echo more >> a.txt"}]));
    shop.work("w");
    let step = &shop.steps("t", "merge")[0];
    assert_failed(step, "main takes only pull requests");
    assert_eq!(endings(step).len(), 1);
    assert_eq!(shop.work_branches(), [shop.pushed("t", "branch")]);
    assert_eq!(shop.at("main", "a.txt"), "one\n");

    shop.pre_receive("");
    for result in ["was merged into main", "is already in main"] {
        shop.run(&["retry", id(step)]).ok();
        shop.work("w");
        assert_says(shop.task(id(step))["result"].as_str().unwrap(), result);
        assert_eq!(shop.tip("main"), shop.pushed("t", "commit"));
    }
    assert_eq!(endings(&shop.task("t")), ["completed"]);
    assert_says(&shop.out("show t --diff"), "+more");
}

#[test]
fn cancelling_a_result_that_waits_cancels_its_merge() {
    let shop = Shop::new(MAY_MERGE);
    let code = json!({"merge": "main"});
    shop.add(json!([{"id": "t", "code": code, "approval": true, "input": "echo more >> a.txt"}]));
    shop.work("w");
    shop.out("cancel t");
    assert_eq!(shop.steps("t", "merge")[0]["state"], "cancelled");
    assert_eq!(shop.at("main", "a.txt"), "one\n");
}

#[test]
fn a_person_queues_the_merge_of_the_commit_that_they_reviewed() {
    let shop = Shop::new(MAY_MERGE);
    shop.add(json!([{"id": "t", "code": true, "input": "echo more >> a.txt"}]));
    shop.cli("merge t --into main").fails(1, "t is pending");
    shop.work("w");
    assert_eq!(shop.steps("t", "merge"), [Value::Null; 0]);
    shop.cli("merge t").fails(2, "--into main");
    shop.cli("merge t --into a:b").fails(2, "valid branch");
    shop.cli("merge t --into gitcrew").fails(1, "own branches");

    let asked = shop.cli("merge t --into main").ok();
    assert_says(&asked.stderr, "no worker has taken the merge");
    let reviewed = asked.stdout;
    assert_eq!(shop.out("merge t --into main"), reviewed);
    shop.cli("retry t").ok();
    shop.work("w");
    assert_failed(&shop.task(reviewed.trim()), "with another commit");
    assert_eq!(shop.at("main", "a.txt"), "one\n");

    shop.by_hand("git push -q origin main:release");
    let ungranted = shop.out("merge t --into release");

    shop.merge("t --into night/1");
    assert_eq!(shop.task(ungranted.trim())["state"], "pending");
    assert_eq!(shop.at("night/1", "a.txt"), "one\nmore\nmore\n");
}

#[test]
fn after_a_conflict_the_task_runs_again_on_its_edits_merged_with_the_target() {
    let shop = Shop::new(MAY_MERGE);
    let script = format!(
        r#"{BRIEFED}; if [ -e kept ]; then cp a.txt "$WORLD/seen"; echo both > a.txt
        else echo ours > a.txt; touch kept; fi"#
    );
    shop.add(json!([{"id": "t", "code": true, "max_retries": 0, "input": script}]));
    shop.work("w");
    shop.commit("echo theirs > a.txt; touch other");
    shop.merge("t --into main");
    let reason = "the commit wasn't merged: it conflicts with main in a.txt";
    assert_eq!(endings(&shop.task("t")), ["completed"; 2]);
    assert_eq!(shop.task("t")["attempts"][0]["unmerged"], reason);
    assert_says(&shop.briefing("t", 2), reason);
    assert_says(&shop.lines("seen").join("\n"), "ours\n=======\ntheirs");
    assert_eq!(shop.changed("t"), "M a.txt\nA kept\n");
    // The new commit hasn't been reviewed.
    assert_eq!(shop.at("main", "a.txt"), "theirs\n");

    shop.merge("t --into main");
    assert_eq!(shop.at("main", "a.txt"), "both\n");
    let history = shop.git("hub.git", &["log", "-m", "--patch", "main"]);
    assert!(!history.contains("<<<<<<<"), "{history}");
}

#[test]
fn the_report_counts_the_rejections_from_before_a_conflict() {
    let shop = Shop::new(MAY_MERGE);
    let script = "echo ours > a.txt; echo more >> tries";
    shop.add(json!([{"id": "t", "code": true, "input": script, "review": {"agent": "me"}}]));
    let review = |approve: bool| {
        shop.work("w");
        let open = shop.json(&["list", "--state=pending"]);
        let id = id(&open[0]);
        let token = shop.out(&format!("claim {id} --agent me"));
        let verdict = json!({"approve": approve, "notes": "so"}).to_string();
        shop.run(&[
            "complete",
            id,
            "--token",
            token.trim(),
            "--result",
            &verdict,
        ])
        .ok();
    };
    review(false);
    review(true);
    shop.commit("echo theirs > a.txt");
    shop.merge("t --into main");
    review(true);
    assert_says(&shop.out("report"), "1 earlier rejection");
}

#[test]
fn tasks_that_all_add_to_one_file_are_each_redone_once_at_most() {
    let shop = Shop::new(MAY_MERGE);
    let task = |n| {
        let note =
            format!("sed -i '/^[<=>]/d' a.txt; grep -q note{n} a.txt || echo note{n} >> a.txt");
        json!({"id": format!("t{n}"), "code": {"merge": "main"}, "input": note})
    };
    shop.add((0..7).map(task).collect());
    let worked = shop.coder("w", &["--drain", "--slots", "4"]).wait().ok();
    assert!(!worked.stderr.contains("paused"), "{}", worked.stderr);
    assert_eq!(shop.at("main", "a.txt").matches("note").count(), 7);
    let attempts = Vec::from_iter((0..7).map(|n| endings(&shop.task(&format!("t{n}"))).len()));
    assert_eq!(attempts.iter().max(), Some(&2), "{attempts:?}");
    shop.out("verify");
}

#[test]
fn a_retry_renews_the_allowance_for_conflicts() {
    let shop = Shop::new(MAY_MERGE);
    // While it works, someone else changes the same line, until its sixth attempt.
    let script = r#"echo ours $GITCREW_ATTEMPT > a.txt; [ $GITCREW_ATTEMPT -lt 6 ] || exit 0
        cd "$WORLD/dev"; echo theirs $GITCREW_ATTEMPT > a.txt; git commit -qam Theirs; git push -q origin main"#;
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "input": script}]));
    shop.work("w");
    assert_eq!(endings(&shop.task("t")).len(), 4);
    assert_says(&shop.out("report"), "`gitcrew retry t` lets it try again");
    shop.out("retry t");
    shop.work("w");
    assert_eq!(shop.at("main", "a.txt"), "ours 6\n");
}

#[test]
fn a_lost_race_is_merged_again_and_the_merged_tree_must_pass_the_check() {
    // The check's second run is its first on a merged tree. During that run, someone else pushes.
    let shop = Shop::new(&format!(
        r#"{MAY_MERGE}[checks]
tests = '''
echo run >> WORLD/runs
if [ $(wc -l < WORLD/runs) = 2 ]; then git -C WORLD/dev push -q origin main; fi
test "$(cat)" = done || exit 9
test ! -e needs-b || test -e lib/b.txt || {{ echo b is gone; exit 1; }}
'''"#
    ));
    let script = r#"if [ -e needs-b ]; then rm needs-b; else rm lib/b.txt
        cd "$WORLD/dev"; git push -q origin main~1:main; fi; echo done"#;
    shop.by_hand("for f in first needs-b; do touch $f; git add $f; git commit -qm $f; done");
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "check": "tests", "input": script}]));
    shop.work("w").stderr.find("merging again").unwrap();
    let task = shop.task("t");
    let why = task["attempts"][0]["unmerged"].as_str().unwrap();
    assert_says(
        why,
        "once merged with main, the check `tests` exited with 1:\nb is gone",
    );
    assert_eq!(endings(&task), ["completed"; 2]);
    let files = shop.git("hub.git", &["ls-tree", "-r", "--name-only", "main"]);
    assert_eq!(files, ".gitignore\na.txt\nfirst\n");
    // The last merge needed no check: it was a fast-forward to a commit that had just passed.
    assert_eq!(shop.lines("runs").len(), 4);
}

#[test]
fn nothing_is_merged_into_the_queue_or_from_anywhere_but_a_work_branch() {
    let shop = Shop::new(
        "[repos.this]\nmerge = '*'\n[repos.alias]\nurl = 'file://WORLD/hub.git'\nmerge = '*'\n",
    );
    shop.by_hand("git push -q origin main:gitcrew-work/other
        git checkout -qb private; touch private; git add .; git commit -qm x; git push -q origin private");
    let (main, private) = (shop.tip("main"), shop.tip("private"));
    let task = |id, code| json!({"id": id, "code": code, "input": "touch new"});
    shop.add(json!([
        task("queue", json!({"merge": "gitcrew"})),
        task("alias", json!({"repo": "alias", "merge": "gitcrew"})),
        task("work", json!({"merge": "gitcrew-work/other"})),
        task("commit", json!(true)),
        task("branch", json!(true)),
    ]));
    shop.work("w");
    assert_eq!(shop.task("queue")["state"], "pending");
    for id in ["alias", "work"] {
        assert_failed(&shop.steps(id, "merge")[0], "one of gitcrew's own branches");
    }
    assert!(!shop.git("hub.git", &["ls-tree", "gitcrew"]).contains("new"));

    for (id, field) in [("commit", "commit"), ("branch", "branch")] {
        let mut attempts = shop.task(id)["attempts"].clone();
        attempts[0]["code"]["commit"] = private.as_str().into();
        if field == "branch" {
            attempts[0]["code"]["branch"] = "private".into();
        }
        let set = format!("attempts={attempts}");
        shop.run(&["edit", id, "--set", &set]).ok();
        shop.run(&["merge", id, "--into", "main"]).ok();
    }
    shop.work("w");
    assert_failed(&shop.steps("commit", "merge")[0], "is no longer at");
    assert_failed(
        &shop.steps("branch", "merge")[0],
        "no commit on a gitcrew-work/",
    );
    assert_eq!(shop.tip("main"), main);
}

#[test]
fn the_hook_runs_after_completion_and_gets_text_only_as_data() {
    let shop = Shop::new(&format!(
        r#"{MAY_MERGE}hook = '''
printf '%s\n' "$GITCREW_TASK_ID" "$GITCREW_CODE_REPO" "$GITCREW_CODE_BASE" "$GITCREW_CODE_COMMIT"
git ls-remote "$GITCREW_CODE_URL" "$GITCREW_CODE_BRANCH" | cut -f1
cat "$GITCREW_TITLE_FILE" "$GITCREW_RESULT_FILE"
'''"#
    ));
    let (name, title) = ("$(touch $WORLD/ran)", "'; touch $WORLD/ran; '");
    shop.add(json!([
        {"id": name, "title": title, "code": {"merge": "main"}, "input": "touch new; echo Done"},
        {"id": "fails", "code": true, "max_retries": 0, "input": "touch new; false"},
    ]));
    shop.work("w");
    let commit = shop.pushed(name, "commit");
    assert_eq!(
        shop.steps(name, "hook")[0]["result"],
        format!("{name}\nthis\nmain\n{commit}\n{commit}\n{title}Done")
    );
    assert!(!shop.path("ran").exists());
    assert_eq!(shop.steps("fails", "hook"), [Value::Null; 0]);
    assert_eq!(shop.tip("main"), commit);
    assert_eq!(shop.tip(&shop.pushed(name, "branch")), commit);
}

#[test]
fn a_pause_stops_a_merge_whose_check_is_already_running() {
    let shop = Shop::new(MAY_MERGE);
    let (checking, go) = (shop.path("checking"), shop.path("go"));
    let check = format!(
        "if [ -e b.txt ]; then touch {checking:?}; until [ -e {go:?} ]; do sleep 0.05; done; fi"
    );
    shop.configure(&format!("{MAY_MERGE}[checks]\ntests = '{check}'"));
    shop.add(json!([{"id": "t", "code": {"merge": "main"}, "check": "tests", "approval": true, "input": "echo more >> a.txt"}]));
    shop.work("w");
    shop.commit("echo new > b.txt");
    shop.out("approve t");
    let worker = shop.coder("w", &["--drain"]);
    crate::support::until("the merge is being checked", || {
        checking.exists().then_some(())
    });
    shop.out("pause");
    shop.write("go", "");
    worker.wait().ok();
    assert_eq!(shop.at("main", "a.txt"), "one\n");
    shop.out("resume");
    shop.work("w");
    assert_eq!(shop.at("main", "a.txt"), "one\nmore\n");
    assert_eq!(endings(&shop.steps("t", "merge")[0]), ["completed"]);
}
