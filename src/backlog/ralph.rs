//! Ralph: `prd.json`, whose stories are done one after the other.

use std::path::Path;
use std::sync::Arc;

use super::files;
use super::json::{Object, about, paragraphs};
use super::outline::{self, Entry, Link, Outline, Status};
use crate::format::fields;
use crate::format::import::Format;

const STORIES: &str = "userStories";
const TEXT: [(&str, &str); 3] = [
    ("description", ""),
    ("acceptanceCriteria", "Acceptance criteria"),
    ("notes", "Notes"),
];
/// The keys that say something other than what to do.
const OTHER_KEYS: [&str; 4] = ["id", "title", "priority", "passes"];

pub(super) fn is_one(file: &Object) -> bool {
    file.has(STORIES)
}

pub(super) fn read(plan: &Object, file: Option<&Path>) -> Result<Outline, String> {
    let branch = plan.name("branchName");
    let feature = branch.rsplit('/').next().filter(|it| !it.is_empty());
    let mut outline = Outline::new(Format::Ralph, feature.unwrap_or("ralph"));
    let context = Arc::<str>::from(paragraphs([plan.text("project"), plan.text("description")]));
    let mut stories = Vec::new();
    for (number, story) in (1..).zip(plan.list(STORIES)?) {
        let id = Some(story.name("id")).filter(|id| !id.is_empty());
        let id = id.unwrap_or_else(|| format!("{number}"));
        stories.push(ranked(&story, &id, &context).map_err(about("story", &id))?);
    }
    stories.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    // A story that passed out of turn must not let the next one overtake an open one.
    let mut last_open = None;
    for (at, (_, mut entry)) in stories.into_iter().enumerate() {
        if !entry.status.is_closed() {
            entry.after.extend(last_open.replace(at).map(Link::At));
        }
        entry.after.extend(at.checked_sub(1).map(Link::At));
        outline.entries.push(entry);
    }
    outline.scope = Some(branch).filter(|it| !it.is_empty());
    if let Some(file) = file {
        files::attach(&mut outline, file, &["progress.txt"])?;
    }
    Ok(outline)
}

/// The story, and its turn. One with no `priority` comes last.
fn ranked(story: &Object, id: &str, context: &Arc<str>) -> Result<(f64, Entry), String> {
    if !story.has("passes") && story.has("status") {
        return Err(story.mistake("passes", "true or false, since Ralph reads no `status`"));
    }
    let rank = |raw| {
        let rank =
            fields::number(raw).or_else(|| story.word("priority").strip_prefix('p')?.parse().ok());
        rank.ok_or_else(|| story.mistake("priority", "a number, with 1 for the first story"))
    };
    let rank = story.get("priority").map(rank).transpose()?;
    // Ralph's agent reads the whole story, whatever keys its author gave it.
    let is_known = |key: &str| OTHER_KEYS.contains(&key) || TEXT.iter().any(|it| it.0 == key);
    let more = story
        .entries()
        .map(|(key, _)| (key, key))
        .filter(|(key, _)| !is_known(key));
    let entry = Entry {
        key: id.to_owned(),
        title: story.text("title"),
        text: story.sections(&Vec::from_iter(TEXT.into_iter().chain(more))),
        context: vec![context.clone()],
        priority: rank.map(outline::priority_of_rank),
        status: if story.switch("passes")? {
            Status::done()
        } else {
            Status::Open
        },
        ..Entry::default()
    };
    Ok((rank.unwrap_or(f64::INFINITY), entry))
}
