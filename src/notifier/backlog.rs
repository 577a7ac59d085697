//! The notices waiting for one target. The backlog stays small however many are added.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::digest::{Digest, Origin};
use crate::rules::report::notices::{Kind, Notice};

/// The most notices kept of each kind. The rest are only counted.
const MOST_KEPT: usize = 100;
/// Agents' messages are never reduced to a count, so more than this are refused.
const MOST_MESSAGES: usize = 20;

#[derive(Default)]
pub(super) struct Backlog {
    pub(super) origin: Origin,
    /// How many notices could not be delivered. The next digest reports the number.
    pub(super) lost: usize,
    events: BTreeMap<Kind, Vec<Notice>>,
    omitted: BTreeMap<Kind, usize>,
    messages: VecDeque<Notice>,
    /// Events and messages take turns, so that neither starves the other.
    is_messages_turn: bool,
}

impl Backlog {
    /// Adds a notice, and returns whether it was accepted.
    pub(super) fn put(&mut self, notice: &Notice) -> bool {
        if notice.kind == Kind::Message {
            let has_room = self.messages.len() < MOST_MESSAGES;
            self.messages.extend(has_room.then(|| notice.clone()));
            return has_room;
        }
        match self.events.entry(notice.kind).or_default() {
            kept if kept.len() < MOST_KEPT => kept.push(notice.clone()),
            _ => *self.omitted.entry(notice.kind).or_default() += 1,
        }
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.messages.is_empty()
    }

    /// Takes the next digest: all the events, or as many messages as `listed` says can be shown.
    pub(super) fn take(&mut self, listed: impl FnOnce(&Digest) -> usize) -> Digest {
        let mut digest = Digest {
            lost: mem::take(&mut self.lost),
            ..Digest::new(self.origin.clone(), Vec::new())
        };
        if self.events.is_empty() || (self.is_messages_turn && !self.messages.is_empty()) {
            digest.notices = mem::take(&mut self.messages).into();
            // At least one is taken, so that a message that can never be shown doesn't block the rest.
            let shown = listed(&digest).max(1).min(digest.notices.len());
            self.messages = digest.notices.split_off(shown).into();
            self.is_messages_turn = false;
        } else {
            digest.notices = mem::take(&mut self.events)
                .into_values()
                .flatten()
                .collect();
            digest.omitted = mem::take(&mut self.omitted);
            self.is_messages_turn = true;
        }
        digest
    }
}
