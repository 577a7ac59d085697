//! A large fleet of real workers, each with one slot, behind a slow link.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::http::Host;
use crate::lab::Lab;
use crate::process::{Process, Run};
use crate::queue::{Crew, Queue};
use crate::table::Target::{AtLeast, Exactly, Under};
use crate::table::{Figure, Line};

pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let (workers, task) = (lab.size(64, 3), lab.size(30, 1) as f64);
    let (host, log) = (Host::start(lab)?, lab.folder()?.join("starts"));
    let queue = host.serve(lab, Queue::new(lab)?)?;
    let batch = queue.add(workers * 20)?;
    let exec = format!("date +%s >> '{}'; sleep {task}", log.display());
    let crew = Crew {
        exec: exec.leak(),
        ..Crew::of(workers, 1)
    };
    let mut running = queue.start(crew)?;
    // The workers all start at once, and need a while to get their first claims.
    std::thread::sleep(Duration::from_secs_f64(3.0 * task));
    let now = || Timestamp::now().as_duration().as_secs_f64();
    let (from, began) = (queue.tip()?, now());
    std::thread::sleep(Duration::from_secs_f64(4.0 * task));
    let (to, ended) = (queue.tip()?, now());
    running.iter_mut().try_for_each(Process::check_running)?;
    drop(running);

    let starts = std::fs::read_to_string(log)?;
    let starts = starts.lines().filter_map(|it| it.parse::<f64>().ok());
    let inside = |start: f64| ((start + task).min(ended) - start.max(began)).max(0.0);
    let busy = starts.map(inside).sum::<f64>() / (workers as f64 * (ended - began));
    let races = format!(
        "log --format=%(trailers:key=Gitcrew-Lost-Races,valueonly,separator=%x2C) {from}..{to}"
    );
    let races = queue.git(&races).text()?;
    let lost: f64 = races.lines().filter_map(|it| it.parse::<f64>().ok()).sum();
    let pushes = races.lines().count() as f64;
    let tasks = queue.tasks(&batch)?;
    ensure!(
        tasks.iter().any(|it| it["state"] == "pending"),
        "the workers ran out of tasks"
    );
    let attempts = tasks
        .iter()
        .filter_map(|it| it["attempts"].as_array())
        .flatten();
    let expired = attempts.filter(|it| it["outcome"] == "expired").count();
    let work = format!(
        "{workers} workers of one slot on tasks of {task} s, over HTTP with 50 ms a round trip"
    );
    let rate = Figure::Of(pushes * 60.0 / (ended - began), "pushes/min");
    Ok(vec![
        Line::new(work, Figure::Of(busy * 100.0, "% busy")).target(AtLeast(90.0)),
        Line::new("Their lost races", Figure::Of(lost / pushes, "a push"))
            .note(rate)
            .target(Under(2.0)),
        Line::new("Their lost leases", Figure::Of(expired as f64, "leases")).target(Exactly(0.0)),
    ])
}
