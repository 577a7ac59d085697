//! `gitcrew show`

use anyhow::{Result, bail};

use crate::cli::context::Context;
use crate::cli::{output, spending, transcript};
use crate::format::import::Record;
use crate::format::record::Ending;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::format::transcript::{Entry, Kind};
use crate::format::usage::Usage;
use crate::format::{fields, text};
use crate::ops::{self, Explainer, view};

const SHOWN_ENTRIES: usize = 40;
const SHOWN_LINES: usize = 3;
const SHOWN_WIDTH: usize = 200;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("changes").multiple(true)))]
#[command(after_help = "\
Examples:
  gitcrew show trade_phase2
  gitcrew show fix-login --diff
  gitcrew show --group night --stat
  gitcrew show research --transcript
  gitcrew show trade_phase2 --result > answer.txt
  gitcrew show trade_phase2 --output docs/trade_agreement.md")]
pub(in crate::cli) struct Args {
    /// The task's id or file
    #[arg(required_unless_present = "group")]
    id: Option<String>,
    /// With --diff or --stat: every task on code in this group
    #[arg(long, value_name = "NAME", conflicts_with = "id", requires = "changes")]
    group: Option<String>,
    /// Print only the result, whole
    #[arg(long, conflicts_with_all = ["output", "json"])]
    result: bool,
    /// Print only this output file, as the task wrote it
    #[arg(long, value_name = "PATH", conflicts_with = "json")]
    output: Option<String>,
    /// Print only what its agent said and did, whole
    #[arg(long, conflicts_with_all = ["output", "result"])]
    transcript: bool,
    /// Print only the changes that it made to its code
    #[arg(long, group = "changes", conflicts_with_all = ["output", "result", "transcript", "json"])]
    diff: bool,
    /// Print only a line for each file of its code that it changed
    #[arg(long, group = "changes", conflicts_with_all = ["output", "result", "transcript", "json"])]
    stat: bool,
    #[command(flatten)]
    settings: super::code::Settings,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let repos = args.settings.repos(&queue)?;
    if let Some(group) = &args.group {
        return super::diff::print_group(&queue, group, &repos, args.stat).await;
    }
    let snapshot = ops::read::current(&queue);
    let task = ops::read::shown(
        &queue,
        &snapshot,
        snapshot.find(args.id.as_deref().unwrap_or_default())?,
    )
    .await;
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    if let Some(path) = &args.output {
        let (file, content) = ops::outputs::content(&queue, &snapshot, &task, path).await?;
        if file.replaced {
            tracing::warn!(
                "this is {} as {} wrote it; the queue has another file there now",
                file.path,
                task.id
            );
        }
        output::content(&content);
    } else if args.result {
        let result = ops::read::result(&queue, &snapshot, &task).await?;
        if let Some(why) = task.why_stale() {
            let id = output::shell_word(&task.id);
            tracing::warn!("this result is stale: it {why}; `gitcrew retry {id}` runs it again");
        }
        output::content(format!("{result}\n").as_bytes());
    } else if args.diff || args.stat {
        super::diff::print(&queue, &task, &repos, args.stat).await?;
    } else if args.transcript {
        let entries = ops::read::transcript(&queue, &snapshot, &task, &repos).await?;
        if context.json {
            output::json(&entries);
        } else if entries.is_empty() {
            bail!(
                "{} has no transcript in the queue; a model with tools or a coding agent leaves one with its worker's next push, and `log --follow` on that machine shows it sooner",
                task.id
            );
        } else {
            let lines = entries
                .iter()
                .flat_map(|entry| transcript::lines(entry, usize::MAX));
            output::print(&lines.collect::<Vec<_>>().join("\n"));
        }
    } else if context.json {
        output::json(&view::task(&task, &explainer));
    } else {
        let entries = ops::read::transcript(&queue, &snapshot, &task, &repos).await;
        let entries = entries.unwrap_or_else(|why| vec![Entry::new(Kind::Note, why.to_string())]);
        output::print(&text::inert(
            &describe(&task, &explainer, &entries).join("\n"),
        ));
    }
    Ok(())
}

fn describe(task: &Task, explainer: &Explainer<'_>, told: &[Entry]) -> Vec<String> {
    let (phase, why) = explainer.task(task);
    let state = if phase.as_str() == task.state.as_str() {
        task.state.to_string()
    } else {
        format!("{} ({})", task.state, phase.as_str())
    };
    let mut facts = vec![
        ("id", task.id.clone()),
        ("file", task.file.clone()),
        ("state", state),
    ];
    facts.extend(why.map(|why| ("why", why)));
    facts.extend(Record::of(task).map(|record| ("source", record.source())));
    let lease = task
        .claim
        .as_ref()
        .and_then(|claim| claim.lease())
        .map(text::span);
    facts.extend(lease.map(|lease| {
        (
            "lease",
            format!(
                "if its worker is silent for {lease}, another takes over; `release` does so now"
            ),
        )
    }));
    for (key, value) in task.document.entries().filter(|(key, value)| {
        !table::has(key, Trait::ShownApart) && *key != task.state_key && value.get() != "null"
    }) {
        facts.push((
            key,
            output::fit(
                &fields::names(value)
                    .map_or_else(|_| fields::text_or_json(value), |names| names.join(", ")),
                400,
            ),
        ));
    }
    if let Some(usage) = task.document.get("usage").and_then(fields::object) {
        facts.push(("usage", spending::describe(&Usage::of(&usage))));
        let subtasks = usage.get("subtasks").and_then(fields::object);
        let label = match task.rounds.is_empty() {
            true => "subtasks' usage",
            false => "reviews' and subtasks' usage",
        };
        facts.extend(subtasks.map(|usage| (label, spending::describe(&Usage::of(&usage)))));
    }
    facts.extend(
        ops::read::checkpoint_turn(task).map(|turn| ("checkpoint", format!("turn {turn}"))),
    );
    if let Some(work) = task.works().next_back().filter(|work| !work.is_empty()) {
        let is_published = task
            .attempts
            .iter()
            .any(|it| it.outcome == Ending::Completed && it.code.is_some());
        facts.extend(is_published.then(|| ("branch", work.branch.clone())));
        facts.push(("commit", work.commit.clone()));
        facts.extend(work.stat.map(|stat| ("changes", stat.to_string())));
    }
    let width = facts
        .iter()
        .map(|(key, _)| console::measure_text_width(key))
        .max()
        .unwrap_or(0)
        .min(24);
    let pad = |key: &str| {
        console::pad_str(&text::one_line(key), width, console::Alignment::Left, None).into_owned()
    };
    let mut lines: Vec<_> = facts
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{}  {}", pad(key), text::one_line(value)))
        .collect();

    let mut section = |heading: &str, body: &str| {
        if !body.is_empty() {
            lines.extend([String::new(), format!("{heading}:")]);
            lines.extend(
                body.lines()
                    .map(|line| format!("  {line}").trim_end().to_owned()),
            );
        }
    };
    section("Input", &task.input());
    section("Question", ops::read::question(task).unwrap_or_default());
    let attempts = task.attempts.iter().enumerate().map(|(index, attempt)| {
        let error = attempt
            .error
            .as_deref()
            .map(|error| format!(": {}", error.trim().replace('\n', "\n     ")))
            .unwrap_or_default();
        let gate = attempt.gate.as_deref().and_then(|gate| {
            let by = gate.by.as_deref().unwrap_or("hand");
            let note = gate
                .note
                .as_ref()
                .map(|note| format!(": {}", text::one_line(note)));
            Some(format!(
                ", and was {} by {by}{}",
                gate.verdict.as_ref()?,
                note.unwrap_or_default()
            ))
        });
        let unmerged = attempt.unmerged.as_deref().and_then(|it| it.lines().next());
        let gate = gate.unwrap_or_default()
            + &unmerged
                .map(|why| format!(", but {why}"))
                .unwrap_or_default();
        let fallback = attempt.fallback.as_deref().map(text::one_line);
        let fallback = fallback.map_or_else(String::new, |it| format!(" on the fallback {it}"));
        format!(
            "{}. {} {}{fallback}{error}{gate}",
            index + 1,
            attempt.agent.as_deref().unwrap_or("someone"),
            attempt.outcome
        )
    });
    section("Attempts", &attempts.collect::<Vec<_>>().join("\n"));
    let rounds = task.rounds.iter().map(|round| {
        let by = round.by.as_deref().unwrap_or("someone");
        let verdict = match round.approve {
            Some(true) => format!("passed by {by}"),
            Some(false) => format!("turned down by {by}"),
            None => "no verdict".to_owned(),
        };
        let notes = round
            .notes
            .as_ref()
            .map(|it| format!(": {}", it.replace('\n', "\n     ")));
        format!(
            "Round {} ({}): {verdict}{}",
            round.round,
            round.task,
            notes.unwrap_or_default()
        )
    });
    section("Reviews", &Vec::from_iter(rounds).join("\n"));
    let latest = told.iter().skip(told.len().saturating_sub(SHOWN_ENTRIES));
    let steps = latest.flat_map(|entry| transcript::lines(entry, SHOWN_LINES));
    let steps: Vec<_> = steps
        .map(|line| console::truncate_str(&line, SHOWN_WIDTH, "…").into_owned())
        .collect();
    let part = if told.len() > SHOWN_ENTRIES {
        "its end, in short"
    } else {
        "in short"
    };
    section(
        &format!("Transcript ({part}; --transcript prints it whole)"),
        &steps.join("\n"),
    );
    let heading = if task.document.get("result_file").is_some() {
        "Result (its beginning; --result prints it whole)"
    } else {
        "Result"
    };
    section(heading, &task.result().unwrap_or_default());
    lines
}
