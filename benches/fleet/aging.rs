//! Costs that should follow the work in hand, and not how much a queue has done before.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::batch::{Cost, cost};
use crate::lab::Lab;
use crate::process::Run;
use crate::queue::{Crew, Queue};
use crate::stats::median;
use crate::table::Target::{AtMost, Under};
use crate::table::{Figure, Line, count};
use crate::throughput::bytes_under;
use crate::{fixture, library};

const SCREEN: usize = 50;

pub(crate) fn group(lab: &Lab) -> Result<Vec<Line>> {
    let (few, small) = (lab.size(1_000, 30), Queue::new(lab)?);
    library::drain(lab, &small, few, 256)?;
    let queues = [fixture::copy(lab)?, small];
    for queue in &queues {
        queue.add_all(
            (0..100).map(
                |n| json!({"id": format!("g-{n}"), "group": "g", "type": "job", "input": "x"}),
            ),
        )?;
        queue.drain(Crew::of(1, 100))?;
        queue.gitcrew("archive").text()?;
    }
    let mut lines = Vec::new();
    for command in [
        "status --group g",
        "list --group g",
        "wait --group g",
        "export --group g",
    ] {
        let [large, small] = side_by_side(lab, 9, &queues, command)?;
        let name = command.split(' ').next().unwrap_or_default();
        let work = format!(
            "`{name}` of a group of 100, behind {} tasks",
            count(fixture::size(lab))
        );
        let line = |work, figure: fn(&Cost) -> Figure| {
            Line::new(work, figure(&large))
                .against(format!("behind {}", count(few)), Ok(figure(&small)))
                .target(AtMost(2.0))
        };
        lines.extend([
            line(work, seconds),
            line("Its peak memory".to_owned(), memory),
        ]);
    }
    Ok(lines)
}

pub(crate) fn list(lab: &Lab) -> Result<Vec<Line>> {
    let queue = fixture::copy(lab)?;
    queue.gitcrew("status").text()?;
    let screens = lab.repeat(5, || {
        let began = Instant::now();
        let mut list = queue.gitcrew("list").stdout(Stdio::piped()).spawn()?;
        let rows = BufReader::new(list.stdout.take().context("no stdout")?).lines();
        let (rows, seconds) = (rows.take(SCREEN).count(), began.elapsed().as_secs_f64());
        ensure!(list.wait()?.success() && rows == SCREEN, "`list` failed");
        Ok(seconds)
    })?;
    let (whole, tasks) = (cost(&queue, "list")?, count(fixture::size(lab)));
    Ok(vec![
        Line::new(
            format!("The first screen of `list`, {tasks} tasks"),
            Figure::Seconds(median(&screens)),
        )
        .target(Under(0.5)),
        Line::new("Peak memory of the whole list", memory(&whole)).note(seconds(&whole)),
    ])
}

/// The tasks really run, a night's batch at a time.
pub(crate) fn verify(lab: &Lab) -> Result<Vec<Line>> {
    let (queue, night) = (Queue::new(lab)?, fixture::size(lab) / 20);
    let after = |nights| {
        (0..nights).try_for_each(|_| library::drain(lab, &queue, night, 256).map(drop))?;
        let [cost] = side_by_side(lab, 1, std::array::from_ref(&queue), "verify")?;
        anyhow::Ok(cost)
    };
    let (small, large) = (after(2)?, after(18)?);
    Ok(vec![
        Line::new(
            format!("`verify` of {} tasks", count(20 * night)),
            seconds(&large),
        )
        .against(format!("{} tasks", count(2 * night)), Ok(seconds(&small)))
        .target(AtMost(12.0)),
        Line::new("Its peak memory", memory(&large)).target(Under(150.0)),
    ])
}

/// The runs are copies of one that really ran.
pub(crate) fn runs(lab: &Lab) -> Result<Vec<Line>> {
    let with = |runs: usize| {
        let (queue, clone) = (Queue::new(lab)?, lab.folder()?);
        let flow = lab.folder()?.join("flow.yaml");
        fs::write(
            &flow,
            "steps:\n  - {id: a, type: job, prompt: Do nothing}\n",
        )?;
        queue.gitcrew("flow run --id first").arg(flow).text()?;
        queue.drain(Crew::of(1, 1))?;
        lab.git(&clone, "clone --quiet")
            .arg(&queue.dir)
            .arg(".")
            .text()?;
        let file = lab.git(&clone, "ls-files runs").text()?;
        let run = fs::read_to_string(clone.join(file.trim()))?;
        for number in 1..runs {
            let folder = clone.join(format!("runs/{:02x}", number % 256));
            fs::create_dir_all(&folder)?;
            fs::write(
                folder.join(format!("r{number}.json")),
                run.replace("first", &format!("r{number}")),
            )?;
        }
        for words in ["add runs", "commit --quiet --message Runs", "push --quiet"] {
            lab.git(&clone, words).text()?;
        }
        anyhow::Ok(queue)
    };
    let (few, many) = (lab.size(1_000, 10), lab.size(10_000, 100));
    let [large, small] = side_by_side(lab, 9, &[with(many)?, with(few)?], "status")?;
    Ok(vec![
        Line::new(
            format!("`status` after {} finished runs", count(many)),
            seconds(&large),
        )
        .against(format!("{} runs", count(few)), Ok(seconds(&small)))
        .target(AtMost(2.0)),
    ])
}

pub(crate) fn clones(lab: &Lab) -> Result<Vec<Line>> {
    let queue = Queue::new(lab)?;
    queue.add(lab.size(2_000, 20))?;
    let size = || {
        queue.gitcrew("status").text()?;
        anyhow::Ok(Figure::Of(bytes_under(&queue.desk)? / 1e3, "KB"))
    };
    let one = size()?;
    let commands = Vec::from_iter((0..30).map(|_| queue.gitcrew("status").start()));
    commands
        .into_iter()
        .try_for_each(|it| it?.finish().map(drop))?;
    Ok(vec![
        Line::new("The state folder after 30 commands at once", size()?)
            .against("one clone", Ok(one))
            .target(AtMost(3.0)),
    ])
}

/// The median cost of a command on each queue, after one run to warm it. The queues take turns.
fn side_by_side<const N: usize>(
    lab: &Lab,
    runs: usize,
    queues: &[Queue; N],
    command: &str,
) -> Result<[Cost; N]> {
    let each = || {
        queues
            .iter()
            .map(|queue| cost(queue, command))
            .collect::<Result<Vec<_>>>()
    };
    each()?;
    let runs = lab.repeat(runs, each)?;
    let of = |at: usize, part: fn(&Cost) -> f64| {
        median(&Vec::from_iter(runs.iter().map(|run| part(&run[at]))))
    };
    Ok(std::array::from_fn(|at| Cost {
        seconds: of(at, |it| it.seconds),
        megabytes: of(at, |it| it.megabytes),
    }))
}

fn seconds(cost: &Cost) -> Figure {
    Figure::Seconds(cost.seconds)
}

fn memory(cost: &Cost) -> Figure {
    Figure::Of(cost.megabytes, "MB")
}
