//! Backlog.md: a folder with a Markdown file for each task.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::files;
use super::json::{Object, paragraphs};
use super::outline::{self, Entry, Link, Outline, Status};
use super::pattern;
use crate::format::import::Format;
use crate::format::{document, limits, path, yaml};

const DEFAULT_STATUSES: [&str; 3] = ["To Do", "In Progress", "Done"];
const TASK_KEYS: [&str; 9] = [
    "id",
    "title",
    "status",
    "priority",
    "dependencies",
    "parent_task_id",
    "assignee",
    "references",
    "documentation",
];
const SETTING_KEYS: [&str; 4] = ["statuses", "priorities", "default_status", "task_prefix"];

/// The comments with which the tool finds its sections.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^<!-- [A-Z_:]+:(?:BEGIN|END) -->\n?"));

struct Settings {
    /// In lower case. The last one means done.
    statuses: Vec<String>,
    /// The status of a new task.
    first: String,
    /// In lower case, most urgent first. Empty for the usual three.
    priorities: Vec<String>,
    prefix: String,
}

/// Whether `text` is one task's file, whose checkboxes are its acceptance criteria.
pub(super) fn is_task(text: &str) -> bool {
    let has = |head: &str, key| head.lines().any(|line| line.starts_with(key));
    front_matter(text).is_some_and(|(head, _)| {
        ["id:", "title:", "status:", "created_date:"]
            .iter()
            .all(|key| has(head, key))
    })
}

/// An id as the tool compares it: `task-001` is `TASK-1`.
pub(super) fn plain_id(id: &str) -> String {
    let (prefix, number) = id.rsplit_once('-').unwrap_or(("", id));
    let parts = Vec::from_iter(number.split('.').map(|part| part.trim_start_matches('0')));
    format!("{prefix}-{}", parts.join(".")).to_uppercase()
}

pub(super) fn read(folder: &Path) -> Result<Outline, String> {
    let settings = Settings::read(folder)?;
    let mut outline = Outline::new(Format::BacklogMd, "backlog");
    let mut bytes = 0;
    for part in ["completed", "tasks"] {
        let files = Some(folder.join(part))
            .filter(|it| it.is_dir())
            .map(|it| files::entries(&it));
        let files = files.transpose()?.unwrap_or_default();
        if files.len() > limits::ROWS {
            return Err(outline::too_many());
        }
        for file in files {
            let own_name = file.file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{part}/{own_name}");
            if own_name.starts_with('.') || own_name.eq_ignore_ascii_case("readme.md") {
                continue;
            } else if !path::has_extension(&name, "md") || !file.is_file() {
                outline.leave_out(name, "not a Markdown file");
                continue;
            } else if !files::is_within(folder, &file) {
                outline.leave_out(name, "a link that leads out of its folder");
                continue;
            }
            let text = files::text(&file);
            bytes += text.as_ref().map_or(0, String::len);
            limits::check_size("the folder", bytes, limits::TABLE_BYTES)?;
            match text.and_then(|text| settings.entry(&text, part == "completed")) {
                Ok(entry) => outline.entries.push(entry),
                // The tool passes over such a file too. What depends on it is held.
                Err(why) => outline.leave_out(name, &why),
            }
        }
    }
    for (part, why) in [
        ("drafts", "a draft"),
        ("archive/tasks", "archived at the source"),
    ] {
        for file in files::entries(&folder.join(part)).unwrap_or_default() {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if let Some((id, _)) = name.split_once(" - ") {
                outline.leave_out(id, why);
            }
        }
    }
    outline.entries.sort_by_cached_key(|entry| {
        let numbers = entry.key.split(|c: char| !c.is_ascii_digit());
        Vec::from_iter(numbers.filter_map(|number| number.parse::<u64>().ok()))
    });
    Ok(outline)
}

impl Settings {
    fn read(folder: &Path) -> Result<Self, String> {
        let mut places = ["config.yml", "config.yaml", "../backlog.config.yml"]
            .map(|it| folder.join(it))
            .into_iter();
        let text = places
            .find(|it| it.is_file())
            .map(|it| files::text(&it))
            .transpose()?;
        let about = |why: String| format!("its config.yml, {why}");
        let config = keys(&text.unwrap_or_default(), &SETTING_KEYS).map_err(about)?;
        let lower = |key| {
            Ok(Vec::from_iter(
                config
                    .names(key)
                    .map_err(about)?
                    .iter()
                    .map(|it| it.to_lowercase()),
            ))
        };
        let statuses: Result<_, String> = lower("statuses");
        let statuses = Some(statuses?).filter(|it| !it.is_empty());
        let statuses = statuses.unwrap_or_else(|| DEFAULT_STATUSES.map(str::to_lowercase).into());
        let or = |key, default: &str| {
            Some(config.name(key))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| default.to_owned())
        };
        Ok(Self {
            first: or("default_status", &statuses[0]).to_lowercase(),
            statuses,
            priorities: lower("priorities")?,
            prefix: or("task_prefix", "task"),
        })
    }

    fn entry(&self, text: &str, is_completed: bool) -> Result<Entry, String> {
        let text = Vec::from_iter(text.lines().map(str::trim_end)).join("\n");
        let (head, body) = front_matter(&text).ok_or("it has no front matter")?;
        // The line break keeps the line numbers of errors right.
        let head = keys(&format!("\n{head}"), &TASK_KEYS)?;
        if head.name("id").is_empty() {
            return Err(head.mistake("id", "a task's id"));
        }
        let in_full = |id: String| match id.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("{}-{id}", self.prefix),
            false => id,
        };
        let link = |id| Link::Key(in_full(id));
        let pointers = head.sections(&[
            ("references", "References"),
            ("documentation", "Documentation"),
        ]);
        Ok(Entry {
            key: in_full(head.name("id")),
            title: head.text("title"),
            text: paragraphs([MARKER.replace_all(body, "").trim().to_owned(), pointers]),
            priority: self.priority(&head.name("priority").to_lowercase()),
            status: if is_completed {
                Status::done()
            } else {
                self.status(&head)
            },
            after: head.names("dependencies")?.into_iter().map(link).collect(),
            parents: head
                .names("parent_task_id")?
                .into_iter()
                .map(link)
                .collect(),
            ..Entry::default()
        })
    }

    /// A project names its own statuses. Only those that say nobody has begun are free to start.
    fn status(&self, head: &Object) -> Status {
        let status = head.name("status").to_lowercase();
        let bare = String::from_iter(status.chars().filter(|c| c.is_alphanumeric()));
        match bare.as_str() {
            _ if self.statuses.last() == Some(&status) => Status::done(),
            "inprogress" | "doing" => {
                Status::taken_by(&head.names("assignee").unwrap_or_default().join(", "))
            }
            "blocked" | "deferred" | "onhold" | "draft" | "icebox" => {
                Status::other(&head.name("status"))
            }
            "" | "todo" | "ready" | "open" | "new" | "next" | "backlog" => Status::Open,
            _ if status == self.first || status == self.statuses[0] => Status::Open,
            _ => Status::other(&head.name("status")),
        }
    }

    /// A project's own priorities are spread from critical down to low.
    fn priority(&self, word: &str) -> Option<f64> {
        match self.priorities.iter().position(|it| it == word) {
            Some(_) if self.priorities == ["high", "medium", "low"] => {
                outline::priority_of_word(word)
            }
            Some(rank) => {
                let share = rank as f64 / (self.priorities.len() - 1).max(1) as f64;
                Some((10f64.powf(1.0 - share) * 100.0).round() / 100.0)
            }
            None => outline::priority_of_word(word),
        }
    }
}

/// What is between the first two `---` lines, and what follows.
fn front_matter(text: &str) -> Option<(&str, &str)> {
    let (first, rest) = text.trim_start().split_once('\n')?;
    let (head, body) = rest
        .split_once("\n---")
        .filter(|_| first.trim_end() == "---")?;
    Some((head, body.split_once('\n').map_or("", |(_, body)| body)))
}

/// The `wanted` keys of a YAML map. The tool accepts what YAML doesn't, such as `assignee: @name`, so
/// the other keys aren't parsed, and a value on one line that YAML would refuse or cut is taken as typed.
fn keys(text: &str, wanted: &[&str]) -> Result<Object, String> {
    let (mut kept, mut is_wanted) = (String::new(), false);
    for line in text.lines() {
        let entry = line
            .split_once(':')
            .filter(|_| line.starts_with(char::is_alphabetic));
        is_wanted = entry.map_or(is_wanted, |(key, _)| wanted.contains(&key.trim()));
        match entry.or(line
            .split_once("- ")
            .filter(|(margin, _)| margin.trim().is_empty()))
        {
            _ if !is_wanted => {}
            Some((start, value)) if needs_quotes(start, value.trim()) => {
                let joint = if entry.is_some() { ':' } else { '-' };
                kept += &format!(
                    "{start}{joint} {}",
                    Value::from(value.trim().trim_matches(['[', ']']))
                );
            }
            _ => kept += line,
        }
        kept.push('\n');
    }
    let map = match kept.trim().is_empty() {
        true => Value::Object(Default::default()),
        false => typed(&yaml::parse(kept.as_bytes()).map_err(|flaw| flaw.to_string())?),
    };
    Object::of(&document::raw(&map))
        .ok_or_else(|| "expected keys and values, as in `id: task-1`".to_owned())
}

fn needs_quotes(key: &str, value: &str) -> bool {
    let is_plain = !value.starts_with(['"', '\'', '[', '>', '|']);
    let is_prose =
        key == "title" && (value.contains(": ") || value.contains(" #") || value.starts_with('`'));
    let has_bare_name = value.starts_with('@') || value.contains("[@") || value.contains(", @");
    (is_plain && is_prose) || (has_bare_name && (key == "assignee" || value.starts_with('@')))
}

/// `node` with every scalar as it was typed, so that the id `4.10` doesn't become `4.1`.
fn typed(node: &yaml::Node) -> Value {
    match &node.shape {
        yaml::Shape::Null => Value::Null,
        yaml::Shape::Scalar(text, _) => text.as_str().into(),
        yaml::Shape::List(items) => items.iter().map(typed).collect(),
        yaml::Shape::Map(entries) => entries
            .iter()
            .map(|it| (it.key.clone(), typed(&it.value)))
            .collect(),
    }
}
