//! Lists what is due later, and withdraws a reminder or a timed event.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;

use super::{Snapshot, not_found, submit};
use crate::format::agenda::schedule::{Missed, Schedule, Starts};
use crate::format::agenda::signal::{Form, Signal};
use crate::format::agenda::zone;
use crate::format::{flow, path, text};
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::agenda::{self, schedules, shifts};

pub(crate) struct Listing {
    pub(crate) upcoming: Vec<Upcoming>,
    /// One line for each schedule that has a mistake.
    pub(crate) broken: Vec<String>,
}

/// A schedule, a reminder or a timed event. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Upcoming {
    pub(crate) name: String,
    kind: &'static str,
    pub(crate) starts: String,
    pub(crate) next: Vec<Timestamp>,
    /// Why it may not fire at those times.
    pub(crate) why: Option<String>,
    #[serde(flatten)]
    pub(crate) recurring: Option<Recurring>,
    /// The zone in which to show its times.
    #[serde(skip)]
    pub(crate) zone: TimeZone,
}

#[derive(Serialize)]
pub(crate) struct Recurring {
    pub(crate) cron: String,
    pub(crate) timezone: String,
    missed: Missed,
    description: String,
    /// The id of what the schedule last started.
    pub(crate) last: Option<String>,
}

/// Lists every schedule, reminder and timed event, or only those called `name`. A schedule is
/// listed with its next `count` due times.
pub(crate) fn list(queue: &Queue, name: Option<&str>, count: usize) -> Result<Listing, Error> {
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    let is_wanted =
        |own: &str| name.is_none_or(|name| name.trim().to_lowercase() == own.to_lowercase());
    let wanted = schedules::all(&snapshot).filter(|it| is_wanted(&it.name));
    let mut upcoming = Vec::from_iter(wanted.map(|it| recurring(&snapshot, it, count, now)));
    let timed = agenda::upcoming(&snapshot)
        .into_iter()
        .filter(|(file, _)| is_wanted(path::stem(file)));
    upcoming.extend(timed.map(|(file, signal)| single(&snapshot, file, signal)));
    let mut broken = Vec::new();
    let flaws = snapshot.agenda.schedules.flaws();
    for (file, flaw) in flaws.filter(|(file, _)| is_wanted(path::stem(file))) {
        if name.is_some() {
            return Err(Error::invalid(format!("{file}, {flaw}")));
        }
        broken.push(format!("{file} doesn't fire: {flaw}"));
    }
    if let Some(name) = name.filter(|_| upcoming.is_empty()) {
        let hint = flow::hint(name, schedules::all(&snapshot).map(|it| it.name.as_str()));
        return Err(not_found(format!(
            "there is no schedule \"{}\": {hint}",
            text::head(name, 80)
        )));
    }
    Ok(Listing { upcoming, broken })
}

/// Removes the reminder or the timed event with this id.
pub(crate) async fn withdraw(queue: &Queue, id: &str) -> Result<(), Error> {
    let request = agenda::Request::Withdraw(id.to_owned());
    submit(queue, |by| Operation::Agenda { request, by })
        .await
        .map(drop)
}

fn recurring(snapshot: &Snapshot, schedule: &Schedule, count: usize, now: Timestamp) -> Upcoming {
    let next = Vec::from_iter(schedules::coming(snapshot, schedule, now).take(count));
    let (record, overdue) = (
        schedules::record(snapshot, schedule),
        schedules::overdue(snapshot, schedule, now),
    );
    let why = match schedules::hindrance(snapshot, schedule, now) {
        _ if !schedule.is_enabled => Some("disabled".to_owned()),
        Some(why) => Some(format!("it can't start its run: {why}")),
        None if !overdue.is_empty() => Some(format!(
            "{} overdue; is a worker running?",
            text::count(overdue.len(), "run")
        )),
        None if record.is_none() && schedule.start.is_none() => {
            Some("it counts from when a worker first sees it".to_owned())
        }
        None => None,
    };
    let word = |fields: &Value, keys: [&str; 2]| {
        keys.iter()
            .find_map(|key| fields[key].as_str().map(str::to_owned))
    };
    let starts = match &schedule.starts {
        Starts::Task(task) => format!(
            "task for {}",
            word(task, ["agent", "type"]).unwrap_or_default()
        ),
        Starts::Flow(name, _) => format!("flow {name}"),
        Starts::Event(event) => format!(
            "event {}",
            word(event, ["kind", "source"]).unwrap_or_default()
        ),
    };
    Upcoming {
        name: schedule.name.clone(),
        kind: "schedule",
        starts,
        next,
        why,
        recurring: Some(Recurring {
            cron: schedule.line.clone(),
            timezone: zone::name(&schedule.zone).to_string(),
            missed: schedule.missed,
            description: schedule.description.clone(),
            last: record.and_then(|it| it.last.clone()),
        }),
        zone: schedule.zone.clone(),
    }
}

fn single(snapshot: &Snapshot, file: &str, signal: &Signal) -> Upcoming {
    let agent = file.rsplit('/').nth(1).unwrap_or_default();
    let (starts, zone) = match signal.form {
        Form::Event { .. } => (format!("event {}", signal.heading()), TimeZone::system()),
        _ => (
            format!("task for {agent}: {}", signal.text),
            shifts::hours(snapshot, agent).zone(),
        ),
    };
    Upcoming {
        name: path::stem(file).to_owned(),
        kind: signal.form.as_str(),
        starts,
        next: Vec::from_iter(signal.at),
        why: None,
        recurring: None,
        zone,
    }
}
