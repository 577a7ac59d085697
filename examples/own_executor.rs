//! Opens a queue, adds two tasks, and runs them on an executor of its own.

use gitcrew::{Attempt, Executor, Failure, Location, Queue, Worker};
use serde_json::json;

struct Shout;

impl Executor for Shout {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let mut words: Vec<_> = attempt
            .dependencies()
            .iter()
            .filter_map(|task| task.result())
            .collect();
        words.push(attempt.task().input().to_uppercase());
        Ok(words.join(" "))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let repo = dir.path().join("hub.git"); // or any address that `git push` accepts
    let queue = Queue::init(Location::new(
        &repo.to_string_lossy(),
        dir.path().join("state"),
    ))
    .await?;

    let first = queue
        .add(json!({"type": "shout", "input": "hello"}))
        .await?;
    let second =
        json!({"id": "second", "type": "shout", "input": "world", "depends_on": first.id()});
    queue.add(second).await?;

    let worker = Worker::new(&queue, "crier").can(["shout"]).drain(true);
    worker.run(Shout).await?;
    println!(
        "{}",
        queue.wait("second").await?.result().unwrap_or_default()
    );
    Ok(())
}
