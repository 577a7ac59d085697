//! Copies some pages of a PDF into small PDFs of their own, so that a long file can be asked about in parts.

use hayro_write::hayro_syntax::Pdf;
use hayro_write::pdf_writer::{self, Ref};
use hayro_write::{ChunkSettings, ExtractionQuery, extract};

use crate::llm::Media;

/// About 16,000 tokens, which any model that can see has room for.
pub(super) const PAGES: usize = 10;

/// Excerpts that hold the pages at `indexes`, in order. `None` if a page can't be copied.
pub(super) fn of(name: &str, bytes: &[u8], indexes: &[usize]) -> Option<Vec<Media>> {
    let pdf = Pdf::new(bytes.to_vec()).ok()?;
    // Pages may all name one list of every picture in the file, which each excerpt would then repeat.
    let mut room_bytes = 4 * bytes.len() + (8 << 20);
    let excerpt = |indexes: &[usize]| {
        let copy = copy(&pdf, indexes)?;
        room_bytes = room_bytes.checked_sub(copy.len())?;
        let numbers = Vec::from_iter(indexes.iter().map(|index| (index + 1).to_string()));
        let name = format!("{name}, page {}", numbers.join(", "));
        Some(Media::new(
            &name,
            "application/pdf",
            &copy,
            indexes.len() as u32,
        ))
    };
    indexes.chunks(PAGES).map(excerpt).collect()
}

fn copy(pdf: &Pdf, indexes: &[usize]) -> Option<Vec<u8>> {
    let mut next = Ref::new(1);
    let catalog = next.bump();
    let queries = Vec::from_iter(indexes.iter().copied().map(ExtractionQuery::new_page));
    let copied = extract(
        pdf,
        Box::new(|| next.bump()),
        ChunkSettings::default(),
        &queries,
    )
    .ok()?;
    let pages = Result::<Vec<_>, _>::from_iter(copied.root_refs).ok()?;
    let mut file = pdf_writer::Pdf::new();
    file.catalog(catalog).pages(copied.page_tree_parent_ref);
    file.pages(copied.page_tree_parent_ref)
        .count(pages.len() as i32)
        .kids(pages);
    file.extend(&copied.chunk);
    Some(file.finish())
}
