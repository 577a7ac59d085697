//! Budgets: what a claim is charged, and why one can't be afforded.

pub(in crate::rules) mod charges;

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;

use crate::format::budget::Cap;
use crate::format::ids::Instance;
use crate::format::ledger::{self, Charge, Ledger};
use crate::format::registry::same_agent;
use crate::format::task::Task;
use crate::format::usage::Usage;
use crate::rules::features::delegate;
use crate::rules::snapshot::Snapshot;

/// With a daily budget of $20 and no other cap, one task may spend $20 divided by this number.
const TASKS_A_DAY: u64 = 10;
/// A resumable subtask is charged at most an ancestor's cap divided by this number at a time, so
/// that other subtasks can run beside it.
const SUBTASKS_AT_ONCE: u64 = 4;
/// An attempt whose usage is unknown counts against the day with its whole charge. Against its task, the
/// unreported part of the charge is divided by this number, or else a single crash would end the task.
const UNKNOWN_SHARES: u64 = 2;

/// Appended to the message that a task's budget is spent.
pub(crate) const ADVICE: &str = "; set a higher `budget`";

/// Whether an executor spends money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Metering {
    /// A command or a person. Only a task that has a budget of its own is charged.
    #[default]
    Free,
    /// A program's own executor, which is charged wherever a budget applies.
    Budgeted,
    /// A model or a coding agent. It is charged even with no budget, so that the ledger shows an
    /// attempt that never reports.
    Paid,
    /// Paid, and able to resume after its charge runs out: a model with tools.
    Resumable,
}

/// Why a task can't be paid for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shortfall {
    /// Lasts until a person acts, usually by raising a budget.
    Spent(String),
    /// Running attempts hold what is left, and will give back what they don't use.
    Reserved(String),
    /// A daily budget is spent. Lasts until the day ends.
    DayOver(String),
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Spent(why) | Self::Reserved(why) | Self::DayOver(why)) = self;
        f.write_str(why)
    }
}

pub(crate) fn today(snapshot: &Snapshot, now: Timestamp) -> Date {
    snapshot.settings().days.offset.to_datetime(now).date()
}

/// What `agent`'s claim on `task` is charged. `None` leaves the ledger alone.
pub(crate) fn charge(
    snapshot: &Snapshot,
    task: &Task,
    agent: &str,
    metering: Metering,
    now: Timestamp,
) -> Result<Option<Cap>, Shortfall> {
    let mut cap = task_allows(snapshot, task, agent, metering)?;
    let day = today(snapshot, now);
    let ledger = snapshot.ledger(day);
    if cap.is_unlimited() {
        return Ok(
            (matches!(metering, Metering::Paid | Metering::Resumable) && ledger.is_ok())
                .then_some(cap),
        );
    }
    let ledger = ledger.map_err(|flaw| {
        let file = ledger::file(day);
        Shortfall::Spent(format!(
            "no budget can be kept while {file} can't be read: {flaw}"
        ))
    })?;
    for (spender, budget) in day_budgets(snapshot, agent) {
        let left = budget.less(&ledger.counted(spender));
        if cap.min(left) == cap {
            continue;
        }
        let whose = spender.map_or("the queue's".to_owned(), |agent| format!("{agent}'s"));
        if ledger
            .charges()
            .any(|charge| charge.is_of(spender) && is_running(snapshot, charge))
        {
            return Err(Shortfall::Reserved(format!(
                "running tasks hold too much of {whose} budget for the day ({budget}); they give back what they don't use"
            )));
        }
        if left.is_spent() {
            return Err(Shortfall::DayOver(format!(
                "{whose} budget for the day ({budget}) is spent, so paid work waits for midnight, or for more in gitcrew.json's `budgets`"
            )));
        }
        cap = cap.min(left);
    }
    Ok(Some(cap))
}

/// Whether the open charges of `instance` are under a tenth of each daily budget, so that it may claim ahead.
/// A crash forfeits all those charges, and until then other workers can't use that budget.
pub(in crate::rules) fn is_modest(
    snapshot: &Snapshot,
    instance: &Instance,
    agent: &str,
    now: Timestamp,
) -> bool {
    day_budgets(snapshot, agent).all(|(_, budget)| {
        let ledger = snapshot.ledger(today(snapshot, now)).unwrap_or_default();
        let own = ledger
            .charges()
            .filter(|charge| charge.instance == *instance);
        let held: Usage = own.map(|charge| charge.counted(1)).sum();
        held == Usage::default() || !budget.share(TASKS_A_DAY).less(&held).is_spent()
    })
}

/// Whether `task` is likely to cost money: a task in its lineage has a budget, or one of `agents`
/// appears in a ledger. If `agents` is empty, any agent in a ledger counts.
pub(in crate::rules) fn seems_paid(snapshot: &Snapshot, task: &Task, agents: &[&str]) -> bool {
    let has_paid = |ledger: &Ledger| {
        let spenders = ledger.spent.iter().map(|row| &row.agent);
        let mut spenders = spenders.chain(ledger.charges().map(|charge| &charge.agent));
        spenders.any(|spender| {
            agents.is_empty() || agents.iter().any(|agent| same_agent(agent, spender))
        })
    };
    delegate::lineage(snapshot, task)
        .iter()
        .any(|task| !task.budget.is_unlimited())
        || snapshot
            .ledgers()
            .rev()
            .any(|(_, ledger)| ledger.is_ok_and(has_paid))
}

/// What the budgets of `task` and its ancestors leave for one attempt.
pub(in crate::rules) fn task_allows(
    snapshot: &Snapshot,
    task: &Task,
    agent: &str,
    metering: Metering,
) -> Result<Cap, Shortfall> {
    let lineage = delegate::lineage(snapshot, task);
    let mut allowed = Cap::default();
    if metering == Metering::Free && lineage.iter().all(|task| task.budget.is_unlimited()) {
        return Ok(allowed);
    }
    for (index, owner) in lineage.iter().enumerate() {
        let is_root = index + 1 == lineage.len();
        let cap = if is_root {
            owner.budget.or(usual_cap(snapshot, agent))
        } else {
            owner.budget
        };
        if cap.is_unlimited() {
            continue;
        }
        let whose = || match index {
            0 => format!("its budget ({cap})"),
            _ => format!("the budget ({cap}) of its ancestor {}", owner.id),
        };
        let charges = snapshot.charges().map(|(_, charge)| charge);
        let (running, lost): (Vec<_>, Vec<_>) = charges
            .filter(|charge| charge.tasks.contains(&owner.id))
            .partition(|charge| is_running(snapshot, charge));
        let lost = lost.iter().map(|charge| charge.counted(UNKNOWN_SHARES));
        let left = cap.less(&lost.chain([owner.used()]).sum());
        if left.is_spent() {
            let source = if cap == owner.budget {
                ""
            } else if cap == owner.budget.or(snapshot.settings().budget) {
                ", the queue's default,"
            } else {
                ", by default a tenth of the day's,"
            };
            return Err(Shortfall::Spent(format!(
                "{}{source} is spent{ADVICE} with `gitcrew edit {}`",
                whose(),
                owner.id
            )));
        }
        let held: Usage = running.iter().map(|charge| charge.counted(1)).sum();
        let left = left.less(&held);
        if left.is_spent() {
            return Err(Shortfall::Reserved(format!(
                "running tasks hold the rest of {}",
                whose()
            )));
        }
        allowed = allowed.min(left);
        if index > 0 && metering == Metering::Resumable {
            allowed = allowed.min(cap.share(SUBTASKS_AT_ONCE));
        }
    }
    Ok(allowed)
}

/// The cap of a task that sets no `budget`: the queue's default, or else a tenth of the tightest
/// daily budget.
fn usual_cap(snapshot: &Snapshot, agent: &str) -> Cap {
    let days = day_budgets(snapshot, agent).map(|(_, budget)| budget);
    let day = days.fold(Cap::default(), Cap::min);
    // A daily budget of zero pauses paid work, and must not make each task's own budget look spent.
    let share = if day.is_spent() {
        day.at_least_one()
    } else {
        day.share(TASKS_A_DAY)
    };
    snapshot.settings().budget.or(share)
}

/// The daily budgets of the queue (`None`) and of `agent`, where they are set.
fn day_budgets<'a>(
    snapshot: &Snapshot,
    agent: &'a str,
) -> impl Iterator<Item = (Option<&'a str>, Cap)> + use<'a> {
    let days = &snapshot.settings().days;
    [(None, days.queue), (Some(agent), days.of_agent(agent))]
        .into_iter()
        .filter(|(_, budget)| !budget.is_unlimited())
}

/// Whether the charge's claim is still in force.
pub(crate) fn is_running(snapshot: &Snapshot, charge: &Charge) -> bool {
    snapshot
        .task(&charge.file)
        .is_some_and(|task| task.is_held_by(&charge.token))
}
