//! Every relative link leads somewhere, and the README leads to every page.

use std::path::Path;

use super::pages::{Page, manual, matching};
use crate::support::project;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let examples = matching("examples/**/*.md");
    let examples = examples.iter().map(|path| Page::read(path));
    let mut broken = Vec::new();
    for page in manual().into_iter().chain(examples) {
        let links = page.links.iter().filter(|link| !resolves(&page.path, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.path)));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    for (link, is_sound) in [
        ("#limits", true),
        ("../README.md#limits", true),
        ("../examples/games", true),
        ("#nowhere", false),
        ("workers.md#nowhere", false),
        ("README.md", false),
    ] {
        assert_eq!(resolves("docs/tasks.md", link), is_sound, "{link}");
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = manual();
    let (readme, rest) = pages.split_first().unwrap();
    let mut unlisted = Vec::from_iter(rest.iter().map(|page| &page.path));
    unlisted.retain(|path| !readme.links.iter().any(|link| link.starts_with(*path)));
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

/// Links to other sites aren't followed.
fn resolves(page: &str, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => Path::new(page).with_file_name(file).display().to_string(),
    };
    let has_anchor = || Page::read(&target).anchors.iter().any(|it| it == anchor);
    link.contains("://") || (project(&target).exists() && (anchor.is_empty() || has_anchor()))
}
