//! A transcript's entries as lines for a terminal.

use crate::format::text;
use crate::format::transcript::{Entry, Kind};

/// The entry's text under its label, cut after `most` lines.
pub(super) fn lines(entry: &Entry, most: usize) -> Vec<String> {
    let label = match entry.kind {
        Kind::Thought => "thought",
        Kind::Said => "said",
        Kind::Call => "call",
        Kind::Result => "result",
        Kind::Error => "error",
        Kind::Note => "note",
    };
    let tool = entry.tool.as_deref().filter(|_| entry.kind == Kind::Call);
    let body = text::inert(&tool.map_or(entry.text.clone(), |tool| {
        format!("{} {}", text::one_line(tool), entry.text)
    }));
    let mut body: Vec<_> = body.trim_end().split('\n').map(str::to_owned).collect();
    if body.len() - 1 > most {
        let more = format!("… {} more", text::count(body.len() - most, "line"));
        body.splice(most.., [more]);
    }
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels
        .zip(body)
        .map(|(label, line)| format!("{label:7} {line}").trim_end().to_owned())
        .collect()
}
