//! Reads the input of `--each`: either one table or a set of documents.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};

use crate::cli::{context, usage};
use crate::format::table::{self, Row, Table};
use crate::format::{document, ids, limits, path, text};
use crate::llm::SERVER_ROOM_BYTES;
use crate::spreadsheet::{self, Clues, Format};

/// The extensions of formats that aren't plain text, each with advice for the user.
const UNREADABLE: [(&[&str], &str); 4] = [
    (
        &["xls", "xlsb", "ods", "numbers", "et"],
        "save it as .xlsx or .csv",
    ),
    (
        &[
            "parquet", "feather", "arrow", "avro", "db", "sqlite", "sav", "dta",
        ],
        "export it as .csv or .jsonl",
    ),
    (
        &[
            "pdf", "doc", "docx", "odt", "rtf", "pages", "ppt", "pptx", "epub",
        ],
        "convert it to text or Markdown",
    ),
    (
        &["zip", "gz", "bz2", "xz", "zst", "7z", "rar", "tar"],
        "unpack it",
    ),
];

pub(super) struct Source {
    /// The name of the table's file or of the documents' common folder, without its parent path.
    pub(super) name: String,
    pub(super) table: Table,
    pub(super) is_documents: bool,
}

pub(super) fn read(typed: &[PathBuf], clues: &Clues) -> Result<Source> {
    let format = match typed {
        [file] if !file.is_dir() && (file.exists() || !is_pattern(file)) => {
            match extension(file).as_str() {
                "json" => Some(Format::JsonLines),
                other => Format::named(other),
            }
        }
        _ => None,
    };
    if clues.sheet.is_some() && format != Some(Format::Xlsx) {
        return Err(usage("--sheet is for an .xlsx workbook"));
    }
    let Some(format) = format else {
        return documents(&files(typed)?);
    };
    let table = spreadsheet::read(
        format,
        &context::read(&typed[0], limits::TABLE_BYTES)?,
        clues,
    );
    Ok(Source {
        name: file_name(&typed[0]),
        table: table.map_err(|why| anyhow!("{}: {why}", typed[0].display()))?,
        is_documents: false,
    })
}

/// Expands files, folders and glob patterns to a set of files. A hidden file must be named explicitly.
fn files(typed: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for name in typed {
        let pattern = match name.to_str() {
            _ if name == "-" => {
                return Err(usage(
                    "--each can't read stdin, since a file's name says its format",
                ));
            }
            Some(folder) if name.is_dir() => format!(
                "{}/**/*",
                glob::Pattern::escape(folder.trim_end_matches('/'))
            ),
            Some(pattern) if !name.exists() && is_pattern(name) => pattern.to_owned(),
            _ => {
                files.insert(name.clone());
                continue;
            }
        };
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let mut has_matched = false;
        for found in
            glob::glob_with(&pattern, options).with_context(|| name.display().to_string())?
        {
            let found = found?;
            if found.is_file() {
                has_matched = true;
                files.insert(found);
                table::check_length(files.len())
                    .map_err(|why| anyhow!("{}: {why}", name.display()))?;
            }
        }
        if !has_matched {
            bail!("no file matches {}", name.display());
        }
    }
    Ok(files)
}

/// Reads the documents into a table with one column, `file`. Each row has its document attached.
fn documents(files: &BTreeSet<PathBuf>) -> Result<Source> {
    let (mut table, mut total, mut empty) = (Table::default(), 0, Vec::new());
    table.columns.push("file".to_owned());
    for file in files {
        let (shown, extension) = (file.display().to_string(), extension(file));
        if let Some((_, advice)) = UNREADABLE
            .iter()
            .find(|(known, _)| known.contains(&extension.as_str()))
        {
            bail!("{shown}: gitcrew can't read .{extension} files; {advice}");
        } else if Format::named(&extension) == Some(Format::Xlsx) {
            bail!("{shown}: a workbook isn't a text document; give --each that file alone");
        }
        let bytes = context::read(file, limits::FILE_BYTES)?;
        total += bytes.len() as u64;
        if total > limits::TABLE_BYTES {
            bail!(limits::too_large(
                "the sum of the documents",
                limits::TABLE_BYTES
            ));
        }
        let text = match document::decode(&bytes) {
            Ok(text) if !text.contains('\0') => text.replace("\r\n", "\n"),
            Err(flaw) if !bytes.contains(&0) => bail!("{shown}, {flaw}"),
            _ => bail!(
                "{shown} isn't text; choose the documents with a pattern, as in 'notes/**/*.md'"
            ),
        };
        if text.trim().is_empty() {
            empty.push(shown);
            continue;
        }
        // The stored path depends only on the file's name and text, so the document is the same row
        // whichever folder it is added from.
        let (name, hash) = (stored_name(&file_name(file)), ids::digest(&text, 16));
        let stored = format!(
            "documents/{}/{}/{}",
            &hash[..2],
            &hash[2..],
            name.to_lowercase()
        );
        table.rows.push(Row {
            number: table.rows.len() + 1,
            cells: vec![shown.into()],
            attachment: Some((stored, text.into_bytes().into())),
        });
    }
    let names = text::abridge(&empty.join(", "), 300);
    if table.rows.is_empty() {
        bail!("every document is empty: {names}");
    }
    table
        .warnings
        .extend((!empty.is_empty()).then(|| format!("empty files were left out: {names}")));
    let is_long = |row: &&Row| {
        (row.attachment.as_ref()).is_some_and(|(_, text)| text.len() > SERVER_ROOM_BYTES)
    };
    if let long @ [first, ..] = &Vec::from_iter(table.rows.iter().filter(is_long))[..] {
        table.warnings.push(format!(
            "a model without --tools sees only the first {} KiB of {}, such as {}",
            SERVER_ROOM_BYTES / 1024,
            text::count(long.len(), "document"),
            first.cell(0).text()
        ));
    }
    let folders = files
        .iter()
        .map(std::path::absolute)
        .collect::<Result<Vec<_>, _>>()?;
    let mut above = folders[0].ancestors().skip(1);
    let common = above.find(|folder| folders.iter().all(|file| file.starts_with(folder)));
    Ok(Source {
        name: common.map(file_name).unwrap_or_default(),
        table,
        is_documents: true,
    })
}

/// Makes a file name valid on every system, and keeps its extension.
fn stored_name(name: &str) -> String {
    let is_plain = |it: &str| (1..=10).contains(&it.len()) && it.chars().all(char::is_alphanumeric);
    match name.rsplit_once('.').filter(|(_, it)| is_plain(it)) {
        Some((stem, extension)) => format!("{}.{extension}", path::file_stem_for(stem)),
        None => path::file_stem_for(name),
    }
}

fn is_pattern(name: &Path) -> bool {
    name.to_string_lossy().contains(['*', '?', '['])
}

fn extension(file: &Path) -> String {
    file.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

fn file_name(file: &Path) -> String {
    file.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
