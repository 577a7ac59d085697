//! `gitcrew add --each`

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow};
use serde_json::json;

use super::source;
use crate::cli::commands::options;
use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::model::document::Document;
use crate::model::each::{self, Mould};
use crate::model::flow::{USUAL_TYPE, Values};
use crate::model::table::Clues;
use crate::model::{fields, path, text};
use crate::queue::Queue;
use crate::rules::Operation;
use crate::rules::batches::Rows;
use crate::rules::batches::plan::{self, Planned, Standing};

/// Every commit rewrites the whole tasks folder, so later commits take more rows.
const FIRST_COMMIT_ROWS: usize = 2_500;
/// A commit is built in memory, several times over.
const MOST_COMMIT_ROWS: usize = 5_000;
const COMMIT_BYTES: u64 = 16 << 20;
const PREVIEWS: usize = 3;

#[derive(clap::Args)]
#[group(id = "rows")]
#[command(next_help_heading = "A task for each row or document")]
pub(super) struct Args {
    /// A CSV, TSV, xlsx or JSON Lines file; or a folder or glob of text documents. TITLE, --input and
    /// --output are then templates, in which {{ NAME }} is a column
    #[arg(long, value_name = "FILE|GLOB", num_args = 1..)]
    each: Vec<PathBuf>,
    /// The workbook's sheet [default: the one that has the template's columns]
    #[arg(long, value_name = "NAME", requires = "each")]
    sheet: Option<String>,
    /// Only the first N rows
    #[arg(long, value_name = "N", requires = "each", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Show the first prompts and a rough count of tokens, and publish nothing
    #[arg(long, requires = "each")]
    dry_run: bool,
    /// Start over the rows that were added with another template or schema
    #[arg(long, requires = "each")]
    redo: bool,
}

impl Args {
    pub(super) fn is_given(&self) -> bool {
        !self.each.is_empty()
    }
}

pub(super) async fn run(
    args: Args,
    mut fields: Document,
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
    let source = source::read(
        &args.each,
        &Clues {
            names: each::names_in(&fields),
            sheet: args.sheet,
        },
    )?;
    let group = match group {
        Some(group) => group.trim().to_owned(),
        None if source.is_documents => {
            return Err(usage("name the batch, as in --group contracts"));
        }
        None => path::stem(&source.name).trim().to_owned(),
    };
    fields.set("group", &group);
    if fields.get("type").or(fields.get("agent")).is_none() {
        fields.set("type", USUAL_TYPE);
    }
    let in_source = |why: &dyn std::fmt::Display| match source.is_documents {
        true => anyhow!("{why}"),
        false => anyhow!("{}: {why}", source.name),
    };
    let mould = Mould::new(&source.table, &source.name, &fields, &Values::new())
        .map_err(|why| match source.is_documents {
            true => anyhow!("{why}\nEach file is a document here, and its text is attached already. For rows, give --each one .csv, .tsv, .xlsx or .jsonl file."),
            false => in_source(&why),
        })?;
    let queue = context.open().await?;
    let limit = args.limit.map_or(usize::MAX, |limit| limit as usize);
    let plan =
        plan::plan(&queue.snapshot(), &group, &mould, limit).map_err(|why| in_source(&why))?;
    queue.check_archive()?;
    for warning in &source.table.warnings {
        tracing::warn!("{}: {warning}", source.name);
    }

    let count = |standing| {
        plan.rows
            .iter()
            .filter(|row| row.standing == standing)
            .count()
    };
    let (new, changed) = (count(Standing::New), count(Standing::Changed));
    let is_due = |(_, row): &(usize, &Planned)| {
        row.standing == Standing::New || (args.redo && row.standing == Standing::Changed)
    };
    let due = Vec::from_iter(plan.rows.iter().enumerate().filter(is_due));
    let tokens: u64 = due.iter().map(|(_, row)| row.tokens).sum();
    let mut summary = json!({
        "group": group,
        "columns": source.table.columns,
        "rows": source.table.rows.len(),
        "added": new,
        "redone": due.len() - new,
        "present": plan.rows.len() - due.len(),
        "input_tokens": tokens,
    });
    if args.dry_run {
        let previews = due
            .iter()
            .take(PREVIEWS)
            .map(|(index, row)| mould.task(*index, &row.id, row.position));
        let previews = previews
            .collect::<Result<Vec<_>, _>>()
            .map_err(|why| anyhow!(why))?;
        if context.json {
            summary["tasks"] = serde_json::to_value(&previews)?;
        } else {
            for ((index, _), task) in due.iter().zip(&previews) {
                preview(&mould, *index, task);
            }
        }
    } else {
        let done = publish(&queue, &mould, &due, args.redo).await;
        done.context("not every row was added; the same command adds the rest")?;
    }

    let noun = if source.is_documents {
        "document"
    } else {
        "row"
    };
    if context.json {
        output::json(&summary);
    } else {
        let verb = if args.dry_run { "Would add" } else { "Added" };
        let mut line = format!("{verb} {} to the group {group}", text::count(new, noun));
        let others = [
            (due.len() - new, "started over"),
            (plan.rows.len() - due.len(), "already there"),
            (source.table.rows.len() - plan.rows.len(), "past --limit"),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            line += &format!("; {count} {what}");
        }
        output::print(&text::one_line(&format!("{line}.")));
        if args.dry_run {
            output::print(&format!(
                "That is roughly {tokens} tokens of input, before answers, retries and each worker's own instructions."
            ));
        }
    }
    if changed > 0 && !args.redo {
        tracing::warn!(
            "the group has {} with another template or schema, left as they are; --redo starts them over",
            text::count(changed, noun)
        );
    }
    if !plan.unlike.is_empty() {
        tracing::warn!(
            "what was already there keeps its own `{}`; `gitcrew edit --group {group}` changes that",
            Vec::from_iter(plan.unlike).join("`, `")
        );
    }
    if let Some(first) = plan.gone.first() {
        tracing::warn!(
            "the group has {} that {} has changed or no longer has, such as {first}; they stay in it and in its export until you delete their task files",
            text::count(plan.gone.len(), noun),
            source.name
        );
    }
    Ok(())
}

fn preview(mould: &Mould<'_>, index: usize, task: &Document) {
    let row = &mould.table.rows[index];
    let heading = match &row.attachment {
        Some((_, bytes)) => format!(
            "--- {} ({} bytes, attached)",
            row.cell(0).text(),
            bytes.len()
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

/// In several commits if need be. Workers can start on the first while the others are made.
async fn publish(
    queue: &Queue,
    mould: &Mould<'_>,
    due: &[(usize, &Planned)],
    redo: bool,
) -> Result<()> {
    let (by, mut written, mut first) = (queue.user().await, 0, None);
    let mut rows = next_commit(mould, due, written, redo)?;
    while !rows.tasks.is_empty() {
        let by = by.clone();
        written += rows.tasks.len();
        // The next rows are rendered while the writer pushes these.
        let (receipt, next) = tokio::join!(
            biased;
            queue.submit(Operation::Rows { rows, by }),
            async { next_commit(mould, due, written, redo) }
        );
        first = first.or(receipt?.tasks.into_iter().next());
        rows = next?;
    }
    options::warn_about(queue, first.as_slice());
    Ok(())
}

fn next_commit(
    mould: &Mould<'_>,
    due: &[(usize, &Planned)],
    written: usize,
    redo: bool,
) -> Result<Rows> {
    let mut rows = Rows {
        redo,
        ..Rows::default()
    };
    let mut bytes = 0;
    let most = written.clamp(FIRST_COMMIT_ROWS, MOST_COMMIT_ROWS);
    for (index, row) in due[written..].iter().take(most) {
        let task = mould
            .task(*index, &row.id, row.position)
            .map_err(|why| anyhow!(why))?;
        let file = mould.table.rows[*index].attachment.clone();
        bytes += task.size_bytes() + file.as_ref().map_or(0, |(_, text)| text.len() as u64);
        rows.tasks.push(task);
        rows.files.extend(file);
        if bytes >= COMMIT_BYTES {
            break;
        }
    }
    Ok(rows)
}
