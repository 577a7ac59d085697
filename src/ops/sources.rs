//! Reads a batch's files, wherever they came from: one table, or documents with a row each.

use std::collections::HashSet;
use std::path::Path;

use encoding_rs::Encoding;

use crate::documents::{self, Kind};
use crate::format::each::origin::SourceFile;
use crate::format::each::source::{RowSource, Selector, SourceKind};
use crate::format::table::{self, Attachment, Row, Table};
use crate::format::tree::BlobId;
use crate::format::usage::rough_tokens;
use crate::format::{document, ids, limits, path, text};
use crate::llm::Media;
use crate::spreadsheet::{self, Clues, Format};

/// How many unreadable files are named.
const NAMED: usize = 200;
const NAME_BYTES: usize = 1_000;

/// A file that a client sent. Its name is only a label, and is never looked up on this machine.
pub(crate) struct Upload {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

/// Gathers documents into a table with one column, `file`. Each row has its document attached.
#[derive(Default)]
pub(crate) struct Documents {
    encoding: Option<&'static Encoding>,
    rows: Vec<Row>,
    bytes: usize,
    empty: Vec<String>,
    unreadable: Vec<String>,
    to_see: Vec<String>,
}

/// An upload replaces only the earlier versions of its own files.
struct Uploaded(HashSet<String>);

/// Takes the names that the web knows, and those that Windows and Python have for the same.
pub(crate) fn encoding(name: &str) -> Result<&'static Encoding, String> {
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

/// The format of a file that is given alone, unless it is a document.
pub(crate) fn table_format(file: &Path) -> Option<Format> {
    match extension(file).as_str() {
        "json" => Some(Format::JsonLines),
        other => Format::named(other),
    }
}

/// The source of a `table` that was read from `file`, whose path is recorded as `path`.
pub(crate) fn of_table(table: &Table, file: &Path, path: String) -> RowSource {
    RowSource {
        name: file_name(file),
        kind: SourceKind::Table {
            file: SourceFile {
                path,
                sheet: table.sheets.first().cloned(),
            },
            other_sheets: table.sheets.iter().skip(1).cloned().collect(),
        },
    }
}

pub(crate) fn uploaded(
    mut files: Vec<Upload>,
    clues: &Clues,
) -> Result<(Table, RowSource), String> {
    let is_name = |name: &str| {
        !name.trim().is_empty() && name.len() <= NAME_BYTES && !name.contains(char::is_control)
    };
    if !files.iter().all(|file| is_name(&file.name)) {
        return Err(format!(
            "a file's name is one line of 1 to {NAME_BYTES} bytes"
        ));
    }
    table::check_length(files.len())?;
    if let [Upload { name, bytes }] = &files[..]
        && let Some(format) = table_format(Path::new(name))
    {
        limits::check_size(name, bytes.len(), limits::TABLE_BYTES)?;
        let table =
            spreadsheet::read(format, bytes, clues).map_err(|why| format!("{name}: {why}"))?;
        let source = of_table(&table, Path::new(name), name.clone());
        return Ok((table, source));
    }
    if files.len() > 1 {
        let is_hidden = |name: &str| name.split('/').any(|part| part.starts_with('.'));
        files.retain(|file| !is_hidden(&file.name) && !is_litter(Path::new(&file.name)));
    }
    if files.is_empty() {
        return Err("give a table, or some documents".to_owned());
    }
    files.sort_by(|a, b| Path::new(&a.name).cmp(Path::new(&b.name)));
    let (mut documents, mut names) = (Documents::new(clues.encoding), HashSet::new());
    for Upload { name, bytes } in files {
        let read = limits::check_size(&name, bytes.len(), limits::FILE_BYTES).map(|()| bytes);
        documents.push(Path::new(&name), name.clone(), read)?;
        names.insert(name);
    }
    let source = RowSource {
        name: "upload".to_owned(),
        kind: SourceKind::Documents(Box::new(Uploaded(names))),
    };
    Ok((documents.into_table()?, source))
}

impl Selector for Uploaded {
    fn selects(&self, path: &str) -> bool {
        self.0.contains(path)
    }

    fn selects_typed(&self, path: &str, _: &str) -> bool {
        self.selects(path)
    }
}

impl Documents {
    pub(crate) fn new(encoding: Option<&'static Encoding>) -> Self {
        Self {
            encoding,
            ..Self::default()
        }
    }

    /// Adds `file`, whose path is recorded as `source`. Fails only once the documents are too large together.
    pub(crate) fn push(
        &mut self,
        file: &Path,
        source: String,
        read: Result<Vec<u8>, String>,
    ) -> Result<(), String> {
        let shown = file.display().to_string();
        match read.and_then(|bytes| attach(file, source, bytes, self.encoding)) {
            Ok(None) => self.empty.push(shown),
            Err(why) => self.unreadable.push(why),
            Ok(Some((document, must_be_seen))) => {
                self.bytes += document.bytes.len();
                self.to_see.extend(must_be_seen.then(|| shown.clone()));
                self.rows.push(Row {
                    number: self.rows.len() + 1,
                    cells: vec![shown.into()],
                    attachment: Some(Box::new(document)),
                });
            }
        }
        limits::check_size("the sum of the documents", self.bytes, limits::TABLE_BYTES)
    }

    pub(crate) fn into_table(self) -> Result<Table, String> {
        refuse(self.unreadable)?;
        let list = |names: &[String]| text::abridge(&names.join(", "), 300);
        if self.rows.is_empty() {
            return Err(format!("every document is empty: {}", list(&self.empty)));
        }
        let mut warnings = Vec::new();
        if !self.empty.is_empty() {
            warnings.push(format!("empty files were left out: {}", list(&self.empty)));
        }
        if !self.to_see.is_empty() {
            let why = "a model that can see is needed for pictures, and for PDFs whose text can't be extracted";
            warnings.push(format!("{why}: {}", list(&self.to_see)));
        }
        Ok(Table {
            columns: vec!["file".to_owned()],
            rows: self.rows,
            warnings,
            ..Table::default()
        })
    }
}

pub(crate) fn extension(file: &Path) -> String {
    file.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub(crate) fn file_name(file: &Path) -> String {
    file.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// What Windows leaves in a folder, and Word beside a document that is open.
pub(crate) fn is_litter(file: &Path) -> bool {
    let name = file_name(file).to_lowercase();
    name.starts_with("~$") || ["thumbs.db", "desktop.ini"].contains(&name.as_str())
}

fn refuse(mut unreadable: Vec<String>) -> Result<(), String> {
    let count = unreadable.len();
    if count > NAMED {
        unreadable.splice(NAMED.., [format!("and {} more", count - NAMED)]);
    }
    match &unreadable[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        all => Err(format!(
            "{count} files can't be read, so nothing was added. Mend or move them, or choose the others with a pattern, as in 'notes/**/*.md'\n{}",
            all.join("\n")
        )),
    }
}

/// The document, and whether a model must see it. `None` if it is empty.
fn attach(
    file: &Path,
    source: String,
    mut bytes: Vec<u8>,
    encoding: Option<&'static Encoding>,
) -> Result<Option<(Attachment, bool)>, String> {
    let name = &file_name(file);
    let about = |why: String| format!("{}: {why}", file.display());
    if Format::named(&extension(file)) == Some(Format::Xlsx) {
        return Err(about(
            "a workbook isn't a document; give --each that file alone".to_owned(),
        ));
    }
    let is_text = documents::kind(name, &bytes) == Kind::Other;
    if is_text && !bytes.contains(&0) && document::decode(&bytes).is_err() {
        let decoded = spreadsheet::decode(&bytes, encoding).map_err(about)?;
        bytes = decoded.into_owned().into_bytes();
    }
    let reading = documents::read(name, &bytes).map_err(about)?;
    if reading.text.trim().is_empty() && reading.media.is_empty() {
        return Ok(None);
    }
    // The stored path depends only on the file's name and content, so the document is the same row
    // whichever folder it is added from.
    let hash = match is_text {
        true => {
            let text = document::decode(&bytes).map_err(|flaw| about(flaw.to_string()))?;
            bytes = text.replace("\r\n", "\n").into_bytes();
            ids::digest(&String::from_utf8_lossy(&bytes), 16)
        }
        // Not the extracted text, which a later release may lay out otherwise.
        false => ids::hex(&BlobId::of(&bytes).0)[..16].to_owned(),
    };
    let stored = stored_name(name).to_lowercase();
    let document = Attachment {
        stored: format!("documents/{}/{}/{stored}", &hash[..2], &hash[2..]),
        source,
        bytes: bytes.into(),
        tokens: rough_tokens(&reading.text) + reading.media.iter().map(Media::tokens).sum::<u64>(),
    };
    Ok(Some((document, !reading.media.is_empty())))
}

/// Makes a file name valid on every system, and keeps its extension.
fn stored_name(name: &str) -> String {
    let is_plain = |it: &str| (1..=10).contains(&it.len()) && it.chars().all(char::is_alphanumeric);
    match name.rsplit_once('.').filter(|(_, it)| is_plain(it)) {
        Some((stem, extension)) => format!("{}.{extension}", path::file_stem_for(stem)),
        None => path::file_stem_for(name),
    }
}
