//! A PDF: the text of the pages where that is sure to be all, and the other pages for a model to look at.

mod annotations;
mod content;
mod excerpt;
mod fonts;
mod layout;
mod paths;
mod sheet;
mod spans;
mod tables;

use hayro_syntax::object::{Array, Dict, Name, Object};
use hayro_syntax::page::Page;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};

use self::content::Painter;
use self::fonts::Fonts;
use super::{Reading, contained, contains};
use crate::llm::Media;

const DAMAGED: &str = "it is damaged or cut short; save or download it again";

/// Why the text of a page may not be all that it shows.
#[derive(Debug, PartialEq)]
enum Doubt {
    /// A page is mostly a picture or a drawing.
    Scan,
    /// A font doesn't say which character a glyph is, or says it wrongly.
    Glyph,
    /// The script is drawn in another order than it is read, as Arabic and Hindi are.
    Script,
    Syntax,
}

pub(super) fn read(name: &str, bytes: &[u8]) -> Result<Reading, String> {
    let reading = contained(bytes, || parse(name, bytes))?;
    Ok(reading.unwrap_or_else(|pages| Reading {
        text: String::new(),
        media: vec![Media::new(name, "application/pdf", bytes, pages)],
    }))
}

/// The inner error is the number of pages of a file that must be passed on whole.
fn parse(name: &str, bytes: &[u8]) -> Result<Result<Reading, u32>, String> {
    // The parser recovers what it can of a file that was cut short, and doesn't say so.
    let last_object = memchr::memmem::rfind(bytes, b"endobj").unwrap_or(0);
    if !contains(&bytes[last_object..], b"%%EOF") {
        return Err(DAMAGED.to_owned());
    }
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            "it has a password; save a copy with none"
        }
        LoadPdfError::Decryption(_) => "it is encrypted; save a copy that isn't",
        LoadPdfError::Invalid => DAMAGED,
    })?;
    let catalog: Dict = pdf.xref().get(pdf.xref().root_id()).ok_or(DAMAGED)?;
    // The pages of these two kinds only ask the reader to open the file in another program.
    if catalog.contains_key("Collection") {
        return Err("it is a portfolio of other files; attach those files instead".to_owned());
    }
    if catalog.get::<bool>("NeedsRendering") == Some(true) {
        return Err("it is an XFA form; print it to a new PDF".to_owned());
    }
    let tree: Dict = catalog.get("Pages").ok_or(DAMAGED)?;
    let pages = pdf.pages();
    if pages.is_empty() || pages.len() < tree.get("Count").unwrap_or(0) {
        return Err(DAMAGED.to_owned());
    }
    let Some(mut reading) = reading_of(name, bytes, pages) else {
        return Ok(Err(pages.len() as u32));
    };
    let names: Dict = catalog.get("Names").unwrap_or_default();
    let files: Dict = names.get("EmbeddedFiles").unwrap_or_default();
    let has_files =
        matches!(files.get("Names"), Some(Object::Array(it)) if it.raw_iter().next().is_some());
    if has_files || files.contains_key("Kids") {
        reading.text += "\n[Other files are attached to this PDF, and are not shown here.]\n";
    }
    Ok(Ok(reading))
}

/// `None` if the file has no text, or has doubtful pages and is short or can't be taken apart.
fn reading_of(name: &str, bytes: &[u8], pages: &[Page<'_>]) -> Option<Reading> {
    let (mut fonts, mut texts, mut doubtful) = (Fonts::new(), Vec::new(), Vec::new());
    let mut has_text = false;
    for (index, page) in pages.iter().enumerate() {
        let mut text = match pages.len() {
            1 => String::new(),
            _ => format!("[Page {}]\n", index + 1),
        };
        match text_of(page, &mut fonts) {
            Ok((page, is_blank)) => {
                text += &page;
                has_text |= !is_blank;
            }
            Err(Doubt::Syntax) => return None,
            Err(_) if pages.len() <= excerpt::PAGES || has_notes(page) => return None,
            Err(_) => {
                text += "[This page is attached as a PDF.]\n";
                doubtful.push(index);
            }
        }
        texts.push(text);
    }
    let media = match doubtful.is_empty() {
        true => has_text.then(Vec::new)?,
        false => excerpt::of(name, bytes, &doubtful)?,
    };
    let text = texts.join("\n");
    Some(Reading { text, media })
}

/// The page's text with its comments, and whether it has no characters.
fn text_of<'a>(page: &Page<'a>, fonts: &mut Fonts<'a>) -> Result<(String, bool), Doubt> {
    let mut painter = Painter::new(page, fonts);
    painter.page(page)?;
    let comments = annotations::paint(page, &mut painter)?;
    let sheet = painter.sheet;
    sheet.check()?;
    Ok((layout::text(&sheet) + &comments, sheet.characters() == 0))
}

/// Whether the page has comments, stamps or form fields, which an excerpt would lose.
fn has_notes(page: &Page<'_>) -> bool {
    let all: Array = page.raw().get("Annots").unwrap_or_default();
    all.iter::<Dict>().any(|it| {
        it.get::<Name>("Subtype")
            .is_none_or(|kind| kind.as_str() != "Link")
    })
}
