//! Task Master: `tasks.json`, with a list of tasks for each tag.

use super::json::{Object, about};
use super::outline::{self, Entry, Link, Outline, Status};
use crate::format::import::{Closure, Format};

const DEFAULT_TAG: &str = "master";
const TEXT: [(&str, &str); 5] = [
    ("description", ""),
    ("details", "Details"),
    ("acceptanceCriteria", "Acceptance criteria"),
    ("testStrategy", "Test strategy"),
    ("relevantFiles", "Relevant files"),
];

/// One of gitcrew's own games has `tasks` too.
pub(super) fn is_one(file: &Object) -> bool {
    let lists = tags(file).into_iter().map(|(_, tasks)| tasks);
    let tasks = Vec::from_iter(lists.flatten().flatten());
    let has_any = |keys: &[&str]| {
        tasks
            .iter()
            .any(|task| keys.iter().any(|key| task.has(key)))
    };
    let is_fresh = tasks.is_empty() && file.object(DEFAULT_TAG).is_some_and(|it| it.has("tasks"));
    is_fresh
        || (has_any(&["id"])
            && has_any(&["title"])
            && has_any(&["status", "dependencies", "subtasks", "testStrategy"])
            && !has_any(&["depends_on", "dependsOn", "input", "state", "passes"]))
}

pub(super) fn read(file: &Object) -> Result<Vec<Outline>, String> {
    let read_tag = |(tag, tasks): (String, Result<Vec<Object>, String>)| {
        let name = if tag == DEFAULT_TAG {
            "tm".to_owned()
        } else {
            format!("tm-{tag}")
        };
        let mut outline = Outline::new(Format::TaskMaster, &name);
        for task in tasks.map_err(about("tag", &tag))? {
            let added = add_task(&mut outline, &task);
            added
                .map_err(about("task", &task.name("id")))
                .map_err(about("tag", &tag))?;
        }
        outline.scope = Some(tag);
        Ok(outline)
    };
    tags(file).into_iter().map(read_tag).collect()
}

/// Each tag with its tasks. A file from before there were tags has only the default one.
fn tags(file: &Object) -> Vec<(String, Result<Vec<Object>, String>)> {
    let tagged = file.entries().filter_map(|(tag, raw)| {
        let holder = Object::of(raw).filter(|it| it.has("tasks"))?;
        Some((tag.to_owned(), holder.list("tasks")))
    });
    let is_untagged = file
        .get("tasks")
        .is_some_and(|raw| raw.get().starts_with('['));
    let untagged = is_untagged.then(|| {
        // `task-master list --format json` says which tag it lists.
        let tag = file
            .object("metadata")
            .map(|it| it.name("tag"))
            .filter(|it| !it.is_empty());
        (
            tag.unwrap_or_else(|| DEFAULT_TAG.to_owned()),
            file.list("tasks"),
        )
    });
    untagged.into_iter().chain(tagged).collect()
}

fn add_task(outline: &mut Outline, task: &Object) -> Result<(), String> {
    let Outline { entries, notes, .. } = outline;
    let (id, parent) = (task.name("id"), entries.len());
    let subtasks = task.list("subtasks")?;
    entries.push(Entry {
        is_epic: !subtasks.is_empty(),
        ..entry(task, |id| id, notes)?
    });
    // Within a task, a bare number is a subtask's.
    let in_full = |local: String| match local.contains('.') {
        true => local,
        false => format!("{id}.{local}"),
    };
    for subtask in subtasks {
        let mut entry =
            entry(&subtask, in_full, notes).map_err(about("subtask", &subtask.name("id")))?;
        entry.parents.push(Link::At(parent));
        match &entries[parent].status {
            _ if entry.status.is_closed() => {}
            Status::Closed(Closure::Done, _) => {
                entry.hold(format!("it is open, but its task {id} is done"))
            }
            cancelled @ Status::Closed(..) => entry.status = cancelled.clone(),
            _ => {}
        }
        entries.push(entry);
    }
    Ok(())
}

fn entry(
    task: &Object,
    in_full: impl Fn(String) -> String,
    notes: &mut Vec<String>,
) -> Result<Entry, String> {
    let id = task.name("id");
    if id.is_empty() {
        return Err(task.mistake("id", "a number"));
    }
    let key = in_full(id);
    let priority = outline::priority_of_word(&task.word("priority"));
    if priority.is_none() && task.get("priority").is_some() {
        let mistake = task.mistake("priority", "low, medium, high or critical");
        notes.push(about("task", &key)(format!(
            "{mistake}; it gets the default"
        )));
    }
    let after = task.names("dependencies")?.into_iter();
    Ok(Entry {
        key,
        title: task.text("title"),
        text: task.sections(&TEXT),
        priority,
        status: match task.word("status").as_str() {
            "" | "pending" => Status::Open,
            "done" | "completed" => Status::done(),
            "cancelled" => Status::Closed(Closure::Cancelled, String::new()),
            "in_progress" => Status::taken_by(&task.name("assignee")),
            "review" => Status::Taken("it is in review at the source".to_owned()),
            _ => Status::other(&task.name("status")),
        },
        after: after.map(|id| Link::Key(in_full(id))).collect(),
        ..Entry::default()
    })
}
