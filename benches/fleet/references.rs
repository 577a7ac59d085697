//! What plain git achieves: one push, and a queue worked by a shell loop.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::process::Run;
use crate::queue::{Batch, Queue};
use crate::stats::median;
use crate::table::{Figure, LEFT_OUT, Maybe, NOT_INSTALLED};

/// An empty repository from plain `git init --bare`.
pub(crate) fn plain_remote(lab: &Lab) -> Result<Queue<'_>> {
    let dir = lab.folder()?;
    lab.git(&dir, "init --quiet --bare").text()?;
    Queue::at(lab, dir)
}

/// The median time of a `git push` of one small commit.
pub(crate) fn push(lab: &Lab, remote: &Queue, pushes: usize) -> Result<Figure> {
    let dir = checkout(lab, remote)?;
    lab::settle();
    let push = |number: usize| {
        fs::write(dir.join("file"), format!("{number}\n"))?;
        lab.git(&dir, "add file").text()?;
        lab.git(&dir, "commit --quiet --message change").text()?;
        let mut push = lab.git(&dir, "push --quiet origin main");
        push.envs(remote.env.iter().cloned()).seconds()
    };
    let seconds: Vec<_> = (0..pushes).map(push).collect::<Result<_>>()?;
    anyhow::ensure!(remote.commits()? == pushes, "a plain push was lost");
    Ok(Figure::Seconds(median(&seconds)))
}

pub(crate) fn shell_loop(lab: &Lab) -> Result<Maybe<Figure>> {
    if lab.options.alone {
        return Ok(Err(LEFT_OUT));
    } else if lab::on_path("jq").is_none() {
        return Ok(Err(NOT_INSTALLED));
    }
    let measure = || Ok(median(&lab.repeat(3, || shell_loop_rate(lab))?));
    Ok(Ok(Figure::rate(lab.shell_loop_rate.get(measure)?)))
}

fn shell_loop_rate(lab: &Lab) -> Result<f64> {
    let (remote, batch) = (plain_remote(lab)?, Batch::new(lab.size(100, 4)));
    let dir = checkout(lab, &remote)?;
    fs::create_dir(dir.join("tasks"))?;
    for number in 0..batch.count {
        let mut task = batch.task(number);
        task["state"] = "pending".into();
        let file = format!("tasks/{}.json", batch.id(number));
        fs::write(dir.join(file), format!("{task:#}\n"))?;
    }
    for words in ["add tasks", "commit --message tasks", "push origin main"] {
        lab.git(&dir, words).text()?;
    }
    lab::settle();
    let mut shell = lab.command("bash");
    shell.args(["-c", include_str!("loop.sh")]);
    let seconds = shell.current_dir(dir).seconds()?;
    remote.completed(&batch)?;
    Ok(batch.count as f64 / seconds)
}

fn checkout(lab: &Lab, remote: &Queue) -> Result<PathBuf> {
    let dir = lab.folder()?;
    lab.git(&dir, "init --quiet").text()?;
    lab.git(&dir, "remote add origin").arg(&remote.url).text()?;
    Ok(dir)
}
