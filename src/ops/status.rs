//! Where a queue stands: what is running, why the rest isn't, and how long it will take.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Explainer, Phase, Problem, Selection, Snapshot, view};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::queue::{Error, Queue};
use crate::rules::features::agenda::messages;
use crate::rules::features::merge_tasks;
use crate::rules::report::forecast::{self, Forecast};
use crate::rules::report::problems;

pub(crate) struct Status<'a> {
    queue: &'a Queue,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) tasks: Vec<Arc<Task>>,
    /// How many tasks of a large archive are in each state. These tasks are counted but not read.
    pub(crate) unread: BTreeMap<State, usize>,
    /// Lines for [`Self::why`] about the messages that are waiting to become tasks.
    mail: Vec<String>,
    pub(crate) now: Timestamp,
}

/// Whether there are tasks, and all have completed or been skipped. A task answers for its reviews.
pub(crate) fn is_won(tasks: &[Arc<Task>]) -> bool {
    !tasks.is_empty()
        && tasks
            .iter()
            .all(|task| task.is_done() || (task.is_review() && task.state.is_finished()))
}

impl<'a> Status<'a> {
    pub(crate) fn of(
        queue: &'a Queue,
        snapshot: &'a Snapshot,
        selection: &Selection,
    ) -> Result<Self, Error> {
        let now = queue.clock().calendar();
        let (tasks, unread) = match selection.group {
            Some(_) => (selection.resolve(snapshot, now)?, BTreeMap::new()),
            None => (
                Vec::from_iter(snapshot.at_hand().filter(|it| !it.is_dropped()).cloned()),
                snapshot.out_of_reach(),
            ),
        };
        let mut mail = messages::backlog(snapshot, now);
        mail.retain(|_| selection.group.is_none());
        Ok(Self {
            mail,
            queue,
            snapshot,
            tasks,
            unread,
            now,
        })
    }

    pub(crate) fn total(&self) -> usize {
        self.tasks.len() + self.unread.values().sum::<usize>()
    }

    pub(crate) fn count(&self, state: State) -> usize {
        let read = self.tasks.iter().filter(|task| task.state == state);
        read.count() + self.unread.get(&state).unwrap_or(&0)
    }

    pub(crate) fn is_won(&self) -> bool {
        let mut standing = self.tasks.clone();
        standing.retain(|task| {
            !task.state.is_finished() || !merge_tasks::is_superseded(self.snapshot, task)
        });
        self.mail.is_empty()
            && self.unread.keys().all(|state| state.is_success())
            && (is_won(&standing) || (self.tasks.is_empty() && self.total() > 0))
    }

    /// The completed tasks whose commits nobody has merged or asked to have merged.
    pub(crate) fn awaiting_review(&self, explainer: &Explainer<'_>) -> Vec<&str> {
        self.tasks
            .iter()
            .filter(|task| explainer.awaits_merge(task))
            .map(|task| task.id.as_str())
            .collect()
    }

    /// How many tasks can't go on, or have work that can't, until a person acts.
    pub(crate) fn needing_you(&self, explainer: &Explainer<'_>) -> usize {
        let waits = |task: &Task| {
            matches!(
                explainer.task(task).0,
                Phase::Held | Phase::Stale | Phase::Stored(State::Waiting)
            )
        };
        self.tasks
            .iter()
            .filter(|task| explainer.awaits_merge(task) || waits(task))
            .count()
    }

    pub(crate) fn forecast(&self) -> Forecast {
        forecast::forecast(self.snapshot, &self.tasks, self.push_interval(), self.now)
    }

    pub(crate) fn running(&self) -> Vec<Arc<Task>> {
        let explainer = Explainer::new(self.snapshot, self.now);
        let assigned = self
            .tasks
            .iter()
            .filter(|task| task.state == State::Assigned);
        let is_heard = |task: &&Arc<Task>| explainer.task(task).0 != Phase::Silent;
        assigned.filter(is_heard).cloned().collect()
    }

    /// Whether every task is part of a game.
    pub(crate) fn is_game(&self) -> bool {
        let game = self.snapshot.settings().game();
        self.unread.is_empty() && self.tasks.iter().all(|task| game.contains(&task.id))
    }

    /// Says what is paused, if anything is.
    pub(crate) fn pause(&self) -> Option<String> {
        let settings = self.snapshot.settings();
        let groups = Vec::from_iter(settings.paused_groups.iter().map(String::as_str));
        let what = match groups.as_slice() {
            _ if settings.paused => "the whole queue".to_owned(),
            [] => return None,
            [group] => format!("the group {group}"),
            _ => format!("the groups {}", groups.join(", ")),
        };
        Some(format!("Paused: {what}, until `gitcrew resume`"))
    }

    pub(crate) fn why(&self, explainer: &Explainer<'_>) -> Vec<String> {
        let rewind = self
            .queue
            .rewind()
            .map(|why| format!("this machine's workers paused when they saw that {why}"));
        let live = if self.tasks.is_empty() && self.total() > 0 {
            vec!["every task has finished".to_owned()]
        } else if self.tasks.is_empty() && !self.mail.is_empty() {
            Vec::new()
        } else {
            explainer.queue(&self.tasks)
        };
        let failed = self.unread.get(&State::Failed).map(|count| {
            format!(
                "{} failed; `gitcrew list --state failed` says why",
                text::count(*count, "archived task")
            )
        });
        rewind
            .into_iter()
            .chain(self.mail.clone())
            .chain(live)
            .chain(failed)
            .collect()
    }

    pub(crate) fn problems(&self) -> Vec<Problem> {
        problems::of_queue(self.snapshot, self.now)
    }

    pub(crate) fn json(&self) -> Value {
        let explainer = Explainer::new(self.snapshot, self.now);
        let forecast = self.forecast();
        let interval = self.push_interval().as_secs_f64();
        let counts: serde_json::Map<_, _> = State::ALL
            .into_iter()
            .map(|state| (state.to_string(), self.count(state).into()))
            .collect();
        let running: Vec<_> = self
            .running()
            .iter()
            .map(|task| json!({"id": task.id, "file": task.file, "agent": task.assigned_to}))
            .collect();
        let agents = self
            .snapshot
            .registry()
            .agents
            .iter()
            .filter_map(|agent| serde_json::to_value(view::agent(agent, self.snapshot)).ok());
        let (remote, branch) = self.queue.whereabouts();
        json!({
            "remote": remote,
            "branch": branch,
            "commit": self.snapshot.revision,
            "total": self.total(),
            "counts": counts,
            "won": self.is_won(),
            "paused": self.snapshot.settings().paused,
            "paused_groups": self.snapshot.settings().paused_groups,
            "running": running,
        "awaiting_review": self.awaiting_review(&explainer),
        "needs_you": self.needing_you(&explainer),
            "bottleneck": forecast.bottleneck,
            "tasks_per_minute": forecast.tasks_per_minute,
            "seconds_left": forecast.left.map(|left| left.as_secs_f64().ceil() as u64),
            "pushes_per_minute": (interval > 0.0).then(|| (6000.0 / interval).round() / 100.0),
            "agents": agents.collect::<Vec<_>>(),
            "budgets": view::budgets::today(self.snapshot, self.now),
            "why": self.why(&explainer),
            "problems": self.problems(),
        })
    }

    fn push_interval(&self) -> Duration {
        self.snapshot
            .settings()
            .push_interval
            .unwrap_or(self.queue.usual_push_interval())
    }
}
