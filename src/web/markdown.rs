//! Turns untrusted Markdown into a list of elements for the page to build. The server never sends HTML.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};
use serde::Serialize;

use crate::format::text;

/// The most bytes that are shown of one text. The rest can be downloaded.
pub(super) const SHOWN_BYTES: usize = 256 * 1024;
const DEEPEST: usize = 32;

#[derive(Serialize)]
pub(super) struct Prose {
    text: String,
    is_cut: bool,
    /// The instructions that build the rendered text. `None` for JSON, which is shown as plain text.
    steps: Option<Vec<Instruction>>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Instruction {
    Open(&'static str),
    /// Opens a link.
    Link(String),
    /// Opens a numbered list that starts at this number.
    List(u64),
    Text(String),
    Close(()),
}

impl Prose {
    pub(super) fn of(whole: &str) -> Self {
        Self::within(whole, SHOWN_BYTES)
    }

    /// Text that is never rendered as Markdown.
    pub(super) fn plain(whole: &str, bytes: usize) -> Self {
        let shown = text::head(whole, bytes);
        Self {
            is_cut: shown.len() < whole.len(),
            steps: None,
            text: indented(shown).unwrap_or_else(|| shown.to_owned()),
        }
    }

    pub(super) fn within(whole: &str, bytes: usize) -> Self {
        let shown = text::head(whole, bytes);
        let json = indented(shown);
        Self {
            is_cut: shown.len() < whole.len(),
            steps: json.is_none().then(|| steps(shown)),
            text: json.unwrap_or_else(|| shown.to_owned()),
        }
    }
}

/// Pretty-prints a JSON object or array, and returns `None` for anything else. If pretty-printing
/// would change more than whitespace, the text is returned unchanged.
fn indented(text: &str) -> Option<String> {
    let value: serde_json::Value = serde_json::from_str(text).ok()?;
    let indented = format!("{value:#}");
    let squeezed = |text: &str| String::from_iter(text.split_whitespace());
    let is_same = squeezed(&indented) == squeezed(text);
    (value.is_object() || value.is_array())
        .then(|| if is_same { indented } else { text.to_owned() })
}

fn steps(text: &str) -> Vec<Instruction> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut depth) = (Vec::new(), 0);
    let leaf = |name, text: &str| {
        [
            Instruction::Open(name),
            Instruction::Text(text.to_owned()),
            Instruction::Close(()),
        ]
    };
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => {
                depth += 1;
                steps.extend((depth <= DEEPEST).then(|| open(&tag)));
            }
            Event::End(_) => {
                steps.extend((depth <= DEEPEST).then_some(Instruction::Close(())));
                depth -= 1;
            }
            Event::Code(code) => steps.extend(leaf("code", &code)),
            Event::SoftBreak | Event::HardBreak => steps.extend(leaf("br", "")),
            Event::Rule => steps.extend(leaf("hr", "")),
            Event::TaskListMarker(is_done) => steps.push(Instruction::Text(
                if is_done { "☑ " } else { "☐ " }.to_owned(),
            )),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => steps.push(Instruction::Text(text.into_string())),
        }
    }
    steps
}

fn open(tag: &Tag<'_>) -> Instruction {
    Instruction::Open(match tag {
        Tag::Link {
            link_type: LinkType::Email,
            ..
        } => "span",
        // An image becomes a link: loading it would tell its host what a model chose to put in the URL.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            match reqwest::Url::parse(dest_url) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => {
                    return Instruction::Link(url.into());
                }
                _ => "span",
            }
        }
        Tag::List(Some(first)) => return Instruction::List(*first),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        // `h1` and `h2` are reserved for the page's own headings.
        Tag::Heading { level, .. } => ["h3", "h4", "h5", "h6"][(*level as usize - 1).min(3)],
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    })
}
