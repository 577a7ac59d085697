//! The row for a worker whose tasks are Python functions, beside `--exec true`.

use std::time::Instant;

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::stats::median;
use crate::table::Target::AtLeast;
use crate::table::{Figure, Line, NOT_INSTALLED, count};
use crate::throughput::{self, SLOTS, tasks};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");
const WORKER: &str = "
import sys, gitcrew
worker = gitcrew.Worker(gitcrew.Queue(), agent='w0', slots=int(sys.argv[1]))
worker.task('job')(lambda task: None)
worker.run(drain=True)
";

/// The two kinds of run take turns, so that a change in the machine's load falls on both.
pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let work = format!("{} tasks, Python, {SLOTS} slots", count(tasks(lab)));
    let Some(python) = lab::program("GITCREW_PYTHON", "python3") else {
        return Ok(vec![Line::absent(work, NOT_INSTALLED)]);
    };
    // The time includes the start of Python.
    let python_rate = || {
        let queue = Queue::new(lab)?;
        let batch = queue.add(tasks(lab))?;
        let mut worker = queue.client(&python, &lab.folder()?);
        worker
            .env("PYTHONPATH", PACKAGE)
            .env("GITCREW_BIN", env!("CARGO_BIN_EXE_gitcrew"))
            .args(["-B", "-c", WORKER, &SLOTS.to_string()]);
        let began = Instant::now();
        worker.text()?;
        let seconds = began.elapsed().as_secs_f64();
        queue
            .completed(&batch)
            .map(|_| batch.count as f64 / seconds)
    };
    let exec_rate = || throughput::rate(lab, &Queue::new(lab)?, Crew::of(1, SLOTS));
    let runs = lab.repeat(5, || Ok((python_rate()?, exec_rate()?)))?;
    let (ours, theirs): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    Ok(vec![
        Line::new(work, Figure::rate(median(&ours)))
            .against("`--exec true`", Ok(Figure::rate(median(&theirs))))
            .target(AtLeast(1.0)),
    ])
}
