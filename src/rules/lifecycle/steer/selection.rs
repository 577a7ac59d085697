//! Which tasks an id, a file, a group or a state stands for.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::report::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Cause, Refusal};

/// Which tasks a command means. With nothing set, all of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Ids or files.
    pub(crate) names: Vec<String>,
    pub(crate) group: Option<String>,
    /// A task type, in lower case.
    pub(crate) kind: Option<String>,
    /// `pending` also covers ready, blocked and held, `assigned` covers silent, and `completed` covers stale.
    pub(crate) states: Vec<Phase>,
    /// The [version](Task::version) that a person saw. Any other version of the task is refused.
    pub(crate) seen: Option<String>,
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
            let ends = self.ends();
            let mut tasks = Vec::from_iter(snapshot.loaded().cloned());
            match &self.group {
                Some(group) => tasks.extend(snapshot.sealed_in(group, &ends).cloned()),
                None => tasks.extend(snapshot.sealed(&ends).cloned()),
            }
            tasks
        } else {
            self.names
                .iter()
                .map(|name| snapshot.find(name))
                .collect::<Result<_, _>>()?
        };
        let mut files = HashSet::new();
        tasks.retain(|task| {
            (self.group.is_none() || task.group == self.group) && files.insert(task.file.clone())
        });
        let is_unknown = |group: &&str| {
            tasks.is_empty() && (!self.names.is_empty() || snapshot.members(group).next().is_none())
        };
        if let Some(group) = self.group.as_deref().filter(is_unknown) {
            return Err(snapshot.unknown_group(group));
        }
        let explainer = Explainer::new(snapshot, now);
        tasks.retain(|task| self.admits(task, &explainer));
        Ok(tasks)
    }

    /// This is checked on each tip that the operation is decided on, so it holds after a lost race too.
    pub(crate) fn refuse_unseen(&self, snapshot: &Snapshot) -> Result<(), Refusal> {
        let Some(seen) = &self.seen else {
            return Ok(());
        };
        for name in &self.names {
            let task = snapshot.find(name)?;
            if task.version() != *seen {
                let why = format!(
                    "{} has changed since you saw it, so nothing was done; look again",
                    task.id
                );
                return Err(Refusal::new(why).because(Cause::Outdated));
            }
        }
        Ok(())
    }

    /// The states of the archived tasks that it can mean.
    pub(crate) fn ends(&self) -> Vec<State> {
        let mut ends = State::FINISHED.to_vec();
        ends.retain(|end| self.states.is_empty() || self.states.contains(&Phase::Stored(*end)));
        ends
    }

    /// Whether `task` has the group, the type and one of the states that are asked for.
    pub(crate) fn admits(&self, task: &Task, explainer: &Explainer<'_>) -> bool {
        (self.group.is_none() || task.group == self.group)
            && (self.kind.is_none() || task.kind == self.kind)
            && (self.states.is_empty()
                || self.states.contains(&Phase::Stored(task.state))
                || (self.states.contains(&Phase::Stale) && task.is_outdated())
                || self.states.contains(&explainer.task(task).0))
    }
}
