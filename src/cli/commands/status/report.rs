//! What `status` says of one snapshot, as lines or as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::commands::check;
use crate::cli::{board, output};
use crate::model::record::State;
use crate::model::task::Task;
use crate::model::text;
use crate::queue::Queue;
use crate::rules::agenda::letters;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::forecast::forecast;
use crate::rules::problems::{self, Problem};
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::Selection;
use crate::view;

/// How many reasons and how many problems are shown. `list` and `check` have them all.
const SHOWN: usize = 8;

pub(super) struct Status<'a> {
    queue: &'a Queue,
    snapshot: &'a Snapshot,
    pub(super) tasks: Vec<Arc<Task>>,
    /// The tasks of a large archive, which are counted but not read.
    unread: BTreeMap<State, usize>,
    /// The messages that will become tasks, as reasons.
    mail: Vec<String>,
    now: Timestamp,
}

impl<'a> Status<'a> {
    pub(super) fn of(
        queue: &'a Queue,
        snapshot: &'a Snapshot,
        selection: &Selection,
    ) -> Result<Self> {
        let now = queue.clock().calendar();
        let (tasks, unread) = match selection.group {
            Some(_) => (selection.resolve(snapshot, now)?, BTreeMap::new()),
            None => (
                snapshot.at_hand().cloned().collect(),
                snapshot.out_of_reach(),
            ),
        };
        let mut mail = letters::backlog(snapshot, now);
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

    fn total(&self) -> usize {
        self.tasks.len() + self.unread.values().sum::<usize>()
    }

    pub(super) fn is_won(&self) -> bool {
        self.mail.is_empty()
            && self.unread.keys().all(|state| *state == State::Completed)
            && (board::is_won(&self.tasks) || (self.tasks.is_empty() && self.total() > 0))
    }

    pub(super) fn victory(&self) -> Vec<String> {
        if self.unread.is_empty() {
            board::victory(self.snapshot, &self.tasks)
        } else {
            vec![board::cheer(self.total(), "")]
        }
    }

    fn push_interval(&self) -> Duration {
        self.snapshot
            .settings()
            .push_interval
            .unwrap_or(self.queue.usual_push_interval())
    }

    fn forecast(&self) -> Vec<String> {
        let forecast = forecast(self.snapshot, &self.tasks, self.push_interval(), self.now);
        let bottleneck = forecast
            .advice()
            .map(|advice| format!("Bottleneck: {advice}"));
        let left = forecast
            .left
            .zip(forecast.tasks_per_minute)
            .map(|(left, pace)| {
                let digits = if pace < 10.0 { 1 } else { 0 };
                format!(
                    "Time left: about {}, at {pace:.digits$} tasks a minute",
                    text::span(left)
                )
            });
        bottleneck.into_iter().chain(left).collect()
    }

    fn running(&self) -> Vec<Arc<Task>> {
        self.tasks
            .iter()
            .filter(|task| task.state == State::Assigned)
            .cloned()
            .collect()
    }

    fn why(&self, explainer: &Explainer<'_>) -> Vec<String> {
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

    fn problems(&self) -> Vec<Problem> {
        problems::of_queue(self.snapshot, self.now)
    }

    pub(super) fn json(&self) -> Value {
        let explainer = Explainer::new(self.snapshot, self.now);
        let count = |state| {
            self.tasks.iter().filter(|task| task.state == state).count()
                + self.unread.get(&state).unwrap_or(&0)
        };
        let forecast = forecast(self.snapshot, &self.tasks, self.push_interval(), self.now);
        let interval = self.push_interval().as_secs_f64();
        let counts: serde_json::Map<_, _> = State::ALL
            .into_iter()
            .map(|state| (state.to_string(), count(state).into()))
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
            "running": running,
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

    pub(super) fn lines(&self, is_final: bool) -> Vec<String> {
        let explainer = Explainer::new(self.snapshot, self.now);
        let mut counts: BTreeMap<_, _> = self
            .unread
            .iter()
            .map(|(state, count)| (Phase::Stored(*state), *count))
            .collect();
        self.tasks
            .iter()
            .for_each(|task| *counts.entry(explainer.task(task).0).or_insert(0) += 1);
        let counts: Vec<_> = counts
            .iter()
            .map(|(phase, count)| {
                format!("{count} {}", board::colour(*phase).apply_to(phase.as_str()))
            })
            .collect();
        let (remote, branch) = self.queue.whereabouts();
        let mut lines = vec![
            text::one_line(&format!("{remote}, branch {branch}")),
            format!(
                "{}{}{}",
                text::count(self.total(), "task"),
                if counts.is_empty() { "" } else { ": " },
                counts.join(", ")
            ),
        ];
        lines.extend(self.forecast());
        let budgets = view::budgets::today(self.snapshot, self.now);
        lines.extend(budgets.iter().take(SHOWN).map(ToString::to_string));
        let mut section = |heading: Option<&str>, body: Vec<String>, more: &str| {
            if body.is_empty() {
                return;
            }
            lines.push(String::new());
            lines.extend(heading.map(str::to_owned));
            let (shown, indent) = if heading.is_some() {
                (SHOWN, "  ")
            } else {
                (usize::MAX, "")
            };
            lines.extend(
                body.iter()
                    .take(shown)
                    .map(|line| format!("{indent}{line}")),
            );
            lines.extend(
                body.len()
                    .checked_sub(shown)
                    .filter(|left| *left > 0)
                    .map(|left| format!("  and {left} more; `gitcrew {more}` shows them")),
            );
        };

        let (running, won) = (self.running(), self.is_won());
        let on_board = if self.tasks.len() <= board::ROWS {
            &self.tasks[..]
        } else {
            &running[..running.len().min(board::ROWS)]
        };
        if won && is_final {
            section(None, self.victory(), "");
        } else if !on_board.is_empty() {
            section(None, board::board(self.snapshot, on_board, self.now), "");
        }
        let why: Vec<_> = self
            .why(&explainer)
            .iter()
            .map(|why| output::fit(why, 1000))
            .collect();
        let mut problems = self.problems();
        problems.retain(|problem| {
            !why.iter()
                .any(|why| why.contains(&text::one_line(&problem.message)))
        });
        if !won {
            section(
                Some(if running.is_empty() {
                    "Nothing is running, because:"
                } else {
                    "Not running:"
                }),
                why,
                "list",
            );
        }
        section(
            Some("Problems:"),
            problems.iter().map(check::line).collect(),
            "check",
        );
        lines
    }
}
