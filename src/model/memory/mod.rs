//! Preferences and patterns, as files under `memory/`.

use serde::{Deserialize, Serialize};

/// One piece of evidence for or against a preference. It is stored in outboxes, as part of an act.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Feedback {
    pub(crate) agent: String,
    pub(crate) category: String,
    pub(crate) value: String,
    pub(crate) evidence: String,
    pub(crate) is_against: bool,
}

/// Whether a snapshot needs the file's content.
pub(crate) fn is_file(path: &str) -> bool {
    path.starts_with("memory/") && super::path::has_extension(path, "json")
}
