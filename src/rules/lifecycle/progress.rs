//! Checkpoints: where they are kept, and how a running attempt's progress joins a commit.

use std::collections::HashSet;
use std::sync::Arc;

use super::finish::{self, Standing};
use super::readiness;
use crate::format::checkpoint::{self, Checkpoint, Effect, Resume};
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::finished::Finished;
use crate::format::ids::Token;
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::delegate;
use crate::rules::policy::budget::charges::{self, Funding};
use crate::rules::snapshot::Snapshot;

/// A running attempt's usage, checkpoint and effects so far.
#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub(crate) token: Token,
    pub(crate) funding: Funding,
    pub(crate) checkpoint: Option<Checkpoint>,
    /// All the effects staged before the checkpoint, including those that have already landed.
    pub(crate) acts: Vec<Effect>,
}

impl Progress {
    /// A change of up to this size joins any commit.
    const SMALL_BYTES: usize = 8 * 1024;

    /// Whether the checkpoint should wait for the next renewal, where the last one had `landed_bytes`. Git stores
    /// each changed part whole, so a growing conversation in every commit would cost the square of its length.
    pub(crate) fn can_wait(&self, snapshot: &Snapshot, landed_bytes: usize) -> bool {
        let Some((checkpoint, task)) = self
            .checkpoint
            .as_ref()
            .zip(snapshot.task(&self.funding.task.file))
        else {
            return false;
        };
        let grown = checkpoint.bytes().saturating_sub(landed_bytes);
        self.new_bytes(snapshot) > Self::SMALL_BYTES.max(2 * grown)
            && unlanded(task, &self.token, &self.acts).is_empty()
    }

    /// The size of the checkpoint's parts that the queue doesn't have yet.
    pub(crate) fn new_bytes(&self, snapshot: &Snapshot) -> usize {
        let folder = checkpoint::folder(&self.token);
        let parts = self.checkpoint.iter().flat_map(|it| &it.parts);
        let changed = parts.filter(|(name, part)| {
            snapshot.entry(&format!("{folder}{name}")) != Some(Entry::File(part.blob))
        });
        changed.map(|(_, part)| part.bytes.len()).sum()
    }
}

pub(in crate::rules) fn progress(
    draft: &mut Draft<'_>,
    progress: &Progress,
) -> Result<(), Refusal> {
    let (token, task) = (&progress.token, &progress.funding.task);
    charges::grow(draft, &progress.funding);
    let standing = finish::standing(&draft.snapshot, &task.file, &task.id, token, &task.spec);
    let (Standing::Holds(task), Some(checkpoint)) = (standing, &progress.checkpoint) else {
        return Ok(());
    };
    let (mut document, by) = (
        task.document.clone(),
        task.assigned_to.as_deref().unwrap_or_default(),
    );
    let has_changed = save(
        draft,
        &task,
        token,
        checkpoint,
        progress.acts.len(),
        &mut document,
    )?;
    if has_changed {
        let saved = draft.put(&task.file, &document)?;
        draft.record(
            CommitAction::Checkpointed,
            Some(&saved),
            by,
            Some(&format!("turn {}", checkpoint.turn)),
        );
        delegate::land(draft, &task, unlanded(&task, token, &progress.acts), by);
    }
    Ok(())
}

/// Whether an attempt lost its claim, as by `release` or `cancel`, and nothing else has happened to
/// its task since. If the attempt's open charge still names the task, the task wasn't `reset`.
pub(in crate::rules) fn left_alone(snapshot: &Snapshot, finished: &Finished) -> bool {
    let Finished { token, file, .. } = finished;
    let (Some((attempts, resumed)), Some(task), Some((_, charge))) = (
        &finished.began_from,
        snapshot.task(file),
        snapshot.charge(token, file),
    ) else {
        return false;
    };
    let is_ours = |other: Option<&Token>| other == Some(token);
    let saver = task.resume.as_deref().map(|resume| &resume.token);
    matches!(task.state, State::Pending | State::Cancelled | State::Failed)
        && finished.product().is_none()
        && task.spec == finished.spec
        && charge.tasks.first() == Some(&task.id)
        && (is_ours(saver) || saver == resumed.as_ref())
        && task.attempts.get(*attempts..).is_some_and(|since| since.iter().all(|attempt| is_ours(attempt.token.as_ref())))
        // Without a claim the attempt's effects can't land, so its checkpoint must not count any as landed.
        && unlanded(task, token, &finished.acts).is_empty()
}

/// Saves the last checkpoint of an attempt whose task was [left alone](left_alone).
pub(in crate::rules) fn save_orphaned_checkpoint(draft: &mut Draft<'_>, finished: &Finished) {
    let task = draft.snapshot.task(&finished.file).cloned();
    if let Some((task, checkpoint)) = task.zip(finished.checkpoint.as_ref()) {
        let _ = draft.all_or_nothing(|draft| {
            let mut document = task.document.clone();
            save(
                draft,
                &task,
                &finished.token,
                checkpoint,
                finished.acts.len(),
                &mut document,
            )?;
            draft.put(&task.file, &document).map(drop)
        });
    }
}

/// The effects in `acts` that haven't yet landed with one of this attempt's checkpoints.
pub(crate) fn unlanded<'a>(task: &Task, token: &Token, acts: &'a [Effect]) -> &'a [Effect] {
    let own = task
        .resume
        .as_deref()
        .filter(|resume| resume.token == *token);
    acts.get(own.map_or(0, |resume| resume.acts)..)
        .unwrap_or_default()
}

/// Replaces the task's checkpoint with `checkpoint`, and points `document` to it. Returns whether
/// anything changed.
pub(in crate::rules) fn save(
    draft: &mut Draft<'_>,
    task: &Task,
    token: &Token,
    checkpoint: &Checkpoint,
    acts: usize,
    document: &mut Document,
) -> Result<bool, Refusal> {
    let folder = checkpoint::folder(token);
    let probe =
        QueuePath::parse(&format!("{folder}{}", checkpoint::TRANSCRIPT)).map_err(Refusal::new)?;
    if let Some(why) = readiness::output_obstacle(&draft.snapshot, &probe) {
        return Err(Refusal::new(why));
    }
    let mut outdated = files(&draft.snapshot, task);
    outdated.retain(|file| {
        !file
            .strip_prefix(&folder)
            .is_some_and(|name| checkpoint.parts.contains_key(name))
    });
    let mut has_changed = !outdated.is_empty();
    outdated.iter().for_each(|file| draft.write(file, None));
    for (name, part) in &checkpoint.parts {
        let file = format!("{folder}{name}");
        if draft.snapshot.entry(&file) != Some(Entry::File(part.blob)) {
            draft.write(&file, Some(part.bytes.clone()));
            has_changed = true;
        }
    }
    // An answer stays until the conversation has moved on from its question.
    let asked = usable(task).filter(|resume| resume.turn == checkpoint.turn);
    let resume = Resume {
        token: token.clone(),
        spec: task.spec.clone(),
        turn: checkpoint.turn,
        acts,
        question: asked.and_then(|resume| resume.question.clone()),
        answer: asked.and_then(|resume| resume.answer.clone()),
        subtasks: usable(task)
            .map(|resume| resume.subtasks.clone())
            .unwrap_or_default(),
    };
    document.set("resume", &resume);
    Ok(has_changed || task.resume.as_deref() != Some(&resume))
}

/// Removes the task's checkpoint.
pub(in crate::rules) fn discard(draft: &mut Draft<'_>, task: &Task, document: &mut Document) {
    for file in files(&draft.snapshot, task) {
        draft.write(&file, None);
    }
    document.remove("resume");
}

/// The checkpoints that no attempt will go on from.
pub(crate) struct Spent {
    /// The tasks that have one: cancelled tasks, and idle ones that were edited since it was saved.
    pub(crate) tasks: Vec<Arc<Task>>,
    /// The files that no task points to.
    pub(crate) orphans: Vec<String>,
}

pub(crate) fn spent(snapshot: &Snapshot) -> Spent {
    let (mut tasks, mut needed) = (Vec::new(), HashSet::new());
    let all = snapshot
        .loaded()
        .chain(snapshot.sealed(&[State::Failed, State::Cancelled]));
    for (task, resume) in all.filter_map(|task| Some((task, task.resume.as_ref()?))) {
        needed.insert(checkpoint::folder(&resume.token));
        let is_outdated =
            usable(task).is_none() && matches!(task.state, State::Pending | State::Failed);
        tasks.extend((task.state == State::Cancelled || is_outdated).then(|| task.clone()));
    }
    // A task file that can't be read may be repaired, and then needs its checkpoint.
    let is_orphan = |file: &&str| {
        let folder = checkpoint::folder_of(file);
        folder.is_some_and(|it| !needed.contains(it)) && snapshot.unreadable().next().is_none()
    };
    let orphans = snapshot.paths_from("checkpoints/").filter(is_orphan);
    Spent {
        tasks,
        orphans: orphans.map(str::to_owned).collect(),
    }
}

/// Deletes the checkpoints that are [`spent`].
pub(in crate::rules) fn clean(draft: &mut Draft<'_>, by: &str) -> Result<(), Refusal> {
    let Spent { tasks, orphans } = spent(&draft.snapshot);
    for task in &tasks {
        let mut document = task.document.clone();
        discard(draft, task, &mut document);
        let task = draft.rewrite_live(task, document, task.state)?;
        draft.record(CommitAction::Cleaned, Some(&task), by, None);
    }
    orphans.iter().for_each(|file| draft.write(file, None));
    if tasks.is_empty() && !orphans.is_empty() {
        draft.record(
            CommitAction::Cleaned,
            None,
            by,
            Some("checkpoints of no task"),
        );
    }
    draft.outcome.files.extend(orphans);
    Ok(())
}

/// The task's `resume`, unless the task's `spec` has changed since the checkpoint was saved.
pub(crate) fn usable(task: &Task) -> Option<&Resume> {
    task.resume
        .as_deref()
        .filter(|resume| resume.spec == task.spec)
}

/// The paths of the parts of the task's checkpoint.
pub(crate) fn files(snapshot: &Snapshot, task: &Task) -> Vec<String> {
    let folders = task
        .resume
        .iter()
        .map(|resume| checkpoint::folder(&resume.token));
    folders
        .flat_map(|folder| snapshot.paths_from(&folder))
        .map(str::to_owned)
        .collect()
}

/// Where the task's latest transcript is.
pub(crate) fn transcript(task: &Task) -> Option<String> {
    match &task.resume {
        Some(resume) => Some(format!(
            "{}{}",
            checkpoint::folder(&resume.token),
            checkpoint::TRANSCRIPT
        )),
        None => task.attempts.last()?.transcript.clone(),
    }
}
