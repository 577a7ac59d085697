//! A backlog from another tool, in the one form that `import` publishes.

mod record;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text;
pub(crate) use record::{KEY, Marks, Record, digest, lift_hold};

const SLUG_BYTES: usize = 60;

/// The words are stored in tasks, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    Beads,
    TaskMaster,
    BacklogMd,
    SpecKit,
    Ralph,
    Github,
    Checklist,
}

/// The items of one list. Their keys mean nothing outside it.
#[derive(Clone, Debug)]
pub(crate) struct Backlog {
    pub(crate) format: Format,
    /// What to call it, if the queue doesn't know it yet.
    pub(crate) name: String,
    /// The tag, feature or repository that it says it is for.
    pub(crate) scope: Option<String>,
    /// Its path as people know it, or `-` for stdin.
    pub(crate) file: String,
    /// A hash of its full path, which tells apart two projects' files.
    pub(crate) place: String,
    pub(crate) items: Vec<Item>,
    /// What every open item is given to read, each at a path that contains the content's hash.
    pub(crate) documents: Vec<(String, Arc<[u8]>)>,
}

/// Items name each other by their index in the backlog. The open ones form no cycle.
#[derive(Clone, Debug, Default)]
pub(crate) struct Item {
    /// Its id at the source, which other items may have too.
    pub(crate) key: String,
    pub(crate) title: String,
    /// All that an agent is told.
    pub(crate) input: String,
    /// A hash of its own text without the title, if it has any.
    pub(crate) text_hash: Option<String>,
    pub(crate) url: Option<String>,
    pub(crate) priority: Option<f64>,
    pub(crate) not_before: Option<Timestamp>,
    /// How it ended, and a sentence that says so.
    pub(crate) closed: Option<(Closure, String)>,
    /// Why it must not start.
    pub(crate) hold: Option<String>,
    pub(crate) after: Vec<usize>,
    pub(crate) children: Vec<usize>,
    pub(crate) parent: Option<usize>,
    /// Whether its children are all of its work.
    pub(crate) is_container: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Closure {
    Done,
    Cancelled,
    /// It gets no task. One that it has already is cancelled.
    Deleted,
}

pub(crate) fn words(title: &str) -> impl Iterator<Item = &str> {
    let words = title.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty())
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Beads => "Beads",
            Self::TaskMaster => "Task Master",
            Self::BacklogMd => "Backlog.md",
            Self::SpecKit => "Spec Kit",
            Self::Ralph => "Ralph",
            Self::Github => "GitHub issues",
            Self::Checklist => "Markdown checklist",
        }
    }

    /// Whether an item may get another key when the list is rearranged.
    pub(crate) fn renumbers(self) -> bool {
        !matches!(self, Self::Beads | Self::BacklogMd | Self::Github)
    }

    /// The part of a key that outlasts a change of the project's prefix, as from `task-4` to `BACK-4`.
    pub(crate) fn without_prefix(self, key: &str) -> &str {
        match (self, key.rsplit_once('-')) {
            (Self::Beads | Self::BacklogMd, Some((_, rest))) => rest,
            _ => key,
        }
    }

    /// Whether a file may be any selection of the tracker's items.
    pub(crate) fn is_export(self) -> bool {
        matches!(self, Self::Beads | Self::Github)
    }
}

/// `words` as a part of an id that needs no quotes in a shell.
pub(crate) fn slug(words: &str) -> String {
    let parts = words.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    let joined = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("-");
    let slug = text::head(&joined, SLUG_BYTES).trim_matches(['-', '.']);
    if slug.is_empty() { "item" } else { slug }.to_owned()
}
