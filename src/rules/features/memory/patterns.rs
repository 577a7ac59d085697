//! Flow templates that are learnt from completed runs and plans.

use std::cmp::Reverse;

use serde_json::Value;

use crate::format::commit::CommitAction;
use crate::format::memory::pattern::{self, Pattern, PatternStep};
use crate::format::memory::words;
use crate::format::{ids, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

const IN_PROMPT: usize = 3;
const SHOWN_STEPS: usize = 20;
/// How much of a request is compared with the patterns' topics.
const REQUEST_BYTES: usize = 4_000;

/// A run or a plan that has completed.
pub(in crate::rules) struct Success<'a> {
    /// The run's id, or the planning task's.
    pub(in crate::rules) source: &'a str,
    /// What the run or plan was for, in the words of whoever asked.
    pub(in crate::rules) about: &'a str,
    /// A flow file's content, with `parameters` and `steps`. Each step has its `id`, and all its edges
    /// in `depends_on`.
    pub(in crate::rules) flow: Value,
}

/// Learns a pattern from `success`. A failure is only recorded, so it never keeps the completion
/// from landing.
pub(in crate::rules) fn learn(draft: &mut Draft<'_>, success: &Success<'_>, by: &str) {
    if let Err(why) = draft.all_or_nothing(|draft| try_learn(draft, success, by)) {
        let note = format!("{} yields no pattern: {why}", success.source);
        draft.record(CommitAction::Dropped, None, by, Some(&note));
    }
}

/// The flow of the pattern with this name.
pub(crate) fn flow(snapshot: &Snapshot, name: &str) -> Option<Value> {
    Some(named(snapshot, name).ok()?.flow())
}

pub(crate) fn named<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Pattern, Refusal> {
    let file = snapshot.memory.patterns.get(name);
    let file = file.ok_or_else(|| unknown(snapshot, name))?;
    file.read
        .map_err(|flaw| Refusal::new(format!("{} can't be read: {flaw}", file.path)))
}

/// The readable patterns with their names: the most successful first and, among equals, the newer.
pub(crate) fn all(snapshot: &Snapshot) -> Vec<(&str, &Pattern)> {
    let files = snapshot.memory.patterns.each();
    let mut all: Vec<_> = files
        .filter_map(|file| Some((file.name, file.read.ok()?)))
        .collect();
    all.sort_by_key(|(_, pattern)| Reverse((pattern.successes, pattern.updated_at)));
    all
}

/// The patterns that share a topic with `request`, best match first.
pub(crate) fn matching<'a>(snapshot: &'a Snapshot, request: &str) -> Vec<(&'a str, &'a Pattern)> {
    let wanted = words::topics(text::head(request, REQUEST_BYTES));
    let mut scored: Vec<_> = (all(snapshot).into_iter())
        .map(|found| (found.1.topics().intersection(&wanted).count(), found))
        .filter(|(shared, _)| *shared > 0)
        .collect();
    scored.sort_by_key(|(shared, _)| Reverse(*shared));
    scored.into_iter().map(|(_, found)| found).collect()
}

/// The few patterns that best match `request`, as text for a planner. Empty if none does.
pub(crate) fn for_prompt(snapshot: &Snapshot, request: &str) -> String {
    let best = matching(snapshot, request).into_iter().take(IN_PROMPT);
    let described: Vec<_> = best.map(|(name, it)| describe(name, it)).collect();
    described.join("\n")
}

pub(super) fn forget(draft: &mut Draft<'_>, name: &str, by: &str) -> Result<(), Refusal> {
    let file = draft.snapshot.memory.patterns.get(name);
    let file = file.ok_or_else(|| unknown(&draft.snapshot, name))?;
    let (path, note) = (file.path.to_owned(), format!("the pattern {}", file.name));
    draft.write(&path, None);
    draft.record(CommitAction::Forgot, None, by, Some(&note));
    Ok(())
}

fn try_learn(draft: &mut Draft<'_>, success: &Success<'_>, by: &str) -> Result<(), Refusal> {
    let (snapshot, new) = (draft.snapshot.clone(), Pattern::new(&success.flow));
    let (known, new) = (all(&snapshot), new.map_err(Refusal::new)?);
    // A known pattern of the same shape keeps its flow, because a person may have improved it.
    let twin = known.iter().find(|(_, known)| known.has_shape_of(&new));
    let (name, mut pattern) = match twin {
        Some((name, twin)) => ((*name).to_owned(), Pattern::clone(twin)),
        None => (free_name(draft, success), new),
    };
    if !pattern.count(success.source, success.about, draft.now) {
        return Ok(());
    }
    let is_full = twin.is_none() && known.len() >= pattern::MOST;
    if let Some((least, _)) = known.last().filter(|_| is_full) {
        forget(draft, least, by)?;
    }
    let file = snapshot.memory.patterns.get(&name).map_or_else(
        || format!("memory/{}/{name}.json", pattern::FOLDER),
        |file| file.path.to_owned(),
    );
    super::write(draft, &file, Some(pattern.to_bytes()))?;
    let note = format!("the pattern {name}, from {}", success.source);
    draft.record(CommitAction::Remembered, None, by, Some(&note));
    Ok(())
}

/// A name for a new pattern: the flow's name or `plan`, plus digits that keep it from shadowing a flow.
fn free_name(draft: &mut Draft<'_>, success: &Success<'_>) -> String {
    let own = success.flow["name"].as_str().unwrap_or_default();
    let own = text::head(own, 40).to_lowercase();
    let mut parts: Vec<_> = own.split(|c: char| !c.is_alphanumeric()).collect();
    parts.retain(|part| !part.is_empty());
    let stem = if parts.is_empty() {
        "plan".to_owned()
    } else {
        parts.join("-")
    };
    let name = format!("{stem}-{}", ids::digest(success.source, 6));
    match draft.snapshot.memory.patterns.get(&name) {
        Some(_) => format!("{stem}-{}", draft.random.id()),
        None => name,
    }
}

fn describe(name: &str, pattern: &Pattern) -> String {
    let short = |long: &str| text::one_line(text::head(long, 300));
    let times = text::count(pattern.successes as usize, "time");
    let mut lines = vec![format!("- {}, which worked {times}", short(name))];
    if let Some(latest) = pattern.about.last() {
        lines[0] += &format!(", last for: {}", short(latest));
    }
    let step = |step: &PatternStep| {
        let mut line = step.id.clone();
        let keys = ["agent", "type", "discipline"].into_iter();
        for (key, value) in keys.zip(&step.doer) {
            line.extend(value.iter().map(|value| format!(", {key} {value}")));
        }
        line.extend(step.approval.map(|_| ", with approval"));
        if !step.depends_on.is_empty() {
            line += &format!(", after {}", step.depends_on.join(" and "));
        }
        line.extend(step.name.iter().map(|name| format!(": {name}")));
        format!("  - {}", short(&line))
    };
    lines.extend(pattern.steps.iter().take(SHOWN_STEPS).map(step));
    if let Some(more @ 1..) = pattern.steps.len().checked_sub(SHOWN_STEPS) {
        lines.push(format!("  - and {more} more"));
    }
    lines.join("\n")
}

fn unknown(snapshot: &Snapshot, name: &str) -> Refusal {
    let names = snapshot.memory.patterns.each().map(|file| file.name);
    let hint = text::closest(name, names).map_or_else(
        || "`gitcrew memory patterns` lists them".to_owned(),
        |near| format!("did you mean {near}?"),
    );
    Refusal::new(format!(
        "there is no pattern {:?}; {hint}",
        text::head(name, 80)
    ))
}
