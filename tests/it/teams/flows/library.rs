//! Runs, as a program that embeds gitcrew steers them.

use gitcrew::{
    Attempt, ErrorKind, Executor, Failure, Location, NewRun, Queue, RunState, Task, Worker,
};

use super::{DIAMOND, world_with};
use crate::support::{PATIENCE, assert_has};

struct Echo;

impl Executor for Echo {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        Ok(attempt.task().input())
    }
}

fn ids(tasks: &[Task]) -> Vec<&str> {
    tasks.iter().map(Task::id).collect()
}

#[tokio::test]
async fn every_operation_on_a_run_is_in_the_library() {
    let world = world_with(DIAMOND);
    let location = Location::new(&world.repo, world.path("state-library"));
    let queue = Queue::open(location).await.unwrap();
    let new = NewRun::named("f").set("subject", "tides").id("r");
    let draft = queue.create_run(new.clone()).await.unwrap();
    assert_eq!(
        (draft.state(), draft.flow()),
        (RunState::Draft, "Four steps")
    );
    assert_eq!(Vec::from_iter(draft.steps()), ["a", "b", "c", "d"]);
    assert_eq!(
        queue.run_flow(new).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );

    assert_eq!(
        queue.start_run("r").await.unwrap().state(),
        RunState::Active
    );
    let ready = queue.ready_steps("r").await.unwrap();
    assert_eq!(ids(&ready), ["r.a"]);
    let run = queue
        .complete_step("r", ready[0].id(), "mine", &[])
        .await
        .unwrap();
    assert_eq!((run.state(), run.progress()), (RunState::Running, (1, 4)));
    queue.fail_step("r", "b", "torn").await.unwrap();
    assert_eq!(
        queue.cancel_run("r", Some("c")).await.unwrap().state(),
        RunState::Failed
    );
    assert_has(
        queue.cancel_run("r", None).await.unwrap_err(),
        &["from failed to cancelled"],
    );

    queue.retry_run("r", None).await.unwrap();
    let worker = Worker::new(&queue, "w").can(["general"]).drain(true);
    let both = async { tokio::join!(queue.wait_run("r"), worker.run(Echo)) };
    let (run, worked) = tokio::time::timeout(PATIENCE, both).await.unwrap();
    worked.unwrap();
    assert_eq!(run.unwrap().state(), RunState::Completed);
    assert_eq!(
        queue
            .task(&draft.task_id("a"))
            .await
            .unwrap()
            .result()
            .unwrap(),
        "mine"
    );

    assert_eq!(
        ids(&queue.reset_downstream("r.c").await.unwrap()),
        ["r.c", "r.d"]
    );
    assert_eq!(queue.run("r").await.unwrap().progress(), (2, 4));

    assert_has(
        NewRun::parse("stpes: []").unwrap_err(),
        &["did you mean `steps`?"],
    );
    let inline = NewRun::parse("steps: {only: {prompt: x, outputs: docs/only.md}}").unwrap();
    let run = queue.run_flow(inline).await.unwrap();
    let outputs = [("docs/only.md", &b"text"[..])];
    queue
        .complete_step(run.id(), "only", "", &outputs)
        .await
        .unwrap();
    assert_eq!(queue.read("docs/only.md").await.unwrap().unwrap(), b"text");
    let runs = queue.runs().await.unwrap();
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| run.state())),
        [RunState::Completed, RunState::Running]
    );
    world.out("verify");
}
