//! Ending an attempt: who may, what lands, and when the task is tried again.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::draft::Draft;
use super::snapshot::Snapshot;
use super::{Refusal, add, readiness, steer};
use crate::model::document::{self, Document};
use crate::model::finished::{Finished, Product, Verdict};
use crate::model::ids::Token;
use crate::model::record::{AttemptRecord, Ending, State};
use crate::model::sabotage::Safeguard;
use crate::model::task::{self, Task};
use crate::model::tree::{BlobId, Entry};
use crate::model::{fields, ids, limits, path, schema, text};

const FIRST_BACK_OFF: Duration = Duration::from_secs(2);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(3600);

/// What a claim's token is still good for.
#[derive(Clone, Debug)]
pub(crate) enum Standing {
    Holds(Arc<Task>),
    /// Taken over, but neither claimed again nor edited, so a result is still welcome.
    Late(Arc<Task>),
    /// The attempt's end is already on record.
    Recorded(Ending),
    /// The file can't be read just now, so nothing can be said.
    Unknown,
    Lost(String),
}

/// `file`, `id` and `spec` are the task's when it was claimed.
pub(crate) fn standing(
    snapshot: &Snapshot,
    file: &str,
    id: &str,
    token: &Token,
    spec: &str,
) -> Standing {
    let in_place = snapshot.task(file);
    // It may have ended, and been archived, before its result was delivered or delivered again.
    let moved = || {
        snapshot
            .archived(id)
            .into_iter()
            .chain(snapshot.named(id))
            .find(|task| has_ended(task, token))
    };
    let is_ours = |task: &&Arc<Task>| holds(task, token) || has_ended(task, token);
    let Some(task) = in_place.filter(is_ours).or_else(moved).or(in_place) else {
        return snapshot
            .flaw(file)
            .map_or(Standing::Lost("its file was deleted".to_owned()), |_| {
                Standing::Unknown
            });
    };
    let is_ours = |attempt: &&AttemptRecord| attempt.token.as_ref() == Some(token);
    if let Some(attempt) = task
        .attempts
        .iter()
        .filter(is_ours)
        .find(|attempt| !attempt.outcome.is_takeover())
    {
        return Standing::Recorded(attempt.outcome);
    }
    // A takeover leaves `spec` and removes `claim`. Whatever happens next changes one or the other.
    let as_taken_over = task.attempts.last().filter(is_ours).is_some_and(|attempt| {
        let left_in = if attempt.retry_after.is_some() {
            State::Pending
        } else {
            State::Failed
        };
        task.state == left_in
            && task.document.get("claim").is_none()
            && task.document.get("spec").is_some()
    });
    Standing::Lost(match (holds(task, token), task.state) {
        _ if task.spec != spec || task.guarded => "it was edited".to_owned(),
        (true, _) => return Standing::Holds(task.clone()),
        _ if as_taken_over => return Standing::Late(task.clone()),
        (_, State::Assigned) => format!(
            "{} holds it now",
            task.assigned_to.as_deref().unwrap_or("someone else")
        ),
        (_, state) => format!("the claim is void and the task is {state}"),
    })
}

pub(crate) fn holds(task: &Task, token: &Token) -> bool {
    task.claim
        .as_ref()
        .is_some_and(|claim| claim.token == *token || Safeguard::TokenCheck.is_removed())
}

fn has_ended(task: &Task, token: &Token) -> bool {
    task.attempts
        .iter()
        .any(|attempt| attempt.token.as_ref() == Some(token))
}

/// The task, among all or those that `name` means, that was claimed with `token`.
pub(crate) fn claimed_task(
    snapshot: &Snapshot,
    name: Option<&str>,
    token: &Token,
) -> Result<Arc<Task>, Refusal> {
    let knows = |task: &&Arc<Task>| holds(task, token) || has_ended(task, token);
    let found = match name {
        Some(name) => snapshot
            .named(name)
            .into_iter()
            .chain(snapshot.task(name))
            .find(knows),
        None => snapshot.tasks().find(knows),
    };
    match (found, name.map(|name| steer::find(snapshot, name)).transpose()) {
        (Some(task), _) => Ok(task.clone()),
        (None, Err(unknown)) => Err(unknown),
        (None, Ok(Some(task))) => Err(Refusal(format!("{} is {}, and that token isn't its claim's", task.id, task.state))),
        (None, Ok(None)) => Err(Refusal("no task has that token; the claim was released, or its task was cancelled, edited or deleted".to_owned())),
    }
}

/// Checks what an attempt produced against what its task declares. Sets `is_json`.
pub(crate) fn check_product(task: &Task, product: &mut Product) -> Result<(), String> {
    if let Some(missing) = task
        .outputs
        .iter()
        .find(|output| !product.outputs.contains_key(output))
    {
        return Err(format!("the declared output {missing} was not produced"));
    }
    if product.result.len() as u64 > limits::FILE_BYTES {
        return Err(limits::too_large("the result", limits::FILE_BYTES));
    }
    if let Some(schema) = task.schema() {
        product.result = schema::validate(schema, &product.result)?.get().to_owned();
        product.is_json = true;
    }
    Ok(())
}

pub(super) fn finish(draft: &mut Draft<'_>, finished: &Finished) -> Result<(), Refusal> {
    if let Verdict::Released {
        reason,
        interrupted,
    } = &finished.verdict
    {
        return release(draft, finished, reason, *interrupted);
    }
    let (task, is_late) = match standing(
        &draft.snapshot,
        &finished.file,
        &finished.id,
        &finished.token,
        &finished.spec,
    ) {
        Standing::Holds(task) => (task, false),
        Standing::Late(task) => (task, true),
        Standing::Recorded(ending)
            if (ending == Ending::Completed) == finished.product().is_some() =>
        {
            return Ok(());
        }
        Standing::Recorded(ending) => {
            return Err(Refusal(format!("the attempt is on record as {ending}")));
        }
        Standing::Unknown => return Err(Refusal(format!("{} can't be read", finished.file))),
        Standing::Lost(why) => return Err(Refusal(why)),
    };
    let mut ending = Ended::new(&task, &finished.agent);
    if is_late {
        ending.replace_takeover();
    }
    ending.record.run_seconds = finished.run_seconds;
    add_usage(&mut ending.document, finished.usage);
    match &finished.verdict {
        Verdict::Completed(product) => {
            let Err(Refusal(why)) =
                draft.all_or_nothing(|draft| complete(draft, ending.clone(), finished, product))
            else {
                return Ok(());
            };
            ending.fail(draft, Ending::Failed, &why, false)?;
            draft.outcome.rejected = Some(why);
            Ok(())
        }
        Verdict::Failed { error, retry } => ending.fail(draft, Ending::Failed, error, *retry),
        Verdict::TimedOut { error } => ending.fail(draft, Ending::TimedOut, error, true),
        Verdict::Released { .. } => unreachable!("handled above"),
    }
}

/// Needs only the token, so that the claim on an edited task can be given back.
fn release(
    draft: &mut Draft<'_>,
    finished: &Finished,
    reason: &str,
    interrupted: bool,
) -> Result<(), Refusal> {
    let task = draft
        .snapshot
        .task(&finished.file)
        .filter(|task| holds(task, &finished.token))
        .cloned();
    let task = task.ok_or_else(|| Refusal("the claim is void".to_owned()))?;
    let mut ending = Ended::new(&task, &finished.agent);
    add_usage(&mut ending.document, finished.usage);
    if interrupted && max_retries(&draft.snapshot, &task) == 0 {
        return ending.fail(draft, Ending::Interrupted, reason, false);
    }
    steer::clear_claim(&mut ending.document);
    let task = draft.rewrite(&task, ending.document, State::Pending)?;
    draft.record("released", Some(&task), &finished.agent, Some(reason));
    Ok(())
}

fn complete(
    draft: &mut Draft<'_>,
    mut ending: Ended<'_>,
    finished: &Finished,
    product: &Product,
) -> Result<(), Refusal> {
    path::check_distinct(product.outputs.keys()).map_err(Refusal)?;
    for (path, output) in &product.outputs {
        if let Some(why) = readiness::output_obstacle(&draft.snapshot, path) {
            return Err(Refusal(why));
        }
        if let Some(Entry::File(there)) = draft.snapshot.entry(path.as_str())
            && Some(there) != output.replaces
            && there != BlobId::of(&output.bytes)
        {
            return Err(Refusal(format!(
                "another task or a person wrote {path} while this one ran; `retry` to replace it"
            )));
        }
        draft.write(path.as_str(), Some(output.bytes.clone()));
    }
    if product.result.len() > limits::INLINE_RESULT_BYTES {
        // A token is whatever the task's file says, so only its hash is safe in a path.
        let token = &finished.token.0;
        let name = if token.len() == 16 && token.bytes().all(|b| b.is_ascii_hexdigit()) {
            token.clone()
        } else {
            ids::digest(token, 16)
        };
        let file = format!(
            "{}/{name}.{}",
            draft.shard("results/full", &name),
            if product.is_json { "json" } else { "txt" }
        );
        if let Some(why) = readiness::output_obstacle(
            &draft.snapshot,
            &path::QueuePath::parse(&file).map_err(Refusal)?,
        ) {
            return Err(Refusal(why));
        }
        draft.write(&file, Some(product.result.as_bytes().into()));
        ending.document.set(
            "result",
            text::head(&product.result, limits::RESULT_PREVIEW_BYTES),
        );
        ending.document.set("result_file", &file);
    } else {
        ending.document.set_raw("result", product.result_json());
    }
    ending.document.set("assigned_to", &finished.agent);
    ending.document.remove("retry_note");
    ending.close(draft, Ending::Completed, State::Completed, "completed")?;
    let follow_ups = product
        .follow_up_documents()
        .map_err(|error| Refusal(error.to_string()))?;
    add::add(draft, &follow_ups, &finished.agent)
        .map_err(|why| Refusal(format!("a follow-up task was refused: {why}")))
}

pub(crate) fn max_retries(snapshot: &Snapshot, task: &Task) -> u32 {
    task.max_retries.unwrap_or(snapshot.settings().max_retries)
}

pub(crate) fn timeout(snapshot: &Snapshot, task: &Task) -> Duration {
    task.timeout.unwrap_or(snapshot.settings().timeout)
}

/// A task whose attempt is being put on record.
#[derive(Clone)]
pub(super) struct Ended<'a> {
    task: &'a Task,
    by: &'a str,
    document: Document,
    earlier: Vec<Box<RawValue>>,
    spent: u32,
    record: AttemptRecord,
}

impl<'a> Ended<'a> {
    /// `by` is who writes the record: the task's holder, or whoever takes it over.
    pub(super) fn new(task: &'a Task, by: &'a str) -> Self {
        let record = AttemptRecord {
            agent: task.assigned_to.clone(),
            outcome: Ending::Other,
            error: None,
            retry_after: None,
            token: task.claim.as_ref().map(|claim| claim.token.clone()),
            started_at: task
                .claim
                .as_ref()
                .and_then(|claim| claim.started_at.clone()),
            ended_at: None,
            run_seconds: None,
            code: None,
            transcript: None,
        };
        Self {
            task,
            by,
            document: task.document.clone(),
            earlier: task::raw_attempts(&task.document),
            spent: task.spent_attempts(),
            record,
        }
    }

    /// The attempt was written off too soon: its real end takes the takeover's place.
    fn replace_takeover(&mut self) {
        if let Some(takeover) = self.task.attempts.last() {
            self.record = AttemptRecord {
                error: None,
                retry_after: None,
                ..takeover.clone()
            };
            self.earlier.pop();
            self.spent -= 1;
        }
    }

    pub(super) fn fail(
        mut self,
        draft: &mut Draft<'_>,
        ending: Ending,
        error: &str,
        retry: bool,
    ) -> Result<(), Refusal> {
        self.record.error = Some(text::abridge(error, limits::ERROR_BYTES));
        if !ending.is_takeover() {
            self.document.remove("spec");
        }
        if !retry || self.spent >= max_retries(&draft.snapshot, self.task) {
            return self.close(draft, ending, State::Failed, "failed");
        }
        let wait = FIRST_BACK_OFF
            .saturating_mul(2u32.saturating_pow(self.spent))
            .min(LONGEST_BACK_OFF);
        self.record.retry_after = Some(fields::stamp(draft.now + wait));
        self.document.set("assigned_to", &());
        self.close(draft, ending, State::Pending, "requeued")
    }

    fn close(
        mut self,
        draft: &mut Draft<'_>,
        ending: Ending,
        state: State,
        action: &str,
    ) -> Result<(), Refusal> {
        self.record.outcome = ending;
        self.record.ended_at = Some(fields::stamp(draft.now));
        self.earlier.push(document::raw(&self.record));
        self.document.set_lines("attempts", &self.earlier);
        self.document.remove("claim");
        let task = draft.rewrite(self.task, self.document, state)?;
        draft.record(action, Some(&task), self.by, self.record.error.as_deref());
        Ok(())
    }
}

fn add_usage(task: &mut Document, more: crate::model::usage::Usage) {
    if more != Default::default() {
        let mut usage = task
            .get("usage")
            .and_then(fields::object)
            .unwrap_or_default();
        more.add_to(&mut usage);
        task.set("usage", &usage);
    }
}
