//! Messages and reminders: signals for one agent, which wait in a file until it can take them.

use std::sync::Arc;

use jiff::Timestamp;

use super::shifts::{self, Duty};
use super::{AT_ONCE, waking};
use crate::format::agenda::schedule::FOLDER;
use crate::format::agenda::signal::{self, CRITICAL, Cause, Form, HIGH, NORMAL, Signal};
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::task::Task;
use crate::format::{document, flow, path, registry, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::delegate;
use crate::rules::snapshot::Snapshot;

const MOST_MESSAGES: usize = 1_000;
const MOST_REMINDERS: usize = 20;

/// The id of the agent with this name or alias.
pub(crate) fn addressee<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a str, Refusal> {
    let registered = || Some(snapshot.registry().get(name.trim())?.id.as_str());
    snapshot.team.name(name).or_else(registered).ok_or_else(|| {
        let ids = snapshot
            .registry()
            .agents
            .iter()
            .map(|agent| agent.id.as_str());
        let known = indexmap::IndexSet::<_>::from_iter(snapshot.team.names().chain(ids));
        let (hint, name) = (flow::hint(name, known), text::head(name, 80));
        Refusal::new(format!("there is no agent \"{name}\": {hint}"))
    })
}

/// The agent's waiting messages or reminders, as `form` selects, with their files.
pub(crate) fn waiting<'a>(
    snapshot: &'a Snapshot,
    agent: &str,
    form: &Form,
) -> Vec<(&'a str, &'a Signal)> {
    let folders = snapshot.agenda.letters.iter();
    let own = folders.filter(|(folder, _)| {
        registry::same_agent(snapshot.team.name(folder).unwrap_or(folder), agent)
    });
    let all = own
        .flat_map(|(_, letters)| letters)
        .filter(|(_, it)| it.form == *form);
    all.map(|(file, signal)| (file.as_str(), &**signal))
        .collect()
}

/// A line for each agent for whom messages wait.
pub(crate) fn backlog(snapshot: &Snapshot, now: Timestamp) -> Vec<String> {
    let folders = snapshot.agenda.letters.keys();
    let agents = indexmap::IndexSet::<_>::from_iter(folders.filter_map(|it| reader(snapshot, it)));
    let line = |agent| {
        let count = Some(waiting(snapshot, agent, &Form::Message).len()).filter(|n| *n > 0)?;
        let why = match shifts::duty(snapshot, agent, now) {
            Duty::On => "a running worker delivers mail".to_owned(),
            duty => format!("it is {}", duty.describe(snapshot, agent)),
        };
        Some(format!(
            "{agent} has {} waiting: {why}",
            text::count(count, "message")
        ))
    };
    agents.into_iter().filter_map(line).collect()
}

pub(in crate::rules) fn send(
    draft: &mut Draft<'_>,
    to: &str,
    message: &Signal,
    by: &str,
) -> Result<(), Refusal> {
    let to = addressee(&draft.snapshot, to)?.to_owned();
    registry::check_agent_id(&to).map_err(Refusal::new)?;
    if draft
        .snapshot
        .team
        .role(&to)
        .is_some_and(|role| role.is_inactive)
    {
        return Err(Refusal::new(format!(
            "{to} isn't active, and must be hired first"
        )));
    }
    if waiting(&draft.snapshot, &to, &Form::Message).len() >= MOST_MESSAGES {
        return Err(Refusal::new(format!(
            "{MOST_MESSAGES} messages are waiting for {to}, which is the limit"
        )));
    }
    // File names sort in the order of sending, even within one commit.
    let stamp = format!("inbox/{to}/{}", draft.now.strftime("%Y%m%dT%H%M%S%3f"));
    let place = draft.snapshot.paths_from(&stamp).count();
    let file = format!("{stamp}-{place:03}{}.json", &draft.random.id()[..6]);
    let file = super::write(draft, &file, message.to_document().to_bytes())?;
    draft.record(
        CommitAction::Sent,
        None,
        by,
        Some(&format!("to {to}: {}", message.text)),
    );
    draft.outcome.files.push(file);
    Ok(())
}

/// Sends a message from the agent that holds `task`.
pub(in crate::rules) fn talk(
    draft: &mut Draft<'_>,
    task: &Task,
    to: &str,
    said: &str,
    priority: &str,
) -> Result<(), Refusal> {
    let from = task.assigned_to.as_deref().unwrap_or_default();
    if registry::same_agent(addressee(&draft.snapshot, to)?, from) {
        return Err(Refusal::new(
            "that is you; set a reminder, or write a note".to_owned(),
        ));
    }
    let asked = signal::priority(&document::raw(priority))
        .map_err(|why| Refusal::new(format!("`priority`: {why}")))?;
    // Only a critical task can send a critical message, which wakes a colleague who is off duty.
    let priority = asked.min(task.priority.max(HIGH));
    let mut message = Signal::message(Form::Message, from, said, priority).map_err(Refusal::new)?;
    message.cause = Some(cause(&draft.snapshot, task)?);
    send(draft, to, &message, from)
}

pub(super) fn remind(
    draft: &mut Draft<'_>,
    task: &Task,
    (id, is_edit): (&str, bool),
    said: &str,
    at: Timestamp,
) -> Result<(), Refusal> {
    let agent = task.assigned_to.as_deref().unwrap_or_default();
    let file = if is_edit {
        reminder(&draft.snapshot, agent, id)?.0.to_owned()
    } else if waiting(&draft.snapshot, agent, &Form::Reminder).len() < MOST_REMINDERS {
        format!("{FOLDER}/reminders/{agent}/{id}.json")
    } else {
        return Err(Refusal::new(format!(
            "you have {MOST_REMINDERS} reminders, which is the limit"
        )));
    };
    let cause = cause(&draft.snapshot, task)?;
    if cause.hops > waking::MOST_HOPS {
        let why = "too many reminders and messages in a row have led to this task; only a person or a schedule can go on from here";
        return Err(Refusal::new(why.to_owned()));
    }
    let mut signal = Signal::message(Form::Reminder, agent, said, NORMAL).map_err(Refusal::new)?;
    (signal.at, signal.cause) = (Some(at), Some(cause));
    super::write(draft, &file, signal.to_document().to_bytes())?;
    draft.record(
        CommitAction::Deferred,
        None,
        agent,
        Some(&format!("a reminder until {at}: {}", signal.text)),
    );
    Ok(())
}

pub(super) fn unremind(draft: &mut Draft<'_>, agent: &str, id: &str) -> Result<(), Refusal> {
    let file = reminder(&draft.snapshot, agent, id)?.0.to_owned();
    draft.write(&file, None);
    draft.record(
        CommitAction::Withdrew,
        None,
        agent,
        Some(&format!("reminder ({id})")),
    );
    Ok(())
}

pub(crate) fn reminder<'a>(
    snapshot: &'a Snapshot,
    agent: &str,
    id: &str,
) -> Result<(&'a str, &'a Signal), Refusal> {
    let mut all = waiting(snapshot, agent, &Form::Reminder).into_iter();
    let found = all.find(|(file, _)| path::stem(file) == id.trim());
    found.ok_or_else(|| Refusal::new(format!("you have no reminder \"{}\"", text::head(id, 80))))
}

fn cause(snapshot: &Snapshot, task: &Task) -> Result<Cause, Refusal> {
    // Work started by a daily summary would count as another day's work, and need a summary of its own.
    if task.is(Builtin::Summary) {
        return Err(Refusal::new("a summary starts nothing".to_owned()));
    }
    let lineage = delegate::lineage(snapshot, task);
    Ok(Cause {
        task: task.id.clone(),
        hops: waking::hops(snapshot, task) + 1,
        shares_budget: lineage.iter().any(|task| !task.budget.is_unlimited()),
        approval: task.approval.and_then(|_| task.field("approval")),
    })
}

/// A message's file is deleted in the commit that creates its task, so the message is delivered once. It
/// stays in its folder while the recipient is away, or is off duty and the message isn't critical.
pub(super) fn deliver_due(draft: &mut Draft<'_>) {
    let (before, now) = (draft.snapshot.clone(), draft.now);
    let mut due: Vec<(&str, &String, &Arc<Signal>)> = Vec::new();
    for (folder, letters) in &before.agenda.letters {
        let Some(agent) = reader(&before, folder) else {
            continue;
        };
        let least = match shifts::duty(&before, agent, now) {
            Duty::On => f64::MIN,
            Duty::Off(_) => CRITICAL,
            Duty::Away => continue,
        };
        let ripe = letters
            .iter()
            .filter(|(_, it)| it.at <= Some(now) && it.priority >= least);
        due.extend(
            ripe.take(AT_ONCE)
                .map(|(file, signal)| (agent, file, signal)),
        );
    }
    if due.is_empty() {
        return;
    }
    draft.each(&due, |draft, (agent, file, signal)| {
        let mut ruling = waking::judge(&draft.snapshot, agent, signal, None, now);
        let note = match ruling.wakes {
            true => format!("{} ({file})", signal.heading()),
            false => format!(
                "{} ({file}), without waking it: {}",
                signal.heading(),
                ruling.why
            ),
        };
        draft.write(file, None);
        draft.record(CommitAction::Received, None, agent, Some(&note));
        waking::carry_out(draft, signal, &mut ruling)
    });
}

/// Like [`addressee`], without the cost of computing a hint for an unknown name.
pub(super) fn reader<'a>(snapshot: &'a Snapshot, folder: &str) -> Option<&'a str> {
    let registered = || Some(snapshot.registry().get(folder)?.id.as_str());
    snapshot.team.name(folder).or_else(registered)
}

/// The next time at which a timed message or reminder is due. `shifts::next` covers messages that
/// wait for a shift to start.
pub(super) fn next(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let letters = snapshot
        .agenda
        .letters
        .values()
        .flat_map(|all| all.values());
    letters
        .filter_map(|signal| signal.at)
        .filter(|at| *at > now)
        .min()
}
