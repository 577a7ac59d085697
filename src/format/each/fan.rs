//! A flow's step that fans out over a list: a parameter, or what an earlier step produced.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::source::{RowSource, SourceKind};
use super::{RowTemplate, template};
use crate::contain::Container;
use crate::format::condition::{self, Condition, FromFlow, STEPS};
use crate::format::document::{self, Document};
use crate::format::flow::{self, Values};
use crate::format::task::Task;
use crate::format::{fields, limits, schema, table, text};

/// The key that is true in a step's result for an item that was skipped.
const SKIPPED: &str = "skipped";

/// The `input` of a `gitcrew.each` task. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fan {
    /// The id of the task whose result holds the list, or the name of the parameter that gave `items`.
    pub(crate) list: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) items: Option<Vec<Value>>,
    /// The keys that lead to the list in that result.
    pub(crate) keys: Vec<String>,
    /// The templates' variables, other than those that come from the item.
    pub(crate) values: Values,
    /// The fields of each item's task.
    pub(crate) task: Document,
}

/// The id of the task for an item, counted from 1.
pub(crate) fn item_id(fan: &Task, number: usize) -> String {
    format!("{}.{number}", fan.id)
}

/// The variables in one of a step's templates.
pub(crate) fn variables(source: &str) -> Result<BTreeSet<String>, String> {
    template::variables(source)
}

/// Applies an edit of a step's prompt, or of a `when` on its items, to the fields that the step keeps for
/// them. Returns whether that was all of the edit.
pub(crate) fn edit(step: &mut Document, key: &str, value: Option<&RawValue>) -> bool {
    let fan = step
        .get("input")
        .map(|raw| serde_json::from_str::<Fan>(raw.get()));
    let Some(Ok(mut fan)) = fan else {
        return false;
    };
    let text = value
        .filter(|raw| raw.get().starts_with('"'))
        .map(fields::text_or_json);
    let whole = FromFlow::of(step).values;
    let uses_item = |text: &str| {
        let is_the_items = |name: &&str| *name != STEPS && !whole.contains_key(*name);
        Condition::new(text).is_ok_and(|when| when.variables().iter().any(is_the_items))
    };
    let (is_for_items, fills_input) = match (key, &text) {
        ("input", Some(prompt)) => (true, condition::steps_in_template(prompt).next().is_some()),
        ("when", Some(when)) if uses_item(when) => (true, true),
        ("when", _) => (false, false),
        _ => return false,
    };
    if key == "when" {
        step.remove(key);
        fan.task.remove(key);
    }
    if is_for_items {
        fan.task.set(key, &text);
    }
    if fills_input {
        fan.values.extend(whole);
        fan.task.set(
            FromFlow::KEY,
            &FromFlow {
                fills_input,
                ..FromFlow::default()
            },
        );
    }
    step.set("input", &fan);
    is_for_items
}

/// The field of a step that runs again only because its list has changed. Its unchanged items then stay as they
/// are, so that nothing is paid for, sent or approved twice.
pub(crate) const KEEPS_ITEMS: &str = "keeps_items";
/// The `when` of an item that the step before has skipped.
pub(crate) const UNLESS_SKIPPED: &str = "not skipped";

impl Fan {
    pub(crate) fn of(task: &Task) -> Result<Self, String> {
        serde_json::from_str(&task.input())
            .map_err(|error| format!("its `input` isn't one that a flow wrote: {error}"))
    }

    /// A task for each of its own items, or else for each item in `result`, under `parent`.
    /// `is_gathered` says that `result` is that of another step with `each`.
    pub(crate) fn tasks(
        &self,
        parent: &Task,
        result: &str,
        is_gathered: bool,
    ) -> Result<Vec<Document>, String> {
        static CONTAINER: Container = Container::new();
        let fill = || self.fill(parent, result, is_gathered);
        if flow::is_plain(document::raw(&self.task).get()) {
            return fill();
        }
        let filled = CONTAINER.run((parent.input(), result), fill);
        filled.map_err(|why| format!("filling in its templates {why}"))?
    }

    fn fill(
        &self,
        parent: &Task,
        result: &str,
        is_gathered: bool,
    ) -> Result<Vec<Document>, String> {
        let about = |why: String| format!("the result of {} {why}", self.list);
        let items = match &self.items {
            Some(items) => items.iter().map(document::raw).collect(),
            None => self.items_in(result).map_err(about)?,
        };
        if items.len() > limits::ITEMS {
            return Err(about(format!(
                "lists more than the limit of {} items",
                limits::ITEMS
            )));
        }
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let table = table::of_items(&items)?;
        let source = RowSource {
            name: parent.id.clone(),
            kind: SourceKind::Items,
        };
        let skipped = table
            .columns
            .iter()
            .position(|it| is_gathered && it == SKIPPED);
        let are_objects = items.iter().all(|item| fields::object(item).is_some());
        let fills_late = FromFlow::of(&self.task).fills_input;
        let mut later = FromFlow {
            values: self.values.clone(),
            fills_input: true,
        };
        let mut late_fields = self.task.clone();
        late_fields.set(FromFlow::KEY, &later);
        let late = RowTemplate::new(&table, &source, &late_fields, &self.values)?;
        let early = RowTemplate::new(&table, &source, &self.task, &self.values)?;
        // A task that records its place would be another task in another place.
        let counts_rows = document::raw(&self.task).get().contains("row_number");
        let (mut tasks, mut bytes) = (Vec::new(), 0);
        for number in 1..=items.len() {
            // An item that the step before skipped has no result to work on, or to fill in.
            let is_skipped =
                skipped.is_some_and(|at| table.rows[number - 1].cell(at).text() == "true");
            let is_late = fills_late || is_skipped;
            let row_template = if is_late { &late } else { &early };
            let mut origin = row_template.origin(number - 1, number as f64);
            // A key that only other items have isn't defined for this one.
            if let Some(own) = fields::object(&items[number - 1]).filter(|_| are_objects) {
                origin.cells.retain(|key, _| own.has_key(key));
            }
            let task = row_template.task(number - 1, &item_id(parent, number), &origin);
            let mut task = task.map_err(|why| format!("item {number}: {why}"))?;
            if is_late && counts_rows {
                later.values.insert("row_number".to_owned(), number.into());
                task.set(FromFlow::KEY, &later);
            }
            if is_skipped {
                task.set("when", UNLESS_SKIPPED);
            }
            task.set("parent", &parent.id);
            parent
                .group
                .iter()
                .for_each(|group| task.set("group", group));
            bytes += task.size_bytes();
            if bytes > limits::CHECKPOINT_BYTES {
                return Err(limits::too_large(
                    "the sum of the items' tasks",
                    limits::CHECKPOINT_BYTES,
                ));
            }
            tasks.push(task);
        }
        Ok(tasks)
    }

    fn items_in(&self, result: &str) -> Result<Vec<Box<RawValue>>, String> {
        let result = schema::unfenced(result).trim();
        let mut value: Box<RawValue> = match serde_json::from_str(result) {
            Ok(value) if result.starts_with(['[', '{']) => value,
            _ if self.keys.is_empty() && !result.starts_with(['[', '{']) => return lines(result),
            _ => {
                return Err(
                    "isn't a list or an object in JSON; give that step a `schema`".to_owned(),
                );
            }
        };
        for key in &self.keys {
            let inner = fields::object(&value).and_then(|it| it.get(key).map(ToOwned::to_owned));
            value = inner
                .ok_or_else(|| format!("has no `{key}`: {}", text::abridge(value.get(), 200)))?;
        }
        // Many providers let a schema describe only an object, which then wraps the list.
        if let Some(object) = fields::object(&value) {
            let lists =
                Vec::from_iter(object.entries().filter(|(_, it)| it.get().starts_with('[')));
            let [(_, list)] = lists[..] else {
                return Err(format!(
                    "holds {}; name one, as in `each: STEP.KEY`",
                    text::count(lists.len(), "list")
                ));
            };
            value = list.to_owned();
        }
        serde_json::from_str(value.get())
            .map_err(|_| format!("isn't a list: {}", text::abridge(value.get(), 200)))
    }
}

/// The items of a parameter: a list, or text that is a JSON list or has an item on each line.
pub(crate) fn items_of(value: &Value) -> Result<Vec<Value>, String> {
    const EXPECTED: &str = r#"takes a JSON list, such as ["a", "b"], or one item on each line"#;
    let items = match (value, value.as_str().map(str::trim)) {
        (Value::Array(items), _) => items.clone(),
        (_, Some(text)) if text.starts_with('[') => {
            serde_json::from_str(text).map_err(|_| EXPECTED)?
        }
        // One line with commas could be one item or several.
        (_, Some(text)) if text.contains('\n') || !text.contains([',', '，', '、', ';']) => {
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            lines.map(Value::from).collect()
        }
        _ => return Err(EXPECTED.to_owned()),
    };
    match items.len() {
        0..=limits::ITEMS => Ok(items),
        _ => Err(format!(
            "has more than the limit of {} items",
            limits::ITEMS
        )),
    }
}

/// Reads one item from each line. A list with prose around it is refused, since each line of prose
/// would become a paid task.
fn lines(text: &str) -> Result<Vec<Box<RawValue>>, String> {
    fn unmarked(line: &str) -> Option<&str> {
        let (mark, rest) = line.split_once(' ')?;
        let is_number = mark
            .strip_suffix(['.', ')'])
            .is_some_and(|it| it.parse::<u32>().is_ok());
        (is_number || matches!(mark, "-" | "*" | "•")).then_some(rest.trim())
    }
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_marked = lines().any(|line| unmarked(line).is_some());
    let item = |line| match (is_marked, unmarked(line)) {
        (_, Some(item)) => Ok(document::raw(item)),
        (false, None) if !line.ends_with([':', '：']) => Ok(document::raw(line)),
        _ => Err(format!(
            "mixes a list with other text, such as \"{}\"; give that step a `schema`",
            text::head(line, 80)
        )),
    };
    lines().take(limits::ITEMS + 1).map(item).collect()
}
