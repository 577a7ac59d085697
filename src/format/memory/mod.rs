//! Preferences and patterns, as files under `memory/`.

pub(crate) mod pattern;
pub(crate) mod preference;
mod shape;
pub(crate) mod words;

use serde::{Deserialize, Serialize};

use super::path;

/// One piece of evidence for or against a preference. It is stored in outboxes, inside an effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Feedback {
    pub(crate) agent: String,
    pub(crate) category: String,
    pub(crate) value: String,
    pub(crate) evidence: String,
    pub(crate) is_against: bool,
}

/// What a file under `memory/` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind<'a> {
    /// The preferences of the agent whose folder has this name.
    Preferences(&'a str),
    /// The pattern with this name.
    Pattern(&'a str),
}

impl<'a> Kind<'a> {
    pub(crate) fn of(file: &'a str) -> Option<Self> {
        let (folder, name) = file.strip_prefix("memory/")?.split_once('/')?;
        if name.eq_ignore_ascii_case(preference::FILE) {
            return Some(Self::Preferences(folder));
        }
        let is_plain = !name.contains('/') && !name.starts_with('.');
        (folder == pattern::FOLDER && is_plain && path::has_extension(name, "json"))
            .then(|| Self::Pattern(path::stem(name)))
    }
}
