//! Measures gitcrew beside plain git, a shell loop and Temporal, and prints one Markdown table.

mod aging;
mod batch;
mod board;
mod chain;
mod contention;
mod crowd;
mod fixture;
mod gitea;
mod http;
mod lab;
mod large;
mod library;
mod listener;
mod network;
mod plot;
mod process;
mod python;
mod queue;
mod references;
mod search;
mod ssh;
mod stats;
mod table;
mod temporal;
mod throughput;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use lab::Lab;
use table::Line;

type Row = fn(&Lab) -> Result<Vec<Line>>;

const ROWS: &[(&str, Row)] = &[
    ("library", throughput::library),
    ("limit", throughput::limit),
    ("exec", throughput::exec),
    ("python", python::row),
    ("fleet", throughput::fleet),
    ("crowd", crowd::row),
    ("chain", chain::row),
    ("turns", chain::saved_turns),
    ("history", large::history),
    ("join", large::join),
    ("status", large::status),
    ("group", aging::group),
    ("list", aging::list),
    ("verify", aging::verify),
    ("runs", aging::runs),
    ("clones", aging::clones),
    ("search", search::row),
    ("board", board::row),
    ("results", board::results),
    ("scale", throughput::scale),
    ("batch", batch::row),
    ("fair", contention::fair),
    ("add", contention::add),
    ("growth", throughput::growth),
    ("checkpoints", throughput::checkpoints),
    ("ssh", network::ssh),
    ("http", network::http),
    ("hosts", network::hosts),
];

/// Exits with 1 if a row can't be measured. A missed target is not an error.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench fleet --")]
struct Options {
    /// The rows to measure [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.0)))]
    rows: Vec<String>,
    /// Also draw each target's margin, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Keep the large queue here, and reuse it. Delete it when the stored format changes
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Finished tasks, and commits, in the large queue [default: 100000]
    #[arg(long, value_name = "N")]
    large: Option<usize>,
    /// Repeat each run this many times [default: 1 to 5, by its cost]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    runs: Option<u8>,
    /// Leave out the shell loop and Temporal
    #[arg(long)]
    alone: bool,
    /// Tiny sizes and no repeats, to check the benchmark itself
    #[arg(long)]
    small: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
    /// The slots of the library's worker, when this program runs itself as one.
    #[arg(long, hide = true)]
    library_worker: Option<usize>,
    /// The command whose memory to report, when this program runs itself as its small parent.
    #[arg(long, hide = true, num_args = 1.., allow_hyphen_values = true)]
    peak_of: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(slots) = options.library_worker {
        return library::work(slots).map(|()| ExitCode::SUCCESS);
    }
    if let [program, arguments @ ..] = &options.peak_of[..] {
        return batch::report_peak(program, arguments).map(|()| ExitCode::SUCCESS);
    }
    // `cargo test --all-targets` runs this program too.
    if !options.bench {
        return Ok(ExitCode::SUCCESS);
    }

    let lab = Lab::new(options)?;
    let chosen = &lab.options.rows;
    let (mut lines, mut exit) = (Vec::new(), ExitCode::SUCCESS);
    for &(name, row) in ROWS {
        if !chosen.is_empty() && !chosen.iter().any(|row| row == name) {
            continue;
        }
        let began = Instant::now();
        let measured = row(&lab).unwrap_or_else(|error| {
            eprintln!("{name} failed: {error:#}");
            exit = ExitCode::FAILURE;
            vec![Line::absent(name, "failed")]
        });
        eprintln!("{name} took {:.0} s", began.elapsed().as_secs_f64());
        lines.extend(measured.into_iter().map(|line| (name, line)));
    }

    println!("{}\n{}", table::markdown(&lines), lab.describe()?);
    if let Some(file) = &lab.options.plot {
        std::fs::write(file, plot::svg(lines.iter().map(|(_, line)| line)))
            .with_context(|| format!("can't write {}", file.display()))?;
    }
    Ok(exit)
}
