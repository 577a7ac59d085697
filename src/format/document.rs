//! A JSON object that survives rewriting: unknown fields, key order and number spellings.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::limits;

/// An ordered map of values, each kept as the text that it was written in. Every live task
/// keeps one in memory, so a short key is stored inline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Document(IndexMap<CompactString, Box<RawValue>, RandomState>);

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ParseError {
    pub(crate) place: Option<Place>,
    pub(crate) cause: String,
}

/// A position in a file, counted from 1 in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

/// Text that is known to be one JSON value within the limits, with no key twice in an object.
pub(crate) struct Source<'a> {
    text: Cow<'a, str>,
    /// Where the outermost object's keys stand in `text`, with their quotes.
    keys: Vec<Range<usize>>,
}

impl Document {
    /// The value at `key`. A null counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&RawValue> {
        self.0
            .get(key)
            .map(AsRef::as_ref)
            .filter(|raw: &&RawValue| raw.get() != "null")
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_ref()))
    }

    /// Sets `key`. An existing key keeps its position, and a new key goes last.
    pub(crate) fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.set_raw(key, raw(value));
    }

    pub(crate) fn set_raw(&mut self, key: &str, value: Box<RawValue>) {
        self.0.insert(key.into(), value);
    }

    pub(crate) fn set_first(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.shift_insert(0, key.into(), raw(value));
    }

    /// Sets `key` to a list with an item on each line, which diffs and merges well.
    pub(crate) fn set_lines(&mut self, key: &str, items: &[Box<RawValue>]) {
        let lines: Vec<_> = items.iter().map(|item| item.get()).collect();
        let list = format!("[\n    {}\n  ]", lines.join(",\n    "));
        self.set_raw(
            key,
            RawValue::from_string(list).expect("a list of JSON values is JSON"),
        );
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    /// The size as JSON with no spaces between the fields.
    pub(crate) fn size_bytes(&self) -> u64 {
        self.entries()
            .map(|(key, value)| (key.len() + value.get().len() + 4) as u64)
            .sum::<u64>()
            + 1
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        file_bytes(self)
    }
}

/// `value` as a file: UTF-8, two-space indents, LF.
pub(crate) fn file_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("our types serialize");
    // Inside a JSON string a carriage return is escaped, so any other is a line ending.
    if bytes.contains(&b'\r') {
        bytes.retain(|byte| *byte != b'\r');
    }
    bytes.push(b'\n');
    bytes
}

pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our types serialize")
}

/// Text from bytes: UTF-8, or whatever a byte order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(ParseError::at(
            &text,
            text.find('\u{fffd}').unwrap_or(0),
            "not UTF-8 (GBK, Windows-1252 or another legacy encoding?); save it as UTF-8",
        )),
    }
}

impl<'a> Source<'a> {
    pub(crate) fn from_bytes(bytes: &'a [u8]) -> Result<Self, ParseError> {
        if bytes.len() as u64 > limits::DOCUMENT_BYTES {
            return Err(ParseError::new(limits::too_large(
                "the file",
                limits::TASK_BYTES,
            )));
        }
        Self::from_text(decode(bytes)?, limits::NESTING)
    }

    pub(crate) fn from_text(text: Cow<'a, str>, max_nesting: usize) -> Result<Self, ParseError> {
        serde_json::from_str::<&RawValue>(&text).map_err(|error| syntax_flaw(&text, &error))?;
        let keys = scan(&text, max_nesting)?;
        Ok(Self { text, keys })
    }

    pub(crate) fn text(&self) -> &str {
        self.text.trim()
    }

    pub(crate) fn object(&self) -> Result<Document, ParseError> {
        if !self.text().starts_with('{') {
            let cause = "expected one JSON object, as in {\"key\": \"value\"}";
            return Err(ParseError::at(
                &self.text,
                self.text.len() - self.text.trim_start().len(),
                cause,
            ));
        }
        let mut fields = serde_json::Deserializer::from_str(&self.text);
        let document = fields.deserialize_map(Fields(self.keys.len()));
        document.map_err(|error| syntax_flaw(&self.text, &error))
    }

    /// A parse error positioned at one of the outermost object's keys.
    pub(crate) fn flaw(&self, key: &str, cause: impl Into<String>) -> ParseError {
        let is_key = |at: &&Range<usize>| unquoted(&self.text[at.start..at.end]) == key;
        match self.keys.iter().find(is_key) {
            Some(at) => ParseError::at(&self.text, at.start, cause),
            None => ParseError::new(cause),
        }
    }
}

/// Reads an object with this many fields, into a document of just that size.
struct Fields(usize);

impl<'de> de::Visitor<'de> for Fields {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<Document, A::Error> {
        let mut map = IndexMap::with_capacity_and_hasher(self.0, RandomState::default());
        while let Some((key, value)) = fields.next_entry()? {
            map.insert(key, value);
        }
        Ok(Document(map))
    }
}

impl ParseError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self {
            place: None,
            cause: cause.into(),
        }
    }

    pub(crate) fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let place = Place {
            line: before.matches('\n').count() + 1,
            column: before
                .rsplit('\n')
                .next()
                .map_or(0, |line| line.chars().count())
                + 1,
        };
        Self {
            place: Some(place),
            cause: cause.into(),
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { line, column }) = self.place {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.cause)
    }
}

pub(crate) const CONFLICT: &str = "unresolved merge-conflict markers; keep one side";

pub(crate) fn conflict_marker(text: &str) -> Option<usize> {
    let first = text.starts_with("<<<<<<<").then_some(0);
    first.or_else(|| text.find("\n<<<<<<<").map(|at| at + 1))
}

/// Turns a JSON syntax error into a message for whoever typed the file, with a hint for common mistakes.
pub(crate) fn syntax_flaw(text: &str, error: &serde_json::Error) -> ParseError {
    if text.trim().is_empty() {
        return ParseError::at(text, 0, "the file is empty");
    }
    if let Some(offset) = conflict_marker(text) {
        return ParseError::at(text, offset, CONFLICT);
    }
    let line_start: usize = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let offset = text.floor_char_boundary(line_start + error.column().saturating_sub(1));
    let message = error.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(message, _)| message);
    let after_comma = text[..offset].trim_end().ends_with(',');
    let hint = match text[offset..].chars().next() {
        _ if message.starts_with("invalid escape") => "; write a backslash as \\\\",
        _ if message.starts_with("control character") => {
            "; write a line break as \\n and a tab as \\t"
        }
        _ if message.starts_with("trailing characters") => {
            "; the file must hold one JSON value and nothing else"
        }
        Some('}' | ']') if after_comma => "; remove the trailing comma",
        Some('/' | '#') => "; JSON has no comments",
        Some('\'' | '“' | '”' | '‘' | '’') => "; JSON needs straight double quotes",
        Some('，' | '：') => "; JSON needs ASCII commas and colons, not full-width ones",
        Some('\u{a0}' | '\u{3000}' | '\u{200b}' | '\u{feff}') => {
            "; replace this non-ASCII space with a plain one"
        }
        Some('`') => "; remove the Markdown code fence",
        Some('T' | 'F' | 'N' | 'I') => {
            "; JSON spells true, false and null in lower case and has no NaN or Infinity"
        }
        Some('\0') => "; it holds NUL bytes (UTF-16 with no byte order mark?), so save it as UTF-8",
        _ => "",
    };
    ParseError::at(text, offset, format!("not valid JSON: {message}{hint}"))
}

/// Checks valid JSON for deep nesting and repeated keys, which serde doesn't check in raw values.
/// Returns where the outermost object's keys stand.
fn scan(text: &str, max_nesting: usize) -> Result<Vec<Range<usize>>, ParseError> {
    let bytes = text.as_bytes();
    let mut outermost = Vec::with_capacity(16);
    let mut open: Vec<HashSet<Cow<'_, str>>> = Vec::new();
    let mut last_string = 0..0;
    let mut at = 0;
    while at < bytes.len() {
        match bytes[at] {
            b'"' => {
                let start = at;
                at += 1;
                while bytes[at] != b'"' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                last_string = start..at + 1;
            }
            b'{' | b'[' if open.len() == max_nesting => {
                return Err(ParseError::at(
                    text,
                    at,
                    format!("nested deeper than the limit of {}", limits::NESTING),
                ));
            }
            b'{' => open.push(HashSet::with_capacity(14)),
            b'[' => open.push(HashSet::new()),
            b'}' | b']' => drop(open.pop()),
            b':' => {
                let quoted = &text[last_string.clone()];
                if open.len() == 1 {
                    outermost.push(last_string.clone());
                }
                if (open.last_mut()).is_some_and(|keys| !keys.insert(unquoted(quoted))) {
                    let cause = format!(
                        "the key {} appears twice (a line merge can do that); keep one",
                        super::text::head(quoted, 80)
                    );
                    return Err(ParseError::at(text, last_string.start, cause));
                }
            }
            _ => {}
        }
        at += 1;
    }
    Ok(outermost)
}

/// The text of a JSON string.
fn unquoted(quoted: &str) -> Cow<'_, str> {
    if quoted.contains('\\') {
        serde_json::from_str(quoted).map_or(quoted.into(), Cow::Owned)
    } else {
        quoted[1..quoted.len() - 1].into()
    }
}
