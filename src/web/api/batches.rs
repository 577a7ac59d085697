//! The routes that take a table or documents, and give a table back.

use std::num::NonZeroUsize;

use axum::extract::{Query, Request};
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::warnings;
use crate::format::document::Document;
use crate::format::each::source::RowSource;
use crate::format::table::Table;
use crate::format::{each, limits, text};
use crate::ops;
use crate::ops::batch::{self, Batch};
use crate::ops::rows::Options;
use crate::ops::sources::{self, Upload};
use crate::spreadsheet::{Clues, Format};
use crate::web::reply::{self, Refused, Reply};
use crate::web::{State, guard};

/// The files in base64, which is a third longer, and the rest of the request.
const BODY_BYTES: u64 = limits::TABLE_BYTES / 3 * 4 + 2 * limits::TASK_BYTES;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::web) struct NewBatch {
    files: Vec<File>,
    /// In place of `files`: the group that this batch is a later pass over.
    each_of: Option<String>,
    task: Document,
    group: Option<String>,
    sheet: Option<String>,
    encoding: Option<String>,
    limit: Option<NonZeroUsize>,
    append: bool,
    replace: bool,
    redo: bool,
    dry_run: bool,
    price_for: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    text: Option<String>,
    base64: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Exported {
    group: String,
    format: Option<String>,
}

pub(super) async fn add(app: State, request: Request) -> Reply {
    let mut asked = NewBatch::receive(request).await?;
    batch::check(&asked.task).map_err(Refused::bad)?;
    if asked.replace && (asked.append || asked.limit.is_some()) {
        return Err(Refused::bad(
            "--replace drops rows, and --append and --limit drop none; choose one",
        ));
    }
    if let Some(schema) = asked.task.get("schema") {
        let schema = ops::add::schema(schema.get().as_bytes());
        asked.task.set_raw(
            "schema",
            schema.map_err(|why| Refused::bad(format!("`schema`: {why}")))?,
        );
    }
    app.queue.refresh().await?;
    let (table, source) = asked.read(&app).await?;
    let group = asked.group.or_else(|| batch::usual_group(&source));
    let batch = Batch {
        is_nameless: false,
        group: group.ok_or_else(|| Refused::bad("name the batch, with `group`"))?,
        table,
        source,
        fields: asked.task,
        options: Options {
            limit: asked.limit.map(usize::from),
            append: asked.append,
            replace: asked.replace,
            redo: asked.redo,
        },
        price_for: asked.price_for,
        is_dry_run: asked.dry_run,
    };
    // A large table takes several commits, which go on if the client hangs up.
    let queue = app.queue.clone();
    let added = tokio::spawn(async move { Box::pin(batch::add(&queue, batch)).await }).await;
    let added =
        added.map_err(|error| Refused(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let mut outcome = added.map_err(Refused::of_creation)?;
    outcome.warnings.extend(warnings(&outcome.problems));
    let mut summary = outcome.summary;
    summary["previews"] = json!(outcome.previews);
    summary["notes"] = json!(outcome.lines);
    summary["warnings"] = json!(outcome.warnings);
    reply::json(&summary)
}

pub(super) async fn export(app: State, Query(asked): Query<Exported>) -> Reply {
    let format = Format::named(asked.format.as_deref().unwrap_or("csv"));
    let format =
        format.ok_or_else(|| Refused::bad("`format`: expected csv, tsv, xlsx or jsonl"))?;
    let export = Box::pin(ops::export::of(&app.queue, &[asked.group], format)).await?;
    app.queue.check_archive()?;
    let mut bytes = Vec::new();
    let written = tokio::task::block_in_place(|| export.write(true, &mut bytes));
    written.map_err(Refused::conflict)?;
    reply::download(bytes)
}

impl NewBatch {
    pub(in crate::web) async fn receive(request: Request) -> Reply<Self> {
        let too_large = || {
            Refused(
                StatusCode::PAYLOAD_TOO_LARGE,
                limits::too_large("the upload", limits::TABLE_BYTES),
            )
        };
        let length = guard::header(request.headers(), "content-length")
            .and_then(|it| it.parse::<u64>().ok());
        if length.is_some_and(|length| length > BODY_BYTES) {
            return Err(too_large());
        }
        let bytes = axum::body::to_bytes(request.into_body(), BODY_BYTES as usize).await;
        let bytes = bytes.map_err(|_| too_large())?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        tokio::task::block_in_place(|| serde_json::from_slice(json)).map_err(|error| {
            let why =
                text::without_type_names(&text::abridge(&error.to_string(), limits::ERROR_BYTES));
            Refused::bad(format!("the request's body: {why}"))
        })
    }

    /// The rows, out of the files or the earlier group.
    pub(in crate::web) async fn read(&mut self, app: &State) -> Reply<(Table, RowSource)> {
        match &self.each_of {
            Some(_) if !self.files.is_empty() => {
                return Err(Refused::bad("give `files` or `each_of`, not both"));
            }
            Some(earlier) => {
                let rows = ops::rows::of_group(
                    &app.queue,
                    earlier.trim(),
                    &self.task,
                    self.limit.is_some(),
                );
                return Box::pin(rows).await.map_err(Refused::of_creation);
            }
            None => {}
        }
        let encoding = self.encoding.as_deref().map(sources::encoding).transpose();
        let clues = Clues {
            names: each::names_in(&self.task),
            sheet: self.sheet.clone(),
            encoding: encoding.map_err(|why| Refused::bad(format!("`encoding`: {why}")))?,
        };
        let files = std::mem::take(&mut self.files)
            .into_iter()
            .map(File::decode);
        tokio::task::block_in_place(|| sources::uploaded(files.collect::<Result<_, _>>()?, &clues))
            .map_err(Refused::bad)
    }
}

impl File {
    fn decode(self) -> Result<Upload, String> {
        let about = |why: &str| format!("{}: {why}", text::head(&self.name, 200));
        let bytes = match (self.text, self.base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(mut encoded)) => {
                encoded.retain(|c| !c.is_ascii_whitespace());
                BASE64_STANDARD
                    .decode(encoded)
                    .map_err(|_| about("its `base64` isn't base64"))?
            }
            _ => return Err(about("give its content as `text` or as `base64`")),
        };
        Ok(Upload {
            name: self.name,
            bytes,
        })
    }
}
