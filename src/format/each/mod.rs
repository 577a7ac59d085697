//! One task for each row of a table.

pub(crate) mod fan;
pub(crate) mod results;
mod template;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::document::Document;
use super::flow::Values;
use super::table::{Cell, Row, Table};
use super::task::Task;
use super::{fields, ids};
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

/// A task's `row`: what it was made from. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// Rows are exported in this order. A row inserted between two others gets a fractional position.
    pub(crate) position: f64,
    /// The name of the table's file, or the id of the step that fanned out.
    pub(crate) source: String,
    pub(crate) cells: IndexMap<String, Cell>,
}

/// Makes the task of any row of one table.
pub(crate) struct RowTemplate<'a> {
    pub(crate) table: &'a Table,
    pub(crate) source: &'a str,
    fields: &'a Document,
    templates: Vec<(&'static str, Kind, Vec<Template>)>,
}

impl Origin {
    /// `None` also if the task's author had another use for the field.
    pub(crate) fn of(task: &Task) -> Option<Self> {
        serde_json::from_str(task.document.get("row")?.get()).ok()
    }
}

impl<'a> RowTemplate<'a> {
    /// Every task has `fields`, with their templates filled in from its row and from `constants`.
    pub(crate) fn new(
        table: &'a Table,
        source: &'a str,
        fields: &'a Document,
        constants: &Values,
    ) -> Result<Self, String> {
        let mut templates = Vec::new();
        for (key, kind, sources) in sources(fields) {
            let compile = |source: &String| Template::new(source, kind, &table.columns, constants);
            let compiled: Result<Vec<_>, _> = sources.iter().map(compile).collect();
            templates.push((
                key,
                kind,
                compiled.map_err(|why| format!("the template for `{key}`: {why}"))?,
            ));
        }
        let mut asked = templates
            .iter()
            .filter(|(_, kind, _)| *kind != Kind::Outputs);
        let varies = asked.any(|(_, _, all)| all.iter().any(Template::varies));
        if !varies && table.rows.iter().any(|row| row.attachment.is_none()) {
            return Err(format!(
                "the template names no column, so every task would ask the same; write {{{{ NAME }}}} for one, or {{{{ row }}}} for all. {}",
                template::listing(&table.columns)
            ));
        }
        Ok(Self {
            table,
            source,
            fields,
            templates,
        })
    }

    /// The names of the non-template fields whose value in `task` is missing or differs from this template's.
    pub(crate) fn unlike(&self, task: &Task) -> Vec<String> {
        let json = |raw: &RawValue| serde_json::from_str::<serde_json::Value>(raw.get()).ok();
        let differs = |(key, raw): &(&str, &RawValue)| {
            TEMPLATED.iter().all(|(templated, _)| templated != key)
                && (task.document.get(key))
                    .is_none_or(|own| own.get() != raw.get() && json(own) != json(raw))
        };
        let unlike = self.fields.entries().filter(differs);
        unlike.map(|(key, _)| key.to_owned()).collect()
    }

    /// Builds the task for the row at `index`, without validating it.
    pub(crate) fn task(&self, index: usize, id: &str, position: f64) -> Result<Document, String> {
        let (row, mut task) = (&self.table.rows[index], self.fields.clone());
        task.set_first("id", id);
        for (key, kind, templates) in &self.templates {
            let texts = templates.iter().map(|it| it.render(self.table, index));
            let mut texts = (texts.collect::<Result<Vec<_>, _>>())
                .map_err(|why| format!("the template for `{key}`: {why}"))?;
            if *kind == Kind::Text {
                task.set(key, &texts.concat());
            } else {
                texts.retain(|path| !path.trim().is_empty());
                task.set(key, &texts);
            }
        }
        if let Some((path, _)) = &row.attachment {
            let mut inputs = task.get("inputs").map_or(Ok(Vec::new()), fields::names)?;
            inputs.insert(0, path.clone());
            task.set("inputs", &inputs);
        }
        let cells = self
            .table
            .cells(row)
            .map(|(name, cell)| (name.to_owned(), cell.clone()));
        let origin = Origin {
            position,
            source: self.source.to_owned(),
            cells: cells.collect(),
        };
        task.set("row", &origin);
        Ok(task)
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

/// An id for each row, derived only from its cells and from how many identical rows precede it.
/// Rows are matched to their existing tasks by these ids, so the algorithm can never change.
pub(crate) fn ids(group: &str, table: &Table) -> Vec<String> {
    let mut seen = HashMap::new();
    let id = |row: &Row| {
        let hash = match &row.attachment {
            Some((path, _)) => ids::digest(path, 12),
            None => fingerprint(table.cells(row)),
        };
        match *seen
            .entry(hash.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => format!("{group}-{hash}"),
            count => format!("{group}-{hash}-{count}"),
        }
    };
    table.rows.iter().map(id).collect()
}

/// A hash of the cells that ignores the order of the columns and the case of their names.
pub(crate) fn fingerprint<'a>(cells: impl Iterator<Item = (&'a str, &'a Cell)>) -> String {
    let filled = cells.filter(|(_, cell)| !cell.text().is_empty());
    let mut pairs = Vec::from_iter(filled.map(|(name, cell)| (name.to_lowercase(), cell.text())));
    pairs.sort_unstable();
    ids::digest(super::document::raw(&pairs).get(), 12)
}
