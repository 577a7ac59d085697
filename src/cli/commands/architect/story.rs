//! Formats an architect run's record for the user who is watching.

use console::style;

use crate::builtin::architect::record::describe::indented;
use crate::builtin::architect::record::{Limits, Record};
use crate::format::text;
use crate::git;
use crate::ops::architect::{self, NextStep};

const EXCERPT_BYTES: usize = 600;

/// The run so far, as a list of text blocks. As the record grows, blocks are only appended.
pub(super) fn of(record: &Record, limits: Limits) -> Vec<String> {
    let part = |heading: String, body: &str| {
        let heading = style(text::one_line(&heading)).bold().for_stderr();
        format!("{heading}\n{body}").trim_end().to_owned()
    };
    let plain = |said: &str| indented(&text::inert(said));
    let excerpt = |said: &str| plain(&text::abridge(said, EXCERPT_BYTES));
    let idea = record.idea.iter();
    let heading = match record.interview.len() < limits.questions {
        true => "The idea",
        false => "The idea, with whatever the limit on questions left it to assume",
    };
    let mut parts =
        Vec::from_iter(idea.map(|it| part(heading.to_owned(), &plain(&it.to_string()))));
    let mut last = None;
    for (number, draft) in (1..).zip(&record.drafts) {
        let design = draft.design.to_string();
        let body = last.map_or_else(|| plain(&design), |last: String| diff(&last, &design));
        parts.push(part(format!("Draft {number}"), &body));
        parts.extend(
            draft
                .result
                .iter()
                .map(|it| part(format!("Draft {number}, on its sample"), &excerpt(it))),
        );
        last = Some(design);
    }
    let mut last = None;
    for (number, build) in (1..).zip(&record.builds) {
        let lines = text::count(build.code.lines().count(), "line");
        let body = last
            .replace(&build.code)
            .map(|last| diff(last, &build.code));
        parts.push(part(
            format!("Build {number}, {lines}: {}", build.notes),
            &body.unwrap_or_default(),
        ));
        parts.extend((1..).zip(&build.runs).map(|(test, run)| match &run.fault {
            Some(fault) => part(
                format!("Test {test} failed: it {fault}"),
                &excerpt(tail(&run.stderr)),
            ),
            None => part(format!("Test {test} ran"), &excerpt(&run.stdout)),
        }));
        let outcome = if architect::passes(build) {
            "passes"
        } else {
            "doesn't pass"
        };
        parts.extend(build.rating.iter().map(|it| {
            part(
                format!("Build {number} {outcome}"),
                &excerpt(&it.to_string()),
            )
        }));
    }
    parts
}

/// A progress line for the step that is under way.
pub(super) fn doing(record: &Record, limits: Limits) -> Option<String> {
    let (drafts, builds) = (record.drafts.len(), record.builds.len());
    Some(match architect::next(record, limits) {
        NextStep::Clarify { .. } => "Thinking the idea over…".to_owned(),
        NextStep::Draft => format!("Writing draft {} of at most {}…", drafts + 1, limits.drafts),
        NextStep::Try => format!("Trying draft {drafts} on the model…"),
        NextStep::Generate => format!("Writing build {} of at most {}…", builds + 1, limits.builds),
        NextStep::Run => format!("Running build {builds} in the sandbox…"),
        NextStep::Rate => format!("Rating build {builds}…"),
        NextStep::Deliver | NextStep::Ask(_) | NextStep::Stop(_) => return None,
    })
}

/// The last three lines of `stderr`, where a traceback states the error.
fn tail(stderr: &str) -> &str {
    let third_last = stderr.trim_end().rmatch_indices('\n').nth(2);
    third_last.map_or(stderr, |(at, _)| &stderr[at + 1..])
}

fn diff(old: &str, new: &str) -> String {
    let ended = |text: &str| format!("{}\n", text.trim_end());
    let hunks = text::inert(&git::hunks(&ended(old), &ended(new)));
    let coloured = |line: &str| {
        let shown = style(format!("    {line}")).for_stderr();
        match line.chars().next() {
            Some('+') => shown.green(),
            Some('-') => shown.red(),
            _ => shown.dim(),
        }
        .to_string()
    };
    match hunks.is_empty() {
        true => "    Nothing has changed.".to_owned(),
        false => Vec::from_iter(hunks.lines().map(coloured)).join("\n"),
    }
}
