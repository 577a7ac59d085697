//! `gitcrew add --each`

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow};
use serde_json::json;

use super::source;
use crate::cli::commands::options;
use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::format::document::Document;
use crate::format::each::{self, RowTemplate};
use crate::format::flow::Values;
use crate::format::{fields, path, text};
use crate::ops;
use crate::ops::rows::NewRows;
use crate::spreadsheet::Clues;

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
    let fields = ops::rows::template(fields, &group);
    let in_source = |why: &dyn std::fmt::Display| match source.is_documents {
        true => anyhow!("{why}"),
        false => anyhow!("{}: {why}", source.name),
    };
    let row_template = RowTemplate::new(&source.table, &source.name, &fields, &Values::new())
        .map_err(|why| match source.is_documents {
            true => anyhow!("{why}\nEach file is a document here, and its text is attached already. For rows, give --each one .csv, .tsv, .xlsx or .jsonl file."),
            false => in_source(&why),
        })?;
    let queue = context.open().await?;
    let rows = NewRows {
        group: &group,
        row_template: &row_template,
        limit: args.limit.map_or(usize::MAX, |limit| limit as usize),
        redo: args.redo,
    };
    let plan = ops::rows::plan(&queue, rows).map_err(|why| in_source(&why))?;
    for warning in &source.table.warnings {
        tracing::warn!("{}: {warning}", source.name);
    }

    let (new, changed, tokens) = (plan.new, plan.changed, plan.input_tokens());
    let mut summary = json!({
        "group": group,
        "columns": source.table.columns,
        "rows": source.table.rows.len(),
        "added": new,
        "redone": plan.writes() - new,
        "present": plan.considered - plan.writes(),
        "input_tokens": tokens,
    });
    if args.dry_run {
        let previews = plan.preview(PREVIEWS)?;
        if context.json {
            let tasks = Vec::from_iter(previews.iter().map(|(_, task)| task));
            summary["tasks"] = serde_json::to_value(tasks)?;
        } else {
            for (index, task) in &previews {
                preview(&row_template, *index, task);
            }
        }
    } else {
        let published = plan.publish(&queue).await;
        options::warn_about(
            &published.context("not every row was added; the same command adds the rest")?,
        );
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
            (plan.writes() - new, "started over"),
            (plan.considered - plan.writes(), "already there"),
            (source.table.rows.len() - plan.considered, "past --limit"),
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

fn preview(row_template: &RowTemplate<'_>, index: usize, task: &Document) {
    let row = &row_template.table.rows[index];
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
