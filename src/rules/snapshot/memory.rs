//! Preferences and patterns, as a snapshot holds them.

use crate::model::document::Flaw;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {}

impl Memory {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(&mut self, _path: &str, _content: Option<Result<&[u8], Flaw>>) {}
}
