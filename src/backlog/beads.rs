//! Beads: `.beads/issues.jsonl`, or what `bd export` prints.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::json::{Object, about, paragraphs, section};
use super::outline::{self, Entry, Link, Outline, Status};
use crate::format::import::{Closure, Format};
use crate::format::{fields, limits};

/// The types of issue that `bd ready` never offers.
const NOT_WORK: [&str; 7] = [
    "merge_request",
    "gate",
    "molecule",
    "message",
    "agent",
    "role",
    "rig",
];
const TEXT: [(&str, &str); 4] = [
    ("description", ""),
    ("design", "Design"),
    ("acceptance_criteria", "Acceptance criteria"),
    ("notes", "Notes"),
];

/// gitcrew's own tasks and other trackers' exports have an `id` and a `title` too.
pub(super) fn is_one(objects: &[Object]) -> bool {
    let has_its_status =
        |it: &Object| ["open", "in_progress", "closed"].contains(&&*it.word("status"));
    let is_telling = |it: &Object| {
        it.has("_type") || it.has("issue_type") || (it.has("id") && has_its_status(it))
    };
    let is_foreign = |it: &Object| {
        ["depends_on", "input", "state", "body"]
            .iter()
            .any(|key| it.has(key))
    };
    objects
        .iter()
        .any(|it| is_telling(it) && (it.has("title") || it.has("_type")))
        && !objects.iter().any(is_foreign)
}

pub(super) fn read(objects: &[Object]) -> Result<Outline, String> {
    let mut outline = Outline::new(Format::Beads, "beads");
    let issues = issues(objects, &mut outline);
    let mut family = Family::default();
    for issue in &issues {
        family
            .enter(issue)
            .map_err(about("issue", &issue.name("id")))?;
    }
    let mut edges = 0;
    for issue in issues {
        let entry = entry(issue, &family).map_err(about("issue", &issue.name("id")))?;
        // One edge of the type `waits-for` stands for many. Past the limit, the outline is refused.
        edges += entry.after.len();
        outline.entries.push(entry);
        if edges > limits::DEPENDENCIES {
            break;
        }
    }
    Ok(outline)
}

/// The issues among `objects`. A merge of two branches may have left two versions of one, of which the later counts.
fn issues<'a>(objects: &'a [Object], outline: &mut Outline) -> Vec<&'a Object> {
    let updated = |issue: &Object| issue.get("updated_at").and_then(fields::loose_time);
    let mut issues = IndexMap::<_, &Object>::new();
    for (number, object) in (1..).zip(objects) {
        let id = object.name("id");
        let mut names = ["id", "key", "title"]
            .into_iter()
            .map(|key| object.name(key));
        let name = names
            .find(|it| !it.is_empty())
            .unwrap_or_else(|| format!("record {number}"));
        let kind = object.word("_type");
        if !["", "issue"].contains(&&*kind) {
            outline.leave_out(name, &format!("a {kind}, not an issue"));
        } else if id.is_empty() && !object.has("title") {
            outline.leave_out(name, "not an issue");
        } else if object.switch("is_template") == Ok(true) {
            outline.leave_out(name, "a template");
        } else if let Some(other) = issues
            .get_mut(&(id.clone(), object.name("title")))
            .filter(|_| !id.is_empty())
        {
            outline.leave_out(name, "an older copy of an issue that is in the file twice");
            if updated(object) >= updated(other) {
                *other = object;
            }
        } else {
            let id = if id.is_empty() {
                format!("\n{number}")
            } else {
                id
            };
            issues.insert((id, object.name("title")), object);
        }
    }
    issues.into_values().collect()
}

/// What an edge's effect depends on, by the id of its target.
#[derive(Default)]
struct Family {
    statuses: HashMap<String, String>,
    children: HashMap<String, Vec<String>>,
}

impl Family {
    fn enter(&mut self, issue: &Object) -> Result<(), String> {
        let (id, status) = (issue.name("id"), issue.word("status"));
        for edge in issue.list("dependencies")? {
            if kind(&edge) == "parent_child" && status != "tombstone" {
                self.children
                    .entry(target(&edge)?)
                    .or_default()
                    .push(id.clone());
            }
        }
        self.statuses.insert(id, status);
        Ok(())
    }

    fn has_status(&self, id: &str, status: &str) -> bool {
        self.statuses.get(id).is_some_and(|it| it == status)
    }

    /// The ids that a `waits-for` edge waits for. A task can't wait for any one of several, so it waits for all.
    fn awaited(&self, edge: &Object, own_id: &str) -> Result<Vec<String>, String> {
        let target = target(edge)?;
        if !self.statuses.contains_key(&target) {
            return Ok(vec![target]);
        }
        let mut children = self.children.get(&target).cloned().unwrap_or_default();
        children.retain(|id| id != own_id);
        let is_closed = |id: &String| self.has_status(id, "closed");
        if edge.text("metadata").contains("any-children") && children.iter().any(is_closed) {
            children.retain(is_closed);
        }
        Ok(children)
    }
}

fn entry(issue: &Object, family: &Family) -> Result<Entry, String> {
    let (id, title, issue_type) = (
        issue.name("id"),
        issue.text("title"),
        issue.word("issue_type"),
    );
    let comments = issue.list("comments")?.into_iter();
    let comments = comments.map(|it| format!("{}: {}", it.name("author"), it.text("text")));
    let time = |raw| {
        fields::loose_time(raw)
            .ok_or_else(|| issue.mistake("defer_until", "a time such as 2027-01-02T09:00:00Z"))
    };
    let mut entry = Entry {
        key: if id.is_empty() {
            crate::format::import::slug(&title)
        } else {
            id.clone()
        },
        title,
        text: paragraphs([
            issue.sections(&TEXT),
            section("Comments", &paragraphs(comments)),
        ]),
        priority: priority(issue)?,
        not_before: issue.get("defer_until").map(time).transpose()?,
        status: status(issue),
        is_epic: ["epic", "milestone", "molecule"].contains(&&*issue_type),
        ..Entry::default()
    };
    for edge in issue.list("dependencies")? {
        let awaited = match kind(&edge).as_str() {
            "blocks" | "conditional_blocks" | "" => vec![target(&edge)?],
            "waits_for" => family.awaited(&edge, &id)?,
            "parent_child" => {
                entry.parents.push(Link::Key(target(&edge)?));
                continue;
            }
            _ => continue,
        };
        let blockers = awaited
            .into_iter()
            .filter(|id| !family.has_status(id, "pinned"));
        entry.after.extend(blockers.map(Link::Key));
    }
    let is_parent = family.children.contains_key(&id);
    let count = issue.get("dependency_count").and_then(fields::number);
    if count.is_some_and(|count| count > 0.0) && !issue.has("dependencies") {
        entry.hold(
            "it has dependencies that the file doesn't list; import `bd export` instead".to_owned(),
        );
    }
    for mark in ["pinned", "ephemeral"] {
        if issue.switch(mark)? && !is_parent {
            entry.hold(format!("it is {mark} at the source"));
        }
    }
    if NOT_WORK.contains(&&*issue_type) && !is_parent {
        entry.hold(format!(
            "Beads doesn't offer its type, {}, as work",
            issue.name("issue_type")
        ));
    }
    Ok(entry)
}

fn status(issue: &Object) -> Status {
    match issue.word("status").as_str() {
        "" | "open" => Status::Open,
        "closed" => Status::Closed(Closure::Done, issue.text("close_reason")),
        "tombstone" => Status::Closed(Closure::Deleted, issue.text("delete_reason")),
        "in_progress" | "hooked" => Status::taken_by(&issue.name("assignee")),
        _ => Status::other(&issue.name("status")),
    }
}

fn priority(issue: &Object) -> Result<Option<f64>, String> {
    let read = |raw| {
        let rank = fields::number(raw).map(outline::priority_of_rank);
        let priority = rank.or_else(|| outline::priority_of_word(&issue.name("priority")));
        priority.ok_or_else(|| issue.mistake("priority", "a number from 0 to 4"))
    };
    issue.get("priority").map(read).transpose()
}

/// `bd show --json` gives the target issue itself, with the edge's type beside it.
fn kind(edge: &Object) -> String {
    edge.word(if edge.has("dependency_type") {
        "dependency_type"
    } else {
        "type"
    })
}

fn target(edge: &Object) -> Result<String, String> {
    let key = if edge.has("dependency_type") {
        "id"
    } else {
        "depends_on_id"
    };
    Some(edge.name(key))
        .filter(|id| !id.is_empty())
        .ok_or_else(|| edge.mistake(key, "the id of an issue, in each of its `dependencies`"))
}
