//! The roles under `agents/`, each over `base.yaml`.

use crate::model::document::Flaw;
use crate::model::role::Role;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Team {}

impl Team {
    /// `content` is `None` if the file is gone.
    pub(super) fn apply(&mut self, _path: &str, _content: Option<Result<&[u8], Flaw>>) {}

    /// The role of the agent with this name or alias, in any letter case.
    pub(crate) fn role(&self, _agent: &str) -> Option<&Role> {
        None
    }

    /// Those that can be read, by name.
    pub(crate) fn roles(&self) -> impl Iterator<Item = &Role> {
        std::iter::empty()
    }
}
