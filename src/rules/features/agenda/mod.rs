//! Why agents wake: schedules, events and messages, within their working hours.

pub(crate) mod events;
pub(crate) mod messages;
pub(crate) mod notes;
mod problems;
pub(crate) mod schedules;
pub(crate) mod shifts;
pub(crate) mod waking;

use jiff::Timestamp;
use serde::Serialize;

use super::hiring;
use crate::format::agenda::AgendaEffect;
use crate::format::agenda::signal::Signal;
use crate::format::commit::CommitAction;
use crate::format::ids::Random;
use crate::format::path::{self, QueuePath};
use crate::format::task::Task;
use crate::format::{document, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::readiness;
use crate::rules::snapshot::Snapshot;
use crate::rules::snapshot::memory::Files;
pub(in crate::rules) use problems::{of_local_file, problems};

/// How many timed events, and how many messages for each agent, one commit handles. The rest wait.
const AT_ONCE: usize = 200;

/// A change to the agenda that a person or a program requests.
#[derive(Clone, Debug)]
pub(crate) enum Request {
    Emit(Vec<Signal>),
    Send {
        to: String,
        message: Box<Signal>,
    },
    /// Removes the reminder or the timed event with this id.
    Withdraw(String),
    /// For a copy of the queue whose calendar is set to this time: no schedule makes up for earlier runs.
    Restart(Timestamp),
    Activate(String),
    Dismiss(String),
}

pub(in crate::rules) fn decide(
    draft: &mut Draft<'_>,
    request: &Request,
    by: &str,
) -> Result<(), Refusal> {
    match request {
        Request::Emit(all) => all
            .iter()
            .try_for_each(|event| events::emit(draft, event, by)),
        Request::Send { to, message } => messages::send(draft, to, message, by),
        Request::Withdraw(id) => withdraw(draft, id.trim(), by),
        Request::Restart(time) => schedules::restart(draft, *time, by),
        Request::Activate(name) => hiring::activate(draft, name, None, by),
        Request::Dismiss(name) => hiring::dismiss(draft, name, by),
    }
}

/// Applies an effect from the agent that holds `task`.
pub(in crate::rules) fn perform(
    draft: &mut Draft<'_>,
    task: &Task,
    effect: &AgendaEffect,
) -> Result<(), Refusal> {
    let agent = task.assigned_to.as_deref().unwrap_or_default();
    match effect {
        AgendaEffect::Send { to, text, priority } => {
            messages::talk(draft, task, to, text, priority)
        }
        AgendaEffect::Remind {
            id,
            text,
            at,
            is_edit,
        } => messages::remind(draft, task, (id, *is_edit), text, *at),
        AgendaEffect::Unremind { id } => messages::unremind(draft, agent, id),
        AgendaEffect::Note { name, text } => notes::keep(draft, agent, name, text),
        AgendaEffect::Hire { candidate } => hiring::hire(draft, task, candidate),
        AgendaEffect::Activate { name } => hiring::activate(draft, name, Some(task), agent),
    }
}

/// Does whatever has come due. Every worker tries this, and the first to push has done it for all.
pub(in crate::rules) fn advance(draft: &mut Draft<'_>, by: &str) {
    // No task starts while the settings can't be read, so new tasks would only pile up.
    if draft.snapshot.settings().hold.is_none() {
        shifts::close_days(draft);
        schedules::fire_due(draft, by);
        events::release_due(draft, by);
        messages::deliver_due(draft);
    }
}

/// Whether [`advance`] would do anything in a worker's next commit.
pub(crate) fn is_due(snapshot: &Snapshot, now: Timestamp) -> bool {
    let mut random = Random::seeded(0);
    let mut trial = Draft::new(snapshot, now, &mut random);
    advance(&mut trial, "");
    !trial.into_decision().transitions.is_empty()
}

/// The next time at which something comes due, if nothing changes before.
pub(crate) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let times = [
        shifts::next(snapshot, now),
        schedules::next(snapshot, now),
        events::next(snapshot, now),
        messages::next(snapshot, now),
    ];
    times.into_iter().flatten().min()
}

/// The reminders and timed events that wait, soonest first.
pub(crate) fn upcoming(snapshot: &Snapshot) -> Vec<(&str, &Signal)> {
    let agenda = &snapshot.agenda;
    let all = agenda
        .events
        .iter()
        .chain(agenda.letters.values().flatten());
    let timed = all.filter(|(file, _)| !file.starts_with("inbox/"));
    let mut timed = Vec::from_iter(timed.map(|(file, signal)| (file.as_str(), &**signal)));
    timed.sort_by_key(|(_, signal)| signal.at);
    timed
}

fn withdraw(draft: &mut Draft<'_>, id: &str, by: &str) -> Result<(), Refusal> {
    let before = draft.snapshot.clone();
    let mut found = upcoming(&before);
    found.retain(|(file, _)| *file == id || path::stem(file) == id);
    let id = text::head(id, 80);
    let [(file, signal)] = found[..] else {
        return Err(Refusal::new(match found.len() {
            0 => format!(
                "no reminder or timed event has the id \"{id}\"; `gitcrew schedule` lists them, and `enabled: false` in its file stops a schedule"
            ),
            _ => format!(
                "several have the id \"{id}\"; name one by its file, such as {}",
                found[0].0
            ),
        }));
    };
    draft.write(file, None);
    // A withdrawn event never happened, so its id can be used again.
    if let Some(mark) = events::mark(signal).filter(|_| events::is_ours(file)) {
        draft.write(&mark, None);
    }
    draft.record(
        CommitAction::Withdrew,
        None,
        by,
        Some(&format!("{} ({id})", signal.heading())),
    );
    Ok(())
}

/// Writes the file `wanted` and returns its path. Existing files and folders keep their letter
/// case, because a checkout may ignore case.
pub(in crate::rules) fn write(
    draft: &mut Draft<'_>,
    wanted: &str,
    bytes: Vec<u8>,
) -> Result<String, Refusal> {
    let snapshot = &draft.snapshot;
    let respelled = |folder: &str| {
        let beside = snapshot.paths_from(&format!("{folder}/")).next()?;
        let spelled = path::folders(beside).nth(folder.matches('/').count())?;
        Some(format!("{spelled}{}", &wanted[folder.len()..]))
    };
    let deepest = || path::folders(wanted).skip(1).filter_map(respelled).last();
    let file = snapshot
        .namesake(wanted)
        .map(str::to_owned)
        .or_else(deepest);
    let file = file.unwrap_or_else(|| wanted.to_owned());
    let is_ours = file.split('/').next() == wanted.split('/').next();
    let is_plain =
        |path: &QueuePath| path.as_str() == file && file.split('/').all(path::is_portable);
    let refuse = |why| {
        Err(Refusal::new(format!(
            "{} can't be written: {why}",
            text::one_line(&file)
        )))
    };
    match QueuePath::parse(&file).ok().filter(is_plain) {
        None => return refuse("that isn't a valid path on every system"),
        Some(path) if !is_ours || readiness::output_obstacle(snapshot, &path).is_some() => {
            return refuse("another file or folder is in its way");
        }
        Some(_) => draft.write(&file, Some(bytes.into())),
    }
    Ok(file)
}

/// The agent's file among `files`, or the default if it has none. An unreadable file is an error,
/// so that it is left for a person to fix.
fn own<T: Clone + Default>(files: &Files<T>, agent: &str) -> Result<T, Refusal> {
    files.get(agent).map_or(Ok(T::default()), |file| {
        let unreadable = |flaw| Refusal::new(format!("{} can't be read: {flaw}", file.path));
        file.read.cloned().map_err(unreadable)
    })
}

fn save(
    draft: &mut Draft<'_>,
    agent: &str,
    name: &str,
    content: &impl Serialize,
) -> Result<(), Refusal> {
    write(
        draft,
        &format!("memory/{agent}/{name}"),
        document::file_bytes(content),
    )
    .map(drop)
}
