//! The JSON that trackers write, whose ids are numbers or strings and whose fields may all be missing.

use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;

use crate::format::document::{self, Document, ParseError};
use crate::format::{fields, limits, task_file, text};

pub(super) struct Object(Document);

/// The objects of a file that has one, a list of them, one a line, or a list for each page of a reply.
/// Any other JSON gives one empty object.
pub(super) fn objects(text: &str) -> Result<Vec<Object>, ParseError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut values = Vec::new();
    while let Some(value) = stream.next() {
        let value = value.map_err(|error| document::syntax_flaw(text, &error))?;
        match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            Ok(list) => values.extend(list),
            Err(_) => values.push(value),
        }
        // `task-master list --format json` draws a box with advice after the JSON.
        if text[stream.byte_offset()..]
            .trim_start()
            .starts_with(['╭', '┌'])
        {
            break;
        }
    }
    if values.len() > limits::ROWS {
        return Err(ParseError::new(super::outline::too_many()));
    }
    if !values.iter().all(|value| value.get().starts_with('{')) {
        return Ok(vec![Object(Document::default())]);
    }
    let object = |value| task_file::object(text, value, limits::NESTING).map(Object);
    values.into_iter().map(object).collect()
}

impl Object {
    pub(super) fn of(raw: &RawValue) -> Option<Self> {
        fields::object(raw).map(Self)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.has_key(key)
    }

    pub(super) fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.get(key).filter(|raw| !fields::is_blank(raw))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.entries()
    }

    pub(super) fn object(&self, key: &str) -> Option<Self> {
        Self::of(self.get(key)?)
    }

    /// An id or a keyword. Empty if it is missing.
    pub(super) fn name(&self, key: &str) -> String {
        let name = |raw| fields::name(raw).unwrap_or_else(|_| fields::text_or_json(raw));
        self.get(key).map(name).unwrap_or_default()
    }

    /// A keyword in lower case, with `_` between its words.
    pub(super) fn word(&self, key: &str) -> String {
        let word = String::from_iter(self.name(key).nfkc()).to_lowercase();
        word.trim_end_matches('.').replace([' ', '-'], "_")
    }

    /// Prose. A list is given with an item on each line.
    pub(super) fn text(&self, key: &str) -> String {
        let Some(raw) = self.get(key) else {
            return String::new();
        };
        let text = match serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
            Ok(list) => {
                let line = |item| format!("- {}\n", fields::text_or_json(item));
                list.into_iter().map(line).collect()
            }
            Err(_) => fields::text_or_json(raw),
        };
        text.replace("\r\n", "\n").trim().to_owned()
    }

    /// The fields that are set, each under its heading.
    pub(super) fn sections(&self, parts: &[(&str, &str)]) -> String {
        let sections = parts
            .iter()
            .map(|(key, heading)| section(heading, &self.text(key)));
        paragraphs(sections)
    }

    pub(super) fn switch(&self, key: &str) -> Result<bool, String> {
        match self.word(key).as_str() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" | "" => Ok(false),
            _ => Err(self.mistake(key, "true or false")),
        }
    }

    pub(super) fn names(&self, key: &str) -> Result<Vec<String>, String> {
        let names = self.get(key).map_or(Ok(Vec::new()), fields::names);
        names.map_err(|_| self.mistake(key, "a list of ids"))
    }

    /// A list of objects, which GitHub may wrap as `nodes`.
    pub(super) fn list(&self, key: &str) -> Result<Vec<Self>, String> {
        if let Some(wrapper) = self.object(key).filter(|it| it.has("nodes")) {
            return wrapper.list("nodes");
        }
        let list = self
            .get(key)
            .map(|raw| serde_json::from_str::<Vec<Document>>(raw.get()));
        let list = list
            .transpose()
            .map_err(|_| self.mistake(key, "a list of objects"))?;
        Ok(list.into_iter().flatten().map(Self).collect())
    }

    pub(super) fn mistake(&self, key: &str, expected: &str) -> String {
        let value = self.get(key).map_or("missing", RawValue::get);
        let value = text::one_line(&text::abridge(value, 80));
        format!("`{key}` is {value}: expected {expected}")
    }
}

/// `text` under `heading`, or nothing if there is no text.
pub(super) fn section(heading: &str, text: &str) -> String {
    match heading.is_empty() || text.is_empty() {
        true => text.to_owned(),
        false => format!("## {heading}\n\n{text}"),
    }
}

pub(super) fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n")
}

/// Puts the item that an error is about in front of it.
pub(super) fn about(noun: &str, id: &str) -> impl Fn(String) -> String + use<> {
    let item = format!("{noun} {}", text::one_line(text::head(id, 80)));
    move |why| format!("{item}: {why}")
}
