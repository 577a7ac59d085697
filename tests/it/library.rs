//! The public API, as a program that embeds gitcrew uses it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gitcrew::{
    Attempt, Error, ErrorKind, Executor, Failure, Location, Queue, State, StopHandle, Task, Worker,
};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::support::git_backend::serve_git;
use crate::support::http::Server;
use crate::support::{PATIENCE, Process, World, assert_has, outcomes};

/// An executor that does what the task's input names.
#[derive(Clone, Default)]
struct Puppet {
    started: Arc<Notify>,
    go: Arc<Notify>,
    saw_cancellation: Arc<Notify>,
}

impl Executor for Puppet {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        match attempt.task().input().as_str() {
            "stage" => {
                attempt.write("docs/note.md", format!("attempt {}", attempt.number()))?;
                attempt.add_task(
                    json!({"type": "t", "input": "read", "depends_on": attempt.task().id()}),
                )?;
                attempt.report_tokens(5, 2);
                match attempt.number() {
                    1 => Err(Failure::new("first try")),
                    _ => Ok(format!("staged by {}", attempt.agent())),
                }
            }
            "read" => {
                let note = String::from_utf8(attempt.read("docs/note.md").await?.unwrap())?;
                Ok(format!(
                    "{note}, {}",
                    attempt.dependencies()[0].result().unwrap()
                ))
            }
            "gate" => {
                self.started.notify_one();
                tokio::select! {
                    () = self.go.notified() => Ok("through".to_owned()),
                    () = attempt.cancelled() => {
                        self.saw_cancellation.notify_one();
                        Err(Failure::new("stopped"))
                    }
                }
            }
            "count" => {
                let mut steps = attempt.resumed().unwrap_or_default();
                steps.push(b'0' + attempt.number() as u8);
                attempt.checkpoint(steps.clone())?;
                attempt.report_cost(10, 0, 0.5);
                match steps.len() {
                    1 => Err(Failure::new("again")),
                    _ => Ok(String::from_utf8(steps)?),
                }
            }
            "overspend" => {
                attempt.report_cost(10, 0, 2.0);
                attempt.cancelled().await;
                Err(Failure::new("stopped"))
            }
            "overwrite the registry" => {
                Ok(attempt.write("agents.json", "[]").map(|()| String::new())?)
            }
            "permanent" => Err(Failure::permanent("impossible")),
            "not now" => Err(Failure::not_now("the kettle is cold")),
            "panic" => panic!("the puppet's string broke"),
            other => Ok(other.to_owned()),
        }
    }
}

#[tokio::test]
async fn an_executor_resumes_from_its_checkpoint_and_is_stopped_by_its_budget() {
    let tasks =
        ["count", "overspend"].map(|id| json!({"id": id, "input": id, "budget": {"usd": 1.5}}));
    let (world, queue) = queue_of(tasks).await;
    drain(&queue).await;
    assert_eq!(world.task("count")["result"], "12");
    assert_has(
        &world.task("overspend")["why"],
        &["its budget ($1.50) is spent"],
    );
    assert_eq!(world.json(&["usage"])["total"]["usd"], 3.0);
}

#[test]
fn the_example_runs() {
    let example = Path::new(env!("CARGO_BIN_EXE_gitcrew")).with_file_name("examples/own_executor");
    assert!(
        example.exists(),
        "plain `cargo test` builds it, as does `cargo build --examples`"
    );
    let world = World::bare();
    let ran = Process::start(&mut world.program(example)).wait();
    assert_eq!(ran.ok().stdout, "HELLO WORLD\n");
}

#[tokio::test]
async fn what_an_attempt_stages_lands_with_its_result_and_only_once() {
    let (_world, queue) = queue_of([json!({"id": "a", "input": "stage"})]).await;
    drain(&queue).await;
    let results: Vec<_> = queue
        .tasks()
        .await
        .unwrap()
        .iter()
        .map(Task::result)
        .collect();
    assert_eq!(
        json!(results),
        json!(["staged by w", "attempt 2, staged by w"])
    );
    assert_eq!(
        queue.read("docs/note.md").await.unwrap().unwrap(),
        b"attempt 2"
    );
    assert_eq!(queue.read("docs/absent.md").await.unwrap(), None);
    let task = queue.task("a").await.unwrap();
    assert_eq!(
        (task.file(), task.state()),
        ("tasks/a.json", State::Completed)
    );
    assert_eq!(
        task.field("usage"),
        Some(json!({"input_tokens": 10, "output_tokens": 4}))
    );
}

#[tokio::test]
async fn a_failure_an_error_or_a_panic_fails_only_its_own_task() {
    let (world, queue) = queue_of([
        json!({"id": "a", "input": "permanent"}),
        json!({"id": "b", "input": "panic", "max_retries": 0}),
        json!({"id": "c", "input": "overwrite the registry", "max_retries": 0}),
        json!({"id": "d", "input": "fine"}),
    ])
    .await;
    drain(&queue).await;
    assert_eq!(
        world.states(),
        ["a failed", "b failed", "c failed", "d completed"]
    );
    for (id, why) in [
        ("a", "impossible"),
        ("b", "string broke"),
        ("c", "agents.json"),
    ] {
        let task = world.task(id);
        assert_eq!(outcomes(&task), ["failed"]);
        assert_has(&task["why"], &[why]);
    }
    assert_eq!(queue.wait("a").await.unwrap().state(), State::Failed);
}

#[tokio::test(flavor = "multi_thread")]
async fn not_now_pauses_the_worker_and_spends_nothing() {
    let (world, queue) = queue_of([json!({"id": "a", "input": "not now", "max_retries": 0})]).await;
    let (_, stop, running) = start(&queue);
    assert_eq!(
        world.until_agent("w", "paused")["pause_reason"],
        "the kettle is cold"
    );
    stop.finish();
    soon(running).await.unwrap().unwrap();
    let task = world.task("a");
    assert_eq!(
        json!([task["state"], task["attempts"]]),
        json!(["pending", []])
    );
}

#[tokio::test]
async fn finish_lets_the_running_task_end() {
    let (_world, queue) = queue_of([json!({"id": "a", "input": "gate"})]).await;
    let (puppet, stop, running) = start(&queue);
    soon(puppet.started.notified()).await;
    stop.finish();
    puppet.go.notify_one();
    soon(running).await.unwrap().unwrap();
    assert_eq!(queue.task("a").await.unwrap().result().unwrap(), "through");
}

#[tokio::test]
async fn release_tells_the_executor_and_gives_the_task_back() {
    let (_world, queue) = queue_of([json!({"id": "a", "input": "gate"})]).await;
    let (puppet, stop, running) = start(&queue);
    soon(puppet.started.notified()).await;
    stop.release();
    soon(puppet.saw_cancellation.notified()).await;
    soon(running).await.unwrap().unwrap();
    let task = queue.task("a").await.unwrap();
    assert_eq!(
        (task.state(), task.field("attempts")),
        (State::Pending, None)
    );
}

#[tokio::test]
async fn the_executor_sees_that_a_person_cancelled_its_task() {
    let (world, queue) = queue_of([json!({"id": "a", "input": "gate"})]).await;
    let puppet = Puppet::default();
    let running = tokio::spawn(worker(&queue).drain(true).run(puppet.clone()));
    soon(puppet.started.notified()).await;
    world.out("cancel a");
    soon(puppet.saw_cancellation.notified()).await;
    soon(running).await.unwrap().unwrap();
    assert_eq!(
        soon(queue.wait("a")).await.unwrap().state(),
        State::Cancelled
    );
}

#[tokio::test]
async fn errors_have_kinds() {
    let (world, queue) = queue_of([json!({"id": "a", "input": "x"})]).await;
    let at = |repo: &str| Location::new(repo, world.path("state"));
    let absent = world.path("absent.git").display().to_string();
    let no_slots = worker(&queue).slots(0).run(Puppet::default());
    for (error, kind) in [
        (
            Queue::open(at(&world.repo).branch("other")).await.err(),
            ErrorKind::NoQueue,
        ),
        (Queue::open(at(&absent)).await.err(), ErrorKind::Remote),
        (
            queue
                .add(json!({"id": "a", "type": "t", "input": "x"}))
                .await
                .err(),
            ErrorKind::Invalid,
        ),
        (queue.add("not an object").await.err(), ErrorKind::Invalid),
        (queue.task("absent").await.err(), ErrorKind::Invalid),
        (no_slots.await.err(), ErrorKind::Invalid),
    ] {
        assert_eq!(
            error.as_ref().map(gitcrew::Error::kind),
            Some(kind),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn concurrent_adds_share_commits() {
    let (world, queue) = queue_of([]).await;
    let adds = (0..50).map(|_| {
        let queue = queue.clone();
        async move { queue.add(json!({"type": "t", "input": "x"})).await.unwrap() }
    });
    soon(tokio::task::JoinSet::from_iter(adds).join_all()).await;
    assert_eq!(world.states().len(), 50);
    assert!(world.commits() < 25);
}

#[tokio::test]
async fn a_read_that_arrives_during_a_fetch_is_answered() {
    let world = World::new();
    let (root, asked) = (world.path(""), Arc::new(Notify::new()));
    let gate = Arc::new(tokio::sync::Mutex::new(()));
    let host = Server::start({
        let (asked, gate) = (asked.clone(), gate.clone());
        move |request| {
            asked.notify_waiters();
            drop(gate.blocking_lock());
            serve_git(&root, request)
        }
    });
    let location = Location::new(&host.url("/hub.git"), world.path("state-library"));
    let queue = Queue::open(location).await.unwrap();
    let (shut, fetching) = (gate.lock().await, asked.notified());
    let second = async {
        fetching.await;
        tokio::join!(biased; queue.tasks(), async { drop(shut) }).0
    };
    let (first, second) = soon(async { tokio::join!(queue.tasks(), second) }).await;
    assert!(first.unwrap().is_empty() && second.unwrap().is_empty());
}

async fn queue_of(tasks: impl IntoIterator<Item = Value>) -> (World, Queue) {
    let world = World::bare();
    let location = Location::new(&world.repo, world.path("state-library"));
    let queue = Queue::init(location).await.unwrap();
    for mut task in tasks {
        task["type"] = "t".into();
        queue.add(task).await.unwrap();
    }
    (world, queue)
}

fn worker(queue: &Queue) -> Worker {
    Worker::new(queue, "w")
        .can(["*"])
        .poll(Duration::from_millis(100))
}

/// A worker that runs until it is stopped.
fn start(queue: &Queue) -> (Puppet, StopHandle, JoinHandle<Result<(), Error>>) {
    let (worker, puppet) = (worker(queue), Puppet::default());
    let stop = worker.stop_handle();
    (puppet.clone(), stop, tokio::spawn(worker.run(puppet)))
}

async fn drain(queue: &Queue) {
    soon(worker(queue).drain(true).run(Puppet::default()))
        .await
        .unwrap();
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("gave up waiting")
}
