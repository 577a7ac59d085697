//! The flows and their runs, as a snapshot holds them.

use crate::model::document::Flaw;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flows {}

impl Flows {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(&mut self, _path: &str, _content: Option<Result<&[u8], Flaw>>) {}
}
