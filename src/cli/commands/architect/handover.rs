//! How a run ends for the person: the files on this machine, and what to do with them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::story;
use crate::cli::output::{self, shell_word};
use crate::cli::spending;
use crate::model::architect::{Delivery, Record};
use crate::model::task::Task;
use crate::model::{path, text};
use crate::queue::Queue;
use crate::rules::architect as rules;

/// Returns whether an agent was delivered.
pub(super) async fn conclude(
    queue: &Queue,
    task: &Task,
    out: Option<&Path>,
    as_json: bool,
) -> Result<bool> {
    let (snapshot, delivery) = (queue.snapshot(), story::delivery(task));
    let state = &queue.git().context("the queue has no state folder")?.folder;
    let usual = state.0.join("built").join(path::file_stem_for(&task.id));
    let folder = std::path::absolute(out.unwrap_or(&usual))?;
    let mut files = Vec::new();
    for file in delivery.iter().flat_map(|it| [&it.file, &it.tests]) {
        let bytes = queue.read_at(&snapshot, file).await?;
        let bytes = bytes.with_context(|| format!("{file} is no longer in the queue"))?;
        // A result can be edited, and must not choose where a file goes.
        let name = Path::new(file)
            .file_name()
            .context("the result names no file")?;
        files.push(keep(&folder.join(name), &bytes, task)?);
    }
    let error = story::stoppage(queue, &snapshot, task);
    if error.is_some()
        && let Some((name, text)) = best(&story::read(queue, &snapshot, task).await?)
    {
        files.push(keep(&folder.join(name), text.as_bytes(), task)?);
    }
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
        output::note(&text::inert(&stopped(task, error, files.first())));
    }
    Ok(delivery.is_some())
}

/// A file's name and content. The name says that it is no finished agent.
fn best(record: &Record) -> Option<(String, String)> {
    let (stem, draft) = (record.design()?.stem(), record.drafts.last()?);
    Some(match rules::best(record) {
        Some((number, build)) => (format!("{stem}.unfinished-{number}.py"), build.code.clone()),
        None => (
            format!("{stem}.draft-{}.txt", record.drafts.len()),
            format!("{}\n", draft.design),
        ),
    })
}

fn keep(file: &Path, bytes: &[u8], task: &Task) -> Result<PathBuf> {
    match std::fs::read(file) {
        Ok(there) if there == bytes => {}
        Ok(_) => bail!(
            "{} is another file, and is left as it is; the queue has this one, and `gitcrew architect --resume {} --out DIR` puts it elsewhere",
            file.display(),
            shell_word(&task.id)
        ),
        Err(_) => std::fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| std::fs::write(file, bytes))
            .with_context(|| file.display().to_string())?,
    }
    Ok(file.to_owned())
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

fn stopped(task: &Task, error: &str, file: Option<&PathBuf>) -> String {
    let mut lines = vec![format!("\nStopped: {}.", error.trim_end_matches('.'))];
    lines.extend(file.map(|file| format!("  Best attempt: {}", file.display())));
    lines.push(format!("  Cost: {}", spending::describe(&task.used())));
    lines.push(format!(
        "`gitcrew architect --resume {}` goes on from there: give it a stronger --model, more --drafts or --builds, or --set a budget.",
        shell_word(&task.id)
    ));
    lines.join("\n")
}
