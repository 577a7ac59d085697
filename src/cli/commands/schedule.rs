//! `gitcrew schedule`

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::model::agenda::schedule::{Schedule, Starts};
use crate::model::agenda::signal::{Form, Signal};
use crate::model::agenda::zone;
use crate::model::{flow, path, text};
use crate::rules::Operation;
use crate::rules::agenda::{self, schedules, shifts};
use crate::rules::snapshot::Snapshot;

#[derive(clap::Args)]
#[command(after_help = "\
A schedule is a file in the queue, schedules/NAME.yaml, and any running worker fires it:

  cron: \"0 9 * * mon-fri\"
  timezone: Europe/Berlin
  task: {type: report, input: \"Write the report for {{ date }}\"}

Examples:
  gitcrew schedule
  gitcrew schedule standup -n 10
  gitcrew schedule --cancel reminder-3fa2c1")]
pub(in crate::cli) struct Args {
    /// One schedule [default: all, with the reminders and timed events]
    name: Option<String>,
    /// How many due times to show of each [default: 1, or 5 of one schedule]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: Option<u16>,
    /// Withdraw a reminder or a timed event
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "count"])]
    cancel: Option<String>,
}

/// A schedule, a reminder or a timed event.
struct Row {
    json: Value,
    times: Vec<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    if let Some(id) = args.cancel {
        let (request, by) = (agenda::Request::Withdraw(id.clone()), queue.user().await);
        queue.submit(Operation::Agenda { request, by }).await?;
        match context.json {
            true => output::json(&json!({"name": id})),
            false => output::print(&text::one_line(&format!("Withdrew {id}"))),
        }
        return Ok(());
    }
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    let is_wanted = |name: &str| {
        args.name
            .as_ref()
            .is_none_or(|it| it.trim().to_lowercase() == name.to_lowercase())
    };
    let count = args
        .count
        .unwrap_or(if args.name.is_some() { 5 } else { 1 });
    let wanted = schedules::all(&snapshot).filter(|it| is_wanted(&it.name));
    let mut rows = Vec::from_iter(wanted.map(|it| recurring(&snapshot, it, count.into(), now)));
    let timed = agenda::upcoming(&snapshot)
        .into_iter()
        .filter(|(file, _)| is_wanted(path::stem(file)));
    rows.extend(timed.map(|(file, signal)| single(&snapshot, file, signal)));
    let flaws = snapshot.agenda.schedules.flaws();
    for (file, flaw) in flaws.filter(|(file, _)| is_wanted(path::stem(file))) {
        if args.name.is_some() {
            bail!("{file}, {flaw}");
        }
        tracing::warn!("{file} doesn't fire: {flaw}");
    }
    if let Some(name) = args.name.as_ref().filter(|_| rows.is_empty()) {
        let hint = flow::hint(name, schedules::all(&snapshot).map(|it| it.name.as_str()));
        bail!("there is no schedule \"{}\": {hint}", text::head(name, 80));
    }

    if context.json {
        output::json(&Vec::from_iter(rows.iter().map(|row| &row.json)));
    } else if rows.is_empty() {
        output::note("Nothing is scheduled. `gitcrew schedule --help` shows a file to push.");
    } else {
        print(&rows);
    }
    Ok(())
}

fn recurring(snapshot: &Snapshot, schedule: &Schedule, count: usize, now: Timestamp) -> Row {
    let next = Vec::from_iter(schedules::coming(snapshot, schedule, now).take(count));
    let (record, overdue) = (
        schedules::record(snapshot, schedule),
        schedules::overdue(snapshot, schedule, now),
    );
    let why = match schedules::hindrance(snapshot, schedule, now) {
        _ if !schedule.is_enabled => Some("disabled".to_owned()),
        Some(why) => Some(format!("it can't start its run: {why}")),
        None if !overdue.is_empty() => Some(format!(
            "{} overdue; is a worker running?",
            text::count(overdue.len(), "run")
        )),
        None if record.is_none() && schedule.start.is_none() => {
            Some("it counts from when a worker first sees it".to_owned())
        }
        None => None,
    };
    let word = |fields: &Value, keys: [&str; 2]| {
        keys.iter()
            .find_map(|key| fields[key].as_str().map(str::to_owned))
    };
    let starts = match &schedule.starts {
        Starts::Task(task) => format!(
            "task for {}",
            word(task, ["agent", "type"]).unwrap_or_default()
        ),
        Starts::Flow(name, _) => format!("flow {name}"),
        Starts::Event(event) => format!(
            "event {}",
            word(event, ["kind", "source"]).unwrap_or_default()
        ),
    };
    Row {
        times: next
            .iter()
            .map(|due| zone::show(*due, &schedule.zone))
            .collect(),
        json: json!({
            "name": schedule.name,
            "kind": "schedule",
            "starts": starts,
            "next": next,
            "why": why,
            "cron": schedule.line,
            "timezone": zone::name(&schedule.zone),
            "missed": schedule.missed,
            "description": schedule.description,
            "last": record.and_then(|it| it.last.as_ref()),
        }),
    }
}

fn single(snapshot: &Snapshot, file: &str, signal: &Signal) -> Row {
    let agent = file.rsplit('/').nth(1).unwrap_or_default();
    let (starts, zone) = match signal.form {
        Form::Event { .. } => (format!("event {}", signal.heading()), TimeZone::system()),
        _ => (
            format!("task for {agent}: {}", signal.text),
            shifts::hours(snapshot, agent).zone(),
        ),
    };
    let next = Vec::from_iter(signal.at);
    Row {
        times: next.iter().map(|at| zone::show(*at, &zone)).collect(),
        json: json!({"name": path::stem(file), "kind": signal.form.as_str(), "starts": starts, "next": next, "why": null}),
    }
}

fn print(rows: &[Row]) {
    let mut table = Table::new(&["name", "next", "cron", "zone", "starts", "last", "note"]);
    for Row { json, times } in rows {
        let cell = |key: &str| json[key].as_str().unwrap_or_default().to_owned();
        let (first, starts) = (
            times.first().cloned().unwrap_or_default(),
            output::fit(&cell("starts"), 50),
        );
        table.row([
            cell("name"),
            first,
            cell("cron"),
            cell("timezone"),
            starts,
            cell("last"),
            cell("why"),
        ]);
        for time in times.iter().skip(1) {
            table.row((0..7).map(|column| {
                if column == 1 {
                    time.clone()
                } else {
                    String::new()
                }
            }));
        }
    }
    table.print();
}
