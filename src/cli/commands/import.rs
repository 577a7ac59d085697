//! `gitcrew import`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde_json::json;

use super::add::Shared;
use super::{graph, options};
use crate::backlog;
use crate::cli::context::{self, Context};
use crate::cli::output;
use crate::format::{document, limits, text};
use crate::ops::import::{Change, Counts, Named, Options, Reply, Request, Summary};
use crate::ops::{self, Explainer};

#[derive(clap::Args)]
#[command(after_help = "\
Reads Beads, Task Master, Backlog.md, Spec Kit, Ralph, the JSON of `gh issue list`, and any Markdown
checklist. The other flags apply to every task, and --input goes before each item's own text.

Run it again to add what is new, update what hasn't started, and finish what was closed at the source.
The flags of the last import still apply then.

Examples:
  gitcrew import plan.md --dry-run
  gitcrew import .beads/issues.jsonl --type code --code --check tests --review review
  gh issue list --state all --limit 1000 --json number,title,body,state,stateReason,labels,url |
    gitcrew import - --type code --code")]
pub(in crate::cli) struct Args {
    /// A backlog's file or folder, or - for stdin
    path: PathBuf,
    /// Show the counts and the graph, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The group of its tasks [default: the backlog's name]
    #[arg(long)]
    group: Option<String>,
    /// The backlog's name: that of an earlier import to continue, or a new one [default: worked out]
    #[arg(long)]
    name: Option<String>,
    /// Only this tag of Task Master
    #[arg(long)]
    tag: Option<String>,
    /// Don't hold the tasks whose items the source no longer has
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    shared: Shared,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let readings = match args.path.as_os_str() == "-" {
        true => backlog::read_piped(&context::read(&args.path, limits::TABLE_BYTES)?),
        false => backlog::read(&args.path),
    };
    let readings = readings.map_err(|why| anyhow!(why))?;
    let mut flags = args.shared.into_entries()?;
    flags.extend(
        args.group
            .map(|group| ("group".to_owned(), document::raw(&group))),
    );
    let options = Options {
        flags,
        name: args.name,
        tag: args.tag,
        append: args.append,
    };
    let request = Request::new(readings, options)?;
    let reply = match args.dry_run {
        true => ops::import::rehearse(context.open_if_any().await?.as_ref(), request)?,
        false => ops::import::import(&context.open().await?, request).await?,
    };
    if context.json {
        let graph = args.dry_run.then(|| graph::json(&reply.graph()));
        output::json(
            &json!({"dry_run": args.dry_run, "backlogs": reply.summaries, "graph": graph}),
        );
    } else {
        print(&reply, args.dry_run);
    }
    options::warn_about(&reply.problems);
    Ok(())
}

fn print(reply: &Reply, is_dry_run: bool) {
    if is_dry_run {
        let (tasks, explainer) = (reply.graph(), Explainer::new(&reply.snapshot, reply.now));
        if !tasks.is_empty() {
            graph::table(&reply.snapshot, &tasks, &explainer).print();
            output::print("");
        }
    }
    let summaries = Vec::from_iter(
        reply
            .summaries
            .iter()
            .map(|it| lines(it, is_dry_run).join("\n")),
    );
    output::print(&text::inert(&summaries.join("\n\n")));
    if is_dry_run {
        output::note("That was a dry run, and nothing has changed.");
    } else if reply.summaries.iter().any(|it| it.counts.held > 0) {
        output::note(
            "A hold ends with the next import after its cause has gone, or with `gitcrew release ID`.",
        );
    }
}

fn lines(summary: &Summary, is_dry_run: bool) -> Vec<String> {
    let file = if summary.file == "-" {
        "stdin"
    } else {
        &summary.file
    };
    let scope = summary
        .scope
        .as_ref()
        .map(|it| format!(", {it}"))
        .unwrap_or_default();
    let Counts {
        items,
        ready,
        blocked,
        held,
        containers,
        under_way,
        failed,
        finished,
    } = summary.counts;
    let standing = [
        (ready, "ready"),
        (blocked, "blocked"),
        (held, "held"),
        (
            containers,
            if containers == 1 {
                "container"
            } else {
                "containers"
            },
        ),
        (under_way, "under way"),
        (failed, "failed"),
        (finished, "finished"),
    ];
    let changes = summary.changes.iter().map(|(change, ids)| {
        let words = match change {
            Change::Added => ["added", "to add"],
            Change::Updated => ["updated", "to update"],
            Change::Closed => ["closed", "to close"],
            Change::Reopened => ["reopened", "to reopen"],
            Change::Unchanged => ["unchanged"; 2],
        };
        (ids.len(), words[usize::from(is_dry_run)])
    });
    let flags = summary.flags.iter().map(|(key, value)| {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        format!("{key} {}", output::fit(&value, 60))
    });
    let mut lines = vec![text::one_line(&format!(
        "{}: {} from {file} ({}{scope})",
        summary.backlog,
        text::count(items, "item"),
        summary.format.name()
    ))];
    if items > 0 {
        lines.push(format!("  {}", tally(changes)));
        lines.push(format!("  {}", tally(standing.into_iter())));
        lines.push(format!("  with {}", Vec::from_iter(flags).join(", ")));
    }
    lines.extend(by_reason("Held", &summary.held));
    lines.extend(by_reason("Not updated", &summary.kept));
    lines.extend(by_reason("Left out", &summary.left_out));
    lines.extend(
        summary
            .notes
            .iter()
            .map(|note| format!("Note: {}", text::one_line(note))),
    );
    lines
}

/// "3 ready, 1 held", without the counts that are 0.
fn tally<'a>(counts: impl Iterator<Item = (usize, &'a str)>) -> String {
    let counts = counts.filter(|(count, _)| *count > 0);
    Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}"))).join(", ")
}

/// Names every one of `all`. Those with the same reason share a line.
fn by_reason(heading: &str, all: &[Named]) -> Vec<String> {
    let mut names = IndexMap::<&str, Vec<&str>>::new();
    for Named { name, why } in all {
        names.entry(why).or_default().push(name);
    }
    let line = |(why, names): (&str, Vec<&str>)| {
        format!(
            "  {}",
            text::one_line(&format!("{}: {why}", names.join(", ")))
        )
    };
    let heading = (!all.is_empty()).then(|| format!("{heading}:"));
    heading
        .into_iter()
        .chain(names.into_iter().map(line))
        .collect()
}
