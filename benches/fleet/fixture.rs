//! Builds the large queue: copies of a task that really ran, each in a commit of its own.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use crate::lab::Lab;
use crate::process::Run;
use crate::queue::{Batch, Crew, Queue};

pub(crate) fn size(lab: &Lab) -> usize {
    lab.options.large.unwrap_or(lab.size(100_000, 300))
}

/// Returns a copy of the large queue, which the caller may change.
pub(crate) fn copy(lab: &Lab) -> Result<Queue<'_>> {
    let original = lab.large_queue.get(|| find_or_build(lab))?;
    let dir = lab.folder()?.join("queue.git");
    copy_folder(lab, &original, &dir)?;
    Queue::at(lab, dir)
}

fn find_or_build(lab: &Lab) -> Result<PathBuf> {
    let Some(keep) = &lab.options.keep else {
        return build(lab);
    };
    let kept = std::path::absolute(keep)?.join(format!("large-{}.git", size(lab)));
    if !kept.exists() {
        fs::create_dir_all(keep)?;
        // Renamed last, so that a run that was interrupted leaves nothing to reuse.
        let part = tempfile::tempdir_in(std::path::absolute(keep)?)?;
        copy_folder(lab, &build(lab)?, &part.path().join("queue.git"))?;
        fs::rename(part.path().join("queue.git"), &kept)?;
    }
    Ok(kept)
}

fn build(lab: &Lab) -> Result<PathBuf> {
    let queue = Queue::new(lab)?;
    let mut batch = queue.add(1)?;
    queue.drain(Crew::of(1, 1))?;
    let stream = copies(&queue, &batch, size(lab))?;
    queue.git("fast-import --quiet").feed(&stream)?.text()?;
    queue.gitcrew("archive").text()?;
    queue.git("gc --quiet --prune=now").text()?;
    batch.count = size(lab);
    queue.completed(&batch)?;
    ensure!(queue.commits()? >= batch.count, "the history is too short");
    Ok(queue.dir)
}

/// Input for `git fast-import` that repeats the batch's one task, and the commit that completed it,
/// with new ids, tokens and times.
fn copies(queue: &Queue, batch: &Batch, total: usize) -> Result<String> {
    let (id, task) = (batch.id(0), queue.completed(batch)?.remove(0));
    let path = format!("tasks/{id}.json");
    let file = queue.git(&format!("cat-file blob main:{path}")).text()?;
    let log = format!("log -1 --format=%B main -- {path}");
    let message = queue.git(&log).text()?;
    let token = task["attempts"][0]["token"].as_str().context("no token")?;
    let commit_id = message
        .lines()
        .find_map(|line| line.strip_prefix("Gitcrew-Id: "))
        .context("no Gitcrew-Id")?;
    let stamps: Vec<(&str, Timestamp)> = file
        .split('"')
        .filter_map(|text| Some((text, text.parse().ok()?)))
        .collect();
    let random = || format!("{:016x}", fastrand::u64(..));

    let mut stream = format!("reset refs/heads/main\nfrom {}\n", queue.tip()?);
    let now = Timestamp::now().as_second();
    for number in 1..total {
        let new_id = batch.id(number);
        // Small folders, since each commit writes every tree above its file.
        let new_path = format!("tasks/{}/{}/{new_id}.json", number / 2500, number / 50 % 50);
        let mut file = file.replace(&id, &new_id).replace(token, &random());
        let age =
            SignedDuration::from_millis((total - number) as i64 * 1000 + fastrand::i64(0..999));
        for (text, time) in &stamps {
            let decimals = text.len().saturating_sub("2000-01-01T00:00:00.Z".len());
            file = file.replace(text, &format!("{:.decimals$}", *time - age));
        }
        let message = message.replace(&path, &new_path).replace(&id, &new_id);
        let message = message.replace(commit_id, &random());
        write!(
            stream,
            "commit refs/heads/main\ncommitter Bench <bench@example.invalid> {} +0000\n\
             data {}\n{message}\nM 100644 inline {new_path}\ndata {}\n{file}\n",
            now - age.as_secs(),
            message.len(),
            file.len(),
        )?;
    }
    Ok(stream)
}

fn copy_folder(lab: &Lab, from: &Path, to: &Path) -> Result<()> {
    lab.command("cp").arg("-Rp").args([from, to]).text()?;
    Ok(())
}
