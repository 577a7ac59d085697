//! `gitcrew add --each`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use encoding_rs::Encoding;
use serde_json::json;

use super::source;
use crate::cli::commands::options;
use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::format::document::Document;
use crate::format::each::source::SourceKind;
use crate::format::each::{self, RowTemplate};
use crate::format::flow::Values;
use crate::format::task::Task;
use crate::format::{fields, path, text};
use crate::ops;
use crate::ops::estimate::Estimate;
use crate::ops::rows::{Counts, Options, Plan};
use crate::queue::{Error, Queue};
use crate::spreadsheet::Clues;

const PREVIEWS: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    next_help_heading = "A task for each row or document",
    group = clap::ArgGroup::new("rows").args(["each", "each_of"]),
)]
pub(super) struct Args {
    /// A CSV, TSV, xlsx or JSON Lines file, or - for JSON Lines on stdin; or a folder or glob of PDF, Word, text and picture files.
    /// TITLE, --input and --output are then templates, in which {{ NAME }} is a column
    #[arg(long, value_name = "FILE|GLOB", num_args = 1..)]
    each: Vec<PathBuf>,
    /// A later pass: a task for each row of this group, which starts when that row has its answer.
    /// --input can name the answer's fields too
    #[arg(long, value_name = "GROUP", requires = "group")]
    each_of: Option<String>,
    /// The workbook's sheet [default: the one that has the template's columns]
    #[arg(long, value_name = "NAME", requires = "each")]
    sheet: Option<String>,
    /// The encoding of files that aren't UTF-8, such as windows-1252 or gbk
    #[arg(long, value_name = "NAME", requires = "each", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Only the first N rows, and drop none
    #[arg(long, value_name = "N", requires = "rows", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Keep the group's rows that this source no longer has
    #[arg(long, requires = "each")]
    append: bool,
    /// Drop the rows of the group's other sources too, as when a file has a new name
    #[arg(long, requires = "each", conflicts_with_all = ["append", "limit"])]
    replace: bool,
    /// Show the first prompts and the cost, and publish nothing
    #[arg(long, requires = "rows")]
    dry_run: bool,
    /// The model to price the rows for; workers choose their own [default: the one used last]
    #[arg(long, value_name = "PROVIDER/NAME", requires = "rows")]
    price_for: Option<String>,
    /// Start over the rows that were added with another template, schema or type
    #[arg(long, requires = "rows")]
    redo: bool,
}

impl Args {
    pub(super) fn is_given(&self) -> bool {
        !self.each.is_empty() || self.each_of.is_some()
    }
}

/// Takes the names that the web knows, and those that Windows and Python have for the same.
fn encoding(name: &str) -> Result<&'static Encoding, String> {
    let name = name.trim().to_lowercase();
    let label = match name.trim_start_matches("cp").trim_start_matches("windows-") {
        "936" => "gbk",
        "950" => "big5",
        "932" => "shift_jis",
        "949" => "euc-kr",
        "latin-1" => "latin1",
        "macroman" | "mac-roman" | "mac_roman" => "macintosh",
        _ => &name,
    };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        "expected a name such as windows-1252, windows-1251, gbk, big5, shift_jis or euc-kr"
            .to_owned()
    })
}

pub(super) async fn run(
    args: Args,
    fields: Document,
    group: Option<String>,
    context: &Context,
) -> Result<()> {
    if fields.get("input").or(fields.get("title")).is_none() {
        return Err(usage(
            "say what to ask of each with --input, in which {{ NAME }} is a table's column; a TITLE goes before --each",
        ));
    }
    if let Some(key) = ["id", "group", "row"]
        .into_iter()
        .find(|key| fields.has_key(key))
    {
        return Err(usage(format!("--set can't change `{key}` with --each")));
    }
    let (mut opened, limit) = (None, args.limit.map(|limit| limit as usize));
    let (table, source) = match &args.each_of {
        Some(earlier) => {
            let queue = opened.insert(context.open().await?);
            ops::rows::of_group(queue, earlier.trim(), &fields, limit.is_some()).await?
        }
        None => {
            let clues = Clues {
                names: each::names_in(&fields),
                sheet: args.sheet,
                encoding: args.encoding,
            };
            source::read(&args.each, &clues)?
        }
    };
    let is_documents = matches!(source.kind, SourceKind::Documents(_));
    let group = match group {
        Some(group) => group.trim().to_owned(),
        None if is_documents => return Err(usage("name the batch, as in --group contracts")),
        None if args.each == [PathBuf::from("-")] => {
            return Err(usage("name the batch, as in --group rows"));
        }
        None => path::stem(&source.name).trim().to_owned(),
    };
    let fields = ops::rows::template(fields, &group);
    let in_source = |why: &dyn std::fmt::Display| match is_documents {
        true => Error::invalid(why.to_string()),
        false => Error::invalid(format!("{}: {why}", source.name)),
    };
    let row_template = RowTemplate::new(&table, &source, &fields, &Values::new())
        .map_err(|why| match is_documents {
            true => anyhow!("{why}\nEach file is a document here, and its text is attached already. For rows, give --each one .csv, .tsv, .xlsx or .jsonl file."),
            false => in_source(&why).into(),
        })?;
    let queue = match opened {
        Some(queue) => queue,
        None => context.open().await?,
    };
    let options = Options {
        limit,
        append: args.append,
        replace: args.replace,
        redo: args.redo,
    };
    let plan = ops::rows::plan(&queue, &group, &row_template, options);
    let plan = plan.map_err(|why| in_source(&why))?;
    // Rows that are piped in have no name to say whether they are the same source as last time.
    if args.each == [PathBuf::from("-")] && plan.counts.dropped > 0 && !args.replace {
        return Err(usage(format!(
            "{group} has {} that these lack; give `append` to keep them, or `replace` to drop them",
            text::count(plan.counts.dropped, "row")
        )));
    }
    for warning in &table.warnings {
        tracing::warn!("{}: {warning}", source.name);
    }

    let estimate = ops::estimate::of(&queue, &plan, args.price_for.as_deref()).await?;
    let mut summary = json!({"group": group, "columns": table.columns, "rows": table.rows.len()});
    for figures in [json!(plan.counts), json!(estimate)] {
        for (key, value) in figures.as_object().into_iter().flatten() {
            summary[key] = value.clone();
        }
    }
    let mut followed = Vec::new();
    if args.dry_run {
        let tasks = previews(&queue, &plan, &row_template, context.json).await?;
        summary["tasks"] = serde_json::to_value(tasks)?;
    } else {
        let unfinished = "not every row was added; the same command adds the rest";
        options::warn_about(&plan.publish(&queue).await.context(unfinished)?);
        followed = (ops::rows::follow(&queue, &group).await)
            .with_context(|| format!("the rows of {group} were added, but not yet passed on"))?;
    }

    let noun = if is_documents { "document" } else { "row" };
    let past_limit = table.rows.len().saturating_sub(limit.unwrap_or(usize::MAX));
    let mut lines = vec![outcome(&group, plan.counts, noun, past_limit, args.dry_run)];
    lines.extend(plan.strangers.first().map(|first| {
        let others = text::count(plan.strangers.len(), noun);
        format!(
            "The group keeps {others} from other sources, such as {first}; --replace drops those."
        )
    }));
    lines.extend(cost(&estimate));
    for pass in &followed {
        let counts = pass.counts;
        if counts.added + counts.returned + counts.dropped > 0 {
            let pass_of = format!("{}, a later pass", pass.group);
            lines.push(outcome(&pass_of, counts, noun, 0, false));
            lines.extend(cost(&pass.estimate));
        }
    }
    if args.dry_run && plan.counts.added + plan.counts.dropped > 0 {
        let later = ops::rows::later_passes(&queue, &group).into_iter();
        lines.extend(
            later.map(|pass| format!("The later pass {pass} would follow, at its own cost.")),
        );
    }
    if context.json {
        output::json(&summary);
    } else {
        lines
            .iter()
            .for_each(|line| output::print(&text::one_line(line)));
    }
    warn(&plan, &estimate, &group, noun);
    Ok(())
}

fn outcome(group: &str, counts: Counts, noun: &str, past_limit: usize, is_dry: bool) -> String {
    let verb = if is_dry { "Would add" } else { "Added" };
    let mut line = format!(
        "{verb} {} to the group {group}",
        text::count(counts.added, noun)
    );
    let others = [
        (counts.redone, "started over"),
        (counts.returned, "back again"),
        (counts.present, "already there"),
        (counts.dropped, "no longer in the source, and dropped"),
        (past_limit, "past --limit"),
    ];
    for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
        line += &format!("; {count} {what}");
    }
    line + "."
}

fn cost(estimate: &Estimate) -> Option<String> {
    let Estimate {
        input_tokens: input @ 1..,
        output_tokens: output,
        usd,
        ..
    } = estimate
    else {
        return None;
    };
    let replies = match estimate.measured_rows {
        0 => "assumed until some rows have run".to_owned(),
        rows => format!("going by the {} that ran", text::count(rows, "row")),
    };
    let price = match (&estimate.model, estimate.price_is_guessed) {
        (Some(model), false) => format!("about {usd} on {model}"),
        (None, false) => format!("about {usd}"),
        (Some(model), true) => format!("{usd} at a high guess, since {model} has no known price"),
        (None, true) => {
            format!("{usd} at a high guess; --price-for MODEL gives that model's price")
        }
    };
    Some(format!(
        "That is roughly {input} tokens of input and {output} of replies ({replies}): {price}."
    ))
}

fn warn(plan: &Plan<'_>, estimate: &Estimate, group: &str, noun: &str) {
    if let Some(budget) = &estimate.over_budget {
        let guess = if estimate.price_is_guessed {
            "at that guess, "
        } else {
            ""
        };
        tracing::warn!(
            "{guess}today's budget won't cover it, so some would wait for a later day; `gitcrew budget --day USD` raises it. {budget}"
        );
    }
    if plan.counts.outdated > 0 {
        tracing::warn!(
            "the group has {} with another template, schema or type, left as they are; --redo starts them over",
            text::count(plan.counts.outdated, noun)
        );
    }
    if !plan.unlike.is_empty() {
        tracing::warn!(
            "what was already there keeps its own `{}`; `gitcrew edit --group {group}` changes that",
            Vec::from_iter(plan.unlike.iter().cloned()).join("`, `")
        );
    }
}

/// The first tasks, which are printed unless `is_quiet`. A later pass's prompt is filled in where its
/// row has an answer.
async fn previews(
    queue: &Queue,
    plan: &Plan<'_>,
    row_template: &RowTemplate<'_>,
    is_quiet: bool,
) -> Result<Vec<Document>> {
    let (snapshot, mut tasks) = (queue.snapshot(), Vec::new());
    for (index, mut document) in plan.preview(PREVIEWS)? {
        if let Ok(task) = Task::parse("tasks/row.json", &document.to_bytes()) {
            let shown = ops::read::shown(queue, &snapshot, Arc::new(task)).await;
            document = shown.document.clone();
        }
        if !is_quiet {
            preview(row_template, index, &document);
        }
        tasks.push(document);
    }
    Ok(tasks)
}

fn preview(row_template: &RowTemplate<'_>, index: usize, task: &Document) {
    let row = &row_template.table.rows[index];
    let heading = match &row.attachment {
        Some(document) => format!(
            "--- {} ({} bytes, attached)",
            row.cell(0).text(),
            document.bytes.len()
        ),
        None => format!("--- row {}", row.number),
    };
    let texts = ["title", "input"]
        .into_iter()
        .filter_map(|key| task.get(key));
    let prompt = Vec::from_iter(texts.map(fields::text_or_json)).join("\n\n");
    output::print(&text::inert(&format!(
        "{heading}\n{}\n",
        text::abridge(&prompt, 4_000)
    )));
}
