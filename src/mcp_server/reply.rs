//! Keeps each reply small enough for a model's context, and says what was left out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::arguments::Page;
use crate::format::document::{Document, raw};
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::format::{fields, text};
use crate::ops::{Explainer, Problem, Snapshot, view};

/// The most bytes of the queue's content in one reply. Some hosts refuse a reply of 25,000 tokens.
pub(super) const ROOM_BYTES: usize = 48 * 1024;
/// The size limit for one field of an entry in a listing.
const BRIEF_BYTES: usize = 300;
const USUAL_LIMIT: usize = 20;
const WARNINGS: usize = 10;
const NAMED_CUTS: usize = 20;

/// The keys of a task in a listing.
fn listed_keys() -> impl Iterator<Item = &'static str> {
    table::with(Trait::InListing).chain(["ready", "why"])
}

/// The task's fields, as far as they fit in `room` bytes. The reply's `cut` names the fields that
/// are shortened or left out.
pub(super) fn task(
    snapshot: &Snapshot,
    explainer: &Explainer<'_>,
    task: &Task,
    mut room: usize,
) -> Document {
    let view = view::runs::task(snapshot, explainer, task);
    let mut entries = Vec::from_iter(view.entries().enumerate());
    let is_needed = |key| {
        key == "file" || listed_keys().any(|it| it == key) || table::has(key, Trait::NeededToWork)
    };
    entries.sort_by_key(|(_, (key, value))| (!is_needed(key), value.get().len()));
    let (mut kept, mut cut) = (Vec::new(), Vec::new());
    for (at, (key, value)) in entries {
        let overhead = raw(key).get().len() + 2;
        let left = room.saturating_sub(overhead);
        let value = if value.get().len() <= left {
            value.to_owned()
        } else {
            cut.extend((cut.len() < NAMED_CUTS).then(|| text::head(key, 80)));
            if left < BRIEF_BYTES {
                continue;
            }
            raw(clip(&fields::text_or_json(value), left / 2))
        };
        room = left.saturating_sub(value.get().len());
        kept.push((at, key, value));
    }
    kept.sort_by_key(|(at, ..)| *at);
    let mut shown = Document::default();
    for (_, key, value) in kept {
        shown.set_raw(key, value);
    }
    shown.set("cut", &cut);
    shown
}

/// A task in a listing.
pub(super) fn brief(snapshot: &Snapshot, explainer: &Explainer<'_>, task: &Task) -> Document {
    pick(
        &view::runs::task(snapshot, explainer, task),
        &Vec::from_iter(listed_keys()),
        BRIEF_BYTES,
    )
}

/// The first few problems of freshly written tasks.
pub(super) fn warnings(problems: &[Problem]) -> Vec<String> {
    let shown = problems.iter().take(WARNINGS);
    shown
        .map(|problem| text::abridge(&problem.to_string(), 400))
        .collect()
}

/// Copies the fields named in `keys` that `view` has. A value over `max_bytes` is cut and ends in `…`.
pub(super) fn pick(view: &Document, keys: &[&str], max_bytes: usize) -> Document {
    let mut picked = Document::default();
    for (key, value) in keys.iter().filter_map(|key| Some((key, view.get(key)?))) {
        if value.get().len() <= max_bytes {
            picked.set_raw(key, value.to_owned());
        } else {
            let text = fields::text_or_json(value);
            picked.set(key, &format!("{}…", clip(&text, max_bytes)));
        }
    }
    picked
}

/// The page of `items` that `offset` and `limit` ask for, under `key`.
pub(super) fn page<T>(
    key: &str,
    items: &[T],
    page: &Page,
    show: impl Fn(&T) -> Document,
) -> Document {
    let offset = page.offset.unwrap_or(0).min(items.len());
    let limit = page.limit.unwrap_or(USUAL_LIMIT);
    let shown = within(items[offset..].iter().take(limit).map(show), ROOM_BYTES);
    let next = Some(offset + shown.len()).filter(|next| *next < items.len());
    let mut page = one(key, &shown);
    page.set("total", &items.len());
    page.set("next_offset", &next);
    page
}

/// The leading entries that fit in `room` bytes. The first entry is always included.
pub(super) fn within(entries: impl Iterator<Item = Document>, room: usize) -> Vec<Document> {
    let mut used = 0;
    let fitting = entries.enumerate().take_while(|(at, entry)| {
        used += size(entry) + 1;
        *at == 0 || used <= room
    });
    fitting.map(|(_, entry)| entry).collect()
}

/// The part of a file from `offset` that fits in `room`, as text or else as base64. For text,
/// offsets count bytes of the UTF-8 form.
pub(super) fn file(path: &str, bytes: &[u8], offset: usize, room: usize) -> Document {
    let mut shown = one("path", path);
    let (size, end) = if let Some(text) = text::decode(bytes) {
        let from = text.floor_char_boundary(offset);
        let part = clip(&text[from..], room);
        shown.set("text", part);
        (text.len(), from + part.len())
    } else {
        let from = offset.min(bytes.len());
        let end = bytes.len().min(from + room / 4 * 3);
        shown.set("base64", &STANDARD.encode(&bytes[from..end]));
        (bytes.len(), end)
    };
    shown.set("size", &size);
    shown.set("next_offset", &Some(end).filter(|end| *end < size));
    shown
}

pub(super) fn one(key: &str, value: &(impl serde::Serialize + ?Sized)) -> Document {
    let mut document = Document::default();
    document.set(key, value);
    document
}

pub(super) fn size(document: &Document) -> usize {
    raw(document).get().len()
}

/// The longest start of `text` that takes at most `room` bytes inside a JSON string.
pub(super) fn clip(text: &str, room: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(_, c)| {
        used += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..' ' => 6,
            _ => c.len_utf8(),
        };
        used > room
    });
    over.map_or(text, |(at, _)| &text[..at])
}
