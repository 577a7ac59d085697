//! The task types that gitcrew itself gives a meaning to.

use std::fmt;

use serde::{Serialize, Serializer};

/// The prefix of every built-in type. It is reserved for later ones too.
const PREFIX: &str = "gitcrew.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    /// A request that an assistant plans, delegates and reports on.
    Ask,
    /// An agent writes a new role.
    Hire,
    /// A run of the architect, which builds a Python agent from an idea.
    Architect,
    /// An agent sums up its working day.
    Summary,
    /// Publishes a task for each item of a list, waits for them and gathers their results.
    Each,
    /// Merges a completed task's commit.
    Merge,
    /// Runs the operator's hook for a completed task.
    Hook,
    /// Stands for the tasks that it depends on, as an epic does, and completes with them.
    Container,
}

/// Which workers may claim a task of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TakenBy {
    /// No model is needed, so any worker does it for free.
    AnyWorker,
    /// The agent that the task names, whatever its capabilities.
    ItsAgent,
    /// As for a user's own type: a worker that has the capability.
    Capability,
    /// It is never run: a rule completes it.
    Nobody,
}

impl Builtin {
    const ALL: [Self; 8] = [
        Self::Ask,
        Self::Hire,
        Self::Architect,
        Self::Summary,
        Self::Each,
        Self::Merge,
        Self::Hook,
        Self::Container,
    ];

    /// `kind` is a task's `type`, in lower case.
    pub(crate) fn of(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.as_str() == kind)
    }

    /// Whether `kind` is a built-in type, or could become one in a later release.
    pub(crate) fn is_reserved(kind: &str) -> bool {
        kind.starts_with(PREFIX)
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Ask => "gitcrew.ask",
            Self::Hire => "gitcrew.hire",
            Self::Architect => "gitcrew.architect",
            Self::Summary => "gitcrew.summary",
            Self::Each => "gitcrew.each",
            Self::Merge => "gitcrew.merge",
            Self::Hook => "gitcrew.hook",
            Self::Container => "gitcrew.container",
        }
    }

    /// `merge` for `gitcrew.merge`.
    pub(crate) fn short_name(self) -> &'static str {
        &self.as_str()[PREFIX.len()..]
    }

    pub(crate) fn taken_by(self) -> TakenBy {
        match self {
            Self::Each | Self::Merge | Self::Hook => TakenBy::AnyWorker,
            Self::Ask | Self::Hire | Self::Summary => TakenBy::ItsAgent,
            Self::Architect => TakenBy::Capability,
            Self::Container => TakenBy::Nobody,
        }
    }

    /// Whether its result only describes other work. Such a result may quote the marker with which
    /// an agent asks for approval, and the quote must not count.
    pub(crate) fn only_reports(self) -> bool {
        match self {
            Self::Hire | Self::Summary | Self::Merge | Self::Hook | Self::Container => true,
            Self::Ask | Self::Architect | Self::Each => false,
        }
    }

    /// Whether its result may add a role to the team.
    pub(crate) fn hires(self) -> bool {
        match self {
            Self::Hire | Self::Architect => true,
            Self::Ask | Self::Summary | Self::Each | Self::Merge | Self::Hook | Self::Container => {
                false
            }
        }
    }

    pub(crate) fn is_merge_or_hook(self) -> bool {
        matches!(self, Self::Merge | Self::Hook)
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Builtin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
