//! The time from one task to the next that depends on it.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

use crate::lab::Lab;
use crate::queue::{Batch, Crew, Queue};
use crate::stats::{intervals, median};
use crate::table::{Figure, Line, Target};
use crate::{references, temporal};

pub(crate) fn length(lab: &Lab) -> usize {
    lab.size(50, 5)
}

pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let floor = references::push(lab, &references::plain_remote(lab)?, lab.size(100, 5))?;
    let steps = on_empty_queue(lab)?;
    let work = format!("A step of a {}-task chain", length(lab));
    Ok(vec![
        Line::step(&work, &steps)
            .against("`git push`", Ok(floor))
            .target(Target::AtMost(2.0)),
        Line::step(&work, &steps).against("Temporal", temporal::step(lab)?),
    ])
}

pub(crate) fn on_empty_queue(lab: &Lab) -> Result<Vec<f64>> {
    let run = || steps(&Queue::new(lab)?, length(lab));
    lab.chain_steps.get(|| Ok(lab.repeat(5, run)?.concat()))
}

/// Runs a chain, and returns the seconds that each step took.
pub(crate) fn steps(queue: &Queue, length: usize) -> Result<Vec<f64>> {
    Ok(intervals(&ends(queue, length)?))
}

/// Runs a chain, and returns the Unix time at which each task ended, by the worker's own record.
pub(crate) fn ends(queue: &Queue, length: usize) -> Result<Vec<f64>> {
    let batch = Batch::new(length);
    queue.add_all((0..length).map(|number| {
        let mut task = batch.task(number);
        if number > 0 {
            task["depends_on"] = batch.id(number - 1).into();
        }
        task
    }))?;
    queue.drain(Crew::of(1, 1))?;
    queue.completed(&batch)?.iter().map(end).collect()
}

fn end(task: &Value) -> Result<f64> {
    let last = task["attempts"].as_array().and_then(|all| all.last());
    let end = last.and_then(|attempt| attempt["ended_at"].as_str());
    let end: Timestamp = end.context("a task has no `ended_at`")?.parse()?;
    Ok(end.as_duration().as_secs_f64())
}

pub(crate) fn saved_turns(lab: &Lab) -> Result<Vec<Line>> {
    let seconds = lab.repeat(3, || {
        let (queue, batch) = (Queue::new(lab)?, Batch::new(4));
        queue.configure(r#"{"pushes_per_minute": 6}"#)?;
        queue.add_all((0..batch.count).map(|number| {
            let mut task = batch.task(number);
            task["depends_on"] =
                Vec::from_iter(number.checked_sub(1).map(|it| batch.id(it))).into();
            task
        }))?;
        let seconds = queue.drain(Crew::of(1, 1))?;
        queue.completed(&batch).map(|_| seconds)
    })?;
    let work = "A chain of four at 6 pushes a minute, on a quiet queue";
    Ok(vec![
        Line::new(work, Figure::Seconds(median(&seconds))).target(Target::Under(10.0)),
    ])
}
