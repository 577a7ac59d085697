//! The executor protocol of `work --stdio`. Each test is itself the program.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::manual;
use crate::support::{Process, World, assert_has, outcomes};

struct Program {
    worker: Child,
    lines: BufReader<UnixStream>,
}

impl Program {
    fn start(world: &World, flags: &[&str]) -> Self {
        // A socket, since a pipe has no timeout.
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let mut command = world.gitcrew(&["work", "--stdio", "--agent=w", "--can=job"]);
        command.args(flags).env("SOME_TOKEN", "tok-4f9a77c1");
        command.stdin(Stdio::piped()).stdout(OwnedFd::from(theirs));
        let mut program = Self {
            worker: command.stderr(Stdio::inherit()).spawn().unwrap(),
            lines: BufReader::new(ours),
        };
        assert_eq!(program.expect("ready")["version"], 1);
        program
    }

    #[track_caller]
    fn expect(&mut self, kind: &str) -> Value {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        let message: Value = serde_json::from_str(&line).expect("the worker has ended");
        assert_eq!(message["type"], kind, "{message}");
        message
    }

    fn send(&mut self, message: impl std::fmt::Display) {
        let line = format!("{message}\n");
        let stdin = self.worker.stdin.as_mut().unwrap();
        stdin.write_all(line.as_bytes()).unwrap();
    }

    /// Closes the worker's stdin, as the program's death does, and returns its exit status.
    fn end(&mut self) -> i32 {
        drop(self.worker.stdin.take());
        std::io::copy(&mut self.lines, &mut std::io::sink()).unwrap();
        self.worker.wait().unwrap().code().unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.worker.kill();
        let _ = self.worker.wait();
    }
}

fn folder(task: &Value) -> &Path {
    Path::new(task["folder"].as_str().unwrap())
}

#[test]
fn results_outputs_costs_and_checkpoints_reach_the_queue_and_the_next_task() {
    let world = World::with(json!([
        {"id": "a", "input": "x"},
        {"id": "b", "input": {"n": 1}, "depends_on": "a"},
    ]));
    let mut program = Program::start(&world, &[]);
    let id = &program.expect("task")["id"];
    program.send(json!({"type": "checkpoint", "id": id, "state": {"page": 3}}));
    assert_eq!(program.expect("reply")["error"], Value::Null);
    program.send(json!({"type": "usage", "id": id, "usd": -1}));
    assert_has(&program.expect("reply")["error"], &["usd"]);
    program.send(json!({"type": "error", "id": id, "error": "refused tok-4f9a77c1"}));
    program.expect("ended");

    let task = program.expect("task");
    assert_eq!(task["attempt"], 2);
    assert_eq!(task["checkpoint"], json!({"page": 3}));
    assert_has(&task["briefing"], &["refused [redacted]"]);
    program.send(json!({"type": "usage", "id": task["id"], "usd": 0.25}));
    program.expect("reply");
    std::fs::write(folder(&task).join("a.txt"), "file").unwrap();
    program.send(json!({"type": "result", "id": task["id"], "result": [1], "outputs": ["a.txt"]}));
    program.expect("ended");

    let task = program.expect("task");
    assert_eq!(task["task"]["input"], json!({"n": 1}));
    assert_eq!(task["task"]["dependencies"][0]["result"], json!([1]));
    program.send(json!({"type": "result", "id": task["id"], "result": "b"}));
    assert_eq!(program.end(), 0);
    assert_eq!(world.states(), ["a completed", "b completed"]);
    assert_eq!(world.task("a")["usage"]["usd"], 0.25);
    assert_eq!(world.file("a.txt"), "file");
}

#[test]
fn a_program_that_dies_keeps_its_results_and_interrupts_only_what_it_had_started() {
    let tasks = ["a", "b", "c"].map(|id| json!({"id": id, "input": "x"}));
    let world = World::with(json!(tasks));
    let mut program = Program::start(&world, &["--slots=2"]);
    let (done, lost) = (program.expect("task"), program.expect("task"));
    program.send(json!({"type": "stop"}));
    program.send(json!({"type": "result", "id": done["id"], "result": "paid for"}));
    assert_eq!(program.end(), 1);
    let stored = |task: &Value| world.task(task["task"]["id"].as_str().unwrap());
    assert_eq!(stored(&done)["result"], "paid for");
    assert_eq!(outcomes(&stored(&lost)), ["interrupted"]);
    assert_eq!(stored(&lost)["state"], "pending");
    world.out("verify");
}

#[test]
fn a_result_outlives_a_killed_worker() {
    let world = World::with(json!([{"id": "a", "input": "x", "outputs": ["a.txt"]}]));
    let mut program = Program::start(&world, &[]);
    let task = program.expect("task");
    program.worker.kill().unwrap();
    assert_eq!(program.lines.read_line(&mut String::new()).unwrap(), 0);
    std::fs::write(folder(&task).join("a.txt"), "file").unwrap();
    let line = json!({"type": "result", "id": task["id"], "result": {"key": "tok-4f9a77c1"}});
    world.write("line.json", line.to_string());
    let mut complete = world.gitcrew(&["complete", "--line=line.json", "--token"]);
    complete.arg(task["token"].as_str().unwrap());
    complete.arg("--folder").arg(folder(&task));
    Process::start(complete.env("SOME_TOKEN", "tok-4f9a77c1"))
        .wait()
        .ok();
    assert_eq!(world.task("a")["result"], json!({"key": "[redacted]"}));
    assert_eq!(world.file("a.txt"), "file");
    world.out("verify");
}

#[test]
fn a_timeout_and_a_spent_budget_cancel_the_attempt() {
    let world =
        World::with(json!([{"id": "slow", "input": "x", "timeout_seconds": 1, "max_retries": 0}]));
    let mut program = Program::start(&world, &[]);
    let id = &program.expect("task")["id"];
    assert_eq!(&program.expect("cancel")["id"], id);
    program.expect("ended");
    program.send(json!({"type": "result", "id": id, "result": "too late"}));

    world.add(json!([{"id": "dear", "input": "x", "budget": {"usd": 1}}]));
    let id = &program.expect("task")["id"];
    program.send(json!({"type": "usage", "id": id, "usd": 1.5}));
    program.expect("cancel");
    program.expect("reply");
    program.send(json!({"type": "error", "id": id, "error": "cancelled"}));
    assert_eq!(program.end(), 0);
    assert_eq!(outcomes(&world.task("slow")), ["timed_out"]);
    assert_eq!(world.states(), ["dear failed", "slow failed"]);
}

#[test]
fn a_bad_line_fails_its_attempt_or_else_ends_the_worker() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "max_retries": 0, "priority": 5},
        {"id": "b", "input": "x", "max_retries": 0},
    ]));
    let mut program = Program::start(&world, &["--slots=1"]);
    for kind in ["reslut", "result"] {
        let id = &program.expect("task")["id"];
        program.send(json!({"type": kind, "id": id, "output": "done"}));
        program.expect("ended");
    }
    program.send("Loading the model");
    assert_eq!(program.end(), 1);
    assert_has(&world.task("a")["why"], &["reslut"]);
    assert_has(&world.task("b")["why"], &["missing field `result`"]);
}

#[test]
fn a_stop_for_now_gives_the_task_back_with_no_attempt_spent() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let mut program = Program::start(&world, &[]);
    program.expect("task");
    program.send(json!({"type": "stop", "now": true}));
    program.expect("cancel");
    program.expect("ended");
    assert_eq!(program.end(), 0);
    assert_eq!(world.states(), ["a pending"]);
    assert!(outcomes(&world.task("a")).is_empty());
}

#[test]
#[ignore = "needs Node.js"]
fn the_manuals_program_does_its_task() {
    let world = World::with(json!([{"id": "a", "type": "shout", "input": "hello"}]));
    world.write(
        "shout.mjs",
        manual::block("docs/executors.md#long-lived-executors", "js"),
    );
    let binary = Path::new(env!("CARGO_BIN_EXE_gitcrew")).parent().unwrap();
    let path = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
    Process::start(world.program("node").arg("shout.mjs").env("PATH", path))
        .wait()
        .ok();
    assert_eq!(world.task("a")["result"], "HELLO");
}
