//! Finds a task by the name that a person typed, and fills in a task's settings from the queue's.

use std::sync::Arc;
use std::time::Duration;

use super::Snapshot;
use crate::format::task::Task;
use crate::format::text;
use crate::rules::{Cause, Refusal};

impl Snapshot {
    /// The one task that `name`, an id or a file, stands for.
    pub(crate) fn find(&self, name: &str) -> Result<Arc<Task>, Refusal> {
        let name = name.trim();
        let named = self
            .task(name)
            .map_or_else(|| self.named(name), |task| vec![task]);
        Err(Refusal::new(match named.as_slice() {
        [task] => return Ok(Arc::clone(task)),
        [] => match self
            .flaw(name)
            .map(|flaw| (name, flaw))
            .or_else(|| self.unreadable_as(name))
        {
            Some((file, flaw)) => format!("{file} can't be read: {flaw}"),
            None if self.flows.named(name).is_some() => format!(
                "{name} is a run of a flow, not a task; `gitcrew flow --help` lists what can be done with it"
            ),
            None => format!(
                "no task has the id \"{name}\"{}",
                did_you_mean(name, self.at_hand().map(|task| task.id.as_str()))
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
    }).because(Cause::NotFound))
    }

    /// The current version of `awaited`, even if its file has moved.
    pub(crate) fn current(&self, awaited: &Task) -> Option<&Arc<Task>> {
        let in_place = self
            .task(&awaited.file)
            .filter(|task| task.id == awaited.id);
        let moved = || {
            self.named(&awaited.id)
                .into_iter()
                .find(|task| task.spec == awaited.spec)
        };
        in_place
            .or_else(moved)
            .or_else(|| self.dependency(&awaited.id))
            .or(self.task(&awaited.file))
    }

    /// The task's `max_retries`, or else the queue's default.
    pub(crate) fn max_retries(&self, task: &Task) -> u32 {
        task.max_retries.unwrap_or(self.settings().max_retries)
    }

    /// The task's `timeout`, or else the queue's default.
    pub(crate) fn timeout(&self, task: &Task) -> Duration {
        task.timeout.unwrap_or(self.settings().timeout)
    }

    pub(crate) fn unknown_group(&self, group: &str) -> Refusal {
        let hint = did_you_mean(
            group,
            self.at_hand().filter_map(|task| task.group.as_deref()),
        );
        Refusal::new(format!("no task is in the group \"{group}\"{hint}")).because(Cause::NotFound)
    }
}

fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    text::closest(word, candidates)
        .map_or("; `gitcrew list` shows what there is".to_owned(), |near| {
            format!("; did you mean \"{near}\"?")
        })
}
