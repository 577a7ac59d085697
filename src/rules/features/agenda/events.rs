//! Events: each event is shown once to every active role, which may or may not wake for it.

use jiff::Timestamp;

use super::AT_ONCE;
use super::waking::{self, Ruling};
use crate::format::agenda::interests::Haystack;
use crate::format::agenda::schedule::FOLDER;
use crate::format::agenda::signal::{Form, Signal};
use crate::format::commit::CommitAction;
use crate::format::{ids, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

const MOST_WAITING: usize = 1_000;

/// What happened to an emitted event, or would happen to it.
#[derive(Clone, Debug)]
pub(crate) enum Fate {
    /// An event with the same source and id was seen before.
    Repeat,
    /// The event waits for its time, in the file with this stem.
    Waits(String),
    Spread(Vec<Ruling>),
}

pub(crate) fn is_repeat(snapshot: &Snapshot, event: &Signal) -> bool {
    mark(event).is_some_and(|mark| snapshot.entry(&mark).is_some())
}

/// Whether the event wakes each active role at `time`. A role that can't be read keeps the event for later.
pub(crate) fn rulings(snapshot: &Snapshot, event: &Signal, time: Timestamp) -> Vec<Ruling> {
    let words = Haystack::new(&event.words());
    let judge = |name| match snapshot.team.role(name) {
        Some(role) if role.is_inactive => None,
        // An unreadable role's keywords are unknown, so any event may concern it.
        role => Some(waking::judge(
            snapshot,
            name,
            event,
            role.map(|_| &words),
            time,
        )),
    };
    snapshot.team.names().filter_map(judge).collect()
}

/// If the event concerns no active role, whatever the hour: the inactive roles that it would wake once hired.
pub(crate) fn to_hire(snapshot: &Snapshot, event: &Signal, now: Timestamp) -> Vec<String> {
    let words = Haystack::new(&event.words());
    let roles = (snapshot.team.names()).filter_map(|name| snapshot.team.role(name));
    let concerned = Vec::from_iter(roles.filter(|role| {
        let ruling = waking::judge(snapshot, &role.name, event, Some(&words), now);
        ruling.score >= ruling.threshold
    }));
    if concerned.iter().any(|role| !role.is_inactive) {
        return Vec::new();
    }
    concerned.iter().map(|role| role.name.clone()).collect()
}

pub(super) fn emit(draft: &mut Draft<'_>, event: &Signal, by: &str) -> Result<(), Refusal> {
    if is_repeat(&draft.snapshot, event) {
        draft.outcome.events.push(Fate::Repeat);
        return Ok(());
    }
    if let Some(mark) = mark(event) {
        super::write(draft, &mark, Vec::new())?;
    }
    let Some(at) = event.at.filter(|at| *at > draft.now) else {
        return spread(draft, event, by);
    };
    if draft.snapshot.agenda.events.len() >= MOST_WAITING {
        return Err(Refusal::new(format!(
            "{MOST_WAITING} events are waiting for their time, which is the limit"
        )));
    }
    let id = format!("event-{}", &draft.random.id()[..10]);
    let file = format!("{FOLDER}/events/{id}.json");
    super::write(draft, &file, event.to_document().to_bytes())?;
    draft.record(
        CommitAction::Deferred,
        None,
        by,
        Some(&format!("{} until {at}", event.heading())),
    );
    draft.outcome.events.push(Fate::Waits(id));
    Ok(())
}

pub(super) fn spread(draft: &mut Draft<'_>, event: &Signal, by: &str) -> Result<(), Refusal> {
    let note = format!("{}: {}", event.heading(), text::head(&event.text, 1_000));
    draft.record(
        CommitAction::Emitted,
        None,
        by,
        Some(note.trim_end_matches(": ")),
    );
    let mut rulings = rulings(&draft.snapshot, event, draft.now);
    for ruling in &mut rulings {
        // One role's broken buffer must not keep the event from the others.
        if let Err(why) = waking::carry_out(draft, event, ruling) {
            if ruling.wakes {
                return Err(why);
            }
            ruling.why += &format!("; it isn't kept, because {why}");
        }
    }
    draft.outcome.events.push(Fate::Spread(rulings));
    Ok(())
}

pub(super) fn release_due(draft: &mut Draft<'_>, by: &str) {
    let (agenda, now) = (&draft.snapshot.agenda, draft.now);
    let due = agenda
        .timetable
        .iter()
        .take_while(|(at, _)| *at <= Some(now));
    let due = due
        .take(AT_ONCE)
        .map(|(_, file)| (file.clone(), agenda.events[file].clone()));
    let due = Vec::from_iter(due);
    if due.is_empty() {
        return;
    }
    draft.each(&due, |draft, (file, event)| {
        draft.write(file, None);
        if !is_ours(file) && is_repeat(&draft.snapshot, event) {
            draft.record(
                CommitAction::Skipped,
                None,
                by,
                Some(&format!("{file}, a repeat")),
            );
            return Ok(());
        }
        if let Some(mark) = mark(event) {
            super::write(draft, &mark, Vec::new())?;
        }
        spread(draft, event, by)
    });
}

pub(super) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let times = snapshot.agenda.timetable.iter().filter_map(|(at, _)| *at);
    times.into_iter().find(|at| *at > now)
}

/// Whether `emit` wrote the file. An event pushed with plain git hasn't yet been checked for a repeated id.
pub(super) fn is_ours(file: &str) -> bool {
    file.starts_with(&format!("{FOLDER}/events/event-"))
}

/// The path of the empty marker file that records that an event with this source and id has been seen.
pub(super) fn mark(event: &Signal) -> Option<String> {
    let Form::Event { id: Some(id), .. } = &event.form else {
        return None;
    };
    let digest = ids::digest(&format!("{}\n{id}", event.source.to_lowercase()), 24);
    Some(format!("{FOLDER}/seen/{}/{}", &digest[..2], &digest[2..]))
}
