//! Extracts the episodes of one commit: the text of its changed task files, and its events.

use std::collections::HashMap;

use git2::Repository;
use serde_json::Value;

use super::{Episode, Kind, SearchError};
use crate::format::commit::{self, CommitAction, Transition};
use crate::format::record::Ending;
use crate::format::task::Task;
use crate::format::tree::{BlobId, Entry};
use crate::format::{limits, path, text};
use crate::git::objects::{self, Commit};
use crate::git::{GitError, trees};
use crate::history::log;

/// How much of one input or result is indexed.
const TEXT_BYTES: usize = 1 << 20;
/// How much of a note's start is compared to recognise the note in a commit's message.
const NOTE_START_BYTES: usize = 60;

/// Gives `add` each episode, one at a time since they may be large, and returns their number. Some
/// may have been in earlier commits too.
pub(super) fn episodes(
    repository: &Repository,
    commit: &Commit,
    add: &dyn Fn(Episode) -> Result<(), SearchError>,
) -> Result<usize, SearchError> {
    let holds_no_tasks = |folder: &str| !matches!(folder.split('/').next(), Some("tasks" | "done"));
    let (from, to) = (commit.parents.first(), &commit.revision);
    let (differences, _) = trees::diff_around(repository, from, to, holds_no_tasks)?;
    let (mut count, mut told) = (0, HashMap::<_, Vec<_>>::new());
    for difference in differences {
        let file = &difference.path;
        let (Some(Entry::File(blob)), true) = (difference.after, path::is_task_file(file)) else {
            continue;
        };
        let Some(bytes) = objects::read_blob(repository, blob, limits::DOCUMENT_BYTES)? else {
            continue;
        };
        let found = match Task::parse(file, &bytes) {
            Ok(task) => of_task(repository, commit, &task)?,
            // Index an unparsable file as raw text, so that a search finds the task that never ran.
            Err(_) => {
                let written = text::decode(&bytes).unwrap_or_default();
                vec![new(Kind::Task, Some(path::stem(file)), None, &written, "")]
            }
        };
        for episode in found.into_iter().filter(|it| !it.text.trim().is_empty()) {
            if matches!(episode.kind, Kind::Error | Kind::Note) {
                let start = text::head(&episode.text, NOTE_START_BYTES).to_owned();
                told.entry(episode.task.clone()).or_default().push(start);
            }
            count += 1;
            add(episode)?;
        }
    }
    for (number, event) in events(repository, commit)?.into_iter().enumerate() {
        let mut said = event.action.in_words();
        // Skip a note that the task's file has in full, so that a search finds it only once.
        let is_new = |note: &&String| {
            let mut known = told.get(&event.task).into_iter().flatten();
            !known.any(|known| known.starts_with(text::head(note, NOTE_START_BYTES)))
        };
        let note = event.note.iter().filter(is_new);
        said.extend(note.map(|note| format!(": {note}")));
        let (task, by) = (event.task.as_deref(), event.by.as_deref());
        count += 1;
        add(new(Kind::Event, task, by, &said, &format!("{to} {number}")))?;
    }
    Ok(count)
}

fn events(repository: &Repository, commit: &Commit) -> Result<Vec<Transition>, GitError> {
    if let Some(mut listed) = commit::transitions(&commit.message) {
        listed.retain(|transition| transition.action != CommitAction::Renewed);
        return Ok(listed);
    }
    // A message belongs to its commit, not to each of the tasks that the commit touched.
    let mut events = log::hand_made(repository, commit)?;
    events.retain(|event| event.task.is_some());
    events.iter_mut().for_each(|event| event.note = None);
    events.push(Transition {
        by: Some(commit.author.clone()),
        note: Some(commit.message.clone()),
        ..Transition::new(CommitAction::Committed)
    });
    Ok(events)
}

fn of_task(
    repository: &Repository,
    commit: &Commit,
    task: &Task,
) -> Result<Vec<Episode>, GitError> {
    let id = Some(task.id.as_str());
    let input = readable(task.input());
    let asked = match task.title.as_ref().filter(|title| **title != input) {
        Some(title) => format!("{title}\n{input}"),
        None => input,
    };
    let mut found = vec![new(Kind::Task, id, None, &asked, "")];
    let mut completion = "";
    for attempt in &task.attempts {
        let token = attempt.token.as_ref().map_or("", |token| token.0.as_str());
        if attempt.outcome == Ending::Completed {
            completion = token;
        }
        let (by, error) = (attempt.agent.as_deref(), attempt.error.iter());
        // The error says "timed out", but people search for "timeout".
        let tag = match attempt.outcome {
            Ending::TimedOut => " (timeout)",
            _ => "",
        };
        found.extend(error.map(|error| new(Kind::Error, id, by, &format!("{error}{tag}"), token)));
        let note = attempt.gate.iter().flat_map(|gate| &gate.note);
        found.extend(note.map(|note| new(Kind::Note, id, None, note, "")));
    }
    let exchange = task.resume.iter().flat_map(|it| [&it.question, &it.answer]);
    let notes = exchange.flatten().cloned().chain(task.text("retry_note"));
    found.extend(notes.map(|note| new(Kind::Note, id, None, &note, "")));
    // Other tools write an error beside the result.
    let error = task.text("error");
    found.extend(error.map(|error| new(Kind::Error, id, None, &readable(error), "")));
    if let Some(result) = task.result() {
        let file = task.text("result_file");
        let whole = file.map(|file| overflow(repository, commit, &file));
        let whole = readable(whole.transpose()?.flatten().unwrap_or(result));
        let by = task.assigned_to.as_deref();
        found.push(new(Kind::Result, id, by, &whole, completion));
    }
    Ok(found)
}

/// Reads the file that holds a long result. `None` if the commit has no such file.
fn overflow(
    repository: &Repository,
    commit: &Commit,
    file: &str,
) -> Result<Option<String>, GitError> {
    let oid = objects::oid(&commit.revision)?;
    let tree = repository.find_commit(oid)?.tree()?;
    let item = tree.get_path(file.as_ref()).ok();
    let item = item.filter(|item| item.kind() == Some(git2::ObjectType::Blob));
    let Some(blob) = item.and_then(|item| item.id().as_bytes().try_into().ok()) else {
        return Ok(None);
    };
    let bytes = objects::read_blob(repository, BlobId(blob), limits::FILE_BYTES)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// `occasion` distinguishes episodes of one task that have the same text.
fn new(kind: Kind, task: Option<&str>, by: Option<&str>, said: &str, occasion: &str) -> Episode {
    let said = text::head(said, TEXT_BYTES);
    let identity = format!("{} {task:?} {occasion:?} {said}", kind.as_str());
    let [a, b, c, d, e, f, g, h, ..] = BlobId::of(identity.as_bytes()).0;
    Episode {
        kind,
        task: task.map(str::to_owned),
        by: by.map(str::to_owned),
        text: said.to_owned(),
        key: i64::from_be_bytes([a, b, c, d, e, f, g, h]),
    }
}

/// Unescapes JSON. `\u` escapes would hide `选题` from a search, and `\n` the first word of each line.
fn readable(said: String) -> String {
    let may_hide = said.trim_start().starts_with(['{', '[', '"']) && said.contains('\\');
    let value = may_hide.then(|| serde_json::from_str(&said).ok()).flatten();
    value.as_ref().map_or(said, unescaped)
}

fn unescaped(value: &Value) -> String {
    match value {
        Value::String(string) => format!("\"{string}\""),
        Value::Array(items) => {
            format!(
                "[{}]",
                Vec::from_iter(items.iter().map(unescaped)).join(", ")
            )
        }
        Value::Object(fields) => {
            let field = |(key, value)| format!("\"{key}\": {}", unescaped(value));
            format!(
                "{{{}}}",
                Vec::from_iter(fields.iter().map(field)).join(", ")
            )
        }
        other => other.to_string(),
    }
}
