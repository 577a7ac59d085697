//! What the team remembers in the queue: preferences and patterns.

pub(crate) mod patterns;
pub(crate) mod preferences;

#[cfg(test)]
mod tests;

use crate::format::document::ParseError;
use crate::format::memory::Kind;
use crate::format::memory::pattern::Pattern;
use crate::format::memory::preference::{Preferences, Taste};
use crate::format::path;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::report::problems::{Problem, Severity};
use crate::rules::snapshot::Snapshot;

/// What a person does to the memory.
#[derive(Clone, Debug)]
pub(crate) enum Request {
    Preference {
        agent: String,
        taste: Taste,
        change: preferences::Change,
        evidence: String,
    },
    ForgetPattern {
        name: String,
    },
}

pub(in crate::rules) fn decide(
    draft: &mut Draft<'_>,
    request: &Request,
    by: &str,
) -> Result<(), Refusal> {
    match request {
        Request::Preference {
            agent,
            taste,
            change,
            evidence,
        } => preferences::change(draft, agent, taste, *change, evidence, by),
        Request::ForgetPattern { name } => patterns::forget(draft, name, by),
    }
}

pub(in crate::rules) fn problems(snapshot: &Snapshot) -> Vec<Problem> {
    let memory = &snapshot.memory;
    let broken = memory.preferences.flaws().chain(memory.patterns.flaws());
    let broken = broken.map(|(file, flaw)| Problem::new(Severity::Error, file, &flaw));
    let is_stray = |file: &&str| {
        let name = path::stem(file).to_lowercase();
        Kind::of(file).is_none() && name.starts_with("preference")
    };
    let cause =
        ParseError::new("not read: an agent's preferences are in memory/AGENT/preferences.json");
    let strays = snapshot.paths_from("memory/").filter(is_stray);
    broken
        .chain(strays.map(|file| Problem::new(Severity::Warning, file, &cause)))
        .collect()
}

/// The problems in a preferences or pattern file, checked without a queue. `None` if it is named
/// like neither.
pub(in crate::rules) fn of_local_file(file: &str, bytes: &[u8]) -> Option<Vec<Problem>> {
    let mut names = file.rsplit('/');
    let (name, folder) = (names.next()?, names.next().unwrap_or_default());
    let flaw = match Kind::of(&format!("memory/{folder}/{name}"))? {
        Kind::Preferences(_) => Preferences::parse(bytes).err(),
        Kind::Pattern(_) if names.next() == Some("memory") => Pattern::parse(bytes).err(),
        Kind::Pattern(_) => return None,
    };
    let problem = flaw.map(|flaw| Problem::new(Severity::Error, file, &flaw));
    Some(problem.into_iter().collect())
}

/// Writes or deletes a preferences or pattern file. Refused if the content couldn't be read back.
fn write(draft: &mut Draft<'_>, file: &str, content: Option<Vec<u8>>) -> Result<(), Refusal> {
    let refuse = |why: &str| Err(Refusal::new(format!("{file} can't be written: {why}")));
    let snapshot = &draft.snapshot;
    let is_blocked = || {
        let mut folders = path::folders(file);
        snapshot.has_namesake(file) || folders.any(|folder| snapshot.namesake(folder).is_some())
    };
    if snapshot.entry(file).is_none() && is_blocked() {
        return refuse("another file or folder is in its way");
    }
    let problems = content
        .as_ref()
        .and_then(|bytes| of_local_file(file, bytes));
    if let Some(problem) = problems.unwrap_or_default().first() {
        return refuse(&problem.message);
    }
    draft.write(file, content.map(Into::into));
    Ok(())
}
