//! The history as a list of events, for people.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use super::WHOLE;
use crate::format::commit::{self, CommitAction, Transition};
use crate::format::ids::Revision;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::format::{limits, path};
use crate::git::objects::{self, Commit};
use crate::git::{GitError, trees};
use crate::store::git::GitStore;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Event {
    pub(crate) commit: Revision,
    pub(crate) time: Timestamp,
    #[serde(flatten)]
    pub(crate) transition: Transition,
    /// Whether a person or another tool made the commit. Its transitions are read from its files.
    pub(crate) by_hand: bool,
}

/// The last `limit` events up to `tip`, newest first: all of them, or those of one id or file.
pub(crate) async fn log(
    store: &GitStore,
    tip: &Revision,
    task: Option<&str>,
    limit: usize,
) -> Result<Vec<Event>, GitError> {
    let mut depth = if task.is_some() {
        WHOLE
    } else {
        u32::try_from(limit)
            .unwrap_or(WHOLE)
            .saturating_add(64)
            .min(WHOLE)
    };
    loop {
        let (tip, task, is_cut) = (tip.clone(), task.map(str::to_owned), store.is_shallow());
        let events = store
            .objects
            .with(move |repository| read(repository, &tip, task.as_deref(), limit, is_cut))
            .await?;
        if events.len() == limit || !is_cut || depth == 0 {
            return Ok(events);
        }
        store.deepen(depth).await?;
        // Depth 0 ends the loop after one more read: a remote that is itself shallow has no more history.
        depth = if depth == WHOLE {
            0
        } else {
            depth.saturating_mul(8).min(WHOLE)
        };
    }
}

fn read(
    repository: &git2::Repository,
    tip: &Revision,
    task: Option<&str>,
    limit: usize,
    is_cut: bool,
) -> Result<Vec<Event>, GitError> {
    let mut walk = repository.revwalk()?;
    // By ancestry, never by date: the writers' clocks may be hours apart.
    walk.set_sorting(git2::Sort::TOPOLOGICAL)?;
    walk.push(objects::oid(tip)?)?;
    let mut events = Vec::new();
    for oid in walk {
        let commit = objects::read_commit(repository, oid?)?;
        let listed = commit::transitions(&commit.message);
        let by_hand = listed.is_none();
        let transitions = match listed {
            Some(transitions) => transitions,
            None if is_cut && commit.parents.is_empty() => continue,
            None => hand_made(repository, &commit)?,
        };
        let is_wanted = |transition: &Transition| match task {
            Some(name) => {
                transition.task.as_deref() == Some(name) || transition.file.as_deref() == Some(name)
            }
            None => transition.action != CommitAction::Renewed,
        };
        let event = |transition| Event {
            commit: commit.revision.clone(),
            time: commit.time,
            transition,
            by_hand,
        };
        events.extend(
            transitions
                .into_iter()
                .rev()
                .filter(is_wanted)
                .map(event)
                .take(limit - events.len()),
        );
        if events.len() == limit {
            break;
        }
    }
    Ok(events)
}

/// What a commit that gitcrew didn't write did to tasks, read from its files.
pub(crate) fn hand_made(
    repository: &git2::Repository,
    commit: &Commit,
) -> Result<Vec<Transition>, GitError> {
    let subject = commit.message.lines().next().map(str::to_owned);
    let base = Transition {
        by: Some(commit.author.clone()),
        note: subject,
        ..Transition::new(CommitAction::Committed)
    };
    let other_side = commit
        .parents
        .get(1)
        .map(|parent| trees::diff(repository, Some(parent), &commit.revision))
        .transpose()?;
    let on_other_side = other_side.map(|differences| {
        differences
            .into_iter()
            .map(|difference| difference.path)
            .collect::<HashSet<_>>()
    });
    let mut transitions = Vec::new();
    for difference in trees::diff(repository, commit.parents.first(), &commit.revision)? {
        if !path::is_task_file(&difference.path) {
            continue;
        }
        // A merge commit itself changed only the files that differ from both parents.
        if on_other_side
            .as_ref()
            .is_some_and(|differing| !differing.contains(&difference.path))
        {
            continue;
        }
        let parse = |entry| match entry {
            Some(Entry::File(blob)) => Ok::<_, GitError>(
                objects::read_blob(repository, blob, limits::DOCUMENT_BYTES)?
                    .and_then(|bytes| Task::parse(&difference.path, &bytes).ok()),
            ),
            _ => Ok(None),
        };
        let (before, after) = (parse(difference.before)?, parse(difference.after)?);
        let action = match (&before, &after) {
            _ if difference.before.is_none() => CommitAction::Added,
            _ if difference.after.is_none() => CommitAction::Deleted,
            (Some(before), Some(after)) if before.state != after.state => {
                CommitAction::SetState(after.state)
            }
            _ => CommitAction::Edited,
        };
        let id = after
            .or(before)
            .map_or_else(|| path::stem(&difference.path).to_owned(), |task| task.id);
        transitions.push(Transition {
            action,
            task: Some(id),
            file: Some(difference.path),
            ..base.clone()
        });
    }
    if transitions.is_empty() {
        transitions.push(base);
    }
    Ok(transitions)
}
