//! What a task on code can't do: run code in the worker, or push what must not be pushed.

use serde_json::json;

use super::code_shop::{BRIEFED, MAY_MERGE, Shop, assert_failed, assert_says, endings};

#[test]
fn nothing_in_the_checkouts_git_folder_is_run_or_believed() {
    let shop = Shop::new(MAY_MERGE);
    let trap = r#"
        printf '#!/bin/sh\ntouch "%s/sprung"\n' "$WORLD" > .git/trap; chmod +x .git/trap
        mkdir -p .git/hooks
        for hook in pre-commit post-commit pre-push post-index-change reference-transaction; do
          cp .git/trap .git/hooks/$hook; done
        for key in core.fsmonitor filter.t.clean diff.external core.sshCommand; do
          git config $key "$PWD/.git/trap"; done
        echo '* filter=t' | tee .gitattributes > .git/info/attributes
        echo hidden > .git/info/exclude; echo x > hidden"#;
    let task = |id, input| json!({"id": id, "code": true, "input": input});
    shop.add(json!([
        task("trap", trap),
        task("gone", "rm -rf .git; touch new"),
        task(
            "elsewhere",
            r#"rm -rf .git; echo "gitdir: $WORLD/dev/.git" > .git; touch new"#
        ),
        task(
            "link",
            r#"rm -r lib; mkdir "$WORLD/out"; echo private > "$WORLD/out/b.txt"
            ln -s "$WORLD/out" lib; mkfifo pipe"#
        ),
        task(
            "blind",
            r#"if grep -rq "$WORLD" .git; then exit 1; fi
            test -z "$(find .git -type f -links +1)"; touch new"#
        ),
    ]));
    shop.work("w");
    assert!(!shop.path("sprung").exists());
    assert_eq!(shop.changed("trap"), "A .gitattributes\nA hidden\n");
    assert_eq!(shop.changed("link"), "A lib\nD lib/b.txt\n");
    for id in ["gone", "elsewhere", "blind"] {
        assert_eq!(shop.changed(id), "A new\n");
    }
}

#[test]
fn any_id_gets_a_branch_and_no_base_is_an_option_or_an_expression() {
    let shop = Shop::new(MAY_MERGE);
    let long = "é".repeat(100);
    let ids = ["--delete", "../x.lock", "a b~^:?*[\\@{", "A", "a", &long];
    let bases = [
        "--upload-pack=touch $WORLD/ran",
        "main~0",
        "main:x",
        "../../HEAD",
        "typo",
    ];
    let named = ids.iter().enumerate().map(|(n, id)| {
        json!({"id": id, "title": "\n\u{1b}[2J[no ci]\0", "code": {"merge": "main"},
               "input": format!("touch f{n}")})
    });
    let based = bases.iter().enumerate().map(
        |(n, base)| json!({"id": format!("b{n}"), "code": {"base": base}, "input": "touch new"}),
    );
    shop.add(named.collect());
    shop.work("w");
    let files = shop.git("hub.git", &["ls-tree", "--name-only", "main"]);
    assert_says(&files, "f0\nf1\nf2\nf3\nf4\nf5\n");
    let messages = shop.git("hub.git", &["log", "--format=%B", "main"]);
    assert!(!messages.contains(['\u{1b}', '[']), "{messages}");
    shop.git("hub.git", &["fsck", "--strict"]);

    // A worker each, or that many failures in a row would pause it.
    for (n, task) in based.enumerate() {
        shop.add(json!([task]));
        shop.work("w");
        assert_failed(&shop.task(&format!("b{n}")), "has no branch, tag or commit");
    }
    assert!(!shop.path("ran").exists());
}

#[test]
fn what_must_not_be_pushed_fails_the_attempt_and_the_other_edits_are_kept() {
    const KEY: &str = "sk-0123456789abcdef";
    let mut shop = Shop::new(MAY_MERGE);
    shop.0.env.push(("SOME_API_KEY".into(), KEY.into()));
    for (id, mistake, words, undo) in [
        (
            "key",
            "echo $SOME_API_KEY > env",
            "env: it holds one of the worker's keys",
            "test ! -e env",
        ),
        (
            "ci",
            "mkdir -p .GitHub/workflows; touch .GitHub/workflows/x.yml",
            "allow_ci_changes",
            "rm -r .GitHub",
        ),
        (
            "nested",
            "git init -q vendor; touch vendor/x",
            "vendor/ is a git repository of its own",
            ":",
        ),
        (
            "huge",
            "dd if=/dev/zero of=huge bs=1 count=1 seek=60000000",
            "huge is over the limit of 50 MiB",
            ":",
        ),
        (
            "name",
            "mkdir git~1; touch git~1/config",
            "git can't keep these files",
            ":",
        ),
    ] {
        let script =
            format!("{BRIEFED}; if [ -e kept ]; then {undo}; else touch kept; {mistake}; fi");
        shop.add(json!([{"id": id, "code": true, "max_retries": 0, "input": script}]));
        let before = shop.work_branches();
        shop.work("w");
        assert_failed(&shop.task(id), words);
        assert_eq!(shop.work_branches(), before);
        shop.run(&["retry", id]).ok();
        shop.work("w");
        assert_eq!(shop.changed(id), "A kept\n");
    }
    assert_says(&shop.briefing("huge", 2), "if they are needed: huge.");
    let everything = shop.git("hub.git", &["log", "--all", "--patch"]);
    assert!(!everything.contains(KEY));
}

#[test]
fn ci_configuration_reaches_a_branch_only_where_the_operator_allows_it() {
    let shop = Shop::new(MAY_MERGE);
    shop.by_hand("git checkout -qb side; touch Jenkinsfile; git add .; git commit -qm x; git push -q origin side");
    shop.add(json!([{"id": "t", "code": {"base": "side", "merge": "main"}, "input": "touch new"}]));
    shop.work("w");
    assert_failed(
        &shop.steps("t", "merge")[0],
        "CI configuration of main (Jenkinsfile)",
    );

    shop.configure(&format!("{MAY_MERGE}allow_ci_changes = true"));
    shop.add(json!([{"id": "ci", "code": {"merge": "main"}, "input": "echo x > .gitlab-ci.yml"}]));
    shop.work("w");
    assert_eq!(shop.at("main", ".gitlab-ci.yml"), "x\n");
}

#[test]
fn files_that_the_task_left_alone_stay_exactly_as_they_were() {
    let mut shop = Shop::new(MAY_MERGE);
    shop.0.env.push(("TEST_TOKEN".into(), "placeholder".into()));
    shop.commit(
        r#"echo '*.bat text eol=crlf' > .gitattributes; printf 'x\n' > run.bat
        echo kept > tracked.log; git add -f tracked.log; echo placeholder > settings
        git init -q sub; git -C sub commit -q --allow-empty -m x"#,
    );
    shop.add(json!([{"id": "t", "code": true, "input":
        r#"test -z "$(git status --porcelain)"; echo more | tee -a tracked.log >> settings"#}]));
    shop.work("w");
    assert_eq!(shop.changed("t"), "M settings\nM tracked.log\n");
}

#[test]
fn a_damaged_mirror_is_rebuilt_and_a_deleted_branch_is_explained() {
    let shop = Shop::new(MAY_MERGE);
    let script = format!("{BRIEFED}; echo more >> a.txt");
    shop.add(json!([{"id": "t", "code": true, "input": script}]));
    shop.work("w");
    shop.by_hand("for pack in ../state-w/queues/*/*/repos/*.git/objects/pack/*.pack; do rm -f $pack; echo x > $pack; done");
    shop.git("hub.git", &["branch", "-D", &shop.pushed("t", "branch")]);
    shop.add(json!([{"id": "next", "code": true, "depends_on": ["t"], "input": "touch new"}]));
    shop.work("w");
    assert_failed(
        &shop.task("next"),
        "the commit of t is no longer in the repository",
    );

    shop.cli("retry t next").ok();
    shop.work("w");
    assert_says(&shop.briefing("t", 2), "was deleted");
    assert_eq!(endings(&shop.task("t")), ["completed", "completed"]);
    assert_eq!(
        shop.at(&shop.pushed("next", "branch"), "a.txt"),
        "one\nmore\n"
    );
}
