//! A backlog as its source states it, in terms that all the formats share.

use std::sync::Arc;

use jiff::Timestamp;

use super::Reading;
use super::graph::Graph;
use crate::format::import::{self, Backlog, Closure, Format};
use crate::format::{limits, text};

pub(super) struct Outline {
    pub(super) format: Format,
    pub(super) name: String,
    pub(super) scope: Option<String>,
    pub(super) entries: Vec<Entry>,
    pub(super) documents: Vec<(String, Arc<[u8]>)>,
    pub(super) left_out: Vec<(String, String)>,
    pub(super) notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) title: String,
    pub(super) text: String,
    /// What the file says about several items at once, such as the goal under their heading.
    pub(super) context: Vec<Arc<str>>,
    pub(super) url: Option<String>,
    pub(super) priority: Option<f64>,
    pub(super) not_before: Option<Timestamp>,
    pub(super) status: Status,
    pub(super) after: Vec<Link>,
    pub(super) parents: Vec<Link>,
    /// Whether it has no work of its own, even once its children are finished.
    pub(super) is_epic: bool,
}

#[derive(Clone, Default)]
pub(super) enum Status {
    #[default]
    Open,
    /// Someone has it in progress. Its children are free to start.
    Taken(String),
    /// It is not to start, and nor are its children.
    Held(String),
    /// With the source's words on that, if it has any.
    Closed(Closure, String),
}

#[derive(Clone)]
pub(super) enum Link {
    Key(String),
    /// An index in the outline.
    At(usize),
}

pub(super) fn too_many() -> String {
    format!("it has more items than the limit of {}", limits::ROWS)
}

/// P0 is critical, P1 high, P2 normal and P3 low. Later ranks lie between low and 0.
pub(super) fn priority_of_rank(rank: f64) -> f64 {
    match rank {
        ..1.0 => 10.0,
        ..2.0 => 6.0,
        ..3.0 => 3.0,
        _ => (1000.0 / (rank - 2.0)).round() / 1000.0,
    }
}

/// Reads `high`, `P1` and the like.
pub(super) fn priority_of_word(word: &str) -> Option<f64> {
    let word = word.trim().to_lowercase();
    let rank = match word.as_str() {
        "critical" | "urgent" | "highest" => 0,
        "high" => 1,
        "medium" | "normal" => 2,
        "low" => 3,
        "lowest" => 4,
        _ => word.strip_prefix('p')?.parse::<u8>().ok()?,
    };
    Some(priority_of_rank(rank.into()))
}

impl Status {
    pub(super) fn done() -> Self {
        Self::Closed(Closure::Done, String::new())
    }

    pub(super) fn taken_by(who: &str) -> Self {
        Self::Taken(match who {
            "" => "it is in progress at the source".to_owned(),
            who => format!("{} has it in progress", text::head(who, 80)),
        })
    }

    /// Any status other than open, closed and in progress.
    pub(super) fn other(word: &str) -> Self {
        Self::Held(format!(
            "its status at the source is \"{}\"",
            text::head(word, 80)
        ))
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self, Self::Closed(..))
    }
}

impl Entry {
    /// Holds an item that is otherwise free to start.
    pub(super) fn hold(&mut self, why: String) {
        if matches!(self.status, Status::Open) {
            self.status = Status::Held(why);
        }
    }

    pub(super) fn is_deleted(&self) -> bool {
        matches!(self.status, Status::Closed(Closure::Deleted, _))
    }

    pub(super) fn label(&self, format: Format) -> String {
        match format {
            Format::Checklist => format!("\"{}\"", text::head(&self.title, 80)),
            Format::Github => format!("#{}", self.key),
            _ => text::head(&self.key, 80).to_owned(),
        }
    }
}

impl Outline {
    pub(super) fn new(format: Format, name: &str) -> Self {
        Self {
            format,
            name: import::slug(name),
            scope: None,
            entries: Vec::new(),
            documents: Vec::new(),
            left_out: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn leave_out(&mut self, what: impl Into<String>, why: &str) {
        self.left_out.push((what.into(), why.to_owned()));
    }

    /// `file` and `place` say where it was read, as [`Backlog`] has them.
    pub(super) fn resolve(mut self, (file, place): (String, String)) -> Result<Reading, String> {
        if self.entries.len() > limits::ROWS {
            return Err(too_many());
        }
        let graph = Graph::of(&self)?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        for at in 0..self.entries.len() {
            let item = graph.item(at);
            bytes += item.input.len();
            limits::check_size("the text of its tasks", bytes, limits::BATCH_BYTES)?;
            items.push(item);
        }
        let (repeated, orphans) = (graph.repeated_keys(), graph.orphans().join(", "));
        if !orphans.is_empty() {
            (self.notes).push(format!(
                "these name a parent that the source doesn't have, and stand alone: {orphans}"
            ));
        }
        if !repeated.is_empty() && self.format != Format::Checklist {
            let repeated = repeated.join(", ");
            (self.notes).push(format!(
                "these ids repeat, and each item gets its own task: {repeated}"
            ));
        }
        for entry in self.entries.iter().filter(|entry| entry.is_deleted()) {
            (self.left_out).push((entry.key.clone(), "deleted at the source".to_owned()));
        }
        Ok(Reading {
            backlog: Backlog {
                format: self.format,
                name: self.name,
                scope: self.scope,
                file,
                place,
                items,
                documents: self.documents,
            },
            left_out: self.left_out,
            notes: self.notes,
        })
    }
}
