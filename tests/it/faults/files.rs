//! Task files as people, Windows and models write them, each through a real push.

use serde_json::{Value, json};

use super::rig::{QUICK, Rig, job_with, output};
use crate::support::{World, assert_has};

/// A queue with these files under `tasks/`.
pub(super) fn pushed(files: &[(&str, impl AsRef<[u8]>)]) -> World {
    let world = World::new();
    let paths: Vec<_> = files
        .iter()
        .map(|(name, _)| format!("tasks/{name}"))
        .collect();
    let contents = files.iter().map(|(_, content)| Some(content.as_ref()));
    world.push(
        &paths
            .iter()
            .map(String::as_str)
            .zip(contents)
            .collect::<Vec<_>>(),
    );
    world
}

/// What `check` says of one file, as `LINE:COLUMN SEVERITY: MESSAGE` lines.
pub(super) fn problems_of(report: &Value, name: &str) -> String {
    let problems = report["problems"].as_array().unwrap().iter();
    problems
        .filter(|problem| problem["file"] == format!("tasks/{name}"))
        .map(|problem| {
            let [severity, message] =
                ["severity", "message"].map(|key| problem[key].as_str().unwrap());
            format!(
                "{}:{} {severity}: {message}\n",
                problem["line"], problem["column"]
            )
        })
        .collect()
}

fn sorted_runs(world: &World) -> Vec<String> {
    let mut runs = world.lines("runs");
    runs.sort();
    runs
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_task_runs_whatever_editor_saved_it() {
    let text = "{\r\n  \"type\": \"job\",\r\n  \"input\": \"星际贸易\"\r\n}\r\n";
    let marked = format!("\u{feff}{text}");
    let files = [
        ("crlf.json", text.as_bytes().to_vec()),
        ("bom.json", marked.as_bytes().to_vec()),
        ("powershell.json", utf16(&marked, u16::to_le_bytes)),
        ("big-endian.json", utf16(&marked, u16::to_be_bytes)),
        ("SHOUTED.JSON", text.as_bytes().to_vec()),
        ("deep/er/with space.json", text.as_bytes().to_vec()),
        ("第一阶段.json", text.as_bytes().to_vec()),
    ];
    let world = pushed(&files);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs").len(), files.len());
    for (name, _) in files {
        let written = world.on_hub(&["show", &format!("main:tasks/{name}")]);
        assert_has(&written, &[r#""result": "w: 星际贸易""#]);
    }
    world.run(&["check"]).ok();
    world.audit();
}

#[test]
fn chinese_ids_types_and_outputs_work_from_end_to_end() {
    let first =
        json!({"id": "选址", "type": "搜索", "input": "五个地点", "outputs": "results/地点.md"});
    let world = pushed(&[("调研.json", first.to_string())]);
    world
        .run(&[
            "add",
            "写规划",
            "--id",
            "规划",
            "--type",
            "文档",
            "--after",
            "选址",
        ])
        .ok();
    let exec = "if [ $GITCREW_TASK_ID = 选址 ]; then cat > results/地点.md; else cat inputs/results/地点.md; fi";
    world.drain_as("小明", exec);

    let second = world.task("规划");
    assert_eq!(second["result"], "五个地点");
    assert_eq!(second["file"], "tasks/规划.json");
    assert_has(
        world.on_hub(&["log", "--oneline"]),
        &["小明: completed 规划"],
    );
    world.audit();
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_untouched_and_the_rest_runs() {
    let gbk = encoding_rs::GBK
        .encode("{\"type\": \"job\",\n \"input\": \"任务\"}")
        .0;
    let markers = "{\n<<<<<<< HEAD\n\"state\": \"assigned\"\n=======\n\"state\": \"pending\"\n>>>>>>> mine\n}";
    let unmarked = utf16(r#"{"type": "job"}"#, u16::to_le_bytes);
    let broken: [(&str, &[u8], &str); 9] = [
        ("gbk.json", &gbk, "GBK"),
        (
            "markers.json",
            markers.as_bytes(),
            "2:1 error: unresolved merge-conflict",
        ),
        (
            "comma.json",
            b"{\"type\": \"job\",\n}",
            "2:1 error: not valid JSON",
        ),
        ("cut.json", b"{\"type\": \"jo", "not valid JSON"),
        ("empty.json", b"", "empty"),
        ("list.json", b"[{\"type\": \"job\"}]", "one JSON object"),
        ("no-mark.json", &unmarked, "UTF-16"),
        (
            "state.json",
            b"{\"type\": \"job\",\n\"state\": \"paused\"}",
            "2:1 error: `state` is \"paused\"",
        ),
        (
            "twice.json",
            b"{\"type\": \"job\", \"state\": \"completed\",\n\"state\": \"pending\"}",
            "2:1 error: the key \"state\" appears twice",
        ),
    ];
    let mut files = broken.map(|(name, content, _)| (name, content)).to_vec();
    files.push(("good.json", br#"{"type": "job", "input": "x"}"#));
    let world = pushed(&files);
    let before = world.on_hub(&["rev-parse", "main"]);
    let log = world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["good"]);
    let changed = world.on_hub(&["diff", "--name-only", &before, "main", "--", "tasks"]);
    assert_eq!(changed, "tasks/good.json");
    let (check, status) = (world.run(&["check", "--json"]), world.json(&["status"]));
    assert_eq!(check.code, Some(1));
    for (name, _, cause) in broken {
        assert_has(problems_of(&check.json(), name), &[cause]);
        assert_has(problems_of(&status, name), &[cause]);
        assert_eq!(log.matches(&format!("tasks/{name}")).count(), 1, "{log}");
    }
    world.audit();
}

#[test]
fn a_broken_registry_is_named_and_untouched_and_tasks_still_run() {
    let world = pushed(&[("a.json", r#"{"type": "job", "input": "x"}"#)]);
    world.push(&[("agents.json", Some(b"[{\"id\": \"w\"},]"))]);
    assert_has(world.drain_as("w", QUICK), &["agents.json:1:"]);
    assert_eq!(world.lines("runs"), ["a"]);
    assert_eq!(
        world.on_hub(&["show", "main:agents.json"]),
        "[{\"id\": \"w\"},]"
    );
}

#[test]
fn a_task_that_might_run_too_early_is_held_with_the_reason() {
    let held = [
        (json!({"dependsOn": ["free"]}), "did you mean `depends_on`"),
        (
            json!({"dependencies": ["free"]}),
            "did you mean `depends_on`",
        ),
        (json!({"aproval": true}), "did you mean `approval`"),
        (
            json!({"notBefore": "2099-01-01T00:00:00Z"}),
            "did you mean `not_before`",
        ),
        (json!({"not_before": "01/02/2020"}), "ambiguous"),
        (json!({"not_before": "2020-01-02 09:00"}), "ambiguous"),
        (json!({"not_before": "2020-01-02"}), "ambiguous"),
        (
            json!({"depends_on": "nowhere"}),
            "nowhere, which doesn't exist",
        ),
        (json!({"id": "snake", "depends_on": "snake"}), "cycle"),
        (json!({"max_retries": "many"}), "whole number"),
        (json!({"type": null}), "no `type`"),
    ];
    let name = |n| format!("held{n}.json");
    let mut files: Vec<_> = (0..)
        .zip(&held)
        .map(|(n, (fields, _))| (name(n), job_with(&format!("held{n}"), fields.clone())))
        .collect();
    let free = json!({"type": "job", "not_before": "2020-01-02T09:00:00+08:00", "titel": "x"});
    files.push(("free.json".to_owned(), free));
    let files: Vec<_> = files
        .iter()
        .map(|(name, task)| (name.as_str(), task.to_string()))
        .collect();
    let world = pushed(&files);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["free"]);
    let report = world.run(&["check", "--json"]).json();
    for (n, (_, cause)) in (0..).zip(held) {
        assert_has(problems_of(&report, &name(n)), &[cause]);
    }
}

#[test]
fn a_harmless_misspelling_and_a_type_that_nobody_has_are_warnings() {
    let world = pushed(&[("a.json", r#"{"type": "juggle", "titel": "x"}"#)]);
    let said = problems_of(&world.json(&["check"]), "a.json");
    assert_has(
        &said,
        &["warning: unknown field `titel`: did you mean `title`?"],
    );
    assert_has(
        &said,
        &["warning: no registered agent has the capability \"juggle\""],
    );
}

#[test]
fn aliases_and_loose_spellings_mean_what_they_say() {
    let world = pushed(&[
        ("done.json", r#"{"type": "job", "state": " Done "}"#),
        ("running.json", r#"{"type": "job", "state": "RUNNING"}"#),
        (
            "human.json",
            r#"{"type": "job", "status": "waiting_human"}"#,
        ),
        (
            "seven.json",
            r#"{"id": 7, "type": " JOB ", "prompt": "p", "max_retries": "3", "priority": " High"}"#,
        ),
        (
            "next.json",
            r#"{"type": "job", "description": "d", "depends_on": 7, "max_retries": 3.0}"#,
        ),
        (
            "last.json",
            r#"{"type": "job", "title": "t", "depends_on": "done", "status": "Pending", "parent_id": 7, "priority": "low"}"#,
        ),
    ]);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["7", "next", "last"]);
    for (id, key, value) in [
        ("done", "state", "completed"),
        ("running", "state", "assigned"),
        ("human", "state", "waiting"),
        ("7", "result", "w: p"),
        ("next", "result", "w: d"),
        ("last", "result", "w: t"),
    ] {
        assert_eq!(world.task(id)[key], value, "{id}");
    }
    let written = world.on_hub(&["show", "main:tasks/last.json"]);
    assert_has(&written, &[r#""status": "completed""#]);
    assert_has(&written, &[r#""parent_id": 7"#]);
    assert!(!written.contains(r#""state""#), "{written}");
}

#[test]
fn unknown_fields_their_order_and_number_spellings_survive_a_run() {
    let head = r#"{
  "zebra": 1.50,
  "type": "job",
  "big": 123456789012345678901234567890,
  "备注": {"z": 1e3, "a": [-0.0, null]},
  "input": "naïve","#;
    let world = pushed(&[("a.json", format!("{head}\n  \"state\": \"pending\"\n}}"))]);
    world.drain_as("w", QUICK);
    let written = world.on_hub(&["show", "main:tasks/a.json"]);
    assert_has(&written, &[&format!("{head}\n  \"state\": \"completed\"")]);
}

#[test]
fn two_files_with_one_id_both_run_and_hold_what_depends_on_it() {
    let twin = r#"{"id": "twin", "type": "job"}"#;
    let after = r#"{"type": "job", "depends_on": "twin"}"#;
    let world = pushed(&[
        ("one.json", twin),
        ("two.json", twin),
        ("after.json", after),
    ]);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["twin", "twin"]);
    let report = world.run(&["check", "--json"]).json();
    assert_has(
        problems_of(&report, "two.json"),
        &["warning: it has the id \"twin\""],
    );
    assert_has(problems_of(&report, "after.json"), &["2 files have"]);
    world.audit();
}

#[test]
fn ids_that_differ_only_in_case_are_two_tasks_in_files_that_windows_can_tell_apart() {
    let world = pushed(&[("Report.json", r#"{"type": "job", "state": "failed"}"#)]);
    for (id, after) in [
        ("report", None),
        ("x", Some("report")),
        ("y", Some("Report")),
    ] {
        let mut args = vec!["add", id, "--id", id, "--type", "job"];
        args.extend(after.into_iter().flat_map(|id| ["--after", id]));
        world.run(&args).ok();
    }
    world.drain_as("w", QUICK);

    assert_eq!(sorted_runs(&world), ["report", "x"]);
    let file = world.task("report")["file"]
        .as_str()
        .unwrap()
        .to_lowercase();
    assert_ne!(file, "tasks/report.json");
}

#[test]
fn files_from_a_quoted_heredoc_run_in_a_repository_made_by_hand() {
    // With the here-document's delimiter quoted, the shell expands nothing in it.
    let task = r#"{"id": "task_$(date +%s)", "title": "t", "type": "job", "input": "x", "state": "pending",
 "assigned_to": null, "result": null, "created_at": "$(date -Iseconds)", "updated_at": "$(date -Iseconds)"}"#;
    let world = World::bare();
    world.git(
        "",
        &["init", "--quiet", "--bare", "-b", "master", "hub.git"],
    );
    world.git("", &["init", "--quiet", "-b", "master", "mine"]);
    for stamp in [1, 2, 3] {
        world.write(&format!("mine/tasks/task_{stamp}.json"), task);
    }
    world.git("mine", &["add", "--all"]);
    world.git("mine", &["commit", "--quiet", "-m", "three tasks"]);
    world.git("mine", &["push", "--quiet", &world.repo, "master"]);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["task_$(date +%s)"; 3]);
    assert_eq!(world.json(&["status"])["counts"]["completed"], 3);
    world.audit();
}

#[test]
fn a_gbk_file_name_and_a_submodule_under_tasks_are_named_and_survive() {
    let world = pushed(&[("good.json", r#"{"type": "job"}"#)]);
    // The entries are added through git's index, since some file systems refuse a name that isn't UTF-8.
    let script = r#"cd by-hand && name=$(printf 'tasks/\310\316\316\361.json') &&
git update-index --add --cacheinfo "100644,$(git rev-parse HEAD:tasks/good.json),$name" &&
git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),tasks/module.json" &&
git commit --quiet -m odd && git push --quiet"#;
    output(world.program("sh").args(["-c", script]));
    let before = world.on_hub(&["rev-parse", "main"]);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["good"]);
    let changed = world.on_hub(&["diff", "--name-only", &before, "main", "--", "tasks"]);
    assert_eq!(changed, "tasks/good.json");
    let report = world.run(&["check", "--json"]).json();
    assert_has(problems_of(&report, "module.json"), &["link"]);
    assert_has(&report["problems"], &["UTF-8"]);
    world.audit();
}
