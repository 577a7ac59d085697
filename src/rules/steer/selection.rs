//! Which tasks an id, a file, a group or a state stands for.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::record::State;
use crate::model::task::Task;
use crate::model::text;
use crate::rules::Refusal;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;

/// Which tasks a command means. With nothing set, all of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Ids or files.
    pub(crate) names: Vec<String>,
    pub(crate) group: Option<String>,
    /// `pending` also covers ready, blocked and held, and `completed` covers stale.
    pub(crate) states: Vec<Phase>,
}

impl Selection {
    /// Just the tasks with these ids or files. With no name at all, that is every task.
    pub(crate) fn named(names: Vec<String>) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    pub(crate) fn resolve(
        &self,
        snapshot: &Snapshot,
        now: Timestamp,
    ) -> Result<Vec<Arc<Task>>, Refusal> {
        let mut tasks: Vec<_> = if self.names.is_empty() {
            let mut ends = State::FINISHED.to_vec();
            ends.retain(|end| self.states.is_empty() || self.states.contains(&Phase::Stored(*end)));
            snapshot
                .loaded()
                .chain(snapshot.sealed(&ends))
                .cloned()
                .collect()
        } else {
            self.names
                .iter()
                .map(|name| find(snapshot, name))
                .collect::<Result<_, _>>()?
        };
        let mut seen = HashSet::new();
        tasks.retain(|task| {
            (self.group.is_none() || task.group == self.group) && seen.insert(task.file.clone())
        });
        let is_unknown = |_: &&str| {
            tasks.is_empty()
                && (!self.names.is_empty() || snapshot.tasks().all(|task| task.group != self.group))
        };
        if let Some(group) = self.group.as_deref().filter(is_unknown) {
            return Err(unknown_group(snapshot, group));
        }
        if !self.states.is_empty() {
            let explainer = Explainer::new(snapshot, now);
            tasks.retain(|task| {
                self.states.contains(&Phase::Stored(task.state))
                    || self.states.contains(&explainer.task(task).0)
            });
        }
        Ok(tasks)
    }
}

/// The one task that `name`, an id or a file, stands for.
pub(crate) fn find(snapshot: &Snapshot, name: &str) -> Result<Arc<Task>, Refusal> {
    let name = name.trim();
    let named = snapshot
        .task(name)
        .map_or_else(|| snapshot.named(name), |task| vec![task]);
    Err(Refusal(match named.as_slice() {
        [task] => return Ok(Arc::clone(task)),
        [] => match snapshot
            .flaw(name)
            .map(|flaw| (name, flaw))
            .or_else(|| snapshot.unreadable_as(name))
        {
            Some((file, flaw)) => format!("{file} can't be read: {flaw}"),
            None if snapshot.flows.named(name).is_some() => format!(
                "{name} is a run of a flow, not a task; `gitcrew flow --help` lists what can be done with it"
            ),
            None => format!(
                "no task has the id \"{name}\"{}",
                did_you_mean(name, snapshot.at_hand().map(|task| task.id.as_str()))
            ),
        },
        tasks => {
            let files: Vec<_> = tasks
                .iter()
                .take(5)
                .map(|task| task.file.as_str())
                .collect();
            format!(
                "{} tasks have the id \"{name}\"; name one by its file: {}",
                tasks.len(),
                files.join(", ")
            )
        }
    }))
}

/// The task that `awaited` has become, even if its file has moved.
pub(crate) fn current<'a>(snapshot: &'a Snapshot, awaited: &Task) -> Option<&'a Arc<Task>> {
    let in_place = snapshot
        .task(&awaited.file)
        .filter(|task| task.id == awaited.id);
    let moved = || {
        snapshot
            .named(&awaited.id)
            .into_iter()
            .find(|task| task.spec == awaited.spec)
    };
    in_place
        .or_else(moved)
        .or_else(|| snapshot.dependency(&awaited.id))
        .or(snapshot.task(&awaited.file))
}

pub(crate) fn unknown_group(snapshot: &Snapshot, group: &str) -> Refusal {
    let hint = did_you_mean(
        group,
        snapshot.at_hand().filter_map(|task| task.group.as_deref()),
    );
    Refusal(format!("no task is in the group \"{group}\"{hint}"))
}

fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    text::closest(word, candidates)
        .map_or("; `gitcrew list` shows what there is".to_owned(), |near| {
            format!("; did you mean \"{near}\"?")
        })
}
