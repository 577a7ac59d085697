//! `memory/AGENT/ambient.json`: signals that didn't wake an agent, kept until it next works.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::signal::{Form, Signal};
use crate::format::text;

pub(crate) const FILE: &str = "ambient.json";
pub(crate) const MOST_ITEMS: usize = 20;
const EVENT_BYTES: usize = 300;
const MESSAGE_BYTES: usize = 2_000;

/// A stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ambient {
    /// Oldest first.
    pub(crate) items: Vec<Item>,
    /// How many items were evicted to make room.
    pub(crate) dropped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) at: Timestamp,
    pub(crate) what: String,
    pub(crate) text: String,
    pub(crate) score: f64,
    /// True for a message or a reminder, which is meant for this agent alone. False for an event.
    pub(crate) addressed: bool,
}

impl Ambient {
    /// A full buffer evicts its least relevant item, so a flood of minor events can't push out anything else.
    pub(crate) fn add(&mut self, signal: &Signal, score: f64, at: Timestamp) {
        let addressed = !matches!(signal.form, Form::Event { .. });
        let room = if addressed {
            MESSAGE_BYTES
        } else {
            EVENT_BYTES
        };
        self.items.push(Item {
            at,
            what: signal.heading(),
            text: text::one_line(&text::abridge(&signal.text, room)),
            score,
            addressed,
        });
        while self.items.len() > MOST_ITEMS {
            let worth = |at: &usize| {
                (
                    self.items[*at].addressed,
                    (self.items[*at].score * 1000.0) as i64,
                )
            };
            let least = (0..self.items.len()).min_by_key(worth);
            self.items.remove(least.unwrap_or(0));
            self.dropped = self.dropped.saturating_add(1);
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |Item { at, what, text, .. }: &Item| {
            let line = format!("{}, {what}: {text}", at.strftime("%F %R UTC"));
            text::one_line(&text::abridge(
                line.trim_end_matches(": "),
                2 * MESSAGE_BYTES,
            ))
        };
        let more =
            (self.dropped > 0).then(|| format!("and {} more, which mattered less", self.dropped));
        self.items
            .iter()
            .take(MOST_ITEMS)
            .map(line)
            .chain(more)
            .collect()
    }
}
