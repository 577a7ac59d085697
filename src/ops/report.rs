//! What has happened, what it cost, and what needs a person.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Explainer, Phase, Snapshot, read};
use crate::format::agenda::zone;
use crate::format::builtin::Builtin;
use crate::format::code::Stat;
use crate::format::record::{AttemptRecord, Ending, State};
use crate::format::task::Task;
use crate::format::text;
use crate::format::usage::{Money, Usage};
use crate::queue::Error;
use crate::rules::features::merge_tasks::{self, Landing, Steps};

const USUAL_SPAN: SignedDuration = SignedDuration::from_hours(24);
const TITLE_BYTES: usize = 200;
const WHY_BYTES: usize = 400;

pub(crate) struct Request {
    /// Tasks that ended well before this time are left out. What needs a person never is.
    pub(crate) since: Option<Timestamp>,
    pub(crate) group: Option<String>,
}

/// The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) since: Option<Timestamp>,
    pub(crate) group: Option<String>,
    /// By section, and then each after those that it depends on.
    pub(crate) tasks: Vec<Item>,
    /// The attempts whose workers died or fell silent, so that the cost lacks what they spent.
    pub(crate) unreported_attempts: usize,
    #[serde(flatten)]
    pub(crate) cost: Cost,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Section {
    NeedsYou,
    AwaitsReview,
    Failed,
    Merged,
    Completed,
    Unfinished,
    Dropped,
}

#[derive(Serialize)]
pub(crate) struct Item {
    pub(crate) id: String,
    pub(crate) title: String,
    pub(crate) section: Section,
    /// One line on where it stands, unless its section says all.
    pub(crate) why: Option<String>,
    /// The beginning of a result that waits for a person.
    pub(crate) answer: Option<String>,
    branch: Option<String>,
    pub(crate) merged_into: Option<String>,
    pub(crate) stat: Option<Stat>,
    pub(crate) passed_check: Option<String>,
    pub(crate) review: Option<Verdict>,
    /// The last line that its hook printed.
    pub(crate) hook: Option<String>,
    #[serde(flatten)]
    pub(crate) cost: Cost,
}

#[derive(Serialize)]
pub(crate) struct Verdict {
    pub(crate) approve: bool,
    pub(crate) by: Option<String>,
    pub(crate) round: u32,
    /// Those before the rounds last started again, as they do after a conflict.
    pub(crate) earlier_rejections: u32,
    pub(crate) notes: Option<String>,
    /// The person who approved the result after the reviewer had turned it down.
    pub(crate) overruled_by: Option<String>,
}

/// That of a task includes its reviews and its subtasks.
#[derive(Serialize)]
pub(crate) struct Cost {
    #[serde(skip)]
    pub(crate) usage: Usage,
    usd: Money,
    estimated_usd: Money,
    tokens: u64,
    unpriced_tokens: u64,
}

impl Request {
    /// With no `since`, it covers the last day, or all of a group. The error is about `since`.
    pub(crate) fn new(
        since: Option<&str>,
        group: Option<String>,
        now: Timestamp,
    ) -> Result<Self, String> {
        let since = match since {
            Some(typed) => Some(past(typed, now)?),
            None => group.is_none().then(|| now - USUAL_SPAN),
        };
        Ok(Self { since, group })
    }
}

/// A span counts back from `now`, and a time of day is the last one that has passed.
fn past(typed: &str, now: Timestamp) -> Result<Timestamp, String> {
    let (typed, zone) = (typed.trim().trim_end_matches(" ago"), TimeZone::system());
    let days = typed
        .strip_suffix('d')
        .and_then(|it| it.trim().parse::<u16>().ok());
    let span = days.map(|days| format!("{}h", u32::from(days) * 24));
    // A bare number could be an hour of the day, or any unit.
    if let Ok(span) = text::parse_span(span.as_deref().unwrap_or(typed))
        && typed.parse::<f64>().is_err()
    {
        return Ok(now - span);
    }
    let is_day = !typed.contains(':') && typed.parse::<jiff::civil::Date>().is_ok();
    let typed = if is_day {
        format!("{typed} 00:00")
    } else {
        typed.to_owned()
    };
    let mut times = [now, now - USUAL_SPAN]
        .into_iter()
        .filter_map(|day| zone::when(&typed, &zone, day).ok());
    times.find(|time| *time <= now).ok_or_else(|| {
        "expected a span or a time that has passed, such as 12h, 7d, 18:00 or 2027-01-02".to_owned()
    })
}

impl Section {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::AwaitsReview => "Awaits review",
            Self::Failed => "Failed",
            Self::Merged => "Merged",
            Self::Completed => "Completed",
            Self::Unfinished => "Not finished",
            Self::Dropped => "Cancelled or skipped",
        }
    }
}

pub(crate) fn report(
    snapshot: &Snapshot,
    request: Request,
    now: Timestamp,
) -> Result<Report, Error> {
    let Request { since, group } = request;
    let is_recent = |task: &Task| since.is_none() || task.updated_at() >= since;
    let may_count = |task: &Task| {
        let is_over = task.is_done() || task.state == State::Cancelled;
        !is_over || is_recent(task) || task.code.is_some()
    };
    let mut tasks = Vec::from_iter(snapshot.scan_in(group.as_deref(), &may_count));
    tasks.extend(group.iter().flat_map(|it| snapshot.dropped_from(it)));
    if let Some(group) = group
        .as_deref()
        .filter(|it| tasks.is_empty() && snapshot.members(it).next().is_none())
    {
        return Err(snapshot.unknown_group(group).into());
    }
    let (steps, explainer) = (
        Steps::among(snapshot, tasks.iter()),
        Explainer::new(snapshot, now),
    );
    let mut items = Vec::new();
    for (_, task) in read::phases(snapshot, &read::folded(&tasks)) {
        let item = Item::of(snapshot, &task, &steps, &explainer);
        let is_open = !matches!(
            item.section,
            Section::Merged | Section::Completed | Section::Dropped
        );
        let has_news = is_recent(&task) || steps.of(&task.id).iter().any(|step| is_recent(step));
        // A task answers for its reviews, and for its subtasks while they go well.
        let goes_well = item.section > Section::Failed && !task.is_declined();
        let is_covered =
            task.is_review() || (task.is_offspring() && task.code.is_none() && goes_well);
        // Nothing was done here for such a task.
        let is_elsewhere = task.is_closed_at_source() && task.attempts.is_empty();
        items.extend(
            (!is_covered && !is_elsewhere && (is_open || has_news)).then_some((item, task)),
        );
    }
    let ids = HashSet::<&String>::from_iter(items.iter().map(|(_, task)| &task.id));
    let uncounted = items
        .iter()
        .filter(|(_, task)| task.parent.as_ref().is_none_or(|id| !ids.contains(id)));
    let cost = Cost::of(uncounted.map(|(item, _)| item.cost.usage).sum());
    let attempts = tasks
        .iter()
        .filter(|task| is_recent(task))
        .flat_map(|task| &task.attempts);
    let is_unreported = |it: &&AttemptRecord| {
        matches!(it.outcome, Ending::Expired | Ending::Interrupted) && it.spent.is_none()
    };
    let unreported_attempts = attempts.filter(is_unreported).count();
    let mut tasks = Vec::from_iter(items.into_iter().map(|(item, _)| item));
    tasks.sort_by_key(|item| item.section);
    Ok(Report {
        since,
        group,
        tasks,
        unreported_attempts,
        cost,
    })
}

impl Item {
    fn of(
        snapshot: &Snapshot,
        task: &Arc<Task>,
        steps: &Steps<'_>,
        explainer: &Explainer<'_>,
    ) -> Self {
        let (landing, (phase, why)) = (steps.landing(task), explainer.task(task));
        let failed_hook = steps
            .of(&task.id)
            .iter()
            .find(|step| step.is(Builtin::Hook) && step.state == State::Failed);
        let about = |step: &Task| {
            Some(format!(
                "{}: {}",
                step.id,
                explainer
                    .task(step)
                    .1
                    .unwrap_or_else(|| "running".to_owned())
            ))
        };
        let (section, why) = match (&landing, phase) {
            (None, _) if task.is_dropped() => {
                let why = "its source no longer has the row";
                (Section::Dropped, Some(why.to_owned()))
            }
            (Some(Landing::Merged(_)), _) => (Section::Merged, None),
            (Some(Landing::Failed(step)), _) => (Section::Failed, about(step)),
            (Some(_), _) if let Some(hook) = failed_hook => (Section::Failed, about(hook)),
            (Some(Landing::Queued(step)), _) if explainer.task(step).0 == Phase::Held => {
                (Section::NeedsYou, about(step))
            }
            (Some(Landing::Queued(step)), _) => (Section::Unfinished, about(step)),
            (Some(Landing::Awaited), _) => (Section::AwaitsReview, None),
            (Some(Landing::Needless), _) => {
                (Section::Completed, Some("it changed no file".to_owned()))
            }
            (_, Phase::Held | Phase::Stale | Phase::Stored(State::Waiting)) => {
                (Section::NeedsYou, why)
            }
            (_, Phase::Stored(State::Failed)) => (Section::Failed, why),
            (_, Phase::Stored(State::Completed)) => (Section::Completed, None),
            (_, Phase::Stored(State::Cancelled | State::Skipped)) => (Section::Dropped, why),
            _ => (Section::Unfinished, why.or(Some("running".to_owned()))),
        };
        let (work, has_result) = (
            task.work().filter(|it| !it.is_empty()),
            task.result().is_some(),
        );
        let hooks = work
            .map(|work| merge_tasks::hooks_run(snapshot, task, &work.branch))
            .unwrap_or_default();
        let round = task
            .rounds
            .last()
            .filter(|last| has_result && !last.sent_back && last.subject == task.review_subject());

        let rejections = task
            .rounds
            .iter()
            .filter(|it| it.approve == Some(false))
            .count() as u32;
        let line = |said: &str, most| text::one_line(&text::abridge(said, most));
        Self {
            id: task.id.clone(),
            title: line(
                task.caption().trim().lines().next().unwrap_or_default(),
                TITLE_BYTES,
            ),
            section,
            why: why.map(|why| line(&summary(&why), WHY_BYTES)),
            answer: read::result_for_review(task).map(|it| line(&it, WHY_BYTES)),
            branch: work.filter(|_| has_result).map(|work| work.branch.clone()),
            merged_into: match landing {
                Some(Landing::Merged(step)) => step.merge_target().map(str::to_owned),
                _ => None,
            },
            stat: work.and_then(|work| work.stat),
            passed_check: task
                .check
                .clone()
                .filter(|_| has_result && !task.attempts.is_empty()),
            review: round.and_then(|it| {
                let notes = it.notes.as_deref().map(|notes| line(notes, WHY_BYTES));
                Some(Verdict {
                    approve: it.approve?,
                    by: it.by.clone(),
                    round: it.round,
                    earlier_rejections: rejections
                        .saturating_sub(it.round.saturating_sub(u32::from(it.approve?))),
                    notes,
                    overruled_by: (task.attempts.last())
                        .filter(|_| it.approve == Some(false) && task.state == State::Completed)
                        .and_then(|last| last.gate.as_ref()?.by.clone()),
                })
            }),
            hook: hooks
                .into_iter()
                .find_map(|hook| merge_tasks::hook_said(hook)),
            cost: Cost::of(task.used()),
        }
    }
}

/// The first and the last line of an error: how a program ended, and what it said last.
fn summary(error: &str) -> String {
    let mut lines = error.trim().lines();
    let first = lines.next().unwrap_or_default();
    match lines
        .next_back()
        .filter(|last| !first.contains(last.trim()))
    {
        Some(last) => format!("{first} {last}"),
        None => first.to_owned(),
    }
}

impl Cost {
    fn of(usage: Usage) -> Self {
        Self {
            usage,
            usd: usage.usd,
            estimated_usd: usage.estimated_usd,
            tokens: usage.tokens(),
            unpriced_tokens: usage.unpriced_tokens(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_counts_back_and_never_lies_ahead() {
        let now: Timestamp = "2027-01-10T12:00:00Z".parse().unwrap();
        let hours_ago = |typed| past(typed, now).map(|time| now.duration_since(time).as_hours());
        assert_eq!(
            ["12h", "90m ago", "7d", "2027-01-10T09:00:00Z"].map(hours_ago),
            [12, 1, 168, 3].map(Ok)
        );
        assert!(matches!(
            ["18:00", "06:30", "2027-01-08"].map(hours_ago),
            [Ok(0..=24), Ok(0..=24), Ok(45..=75)]
        ));
        assert!(
            ["12", "2027-02-01", "soon"]
                .iter()
                .all(|typed| hours_ago(typed).is_err())
        );
    }
}
