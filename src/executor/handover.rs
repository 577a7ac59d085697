//! What the operator's own command or program is given for a task, and how what it reports is read.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::workspace::folder::Folder;
use super::workspace::inputs::{self, no_folder};
use crate::attempt::{Attempt, Failure};
use crate::format::document::{self, Document};
use crate::format::record::State;
use crate::format::secrets::Secrets;
use crate::format::task::Task;
use crate::format::text;
use crate::format::usage::{Money, Tokens, Usage};

/// What a command or a program says that it has used.
#[derive(Deserialize)]
pub(super) struct Declared {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    usd: Option<f64>,
    model: Option<String>,
}

impl Declared {
    pub(super) fn has_tokens(&self) -> bool {
        self.input_tokens.or(self.output_tokens).is_some()
    }

    /// Prices the tokens by the queue's settings if no cost is given, and lists `attempt` under the model.
    pub(super) fn usage(&self, attempt: &Attempt) -> Result<Usage, String> {
        if !self.usd.map_or(self.has_tokens(), |usd| usd >= 0.0) {
            return Err("expected input_tokens and output_tokens, or usd of 0 or more".to_owned());
        }
        let tokens = Tokens {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            ..Tokens::default()
        };
        let model = self.model.as_ref();
        let model = model.map(|name| text::one_line(text::head(name, 100)));
        if let Some(model) = &model {
            attempt.list_under(model);
        }
        let price = model.and_then(|model| attempt.snapshot.settings().price(&model));
        Ok(match self.usd {
            Some(usd) => tokens.costing(Some(Money::from(usd))),
            None => tokens.at(price),
        })
    }
}

/// A temporary folder that the next worker removes if this one dies.
pub(super) fn scratch(attempt: &Attempt) -> Result<tempfile::TempDir, Failure> {
    let claim = attempt.task().claim.as_ref();
    let prefix = claim.map(|claim| claim.instance.scratch_prefix());
    tempfile::TempDir::with_prefix(prefix.unwrap_or_default()).map_err(no_folder)
}

/// Puts the task's attachments and its dependencies' outputs into the empty folder at `path`.
pub(super) async fn lay_out(attempt: &Attempt, path: &Path) -> Result<Folder, Failure> {
    let folder = Folder::open(path).map_err(no_folder)?;
    inputs::lay_out(attempt, attempt.task(), &folder, inputs::INPUTS).await?;
    Ok(folder)
}

/// Refuses a result or an output that holds a credential which is also an ordinary word. Masking that could
/// damage honest work.
pub(crate) fn refuse_words<'a>(
    secrets: &Secrets,
    result: &'a [u8],
    outputs: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> Result<(), String> {
    let all = [("the result", result)].into_iter().chain(outputs);
    for (what, bytes) in all.filter(|_| secrets.has_words()) {
        if let Some(name) = secrets.word_in(bytes) {
            return Err(format!(
                "{what} holds the value of ${name}, which may be a secret or just a word, so nothing \
                 was published; start the worker without that variable, or with another value, and `retry`"
            ));
        }
    }
    Ok(())
}

/// The workspace's briefing, and why the task is running again.
pub(super) fn brief(task: &Task, briefing: &str) -> String {
    let error = task.last_error();
    let paragraphs = [
        (!briefing.is_empty()).then(|| briefing.to_owned()),
        error.map(|error| format!("The last attempt failed: {error}")),
        task.text("retry_note")
            .map(|note| format!("A note for this attempt: {note}")),
    ];
    let paragraphs = paragraphs.into_iter().flatten();
    paragraphs.map(|text| text + "\n\n").collect()
}

/// The task's file, with `dependencies` added: each one's id, input, row, result and outputs.
pub(super) async fn describe(attempt: &Attempt) -> Result<Document, Failure> {
    let mut dependencies = Vec::new();
    for dependency in attempt.dependencies() {
        let mut entry = Document::default();
        entry.set("id", &dependency.id);
        entry.set("input", &dependency.input());
        if dependency.row.is_some() {
            let row = attempt
                .queue
                .row_before(&attempt.snapshot, dependency)
                .await;
            let cells = row.map_err(Failure::reading)?.cells();
            entry.set("row", &IndexMap::<_, _>::from_iter(cells));
        }
        entry.set("result", &whole_result(attempt, dependency).await?);
        entry.set("outputs", dependency.produced());
        if dependency.state == State::Skipped {
            entry.set("result", &());
            entry.set("skipped", &true);
        }
        dependencies.push(entry);
    }
    let task = attempt.task();
    let mut described = task.document.clone();
    described.set("id", &task.id);
    if let Some(input) = task.input_key.and_then(|key| task.document.get(key)) {
        described.set("input", input);
    }
    described.set("dependencies", &dependencies);
    Ok(described)
}

async fn whole_result(attempt: &Attempt, task: &Task) -> Result<Option<Box<RawValue>>, Failure> {
    if task.document.get("result_file").is_none() {
        return Ok(task.document.get("result").map(ToOwned::to_owned));
    }
    let result = attempt
        .queue
        .whole_result(&attempt.snapshot, task)
        .await
        .map_err(Failure::reading)?;
    Ok(result.map(|result| {
        let json = task
            .has_json_result()
            .then(|| RawValue::from_string(result.clone()).ok())
            .flatten();
        json.unwrap_or_else(|| document::raw(&result))
    }))
}
