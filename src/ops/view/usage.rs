//! What was spent, summed from the ledgers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Value, json};

use super::budgets::{self, Budget};
use crate::format::ledger;
use crate::format::registry::same_agent;
use crate::format::usage::{Money, Usage};
use crate::rules::policy::budget;
use crate::rules::snapshot::Snapshot;

pub(crate) struct Report {
    pub(crate) sums: BTreeMap<Key, Sum>,
    pub(crate) total: Sum,
    pub(crate) budgets: Vec<Budget>,
}

/// How the report's rows are grouped and filtered.
pub(crate) struct Cut {
    pub(crate) by_day: bool,
    pub(crate) by_agent: bool,
    pub(crate) by_model: bool,
    pub(crate) since: Option<Date>,
    pub(crate) agent: Option<String>,
}

/// The key of one row. A field that the report isn't grouped by is null.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Key {
    pub(crate) day: Option<Date>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    pub(crate) attempts: u64,
    pub(crate) running: u64,
    pub(crate) unreported: u64,
    pub(crate) usage: Usage,
}

/// One row of the JSON report. The fields are a stable API.
#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    key: Key,
    attempts: u64,
    running: u64,
    unreported: u64,
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    usd: Money,
    unmetered_calls: u64,
    estimated_tokens: u64,
    estimated_usd: Money,
    unpriced_tokens: u64,
}

impl Report {
    /// Sums the ledgers. The error names a ledger that can't be read.
    pub(crate) fn of(snapshot: &Snapshot, cut: &Cut, now: Timestamp) -> Result<Self, String> {
        let sums = gather(snapshot, cut)?;
        let mut total = Sum::default();
        sums.values().for_each(|sum| total.add(sum));
        Ok(Self {
            sums,
            total,
            budgets: budgets::today(snapshot, now),
        })
    }

    pub(crate) fn to_json(&self) -> Value {
        let rows = Vec::from_iter(self.sums.iter().map(|(key, sum)| sum.row(key.clone())));
        json!({"rows": rows, "total": self.total.row(Key::default()), "budgets": self.budgets})
    }
}

fn gather(snapshot: &Snapshot, cut: &Cut) -> Result<BTreeMap<Key, Sum>, String> {
    let mut sums = BTreeMap::<Key, Sum>::new();
    for (day, ledger) in snapshot
        .ledgers()
        .filter(|(day, _)| Some(*day) >= cut.since)
    {
        let ledger = ledger
            .as_ref()
            .map_err(|flaw| format!("{}, {flaw}", ledger::file(day)))?;
        let reported = ledger.spent.iter().map(|row| {
            let sum = Sum {
                attempts: row.attempts,
                usage: row.usage,
                ..Sum::default()
            };
            (&row.agent, &row.model, sum)
        });
        let open = ledger.charges().map(|charge| {
            let is_running = budget::is_running(snapshot, charge);
            let sum = Sum {
                attempts: 1,
                running: is_running.into(),
                unreported: (!is_running).into(),
                usage: if is_running {
                    charge.usage
                } else {
                    charge.counted(1)
                },
            };
            (&charge.agent, &charge.model, sum)
        });
        for (agent, model, sum) in reported.chain(open) {
            if cut
                .agent
                .as_deref()
                .is_none_or(|wanted| same_agent(wanted.trim(), agent))
            {
                let key = Key {
                    day: cut.by_day.then_some(day),
                    agent: cut.by_agent.then(|| agent.clone()),
                    model: model.clone().filter(|_| cut.by_model),
                };
                sums.entry(key).or_default().add(&sum);
            }
        }
    }
    Ok(sums)
}

impl Sum {
    fn add(&mut self, more: &Self) {
        self.attempts = self.attempts.saturating_add(more.attempts);
        self.running += more.running;
        self.unreported += more.unreported;
        self.usage.add(more.usage);
    }

    fn row(self, key: Key) -> Row {
        let usage = self.usage;
        Row {
            key,
            attempts: self.attempts,
            running: self.running,
            unreported: self.unreported,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cached_tokens: usage.cached_tokens,
            usd: usage.usd,
            unmetered_calls: usage.unmetered_calls,
            estimated_tokens: usage.estimated_tokens,
            estimated_usd: usage.estimated_usd,
            unpriced_tokens: usage.unpriced_tokens(),
        }
    }
}
