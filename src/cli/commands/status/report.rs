//! What `status` says of one snapshot, as lines of text.

use std::collections::BTreeMap;

use crate::cli::commands::check;
use crate::cli::{board, output};
use crate::format::record::State;
use crate::format::text;
use crate::ops::status::Status;
use crate::ops::{self, Explainer, Phase, view};
use crate::queue::{Error, Queue};

/// How many reasons and how many problems are shown. `list` and `check` have them all.
const SHOWN: usize = 8;

pub(super) async fn victory(queue: &Queue, status: &Status<'_>) -> Result<Vec<String>, Error> {
    if status.unread.is_empty() {
        let tasks = ops::read::folded(&status.tasks);
        return board::victory(queue, status.snapshot, &tasks, status.is_game()).await;
    }
    let [completed, skipped] = [State::Completed, State::Skipped].map(|it| status.count(it));
    Ok(vec![board::cheer(completed, skipped, "", false)])
}

fn forecast(status: &Status<'_>) -> Vec<String> {
    let forecast = status.forecast();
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

/// `victory` takes the place of the table of tasks.
pub(super) fn lines(
    queue: &Queue,
    status: &Status<'_>,
    victory: Option<Vec<String>>,
) -> Vec<String> {
    let explainer = Explainer::new(status.snapshot, status.now);
    let mut counts: BTreeMap<_, _> = status
        .unread
        .iter()
        .map(|(state, count)| (Phase::Stored(*state), *count))
        .collect();
    let tasks = ops::read::folded(&status.tasks);
    tasks
        .iter()
        .for_each(|task| *counts.entry(explainer.task(task).0).or_insert(0) += 1);
    let counts: Vec<_> = counts
        .iter()
        .map(|(phase, count)| format!("{count} {}", board::colour(*phase).apply_to(phase.as_str())))
        .collect();
    let (remote, branch) = queue.whereabouts();
    let mut lines = vec![
        text::one_line(&format!("{remote}, branch {branch}")),
        format!(
            "{}{}{}",
            text::count(status.total() - status.tasks.len() + tasks.len(), "task"),
            if counts.is_empty() { "" } else { ": " },
            counts.join(", ")
        ),
    ];
    lines.extend(status.pause().map(|pause| output::fit(&pause, 300)));
    if let awaiting @ [_, ..] = &status.awaiting_review(&explainer)[..] {
        let (all, names) = (
            text::count(status.needing_you(&explainer), "task"),
            output::fit(&awaiting.join(", "), 200),
        );
        lines.push(format!(
            "Needs you: {all}, with the work of {names} to review; `gitcrew report` has more"
        ));
    }
    lines.extend(forecast(status));
    let budgets = view::budgets::today(status.snapshot, status.now);
    lines.extend(
        budgets
            .iter()
            .filter(|it| it.matters())
            .take(SHOWN)
            .map(ToString::to_string),
    );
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

    let (running, won) = (status.running(), status.is_won());
    let on_board = if tasks.len() <= board::ROWS {
        &tasks[..]
    } else {
        &running[..running.len().min(board::ROWS)]
    };
    if let Some(victory) = victory {
        section(None, victory, "");
    } else if !on_board.is_empty() {
        section(
            None,
            board::board(status.snapshot, on_board, status.now),
            "",
        );
    }
    let why: Vec<_> = status
        .why(&explainer)
        .iter()
        .map(|why| output::fit(why, 1000))
        .collect();
    let mut problems = status.problems();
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
