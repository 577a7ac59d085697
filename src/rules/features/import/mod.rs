//! Brings a backlog's items into the queue as tasks, and later whatever has changed at the source.

mod identity;
mod update;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::format::builtin::Builtin;
use crate::format::document::Document;
use crate::format::flow::USUAL_TYPE;
use crate::format::import::{self, Backlog, Closure, Format, Item, Record};
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::{code, fields};
use crate::rules::draft::Draft;
use crate::rules::lifecycle::{add, readiness};
use crate::rules::snapshot::Snapshot;
use crate::rules::{Refusal, graph};
use identity::Known;

#[derive(Clone, Debug, Default)]
pub(crate) struct Import {
    pub(crate) backlogs: Vec<Backlog>,
    /// Fields for every task, on top of those that the last import gave.
    pub(crate) flags: Vec<(String, Box<RawValue>)>,
    /// The backlog's name in the queue, if the user says which it is.
    pub(crate) name: Option<String>,
    /// Whether the tasks of items that the source no longer has may still run.
    pub(crate) append: bool,
}

/// What an import did with one backlog.
#[derive(Clone, Debug)]
pub(crate) struct Imported {
    pub(crate) name: String,
    /// The fields that every task is given.
    pub(crate) flags: Map<String, Value>,
    /// By the task's id, in the order of the items.
    pub(crate) changes: Vec<(String, Change)>,
    /// The ids of the unfinished tasks whose items the source no longer has.
    pub(crate) gone: Vec<String>,
    /// The ids of the tasks that differ from their items and stay as they are, each with the reason.
    pub(crate) kept: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Added,
    Updated,
    Closed,
    Reopened,
    Unchanged,
}

/// A backlog, with the task that each of its items has or will get.
struct Plan<'a> {
    backlog: &'a Backlog,
    name: String,
    /// Whether the user gave that name.
    is_named: bool,
    flags: Map<String, Value>,
    flags_edition: u32,
    /// For each item, the task that an earlier import made.
    known: Vec<Option<&'a Known>>,
    /// For each item, its task's id.
    ids: Vec<String>,
    /// The ids of all the backlog's tasks, also of those whose items are gone.
    own_ids: HashSet<String>,
}

/// The task that an item asks for.
struct Wanted {
    fields: Map<String, Value>,
    record: Record,
}

pub(in crate::rules) fn import(
    draft: &mut Draft<'_>,
    import: &Import,
    by: &str,
) -> Result<(), Refusal> {
    let mut known = identity::known(&draft.snapshot);
    let mut taken = Taken::of(&known);
    let (mut names, mut tasks) = (Vec::new(), Vec::new());
    for backlog in &import.backlogs {
        let name = (import.name.as_ref()).or_else(|| identity::continued(&known, backlog));
        let name = match name {
            Some(name) => name.clone(),
            None => taken.backlog_name(&draft.snapshot, &backlog.name),
        };
        let earlier = known.remove(&name).unwrap_or_default();
        if let Some(other) = earlier.iter().find(|it| it.record.format != backlog.format) {
            return Err(Refusal::new(format!(
                "the backlog {name} came from {}, so {} can't continue it; choose another name",
                other.record.format.name(),
                backlog.format.name()
            )));
        }
        names.push(name);
        tasks.push(earlier);
    }
    identity::follow_moves(&mut tasks, &import.backlogs);
    for ((backlog, name), earlier) in import.backlogs.iter().zip(names).zip(&tasks) {
        let plan = Plan::new(&draft.snapshot, import, backlog, name, earlier, &mut taken);
        let mut imported = plan.carry_out(draft, by)?;
        for gone in plan.gone(earlier).filter(|_| !import.append) {
            update::hold_as_gone(draft, gone, by)?;
            imported.gone.push(gone.task.id.clone());
        }
        draft.outcome.imported.push(imported);
    }
    graph::refuse_cycles(&draft.snapshot, &draft.outcome.tasks)
}

impl<'a> Plan<'a> {
    fn new(
        snapshot: &Snapshot,
        import: &Import,
        backlog: &'a Backlog,
        name: String,
        earlier: &'a [Known],
        taken: &mut Taken,
    ) -> Self {
        let pairs = identity::pair(earlier, backlog).into_iter();
        let known = Vec::from_iter(pairs.map(|task| Some(&earlier[task?])));
        let id = |(item, known): (&Item, &Option<&Known>)| match known {
            Some(known) => known.task.id.clone(),
            None => taken.task_id(snapshot, backlog.format, &name, item),
        };
        let ids = Vec::from_iter(backlog.items.iter().zip(&known).map(id));
        let edition = |known: &&Known| known.record.flags_edition;
        let last = known.iter().flatten().copied().max_by_key(edition);
        let last = last.or_else(|| earlier.iter().max_by_key(edition));
        let last = last.map(|known| &known.record);
        let flags = flags(last.map(|it| &it.flags), &import.flags, &name);
        let earlier_ids = earlier.iter().map(|known| known.task.id.clone());
        Self {
            backlog,
            flags_edition: last.map_or(0, |last| {
                (last.flags_edition).saturating_add(u32::from(last.flags != flags))
            }),
            own_ids: ids.iter().cloned().chain(earlier_ids).collect(),
            name,
            is_named: import.name.is_some(),
            flags,
            known,
            ids,
        }
    }

    fn carry_out(&self, draft: &mut Draft<'_>, by: &str) -> Result<Imported, Refusal> {
        let mut imported = Imported {
            name: self.name.clone(),
            flags: self.flags.clone(),
            changes: Vec::new(),
            gone: Vec::new(),
            kept: Vec::new(),
        };
        let (mut new, written) = (Vec::new(), draft.outcome.tasks.len());
        for (at, item) in self.backlog.items.iter().enumerate() {
            let id = &self.ids[at];
            let change = match self.known[at] {
                Some(known) => {
                    let (change, kept) = update::update(draft, self, at, known, by)?;
                    imported.kept.extend(kept.map(|why| (id.clone(), why)));
                    change
                }
                None if matches!(item.closed, Some((Closure::Deleted, _))) => continue,
                None => {
                    new.push(self.wanted(at).into_task(id, item));
                    Change::Added
                }
            };
            imported.changes.push((id.clone(), change));
        }
        add::add(draft, &new, by)?;
        self.store_documents(draft, written)?;
        Ok(imported)
    }

    /// Stores the documents that the tasks in the outcome, from index `from` on, attach.
    fn store_documents(&self, draft: &mut Draft<'_>, from: usize) -> Result<(), Refusal> {
        for (file, bytes) in &self.backlog.documents {
            let path = QueuePath::parse_output(file).map_err(Refusal::new)?;
            let written = &draft.outcome.tasks[from..];
            if !written.iter().any(|task| task.inputs.contains(&path)) {
                continue;
            }
            if let Some(why) = readiness::output_obstacle(&draft.snapshot, &path) {
                return Err(Refusal::new(format!("a document can't be stored: {why}")));
            }
            draft.write(file, Some(Arc::clone(bytes)));
        }
        Ok(())
    }

    /// The unfinished tasks that should have an item in the backlog, and have none. An export says
    /// nothing about the tasks from another file with which it shares no item.
    fn gone(&self, earlier: &'a [Known]) -> impl Iterator<Item = &'a Known> {
        let paired = self.known.iter().flatten();
        let tasks = HashSet::<&String>::from_iter(paired.clone().map(|it| &it.task.file));
        let files = paired.map(|known| &known.record.file);
        let files = HashSet::<&String>::from_iter(files.chain([&self.backlog.file]));
        earlier.iter().filter(move |Known { task, record }| {
            !task.state.is_finished()
                && !tasks.contains(&task.file)
                && (!record.format.is_export() || files.contains(&record.file))
        })
    }

    /// Once an item's children have stood for it, they still do when all are finished.
    fn is_container(&self, at: usize) -> bool {
        let item = &self.backlog.items[at];
        let was_one = self.known[at].is_some_and(|known| known.task.is_container());
        item.is_container || (was_one && !item.children.is_empty())
    }

    /// Whether the item is closed, but its task never completes. Nothing may wait for such a task.
    fn is_void(&self, at: usize) -> bool {
        let is_cancelled =
            |it: &Known| it.task.state == State::Cancelled && !it.task.is_closed_at_source();
        match &self.backlog.items[at].closed {
            Some((Closure::Done, _)) => self.known[at].is_some_and(is_cancelled),
            closed => closed.is_some(),
        }
    }

    fn wanted(&self, at: usize) -> Wanted {
        let (backlog, item) = (self.backlog, &self.backlog.items[at]);
        let is_container = self.is_container(at);
        let mut fields = Map::new();
        fields.insert("title".into(), json!(item.title));
        let children = item.children.iter().filter(|_| is_container);
        let earlier = item.after.iter().chain(children);
        let earlier = earlier.filter(|other| !self.is_void(**other));
        let mut depends_on = Vec::from_iter(earlier.map(|other| self.ids[*other].clone()));
        let (mut input, mut inputs) = (item.input.clone(), Vec::new());
        if is_container {
            fields.insert("type".into(), json!(Builtin::Container));
            fields.insert("group".into(), self.flags["group"].clone());
        } else {
            fields.extend(item.priority.map(|it| ("priority".into(), number(it))));
            fields.extend(item.not_before.map(|it| ("not_before".into(), json!(it))));
            if item.closed.is_none() {
                inputs.extend(backlog.documents.iter().map(|(path, _)| path.clone()));
            }
            for (key, value) in &self.flags {
                match (key.as_str(), value) {
                    ("input", Value::String(first)) => input = format!("{first}\n\n{input}"),
                    ("depends_on", names) => depends_on.extend(list(names)),
                    ("inputs", names) => inputs.extend(list(names)),
                    _ => drop(fields.insert(key.clone(), value.clone())),
                }
            }
        }
        fields.insert("input".into(), input.into());
        for (key, names) in [("inputs", inputs), ("depends_on", depends_on)] {
            let names = indexmap::IndexSet::<String>::from_iter(names);
            fields.extend((!names.is_empty()).then(|| (key.into(), json!(names))));
        }
        let hashes = fields
            .iter()
            .map(|(key, value)| (key.clone(), import::digest(value)));
        let record = Record {
            format: backlog.format,
            file: backlog.file.clone(),
            id: item.key.clone(),
            url: item.url.clone(),
            hold: item.hold.clone(),
            closed: item.closed.is_some(),
            part_of: item.parent.map(|parent| self.ids[parent].clone()),
            backlog: self.name.clone(),
            scope: backlog.scope.clone(),
            place: backlog.place.clone(),
            flags: self.flags.clone(),
            flags_edition: self.flags_edition,
            fields: hashes.collect(),
            text_hash: item.text_hash.clone(),
            hold_hash: item.hold.as_ref().map(import::digest),
        };
        Wanted { fields, record }
    }
}

impl Wanted {
    fn into_task(self, id: &str, item: &Item) -> Document {
        let mut task = Document::default();
        task.set("id", id);
        for (key, value) in &self.fields {
            task.set(key, value);
        }
        if let Some((closure, words)) = &item.closed {
            task.set("state", state_of(*closure).as_str());
            task.set("result", words);
        }
        task.set(import::KEY, &self.record);
        task
    }
}

fn state_of(closure: Closure) -> State {
    match closure {
        Closure::Done => State::Completed,
        Closure::Cancelled | Closure::Deleted => State::Cancelled,
    }
}

/// The last import's flags with the `given` ones on top, so that leaving out `--review` takes no review away.
fn flags(
    last: Option<&Map<String, Value>>,
    given: &[(String, Box<RawValue>)],
    name: &str,
) -> Map<String, Value> {
    let mut merged = Document::default();
    for (key, value) in last.into_iter().flatten() {
        merged.set(key, value);
    }
    for (key, value) in given {
        code::set_field(&mut merged, key, value.clone());
    }
    if merged.get("type").or(merged.get("agent")).is_none() {
        merged.set("type", USUAL_TYPE);
    }
    if merged.get("group").is_none_or(fields::is_blank) {
        merged.set("group", name);
    }
    let value = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).ok();
    let entries = merged.entries().filter(|(_, raw)| raw.get() != "null");
    entries
        .filter_map(|(key, raw)| Some((key.to_owned(), value(raw)?)))
        .collect()
}

fn list(names: &Value) -> Vec<String> {
    fields::names(&crate::format::document::raw(names)).unwrap_or_else(|_| vec![names.to_string()])
}

/// `3`, where JSON would have `3.0`.
fn number(value: f64) -> Value {
    match value.fract() == 0.0 {
        true => json!(value as i64),
        false => json!(value),
    }
}

/// The names that an import has given out, each with how often it was asked for.
struct Taken(HashMap<String, usize>);

impl Taken {
    fn of(known: &BTreeMap<String, Vec<Known>>) -> Self {
        Self(known.keys().map(|name| (name.clone(), 1)).collect())
    }

    /// `tm`, then `tm2`. The ids of its tasks go on with a hyphen.
    fn backlog_name(&mut self, snapshot: &Snapshot, wish: &str) -> String {
        let has_number = wish.ends_with(|c: char| c.is_ascii_digit());
        self.free(snapshot, wish, if has_number { "_" } else { "" })
    }

    fn task_id(&mut self, snapshot: &Snapshot, format: Format, name: &str, item: &Item) -> String {
        let key = match format {
            Format::Checklist => {
                let words = Vec::from_iter(import::words(&item.title).take(4));
                import::slug(&words.join(" ").to_lowercase())
            }
            _ => import::slug(&item.key),
        };
        // These ids have their project's prefix already.
        let stands_alone =
            matches!(format, Format::Beads | Format::BacklogMd) && snapshot.named(&key).is_empty();
        match stands_alone {
            true => self.free(snapshot, &key, "-"),
            false => self.free(snapshot, &format!("{name}-{key}"), "-"),
        }
    }

    /// `wish`, or else that with the next number which makes it neither a task's id nor a group's name.
    fn free(&mut self, snapshot: &Snapshot, wish: &str, joint: &str) -> String {
        loop {
            let asked = self.0.entry(wish.to_owned()).or_default();
            *asked += 1;
            let name = match *asked {
                1 => wish.to_owned(),
                number => format!("{wish}{joint}{number}"),
            };
            let is_given = name != wish && self.0.contains_key(&name);
            if !is_given && snapshot.named(&name).is_empty() && !snapshot.means_group(&name) {
                self.0.entry(name.clone()).or_insert(1);
                return name;
            }
        }
    }
}
