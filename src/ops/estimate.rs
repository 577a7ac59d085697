//! What tasks that have yet to run will cost.

use std::sync::Arc;

use serde::Serialize;

use super::rows::Plan;
use super::view::budgets;
use crate::executor::background::{self, Source};
use crate::executor::brief::Brief;
use crate::executor::single_shot;
use crate::format::each::source::SourceKind;
use crate::format::task::Task;
use crate::format::usage::{Billing, Money, Price, Tokens, Usage, rough_tokens};
use crate::format::{ledger, text};
use crate::llm;
use crate::queue::{Error, Queue};
use crate::rules::graph;
use crate::rules::snapshot::Snapshot;

/// The size of a reply until some rows have run.
const ASSUMED_REPLY_TOKENS: u64 = 300;
/// The rows of a later pass differ in the results that they are given, so this many prompts are built.
const SAMPLED_ROWS: usize = 50;
/// A tokenizer counts within these multiples of the rough count. Anything beyond is what the worker
/// adds to each row, such as a role or tools.
const TOKENIZERS: (f64, f64) = (0.6, 1.5);

/// How many tokens of input a token of output costs, at most providers.
const USUAL_OUTPUT_WEIGHT: u64 = 4;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Estimate {
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) usd: Money,
    /// The model that the price is for.
    pub(crate) model: Option<String>,
    /// Whether no price is known, so that `usd` is what a budget would assume.
    pub(crate) price_is_guessed: bool,
    /// How many rows have run and give the replies' size.
    pub(crate) measured_rows: usize,
    /// The day's budget, in words, if what is left of it won't cover these rows.
    pub(crate) over_budget: Option<String>,
}

impl Estimate {
    pub(crate) fn describe(&self) -> Option<String> {
        let Estimate {
            input_tokens: input @ 1..,
            output_tokens: output,
            usd,
            ..
        } = self
        else {
            return None;
        };
        let replies = match self.measured_rows {
            0 => "assumed".to_owned(),
            rows => format!("going by the {} that ran", text::count(rows, "row")),
        };
        let price = match (&self.model, self.price_is_guessed) {
            (Some(model), false) => format!("about {usd} on {model}"),
            (None, false) => format!("about {usd}"),
            (Some(model), true) => {
                format!("{usd} at a high guess, since {model} has no known price")
            }
            (None, true) => {
                format!("{usd} at a high guess; --price-for MODEL gives that model's price")
            }
        };
        Some(format!(
            "That is roughly {input} tokens of input and {output} of replies ({replies}): {price}."
        ))
    }
}

/// The rows that have run already.
#[derive(Default)]
struct Sample<'a> {
    used: Usage,
    /// How many rows are due for each of them.
    share: f64,
    model: Option<&'a str>,
}

/// By default the price is that of the model which ran the group's rows, or else the queue's last.
pub(crate) async fn of(
    queue: &Queue,
    plan: &Plan<'_>,
    model: Option<&str>,
) -> Result<Estimate, Error> {
    let to_run = plan.to_run();
    if to_run.is_empty() {
        return Ok(Estimate::default());
    }
    let snapshot = queue.snapshot();
    let (frame, calls) = frame(queue, &snapshot, plan, &to_run).await?;
    let rough = |index: usize| plan.rows[index].tokens * calls + frame;
    let ran =
        (0..plan.rows.len()).filter_map(|index| Some((index, plan.rows[index].ran.as_ref()?)));
    let ran = Vec::from_iter(ran.filter(|(_, ran)| ran.1.tokens() > 0 || ran.1.usd.0 > 0));
    let used: Usage = ran.iter().map(|(_, ran)| ran.1).sum();
    let share = to_run.len() as f64 / ran.len().max(1) as f64;

    let mut input = to_run.iter().map(|index| rough(*index)).sum::<u64>() as f64;
    let mut output = (to_run.len() as u64 * calls * ASSUMED_REPLY_TOKENS) as f64;
    let is_counted = used.input_tokens > 0;
    if is_counted {
        let expected = ran.iter().map(|(index, _)| rough(*index)).sum::<u64>() as f64;
        let ratio = used.input_tokens as f64 / expected;
        // Far fewer than were sent is no count at all, as from a command that guesses.
        if ratio >= TOKENIZERS.0 {
            let ratio = ratio.min(TOKENIZERS.1);
            input = input * ratio + (used.input_tokens as f64 - expected * ratio) * share;
        }
        output = used.output_tokens as f64 * share;
    }
    let tokens = Tokens {
        input: input as u64,
        output: output as u64,
        ..Tokens::default()
    };

    let sample = Sample {
        used,
        share,
        model: ran.last().and_then(|(_, ran)| ran.0.as_deref()),
    };
    Ok(Estimate {
        measured_rows: if is_counted { ran.len() } else { 0 },
        ..priced(queue, tokens, model, &sample)
    })
}

/// For tasks that are no batch's rows, as they are in `snapshot`. A result that is yet to come counts as a usual reply.
pub(crate) async fn of_tasks(
    queue: &Queue,
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
    model: Option<&str>,
) -> Result<Estimate, Error> {
    let tokens = tokens_of(queue, snapshot, tasks).await?;
    Ok(priced(queue, tokens, model, &Sample::default()))
}

/// For summaries whose groups are about to have `growth` times as many rows.
pub(crate) async fn of_grown(
    queue: &Queue,
    summaries: &[Arc<Task>],
    growth: f64,
    model: Option<&str>,
) -> Result<Estimate, Error> {
    let mut tokens = tokens_of(queue, &queue.snapshot(), summaries).await?;
    tokens.input = (tokens.input as f64 * growth) as u64;
    Ok(priced(queue, tokens, model, &Sample::default()))
}

/// For `count` more rows like those that `group` has.
pub(crate) async fn of_more(
    queue: &Queue,
    group: &str,
    count: usize,
    model: Option<&str>,
) -> Result<Estimate, Error> {
    let snapshot = queue.snapshot();
    let rows = Vec::from_iter(snapshot.members(group));
    let answered = rows.iter().filter(|row| row.has_answer());
    let ran = answered.filter_map(|row| row.attempts.last()?.spent.as_ref());
    let ran = Vec::from_iter(ran.filter(|spent| spent.usage.input_tokens > 0));
    let used: Usage = ran.iter().map(|spent| spent.usage).sum();
    let (input, output, of_rows) = match ran.len() {
        0 => {
            let tokens = tokens_of(queue, &snapshot, &rows).await?;
            (tokens.input, tokens.output, rows.len())
        }
        measured => (used.input_tokens, used.output_tokens, measured),
    };
    let share = count as f64 / of_rows.max(1) as f64;
    let tokens = Tokens {
        input: (input as f64 * share) as u64,
        output: (output as f64 * share) as u64,
        ..Tokens::default()
    };
    let sample = Sample {
        used,
        share,
        model: ran.last().and_then(|spent| spent.model.as_deref()),
    };
    Ok(Estimate {
        measured_rows: ran.len(),
        ..priced(queue, tokens, model, &sample)
    })
}

async fn tokens_of(
    queue: &Queue,
    snapshot: &Snapshot,
    tasks: &[Arc<Task>],
) -> Result<Tokens, Error> {
    let step = tasks.len().div_ceil(SAMPLED_ROWS).max(1);
    let mut tokens = Tokens::default();
    for alike in tasks.chunks(step) {
        let task = alike[0].clone();
        let rows = graph::upstream(snapshot, &task).filter(|it| it.row.is_some());
        let usual = mean_tokens(rows.filter_map(|row| row.result()));
        let (input, calls) = prompts(queue, snapshot, task, None, usual).await?;
        tokens.input += input * alike.len() as u64;
        tokens.output += calls * ASSUMED_REPLY_TOKENS * alike.len() as u64;
    }
    Ok(tokens)
}

fn priced(queue: &Queue, tokens: Tokens, model: Option<&str>, sample: &Sample<'_>) -> Estimate {
    let (snapshot, used, ran_on) = (queue.snapshot(), sample.used, sample.model);
    let last = last_used(&snapshot, model.or(ran_on));
    let name = model
        .or(ran_on)
        .or(last.and_then(|row| row.model.as_deref()));
    let stated = name.and_then(|name| snapshot.settings().price(name));
    let price = stated.or_else(|| llm::listed_price(name?));
    // What was really paid shows the operator's own price, or the provider's.
    let was_paid = used.usd.0 > 0 && model.is_none_or(|model| Some(model) == ran_on);
    let paid_lately = last
        .map(|row| &row.usage)
        .filter(|it| it.usd.0 > 0 && it.input_tokens > 0);
    let usd = match price {
        _ if was_paid && used.input_tokens > 0 => Some(scaled(&used, tokens, price)),
        _ if was_paid => Some(Money((used.usd.0 as f64 * sample.share) as u64)),
        Some(_) => Some(tokens.at(price).usd),
        None => paid_lately.map(|paid| scaled(paid, tokens, None)),
    };
    let is_free = last.is_some_and(|row| row.billing == Billing::Unbilled);
    let usage = tokens.costing(usd.or(is_free.then_some(Money(0))));
    let today = budgets::today(&snapshot, queue.clock().calendar());
    let short = today
        .iter()
        .find(|it| it.is_the_queues() && !it.covers(&usage));
    Estimate {
        input_tokens: tokens.input,
        output_tokens: tokens.output,
        usd: usage.money(),
        model: name.map(str::to_owned),
        price_is_guessed: usage.unpriced_tokens() > 0,
        measured_rows: 0,
        over_budget: short.map(ToString::to_string),
    }
}

/// The tokens that a row's prompts have beside the row's own, and how many prompts it takes.
async fn frame(
    queue: &Queue,
    snapshot: &Snapshot,
    plan: &Plan<'_>,
    to_run: &[usize],
) -> Result<(u64, u64), Error> {
    let samples = if plan.row_template.source.is_pass() {
        SAMPLED_ROWS
    } else {
        1
    };
    let sampled = Vec::from_iter(to_run.iter().step_by(to_run.len().div_ceil(samples)));
    let (mut sum, mut calls, usual_result) = (0, 1, usual_result(snapshot, plan));
    for &&index in &sampled {
        let (row, bytes) = (
            &plan.row_template.table.rows[index],
            plan.task(index)?.to_bytes(),
        );
        let task = Task::parse("tasks/row.json", &bytes);
        let mut task = task.map_err(|flaw| Error::invalid(flaw.cause))?;
        // The row's document isn't in the queue yet, and its tokens are known.
        let document = row.attachment.as_ref().map(|_| Source {
            label: format!("Attached file {}", row.cell(0).text()),
            is_needed: true,
            ..Source::default()
        });
        task.inputs.drain(..usize::from(document.is_some()));
        let tokens;
        (tokens, calls) = prompts(queue, snapshot, Arc::new(task), document, usual_result).await?;
        let own = plan.rows[index].tokens - row.attachment.as_ref().map_or(0, |it| it.tokens);
        sum += tokens.saturating_sub(own * calls);
    }
    Ok((sum / sampled.len() as u64, calls))
}

/// The tokens of all the prompts of `task`, and how many prompts it takes.
async fn prompts(
    queue: &Queue,
    snapshot: &Snapshot,
    task: Arc<Task>,
    document: Option<Source>,
    usual_result: u64,
) -> Result<(u64, u64), Error> {
    let task = queue.filled(snapshot, &task).await.unwrap_or(task);
    let failed = |failure: crate::attempt::Failure| Error::invalid(failure.message);
    let mut sources = background::of(queue, snapshot, &task, false)
        .await
        .map_err(failed)?;
    sources.extend(document);
    let (tokens, calls) = single_shot::estimate(&Brief::of_task(&task, sources).map_err(failed)?);
    let awaited = graph::upstream(snapshot, &task).filter(|it| !it.state.is_success());
    Ok((
        tokens + awaited.count() as u64 * usual_result * calls,
        calls,
    ))
}

/// The tokens of a result that a row waits for. In a later pass, the earlier rows that have run show that.
fn usual_result(snapshot: &Snapshot, plan: &Plan<'_>) -> u64 {
    let SourceKind::Pass { earlier, .. } = &plan.row_template.source.kind else {
        return ASSUMED_REPLY_TOKENS;
    };
    let results = earlier
        .iter()
        .filter_map(|(id, _)| snapshot.dependency(id)?.result());
    mean_tokens(results)
}

fn mean_tokens(results: impl Iterator<Item = String>) -> u64 {
    let sizes = Vec::from_iter(results.take(SAMPLED_ROWS).map(|it| rough_tokens(&it)));
    let mean = sizes.iter().sum::<u64>().checked_div(sizes.len() as u64);
    mean.unwrap_or(ASSUMED_REPLY_TOKENS)
}

/// The ledgers' last entry for any model, or for the one that is named.
fn last_used<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Option<&'a ledger::Row> {
    let days = snapshot.ledgers().filter_map(|(_, ledger)| ledger.ok());
    let rows = days.flat_map(|ledger| &ledger.spent);
    rows.rev().find(|row| {
        row.model.is_some() && name.is_none_or(|name| row.model.as_deref() == Some(name))
    })
}

/// What `tokens` cost, going by what was `paid` for others. `price` says how input and output weigh.
fn scaled(paid: &Usage, tokens: Tokens, price: Option<Price>) -> Money {
    let weigh = |input: u64, output: u64| match price.filter(|it| !it.is_zero()) {
        // In thousands, so that a small cost isn't rounded away.
        Some(price) => {
            let tokens = Tokens {
                input: input * 1_000,
                output: output * 1_000,
                ..Tokens::default()
            };
            tokens.at(Some(price)).usd.0
        }
        None => input + output * USUAL_OUTPUT_WEIGHT,
    };
    let scale = weigh(tokens.input, tokens.output) as f64
        / weigh(paid.input_tokens, paid.output_tokens) as f64;
    Money((paid.usd.0 as f64 * scale) as u64)
}
