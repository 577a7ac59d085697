//! Firing schedules: once for each due time, by whichever worker pushes first.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::events;
use crate::format::agenda::schedule::{self, Fired, Missed, Schedule, Starts};
use crate::format::commit::CommitAction;
use crate::format::document;
use crate::format::flow::run::RunState;
use crate::format::ids::Random;
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::flows;
use crate::rules::lifecycle::add;
use crate::rules::snapshot::Snapshot;

/// With `missed: all`, at most this many runs are made up after an outage.
const MOST_MISSED: usize = 100;
/// With `missed: skip`, a run that is later than this is left out.
const LATE: SignedDuration = SignedDuration::from_mins(10);

/// The schedules that can be read. If two files have the same name, neither runs: either could be outdated.
pub(crate) fn all(snapshot: &Snapshot) -> impl Iterator<Item = &Schedule> {
    let files = &snapshot.agenda.schedules;
    let sole = files.each().filter(|file| !files.has_twin(file.name));
    sole.filter_map(|file| file.read.ok())
}

pub(crate) fn record<'a>(snapshot: &'a Snapshot, schedule: &Schedule) -> Option<&'a Fired> {
    snapshot.agenda.fired.get(&schedule.name)?.read.ok()
}

/// The due times that have yet to fire and aren't past.
pub(crate) fn coming(
    snapshot: &Snapshot,
    schedule: &Schedule,
    now: Timestamp,
) -> impl Iterator<Item = Timestamp> {
    let from = since(snapshot, schedule, now).max(now);
    let first = schedule.after(from).filter(|_| schedule.is_enabled);
    std::iter::successors(first, |due| schedule.after(*due))
}

/// The past due times for which the next commit of any worker starts a run.
pub(crate) fn overdue(snapshot: &Snapshot, schedule: &Schedule, now: Timestamp) -> Vec<Timestamp> {
    let mut passed = passed(schedule, since(snapshot, schedule, now), now);
    passed.retain(|due| schedule.missed != Missed::Skip || due.duration_until(now) <= LATE);
    passed
}

pub(super) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let firsts = all(snapshot).filter_map(|schedule| coming(snapshot, schedule, now).next());
    firsts.min()
}

/// A schedule that can't start its run keeps its due time, and fires once it is fixed. `check` says why.
pub(super) fn fire_due(draft: &mut Draft<'_>, by: &str) {
    let before = draft.snapshot.clone();
    for schedule in all(&before) {
        let is_known = record(&before, schedule).is_some_and(|it| it.timing == schedule.timing());
        let first = schedule.after(since(&before, schedule, draft.now));
        if !is_known || schedule.is_enabled && first.is_some_and(|due| due <= draft.now) {
            let _ = draft.all_or_nothing(|draft| fire(draft, schedule, by));
        }
    }
}

/// Why the schedule couldn't start its next run.
pub(crate) fn hindrance(
    snapshot: &Snapshot,
    schedule: &Schedule,
    now: Timestamp,
) -> Option<Refusal> {
    let mut random = Random::seeded(0);
    let mut trial = Draft::new(snapshot, now, &mut random);
    let due = coming(snapshot, schedule, now).next()?;
    let fired = fire(&mut trial, schedule, "");
    fired
        .and_then(|()| start(&mut trial, schedule, due, ""))
        .err()
}

/// The time after which the schedule's runs are due. A new or retimed schedule makes up no earlier runs.
fn since(snapshot: &Snapshot, schedule: &Schedule, now: Timestamp) -> Timestamp {
    let start = (schedule.start).and_then(|it| it.checked_sub(SignedDuration::from_secs(1)).ok());
    let through = match record(snapshot, schedule) {
        Some(fired) if fired.timing == schedule.timing() => fired.through,
        Some(fired) => fired.through.max(now),
        None => start.unwrap_or(now),
    };
    start.map_or(through, |start| start.max(through))
}

/// The latest due times up to `now`: one, or up to `MOST_MISSED` with `missed: all`. The search
/// goes backwards, so its cost doesn't grow with the length of an outage.
fn passed(schedule: &Schedule, since: Timestamp, now: Timestamp) -> Vec<Timestamp> {
    let wanted = if schedule.missed == Missed::All {
        MOST_MISSED
    } else {
        1
    };
    let mut reach = SignedDuration::from_mins(1);
    loop {
        let from = now.checked_sub(reach).map_or(since, |from| from.max(since));
        let first = schedule.after(from).filter(|_| schedule.is_enabled);
        let times = std::iter::successors(first, |due| schedule.after(*due));
        let mut times = Vec::from_iter(times.take_while(|due| *due <= now));
        if times.len() >= wanted || from == since {
            return times.split_off(times.len().saturating_sub(wanted));
        }
        reach *= 2;
    }
}

fn fire(draft: &mut Draft<'_>, schedule: &Schedule, by: &str) -> Result<(), Refusal> {
    let (before, now, name) = (draft.snapshot.clone(), draft.now, &schedule.name);
    if let Some(file) = before.agenda.fired.get(name)
        && let Err(flaw) = file.read
    {
        return Err(Refusal::new(format!(
            "{} can't be read ({flaw}); mend or delete it",
            file.path
        )));
    }
    let (known, since) = (record(&before, schedule), since(&before, schedule, now));
    let mut fired = Fired {
        // A `start` that is still to come may yet be moved closer.
        through: since.min(known.map_or(now, |it| it.through.max(now))),
        timing: schedule.timing(),
        last: known.and_then(|it| it.last.clone()),
    };
    if known.is_none_or(|known| known.timing != fired.timing) {
        draft.record(
            CommitAction::Scheduled,
            None,
            by,
            Some(&format!("{name}: {}", fired.timing)),
        );
    }
    let owed = overdue(&before, schedule, now);
    for due in passed(schedule, since, now) {
        if let Some(last) = (fired.last.as_ref()).filter(|_| {
            owed.contains(&due) && schedule.missed != Missed::All && schedule.may_overlap
        }) {
            supersede(draft, last, &schedule.id(due), by)?;
        }
        let busy = (fired.last.as_ref())
            .filter(|id| !schedule.may_overlap && is_open(&draft.snapshot, id));
        let (action, why) = match busy {
            _ if !owed.contains(&due) => (CommitAction::Skipped, ", which was missed".to_owned()),
            Some(id) => (CommitAction::Skipped, format!(", since {id} is unfinished")),
            None => (CommitAction::Fired, String::new()),
        };
        draft.record(
            action.clone(),
            None,
            by,
            Some(&format!("{name} for {due}{why}")),
        );
        if action == CommitAction::Fired {
            start(draft, schedule, due, by)?;
            fired.last = Some(schedule.id(due));
        }
        fired.through = due;
    }
    save(draft, schedule, &fired)
}

/// Cancels the run `id` if nobody began it before `next` came due. It counts as missed, as in an
/// outage. Otherwise a weekend off duty would leave a pile of runs, all to be paid for.
fn supersede(draft: &mut Draft<'_>, id: &str, next: &str, by: &str) -> Result<(), Refusal> {
    let is_untouched = |task: &&Arc<Task>| {
        task.state == State::Pending && task.attempts.is_empty() && task.resume.is_none()
    };
    if let Some(task) = draft.snapshot.live(id).filter(is_untouched).cloned() {
        let task = draft.rewrite(&task, task.document.clone(), State::Cancelled)?;
        let note = format!("nobody began it before {next} came due");
        draft.record(CommitAction::Cancelled, Some(&task), by, Some(&note));
    } else if (draft.snapshot.flows.run(id)).is_some_and(|run| run.state == RunState::Active) {
        let (run, verb) = (id.to_owned(), flows::Verb::Cancel { step: None });
        flows::decide(draft, &flows::Request { run, verb }, by)?;
    }
    Ok(())
}

/// Makes every schedule count from `time`, as if all its earlier runs had fired.
pub(super) fn restart(draft: &mut Draft<'_>, time: Timestamp, by: &str) -> Result<(), Refusal> {
    let before = draft.snapshot.clone();
    for schedule in all(&before) {
        let fired = Fired {
            through: time - SignedDuration::from_secs(1),
            timing: schedule.timing(),
            last: None,
        };
        save(draft, schedule, &fired)?;
        draft.record(
            CommitAction::Scheduled,
            None,
            by,
            Some(&format!("{} from {time}", schedule.name)),
        );
    }
    Ok(())
}

fn save(draft: &mut Draft<'_>, schedule: &Schedule, fired: &Fired) -> Result<(), Refusal> {
    let file = format!("{}/fired/{}.json", schedule::FOLDER, schedule.name);
    super::write(draft, &file, document::file_bytes(fired)).map(drop)
}

fn is_open(snapshot: &Snapshot, id: &str) -> bool {
    snapshot
        .live(id)
        .is_some_and(|task| !task.state.is_finished())
        || snapshot
            .flows
            .run(id)
            .is_some_and(|run| !run.state.is_finished())
}

fn start(
    draft: &mut Draft<'_>,
    schedule: &Schedule,
    due: Timestamp,
    by: &str,
) -> Result<(), Refusal> {
    let id = schedule.id(due);
    // The schedule has already fired for this time, and someone reverted or deleted the record of that.
    if !draft.snapshot.named(&id).is_empty() || draft.snapshot.flows.named(&id).is_some() {
        return Ok(());
    }
    match &schedule.starts {
        Starts::Task(template) => add::add(draft, &[schedule.task(template, due)], by),
        Starts::Event(template) => events::spread(
            draft,
            &schedule.event(template, due).map_err(Refusal::new)?,
            by,
        ),
        Starts::Flow(name, parameters) => {
            let filled = |(key, value): &(String, String)| (key.clone(), schedule.fill(value, due));
            let verb = flows::Verb::Create {
                flow: flows::catalog::find(&draft.snapshot, name)?,
                given: parameters.iter().map(filled).collect(),
                start: true,
            };
            flows::decide(draft, &flows::Request { run: id, verb }, by)
        }
    }
}
