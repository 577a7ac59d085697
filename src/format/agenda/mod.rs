//! What wakes agents (schedules, events, messages and working hours), and the records of their working days.

pub(crate) mod ambient;
pub(crate) mod hours;
pub(crate) mod interests;
pub(crate) mod journal;
pub(crate) mod schedule;
pub(crate) mod signal;
pub(crate) mod zone;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{path, yaml};

pub(crate) const NOTE_BYTES: usize = 16 * 1024;

/// The kinds of agenda file whose content a snapshot needs. An agent is identified by its folder's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind<'a> {
    Schedule,
    /// The record of when the named schedule last fired.
    Fired(&'a str),
    /// An event whose time hasn't come.
    Event,
    Message(&'a str),
    Reminder(&'a str),
    Ambient(&'a str),
    Journal(&'a str),
    Note,
}

impl<'a> Kind<'a> {
    pub(crate) fn of(file: &'a str) -> Option<Self> {
        let (top, rest) = file.split_once('/')?;
        if !matches!(top, "inbox" | "schedules" | "memory") || file.contains("/.") {
            return None;
        }
        let is_json = path::has_extension(file, "json");
        match (top, Vec::from_iter(rest.split('/')).as_slice()) {
            ("inbox", [agent, name]) if !is_litter(name) => Some(Self::Message(agent)),
            ("schedules", [_]) if yaml::is_file(file) => Some(Self::Schedule),
            ("schedules", ["fired", _]) if is_json => Some(Self::Fired(path::stem(file))),
            ("schedules", ["events", _]) if is_json => Some(Self::Event),
            ("schedules", ["reminders", agent, _]) if is_json => Some(Self::Reminder(agent)),
            ("memory", [agent, ambient::FILE]) => Some(Self::Ambient(agent)),
            ("memory", [agent, journal::FILE]) => Some(Self::Journal(agent)),
            ("memory", [_, "notes", _]) if path::has_extension(file, "md") => Some(Self::Note),
            _ => None,
        }
    }
}

/// Whether to ignore a file in an inbox. An editor's backup would be delivered as a second message,
/// and a README or an operating system's file is no message.
fn is_litter(name: &str) -> bool {
    let lower = name.to_lowercase();
    name.ends_with(['~', '#'])
        || path::stem(&lower) == "readme"
        || ["thumbs.db", "desktop.ini"].contains(&lower.as_str())
}

/// Something that an agent does for itself or to a colleague. It is stored in outboxes, inside an effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "deed", rename_all = "snake_case")]
pub(crate) enum AgendaEffect {
    Send {
        to: String,
        text: String,
        priority: String,
    },
    Remind {
        id: String,
        text: String,
        at: Timestamp,
        /// An edit must not bring back a reminder that has fired meanwhile.
        is_edit: bool,
    },
    Unremind {
        id: String,
    },
    /// An empty text deletes the note.
    Note {
        name: String,
        text: String,
    },
    /// Adds a role, given as the JSON of a [`super::hire::Candidate`].
    Hire {
        candidate: String,
    },
    /// Activates an inactive role.
    Activate {
        name: String,
    },
}

impl AgendaEffect {
    /// The free text that a model wrote in this effect.
    pub(crate) fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Send { text, .. } | Self::Remind { text, .. } => vec![text],
            Self::Note { name, text } => vec![name, text],
            Self::Hire { candidate } => vec![candidate],
            Self::Unremind { .. } | Self::Activate { .. } => Vec::new(),
        }
    }
}
