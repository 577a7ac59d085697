//! Changes a few keys of a role's file, and leaves the rest as its author wrote it.

use serde_json::Value;

use crate::format::document::{self, Source};
use crate::format::{path, yaml};

/// Sets each key at the top level, or removes it if its value is null. `None` if the file is
/// written in a way that this can't follow.
pub(crate) fn with(file: &str, bytes: &[u8], changes: &[(&str, Value)]) -> Option<Vec<u8>> {
    let mut wanted = yaml::parse(bytes).ok()?.json();
    for (key, value) in changes {
        match value {
            Value::Null => wanted.as_object_mut()?.shift_remove(*key),
            value => wanted
                .as_object_mut()?
                .insert((*key).to_owned(), value.clone()),
        };
    }
    let edited = if path::has_extension(file, "json") {
        let mut fields = Source::from_bytes(bytes).ok()?.object().ok()?;
        for (key, value) in changes {
            match value {
                Value::Null => fields.remove(key),
                value => fields.set(key, value),
            }
        }
        fields.to_bytes()
    } else {
        lines_with(&document::decode(bytes).ok()?, changes).into_bytes()
    };
    (yaml::parse(&edited).ok()?.json() == wanted).then_some(edited)
}

/// Applies `changes` line by line. A new key goes before the first key, where it can't become part
/// of a multi-line string.
fn lines_with(text: &str, changes: &[(&str, Value)]) -> String {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
    for (key, value) in changes {
        let is_it = |line: &String| {
            line.split(':')
                .next()
                .is_some_and(|it| it.trim_end() == *key)
        };
        let old = lines.iter().position(is_it);
        old.into_iter().for_each(|at| drop(lines.remove(at)));
        let first = || {
            lines
                .iter()
                .position(|line| line.starts_with(char::is_alphabetic))
        };
        if !value.is_null() {
            let at = old.or_else(first).unwrap_or(0);
            lines.insert(at, format!("{key}: {value}{end}"));
        }
    }
    lines.concat()
}
