//! Input that is too large or too deep is refused by name, and in bounded memory.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::json;

use super::files::{problems_of, pushed};
use super::rig::{QUICK, Rig, job, job_with, last_error, output};
use crate::support::{World, assert_has, until};

const MIB: usize = 1 << 20;

/// Runs `command`. Returns what it logged, and its peak memory in MiB.
///
/// The peak is read from `/proc`, since `wait4` would count the test process's own peak against a child.
fn measured(command: &mut Command) -> (String, usize) {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (status, mut stderr) = (
        format!("/proc/{}/status", child.id()),
        child.stderr.take().unwrap(),
    );
    let log = std::thread::spawn(move || {
        let mut log = String::new();
        stderr.read_to_string(&mut log).map(|_| log).unwrap()
    });
    let mut peak_kib = 0;
    until("it exits", || {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
        peak_kib = kib.unwrap_or(peak_kib);
        child.try_wait().unwrap()
    });
    (log.join().unwrap(), peak_kib / 1024)
}

fn nested(depth: usize) -> String {
    let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
    format!(r#"{{"type": "job", "input": "x", "context": {open}{close}}}"#)
}

#[test]
fn a_task_over_a_limit_is_named_and_the_rest_runs() {
    let outputs: Vec<_> = (0..1001).map(|n| format!("results/{n}")).collect();
    let sized = |bytes| json!({"type": "job", "input": "x", "note": "x".repeat(bytes)}).to_string();
    let over = [
        ("large.json", sized(5 * MIB), "limit of 4 MiB"),
        ("deep.json", nested(129), "limit of 128"),
        ("abyss.json", nested(1_000_000), "limit of 128"),
        (
            "many.json",
            json!({"type": "job", "input": "x", "outputs": outputs}).to_string(),
            "limit of 1000",
        ),
    ];
    let mut files: Vec<_> = over
        .iter()
        .map(|(name, text, _)| (*name, text.clone()))
        .collect();
    files.push(("just-deep.json", nested(128)));
    files.push(("just-large.json", sized(4 * MIB - 100)));
    let world = pushed(&files);
    world.drain_as("w", QUICK);

    assert_eq!(world.lines("runs"), ["just-deep", "just-large"]);
    let report = world.run(&["check", "--json"]).json();
    let empty = World::new();
    for (name, _, limit) in over {
        assert_has(problems_of(&report, name), &[limit]);
        let file = world.path(&format!("by-hand/tasks/{name}"));
        let added = empty.run(&["add", "--file", file.to_str().unwrap()]);
        added.fails(1, limit);
    }
    assert_eq!(world.json(&["status"])["counts"]["completed"], 2);
}

#[test]
#[ignore = "needs Linux, to read a process's peak memory"]
fn a_huge_task_file_is_refused_without_being_held_in_memory() {
    let world = World::with(json!([job("a")]));
    world.push(&[]);
    let huge = std::fs::File::create(world.path("by-hand/tasks/huge.json")).unwrap();
    huge.set_len(150 * MIB as u64).unwrap();
    world.push(&[]);

    let (log, peak) = measured(&mut world.work_command("w", QUICK, &["--drain"]));
    assert_has(
        &log,
        &["tasks/huge.json: the file is over the limit of 4 MiB"],
    );
    assert!(peak < 100, "the worker held {peak} MiB");
    assert_eq!(world.lines("runs"), ["a"]);
    for args in [&["check", "by-hand"][..], &["verify"], &["log"], &["list"]] {
        let (_, peak) = measured(&mut world.gitcrew(args));
        assert!(peak < 100, "{args:?} held {peak} MiB");
    }
    let (log, peak) = measured(&mut world.gitcrew(&["add", "--file", "/dev/zero"]));
    assert_has(&log, &["over the limit"]);
    assert!(peak < 600, "add held {peak} MiB");
}

#[test]
#[ignore = "needs Linux, to read a process's peak memory"]
fn a_command_that_floods_is_stopped_in_bounded_memory() {
    let once = |id| job_with(id, json!({"max_retries": 0, "outputs": "results/out"}));
    let world = World::with(json!([once("stdout"), once("stderr"), once("file")]));
    let exec = r#"case $GITCREW_TASK_ID in
stdout) yes ;;
stderr) dd if=/dev/zero bs=1048576 count=500 >&2; exit 1 ;;
file) dd if=/dev/null of=results/out bs=1048576 seek=2000 ;;
esac"#;
    let (_, peak) = measured(&mut world.work_command("w", exec, &["--drain"]));

    assert!(peak < 300, "the worker held {peak} MiB");
    assert_has(last_error(&world.task("stdout")), &["limit of 50 MiB"]);
    assert_has(last_error(&world.task("file")), &["limit of 50 MiB"]);
    assert!(last_error(&world.task("stderr")).len() < 4000);
}

#[test]
fn a_result_over_64_kib_goes_to_a_file_and_reads_back_whole() {
    let world = World::with(json!([job("a")]));
    let answer = "字".repeat(30_000);
    world.write("answer", &answer);
    world.drain_as("w", r#"cat "$WORLD/answer""#);

    let task = world.task("a");
    let (beginning, file) = (
        task["result"].as_str().unwrap(),
        task["result_file"].as_str().unwrap(),
    );
    assert!(answer.starts_with(beginning) && beginning.len() < 64 * 1024);
    assert!(world.on_hub(&["show", &format!("main:{file}")]) == answer);
    assert!(output(&mut world.gitcrew(&["show", "a", "--result"])).trim_end() == answer);
}
