//! Who is on duty, and the summary with which a day of work ends.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::Date;

use super::waking;
use crate::format::agenda::hours::Hours;
use crate::format::agenda::journal::{self, Day};
use crate::format::agenda::signal::CRITICAL;
use crate::format::agenda::zone;
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::prompt::render;
use crate::format::record::State;
use crate::format::registry::same_agent;
use crate::format::task::Task;
use crate::format::{gate, path, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::add;
use crate::rules::snapshot::Snapshot;

const PROMPT: &str = include_str!("prompts/summary.md");
const LISTED_TASKS: usize = 40;
pub(crate) const SUMMARY_BYTES: usize = 8 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    On,
    /// Off duty until this time.
    Off(Timestamp),
    /// The agent's role isn't active, or can't be read.
    Away,
}

impl Duty {
    /// Whether an agent in this state may work on `task`.
    pub(crate) fn allows(self, task: &Task) -> bool {
        match self {
            Self::On => true,
            Self::Off(_) => task.priority >= CRITICAL || is_after_hours(task.kind.as_deref()),
            Self::Away => false,
        }
    }

    /// Words that complete the sentence "the agent is …".
    pub(crate) fn describe(self, snapshot: &Snapshot, agent: &str) -> String {
        match self {
            Self::On => "on duty".to_owned(),
            Self::Off(until) => {
                format!(
                    "off duty until {}",
                    zone::show(until, &hours(snapshot, agent).zone())
                )
            }
            Self::Away if snapshot.team.broken(agent).is_some() => {
                "stopped by a mistake in its role's file".to_owned()
            }
            Self::Away => "not active".to_owned(),
        }
    }
}

/// Whether tasks of this type may run off duty. A summary is written when the day is over, and a
/// merge or hook task costs nothing.
fn is_after_hours(kind: Option<&str>) -> bool {
    matches!(
        kind.and_then(Builtin::of),
        Some(Builtin::Summary | Builtin::Merge | Builtin::Hook)
    )
}

/// An agent with no role is always on duty.
pub(crate) fn duty(snapshot: &Snapshot, agent: &str, now: Timestamp) -> Duty {
    match snapshot.team.role(agent) {
        Some(role) if role.is_inactive => Duty::Away,
        Some(role) => role.hours.off_until(now).map_or(Duty::On, Duty::Off),
        None if snapshot.team.broken(agent).is_some() => Duty::Away,
        None => Duty::On,
    }
}

pub(crate) fn hours<'a>(snapshot: &'a Snapshot, agent: &str) -> Cow<'a, Hours> {
    let role = snapshot.team.role(agent);
    role.map_or_else(Cow::default, |role| Cow::Borrowed(&role.hours))
}

/// The next start of anyone's shift, or end of a day that needs a summary.
pub(super) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let starts = snapshot
        .team
        .roles()
        .filter_map(|role| role.hours.off_until(now));
    let ends = open_days(snapshot).map(|(_, day)| day.ends);
    starts.chain(ends).filter(|time| *time > now).min()
}

/// Notes `task` in the journal of `agent`. Returns the task to claim, with the agent's buffered
/// signals added.
pub(in crate::rules) fn begin<'a>(
    draft: &mut Draft<'_>,
    task: &'a Task,
    agent: &str,
) -> Cow<'a, Task> {
    let mut task = Cow::Borrowed(task);
    if is_after_hours(task.kind.as_deref()) {
        return task;
    }
    // If the journal can't be written, only a summary is lost, which is no reason to hold up the task.
    let _ = enter(draft, &task.id, agent);
    if draft.snapshot.agenda.ambient.get(agent).is_some() {
        waking::hand_over(draft, &mut task.to_mut().document, agent);
    }
    task
}

fn enter(draft: &mut Draft<'_>, id: &str, agent: &str) -> Result<(), Refusal> {
    let role = draft.snapshot.team.role(agent);
    let Some(role) = role.filter(|role| role.hours.are_kept()) else {
        return Ok(());
    };
    let mut journal = super::own(&draft.snapshot.agenda.journals, agent)?;
    // Critical work after a day has been closed counts towards the next day.
    let after = journal.closed.and_then(|day| day.tomorrow().ok());
    let shift = match (role.hours.shift(draft.now), after) {
        (Some(shift), Some(after)) if shift.day < after => role.hours.shifts(after).next(),
        (shift, _) => shift,
    };
    let is_known = journal
        .open
        .iter()
        .flat_map(|day| &day.tasks)
        .any(|it| it == id);
    let is_idle = role.skips_summary && journal.first_day.is_some();
    let Some(shift) = shift.filter(|_| !is_known && !is_idle) else {
        return Ok(());
    };
    journal.first_day.get_or_insert(role.hours.today(draft.now));
    if !role.skips_summary {
        let day = journal.open.get_or_insert(Day {
            day: shift.day,
            ends: shift.end,
            tasks: Vec::new(),
            earlier: 0,
        });
        day.tasks.push(id.to_owned());
        let over = day.tasks.len().saturating_sub(LISTED_TASKS);
        day.earlier = day
            .earlier
            .saturating_add(day.tasks.drain(..over).count() as u64);
    }
    super::save(draft, agent, journal::FILE, &journal)
}

fn open_days(snapshot: &Snapshot) -> impl Iterator<Item = (&str, &Day)> {
    snapshot.agenda.journals.each().filter_map(|file| {
        let day = file.read.ok()?.open.as_ref()?;
        let role = snapshot
            .team
            .role(file.name)
            .filter(|role| !role.is_inactive)?;
        Some((role.name.as_str(), day))
    })
}

/// Adds a summary task for each working day that is over, once the tasks that ran late have ended too.
pub(super) fn close_days(draft: &mut Draft<'_>) {
    let (before, now) = (draft.snapshot.clone(), draft.now);
    for (agent, day) in open_days(&before).filter(|(_, day)| day.ends <= now) {
        let is_busy = (day.tasks.iter().filter_map(|id| before.live(id))).any(|task| {
            task.claim.is_some()
                && task
                    .assigned_to
                    .as_deref()
                    .is_some_and(|to| same_agent(to, agent))
        });
        if !is_busy || duty(&before, agent, now) == Duty::On {
            let _ = draft.all_or_nothing(|draft| close(draft, agent, day));
        }
    }
}

fn close(draft: &mut Draft<'_>, agent: &str, day: &Day) -> Result<(), Refusal> {
    let mut journal = super::own(&draft.snapshot.agenda.journals, agent)?;
    (journal.closed, journal.open) = (Some(day.day), None);
    super::save(draft, agent, journal::FILE, &journal)?;
    draft.record(
        CommitAction::ClockedOut,
        None,
        agent,
        Some(&day.day.to_string()),
    );
    let id = format!("summary-{agent}-{}", day.day);
    if !draft.snapshot.named(&id).is_empty() {
        return Ok(());
    }
    let tasks = day.tasks.iter().rev().take(LISTED_TASKS).rev();
    let tasks = Vec::from_iter(tasks.map(|id| line(&draft.snapshot, id)));
    let earlier = Some(day.earlier).filter(|count| *count > 0);
    let values = [
        ("day", &*day.day.to_string()),
        ("tasks", &tasks.join("\n")),
        (
            "earlier",
            &earlier.map(|count| count.to_string()).unwrap_or_default(),
        ),
    ];
    let mut task = Document::default();
    task.set("id", &id);
    task.set("title", &format!("Summary of {}", day.day));
    task.set("type", &Builtin::Summary);
    task.set("agent", agent);
    // After an outage the summary must run before the next day's tasks, whose prompts include it.
    task.set("priority", &(CRITICAL - 1.0));
    task.set("day", &day.day);
    task.set("input", &render(PROMPT, &values));
    add::add(draft, &[task], agent)
}

fn line(snapshot: &Snapshot, id: &str) -> String {
    let short = |long: &str, bytes| text::one_line(&text::abridge(&gate::unmarked(long), bytes));
    let Some(task) = snapshot.dependency(id) else {
        return format!("- {}: deleted", short(id, 200));
    };
    let asked = short(&task.title.clone().unwrap_or_else(|| task.input()), 300);
    let end = match task.state {
        State::Failed => task.last_error().map(str::to_owned),
        State::Waiting => task
            .resume
            .as_ref()
            .and_then(|it| it.question.clone())
            .or(task.result()),
        _ => task.result(),
    };
    let end = end.map(|end| format!(": {}", short(&end, 600)));
    format!(
        "- {id} ({asked}), {}{}",
        task.state,
        end.unwrap_or_default()
    )
}

/// Saves a summary task's result among the agent's summaries. If that fails, the task still has its result.
pub(in crate::rules) fn keep_summary(
    draft: &mut Draft<'_>,
    task: &Task,
    agent: &str,
    result: &str,
) {
    let day = task.text("day").and_then(|day| day.parse::<Date>().ok());
    if let Some(day) = day.filter(|_| task.is(Builtin::Summary)) {
        let summary = text::abridge(gate::unmarked(result).trim(), SUMMARY_BYTES) + "\n";
        let file = format!("{}{day}.md", journal::summaries(agent));
        let _ = super::write(draft, &file, summary.into());
    }
}

/// The day and the file of the agent's latest summary from before today.
pub(crate) fn last_summary<'a>(
    snapshot: &'a Snapshot,
    agent: &str,
    now: Timestamp,
) -> Option<(Date, &'a str)> {
    let mut files = snapshot.paths_from(&journal::summaries(agent)).peekable();
    files.peek()?;
    let today = hours(snapshot, agent).today(now);
    let dated = files.filter_map(|file| Some((path::stem(file).parse::<Date>().ok()?, file)));
    dated.filter(|(day, _)| *day < today).max()
}

/// The number of `today`, where 1 is the first day on which any agent with working hours worked.
pub(crate) fn day_number(snapshot: &Snapshot, today: Date) -> i64 {
    let journals = snapshot.agenda.journals.each();
    let first = journals.filter_map(|file| file.read.ok()?.first_day).min();
    first
        .map_or(0, |first| first.duration_until(today).as_hours() / 24)
        .max(0)
        + 1
}
