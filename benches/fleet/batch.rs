//! `add --each` and `export`, on 5,000 rows and on 50,000.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::stats::{median, percentile};
use crate::table::Target::{AtMost, Under};
use crate::table::{Figure, Line, count};

const SCHEMA: &str = r#"{"type": "object", "properties": {"mood": {"enum": ["good", "bad"]}, "why": {"type": "string"}}, "required": ["mood", "why"]}"#;
const ADD: &str =
    "add --each ROWS.csv --group rows --type job --schema schema.json --input Mood:{{review}}";
const RUNS: usize = 5;
const CREW: Crew = Crew {
    exec: r#"echo '{"mood": "good", "why": "The review praises the taste, and has no complaint."}'"#,
    ..Crew::of(1, 256)
};
const WORKS: [&str; 4] = [
    "`add --each`, ROWS rows",
    "`export`, ROWS pending rows",
    "`export`, ROWS completed rows",
    "`export` to xlsx, ROWS completed rows",
];

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) megabytes: f64,
}

pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let (few, many) = (lab.size(5_000, 20), lab.size(50_000, 200));
    let mut lines = Vec::new();
    for (work, runs) in WORKS.iter().zip(measure(lab, [few, many])?) {
        let [small, large] = [0, 1].map(|size| Vec::from_iter(runs.iter().map(|run| run[size])));
        let seconds = |runs: &[Cost]| {
            Figure::Seconds(median(&Vec::from_iter(runs.iter().map(|run| run.seconds))))
        };
        let peak = percentile(&Vec::from_iter(large.iter().map(|run| run.megabytes)), 100);
        let work = work.replace("ROWS", &count(many));
        lines.extend([
            Line::new(&work, seconds(&large))
                .against(format!("{} rows", count(few)), Ok(seconds(&small)))
                .target(AtMost(12.0)),
            Line::new(format!("Peak memory of {work}"), Figure::Of(peak, "MB"))
                .note("worst run")
                .target(Under(300.0)),
        ]);
    }
    Ok(lines)
}

/// Measures each of [`WORKS`] at both sizes. Runs alternate between the sizes, so that a drift in
/// the machine's speed doesn't change their ratio.
fn measure(lab: &Lab, sizes: [usize; 2]) -> Result<[Vec<[Cost; 2]>; 4]> {
    for rows in sizes {
        std::fs::write(lab.home().join(format!("{rows}.csv")), reviews(rows))?;
    }
    std::fs::write(lab.home().join("schema.json"), SCHEMA)?;
    let both = |queues: &[Queue; 2], command: &str| -> Result<[Cost; 2]> {
        let run = |at: usize| {
            cost(
                &queues[at],
                &command.replace("ROWS", &sizes[at].to_string()),
            )
        };
        Ok([run(0)?, run(1)?])
    };

    let mut queues = Vec::new();
    let adds = lab.repeat(RUNS, || {
        queues.push([Queue::new(lab)?, Queue::new(lab)?]);
        both(&queues[queues.len() - 1], ADD)
    })?;
    let export = |format: &str| {
        let command = format!("export --group rows --output out-ROWS.{format}");
        lab.repeat(RUNS, || both(&queues[0], &command))
    };
    let pending = export("csv")?;
    for queue in &queues[0] {
        queue.drain(CREW)?;
        // So that no timed run pays for the fetch.
        queue.gitcrew("status").text()?;
    }
    let costs = [adds, pending, export("csv")?, export("xlsx")?];
    for rows in sizes {
        let exported = std::fs::read_to_string(lab.home().join(format!("out-{rows}.csv")))?;
        let completed = exported.matches(",completed,").count();
        ensure!(
            completed == rows,
            "{completed} of {rows} rows are completed"
        );
    }
    Ok(costs)
}

fn reviews(rows: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut csv = "id,Customer name,date,review\n".to_owned();
    for number in 0..rows {
        let words = Vec::from_iter((0..30).map(|_| format!("w{}", random.u32(..50_000))));
        csv += &format!("{number:06},客户 {number},2026-03-04,{}\n", words.join(" "));
    }
    csv
}

/// The time and the peak memory of a command.
pub(crate) fn cost(queue: &Queue, words: &str) -> Result<Cost> {
    let mut parent = queue.client(std::env::current_exe()?, &queue.desk);
    parent
        .args(["--peak-of", env!("CARGO_BIN_EXE_gitcrew")])
        .args(words.split(' '));
    lab::settle();
    let (seconds, bytes): (f64, f64) = serde_json::from_str(&parent.text()?)?;
    Ok(Cost {
        seconds,
        megabytes: bytes / 1e6,
    })
}

/// Runs `program`, and prints its time and peak memory. This runs in a small process of its own
/// (`--peak-of`), because a child inherits the peak memory of its parent.
pub(crate) fn report_peak(program: &str, arguments: &[String]) -> Result<()> {
    let began = Instant::now();
    let status = Command::new(program)
        .args(arguments)
        .stdout(Stdio::null())
        .status()?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(status.success(), "{program}: {status}");
    // SAFETY: a `rusage` is plain numbers, which the call fills in.
    let peak = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage.ru_maxrss
    };
    println!(
        "[{seconds}, {}]",
        peak * if cfg!(target_os = "macos") { 1 } else { 1024 }
    );
    Ok(())
}
