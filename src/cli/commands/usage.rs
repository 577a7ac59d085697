//! `gitcrew usage`

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use jiff::civil::Date;
use serde::Serialize;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::cli::spending;
use crate::model::ledger;
use crate::model::registry::same_agent;
use crate::model::usage::{Money, Usage};
use crate::rules::budget;
use crate::rules::snapshot::Snapshot;

#[derive(clap::Args)]
#[command(after_help = "\
Running attempts count with what they had used at their worker's last push. An attempt that was cut
off and never reported counts with all that it was charged, as an estimate.

Examples:
  gitcrew usage
  gitcrew usage --by model --since 2027-01-01
  gitcrew usage --agent kimi --by day --json")]
pub(in crate::cli) struct Args {
    /// What each row is for
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "day,agent,model",
        ignore_case = true
    )]
    by: Vec<By>,
    /// Only this day and later ones, as in 2027-01-02
    #[arg(long, value_name = "DAY")]
    since: Option<Date>,
    /// Only this agent
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum By {
    Day,
    Agent,
    Model,
}

/// What isn't grouped by is null.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Key {
    day: Option<Date>,
    agent: Option<String>,
    model: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    attempts: u64,
    running: u64,
    unreported: u64,
    usage: Usage,
}

/// These fields are promised.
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

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    let sums = gather(&snapshot, &args)?;
    let mut total = Sum::default();
    sums.values().for_each(|sum| total.add(sum));
    let budgets = spending::budgets(&snapshot, queue.clock().calendar());
    if context.json {
        let rows: Vec<_> = sums.into_iter().map(|(key, sum)| sum.row(key)).collect();
        output::json(
            &json!({"rows": rows, "total": total.row(Key::default()), "budgets": budgets}),
        );
        return Ok(());
    }
    if sums.is_empty() {
        output::print("No usage is on record.");
    } else {
        print(&sums, &total);
    }
    for budget in budgets {
        output::print(&budget.to_string());
    }
    Ok(())
}

fn gather(snapshot: &Snapshot, args: &Args) -> Result<BTreeMap<Key, Sum>> {
    let mut sums = BTreeMap::<Key, Sum>::new();
    for (day, ledger) in snapshot
        .ledgers()
        .filter(|(day, _)| Some(*day) >= args.since)
    {
        let ledger = match ledger {
            Ok(ledger) => ledger,
            Err(flaw) => bail!(
                "{}, {flaw}; fix it, or leave it out with --since",
                ledger::file(day)
            ),
        };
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
            if args
                .agent
                .as_deref()
                .is_none_or(|wanted| same_agent(wanted.trim(), agent))
            {
                let key = Key {
                    day: args.by.contains(&By::Day).then_some(day),
                    agent: args.by.contains(&By::Agent).then(|| agent.clone()),
                    model: model.clone().filter(|_| args.by.contains(&By::Model)),
                };
                sums.entry(key).or_default().add(&sum);
            }
        }
    }
    Ok(sums)
}

fn print(sums: &BTreeMap<Key, Sum>, total: &Sum) {
    let mut table = Table::new(&[
        "day", "agent", "model", "attempts", "in", "out", "cost", "also",
    ]);
    for (key, sum) in sums {
        let day = key.day.map(|day| day.to_string());
        let names = [day, key.agent.clone(), key.model.clone()].map(Option::unwrap_or_default);
        let (usage, also) = (&sum.usage, sum.caveats().join("; "));
        let figures = [sum.attempts, usage.input_tokens, usage.output_tokens]
            .map(|figure| figure.to_string());
        let cost = spending::cost(usage).unwrap_or_else(|| "unknown".to_owned());
        table.row(names.into_iter().chain(figures).chain([cost, also]));
    }
    table.print();
    output::print(&format!("\nIn all: {}", spending::describe(&total.usage)));
    if total.unreported > 0 {
        output::print(&format!(
            "{} never reported, and may have used more than is known; the provider's bill has the figure",
            crate::model::text::count(total.unreported as usize, "attempt")
        ));
    }
}

impl Sum {
    fn add(&mut self, more: &Self) {
        self.attempts = self.attempts.saturating_add(more.attempts);
        self.running += more.running;
        self.unreported += more.unreported;
        self.usage.add(more.usage);
    }

    fn caveats(&self) -> Vec<String> {
        let counts = [
            (self.running, "running"),
            (self.unreported, "never reported"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        counts
            .map(|(count, what)| format!("{count} {what}"))
            .chain(spending::estimate(&self.usage))
            .collect()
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
