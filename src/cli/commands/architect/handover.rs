//! Ends an architect run: copies its files to this machine, and tells the user what to do next.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::builtin::architect::record::{Delivery, Record};
use crate::cli::output::{self, shell_word};
use crate::cli::spending;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{path, text};
use crate::ops::architect::{self, NextStep};
use crate::queue::Queue;

const MOST_NAMESAKES: u32 = 1_000;

/// Returns whether an agent was delivered.
pub(super) async fn conclude(
    queue: &Queue,
    task: &Task,
    out: Option<&Path>,
    again: &str,
    as_json: bool,
) -> Result<bool> {
    let (snapshot, delivery) = (queue.snapshot(), architect::delivery(task));
    let state = &queue.git().context("the queue has no state folder")?.folder;
    let usual = state.0.join("built").join(path::file_stem_for(&task.id));
    let folder = std::path::absolute(out.unwrap_or(&usual))?;
    let mut copies = Vec::new();
    for file in delivery.iter().flat_map(|it| [&it.file, &it.tests]) {
        let bytes = queue.read_at(&snapshot, file).await?;
        let bytes = bytes.with_context(|| format!("{file} is no longer in the queue"))?;
        // Only the file name is used, because anyone can edit a result and it must not choose the folder.
        let name = Path::new(file)
            .file_name()
            .context("the result names no file")?;
        copies.push((name.to_string_lossy().into_owned(), bytes.to_vec()));
    }
    let error = architect::stoppage(queue, &snapshot, task);
    let mut record = Record::default();
    if error.is_some() {
        record = architect::record(queue, &snapshot, task).await?;
        copies.extend(best(&record).map(|(name, text)| (name, text.into_bytes())));
    }
    let files = keep(&folder, &copies)?;
    let command = delivery.as_ref().map(|it| {
        let exec = format!("python3 {}", shell_word(&files[0].to_string_lossy()));
        format!(
            "gitcrew work --agent {} --can {0} --exec {}",
            shell_word(&it.agent),
            shell_word(&exec)
        )
    });
    if as_json {
        output::json(&json!({
            "id": task.id, "state": task.state.as_str(), "delivery": delivery, "files": files,
            "command": command, "error": error, "usage": task.used(),
        }));
    } else if let Some((delivery, command)) = delivery.as_ref().zip(command) {
        output::print(&text::inert(&delivered(task, delivery, &files, &command)));
    } else if let Some(error) = &error {
        let said = stopped(task, &record, error, files.first(), again);
        output::note(&text::inert(&said));
    }
    Ok(delivery.is_some())
}

/// The file name and content of a stopped run's best build, or else of its last draft. The name
/// marks the file as unfinished.
fn best(record: &Record) -> Option<(String, String)> {
    let (stem, draft) = (record.design()?.stem(), record.drafts.last()?);
    Some(match architect::best(record) {
        Some((number, build)) => (format!("{stem}.unfinished-{number}.py"), build.code.clone()),
        None => (
            format!("{stem}.draft-{}.txt", record.drafts.len()),
            format!("{}\n", draft.design),
        ),
    })
}

/// Writes each (name, content) pair into `folder`. If a file with other content already has one of
/// the names, every name gets a number, as in `agent_2.py`.
fn keep(folder: &Path, copies: &[(String, Vec<u8>)]) -> Result<Vec<PathBuf>> {
    let places = |number: u32| {
        Vec::from_iter(copies.iter().map(|(name, _)| match number {
            1 => folder.join(name),
            _ => folder.join(name.replacen('.', &format!("_{number}."), 1)),
        }))
    };
    let is_free = |(file, (_, bytes)): (&PathBuf, &(String, Vec<u8>))| {
        file.symlink_metadata().is_err() || std::fs::read(file).is_ok_and(|it| it == *bytes)
    };
    let mut choices = (1..=MOST_NAMESAKES).map(places);
    let files = choices.find(|files| files.iter().zip(copies).all(is_free));
    let files = files.with_context(|| format!("{} has no name left", folder.display()))?;
    for (file, (_, bytes)) in files.iter().zip(copies) {
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(file, bytes))
            .with_context(|| file.display().to_string())?;
    }
    Ok(files)
}

fn delivered(task: &Task, delivery: &Delivery, files: &[PathBuf], command: &str) -> String {
    let Delivery { agent, role, .. } = delivery;
    let role = match &delivery.not_hired {
        None => format!("{role}, in the queue"),
        Some(why) => format!("{role}, in the queue, and not under agents/, because {why}"),
    };
    let (file, tests) = (files[0].display(), files[1].display());
    format!(
        "\nDelivered {agent}.
  Agent: {file}
  Tests: {tests}
  Role:  {role}
  Cost:  {}

A model wrote that code, and outside the sandbox it has all your rights, so read it first. To put it to work:
  export OPENAI_BASE_URL=URL OPENAI_MODEL=NAME OPENAI_API_KEY=KEY
  {command}
  gitcrew add TEXT --type {}",
        spending::describe(&task.used()),
        shell_word(agent)
    )
}

fn stopped(
    task: &Task,
    record: &Record,
    error: &str,
    file: Option<&PathBuf>,
    again: &str,
) -> String {
    let limits = architect::limits(task);
    let (error, advice) = match (
        architect::out_of_budget(error),
        architect::next(record, limits),
    ) {
        (Some(error), _) => (
            error,
            format!(
                "To go on, with a higher budget in place of N:\n  {again} --set 'budget={{\"usd\": N}}'"
            ),
        ),
        (_, NextStep::Stop(what)) => (
            error,
            format!("To go on, with a higher limit in place of N:\n  {again} --{what} N"),
        ),
        _ if task.state == State::Failed => (
            error,
            format!("To try that step again, perhaps with a stronger --model:\n  {again}"),
        ),
        _ => (error, format!("To go on:\n  {again}")),
    };
    let mut lines = vec![format!("\nStopped: {}.", error.trim_end_matches('.'))];
    lines.extend(file.map(|file| format!("  Best attempt: {}", file.display())));
    lines.push(format!("  Cost: {}", spending::describe(&task.used())));
    lines.push(advice);
    lines.join("\n")
}
