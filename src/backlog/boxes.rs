//! Finds the checkboxes of a Markdown file, each with its text and its place in the file's outline.
//!
//! People and models indent and space these lines more freely than Markdown allows, so they are read
//! line by line. The Markdown parser only says where code blocks and comments are.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::outline::{Outline, Status};
use super::pattern;
use super::spec_kit::{NO_BOX, PARTLY_TICKED};
use crate::format::text;

static BOX: LazyLock<Regex> = LazyLock::new(|| {
    let bullet = r"(?:[-*+•–—]|[0-9]+[.)]|#{1,6})";
    let square = r"\\?\[\s*([xX✓✔✅◐◌~/>!?*.-]?)\s*\\?\]|([☐☑☒])";
    pattern(&format!(r"^[\s>]*((?:{bullet}\s*)*)(?:{square})(.*)$"))
});
/// What a terminal or a web page leaves in copied text, and nobody sees.
static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m|[\x00\u{200b}\u{feff}]"));

#[derive(Default)]
pub(super) struct Page {
    pub(super) boxes: Vec<Checkbox>,
    /// The numbers of the lines that have a checkbox in a code block or a comment.
    pub(super) quoted: Vec<usize>,
    /// The numbers of the other lines that have an empty box, but don't start with it.
    stray: Vec<usize>,
}

pub(super) struct Checkbox {
    pub(super) line: usize,
    /// `None` if the box is empty.
    mark: Option<char>,
    /// The rest of its line.
    pub(super) title: String,
    /// The lines that follow, up to the next box or heading.
    pub(super) text: String,
    /// The index of the box that it is indented under.
    pub(super) parent: Option<usize>,
    /// The headings and plain bullets that it stands under, outermost first.
    pub(super) sections: Vec<Section>,
}

#[derive(Clone)]
pub(super) struct Section {
    pub(super) line: usize,
    /// The number of its `#`s. More than 6 for a bullet or a label.
    pub(super) level: usize,
    pub(super) title: Arc<str>,
    /// The heading, and the prose between it and the first box.
    pub(super) text: Arc<str>,
}

const LABEL: usize = 7;

impl Checkbox {
    /// Other marks than a tick mean different things in different tools, and none of them "to do".
    pub(super) fn status(&self) -> Status {
        match self.mark {
            None => Status::Open,
            Some('x' | 'X' | '✓' | '✔' | '✅' | '☑' | '☒') => Status::done(),
            Some(PARTLY_TICKED) => Status::taken_by(""),
            Some(NO_BOX) => Status::Held("it has no checkbox to say whether it is done".to_owned()),
            Some(mark) => Status::Held(format!("its box is marked [{mark}]")),
        }
    }

    pub(super) fn context(&self) -> Vec<Arc<str>> {
        Vec::from_iter(self.sections.iter().map(|it| it.text.clone()))
    }

    /// For the list of what is left out.
    pub(super) fn name(&self) -> String {
        format!("line {} ({})", self.line, text::head(&self.title, 60))
    }
}

impl Page {
    pub(super) fn name_unread(&self, outline: &mut Outline) {
        for (lines, why) in [
            (&self.quoted, "a checkbox in a code block or a comment"),
            (&self.stray, "a checkbox that doesn't start its line"),
        ] {
            for line in lines {
                outline.leave_out(format!("line {line}"), why);
            }
        }
    }
}

pub(super) fn read(text: &str) -> Page {
    let text = &String::from_iter(INVISIBLE.replace_all(text, "").nfc()).replace('\u{a0}', " ");
    let (mut reader, mut offset) = (Reader::default(), 0);
    let mut quotes = quotes(text).into_iter().peekable();
    for (number, whole) in (1..).zip(text.split_inclusive('\n')) {
        let line = whole.trim_end();
        let start = offset + line.len() - line.trim_start().len();
        offset += whole.len();
        while quotes.next_if(|range| range.end <= start).is_some() {}
        if quotes.peek().is_some_and(|range| range.contains(&start)) {
            reader.page.quoted.extend(checkbox(line).map(|_| number));
            reader.prose.push(line);
        } else {
            reader.line(number, line);
        }
    }
    reader.end_prose();
    reader.page
}

/// Where the fenced code blocks and the comments are.
fn quotes(text: &str) -> Vec<Range<usize>> {
    let events = Parser::new(text).into_offset_iter();
    let quotes = events.filter(|(event, range)| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => true,
        Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
            text[range.clone()].trim_start().starts_with("<!--")
        }
        _ => false,
    });
    Vec::from_iter(quotes.map(|(_, range)| range))
}

/// The mark and the title, if `line` starts with a checkbox. `[x](address)` is a link, and `[]int` is code.
fn checkbox(line: &str) -> Option<(Option<char>, &str)> {
    let found = BOX.captures(line)?;
    let mark = found.get(2).or(found.get(3))?.as_str().chars().next();
    let rest = found.get(4)?.as_str();
    let is_apart = rest.is_empty() || rest.starts_with(char::is_whitespace);
    let is_usual =
        ["[ ]", "[x]", "[X]"].iter().any(|it| line.contains(it)) || found.get(3).is_some();
    let is_box = match found[1].is_empty() {
        true => is_usual && is_apart,
        false => is_apart || (is_usual && !rest.starts_with('(')),
    };
    is_box.then(|| (mark.filter(|it| *it != '☐'), rest.trim()))
}

#[derive(Default)]
struct Reader<'a> {
    page: Page,
    sections: Vec<Section>,
    /// The boxes that the next one may be under, each with its indent.
    open: Vec<(usize, usize)>,
    /// The lines since the last box or heading.
    prose: Vec<&'a str>,
    /// Whether those belong to the last box. Otherwise they are the last section's.
    is_in_box: bool,
}

impl<'a> Reader<'a> {
    fn line(&mut self, number: usize, line: &'a str) {
        let (words, indent) = (line.trim_start(), indent(line));
        let level = words.len() - words.trim_start_matches('#').len();
        let is_heading =
            (1..LABEL).contains(&level) && words[level..].starts_with(char::is_whitespace);
        let is_under_box = self
            .open
            .first()
            .is_some_and(|(outermost, _)| indent > *outermost);
        if let Some((mark, title)) = checkbox(line) {
            return self.add_box(number, indent, mark, title);
        }
        let mut outside_code = line.split('`').step_by(2);
        if outside_code.any(|part| part.contains("[ ]")) {
            self.page.stray.push(number);
        }
        if is_under_box || words.is_empty() {
            self.prose.push(line);
        } else if is_heading {
            self.add_section(number, level, words);
        } else if words.starts_with(['-', '*', '+'])
            && words[1..].starts_with(' ')
            && self.is_in_box
        {
            // A plain bullet beside the boxes ends the last one's text.
            self.add_section(number, LABEL, words);
        } else if words.len() > 2 && words.chars().all(|c| "-*_=".contains(c)) {
            self.open.clear();
        } else {
            self.open.clear();
            self.prose.push(line);
        }
    }

    fn add_box(&mut self, line: usize, indent: usize, mark: Option<char>, title: &str) {
        // A line such as "Backend:" is about the boxes that follow it.
        let last = self.prose.iter().rposition(|line| !line.is_empty());
        let is_label =
            |line: &str| line.ends_with([':', '*']) && !line.starts_with(char::is_whitespace);
        if let Some(at) = last.filter(|at| self.is_in_box && is_label(self.prose[*at])) {
            let label = self.prose.remove(at);
            self.add_section(line, LABEL, label);
        }
        self.end_prose();
        // One space more or less is a slip, and makes no child.
        while self
            .open
            .pop_if(|(above, _)| *above + 1 >= indent)
            .is_some()
        {}
        self.page.boxes.push(Checkbox {
            line,
            mark,
            title: title.to_owned(),
            text: String::new(),
            parent: self.open.last().map(|(_, at)| *at),
            sections: self.sections.clone(),
        });
        self.open.push((indent, self.page.boxes.len() - 1));
        self.is_in_box = true;
    }

    fn add_section(&mut self, line: usize, level: usize, words: &str) {
        self.end_prose();
        self.sections.retain(|section| section.level < level);
        self.sections.push(Section {
            line,
            level,
            title: text::head(words.trim_start_matches('#').trim(), 500).into(),
            text: words.trim_start_matches('#').trim().into(),
        });
        self.open.clear();
        self.is_in_box = false;
    }

    fn end_prose(&mut self) {
        let lines = std::mem::take(&mut self.prose);
        let margin = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let least = lines
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| margin(line))
            .min();
        let lines = lines
            .iter()
            .map(|line| line.get(least.unwrap_or(0)..).unwrap_or_default());
        let prose = Vec::from_iter(lines)
            .join("\n")
            .trim_matches('\n')
            .to_owned();
        match (self.page.boxes.last_mut(), self.sections.last_mut()) {
            _ if prose.is_empty() => {}
            (Some(last), _) if self.is_in_box => last.text = prose,
            (_, Some(section)) => section.text = format!("{}\n{prose}", section.text).into(),
            (_, None) => self.sections.push(Section {
                line: 0,
                level: 0,
                title: "".into(),
                text: prose.into(),
            }),
        }
    }
}

fn indent(line: &str) -> usize {
    let margin = line.chars().take_while(|c| c.is_whitespace() || *c == '>');
    margin.map(|c| if c == '\t' { 4 } else { 1 }).sum()
}
