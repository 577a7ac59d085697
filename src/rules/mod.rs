//! Every decision about the queue, as pure functions: no I/O, no clock, no randomness of their own.

mod draft;
pub(crate) mod features;
pub(crate) mod graph;
pub(crate) mod lifecycle;
pub(crate) mod policy;
pub(crate) mod report;
pub(crate) mod snapshot;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::commit::{CommitAction, Transition};
use crate::format::document::Document;
use crate::format::finished::Finished;
use crate::format::ids::Random;
use crate::format::settings;
use crate::format::task::Task;
use crate::format::task_file::TaskFile;
use crate::format::tree::Writes;
use draft::Draft;
use features::{agenda, containers, each, flows, import, memory, roles};
use lifecycle::{
    add, archive, claim, finish, leases, plain_git, presence, progress, remove, restore, steer,
    suspension,
};
use policy::budget::charges;
use policy::{configure, review, skipping, upgrade};
use snapshot::Snapshot;

/// Something to do to the queue. It is decided afresh on every tip until one commit lands.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// Creates the missing control files, and the game's missing agents and tasks.
    Init {
        game: TaskFile,
        by: String,
    },
    /// Creates the missing roles of a ready-made team.
    AddRoles {
        template: roles::Template,
        by: String,
    },
    Add {
        tasks: Vec<Document>,
        by: String,
    },
    /// Adds the missing rows of a batch.
    Rows {
        rows: each::Rows,
        by: String,
    },
    /// Adds the new items of backlogs, and follows the changes to the others.
    Import {
        import: Arc<import::Import>,
        by: String,
    },
    Steer {
        action: steer::Action,
        selection: steer::Selection,
        by: String,
    },
    /// Deletes the chosen tasks.
    Remove {
        selection: steer::Selection,
        by: String,
    },
    /// Deletes the checkpoints that no attempt will go on from.
    Clean {
        by: String,
    },
    /// Changes `gitcrew.json`.
    Configure {
        change: configure::Change,
        by: String,
    },
    /// Moves the next batch of the chosen tasks to `done/`.
    Archive {
        selection: steer::Selection,
        by: String,
    },
    /// Moves the ids that [`archive::overflow`] named. Never worth a commit of its own.
    Overflow {
        ids: Vec<String>,
        by: String,
    },
    Register {
        agent: String,
        capabilities: Vec<String>,
    },
    Flow {
        request: flows::Request,
        by: String,
    },
    Memory {
        request: memory::Request,
        by: String,
    },
    Agenda {
        request: agenda::Request,
        by: String,
    },
    /// Resumes suspended tasks whose subtasks have ended, handles the schedules and signals that are
    /// due, and brings reviews, conditions, runs and the format version in line with edits by hand.
    Advance {
        by: String,
    },
    /// Marks as stale what was made from an answer that plain git has changed, and does nothing else.
    CatchUp,
    Claim(claim::Request),
    /// Claims for several agents at once.
    Share(roles::sharing::Shared),
    /// Raises the charge of a running attempt that has used all it holds.
    Fund(charges::Funding),
    Finish(Arc<Finished>),
    TakeOver(leases::TakeOver),
    /// Changes nothing, but makes a commit, which renews the claims of whoever writes it.
    Renew {
        agent: String,
    },
    /// Raises the leases of an instance's claims as the fleet grows. Never worth a commit of its own.
    Lengthen(leases::Lengthen),
    /// Saves what a running attempt has done so far. Never worth a commit of its own.
    Progress(progress::Progress),
    /// Refreshes an agent's entry in the registry. Never worth a commit of its own.
    Presence(presence::Presence),
    /// Corrects the registry, if it still lists a stopped worker's agents as busy or paused.
    Leave {
        agents: Vec<String>,
        /// Why it leaves tasks undone, if it does.
        gave_up: Option<String>,
    },
}

impl Operation {
    /// Whether it writes what a person or a program asks of tasks. Refusing it loses no paid work.
    fn writes_for_a_person(&self) -> bool {
        matches!(
            self,
            Self::Init { .. }
                | Self::Add { .. }
                | Self::Rows { .. }
                | Self::Import { .. }
                | Self::Steer { .. }
                | Self::Flow { .. }
        )
    }

    /// Whether what was changed with plain git is followed first. A worker does that once, as it advances.
    fn catches_up(&self) -> bool {
        self.writes_for_a_person()
            || matches!(
                self,
                Self::Advance { .. } | Self::CatchUp | Self::Archive { .. } | Self::Remove { .. }
            )
    }
}

/// What an operation changes, if it lands.
pub(crate) struct Decision {
    pub(crate) snapshot: Snapshot,
    pub(crate) writes: Writes,
    pub(crate) transitions: Vec<Transition>,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// The tasks that the operation wrote, as it left them.
    pub(crate) tasks: Vec<Arc<Task>>,
    /// Why a result was turned into a failure.
    pub(crate) rejected: Option<String>,
    /// What became of each event that was emitted.
    pub(crate) events: Vec<agenda::events::Fate>,
    /// The other files that changed: the messages that were sent, the settings, or checkpoints of no task.
    pub(crate) files: Vec<String>,
    /// What became of each backlog that was imported.
    pub(crate) imported: Vec<import::Imported>,
}

/// Why an operation can't be done on this tip, with a message for whoever requested it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) message: String,
    pub(crate) cause: Cause,
}

/// The kinds of refusal that a front end tells apart, for example by HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The request is wrong whatever the queue holds.
    BadRequest,
    NotFound,
    IdTaken,
    /// The task has changed since the version that the request names.
    Outdated,
    /// The task can't be claimed now, and may be later as it is.
    NotReady,
    /// Any other rule of the queue.
    Rule,
}

impl Refusal {
    pub(crate) fn new(message: String) -> Self {
        Self {
            message,
            cause: Cause::Rule,
        }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }
}

pub(crate) fn decide(
    snapshot: &Snapshot,
    operation: &Operation,
    now: Timestamp,
    random: &mut Random,
) -> Result<Decision, Refusal> {
    if let Some(version) = snapshot.settings().too_new {
        return Err(Refusal::new(settings::too_new(version)));
    }
    if let Operation::Steer { selection, .. } | Operation::Remove { selection, .. } = operation {
        selection.refuse_unseen(snapshot)?;
    }
    let mut draft = Draft::new(snapshot, now, random);
    if operation.catches_up() {
        catch_up(&mut draft, snapshot);
    }
    let snapshot = &draft.snapshot.clone();
    match operation {
        Operation::Init { game, by } => add::init(&mut draft, game, by)?,
        Operation::AddRoles { template, by } => roles::add(&mut draft, template, by)?,
        Operation::Add { tasks, by } => add::add(&mut draft, tasks, by)?,
        Operation::Rows { rows, by } => each::add_rows(&mut draft, rows, by)?,
        Operation::Import { import, by } => import::import(&mut draft, import, by)?,
        Operation::Steer {
            action,
            selection,
            by,
        } => steer::steer(&mut draft, action, selection, by)?,
        Operation::Archive { selection, by } => {
            let ids = archive::chosen(&draft, selection)?;
            archive::archive(&mut draft, &ids, by);
        }
        Operation::Overflow { ids, by } => archive::archive(&mut draft, ids, by),
        Operation::Lengthen(lengthen) => leases::lengthen(&mut draft, lengthen),
        Operation::Register {
            agent,
            capabilities,
        } => presence::register(&mut draft, agent, capabilities),
        Operation::Flow { request, by } => flows::decide(&mut draft, request, by)?,
        Operation::Memory { request, by } => memory::decide(&mut draft, request, by)?,
        Operation::Advance { by } => {
            review::settle(&mut draft, by);
            skipping::sweep(&mut draft, by);
            skipping::follow(&mut draft, by);
            suspension::wake(&mut draft, by);
            flows::settle(&mut draft, by);
            agenda::advance(&mut draft, by);
            upgrade::raise(&mut draft, by);
        }
        Operation::CatchUp => {}
        Operation::Agenda { request, by } => agenda::decide(&mut draft, request, by)?,
        Operation::Claim(request) => claim::claim(&mut draft, request)?,
        Operation::Share(shared) => roles::sharing::claim(&mut draft, shared)?,
        Operation::Fund(funding) => charges::fund(&mut draft, funding),
        Operation::Leave { agents, gave_up } => {
            presence::leave(&mut draft, agents, gave_up.as_deref())
        }
        Operation::Remove { selection, by } => remove::remove(&mut draft, selection, by)?,
        Operation::Clean { by } => progress::clean(&mut draft, by)?,
        Operation::Configure { change, by } => configure::configure(&mut draft, change, by)?,
        Operation::Finish(finished) => finish::finish(&mut draft, finished)?,
        Operation::TakeOver(takeover) => leases::take_over(&mut draft, takeover)?,
        Operation::Renew { agent } => draft.record(CommitAction::Renewed, None, agent, None),
        Operation::Progress(progress) => progress::progress(&mut draft, progress)?,
        Operation::Presence(presence) => presence::refresh(&mut draft, presence),
    }
    follow_through(&mut draft, operation, snapshot)?;
    Ok(draft.into_decision())
}

/// The queue as it will stand once a worker or a command has followed what was changed with plain git.
pub(crate) fn caught_up(snapshot: &Snapshot, now: Timestamp) -> Snapshot {
    let mut random = Random::seeded(0);
    let mut draft = Draft::new(snapshot, now, &mut random);
    catch_up(&mut draft, snapshot);
    draft.snapshot
}

/// A refusal here is no reason to refuse the operation, and its caller isn't told of these tasks.
fn catch_up(draft: &mut Draft<'_>, before: &Snapshot) {
    if before
        .changed_by_hand()
        .chain(before.summaries())
        .next()
        .is_some()
    {
        let _ = draft.all_or_nothing(|draft| {
            plain_git::catch_up(draft)?;
            spread(draft, before, true);
            Ok(())
        });
        draft.outcome.tasks.clear();
    }
}

/// Does what the operation's changes lead to. `before` is the queue without them.
fn follow_through(
    draft: &mut Draft<'_>,
    operation: &Operation,
    before: &Snapshot,
) -> Result<(), Refusal> {
    let own = draft.outcome.tasks.len();
    if own == 0 {
        return Ok(());
    }
    if operation.writes_for_a_person() {
        plain_git::outdate_summaries(draft)?;
    }
    let is_steered = matches!(operation, Operation::Steer { .. } | Operation::Flow { .. });
    spread(draft, before, is_steered);
    if operation.writes_for_a_person() {
        upgrade::refuse_unraised(draft, before)?;
    }
    // Callers are told of the tasks that they changed themselves, as those now stand.
    let later = draft.outcome.tasks.split_off(own);
    let later = HashMap::<_, _>::from_iter(later.iter().map(|task| (&task.file, task)));
    for task in &mut draft.outcome.tasks {
        if let Some(latest) = later.get(&task.file) {
            *task = Arc::clone(latest);
        }
    }
    Ok(())
}

/// Brings reviews, conditions, runs and the format version in line with the tasks that `draft` wrote.
fn spread(draft: &mut Draft<'_>, before: &Snapshot, is_steered: bool) {
    if draft.outcome.tasks.is_empty() {
        return;
    }
    let by = draft.author().to_owned();
    review::settle(draft, &by);
    if is_steered {
        skipping::reconsider(draft, before, &by);
        skipping::sweep(draft, &by);
    }
    containers::reopen(draft, &by);
    skipping::rearm(draft, before, &by);
    skipping::follow(draft, &by);
    while restore::follow(draft, &by) {
        skipping::follow(draft, &by);
    }
    flows::follow(draft);
    upgrade::raise(draft, &by);
}
