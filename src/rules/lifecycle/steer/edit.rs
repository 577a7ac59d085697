//! A person's edit of a task's fields.

use serde_json::value::RawValue;

use super::{amend_last_attempt, clear_claim, clear_result};
use crate::format::builtin::Builtin;
use crate::format::document::{self, Document};
use crate::format::each::fan;
use crate::format::record::State;
use crate::format::task::{CORRECTION, SKIP_REASON, Task};
use crate::format::tree::{BlobId, Entry};
use crate::format::{code, fields, ids, limits, schema, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::readiness::Obstacle;
use crate::rules::policy::{conditions, skipping};
use crate::rules::snapshot::Snapshot;

/// Returns the state that the edit leaves the task in.
pub(super) fn apply(
    draft: &mut Draft<'_>,
    task: &Task,
    document: &mut Document,
    changes: &[(String, Option<Box<RawValue>>)],
) -> Result<State, Refusal> {
    let refuse = |why: &str| Refusal::new(format!("{}: {why}", task.id));
    for (key, value) in changes {
        let key = if key == "state" { task.state_key } else { key };
        if task.is(Builtin::Each) && fan::edit(document, key, value.as_deref()) {
            continue;
        }
        if key == "result" || key.starts_with("result.") {
            correct(task, document, key, value.as_deref()).map_err(|why| refuse(&why))?;
            continue;
        }
        match value {
            Some(value) => code::set_field(document, key, value.clone()),
            None => document.remove(key),
        }
    }
    let edited =
        Task::parse(&task.file, &document.to_bytes()).map_err(|flaw| refuse(&flaw.cause))?;
    if let Some(mistake) = edited
        .holds
        .iter()
        .find(|new| task.holds.iter().all(|old| old.cause != new.cause))
    {
        return Err(refuse(&mistake.cause));
    }
    if changes
        .iter()
        .any(|(key, _)| ["schema", "output_shape", "when"].contains(&key.as_str()))
    {
        edited.check_in_depth().map_err(|why| refuse(&why))?;
    }
    let has_result =
        task.state == State::Completed || (task.state == State::Waiting && task.result().is_some());
    let sets_result = edited.result().is_some() && !edited.has_result_of(task);
    if sets_result && !has_result && edited.state == task.state {
        return Err(refuse(&no_result(task)));
    }
    if let Some((schema, result)) = edited.schema().zip(edited.document.get("result"))
        && edited.result() != task.result()
    {
        schema::validate(schema, result.get()).map_err(|why| refuse(&why))?;
    }
    correct_output(draft, task, &edited, document);
    let stops_attempt = task.claim.is_some()
        && (edited.spec != task.spec || edited.guarded || edited.state != State::Assigned);
    if stops_attempt {
        clear_claim(document);
    }
    if let Some(state) = decide_answered_row(&draft.snapshot, task, &edited, document) {
        return Ok(state);
    }
    // A task that was skipped is decided again, as it now is.
    let is_undecided = skipping::is_skipped_by_rule(task) && edited.state == State::Skipped;
    Ok(
        if is_undecided || (stops_attempt && edited.state == State::Assigned) {
            State::Pending
        } else {
            edited.state
        },
    )
}

/// A row that a new condition leaves out must not count, but keeps its answer in case it is let in again.
fn decide_answered_row(
    snapshot: &Snapshot,
    task: &Task,
    edited: &Task,
    document: &mut Document,
) -> Option<State> {
    let was_left_out = skipping::is_skipped_by_rule(edited)
        && edited.result().is_some()
        && edited.text("spec").as_ref() == Some(&edited.spec);
    let has_new_condition = edited.has_answer() && edited.text("when") != task.text("when");
    if task.row.is_none() || !(was_left_out || has_new_condition) {
        return None;
    }
    match conditions::obstacle(snapshot, edited) {
        Some(Obstacle::Skip(why)) => {
            document.set(SKIP_REASON, &why);
            Some(State::Skipped)
        }
        Some(_) => None,
        None => Some(State::Completed),
    }
}

/// An attempt would replace a result that a person had set beforehand.
fn no_result(task: &Task) -> String {
    format!(
        "it is {}, so it has no answer to correct; to answer it yourself, use `--set result=… --set state=completed`",
        task.state
    )
}

/// Sets the whole `result`, or with the key `result.NAME` one field of it.
fn correct(
    task: &Task,
    document: &mut Document,
    key: &str,
    value: Option<&RawValue>,
) -> Result<(), String> {
    let result = match key.strip_prefix("result.") {
        None => value.map(ToOwned::to_owned),
        Some(_) if task.result().is_none() => return Err(no_result(task)),
        Some(name) => {
            let object = document.get("result").and_then(fields::object);
            let mut object = object.ok_or(
                "its result is no JSON object, or is too long to edit in part; set all of `result`",
            )?;
            if !object.has_key(name) {
                let known = Vec::from_iter(object.entries().map(|(name, _)| name)).join(", ");
                return Err(format!(
                    "its result has no `{name}`, only: {}",
                    text::abridge(&known, 300)
                ));
            }
            // A postcode or a phone number stays text, though it was typed with no quotes.
            let was_text = object
                .get(name)
                .is_some_and(|old| old.get().starts_with('"'));
            match value
                .filter(|new| was_text && new.get().starts_with(|c: char| c.is_ascii_digit()))
            {
                Some(digits) => object.set(name, digits.get()),
                None => object.set(name, &value),
            }
            Some(document::raw(&object))
        }
    };
    let Some(result) = result else {
        clear_result(document);
        return Ok(());
    };
    // Readers would prefer the file that holds the whole of the old result.
    document.remove("result_file");
    if task.result().is_some() || task.row.is_some() {
        note_correction(document, &result);
    }
    document.set_raw("result", result);
    Ok(())
}

/// If the task's result is the text of one of its output files, a corrected result replaces that too,
/// and `document` records the new file as the task's own.
fn correct_output(draft: &mut Draft<'_>, task: &Task, edited: &Task, document: &mut Document) {
    let Some((old, new)) = task
        .result()
        .zip(edited.result())
        .filter(|(old, new)| old != new)
    else {
        return;
    };
    let whole = task
        .text("result_file")
        .and_then(|file| draft.snapshot.entry(&file));
    for output in task.produced() {
        let file = draft.snapshot.entry(output.as_str());
        let is_file =
            |end: &&str| file == Some(Entry::File(BlobId::of((old.clone() + end).as_bytes())));
        let end = ["", "\n"]
            .into_iter()
            .find(is_file)
            .or((whole.is_some() && whole == file).then_some(""));
        if let Some(end) = end {
            let bytes = (new.clone() + end).into_bytes();
            amend_last_attempt(document, |last| {
                if let Some(mut outputs) = last.get("outputs").and_then(fields::object) {
                    outputs.set(output.as_str(), &ids::hex(&BlobId::of(&bytes).0));
                    last.set("outputs", &outputs);
                }
            });
            draft.write(output.as_str(), Some(bytes.into()));
        }
    }
}

/// Keeps a person's answer for when the task runs again as stale.
pub(in crate::rules) fn note_correction(document: &mut Document, result: &RawValue) {
    let shown = text::abridge(result.get(), limits::ERROR_BYTES);
    document.set(
        CORRECTION,
        &format!("A person corrected the answer to: {shown}"),
    );
}
