//! What a model or a command is told about its bench.

use crate::model::text;

/// How many files are named in one list.
const NAMED: usize = 20;

pub(super) const INPUTS: &str = include_str!("prompts/inputs.md");
pub(super) const RESTORED: &str = include_str!("prompts/restored.md");
pub(super) const LEFT_OUT: &str = include_str!("prompts/left-out.md");
pub(super) const CHECK: &str = include_str!("prompts/check.md");

#[derive(Default)]
pub(super) struct Briefing(Vec<String>);

impl Briefing {
    /// Adds a paragraph, with `values` in the places of its `{}`s.
    pub(super) fn say(&mut self, template: &str, values: &[&str]) {
        let values = values.iter().copied().chain(std::iter::repeat(""));
        let pieces = template.trim().split("{}").zip(values);
        self.0.push(pieces.flat_map(<[_; 2]>::from).collect());
    }

    pub(super) fn finish(self) -> String {
        self.0.join("\n\n")
    }
}

/// The first of `names`, of which there are `count` in all, on one line.
pub(super) fn list(names: impl IntoIterator<Item = impl AsRef<str>>, count: usize) -> String {
    let shown = |name: &str| text::one_line(text::head(name, 200));
    let names = names.into_iter().take(NAMED);
    let names: Vec<_> = names.map(|name| shown(name.as_ref())).collect();
    match count.saturating_sub(names.len()) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
