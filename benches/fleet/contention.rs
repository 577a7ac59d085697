//! What happens while eight workers compete for one branch.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::lab::Lab;
use crate::process::{Process, Run};
use crate::queue::{Batch, Crew, Queue};
use crate::stats::{median, percentile};
use crate::table::Target::{AtLeast, AtMost, Exactly};
use crate::table::{Figure, Line};

/// With one slot each, every worker always has something to push.
const BUSY: Crew = Crew::of(8, 1);
/// Time for the workers to start before anything is measured.
const WARM_UP: Duration = Duration::from_secs(6);
/// Long enough for a forge that takes a second or two for each push.
const WINDOW: Duration = Duration::from_secs(24);

pub(crate) fn fair(lab: &Lab) -> Result<Vec<Line>> {
    let tasks = lab.size(400, 32);
    let crew = Crew {
        exec: "sleep 0.2",
        ..Crew::of(8, 4)
    };
    let shares = lab.repeat(3, || {
        let queue = Queue::new(lab)?;
        let batch = queue.add(tasks)?;
        queue.drain(crew)?;
        let done = queue.completed(&batch)?;
        let share = |number| {
            let agent = format!("w{number}");
            let own = done.iter().filter(|task| task["assigned_to"] == agent);
            own.count() as f64
        };
        Ok((0..crew.workers).map(share).collect::<Vec<_>>())
    })?;
    let work = format!("Least share of {tasks} tasks of 200 ms, 8 workers of 4 slots");
    let even = Figure::Of(tasks as f64 / crew.workers as f64, "tasks");
    Ok(vec![
        Line::new(work, Figure::Of(percentile(&shares.concat(), 0), "tasks"))
            .note("worst run")
            .against("even", Ok(even))
            .target(AtLeast(0.5)),
    ])
}

pub(crate) fn add(lab: &Lab) -> Result<Vec<Line>> {
    let (queue, batch) = (Queue::new(lab)?, Batch::new(lab.size(40, 2)));
    let mut seconds = Vec::new();
    let rate = saturate(lab, &queue, || {
        for number in 0..batch.count {
            let (words, began) = ("add Nothing --type job --id", Instant::now());
            if let Err(error) = queue.gitcrew(words).arg(batch.id(number)).text() {
                eprintln!("{error:#}");
            }
            seconds.push(began.elapsed().as_secs_f64());
            // Lets the workers resume pushing before the next `add` starts.
            std::thread::sleep(Duration::from_millis(250));
        }
        Ok(())
    })?;
    let landed = Figure::Of(queue.tasks(&batch)?.len() as f64, "landed");
    let slow = Figure::Seconds(percentile(&seconds, 95));
    Ok(vec![
        Line::new(
            format!("{} `add`s among 8 busy workers", batch.count),
            landed,
        )
        .note(format!("amid {rate}"))
        .target(Exactly(batch.count as f64)),
        Line::new("`add` among 8 busy workers, 95th percentile", slow)
            .note(format!("median {}", Figure::Seconds(median(&seconds))))
            .target(AtMost(3.0)),
    ])
}

/// The pushes a minute that the remote accepts from busy workers.
pub(crate) fn push_rate(lab: &Lab, queue: &Queue) -> Result<Figure> {
    saturate(lab, queue, || {
        std::thread::sleep(WINDOW);
        Ok(())
    })
}

/// Calls `meanwhile` while workers compete for a backlog, and returns the rate of pushes during it.
fn saturate(lab: &Lab, queue: &Queue, meanwhile: impl FnOnce() -> Result<()>) -> Result<Figure> {
    let backlog = queue.add(lab.size(5000, 500))?;
    let mut workers = queue.start(BUSY)?;
    std::thread::sleep(WARM_UP);

    let (before, began) = (queue.commits()?, Instant::now());
    meanwhile()?;
    let (after, minutes) = (queue.commits()?, began.elapsed().as_secs_f64() / 60.0);
    workers.iter_mut().try_for_each(Process::check_running)?;
    drop(workers);

    let tasks = queue.tasks(&backlog)?;
    let any = |state| tasks.iter().any(|task| task["state"] == state);
    ensure!(any("pending"), "the workers ran out of tasks");
    ensure!(any("completed"), "no task was completed");
    ensure!(!any("failed"), "a task failed");
    let rate = (after - before) as f64 / minutes;
    Ok(Figure::Of(rate, "pushes/min"))
}
