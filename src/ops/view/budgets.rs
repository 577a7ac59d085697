//! Where today's budgets stand.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use crate::format::budget::Cap;
use crate::format::registry::same_agent;
use crate::format::text;
use crate::format::usage::{Tokens, Usage};
use crate::rules::policy::budget;
use crate::rules::snapshot::Snapshot;

/// One of today's budgets. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Budget {
    day: Date,
    /// The agent whose budget this is, or null for the whole queue's budget.
    agent: Option<String>,
    limit: Cap,
    spent: Cap,
    /// The part of `spent` that had no report or no price, and so is a high estimate.
    assumed: Cap,
    /// What running attempts may still use.
    held: Cap,
    left: Cap,
}

/// The day that the budgets are now counting, in the queue's time zone.
pub(crate) fn day(snapshot: &Snapshot, now: Timestamp) -> Date {
    budget::today(snapshot, now)
}

/// Today's budgets of the queue and of each registered agent, where a limit is set.
pub(crate) fn today(snapshot: &Snapshot, now: Timestamp) -> Vec<Budget> {
    let (day, days) = (budget::today(snapshot, now), &snapshot.settings().days);
    let Ok(ledger) = snapshot.ledger(day) else {
        return Vec::new();
    };
    let agents = snapshot
        .registry()
        .agents
        .iter()
        .map(|agent| (Some(agent.id.as_str()), days.of_agent(&agent.id)));
    let limits = [(None, days.queue)]
        .into_iter()
        .chain(agents)
        .filter(|(_, limit)| !limit.is_unlimited());
    let standing = |(agent, limit): (Option<&str>, Cap)| {
        let running = ledger
            .charges()
            .filter(|charge| charge.is_of(agent) && budget::is_running(snapshot, charge));
        let held: Usage = running
            .map(|charge| charge.cap.less(&charge.usage).as_estimate())
            .sum();
        let counted = ledger.counted(agent);
        let rows = ledger
            .spent
            .iter()
            .filter(|row| agent.is_none_or(|agent| same_agent(agent, &row.agent)));
        let charges = ledger.charges().filter(|charge| charge.is_of(agent));
        let reported: Usage = rows
            .map(|row| row.usage)
            .chain(charges.map(|charge| charge.usage))
            .sum();
        let known = Tokens {
            input: reported.input_tokens,
            output: reported.output_tokens,
            ..Tokens::default()
        };
        let known = known.costing(Some(reported.usd));
        let in_units = |usage: &Usage| Cap {
            tokens: limit.tokens.map(|_| usage.tokens()),
            usd: limit.usd.map(|_| usage.money()),
        };
        Budget {
            day,
            agent: agent.map(str::to_owned),
            limit,
            spent: in_units(&counted).less(&held),
            assumed: in_units(&counted).less(&held).less(&known),
            held: in_units(&held),
            left: limit.less(&counted),
        }
    };
    limits.map(standing).collect()
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            limit,
            spent,
            assumed,
            held,
            left,
            ..
        } = self;
        let whose = self
            .agent
            .as_deref()
            .map_or("The queue".to_owned(), text::one_line);
        write!(f, "{whose}'s budget today: {spent} spent of {limit}")?;
        if held.as_estimate() != Usage::default() {
            write!(f, ", {held} held by running tasks")?;
        }
        write!(f, ", {left} left")?;
        if assumed.as_estimate() != Usage::default() {
            write!(
                f,
                "; {assumed} of the spending is assumed, for want of a report or a price"
            )?;
        }
        Ok(())
    }
}
