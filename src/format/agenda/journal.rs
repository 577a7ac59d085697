//! `memory/AGENT/journal.json`: which day an agent has yet to sum up, and how often it was woken.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub(crate) const FILE: &str = "journal.json";

/// A stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Journal {
    /// The first day on which the agent worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_day: Option<Date>,
    /// The last day that was closed, so that a machine with a slow clock doesn't open it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) closed: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) open: Option<Day>,
    /// The last day on which other agents woke this agent, and how many times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) woken: Option<(Date, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Day {
    pub(crate) day: Date,
    pub(crate) ends: Timestamp,
    /// The ids of the latest tasks that the agent took.
    pub(crate) tasks: Vec<String>,
    /// How many tasks the agent took before those in `tasks`.
    pub(crate) earlier: u64,
}

/// The folder of an agent's summaries, with the final slash.
pub(crate) fn summaries(agent: &str) -> String {
    format!("memory/{agent}/summaries/")
}
