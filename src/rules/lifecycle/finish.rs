//! Ending an attempt: who may report it, what is committed, and when the task is retried.

use std::sync::Arc;

use super::ending::Ended;
use super::{add, progress, readiness};
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::finished::{Finished, Product, Verdict};
use crate::format::ids::Token;
use crate::format::record::{AttemptRecord, Ending, Spent, State};
use crate::format::task::Task;
use crate::format::tree::{BlobId, Entry};
use crate::format::{checkpoint, ids, limits, path, review, schema, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::agenda::shifts;
use crate::rules::features::{delegate, plans};
use crate::rules::policy::budget::charges;
use crate::rules::policy::gate;
use crate::rules::snapshot::Snapshot;

/// What a claim's token is still good for.
#[derive(Clone, Debug)]
pub(crate) enum Standing {
    Holds(Arc<Task>),
    /// The claim was taken over, but the task was neither claimed again nor edited, so a result is accepted.
    Late(Arc<Task>),
    /// The attempt's end is already on record.
    Recorded(Ending),
    /// The task's file can't be read just now, so the claim's standing is unknown.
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
    // The task may have ended and been archived before this result was delivered, or redelivered.
    let moved = || {
        snapshot
            .archived(id)
            .into_iter()
            .chain(snapshot.named(id))
            .find(|task| has_ended(task, token))
    };
    let is_ours = |task: &&Arc<Task>| task.is_held_by(token) || has_ended(task, token);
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
    // A takeover keeps `spec` and removes `claim`. Anything that happens next changes one of the two.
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
    Standing::Lost(match (task.is_held_by(token), task.state) {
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

fn has_ended(task: &Task, token: &Token) -> bool {
    task.attempts
        .iter()
        .any(|attempt| attempt.token.as_ref() == Some(token))
}

/// The task that was claimed with `token`. With a `name`, only tasks with that id or file are searched.
pub(crate) fn claimed_task(
    snapshot: &Snapshot,
    name: Option<&str>,
    token: &Token,
) -> Result<Arc<Task>, Refusal> {
    let knows = |task: &&Arc<Task>| task.is_held_by(token) || has_ended(task, token);
    let found = match name {
        Some(name) => snapshot
            .named(name)
            .into_iter()
            .chain(snapshot.task(name))
            .find(knows),
        None => snapshot.tasks().find(knows),
    };
    match (found, name.map(|name| snapshot.find(name)).transpose()) {
        (Some(task), _) => Ok(task.clone()),
        (None, Err(unknown)) => Err(unknown),
        (None, Ok(Some(task))) => Err(Refusal::new(format!("{} is {}, and that token isn't its claim's", task.id, task.state))),
        (None, Ok(None)) => Err(Refusal::new("no task has that token; the claim was released, or its task was cancelled, edited or deleted".to_owned())),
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
    limits::check_size("the result", product.result.len(), limits::FILE_BYTES)?;
    if let Some(schema) = task.schema() {
        product.result = schema::validate(schema, &product.result)?.get().to_owned();
        product.is_json = true;
    }
    if task.is_review() {
        review::Verdict::parse(&product.result)?;
    }
    Ok(())
}

pub(in crate::rules) fn finish(draft: &mut Draft<'_>, finished: &Finished) -> Result<(), Refusal> {
    let accept_result = accept_result(&draft.snapshot, finished);
    let ending = accept_result
        .iter()
        .flatten()
        .next()
        .map(|(task, _)| &**task);
    let left = progress::left_alone(&draft.snapshot, finished);
    let was_charged = charges::settle(draft, finished, ending);
    let (task, is_late) = match accept_result {
        Ok(Some(accept_result)) => accept_result,
        // The money was spent, so the settled charge is committed even though the result is refused.
        unwanted if was_charged => {
            let task = draft.snapshot.task(&finished.file).cloned();
            draft.outcome.rejected = unwanted.err().map(|why| why.message);
            let note = format!("what the attempt {} used", finished.token);
            draft.record(
                CommitAction::Reported,
                task.as_deref(),
                &finished.agent,
                Some(&note),
            );
            if left {
                progress::save_orphaned_checkpoint(draft, finished);
            }
            return Ok(());
        }
        unwanted => return unwanted.map(drop),
    };
    // Read the task again, because settling the charge has just added to its `usage`.
    let task = draft.snapshot.task(&task.file).cloned().unwrap_or(task);
    let mut ending = Ended::new(&task, &finished.agent);
    if is_late {
        ending.replace_takeover();
    }
    ending.record.run_seconds = finished.run_seconds;
    ending.record.spent = (finished.usage != Default::default()).then(|| {
        Box::new(Spent {
            model: finished.model.clone(),
            usage: finished.usage,
        })
    });
    ending.record.code = finished.work.clone().map(Box::new);
    let acts = progress::unlanded(&task, &finished.token, &finished.acts);
    if let Verdict::Completed(product) = &finished.verdict {
        let completed = draft.all_or_nothing(|draft| {
            complete(draft, ending.clone(), finished, product)?;
            // This task's result says that a role was hired, so the result must not land without the hire.
            if task.builtin().is_some_and(Builtin::hires) {
                return acts
                    .iter()
                    .try_for_each(|act| delegate::perform(draft, &task, act));
            }
            delegate::land(draft, &task, acts, &finished.agent);
            Ok(())
        });
        if let Err(Refusal { message: why, .. }) = completed {
            // Another hire may have taken the name meanwhile, and the model can choose again.
            ending.fail(draft, Ending::Failed, &why, task.is(Builtin::Hire))?;
            draft.outcome.rejected = Some(why);
        }
        return Ok(());
    }
    let is_current = task.spec == finished.spec;
    // Effects are dropped if their checkpoint can't be saved, because a retry would repeat them.
    let mut acts_stand = is_current;
    if let Some(checkpoint) = finished.checkpoint.as_ref().filter(|_| is_current) {
        let (token, acts) = (&finished.token, finished.acts.len());
        acts_stand =
            progress::save(draft, &task, token, checkpoint, acts, &mut ending.document).is_ok();
    }
    match &finished.verdict {
        Verdict::Failed { error, retry } => ending.fail(draft, Ending::Failed, error, *retry),
        Verdict::TimedOut { error } => ending.fail(draft, Ending::TimedOut, error, true),
        Verdict::Interrupted { error } => ending.fail(draft, Ending::Interrupted, error, true),
        Verdict::Released {
            reason,
            interrupted,
        } => ending.release(draft, reason, *interrupted),
        Verdict::Waiting { question } if is_current => ending.ask(draft, question),
        Verdict::Suspended { subtasks } if is_current && acts_stand => {
            ending.suspend(draft, subtasks)
        }
        Verdict::Suspended { .. } if is_current => {
            let error = "its checkpoint can't be saved, so its subtasks were not added";
            ending.fail(draft, Ending::Failed, error, false)
        }
        Verdict::Resting { reason, until } if is_current => {
            (until.iter()).for_each(|until| ending.document.set("not_before", until));
            ending.release(draft, reason, false)
        }
        Verdict::OverBudget if is_current => ending.run_out(draft),
        _ => ending.release(draft, "it was edited", false),
    }?;
    if acts_stand {
        delegate::land(draft, &task, acts, &finished.agent);
    }
    Ok(())
}

/// The task whose attempt `finished` ends, and whether the attempt had been taken over. `None` for a replay.
fn accept_result(
    snapshot: &Snapshot,
    finished: &Finished,
) -> Result<Option<(Arc<Task>, bool)>, Refusal> {
    let Finished {
        file,
        id,
        token,
        spec,
        ..
    } = finished;
    // Giving a task back needs only the token, so that the claim on an edited task can end.
    if finished.verdict.is_pause() {
        let task = snapshot.task(file).filter(|task| task.is_held_by(token));
        let task = task.ok_or_else(|| Refusal::new("the claim is void".to_owned()))?;
        return Ok(Some((task.clone(), false)));
    }
    Err(Refusal::new(
        match standing(snapshot, file, id, token, spec) {
            Standing::Holds(task) => return Ok(Some((task, false))),
            Standing::Late(task) => return Ok(Some((task, true))),
            Standing::Recorded(ending)
                if (ending == Ending::Completed) == finished.product().is_some() =>
            {
                return Ok(None);
            }
            Standing::Recorded(ending) => format!("the attempt is on record as {ending}"),
            Standing::Unknown => format!("{file} can't be read"),
            Standing::Lost(why) => why,
        },
    ))
}

/// Writes a file named after the claim's token, as `FOLDER/SHARD/TOKEN.EXTENSION`, and returns its path.
fn keep(
    draft: &mut Draft<'_>,
    folder: &str,
    token: &Token,
    extension: &str,
    bytes: Arc<[u8]>,
) -> Result<String, Refusal> {
    let name = token.file_name();
    let file = format!("{}/{name}.{extension}", draft.shard(folder, &name));
    let path = path::QueuePath::parse(&file).map_err(Refusal::new)?;
    if let Some(why) = readiness::output_obstacle(&draft.snapshot, &path) {
        return Err(Refusal::new(why));
    }
    draft.write(&file, Some(bytes));
    Ok(file)
}

fn complete(
    draft: &mut Draft<'_>,
    mut ending: Ended<'_>,
    finished: &Finished,
    product: &Product,
) -> Result<(), Refusal> {
    path::check_distinct(product.outputs.keys()).map_err(Refusal::new)?;
    for (path, output) in &product.outputs {
        if let Some(why) = readiness::output_obstacle(&draft.snapshot, path) {
            return Err(Refusal::new(why));
        }
        let blob = BlobId::of(&output.bytes);
        if let Some(Entry::File(there)) = draft.snapshot.entry(path.as_str())
            && Some(there) != output.replaces
            && there != blob
        {
            return Err(Refusal::new(format!(
                "another task or a person wrote {path} while this one ran; `retry` to replace it"
            )));
        }
        draft.write(path.as_str(), Some(output.bytes.clone()));
        ending
            .record
            .outputs
            .insert(path.to_string(), ids::hex(&blob.0));
    }
    if product.result.len() > limits::INLINE_RESULT_BYTES {
        let extension = if product.is_json { "json" } else { "txt" };
        let file = keep(
            draft,
            "results/full",
            &finished.token,
            extension,
            product.result.as_bytes().into(),
        )?;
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
    ending.document.remove("rejected_result");
    ending.document.remove("rejected_result_file");
    progress::discard(draft, ending.task, &mut ending.document);
    let told = finished
        .checkpoint
        .as_ref()
        .and_then(|last| last.parts.get(checkpoint::TRANSCRIPT));
    ending.record.transcript = told.and_then(|part| {
        keep(
            draft,
            "results/transcripts",
            &finished.token,
            "json",
            part.bytes.clone(),
        )
        .ok()
    });
    let task = ending.task;
    let mut follow_ups = product
        .follow_up_documents()
        .map_err(|error| Refusal::new(error.to_string()))?;
    gate::retire_follow_ups(draft, task, &follow_ups, &finished.agent)?;
    if let Some(gate) = gate::due(task, product, finished.work.as_ref()) {
        gate::hold_back(&mut follow_ups, task, &finished.token);
        ending.record.gate = Some(Box::new(gate));
        ending.close(
            draft,
            Ending::Completed,
            State::Waiting,
            CommitAction::Submitted,
        )?;
    } else {
        ending.close(
            draft,
            Ending::Completed,
            State::Completed,
            CommitAction::Completed,
        )?;
    }
    plans::learn(draft, task, &finished.agent);
    shifts::keep_summary(draft, task, &finished.agent, &product.result);
    add::add(draft, &follow_ups, &finished.agent)
        .map_err(|why| Refusal::new(format!("a follow-up task was refused: {why}")))
}
