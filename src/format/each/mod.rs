//! One task for each row of a table.

pub(crate) mod fan;
pub(crate) mod joined;
pub(crate) mod origin;
pub(crate) mod results;
pub(crate) mod source;
mod template;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::condition::FromFlow;
use super::document::Document;
use super::flow::Values;
use super::record::State;
use super::table::{self, Cell, Row, Table};
use super::task::Task;
use super::{fields, ids, path};
pub(crate) use origin::Origin;
use source::{RowSource, SourceKind};
pub(crate) use template::names_in;
use template::{Kind, Template};

/// The fields that are templates.
const TEMPLATED: [(&str, Kind); 5] = [
    ("title", Kind::Text),
    ("description", Kind::Text),
    ("input", Kind::Text),
    ("inputs", Kind::Inputs),
    ("outputs", Kind::Outputs),
];

/// Makes the task of any row of one table.
pub(crate) struct RowTemplate<'a> {
    pub(crate) table: &'a Table,
    pub(crate) source: &'a RowSource,
    fields: &'a Document,
    templates: Vec<(&'static str, Kind, Vec<Template>)>,
}

impl<'a> RowTemplate<'a> {
    /// Every task has `fields`, with their templates filled in from its row and from `constants`.
    /// In a later pass, or if a flow says so, `input` stays a template until the task starts.
    pub(crate) fn new(
        table: &'a Table,
        source: &'a RowSource,
        fields: &'a Document,
        constants: &Values,
    ) -> Result<Self, String> {
        let mut templates = Vec::new();
        let is_late = source.is_pass() || FromFlow::of(fields).fills_input;
        let is_filled_now = |key: &str| key != "input" || !is_late;
        for (key, kind, sources) in sources(fields).filter(|(key, ..)| is_filled_now(key)) {
            let compile = |source: &String| Template::new(source, kind, &table.columns, constants);
            let compiled: Result<Vec<_>, _> = sources.iter().map(compile).collect();
            templates.push((
                key,
                kind,
                compiled.map_err(|why| format!("the template for `{key}`: {why}"))?,
            ));
        }
        let row_template = Self {
            table,
            source,
            fields,
            templates,
        };
        let is_bare = |row: &Row| row.attachment.is_none() && !is_late;
        if !row_template.asked().any(Template::varies) && table.rows.iter().any(is_bare) {
            return Err(format!(
                "the template names no column, so every task would ask the same; write {{{{ NAME }}}} for one, or {{{{ row }}}} for all. {}",
                template::listing(&table.columns)
            ));
        }
        Ok(row_template)
    }

    pub(crate) fn condition(&self) -> Option<&RawValue> {
        self.fields.get("when")
    }

    /// The names of the non-template fields whose value in `task` is missing or differs from this template's.
    pub(crate) fn unlike(&self, task: &Task) -> Vec<String> {
        let json = |raw: &RawValue| serde_json::from_str::<serde_json::Value>(raw.get()).ok();
        let differs = |(key, raw): &(&str, &RawValue)| {
            TEMPLATED.iter().all(|(templated, _)| templated != key)
                && !["depends_on", "group"].contains(key)
                && (task.document.get(key))
                    .is_none_or(|own| own.get() != raw.get() && json(own) != json(raw))
        };
        let unlike = self.fields.entries().filter(differs);
        unlike.map(|(key, _)| key.to_owned()).collect()
    }

    /// Builds the task for the row at `index`, without validating it.
    pub(crate) fn task(&self, index: usize, id: &str, origin: &Origin) -> Result<Document, String> {
        self.task_for(&self.table.rows[index], index, id, origin)
    }

    /// [`Self::task`] as if the row at `index` were `row`.
    pub(crate) fn task_for(
        &self,
        row: &Row,
        index: usize,
        id: &str,
        origin: &Origin,
    ) -> Result<Document, String> {
        let mut task = self.fields.clone();
        task.set_first("id", id);
        for (key, kind, templates) in &self.templates {
            let texts = templates.iter().map(|it| it.render(self.table, row, index));
            let mut texts = (texts.collect::<Result<Vec<_>, _>>())
                .map_err(|why| format!("the template for `{key}`: {why}"))?;
            if *kind == Kind::Text {
                task.set(key, &texts.concat());
            } else {
                texts.retain(|path| !path.trim().is_empty());
                task.set(key, &texts);
            }
        }
        let attached = row.attachment.as_ref().map(|it| &it.stored);
        for (key, first) in [
            ("inputs", attached),
            ("depends_on", origin.follows.as_ref()),
        ] {
            if let Some(first) = first {
                let mut names = task.get(key).map_or(Ok(Vec::new()), fields::names)?;
                names.insert(0, first.clone());
                task.set(key, &names);
            }
        }
        task.set("row", origin);
        Ok(task)
    }

    /// What the task of the row at `index` records about that row.
    pub(crate) fn origin(&self, index: usize, position: f64) -> Origin {
        let (row, source) = (&self.table.rows[index], self.source.name.clone());
        if let SourceKind::Pass { earlier, is_trial } = &self.source.kind {
            let mut templates = Document::default();
            for (key, raw) in self.fields.entries() {
                if self.templates.iter().any(|(filled, ..)| *filled == key) {
                    templates.set(key, raw);
                }
            }
            return Origin {
                position: earlier[index].1,
                source,
                follows: Some(earlier[index].0.clone()),
                templates: Some(templates).filter(|it| it.entries().next().is_some()),
                trial: *is_trial,
                ..Origin::default()
            };
        }
        let cells = self.table.cells(row);
        Origin {
            position,
            source,
            files: Vec::from_iter(self.source.file_of(row)),
            cells: (cells.map(|(name, cell)| (name.to_owned(), cell.clone()))).collect(),
            ..Origin::default()
        }
    }

    /// An id for each row, derived only from its cells and from how many identical rows precede it.
    /// Rows are matched to their existing tasks by these ids, so the algorithm can never change.
    pub(crate) fn ids(&self, group: &str) -> Vec<String> {
        let mut seen = HashMap::new();
        let id = |(index, row): (usize, &Row)| {
            let hash = match (&self.source.kind, &row.attachment) {
                (SourceKind::Pass { earlier, .. }, _) => ids::digest(&earlier[index].0, 12),
                (_, Some(document)) => ids::digest(&document.stored, 12),
                (_, None) => fingerprint(self.table.cells(row), self.table.is_typed),
            };
            let count = seen.entry(hash.clone()).or_insert(0);
            *count += 1;
            match *count {
                1 => format!("{group}-{hash}"),
                count => format!("{group}-{hash}-{count}"),
            }
        };
        self.table.rows.iter().enumerate().map(id).collect()
    }

    /// If the table is one of gitcrew's exports: the rows whose tasks hadn't completed, and so lack
    /// an answer that the template uses.
    pub(crate) fn unanswered(&self) -> Vec<&Row> {
        let columns = &self.table.columns;
        let is_named = |at: usize, name| columns[at].trim_start_matches("task_") == name;
        let state = columns.len().saturating_sub(2);
        if state == 0 || !is_named(state, "state") || !is_named(state + 1, "error") {
            return Vec::new();
        }
        // The last answer's column stands for the whole row. A template that asks for the state means such rows.
        let used = Vec::from_iter(self.asked().flat_map(|it| it.columns(state - 1)));
        let lacks_answer = |row: &&Row| {
            let is_unfinished = |it: &State| *it != State::Completed;
            let mut states = State::ALL.into_iter().filter(is_unfinished);
            states.any(|it| it.as_str() == row.cell(state).text())
                && used.iter().all(|at| *at < state)
                && used.iter().any(|at| row.cell(*at).text().is_empty())
        };
        self.table.rows.iter().filter(lacks_answer).collect()
    }

    /// The templates that make up what a task asks.
    fn asked(&self) -> impl Iterator<Item = &Template> {
        let asked = self.templates.iter().filter(|it| it.1 != Kind::Outputs);
        asked.flat_map(|(.., templates)| templates)
    }
}

/// Each field of `fields` that is a template, with its text or its paths.
fn sources(fields: &Document) -> impl Iterator<Item = (&'static str, Kind, Vec<String>)> {
    TEMPLATED.into_iter().filter_map(|(key, kind)| {
        let sources = match kind {
            Kind::Text => vec![fields::scalar(fields.get(key)?).ok()?],
            _ => fields::names(fields.get(key)?).ok()?,
        };
        Some((key, kind, sources))
    })
}

/// A hash of the cells that ignores the order of the columns, the case of their names and, if they
/// were [typed](Table::is_typed), stray spaces.
pub(crate) fn fingerprint<'a>(
    cells: impl Iterator<Item = (&'a str, &'a Cell)>,
    is_typed: bool,
) -> String {
    let texts = cells.map(|(name, cell)| match is_typed {
        true => (
            name.to_lowercase(),
            table::without_stray_spaces(cell.text()),
        ),
        false => (name.to_lowercase(), cell.text()),
    });
    let mut pairs = Vec::from_iter(texts.filter(|(_, text)| !text.is_empty()));
    pairs.sort_unstable();
    ids::digest(super::document::raw(&pairs).get(), 12)
}

/// Whether `file` is where `add --each` stores a document that isn't plain text.
pub(crate) fn is_stored_unread(file: &str) -> bool {
    let formats = ["pdf", "docx", "png", "jpg", "jpeg", "gif", "webp"];
    file.starts_with("documents/") && formats.iter().any(|it| path::has_extension(file, it))
}
