//! The board that fills in as tasks complete, and the victory table at its end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use console::{Style, Term};
use jiff::Timestamp;
use serde::Serialize;

use super::output::{self, Table};
use crate::format::record::{self, State};
use crate::format::task::Task;
use crate::format::text;
use crate::ops::{self, Explainer, Phase, Snapshot};
use crate::queue::{Error, Queue};

/// A queue with more tasks than this is shown by its counts and its running tasks.
pub(super) const ROWS: usize = 30;

/// One row of the victory table.
#[derive(Serialize)]
pub(super) struct Feat {
    phase: usize,
    task: String,
    agent: Option<String>,
    outputs: Vec<String>,
    seconds: Option<f64>,
    /// The declared outputs that the task didn't write. An earlier round may have left files at their paths.
    #[serde(skip)]
    unwritten: Vec<String>,
}

pub(super) fn colour(phase: Phase) -> Style {
    match phase {
        Phase::Stored(State::Completed) => Style::new().green(),
        Phase::Stored(State::Assigned) | Phase::Reviewing => Style::new().cyan(),
        Phase::Stored(State::Failed) => Style::new().red(),
        Phase::Held | Phase::Stale | Phase::Silent | Phase::Stored(State::Waiting) => {
            Style::new().yellow()
        }
        Phase::Blocked | Phase::Stored(State::Cancelled | State::Skipped) => Style::new().dim(),
        _ => Style::new(),
    }
}

pub(super) fn board(snapshot: &Snapshot, tasks: &[Arc<Task>], now: Timestamp) -> Vec<String> {
    let explainer = Explainer::new(snapshot, now);
    let mut table = Table::new(&["phase", "task", "state", "agent", "time", "title"]);
    for (number, task) in ops::read::phases(snapshot, tasks) {
        let phase = explainer.task(&task).0;
        let time = match &task.claim {
            Some(claim) => {
                record::time(claim.started_at.as_deref()).and_then(|start| elapsed((start, now)))
            }
            None => took(&task).filter(|_| task.state.is_finished()),
        };
        let (agent, title) = (
            task.assigned_to.clone().unwrap_or_default(),
            output::fit(task.title.as_deref().unwrap_or_default(), 44),
        );
        table.row([
            number.to_string(),
            output::fit(&task.id, 40),
            phase.as_str().to_owned(),
            agent,
            time.map(text::span).unwrap_or_default(),
            title,
        ]);
        table.style(2, colour(phase));
    }
    table.lines()
}

pub(super) async fn feats(
    queue: &Queue,
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
) -> Result<Vec<Feat>, Error> {
    let mut feats = Vec::new();
    for (phase, task) in ops::read::phases(snapshot, tasks) {
        let unwritten = match task.has_answer() {
            true => ops::outputs::unwritten(queue, snapshot, &task).await?,
            false => Vec::new(),
        };
        let outputs = task.outputs.iter().map(ToString::to_string);
        feats.push(Feat {
            phase,
            task: task.id.clone(),
            agent: task.assigned_to.clone(),
            outputs: outputs.filter(|path| !unwritten.contains(path)).collect(),
            seconds: took(&task).map(|time| time.as_secs_f64()),
            unwritten,
        });
    }
    Ok(feats)
}

pub(super) async fn victory(
    queue: &Queue,
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
    is_game: bool,
) -> Result<Vec<String>, Error> {
    let mut agents: Vec<_> = tasks
        .iter()
        .filter_map(|task| task.assigned_to.as_deref())
        .collect();
    agents.sort_unstable();
    agents.dedup();
    let periods = || {
        tasks
            .iter()
            .filter_map(|task| task.attempts.last()?.period())
    };
    let whole = periods()
        .map(|period| period.0)
        .min()
        .zip(periods().map(|period| period.1).max())
        .and_then(elapsed);
    let by = if agents.is_empty() {
        String::new()
    } else {
        format!(" by {}", output::fit(&agents.join(", "), 100))
    };
    let time = whole
        .map(|time| format!(" in {}", text::span(time)))
        .unwrap_or_default();
    let skipped = tasks
        .iter()
        .filter(|task| task.state == State::Skipped)
        .count();
    let tasks = &Vec::from_iter(tasks.iter().filter(|task| task.has_answer()).cloned());
    let mut lines = vec![cheer(tasks.len(), skipped, &format!("{by}{time}"), is_game)];
    if tasks.len() <= ROWS {
        let mut table = Table::new(&["phase", "task", "agent", "output", "time"]);
        for feat in feats(queue, snapshot, tasks).await? {
            let time = feat.seconds.map_or("-".to_owned(), |seconds| {
                text::span(Duration::from_secs_f64(seconds))
            });
            let unwritten = feat
                .unwritten
                .iter()
                .map(|path| format!("{path} (not written)"));
            let outputs = Vec::from_iter(feat.outputs.into_iter().chain(unwritten));
            let outputs = if outputs.is_empty() {
                "-".to_owned()
            } else {
                output::fit(&outputs.join(", "), 100)
            };
            table.row([
                feat.phase.to_string(),
                feat.task,
                feat.agent.unwrap_or_else(|| "-".to_owned()),
                outputs,
                time,
            ]);
        }
        lines.push(String::new());
        lines.extend(table.lines());
    }
    Ok(lines)
}

pub(super) fn cheer(tasks: usize, skipped: usize, how: &str, is_game: bool) -> String {
    let how = match skipped {
        0 => how.to_owned(),
        _ => format!("{how}, and {skipped} skipped"),
    };
    format!(
        "{} {} completed{how}.",
        console::style(if is_game { "Victory!" } else { "Done." })
            .green()
            .bold(),
        text::count(tasks, "task")
    )
}

fn took(task: &Task) -> Option<Duration> {
    let attempt = task.attempts.last()?;
    let ran = attempt
        .run_seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    ran.or_else(|| elapsed(attempt.period()?))
}

fn elapsed((from, to): (Timestamp, Timestamp)) -> Option<Duration> {
    from.duration_until(to).try_into().ok()
}

/// Redraws a block of lines on a terminal. Anywhere else it prints a plain line for each change.
pub(super) struct Live {
    term: Term,
    drawn: usize,
    /// The state and number of attempts that were last shown for each task, keyed by the task's file.
    shown: Option<HashMap<String, (State, usize)>>,
}

impl Live {
    pub(super) fn on(term: Term) -> Self {
        Self {
            term,
            drawn: 0,
            shown: None,
        }
    }

    pub(super) fn show(&mut self, tasks: &[Arc<Task>], lines: impl FnOnce() -> Vec<String>) {
        let mark = |task: &Task| (task.state, task.attempts.len());
        let lines = match self.shown.as_ref() {
            _ if self.term.is_term() => return self.redraw(&lines()),
            None => lines().into_iter().chain([String::new()]).collect(),
            Some(shown) => {
                let mut changed: Vec<_> = tasks
                    .iter()
                    .filter(|task| shown.get(&task.file) != Some(&mark(task)))
                    // Archiving only moves a finished task's file, so it isn't reported as a change.
                    .filter(|task| !task.is_archived() || !task.state.is_finished())
                    .collect();
                changed.sort_by_key(|task| !task.state.is_finished());
                changed
                    .into_iter()
                    .map(|task| change(task))
                    .collect::<Vec<_>>()
            }
        };
        self.shown = Some(
            tasks
                .iter()
                .map(|task| (task.file.clone(), mark(task)))
                .collect(),
        );
        for line in lines {
            if self.term.write_line(&line).is_err() {
                std::process::exit(0);
            }
        }
    }

    /// Ends the redrawn block, so that later output appears below it.
    pub(super) fn finish(&mut self) {
        self.drawn = 0;
        let _ = self.term.write_line("");
    }

    fn redraw(&mut self, lines: &[String]) {
        let (height, width) = self.term.size();
        let lines = &lines[..lines.len().min(usize::from(height).saturating_sub(2))];
        // One write, over the old text, so that nothing flickers.
        let mut frame = if self.drawn > 0 {
            format!("\r\x1b[{}A", self.drawn)
        } else {
            String::new()
        };
        for line in lines {
            frame.push_str(&console::truncate_str(
                line,
                usize::from(width).saturating_sub(1),
                "…",
            ));
            frame.push_str("\x1b[K\n");
        }
        let _ = self.term.write_str(&format!("{frame}\x1b[J"));
        self.drawn = lines.len();
    }
}

fn change(task: &Task) -> String {
    let by = task
        .assigned_to
        .as_deref()
        .map(|agent| format!(" by {agent}"))
        .unwrap_or_default();
    let what = match (task.state, task.last_error()) {
        (State::Assigned, _) => format!("claimed{by}"),
        (State::Completed, _) => format!(
            "completed{by}{}",
            took(task)
                .map(|time| format!(" in {}", text::span(time)))
                .unwrap_or_default()
        ),
        (State::Pending, Some(error)) => format!("will be tried again after: {error}"),
        (State::Failed, Some(error)) => format!("failed: {error}"),
        (state, _) => state.to_string(),
    };
    format!(
        "{} {}",
        jiff::ZonedDateTime::now().strftime("%T"),
        output::fit(&format!("{} {what}", task.id), 300)
    )
}
