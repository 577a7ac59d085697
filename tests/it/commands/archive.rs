//! `archive`, automatic archiving, and what the other commands see of archived tasks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{World, assert_has, column};

fn files_in(world: &World, folder: &str) -> Vec<String> {
    let mut files = world.files();
    files.retain(|file| file.starts_with(folder) && file.ends_with(".json"));
    files
}

fn completed(count: usize) -> Value {
    (0..count)
        .map(|n| json!({"id": format!("t{n}"), "state": "completed", "result": n}))
        .collect()
}

#[test]
fn every_command_still_sees_an_archived_task() {
    let world = World::with(json!([
        {"id": "报告/1", "input": "first", "group": "night", "outputs": ["docs/a.md"], "mine": 1.50},
        {"id": "b", "input": "bad", "max_retries": 0},
        {"id": "held", "depends_on": ["nothing"]},
    ]));
    world.drain(r#"[ "$(cat)" = first ] && echo text > docs/a.md && echo answer"#);
    let before = world.task("报告/1");
    assert_eq!(world.out("archive"), "archived 2 tasks\n");
    assert_eq!(files_in(&world, "tasks/"), ["tasks/held.json"]);
    assert_has(world.cli("archive").ok().stderr, &["No task needed"]);

    let mut after = world.task("报告/1");
    assert!(after["file"].as_str().unwrap().starts_with("done/"));
    after["file"] = before["file"].clone();
    assert_eq!(after, before);
    assert_eq!(
        world.states(),
        ["b failed", "held pending", "报告/1 completed"]
    );
    assert_eq!(
        column(&world.json(&["list", "--group", "night"]), "id"),
        ["报告/1"]
    );
    assert_eq!(world.out("wait 报告/1"), "answer\n");
    assert_has(world.out("log 报告/1"), &["completed", "archived"]);

    world.out("add next --id next --type job --after 报告/1");
    world.out("retry --state failed");
    assert_eq!(world.task("b")["file"], "tasks/b.json");
    world.drain(r#"cat inputs/docs/a.md 2>/dev/null; grep -c answer "$GITCREW_TASK_FILE"; true"#);
    assert_eq!(world.task("next")["result"], "text\n1");
    assert_eq!(world.task("b")["state"], "completed");
    assert_eq!(world.json(&["verify"])["ok"], true);
}

#[test]
fn only_the_chosen_and_finished_tasks_go() {
    let world = World::with(json!([
        {"id": "a", "group": "g", "state": "completed"},
        {"id": "b", "group": "g", "state": "failed"},
        {"id": "c", "state": "cancelled"},
        {"id": "d", "group": "g"},
        {"id": "e", "state": "completed", "spec": "of another question"},
    ]));
    world.cli("archive d").fails(1, "it is pending");
    world.cli("archive e").fails(1, "stale");
    let moved = |args: &[&str]| column(&world.json(&[&["archive"], args].concat()), "id");
    assert_eq!(moved(&["--group", "g", "--state", "failed"]), ["b"]);
    assert_eq!(moved(&["--group", "g"]), ["a"]);
    assert_eq!(moved(&["a", "c"]), ["c"]);
    assert!(moved(&[]).is_empty());
}

#[test]
fn a_later_task_with_an_archived_id_shadows_it_unless_it_asks_the_same() {
    let world = World::new();
    for input in ["one", "two", "three"] {
        world.out(&format!("add {input} --id daily --type job"));
        assert_eq!(world.states(), ["daily pending"]);
        world.drain("cat");
        world.out("archive");
        assert_eq!(world.task("daily")["result"], input);
    }
    assert_eq!(files_in(&world, "done/").len(), 3);
    for input in ["one", "three"] {
        world
            .cli(&format!("add {input} --id daily --type job"))
            .fails(1, "asks the same");
    }
    world.out("add x --id after --type job --after daily");
    world.drain("cat");
    assert_eq!(world.states(), ["after completed", "daily completed"]);
}

#[test]
fn files_with_one_id_go_together_and_go_on_holding_their_dependents() {
    let world = World::with(json!([{"id": "after", "depends_on": ["twin"]}]));
    let done = br#"{"id": "twin", "type": "job", "state": "done"}"#;
    world.push(&[
        ("tasks/a.json", Some(done)),
        ("tasks/b.json", Some(done)),
        ("tasks/c.json", Some(br#"{"id": "twin", "type": "job"}"#)),
        (
            "tasks/nameless.json",
            Some(br#"{"type": "job", "state": "done"}"#),
        ),
    ]);
    assert_eq!(column(&world.json(&["archive"]), "id"), ["nameless"]);
    world.drain("true");
    assert_eq!(world.out("archive"), "archived 3 tasks\n");
    assert_has(&world.task("after")["why"], &["3 files"]);
    assert_eq!(world.json(&["verify"])["ok"], true);
}

#[test]
fn an_archived_file_that_is_edited_or_deleted_by_hand_takes_effect() {
    let world = World::with(json!([{"id": "a", "input": "x"}, {"id": "b", "input": "x"}]));
    world.drain("echo first");
    world.out("archive");
    let file = |id| world.task(id)["file"].as_str().unwrap().to_owned();
    let (a, b) = (file("a"), file("b"));
    let reopened = world
        .file(&a)
        .replace(r#""state": "completed""#, r#""state": "pending""#);
    let after = br#"{"type": "job", "depends_on": "b"}"#;
    world.push(&[
        (&a, Some(reopened.as_bytes())),
        (&b, None),
        ("tasks/c.json", Some(after)),
    ]);
    world.drain("echo second");
    assert_eq!(world.task("a")["result"], "second");
    assert_eq!(file("a"), "tasks/a.json");
    assert_has(&world.task("c")["why"], &["doesn't exist"]);
}

#[test]
fn a_file_named_done_is_never_replaced() {
    let world = World::with(completed(3));
    world.push(&[
        ("done", Some(b"my notes")),
        ("gitcrew.json", Some(br#"{"archive_after": 1}"#)),
    ]);
    world.cli("archive").fails(1, "a file is named done");
    world.out("add x --type job");
    assert_eq!(world.file("done"), "my notes");
}

#[test]
fn past_a_thousand_finished_tasks_they_are_archived_in_a_commit_that_is_made_anyway() {
    let world = World::with(completed(1_000));
    world.add(json!([{"id": "last", "depends_on": ["t0", "t999"]}, {"id": "then", "depends_on": ["last", "t1"]}]));
    assert!(files_in(&world, "done/").is_empty());
    let commits = world.commits();
    world.drain("true");
    assert_eq!(world.commits(), commits + 3);
    assert_eq!(files_in(&world, "tasks/").len(), 101);

    // The archive is too large for `status` to read, but its tasks must still be counted.
    world.out("add again --id t5 --type job");
    let status = world.json(&["status"]);
    assert_eq!(
        (&status["total"], &status["counts"]["completed"]),
        (&json!(1_002), &json!(1_001))
    );
    world.drain("true");
    assert_has(
        world.out("status"),
        &["1002 tasks: 1002 completed", "Done."],
    );
    assert_eq!(world.states().len(), 1_002);
    assert_eq!(world.json(&["verify"])["ok"], true);
    world.git("hub.git", &["fsck", "--strict"]);
}

#[test]
fn a_large_archives_failures_are_counted_and_can_be_retried() {
    let world = World::with(completed(300));
    world.add(json!([{"id": "bad", "state": "failed"}]));
    world.out("archive");
    assert_has(
        world.out("status"),
        &["300 completed, 1 failed", "1 archived task failed"],
    );
    assert_eq!(world.json(&["status"])["won"], false);
    assert_eq!(world.out("retry --state failed"), "retried bad\n");
}

#[test]
fn no_folder_grows_past_its_limit() {
    let world = World::with(completed(3_500));
    let mut entries = BTreeMap::<String, usize>::new();
    for path in world
        .git("hub.git", &["ls-tree", "-r", "-t", "--name-only", "HEAD"])
        .lines()
    {
        *entries
            .entry(path.rsplit_once('/').unwrap_or_default().0.to_owned())
            .or_default() += 1;
    }
    assert_eq!(entries["tasks"], 1_001);
    assert_eq!(entries["tasks/00/00"], 256);
    assert!(entries.values().all(|count| *count <= 1_001));
}

#[test]
fn a_shadowed_task_keeps_its_history_and_does_not_come_back_beside_its_namesake() {
    let world = World::with(json!([{"id": "a", "input": "old"}]));
    world.drain("cat");
    world.out("archive");
    let file = world.task("a")["file"].as_str().unwrap().to_owned();
    assert_has(
        world.out(&format!("log {file}")),
        &["completed", "archived"],
    );
    assert_has(
        world.cli("add new --id a --type job").ok().stderr,
        &["an archived task has the id a"],
    );
    for command in ["retry", "reset"] {
        world
            .cli(&format!("{command} {file}"))
            .fails(1, "while tasks/a.json has its id");
    }
    assert_eq!(world.states(), ["a pending"]);
}

#[test]
fn an_archived_file_that_is_broken_by_hand_is_named() {
    let world = World::with(completed(1));
    world.out("archive");
    let file = world.task("t0")["file"].as_str().unwrap().to_owned();
    world.add(json!([{"id": "next", "depends_on": "t0"}]));
    world.push(&[(&file, Some(b"{"))]);
    world
        .cli("show t0")
        .fails(1, &format!("{file} can't be read"));
    assert_has(&world.task("next")["why"], &[&file]);
}

#[test]
fn archiving_can_be_turned_off() {
    let world = World::with(completed(1_000));
    for off in ["false", r#""Never""#] {
        let settings = format!(r#"{{"archive_after": {off}}}"#);
        world.push(&[("gitcrew.json", Some(settings.as_bytes()))]);
        world.add(json!([{"state": "completed"}]));
        world.out("add x --type job");
        assert!(files_in(&world, "done/").is_empty());
    }
}

#[test]
fn the_index_by_group_follows_the_archive_and_can_be_lost_or_damaged() {
    let task = |n: usize| json!({"id": format!("t{n}"), "group": format!("g{}", n % 3), "state": "completed", "result": n});
    let world = World::with((0..30).map(task).collect());
    world.out("archive");
    let count = |group: &str| column(&world.json(&["list", "--group", group]), "id").len();
    assert_eq!(count("g1"), 10);
    // Some shards change: tasks arrive, and one leaves.
    world.add((30..90).map(task).collect());
    world.out("archive");
    world.out("rm t1");
    assert_eq!([count("g0"), count("g1")], [30, 29]);

    let pattern = format!("{}/**/archive-groups-2/*", world.path("state").display());
    let mut files = Vec::from_iter(glob::glob(&pattern).unwrap().map(Result::unwrap));
    assert!(files.len() > 50);
    files.insert(
        1,
        files[0].parent().unwrap().with_file_name("archive-index-2"),
    );
    for (at, file) in files.iter().enumerate() {
        let mut bytes = std::fs::read(file).unwrap();
        match at % 3 {
            0 => bytes.truncate(30),
            1 => bytes[30] ^= 0xff,
            _ => bytes.clear(),
        }
        std::fs::write(file, bytes).unwrap();
    }
    assert_eq!([count("g0"), count("g1"), count("g2")], [30, 29, 30]);
    world
        .cli("list --group g3")
        .fails(1, "no task is in the group");
}

#[test]
fn a_large_archive_is_listed_in_parts_after_the_live_tasks() {
    let world = World::with(completed(5_100));
    world.out("archive");
    world.out("add Again --id t7 --type job");
    let listed = world.json(&["list"]);
    let mut ids = column(&listed, "id");
    assert_eq!(
        (&listed[0]["id"], &listed[0]["state"]),
        (&json!("t7"), &json!("pending"))
    );
    let table = world.out("list");
    let rows = table.lines().map(|line| line.split(' ').next().unwrap());
    assert_eq!(Vec::from_iter(rows.skip(1)), ids);
    ids.sort_unstable();
    ids.dedup();
    assert_eq!(
        (listed.as_array().unwrap().len(), ids.len()),
        (5_100, 5_100)
    );
    assert_eq!(world.json(&["list", "--state", "failed"]), json!([]));
    assert_eq!(world.json(&["verify"])["ok"], true);
}

#[test]
fn removing_a_reused_id_does_not_bring_the_earlier_task_back() {
    let done = |id: &str| json!({"id": id, "state": "completed", "result": "old"});
    let world = World::with(json!([done("again"), done("live"), done("other")]));
    world.out("archive");
    world.add(json!([
        {"id": "again", "input": "new", "state": "completed", "result": "new"},
        {"id": "live", "input": "new"},
    ]));
    world.out("archive");
    world.out("rm again live");
    assert_eq!(column(&world.json(&["list"]), "id"), ["other"]);
    world.out("verify");
}
