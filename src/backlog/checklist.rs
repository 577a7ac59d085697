//! Any Markdown checklist. Its items wait for nothing, and one with items under it is their container.

use std::path::Path;

use super::boxes::Page;
use super::outline::{Entry, Link, Outline};
use crate::format::import::{self, Format};

pub(super) fn read(page: &Page, file: Option<&Path>) -> Outline {
    let stem = file
        .and_then(Path::file_stem)
        .map(|it| it.to_string_lossy().to_lowercase());
    let mut outline = Outline::new(Format::Checklist, stem.as_deref().unwrap_or("checklist"));
    page.name_unread(&mut outline);
    // For each box, the index of its entry, or else of its nearest ancestor's.
    let mut places = Vec::<Option<usize>>::new();
    for checkbox in &page.boxes {
        let parent = checkbox.parent.and_then(|at| places[at]);
        if checkbox.title.is_empty() {
            outline.leave_out(
                format!("line {}", checkbox.line),
                "a checkbox with nothing on its line",
            );
            places.push(parent);
            continue;
        }
        // The same words under another heading or parent are another item.
        let headings = Vec::from_iter(checkbox.sections.iter().map(|it| &*it.title));
        let above = parent.map(|at| &outline.entries[at].key);
        let key = import::digest(&(headings, above, &checkbox.title));
        if let Some(at) = parent {
            outline.entries[at].is_epic = true;
        }
        places.push(Some(outline.entries.len()));
        outline.entries.push(Entry {
            key,
            title: checkbox.title.clone(),
            text: checkbox.text.clone(),
            context: checkbox.context(),
            status: checkbox.status(),
            parents: parent.map(Link::At).into_iter().collect(),
            ..Entry::default()
        });
    }
    outline
}
