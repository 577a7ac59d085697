//! Searching a history of 10,000 episodes, and one of 100,000.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::queue::Queue;
use crate::stats::median;
use crate::table::Target::AtMost;
use crate::table::{Figure, Line, count};

/// A task's episodes are its input, its result, and the events of completing and of archiving it.
const EPISODES_A_TASK: usize = 4;
const LIMIT: usize = 20;
/// Each query's description, its word, and the expected number of hits. Only the oldest task has
/// the rare word, and every task has the other two.
const QUERIES: [(&str, &str, usize); 3] = [
    ("a rare word", "zeppelin", 1),
    ("a common word", "report", LIMIT),
    ("a Chinese word", "选题", LIMIT),
];

pub(crate) fn row(lab: &Lab) -> Result<Vec<Line>> {
    let sizes = [lab.size(10_000, 100), lab.size(100_000, 1_000)];
    let queues = [build(lab, sizes[0])?, build(lab, sizes[1])?];
    let mut lines = Vec::new();
    for (queue, size) in queues.iter().zip(sizes) {
        lab::settle();
        let began = Instant::now();
        let built: Value = serde_json::from_str(&queue.gitcrew("memory rebuild --json").text()?)?;
        let seconds = began.elapsed().as_secs_f64();
        let episodes = built["episodes"].as_u64().context("no count")? as usize;
        ensure!(
            (size..size + 10).contains(&episodes),
            "the index holds {episodes} episodes, not {size}"
        );
        let work = format!("Fetching and indexing {} episodes", count(size));
        lines.push(Line::new(work, Figure::Seconds(seconds)));
    }
    lab::settle();
    for (what, word, expected) in QUERIES {
        let words = format!("memory search {word} --limit {LIMIT} --json");
        // An untimed search warms the caches of both queues.
        for queue in &queues {
            let hits: Vec<Value> = serde_json::from_str(&queue.gitcrew(&words).text()?)?;
            ensure!(hits.len() == expected, "{word} gives {} hits", hits.len());
        }
        let time = |queue: &Queue| queue.gitcrew(&words).seconds();
        let runs = lab.repeat(9, || Ok((time(&queues[0])?, time(&queues[1])?)))?;
        let (small, large): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        let work = format!("Warm search of {} episodes for {what}", count(sizes[1]));
        let smaller = format!("{} episodes", count(sizes[0]));
        lines.push(
            Line::new(work, Figure::Seconds(median(&large)))
                .against(smaller, Ok(Figure::Seconds(median(&small))))
                .target(AtMost(3.0)),
        );
    }
    Ok(lines)
}

/// Completed tasks with made-up text, each in a commit of its own, and then archived.
fn build(lab: &Lab, episodes: usize) -> Result<Queue<'_>> {
    let queue = Queue::new(lab)?;
    let (mut random, now) = (fastrand::Rng::with_seed(1), Timestamp::now().as_second());
    let mut stream = format!("reset refs/heads/main\nfrom {}\n", queue.tip()?);
    for number in 0..episodes / EPISODES_A_TASK {
        let (id, rare) = (
            format!("t{number}"),
            if number == 0 { "zeppelin" } else { "" },
        );
        let [before, after] = [(); 2].map(|()| chinese(&mut random, 15));
        let input = format!("{before}选题{after}。{} {rare}", english(&mut random, 20));
        let result = format!("The report: {}.", english(&mut random, 80));
        let file = json!({"id": id, "type": "job", "input": input, "state": "completed", "result": result});
        // Small folders, since each commit writes every tree above its file.
        let path = format!("tasks/{}/{}/{id}.json", number / 2500, number / 50 % 50);
        let message = format!(
            "w: completed {id}\n\ncompleted task={id} by=w file={path}\n\n[skip ci]\n\nGitcrew-Id: {number:016x}\n"
        );
        let file = file.to_string();
        write!(
            stream,
            "commit refs/heads/main\ncommitter Bench <bench@example.invalid> {now} +0000\n\
             data {}\n{message}\nM 100644 inline {path}\ndata {}\n{file}\n",
            message.len(),
            file.len(),
        )?;
    }
    queue.git("fast-import --quiet").feed(&stream)?.text()?;
    queue.gitcrew("archive").text()?;
    queue.git("gc --quiet --prune=now").text()?;
    Ok(queue)
}

/// A random word rank below `most`. Low ranks are far likelier, as in natural language.
fn rank(random: &mut fastrand::Rng, most: f64) -> u32 {
    most.powf(random.f64()) as u32
}

fn english(random: &mut fastrand::Rng, words: usize) -> String {
    let word = |_| format!("w{}", rank(random, 50_000.0));
    Vec::from_iter((0..words).map(word)).join(" ")
}

fn chinese(random: &mut fastrand::Rng, characters: usize) -> String {
    let character = |_| char::from_u32(0x4e00 + rank(random, 3_000.0));
    (0..characters).filter_map(character).collect()
}
