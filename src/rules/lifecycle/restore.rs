//! A stale answer stands again if all that it was made from turns out as it was. Otherwise redoing
//! one step would pay for each later step, and send what those send, a second time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::stale::APPROVED;
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::each::fan::KEEPS_ITEMS;
use crate::format::record::State;
use crate::format::task::{BEFORE_STALE, GROUP_SIZES, Task};
use crate::format::tree::Entry;
use crate::format::{fields, ids, spec};
use crate::rules::draft::Draft;
use crate::rules::features::each::items;
use crate::rules::snapshot::Snapshot;
use crate::rules::{Refusal, graph};

/// The fields that change when a task is marked as stale.
const KEPT: [&str; 4] = ["spec", APPROVED, GROUP_SIZES, KEEPS_ITEMS];
const SOURCES: &str = "sources";

/// Records, in each task that `draft` has marked as stale, how it stood in `before`.
pub(in crate::rules) fn remember(draft: &mut Draft<'_>, before: &Snapshot) -> Result<(), Refusal> {
    let written = (draft.outcome.tasks.iter()).filter_map(|it| draft.snapshot.task(&it.file));
    let marked = written.filter(|task| task.is_outdated() && can_stand_again(task));
    let marked = BTreeMap::from_iter(marked.map(|task| (task.file.clone(), task.clone())));
    let mut hashes = Hashes::default();
    for task in marked.values() {
        let Some(old) = before.dependency(&task.id).filter(|old| !old.is_outdated()) else {
            continue;
        };
        let mut stood = Document::default();
        stood.set(SOURCES, &hashes.of_sources(before, old));
        copy_kept(&old.document, &mut stood);
        let mut document = task.document.clone();
        document.set(BEFORE_STALE, &stood);
        draft.put(&task.file, &document)?;
    }
    for task in &mut draft.outcome.tasks {
        if let Some(latest) = draft
            .snapshot
            .task(&task.file)
            .filter(|it| it.is_restorable())
        {
            *task = latest.clone();
        }
    }
    Ok(())
}

/// While a task is stale, it hears of no new failure, and its open review is cancelled.
fn can_stand_again(task: &Task) -> bool {
    task.after_failure.is_empty() && (task.state == State::Completed || task.review.is_none())
}

/// Restores the stale tasks whose sources `draft` has brought back. Returns whether there were any.
pub(in crate::rules) fn follow(draft: &mut Draft<'_>, by: &str) -> bool {
    let (own, mut from, mut hashes) = (draft.outcome.tasks.len(), 0, Hashes::default());
    // A task that is restored joins the outcome, and so has its own turn.
    while from < draft.outcome.tasks.len() {
        let (snapshot, mut names) = (&draft.snapshot, HashSet::new());
        let written = draft.outcome.tasks[from..].iter().filter(|it| it.is_done());
        let names = written
            .flat_map(|task| graph::names_of(snapshot, task))
            .filter(|name| names.insert(*name));
        let next = names.flat_map(|name| snapshot.restorable(name));
        let next = BTreeMap::from_iter(next.map(|task| (&task.file, task)));
        let is_the_same = |task: &Arc<Task>| {
            // Dependencies tend to finish in order, so the last is the likeliest to be open.
            let is_due = (task.depends_on.iter().rev()).all(|name| snapshot.is_met(name));
            let stood = task.document.get(BEFORE_STALE).filter(|_| is_due);
            let stood = stood.and_then(fields::object)?;
            let then: String = serde_json::from_str(stood.get(SOURCES)?.get()).ok()?;
            (then == hashes.of_sources(snapshot, task)).then(|| (task.clone(), stood))
        };
        let due = Vec::from_iter(next.into_values().filter_map(is_the_same));
        from = draft.outcome.tasks.len();
        if due.is_empty() {
            break;
        }
        draft.each(&due, |draft, (task, stood)| {
            let mut document = task.document.clone();
            copy_kept(stood, &mut document);
            let task = draft.rewrite_live(task, document, task.state)?;
            let note = "its answer stands, since what it was made from is the same again";
            draft.record(CommitAction::Edited, Some(&task), by, Some(note));
            Ok(())
        });
    }
    draft.outcome.tasks.len() > own
}

fn copy_kept(from: &Document, to: &mut Document) {
    for key in KEPT {
        match from.get(key) {
            Some(value) => to.set_raw(key, value.to_owned()),
            None => to.remove(key),
        }
    }
}

/// For each name in a `depends_on`, a hash of its tasks' answers and of all that those were made from.
#[derive(Default)]
struct Hashes(HashMap<String, String>);

impl Hashes {
    /// Covers distant ancestors too, since a task is given their results and may quote them.
    fn of_sources(&mut self, snapshot: &Snapshot, task: &Task) -> String {
        let unopened = |name| (name, false);
        let mut next = Vec::from_iter(sources(snapshot, task).map(unopened));
        while let Some((name, is_open)) = next.pop() {
            if is_open {
                let tasks = snapshot.prerequisites(name).into_iter();
                let all = tasks.map(|it| answer(snapshot, it) + &self.join(snapshot, it));
                let hash = ids::digest(&String::from_iter(all), 16);
                self.0.insert(name.to_owned(), hash);
            } else if !self.0.contains_key(name) {
                self.0.insert(name.to_owned(), String::new());
                next.push((name, true));
                for task in snapshot.prerequisites(name) {
                    next.extend(sources(snapshot, task).map(unopened));
                }
            }
        }
        self.join(snapshot, task)
    }

    fn join(&self, snapshot: &Snapshot, task: &Task) -> String {
        let tasks = Vec::from_iter(sources(snapshot, task).map(|name| self.0.get(name)));
        let files = Vec::from_iter(task.inputs.iter().map(|it| blob(snapshot, it.as_str())));
        ids::digest(&json!([tasks, files]).to_string(), 16)
    }
}

/// A step with `each` is also made from its items.
fn sources<'a>(snapshot: &'a Snapshot, task: &'a Task) -> impl Iterator<Item = &'a str> {
    let items = task
        .is(Builtin::Each)
        .then(|| items::listed(snapshot, task));
    let items = items.into_iter().flatten().map(|item| &item.id);
    task.depends_on.iter().chain(items).map(String::as_str)
}

/// All that a later task can learn of `task`.
fn answer(snapshot: &Snapshot, task: &Task) -> String {
    let whole = task.text("result_file");
    let files = (task.produced().iter().map(|it| it.as_str())).chain(whole.as_deref());
    let files = Vec::from_iter(files.map(|file| blob(snapshot, file)));
    // A commit is new each time, and a task that says nothing was run for what it does elsewhere.
    let is_silent = files.is_empty() && task.result().is_none_or(|it| it.trim().is_empty());
    let attempt = (task.attempts.last()).filter(|_| task.code.is_some() || is_silent);
    json!([
        task.id,
        task.spec,
        task.state.as_str(),
        task.is_done(),
        spec::result_hash(&task.document),
        files,
        attempt.map(|it| &it.token),
    ])
    .to_string()
}

fn blob(snapshot: &Snapshot, path: &str) -> Option<[u8; 20]> {
    match snapshot.entry(path)? {
        Entry::File(blob) => Some(blob.0),
        Entry::Link | Entry::Misnamed => None,
    }
}
