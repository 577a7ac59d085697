//! Counts the commits that one process has seen land, whoever made them.

use std::collections::BTreeMap;

use crate::format::commit::{self, CommitAction};

#[derive(Clone, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) pushes: u64,
    /// The races that the writers of those commits had lost first.
    pub(crate) lost_races: u64,
    pub(crate) actions: BTreeMap<String, u64>,
}

impl Traffic {
    pub(super) fn count(&mut self, message: &str) {
        self.pushes += 1;
        self.lost_races += u64::from(commit::lost_races(message));
        for action in commit::actions(message).filter(|it| !matches!(it, CommitAction::Unknown(_)))
        {
            *self.actions.entry(action.to_string()).or_default() += 1;
        }
    }
}
