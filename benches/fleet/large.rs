//! Rows on a queue with a long history.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::stats::median;
use crate::table::Target::AtMost;
use crate::table::{Figure, Line, count};
use crate::{chain, fixture};

pub(crate) fn history(lab: &Lab) -> Result<Vec<Line>> {
    let empty = Figure::Seconds(median(&chain::on_empty_queue(lab)?));
    let queue = fixture::copy(lab)?;
    let steps = lab.repeat(3, || chain::steps(&queue, chain::length(lab)))?;
    let work = format!("A step after {} tasks", count(fixture::size(lab)));
    Ok(vec![
        Line::step(work, &steps.concat())
            .against("empty queue", Ok(empty))
            .target(AtMost(1.5)),
    ])
}

pub(crate) fn join(lab: &Lab) -> Result<Vec<Line>> {
    let queue = over_file_url(lab)?;
    let runs = lab.repeat(3, || {
        let batch = queue.add(1)?;
        let clone = shallow_clone(lab, &queue)?.1;
        lab::settle();
        let join = first_claim(&queue)?;
        queue.completed(&batch)?;
        Ok((join, clone))
    })?;
    let (joins, clones): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let work = format!("Joining after {} tasks", count(fixture::size(lab)));
    Ok(vec![
        Line::new(work, Figure::Seconds(median(&joins)))
            .against("shallow clone", Ok(Figure::Seconds(median(&clones))))
            .target(AtMost(2.0)),
    ])
}

pub(crate) fn status(lab: &Lab) -> Result<Vec<Line>> {
    let queue = over_file_url(lab)?;
    let clone = shallow_clone(lab, &queue)?.0;
    let fetch = || lab.git(&clone, "fetch origin main:main").seconds();
    // One untimed `git fetch` and one untimed `status` warm the caches.
    fetch()?;
    let status: Value = serde_json::from_str(&queue.gitcrew("status --json").text()?)?;
    let completed = &status["counts"]["completed"];
    ensure!(
        status["commit"] == queue.tip()? && *completed == fixture::size(lab),
        "`status` is wrong: it counts {completed} completed tasks at {}",
        status["commit"]
    );
    lab::settle();
    let runs = lab.repeat(9, || Ok((queue.gitcrew("status").seconds()?, fetch()?)))?;
    let (statuses, fetches): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let work = format!("Warm `status` after {} tasks", count(fixture::size(lab)));
    Ok(vec![
        Line::new(work, Figure::Seconds(median(&statuses)))
            .against("empty `git fetch`", Ok(Figure::Seconds(median(&fetches))))
            .target(AtMost(5.0)),
    ])
}

fn over_file_url(lab: &Lab) -> Result<Queue<'_>> {
    let mut queue = fixture::copy(lab)?;
    queue.url.insert_str(0, "file://");
    Ok(queue)
}

/// Returns the clone's path, and the seconds that cloning took.
fn shallow_clone(lab: &Lab, queue: &Queue) -> Result<(std::path::PathBuf, f64)> {
    let dir = lab.folder()?;
    let mut git = lab.git(&dir, "clone --quiet --depth 1 --bare");
    Ok((dir, git.args([&queue.url, "."]).seconds()?))
}

/// The seconds from spawning a worker until the remote's branch holds a claim.
fn first_claim(queue: &Queue) -> Result<f64> {
    // Watching the ref's file costs far less than asking git.
    let peek = || fs::read(queue.dir.join("refs/heads/main")).ok();
    let (log, mut seen) = (format!("log --format=%b {}..main", queue.tip()?), peek());
    let began = std::time::Instant::now();
    let mut worker = queue.start(Crew::of(1, 1))?.remove(0);
    let seconds = worker.until(|| {
        let (tip, seconds) = (peek(), began.elapsed().as_secs_f64());
        let has_moved = std::mem::replace(&mut seen, tip) != seen;
        Ok((has_moved && queue.git(&log).text()?.contains("claimed task=")).then_some(seconds))
    })?;
    worker.finish()?;
    Ok(seconds)
}
