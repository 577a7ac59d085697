//! Where today's budgets stand.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use crate::format::budget::{Cap, DayBudget};
use crate::format::usage::{Tokens, Usage};
use crate::format::{ledger, path, text};
use crate::queue::Error;
use crate::rules::policy::budget;
use crate::rules::snapshot::Snapshot;

/// One of today's budgets. The serialized fields are a stable API.
#[derive(Serialize)]
pub(crate) struct Budget {
    day: Date,
    /// The agent whose budget this is, or null for the whole queue's budget.
    agent: Option<String>,
    limit: Cap,
    /// Whether the limit is the one that applies until somebody sets another.
    #[serde(rename = "default")]
    is_default: bool,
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

/// [`today`], or the error in the file that the budgets can't be read from.
pub(crate) fn checked(snapshot: &Snapshot, now: Timestamp) -> Result<Vec<Budget>, Error> {
    let day = day(snapshot, now);
    match (&snapshot.settings().hold, snapshot.ledger(day)) {
        (Some(flaw), _) => Err(Error::invalid(format!("{}, {flaw}", path::SETTINGS))),
        (_, Err(flaw)) => Err(Error::invalid(format!("{}, {flaw}", ledger::file(day)))),
        _ => Ok(today(snapshot, now)),
    }
}

/// Today's budgets of the queue and of each registered agent, where a limit is set.
pub(crate) fn today(snapshot: &Snapshot, now: Timestamp) -> Vec<Budget> {
    let (day, days) = (budget::today(snapshot, now), &snapshot.settings().days);
    let Ok(ledger) = snapshot.ledger(day) else {
        return Vec::new();
    };
    let agents = snapshot.registry().agents.iter();
    let unregistered = snapshot
        .team
        .names()
        .filter(|name| snapshot.registry().get(name).is_none());
    let agents = agents.map(|agent| agent.id.as_str()).chain(unregistered);
    let budgets = [None].into_iter().chain(agents.map(Some));
    let limits = budgets
        .map(|agent| days.of(agent))
        .filter(|it| !it.cap.is_unlimited());
    let standing = |budget: DayBudget<'_>| {
        let (agent, limit) = (budget.agent, budget.cap);
        let charges = || {
            ledger
                .charges()
                .filter(|it| budget.counts(&it.agent, it.billing))
        };
        let running = charges().filter(|charge| budget::is_running(snapshot, charge));
        let held: Usage = running.map(|charge| charge.unused().as_estimate()).sum();
        let counted = ledger.counted(&budget);
        let rows = ledger
            .spent
            .iter()
            .filter(|it| budget.counts(&it.agent, it.billing));
        let reported: Usage = rows
            .map(|row| row.usage)
            .chain(charges().map(|charge| charge.usage))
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
            is_default: budget.is_default,
            spent: in_units(&counted).less(&held),
            assumed: in_units(&counted).less(&held).less(&known),
            held: in_units(&held),
            left: limit.less(&counted),
        }
    };
    limits.map(standing).collect()
}

impl Budget {
    pub(crate) fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    pub(crate) fn parts(&self) -> [(&'static str, Cap); 4] {
        [
            ("limit", self.limit),
            ("spent", self.spent),
            ("held", self.held),
            ("left", self.left),
        ]
    }

    pub(crate) fn is_the_queues(&self) -> bool {
        self.agent.is_none()
    }

    /// Whether what is left of it is enough for `usage`.
    pub(crate) fn covers(&self, usage: &Usage) -> bool {
        self.left.usd.is_none_or(|left| usage.money() <= left)
            && self.left.tokens.is_none_or(|left| usage.tokens() <= left)
    }

    /// Whether `status` shows it. The default budget is no news in a queue that has spent nothing.
    pub(crate) fn matters(&self) -> bool {
        !self.is_default || self.left != self.limit
    }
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
        if self.is_default {
            write!(f, " (the default)")?;
        }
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
