//! Commit messages: readable in `git log --oneline`, and parsed back for leases and `log`.

mod action;

use std::fmt::Write;

use serde::Serialize;

use super::ids::Instance;
use super::text;
pub(crate) use action::CommitAction;

const ID_TRAILER: &str = "Gitcrew-Id: ";
const RACES_TRAILER: &str = "Gitcrew-Lost-Races: ";
const INSTANCE_TRAILER: &str = "Gitcrew-Instance: ";

/// One thing that happened in a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Transition {
    pub(crate) action: CommitAction,
    pub(crate) task: Option<String>,
    pub(crate) by: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) note: Option<String>,
}

impl Transition {
    pub(crate) fn new(action: CommitAction) -> Self {
        Self {
            action,
            task: None,
            by: None,
            file: None,
            note: None,
        }
    }
}

/// The message for a commit. `id` makes it unique: two workers that built the same commit would
/// both be told that their push had won.
pub(crate) fn compose(transitions: &[Transition], id: &str, instances: &[Instance]) -> String {
    let mut message = subject(transitions);
    message.push_str("\n\n");
    for transition in transitions {
        let _ = write!(message, "{}", transition.action);
        for (key, value) in [
            ("task", &transition.task),
            ("by", &transition.by),
            ("file", &transition.file),
            ("note", &transition.note),
        ] {
            if let Some(value) = value {
                let _ = write!(message, " {key}={}", quoted(value));
            }
        }
        message.push('\n');
    }
    let _ = writeln!(message, "\n[skip ci]\n\n{ID_TRAILER}{id}");
    for instance in instances {
        let _ = writeln!(message, "{INSTANCE_TRAILER}{instance}");
    }
    message
}

/// The instances whose claims this commit renews.
pub(crate) fn instances(message: &str) -> impl Iterator<Item = Instance> {
    trailers(message)
        .filter_map(|line| line.strip_prefix(INSTANCE_TRAILER))
        .map(|id| Instance(id.trim().to_owned()))
}

/// The transitions that a commit lists, or `None` if gitcrew didn't write it.
pub(crate) fn transitions(message: &str) -> Option<Vec<Transition>> {
    trailers(message).find(|line| line.starts_with(ID_TRAILER))?;
    Some(
        message
            .split("\n\n")
            .nth(1)?
            .lines()
            .filter_map(parse_line)
            .collect(),
    )
}

/// Whether a worker made the commit. People's commands don't count towards the push rate, or a busy
/// producer could keep every worker from pushing.
pub(crate) fn is_by_worker(message: &str) -> bool {
    instances(message).next().is_some() && actions(message).any(|action| action.counts_as_work())
}

/// The actions of [`transitions`], which are far quicker to read.
pub(crate) fn actions(message: &str) -> impl Iterator<Item = CommitAction> {
    let is_ours = trailers(message).any(|line| line.starts_with(ID_TRAILER));
    let lines = message
        .split("\n\n")
        .nth(1)
        .filter(|_| is_ours)
        .unwrap_or_default()
        .lines();
    lines
        .filter_map(|line| line.split(' ').next())
        .map(CommitAction::parse)
}

/// Adds to a message how many races its writer has lost since its last commit, if it has lost any.
pub(crate) fn add_lost_races(message: &mut String, races: u32) {
    if races > 0 {
        let _ = writeln!(message, "{RACES_TRAILER}{races}");
    }
}

pub(crate) fn lost_races(message: &str) -> u32 {
    let races = trailers(message).find_map(|line| line.strip_prefix(RACES_TRAILER));
    races
        .and_then(|races| races.trim().parse().ok())
        .unwrap_or(0)
}

fn trailers(message: &str) -> impl Iterator<Item = &str> {
    message
        .trim_end()
        .rsplit("\n\n")
        .next()
        .unwrap_or_default()
        .lines()
}

/// `kimi: completed trade_phase2, claimed 3 tasks`
fn subject(transitions: &[Transition]) -> String {
    let mut actions = indexmap::IndexMap::<&CommitAction, Vec<&str>>::new();
    for transition in transitions {
        actions
            .entry(&transition.action)
            .or_default()
            .extend(transition.task.as_deref());
    }
    let phrases: Vec<_> = actions
        .iter()
        .map(|(action, tasks)| match tasks.as_slice() {
            [] => action.to_string(),
            [task] => format!("{action} {}", quoted(text::head(task, 60))),
            runs if action.is_about_a_run() => format!("{action} {} runs", runs.len()),
            tasks => format!("{action} {} tasks", tasks.len()),
        })
        .collect();
    let by = transitions
        .iter()
        .find_map(|transition| transition.by.as_deref())
        .unwrap_or("gitcrew");
    format!("{}: {}", text::one_line(by), phrases.join(", "))
}

/// Leaves a plain word as it is, and quotes anything else as JSON, so that no value can start a new line.
fn quoted(value: &str) -> String {
    if !value.is_empty()
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./@".contains(c))
    {
        return value.to_owned();
    }
    let mut quoted = String::new();
    for c in super::document::raw(value).get().chars() {
        // Git hosts act on `#12` and `@name` in a message: "fixes #12" would close an issue.
        if c.is_control()
            || matches!(c, '#' | '@' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            let _ = write!(quoted, "\\u{:04x}", c as u32);
        } else {
            quoted.push(c);
        }
    }
    quoted
}

fn parse_line(line: &str) -> Option<Transition> {
    let (action, mut rest) = line.split_once(' ').unwrap_or((line, ""));
    let mut transition = Transition::new(CommitAction::parse(action));
    while let Some((key, tail)) = rest.trim_start().split_once('=') {
        let (value, length) = if tail.starts_with('"') {
            let mut values = serde_json::Deserializer::from_str(tail).into_iter::<String>();
            (values.next()?.ok()?, values.byte_offset())
        } else {
            let word = tail.split(' ').next()?;
            (word.to_owned(), word.len())
        };
        match key {
            "task" => transition.task = Some(value),
            "by" => transition.by = Some(value),
            "file" => transition.file = Some(value),
            "note" => transition.note = Some(value),
            _ => {}
        }
        rest = &tail[length..];
    }
    Some(transition)
}
