//! `gitcrew add --each`

use std::path::PathBuf;

use anyhow::Result;
use encoding_rs::Encoding;

use super::Costing;
use super::source;
use crate::cli::commands::options;
use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::format::document::Document;
use crate::format::{each, text};
use crate::ops::batch::{self, Batch};
use crate::ops::rows::Options;
use crate::ops::{self, sources};
use crate::spreadsheet::Clues;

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
    #[arg(long, value_name = "NAME", requires = "each", value_parser = sources::encoding)]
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
    /// Start over the rows that were added with another template, schema or type
    #[arg(long, requires = "rows")]
    redo: bool,
}

impl Args {
    pub(super) fn is_given(&self) -> bool {
        !self.each.is_empty() || self.each_of.is_some()
    }
}

pub(super) async fn run(
    args: Args,
    costing: Costing,
    fields: Document,
    group: Option<String>,
    context: &Context,
) -> Result<()> {
    batch::check(&fields).map_err(|why| match fields.get("input").or(fields.get("title")) {
        Some(_) => usage(why),
        None => usage(format!("{why}; a TITLE goes before --each")),
    })?;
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
    let is_nameless = args.each == [PathBuf::from("-")];
    let group = match group {
        Some(group) => group,
        None if is_nameless => {
            return Err(usage("name the batch, as in --group rows"));
        }
        None => batch::usual_group(&source)
            .ok_or_else(|| usage("name the batch, as in --group contracts"))?,
    };
    let queue = match opened {
        Some(queue) => queue,
        None => context.open().await?,
    };
    let batch = Batch {
        table,
        source,
        fields,
        group,
        options: Options {
            limit,
            append: args.append,
            replace: args.replace,
            redo: args.redo,
        },
        is_nameless,
        price_for: costing.price_for,
        is_dry_run: costing.dry_run,
    };
    let outcome = Box::pin(batch::add(&queue, batch)).await?;
    options::warn_about(&outcome.problems);
    if context.json {
        output::json(&outcome.summary);
    } else {
        for preview in &outcome.previews {
            output::print(&text::inert(&format!(
                "--- {}\n{}\n",
                preview.heading, preview.prompt
            )));
        }
        for line in &outcome.lines {
            output::print(&text::one_line(line));
        }
    }
    for warning in &outcome.warnings {
        tracing::warn!("{warning}");
    }
    Ok(())
}
