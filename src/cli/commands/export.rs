//! `gitcrew export`

use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::format::record::State;
use crate::format::table::Row;
use crate::format::text;
use crate::ops;
use crate::ops::export::{Export, Sheet};
use crate::spreadsheet::Format;
use crate::spreadsheet::write;

#[derive(clap::Args)]
#[command(after_help = "\
The rows keep their order and their own columns. After those come a column for each field of the
schema, or the whole result, and then the state and the error. Unfinished rows are there too.

Examples:
  gitcrew export --group reviews --output results.xlsx
  gitcrew export --group reviews --group summary --output results.xlsx
  gitcrew export --group reviews > results.csv
  gitcrew export --group reviews --format jsonl | jq -r .mood")]
pub(in crate::cli) struct Args {
    /// The batch, or any other group. For a workbook, repeat it for a sheet each
    #[arg(long, required = true)]
    group: Vec<String>,
    /// The file to write, whose name says the format [default: stdout]
    #[arg(long, short, alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
    /// csv, tsv, xlsx or jsonl [default: by the file's name, or csv]
    #[arg(long, value_parser = |name: &str| Format::named(name).ok_or("expected csv, tsv, xlsx or jsonl"))]
    format: Option<Format>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let file = args.output.filter(|file| file != "-");
    let format = match (args.format, &file) {
        (Some(_), None) if context.json => {
            return Err(usage(
                "--json and --format both choose what is printed; give one",
            ));
        }
        (Some(Format::Xlsx), None) if io::stdout().is_terminal() => {
            return Err(usage(
                "a workbook can't be shown here; give --output FILE.xlsx",
            ));
        }
        (Some(format), _) => format,
        (None, None) => Format::Csv,
        (None, Some(file)) => {
            let extension = file.extension().unwrap_or_default().to_string_lossy();
            let format =
                Format::named(&extension).filter(|_| !extension.eq_ignore_ascii_case("xlsm"));
            format.ok_or_else(|| usage(format!(
                "gitcrew can't write {}; end its name in .csv, .tsv, .xlsx or .jsonl, or give --format",
                file.display()
            )))?
        }
    };
    if args.group.len() > 1 && format != Format::Xlsx {
        return Err(usage("only an .xlsx workbook holds several groups"));
    }
    let queue = context.open().await?;
    let export = ops::export::of(&queue, &args.group, format).await?;
    let is_source = |file: &&PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        file.is_file() && export.sources.contains(&*name)
    };
    if let Some(file) = file.as_ref().filter(is_source) {
        bail!(
            "the rows came from {}, which may hold more than the group does; choose another name",
            file.display()
        );
    }
    // Fail before writing, so that a table with missing rows never replaces a complete export.
    context.check_answer()?;

    let (sheets, table) = (&export.sheets, &export.sheets[0].table);
    let completed: usize = sheets.iter().map(|sheet| sheet.completed).sum();
    let rows = sheets.iter().map(|sheet| sheet.table.rows.len()).sum();
    match &file {
        Some(file) => {
            save(&export, file).with_context(|| format!("can't write {}", file.display()))?;
            if context.json {
                output::json(
                    &json!({"file": file, "rows": rows, "completed": completed, "columns": table.columns}),
                );
            } else {
                output::note(&text::inert(&format!(
                    "Wrote {} to {}.",
                    text::count(rows, "row"),
                    file.display()
                )));
            }
        }
        None if context.json => {
            let objects = Vec::from_iter(write::objects(table));
            output::print(&format!("[\n{}\n]", objects.join(",\n")));
        }
        None => {
            let mut bytes = Vec::new();
            let stdout = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
            export.write(stdout.metadata()?.is_file(), &mut bytes)?;
            output::content(&bytes);
        }
    }
    for Sheet {
        name,
        table,
        completed,
    } in sheets
    {
        let is_skipped =
            |row: &&Row| row.cell(table.columns.len() - 2).text() == State::Skipped.as_str();
        if completed + table.rows.iter().filter(is_skipped).count() < table.rows.len() {
            tracing::warn!(
                "{name}: {completed} of {} completed; the others show their state",
                text::count(table.rows.len(), "row")
            );
        }
    }
    if let unreadable @ 1.. = queue.snapshot().unreadable().count() {
        tracing::warn!(
            "{} can't be read, and may be missing here; `gitcrew check` says why",
            text::count(unreadable, "task file")
        );
    }
    Ok(())
}

/// Writes to a temporary file, which replaces `file` only once it is complete.
fn save(export: &Export, file: &Path) -> Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let existing = file.metadata().ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return Ok(export.write(false, BufWriter::new(std::fs::File::create(file)?))?);
    }
    let permissions = existing.map_or(PermissionsExt::from_mode(0o666), |found| {
        found.permissions()
    });
    let folder = file.parent().unwrap_or(&file);
    if !folder.is_dir() {
        bail!("there is no folder {}", folder.display());
    }
    let new = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(folder)?;
    export.write(true, BufWriter::new(new.as_file()))?;
    new.persist(&file)?;
    Ok(())
}
