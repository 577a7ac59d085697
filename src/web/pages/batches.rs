//! The batches, and a group's tasks as the rows of a table.

use std::collections::HashMap;

use axum::extract::{Query, Request};
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::json;

use super::MOST_GROUPS;
use crate::format::each::source::SourceKind;
use crate::format::text;
use crate::ops::catalogue::{Column, Entry};
use crate::ops::{self, batch};
use crate::web::State;
use crate::web::api::batches::NewBatch;
use crate::web::reply::{self, Refused, Reply};

const PAGE: usize = 100;
/// A row's own page, and the export, have the whole of a longer cell.
const CELL_BYTES: usize = 400;

#[derive(Deserialize)]
pub(super) struct Part {
    group: String,
    column: Option<Column>,
    #[serde(default)]
    offset: usize,
}

/// How many tasks are in each of the board's columns.
type Counts = HashMap<Column, usize>;

/// The groups that were made from rows, with those that are under way first.
pub(super) async fn list(app: State) -> Reply {
    let catalogue = app.catalogue().await?;
    let mut groups = IndexMap::<&str, Counts>::new();
    for entry in catalogue.those(|entry| entry.position.is_some() && entry.parent.is_none()) {
        if let Some(group) = entry.group.as_deref() {
            *groups
                .entry(group)
                .or_default()
                .entry(catalogue.column(entry))
                .or_default() += 1;
        }
    }
    let shown = groups
        .iter()
        .take(MOST_GROUPS)
        .map(|(group, counts)| json!({"group": group, "counts": counts}));
    reply::json(&Vec::from_iter(shown))
}

/// One page of a group, with the cells that its export has.
pub(super) async fn rows(app: State, Query(asked): Query<Part>) -> Reply {
    let catalogue = app.catalogue().await?;
    let is_row = |entry: &Entry| {
        entry.group.as_deref() == Some(&asked.group) && !entry.is_review && entry.merges().is_none()
    };
    let (mut entries, mut counts) = (catalogue.those(is_row), Counts::new());
    if entries.is_empty() {
        return Err(Refused::missing(format!(
            "no task is in the group \"{}\"",
            asked.group
        )));
    }
    for entry in &entries {
        *counts.entry(catalogue.column(entry)).or_default() += 1;
    }
    entries.retain(|entry| {
        asked
            .column
            .is_none_or(|column| catalogue.column(entry) == column)
    });
    let position = |entry: &Entry| entry.position.unwrap_or(f64::MAX);
    entries.sort_by(|a, b| {
        position(a)
            .total_cmp(&position(b))
            .then_with(|| (a.created_at(), &a.id).cmp(&(b.created_at(), &b.id)))
    });

    let page = entries.get(asked.offset..).unwrap_or_default();
    let (mut names, mut rows) = (IndexSet::new(), Vec::new());
    for task in Vec::from_iter(catalogue.tasks(page, PAGE)) {
        let mut cells = Vec::new();
        for (name, cell) in ops::export::cells(&app.queue, &catalogue.snapshot, task).await? {
            let (at, _) = names.insert_full(name);
            cells.resize(cells.len().max(at + 1), String::new());
            let start = text::head(cell.text(), CELL_BYTES);
            cells[at] = format!(
                "{start}{}",
                if start.len() < cell.text().len() {
                    "…"
                } else {
                    ""
                }
            );
        }
        rows.push((task, cells));
    }
    let first = rows.first().map(|(task, _)| task);
    let is_pass = first.is_some_and(|task| task.row.is_some_and(|row| row.is_of_later_pass));
    // A row's file has its prompt, but not the template that it was made from.
    let example = first.map(|task| {
        json!({"prompt": text::abridge(&task.input(), 2_000), "type": task.kind, "schema": task.schema().map(|it| it.get())})
    });
    let explainer = catalogue.explainer();
    let rows = rows
        .iter()
        .map(|(task, cells)| json!({"card": catalogue.card(task, &explainer), "cells": cells}));
    reply::json(&json!({
        "counts": counts,
        "count": entries.len(),
        "columns": names,
        "rows": Vec::from_iter(rows),
        "is_pass": is_pass,
        "example": example,
    }))
}

/// What an upload holds, so that the form can offer its columns before there is a prompt.
pub(super) async fn columns(app: State, request: Request) -> Reply {
    let (table, source) = NewBatch::receive(request).await?.read(&app).await?;
    reply::json(&json!({
        "columns": table.columns,
        "rows": table.rows.len(),
        "sheets": table.sheets,
        "group": batch::usual_group(&source),
        "is_documents": matches!(source.kind, SourceKind::Documents(_)),
    }))
}
