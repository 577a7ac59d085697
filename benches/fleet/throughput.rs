//! Rows that drain a backlog of no-op tasks from a local remote.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::lab::Lab;
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::references::shell_loop;
use crate::stats::{median, percentile};
use crate::table::Target::{AtLeast, AtMost, Under};
use crate::table::{Figure, Line, count};
use crate::{library, temporal};

pub(crate) const FLEET: Crew = Crew::of(8, 32);
pub(crate) const SLOTS: usize = 256;

pub(crate) fn tasks(lab: &Lab) -> usize {
    lab.size(2000, 40)
}

/// Adds the usual backlog, and returns the tasks a second at which `crew` drains it.
pub(crate) fn rate(lab: &Lab, queue: &Queue, crew: Crew) -> Result<f64> {
    let batch = queue.add(tasks(lab))?;
    let seconds = queue.drain(crew)?;
    queue.completed(&batch)?;
    Ok(batch.count as f64 / seconds)
}

pub(crate) fn library(lab: &Lab) -> Result<Vec<Line>> {
    let work = format!("{} tasks, library, {SLOTS} slots", count(tasks(lab)));
    let rate = Figure::rate(tasks(lab) as f64 / library_seconds(lab)?);
    Ok(vec![
        Line::new(&work, rate)
            .against("shell loop", shell_loop(lab)?)
            .target(AtLeast(200.0)),
        Line::new(&work, rate)
            .against("Temporal", temporal::rate(lab)?)
            .target(AtLeast(10.0)),
    ])
}

/// The two kinds of run take turns, so that a change in the machine's load falls on both.
pub(crate) fn limit(lab: &Lab) -> Result<Vec<Line>> {
    let settings = format!(
        r#"{{"limits": {{"types": {{"job": {{"running": {}}}}}}}}}"#,
        10 * tasks(lab)
    );
    let runs = lab.repeat(9, || {
        let (free, limited) = (Queue::new(lab)?, Queue::new(lab)?);
        limited.configure(&settings)?;
        let seconds = |queue| library::drain(lab, queue, tasks(lab), SLOTS).map(|it| it.seconds);
        Ok((seconds(&free)?, seconds(&limited)?))
    })?;
    let (free, limited): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let work = "The `library` row under a limit on its type that doesn't bind";
    Ok(vec![
        Line::new(work, Figure::Seconds(median(&limited)))
            .against("no limit", Ok(Figure::Seconds(median(&free))))
            .target(Under(1.1)),
    ])
}

pub(crate) fn exec(lab: &Lab) -> Result<Vec<Line>> {
    let work = format!("{} tasks, `--exec true`, {SLOTS} slots", count(tasks(lab)));
    let rates = lab.repeat(3, || rate(lab, &Queue::new(lab)?, Crew::of(1, SLOTS)))?;
    Ok(vec![
        Line::new(work, Figure::rate(median(&rates)))
            .against("shell loop", shell_loop(lab)?)
            .target(AtLeast(50.0)),
    ])
}

pub(crate) fn fleet(lab: &Lab) -> Result<Vec<Line>> {
    let runs = lab.repeat(3, || {
        let (mut queue, trace) = (Queue::new(lab)?, lab.folder()?.join("trace"));
        let batch = queue.add(tasks(lab))?;
        let commits = queue.commits()?;
        queue.env.push(("GIT_TRACE", trace.clone().into()));
        let seconds = queue.drain(FLEET)?;
        queue.completed(&batch)?;
        let pushes = pushes(&std::fs::read_to_string(trace)?);
        let accepted = queue.commits()? - commits;
        ensure!(pushes >= accepted, "the trace misses some pushes");
        let tasks = batch.count as f64;
        Ok((tasks / seconds, pushes as f64 / tasks))
    })?;
    let (rates, pushes): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let work = format!("{} tasks, 8 workers of 32 slots", count(tasks(lab)));
    Ok(vec![
        Line::new(work, Figure::rate(median(&rates)))
            .against("shell loop", shell_loop(lab)?)
            .target(AtLeast(25.0)),
        Line::new(
            "Push attempts of those 8 workers",
            Figure::Of(median(&pushes), "a task"),
        )
        .target(AtMost(0.1)),
        against_one_worker(lab)?,
    ])
}

/// The two crews take turns, so that a change in the machine's load falls on both.
fn against_one_worker(lab: &Lab) -> Result<Line> {
    let tasks = 3 * tasks(lab);
    let rate = |crew| {
        let queue = Queue::new(lab)?;
        let (batch, seconds) = (queue.add(tasks)?, queue.drain(crew)?);
        queue.completed(&batch).map(|_| tasks as f64 / seconds)
    };
    let runs = lab.repeat(3, || Ok((rate(FLEET)?, rate(Crew::of(1, SLOTS))?)))?;
    let (eight, one): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let work = format!("{} tasks, 8 workers of 32 slots", count(tasks));
    Ok(Line::new(work, Figure::rate(median(&eight)))
        .against(
            format!("one worker of {SLOTS}"),
            Ok(Figure::rate(median(&one))),
        )
        .target(AtLeast(0.6)))
}

/// What a growing checkpoint adds to the remote before any `git gc`, while a chain keeps its worker committing.
pub(crate) fn checkpoints(lab: &Lab) -> Result<Vec<Line>> {
    let kilobytes = |turns: usize| {
        let queue = Queue::new(lab)?;
        let step = |n: usize| {
            let before = Vec::from_iter(n.checked_sub(1).map(|n| format!("s{n}")));
            json!({"id": format!("s{n}"), "type": "job", "input": library::PAUSE, "depends_on": before})
        };
        let talker = json!({"type": "job", "input": turns.to_string()});
        queue.add_all((0..turns).map(step).chain([talker]))?;
        let before = bytes_under(&queue.dir)?;
        library::drain(lab, &queue, 1, 2)?;
        anyhow::Ok(Figure::Of((bytes_under(&queue.dir)? - before) / 1e3, "KB"))
    };
    let (few, many) = (lab.size(10, 2), lab.size(40, 8));
    let work = format!("Growth from {many} turns of 4 KB, beside other commits");
    Ok(vec![
        Line::new(work, kilobytes(many)?)
            .against(format!("{few} turns"), Ok(kilobytes(few)?))
            .target(AtMost(5.0)),
    ])
}

pub(crate) fn bytes_under(path: &std::path::Path) -> Result<f64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|it| bytes_under(&it?.path())).sum(),
        false => Ok(path.symlink_metadata()?.len() as f64),
    }
}

pub(crate) fn scale(lab: &Lab) -> Result<Vec<Line>> {
    let (few, many) = (tasks(lab), tasks(lab) * 10);
    let reference = Figure::Seconds(library_seconds(lab)?);
    let runs = lab.repeat(3, || library::drain(lab, &Queue::new(lab)?, many, SLOTS))?;
    let seconds: Vec<_> = runs.iter().map(|run| run.seconds).collect();
    let peaks: Option<Vec<_>> = runs.iter().map(|run| run.peak_bytes).collect();
    let work = format!("{} tasks, library, {SLOTS} slots", count(many));
    let memory = format!("Peak resident memory on {} tasks", count(many));
    Ok(vec![
        Line::new(work, Figure::Seconds(median(&seconds)))
            .against(format!("{} tasks", count(few)), Ok(reference))
            .target(AtMost(12.0)),
        match peaks {
            Some(peaks) => Line::new(memory, Figure::Of(percentile(&peaks, 100) / 1e6, "MB"))
                .note("worst run")
                .target(Under(150.0)),
            None => Line::absent(memory, "needs Linux"),
        },
    ])
}

/// Measures the repository's growth per task with many slots, where tasks share commits, and with
/// one slot, where they can't.
pub(crate) fn growth(lab: &Lab) -> Result<Vec<Line>> {
    let measure = |tasks: usize, slots, crew| {
        let queue = Queue::new(lab)?;
        let before = packed_bytes(&queue)?;
        library::drain(lab, &queue, tasks, slots)?;
        let kilobytes = (packed_bytes(&queue)? - before) / 1e3 / tasks as f64;
        let work = format!("Packed growth, {} tasks, {crew}", count(tasks));
        Ok(Line::new(work, Figure::Of(kilobytes, "KB a task")).target(Under(2.0)))
    };
    [
        measure(tasks(lab), SLOTS, format!("{SLOTS} slots")),
        measure(tasks(lab) / 4, 1, "one slot".to_owned()),
    ]
    .into_iter()
    .collect()
}

fn library_seconds(lab: &Lab) -> Result<f64> {
    let run = || Ok(library::drain(lab, &Queue::new(lab)?, tasks(lab), SLOTS)?.seconds);
    lab.library_seconds.get(|| Ok(median(&lab.repeat(5, run)?)))
}

/// Counts the push attempts in a git trace. Each appears as both `push` and `receive-pack`, except
/// that an attempt made without `git push` appears only as `receive-pack`.
fn pushes(trace: &str) -> usize {
    let started = |command| trace.matches(&format!("built-in: git {command} ")).count();
    started("push").max(started("receive-pack"))
}

/// The size of the repository's packs and their indexes, after `git gc`.
fn packed_bytes(queue: &Queue) -> Result<f64> {
    queue.git("gc --quiet --prune=now").text()?;
    let files = queue.dir.join("objects/pack").read_dir()?;
    files.map(|file| Ok(file?.metadata()?.len() as f64)).sum()
}
