//! The library's worker with a no-op executor, in a separate process so that its memory can be measured.

use anyhow::Result;
use gitcrew::{Attempt, Executor, Failure, Location, Worker};

use crate::lab::Lab;
use crate::process::Run;
use crate::queue::Queue;

pub(crate) struct Drained {
    pub(crate) seconds: f64,
    /// The worker's peak memory, not counting its `git` processes. Known only on Linux.
    pub(crate) peak_bytes: Option<f64>,
}

/// The input of a task that takes as long as one turn.
pub(crate) const PAUSE: &str = "0";
const TURN: std::time::Duration = std::time::Duration::from_millis(200);

/// Does nothing, unless the task's input is a number of turns. Each adds 4 KB to its checkpoint.
struct Nothing;

impl Executor for Nothing {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        if let Ok(turns) = attempt.task().input().parse::<usize>() {
            let mut said = Vec::new();
            tokio::time::sleep(TURN).await;
            for _ in 0..turns {
                said.extend((0..4_000).map(|_| fastrand::u8(b'a'..=b'z')));
                attempt.checkpoint(said.clone())?;
                tokio::time::sleep(TURN).await;
            }
        }
        Ok(String::new())
    }
}

/// Adds `tasks` to the queue, and then times one worker on them.
pub(crate) fn drain(lab: &Lab, queue: &Queue, tasks: usize, slots: usize) -> Result<Drained> {
    let batch = queue.add(tasks)?;
    let mut worker = queue.client(std::env::current_exe()?, &lab.folder()?);
    worker.arg(format!("--library-worker={slots}"));
    let began = std::time::Instant::now();
    let status = worker.text()?;
    let seconds = began.elapsed().as_secs_f64();
    queue.completed(&batch)?;
    Ok(Drained {
        seconds,
        peak_bytes: peak_bytes(&status),
    })
}

/// Reads the peak memory from a process's `status` file.
pub(crate) fn peak_bytes(status: &str) -> Option<f64> {
    let figure = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(figure.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

/// Runs the worker. This is the child process that [`drain`] starts.
#[tokio::main]
pub(crate) async fn work(slots: usize) -> Result<()> {
    let (repo, state) = (
        std::env::var("GITCREW_REPO")?,
        std::env::var("GITCREW_HOME")?,
    );
    let queue = gitcrew::Queue::open(Location::new(&repo, state)).await?;
    let worker = Worker::new(&queue, "w0").can(["job"]);
    worker.slots(slots).drain(true).run(Nothing).await?;
    // The peak from `getrusage` would include the parent's, which survives an exec.
    let status = std::fs::read_to_string("/proc/self/status");
    print!("{}", status.unwrap_or_default());
    Ok(())
}
