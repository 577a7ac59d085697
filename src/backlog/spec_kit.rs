//! Spec Kit: `specs/NAME/tasks.md`, whose order says what waits for what.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::boxes::{Checkbox, Page};
use super::files;
use super::outline::{self, Entry, Link, Outline, Status};
use super::pattern;
use crate::format::import::{self, Format};

/// A larger group gets a container, for which the next group waits in place of each of its tasks.
const LARGE_GROUP: usize = 30;

/// The marks that [`with_headings_as_boxes`] gives a task whose state it can't tell. [`boxes`](super::boxes) knows them.
pub(super) const PARTLY_TICKED: char = '◐';
pub(super) const NO_BOX: char = '◌';

/// The id, the marks such as `[P]` and `[US1]`, and the rest.
static TASK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[*_`\[]*(T[0-9]+(?:[.-]?[a-zA-Z0-9]{1,3})?)[*_`\]]*[:.]?((?:[\s*`]*\[[\w-]{1,12}\][*`]*)*)(?:\s+[-–—:]\s)?(\s.*|$)",
    )
});
static DEPENDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\bdepends? on:?((?:(?:[\s,&+*`–-]|and\b|to\b|through\b)*T[0-9]+[a-z]?\b)+)")
});
static ID_OR_RANGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(T[0-9]+[a-z]?)(?:\s*(?:-|–|to|through)\s*(T[0-9]+[a-z]?))?"));
static PRIORITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\((?:priority:?\s*)?(P[0-9])\b"));

/// A plan may end with checklists of its own, and a checklist may mention a T1.
pub(super) fn is_one(page: &Page) -> bool {
    let outer = page.boxes.iter().filter(|it| it.parent.is_none());
    let numbered = Vec::from_iter(page.boxes.iter().filter(|it| TASK.is_match(&it.title)));
    let is_in_phase = |it: &&Checkbox| it.sections.iter().any(|it| it.title.starts_with("Phase"));
    numbered.len() * 2 > outer.count() || numbered.iter().filter(|it| is_in_phase(it)).count() > 1
}

/// `text` with each task that is written as a heading turned into a box, with its section indented under it, if
/// there are such tasks. A heading with no box of its own is done once all the boxes under it are ticked.
pub(super) fn with_headings_as_boxes(text: &str, page: &Page) -> Option<String> {
    let mut headings = Vec::new();
    let (mut line, mut offset) = (0, 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if let Event::Start(Tag::Heading { level, .. }) = event {
            line += text[offset..range.start].matches('\n').count();
            offset = range.start;
            headings.push((line, level));
        }
    }
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    let (has_boxes_for_tasks, mut tasks, mut bare, mut end) = (is_one(page), 0, 0, 0);
    for (at, &(start, level)) in headings.iter().enumerate() {
        let title = lines[start]
            .trim_start_matches(['#', ' '])
            .replacen("TASK-", "T", 1);
        let first = page.boxes.partition_point(|it| it.line <= start);
        let own = page.boxes.get(first).filter(|it| it.line == start + 1);
        let is_task = match own {
            Some(own) => TASK.is_match(&own.title),
            None => !has_boxes_for_tasks && TASK.is_match(&title),
        };
        if !is_task || start < end {
            continue;
        }
        let next = headings[at + 1..].iter().find(|it| it.1 <= level);
        end = next.map_or(lines.len(), |it| it.0);
        let under = page.boxes[first..].iter().take_while(|it| it.line <= end);
        let ticks = Vec::from_iter(under.map(|it| it.status().is_closed()));
        lines[start] = match (own, ticks.contains(&true), ticks.contains(&false)) {
            (Some(_), ..) => title,
            (None, true, false) => format!("- [x] {title}"),
            (None, false, true) => format!("- [ ] {title}"),
            (None, true, true) => format!("- [{PARTLY_TICKED}] {title}"),
            (None, false, false) => format!("- [{NO_BOX}] {title}"),
        };
        lines[start + 1..end]
            .iter_mut()
            .for_each(|line| line.insert_str(0, "  "));
        (tasks, bare) = (tasks + 1, bare + usize::from(own.is_none()));
    }
    (tasks > 0 && bare != 1).then(|| lines.join("\n"))
}

pub(super) fn read(page: &Page, file: Option<&Path>) -> Result<Outline, String> {
    let feature = file.and_then(feature);
    let mut outline = Outline::new(Format::SpecKit, feature.as_deref().unwrap_or("spec"));
    outline.scope = feature;
    page.name_unread(&mut outline);
    // For each box, the index of the entry that it is, or is a line of.
    let mut places = Vec::<Option<usize>>::new();
    let mut order = Order::default();
    for checkbox in &page.boxes {
        let above = checkbox.parent.and_then(|at| places[at]);
        places.push(match (TASK.captures(&checkbox.title), above) {
            (Some(found), _) => {
                let entry = entry(checkbox, &found[1], found[3].trim());
                let phase = checkbox
                    .sections
                    .iter()
                    .rfind(|it| it.level <= 2)
                    .map(|it| it.line);
                let is_parallel = found[2].to_uppercase().contains("[P]");
                Some(order.add(&mut outline.entries, entry, is_parallel.then_some(phase)))
            }
            (None, Some(at)) => {
                let mark = if checkbox.status().is_closed() {
                    'x'
                } else {
                    ' '
                };
                let line = format!("\n- [{mark}] {}\n{}", checkbox.title, checkbox.text);
                let text = &mut outline.entries[at].text;
                text.push_str(if text.is_empty() {
                    line.trim()
                } else {
                    line.trim_end()
                });
                above
            }
            (None, None) => {
                outline.leave_out(checkbox.name(), "a checkbox with no task id");
                None
            }
        });
    }
    hold_recaps(&mut outline.entries);
    add_stated(&mut outline.entries);
    if let Some(file) = file {
        files::attach(&mut outline, file, &["spec.md", "plan.md"])?;
    }
    Ok(outline)
}

/// The name of the folder that a `tasks.md` is in, or else the file's own. A checkout's name is no
/// feature's, since another clone may have another.
fn feature(file: &Path) -> Option<String> {
    let real = file.canonicalize().ok()?;
    let name = match real.file_stem()? {
        stem if stem.eq_ignore_ascii_case("tasks") => real
            .parent()
            .filter(|it| !it.join(".git").exists())?
            .file_name()?,
        stem => stem,
    };
    Some(name.to_string_lossy().into_owned())
}

fn entry(checkbox: &Checkbox, id: &str, title: &str) -> Entry {
    let mut sections = checkbox.sections.iter().rev();
    let priority =
        sections.find_map(|it| outline::priority_of_word(&PRIORITY.captures(&it.title)?[1]));
    Entry {
        key: id.to_owned(),
        // `**T001 Do this**` has its first stars before the id.
        title: match title.matches("**").count() % 2 {
            1 => title.replacen("**", "", 1),
            _ => title.to_owned(),
        },
        text: checkbox.text.clone(),
        context: checkbox.context(),
        priority,
        status: checkbox.status(),
        ..Entry::default()
    }
}

/// Consecutive `[P]` tasks of one phase form a group, and any other task is a group of its own. Each
/// group waits for the one before.
#[derive(Default)]
struct Order {
    before: Vec<usize>,
    group: Vec<usize>,
    /// If the group's tasks are `[P]`, the line of their phase's heading.
    parallel_in: Option<Option<usize>>,
}

impl Order {
    /// Returns the entry's index.
    fn add(
        &mut self,
        entries: &mut Vec<Entry>,
        mut entry: Entry,
        parallel_in: Option<Option<usize>>,
    ) -> usize {
        if parallel_in.is_none() || parallel_in != self.parallel_in {
            self.before = std::mem::take(&mut self.group);
            if self.before.len() > LARGE_GROUP {
                self.before = vec![gather(entries, &self.before)];
            }
        }
        self.parallel_in = parallel_in;
        entry
            .after
            .extend(self.before.iter().copied().map(Link::At));
        self.group.push(entries.len());
        entries.push(entry);
        entries.len() - 1
    }
}

/// Adds a container for `group`, and returns its index.
fn gather(entries: &mut Vec<Entry>, group: &[usize]) -> usize {
    let (first, container) = (entries[group[0]].key.clone(), entries.len());
    let is_done = group.iter().all(|at| entries[*at].status.is_closed());
    for at in group {
        entries[*at].parents.push(Link::At(container));
    }
    entries.push(Entry {
        key: format!("from-{first}"),
        title: format!("The parallel tasks from {first} on"),
        status: if is_done {
            Status::done()
        } else {
            Status::Open
        },
        is_epic: true,
        ..Entry::default()
    });
    container
}

/// A plan may end by listing its tasks again, in other words and with no ticks.
fn hold_recaps(entries: &mut [Entry]) {
    let mut first = HashMap::new();
    for entry in entries {
        let title = entry.title.to_lowercase();
        let words = HashSet::<_>::from_iter(import::words(&title).map(str::to_owned));
        match first.get(&entry.key) {
            None => drop(first.insert(entry.key.clone(), words)),
            Some(earlier) if words.intersection(earlier).count() * 3 >= words.len() => {
                entry.hold("an earlier task has its id and a similar title, so it may only repeat that one".to_owned());
            }
            Some(_) => {}
        }
    }
}

/// Adds what each task says that it depends on, as in "(depends on T012, T014-T016)".
fn add_stated(entries: &mut [Entry]) {
    let places = entries
        .iter()
        .enumerate()
        .map(|(at, entry)| (entry.key.clone(), at));
    let places = HashMap::<_, _>::from_iter(places);
    let mut edges = 0;
    for (own, entry) in entries.iter_mut().enumerate() {
        let words = format!("{}\n{}", entry.title, entry.text);
        for list in DEPENDS.captures_iter(&words) {
            for named in ID_OR_RANGE.captures_iter(&list[1]) {
                let ends = Vec::from_iter(named.iter().skip(1).flatten().map(|it| it.as_str()));
                let others = ends.iter().filter(|id| **id != entry.key);
                entry
                    .after
                    .extend(others.map(|id| Link::Key((*id).to_owned())));
                // Past the limit, the outline is refused.
                if let [first, last] = ends[..]
                    && let (Some(first), Some(last)) = (places.get(first), places.get(last))
                    && edges <= crate::format::limits::DEPENDENCIES
                {
                    edges += (*first..*last).len();
                    entry
                        .after
                        .extend((*first..*last).filter(|at| *at != own).map(Link::At));
                }
            }
        }
    }
}
