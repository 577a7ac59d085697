//! `gitcrew emit`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::output::{self, Table};
use crate::cli::usage;
use crate::format::agenda::ambient::MOST_ITEMS;
use crate::format::agenda::signal::{self, Signal};
use crate::format::agenda::zone;
use crate::format::document::{self, Document};
use crate::format::{limits, text};
use crate::ops;
use crate::ops::events::Fate;
use crate::queue::Error;

const MOST_EVENTS: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "\
Each active role filters the event with no model call: by its state, then by its keywords weighted
with the priority. A role that wakes gets a task. The others see the event when they next work.

Examples:
  gitcrew emit github new_pr --payload '{\"title\": \"Fix the login\"}' --id pr-188
  gitcrew emit monitor outage --priority critical --dry-run
  gitcrew emit calendar standup --at 2027-01-04T09:30+08:00
  gitcrew emit --file events.jsonl")]
pub(in crate::cli) struct Args {
    /// Where it comes from, such as github
    #[arg(required_unless_present = "file")]
    source: Option<String>,
    /// What happened, such as new_pr
    #[arg(required_unless_present = "file")]
    kind: Option<String>,
    /// low, normal, high, critical (or emergency) or a number [default: normal]
    #[arg(long, value_name = "P")]
    priority: Option<String>,
    /// Text or JSON, or - to read it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// When it takes effect: 2h, "tomorrow 09:00" on this machine's clock, or a date and a time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// A later event with the same source and id is ignored
    #[arg(long)]
    id: Option<String>,
    /// JSON Lines, or - for stdin, with source, kind, priority, payload, at and id. All land in one commit
    #[arg(long, value_name = "FILE", conflicts_with_all = ["source", "kind", "priority", "payload", "at", "id"])]
    file: Option<PathBuf>,
    /// Show each role's score and decision, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let all = match &args.file {
        Some(file) => read(file)?,
        None => vec![one(&args)?],
    };
    let queue = context.open().await?;
    let fates = match args.dry_run {
        true => ops::events::rehearse(&queue, &all),
        false => ops::events::emit(&queue, all.clone(), queue.user().await).await?,
    };
    if let Some(warning) = ops::events::warning(&queue.snapshot()) {
        tracing::warn!("{warning}");
    }
    let to_hire = ops::events::to_hire(&queue, &all);
    let as_json = |(fate, to_hire): (&Fate, &Vec<String>)| as_json(fate, to_hire);
    match (fates.as_slice(), args.file.is_some(), context.json) {
        ([fate], false, true) => output::json(&as_json((fate, &to_hire[0]))),
        ([fate], false, false) => print(fate, all[0].at),
        (_, _, true) => output::json(&Vec::from_iter(fates.iter().zip(&to_hire).map(as_json))),
        (_, _, false) => output::print(&tally(&fates)),
    }
    if !context.json {
        let noun = if all.len() == 1 { "it" } else { "some of them" };
        for role in BTreeSet::from_iter(to_hire.iter().flatten()) {
            output::print(&text::inert(&format!(
                "No active role is for {noun}, but {role} would be once hired: gitcrew hire {}",
                output::shell_word(role)
            )));
        }
    }
    Ok(())
}

fn one(args: &Args) -> Result<Signal> {
    let mut fields = Document::default();
    let payload = args.payload.as_deref();
    let payload = payload
        .map(|it| context::text_or_stdin(it, limits::YAML_BYTES))
        .transpose()?;
    fields.set("source", &args.source);
    fields.set("kind", &args.kind);
    fields.set("id", &args.id);
    fields.set("payload", &payload);
    (args.priority.iter()).for_each(|it| fields.set_raw("priority", options::json_or_text(it)));
    let at = args
        .at
        .as_deref()
        .map(|at| zone::when(at, &TimeZone::system(), Timestamp::now()));
    let at = at
        .transpose()
        .map_err(|why| usage(format!("--at: {why}")))?;
    if let Some(at) = at.filter(|at| *at < Timestamp::now()) {
        let at = zone::show(at, &TimeZone::system());
        tracing::warn!("{at} is past, so the event takes effect now");
    }
    fields.set("at", &at);
    Signal::event(&fields).map_err(usage)
}

fn read(file: &Path) -> Result<Vec<Signal>> {
    let bytes = context::read(file, (MOST_EVENTS * signal::TEXT_BYTES / 10) as u64)?;
    let text = document::decode(&bytes).map_err(|flaw| anyhow!("{}, {flaw}", file.display()))?;
    let lines = text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    if lines.clone().count() > MOST_EVENTS {
        bail!(
            "{} has more than the limit of {MOST_EVENTS} events",
            file.display()
        );
    }
    let event = |(index, line): (usize, &str)| {
        Signal::parse_event(line.as_bytes()).map_err(|flaw| {
            let (file, line) = (file.display(), index + 1);
            Error::invalid(format!("{file}, line {line}: {}", flaw.cause)).into()
        })
    };
    lines.map(event).collect()
}

fn as_json(fate: &Fate, to_hire: &[String]) -> Value {
    let (outcome, id, roles) = match fate {
        Fate::Repeat => ("repeat", None, &[][..]),
        Fate::Waits(id) => ("waits", Some(id), &[][..]),
        Fate::Spread(roles) => ("filtered", None, &roles[..]),
    };
    json!({"outcome": outcome, "id": id, "roles": roles, "to_hire": to_hire})
}

fn print(fate: &Fate, at: Option<Timestamp>) {
    let rulings = match fate {
        Fate::Repeat => {
            return output::print("Ignored: an event with that source and id has been seen");
        }
        Fate::Waits(id) => {
            let at = zone::show(at.unwrap_or_default(), &TimeZone::system());
            return output::print(&format!(
                "It waits until {at}; `gitcrew schedule --cancel {id}` withdraws it"
            ));
        }
        Fate::Spread(rulings) => rulings,
    };
    let mut table = Table::new(&[
        "role",
        "decision",
        "score",
        "threshold",
        "keywords",
        "why",
        "task",
    ]);
    for ruling in rulings {
        table.row([
            ruling.agent.clone(),
            (if ruling.wakes { "wakes" } else { "ambient" }).to_owned(),
            ruling.score.to_string(),
            ruling.threshold.to_string(),
            output::fit(&ruling.keywords.join(", "), 40),
            ruling.why.clone(),
            ruling.task.clone().unwrap_or_default(),
        ]);
    }
    table.print();
}

fn tally(fates: &[Fate]) -> String {
    let count = |is: fn(&Fate) -> bool| fates.iter().filter(|fate| is(fate)).count();
    let woken = |fate: &Fate| match fate {
        Fate::Spread(rulings) => rulings.iter().filter(|it| it.wakes).count(),
        _ => 0,
    };
    let is_unheard =
        |fate: &Fate| matches!(fate, Fate::Spread(all) if all.iter().all(|it| !it.wakes));
    format!(
        "{}: {}, {} that woke nobody (a role keeps {MOST_ITEMS} of those), {} waiting for their time, {} ignored",
        text::count(fates.len(), "event"),
        text::count(fates.iter().map(woken).sum(), "waking"),
        count(is_unheard),
        count(|fate| matches!(fate, Fate::Waits(_))),
        text::count(count(|fate| matches!(fate, Fate::Repeat)), "repeat"),
    )
}
