//! The board's columns.

use serde::{Deserialize, Serialize};

use crate::format::record::State;
use crate::rules::report::explain::Phase;

/// Their serialized names are a stable API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Column {
    Blocked,
    Ready,
    Running,
    Needs,
    Done,
    Stopped,
}

impl Column {
    pub(crate) const ALL: [Self; 6] = [
        Self::Blocked,
        Self::Ready,
        Self::Running,
        Self::Needs,
        Self::Done,
        Self::Stopped,
    ];

    /// A pause is one decision about many tasks, so none of them needs a person by itself.
    pub(super) fn of(phase: Phase, is_paused: bool, awaits_merge: bool) -> Self {
        match phase {
            _ if awaits_merge => Self::Needs,
            Phase::Held if is_paused => Self::Blocked,
            Phase::Held | Phase::Stale | Phase::Stored(State::Waiting) => Self::Needs,
            Phase::Blocked | Phase::Stored(State::Suspended) => Self::Blocked,
            Phase::Ready | Phase::Stored(State::Pending) => Self::Ready,
            Phase::Reviewing | Phase::Silent | Phase::Stored(State::Assigned) => Self::Running,
            Phase::Stored(State::Completed | State::Skipped) => Self::Done,
            Phase::Stored(State::Failed | State::Cancelled) => Self::Stopped,
        }
    }
}
