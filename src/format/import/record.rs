//! A task's `imported_from`: where it came from, and what the source last said.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Format;
use crate::format::builtin::Builtin;
use crate::format::document::Document;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{fields, ids, text};

pub(crate) const KEY: &str = "imported_from";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) format: Format,
    pub(crate) file: String,
    /// The item's id at the source. A checklist's items have none, and get a hash.
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    /// Why the task must not start. A person may remove it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<String>,
    /// Whether an import finished the task.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) closed: bool,
    /// The id of its parent's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part_of: Option<String>,
    /// The name that the queue knows the backlog by.
    pub(crate) backlog: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) scope: Option<String>,
    #[serde(default)]
    pub(crate) place: String,
    /// The fields that the command gave every task, which a later import goes on with.
    #[serde(default)]
    pub(crate) flags: serde_json::Map<String, Value>,
    /// Counts the changes to `flags`, so that the latest can be found.
    #[serde(default)]
    pub(crate) flags_edition: u32,
    /// A hash of each field as it was imported, which tells a change at the source from an edit here.
    #[serde(default)]
    pub(crate) fields: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) text_hash: Option<String>,
    /// A hash of the source's last reason for a hold, so that one which a person lifted stays lifted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hold_hash: Option<String>,
}

/// What the rules need of a record. Read apart from it, so that a mistake in another key lifts no hold.
#[derive(Clone, Debug)]
pub(crate) struct Marks {
    pub(crate) hold: Option<String>,
    pub(crate) part_of: Option<String>,
    is_closed: bool,
}

impl Marks {
    /// `None` for a task's own data that happens to have the same key.
    pub(crate) fn of(raw: &RawValue) -> Option<Box<Self>> {
        let record = fields::object(raw).filter(|it| it.has_key("backlog"))?;
        let set = |key| record.get(key).filter(|raw| !fields::is_off(raw));
        Some(Box::new(Self {
            hold: set("hold").map(fields::text_or_json),
            part_of: set("part_of").map(fields::text_or_json),
            is_closed: set("closed").is_some(),
        }))
    }
}

impl Record {
    pub(crate) fn of(task: &Task) -> Option<Self> {
        serde_json::from_str(task.document.get(KEY)?.get()).ok()
    }

    /// The item's address, or else its file and id, on one line.
    pub(crate) fn source(&self) -> String {
        let file = match self.file.as_str() {
            "-" => self.format.name(),
            file => file,
        };
        let source = match &self.url {
            Some(url) => url.clone(),
            None if self.format == Format::Checklist => file.to_owned(),
            None => format!("{} in {file}", self.id),
        };
        text::one_line(text::head(&source, 500))
    }

    /// The words with which a commit or a pull request closes the item, if that is an issue on GitHub.
    pub(crate) fn closes(&self) -> Option<String> {
        let number: u64 = self.id.parse().ok()?;
        let repo = self.scope.as_deref().unwrap_or_default();
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        (self.format == Format::Github && repo.chars().all(is_name))
            .then(|| format!("Closes {repo}#{number}"))
    }
}

impl Task {
    /// Whether it only stands for the tasks that it depends on, and is never run.
    pub(crate) fn is_container(&self) -> bool {
        self.is(Builtin::Container)
    }

    /// Why its source keeps it from starting.
    pub(crate) fn hold_at_source(&self) -> Option<&str> {
        self.imported.as_ref()?.hold.as_deref()
    }

    /// Whether it is finished because its source says so. A task that has run since then has a `spec`.
    pub(crate) fn is_closed_at_source(&self) -> bool {
        self.imported.as_ref().is_some_and(|marks| marks.is_closed)
            && matches!(self.state, State::Completed | State::Cancelled)
            && !self.document.has_key("spec")
    }
}

pub(crate) fn lift_hold(task: &mut Document) {
    if let Some(mut record) = task.get(KEY).and_then(fields::object) {
        record.remove("hold");
        task.set(KEY, &record);
    }
}

/// A hash of `value` for [`Record::fields`].
pub(crate) fn digest(value: &(impl Serialize + ?Sized)) -> String {
    let json = serde_json::to_string(value).expect("our types serialize");
    ids::digest(&json, 10)
}
