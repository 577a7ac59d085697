//! What was spent, summed from the ledgers or, for a task or a group, from the tasks.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Value, json};

use super::budgets::{self, Budget};
use crate::format::each::Origin;
use crate::format::fields;
use crate::format::ledger::{self, Charge};
use crate::format::record::{self, AttemptRecord};
use crate::format::registry::same_agent;
use crate::format::task::Task;
use crate::format::usage::{Money, Usage};
use crate::ops::Selection;
use crate::rules::policy::budget;
use crate::rules::snapshot::Snapshot;

pub(crate) struct Report {
    pub(crate) sums: BTreeMap<Key, Sum>,
    pub(crate) total: Sum,
    pub(crate) budgets: Vec<Budget>,
}

/// How the report's rows are grouped and filtered.
#[derive(Default)]
pub(crate) struct Cut {
    pub(crate) by_day: bool,
    pub(crate) by_agent: bool,
    pub(crate) by_model: bool,
    pub(crate) by_task: bool,
    pub(crate) by_group: bool,
    pub(crate) group: Option<String>,
    pub(crate) since: Option<Date>,
    pub(crate) agent: Option<String>,
}

/// The key of one row. A field that the report isn't grouped by is null.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Key {
    pub(crate) day: Option<Date>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<String>,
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
    /// The error names a ledger that can't be read, or a group that doesn't exist.
    pub(crate) fn of(snapshot: &Snapshot, cut: &Cut, now: Timestamp) -> Result<Self, String> {
        let entries = match cut.by_task || cut.by_group || cut.group.is_some() {
            true => of_tasks(snapshot, cut, now)?,
            false => of_ledgers(snapshot, cut)?,
        };
        let mut sums = BTreeMap::<Key, Sum>::new();
        for (key, sum) in entries {
            if let Some(key) = cut.row_of(key) {
                sums.entry(key).or_default().add(&sum);
            }
        }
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

impl Cut {
    /// The row that spending with this full key is listed in, unless it is filtered out.
    fn row_of(&self, key: Key) -> Option<Key> {
        let is_agent = |wanted: &str| {
            key.agent
                .as_deref()
                .is_some_and(|it| same_agent(wanted.trim(), it))
        };
        (key.day >= self.since && self.agent.as_deref().is_none_or(is_agent)).then(|| Key {
            day: key.day.filter(|_| self.by_day),
            agent: key.agent.filter(|_| self.by_agent),
            model: key.model.filter(|_| self.by_model),
            group: key.group.filter(|_| self.by_group),
            task: key.task.filter(|_| self.by_task),
        })
    }
}

fn of_ledgers(snapshot: &Snapshot, cut: &Cut) -> Result<Vec<(Key, Sum)>, String> {
    let mut entries = Vec::new();
    for (day, ledger) in snapshot
        .ledgers()
        .filter(|(day, _)| Some(*day) >= cut.since)
    {
        let ledger = ledger.map_err(|flaw| {
            format!(
                "{}, {flaw}; fix it, or leave it out with --since",
                ledger::file(day)
            )
        })?;
        entries.extend(ledger.spent.iter().map(|row| {
            (
                Key::of(Some(day), Some(&row.agent), row.model.as_ref()),
                Sum::of(row.attempts, row.usage),
            )
        }));
        entries.extend(ledger.charges().map(|charge| open(snapshot, day, charge)));
    }
    Ok(entries)
}

/// A task knows only what it has spent since it was last `reset`.
fn of_tasks(snapshot: &Snapshot, cut: &Cut, now: Timestamp) -> Result<Vec<(Key, Sum)>, String> {
    let selection = Selection {
        group: cut.group.clone(),
        ..Selection::default()
    };
    let mut tasks = (selection.resolve(snapshot, now)).map_err(|why| why.message)?;
    // What a dropped row cost was still spent on its group.
    let group_of = |task: &Task| (task.group.clone()).or_else(|| Origin::of(task)?.dropped_from);
    tasks.extend(cut.group.iter().flat_map(|it| snapshot.dropped_from(it)));
    let mut charges = HashMap::<&str, Vec<_>>::new();
    for (day, charge) in snapshot.charges() {
        let id = charge.tasks.first().map_or("", String::as_str);
        charges
            .entry(id)
            .or_default()
            .push(open(snapshot, day, charge));
    }
    let mut entries = Vec::new();
    for task in tasks {
        let group = group_of(&task);
        let unsettled = charges.remove(task.id.as_str()).into_iter().flatten();
        entries.extend(
            settled(snapshot, &task)
                .into_iter()
                .chain(unsettled)
                .map(|(key, sum)| {
                    let (group, task) = (group.clone(), Some(task.id.clone()));
                    (Key { group, task, ..key }, sum)
                }),
        );
    }
    Ok(entries)
}

/// What each of the task's attempts reported. An attempt that was given back leaves no record, so
/// what it used is listed with the last attempt that did.
fn settled(snapshot: &Snapshot, task: &Task) -> Vec<(Key, Sum)> {
    let day = |time: Option<Timestamp>| time.map(|time| budget::today(snapshot, time));
    let key = |attempt: &AttemptRecord| {
        let model = attempt.spent.as_ref().and_then(|it| it.model.as_ref());
        Key::of(
            day(record::time(attempt.started_at.as_deref())),
            attempt.agent.as_ref(),
            model,
        )
    };
    let recorded = task
        .attempts
        .iter()
        .filter_map(|it| Some((key(it), Sum::of(1, it.spent.as_ref()?.usage))));
    let mut entries = Vec::from_iter(recorded);
    let own = task
        .document
        .get("usage")
        .and_then(fields::object)
        .unwrap_or_default();
    let rest = Usage::of(&own).less(&entries.iter().map(|(_, sum)| sum.usage).sum());
    if rest != Usage::default() {
        let latest = task.attempts.last().map(key);
        let latest = latest.unwrap_or_else(|| Key::of(day(task.updated_at()), None, None));
        entries.push((latest, Sum::of(entries.is_empty().into(), rest)));
    }
    entries
}

fn open(snapshot: &Snapshot, day: Date, charge: &Charge) -> (Key, Sum) {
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
    (
        Key::of(Some(day), Some(&charge.agent), charge.model.as_ref()),
        sum,
    )
}

impl Key {
    fn of(day: Option<Date>, agent: Option<&String>, model: Option<&String>) -> Self {
        Self {
            day,
            agent: agent.cloned(),
            model: model.cloned(),
            ..Self::default()
        }
    }
}

impl Sum {
    fn of(attempts: u64, usage: Usage) -> Self {
        Self {
            attempts,
            usage,
            ..Self::default()
        }
    }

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
