//! Judges commits by what they did to the task files. It shares no decision with the writer.

mod change;
mod checks;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use crate::format::commit::{self, CommitAction, Transition};
use crate::format::ids::Revision;
use crate::format::path;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::tree::{BlobId, Changed};
use crate::rules::snapshot::Snapshot;
use change::Change;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Violation {
    pub(crate) commit: Revision,
    pub(crate) kind: Kind,
    pub(crate) task: String,
    pub(crate) file: String,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    SecondOwner,
    ResultFromNonOwner,
    EarlyStart,
    LostTask,
}

/// The queue at one commit, and which of gitcrew's commits are its ancestors.
#[derive(Clone, Default)]
pub(crate) struct Point {
    pub(crate) snapshot: Snapshot,
    /// Commits are numbered as they are judged. The ancestors are those up to `latest`, except `missed`.
    latest: usize,
    missed: BTreeSet<usize>,
}

#[derive(Default)]
pub(crate) struct Auditor {
    pub(crate) claims: usize,
    pub(crate) results: usize,
    /// How many of gitcrew's commits have been judged.
    judged: usize,
    /// Tokens and files are kept as hashes, since a long history has many.
    tokens: HashSet<BlobId>,
    /// For each file, the number of the commit that last claimed or completed it.
    last_decided: HashMap<BlobId, usize>,
}

impl Point {
    /// Where a new auditor starts.
    #[cfg(test)]
    pub(crate) fn at(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            ..Self::default()
        }
    }

    fn descends_from(&self, number: usize) -> bool {
        number <= self.latest && !self.missed.contains(&number)
    }
}

impl Auditor {
    /// Judges one commit. Parents must be judged first. `changed` is the diff from the first of `parents`.
    pub(crate) fn step(
        &mut self,
        parents: &[&Point],
        revision: &Revision,
        message: &str,
        changed: &[Changed],
    ) -> (Point, Vec<Violation>) {
        let before = parents
            .first()
            .map(|parent| parent.snapshot.clone())
            .unwrap_or_default();
        let latest = parents
            .iter()
            .map(|parent| parent.latest)
            .max()
            .unwrap_or(0);
        let missed = parents.iter().flat_map(|parent| &parent.missed).copied();
        let missed = missed
            .filter(|number| !parents.iter().any(|parent| parent.descends_from(*number)))
            .collect();
        let mut point = Point {
            snapshot: before.clone(),
            latest,
            missed,
        };
        changed
            .iter()
            .for_each(|changed| point.snapshot.apply(changed));
        let Some(listed) = commit::transitions(message) else {
            return (point, Vec::new());
        };

        self.judged += 1;
        point.missed.extend(point.latest + 1..self.judged);
        point.latest = self.judged;
        let files = || {
            changed
                .iter()
                .map(|changed| changed.path.as_str())
                .filter(|file| path::is_task_file(file))
        };
        let mut actions = HashMap::<&str, Vec<CommitAction>>::new();
        for Transition { action, task, .. } in &listed {
            actions
                .entry(task.as_deref().unwrap_or_default())
                .or_default()
                .push(action.clone());
        }
        // A file that vanishes while one with its id appears was moved, as to and from `done/`.
        let mut gone = HashMap::<&str, Vec<&Task>>::new();
        for file in files().filter(|file| point.snapshot.task(file).is_none()) {
            if let Some(task) = before.task(file) {
                gone.entry(&task.id).or_default().push(task);
            }
        }
        let mut violations = Vec::new();
        let mut report = |id: &str, file: &str, (kind, message): (Kind, String)| {
            violations.push(Violation {
                commit: revision.clone(),
                kind,
                task: id.to_owned(),
                file: file.to_owned(),
                message,
            });
        };
        for new in files().filter_map(|file| point.snapshot.task(file)) {
            let old = before
                .task(&new.file)
                .map(AsRef::as_ref)
                .or_else(|| take_origin(gone.get_mut(new.id.as_str())?, new));
            let change = Change {
                old,
                new,
                actions: actions.get(new.id.as_str()).map_or(&[], Vec::as_slice),
            };
            self.judge(&change, &before, &point)
                .into_iter()
                .for_each(|finding| report(&new.id, &new.file, finding));
        }
        if point.snapshot.settings().version > before.settings().version {
            let version = point.snapshot.settings().version;
            let is_stranded = |task: &&Arc<Task>| {
                let claim = task.claim.as_ref();
                claim.is_some_and(|claim| claim.format_version < Some(version))
            };
            for task in point.snapshot.assigned().filter(is_stranded) {
                let why = "the format version was raised while an older worker held it";
                report(&task.id, &task.file, (Kind::LostTask, why.to_owned()));
            }
        }
        let removals = listed
            .iter()
            .filter(|it| it.action == CommitAction::Removed);
        let removed: HashSet<_> = removals.filter_map(|it| it.file.as_deref()).collect();
        let is_lost =
            |task: &&Task| task.state == State::Assigned || !removed.contains(task.file.as_str());
        for task in gone.into_values().flatten().filter(is_lost) {
            report(
                &task.id,
                &task.file,
                (
                    Kind::LostTask,
                    "its file was deleted or made unreadable".to_owned(),
                ),
            );
        }
        for Transition { task, file, .. } in listed
            .iter()
            .filter(|transition| transition.action == CommitAction::Added)
        {
            if let Some((id, file)) = task
                .as_ref()
                .zip(file.as_ref())
                .filter(|(_, file)| point.snapshot.task(file).is_none())
            {
                report(
                    id,
                    file,
                    (
                        Kind::LostTask,
                        "the commit says that it was added, but doesn't hold it".to_owned(),
                    ),
                );
            }
        }
        (point, violations)
    }

    fn judge(
        &mut self,
        change: &Change<'_>,
        before: &Snapshot,
        point: &Point,
    ) -> Vec<(Kind, String)> {
        let mut findings = Vec::new();
        let (starts, completes) = (change.starts(), change.completes());
        let ends = [before, &point.snapshot];
        if starts {
            self.claims += 1;
            findings.extend(change.second_owner().map(|why| (Kind::SecondOwner, why)));
            if change
                .new
                .claim
                .as_ref()
                .is_some_and(|claim| !self.tokens.insert(BlobId::of(claim.token.0.as_bytes())))
            {
                findings.push((
                    Kind::SecondOwner,
                    "it was claimed with a token that had been used before".to_owned(),
                ));
            }
            let (after, group) = (&point.snapshot, change.new.group.as_deref());
            let is_paused = before.settings().is_paused(group) && after.settings().is_paused(group);
            let paused = is_paused.then(|| "it started while it was paused".to_owned());
            let early = [
                paused,
                crowding(after, change.new),
                over_limit(before, after, change.new),
                company(after, change.new),
                checks::not_to_run(ends, change.new),
                checks::out_of_turn(ends, change.new),
                checks::ahead_of_merge(ends, change.new),
            ];
            findings.extend(
                early
                    .into_iter()
                    .flatten()
                    .map(|why| (Kind::EarlyStart, why)),
            );
        }
        if starts || change.is_advanced() {
            let is_open = |id: &&String| !point.snapshot.is_met(id) && !before.is_met(id);
            let early = change
                .new
                .depends_on
                .iter()
                .find(is_open)
                .map(|id| format!("it started before {id} had completed"));
            let held = || {
                change
                    .new
                    .guarded
                    .then(|| "it started under a safeguard that wasn't enforced".to_owned())
            };
            let unmet = || checks::wrong_start(ends, change.new);
            findings.extend(
                early
                    .or_else(held)
                    .or_else(unmet)
                    .map(|why| (Kind::EarlyStart, why)),
            );
        }
        findings.extend(checks::wrong_gathering(ends, change).map(|why| (Kind::EarlyStart, why)));
        findings.extend(checks::wrong_skip(ends, change).map(|why| (Kind::LostTask, why)));
        findings
            .extend(checks::wrong_round(ends, change).map(|why| (Kind::ResultFromNonOwner, why)));
        let is_running = |snapshot: &Snapshot, id: &str| {
            let is_under_way =
                |task: &Task| task.state != State::Pending && !task.state.is_finished();
            snapshot
                .dependency(id)
                .is_some_and(|task| is_under_way(task))
        };
        let awaited = change.new.resume.iter().flat_map(|resume| &resume.subtasks);
        let mut awaited = awaited.filter(|_| change.actions.contains(&CommitAction::Resumed));
        if let Some(id) =
            awaited.find(|id| is_running(before, id) && is_running(&point.snapshot, id))
        {
            findings.push((
                Kind::EarlyStart,
                format!("it was resumed before {id} had ended"),
            ));
        }
        if change.skips_approval() {
            findings.push((
                Kind::EarlyStart,
                "it counts as completed, and nobody approved it".to_owned(),
            ));
        }
        self.results += usize::from(completes);
        findings.extend(
            change
                .foreign_ending(completes)
                .map(|why| (Kind::ResultFromNonOwner, why)),
        );
        let is_undone = change.old.is_some_and(|old| old.state == State::Completed)
            && change.new.state != State::Completed;
        if is_undone && !starts && !change.is_steered() {
            findings.push((
                Kind::LostTask,
                "its result was discarded with no `retry`, `reset` or `edit`".to_owned(),
            ));
        }
        // gitcrew always pushes onto the tip, so two of its commits can never be on
        // parallel lines of history.
        if (starts || completes)
            && self
                .last_decided
                .insert(BlobId::of(change.new.file.as_bytes()), self.judged)
                .is_some_and(|earlier| !point.descends_from(earlier))
        {
            findings.push((
                Kind::SecondOwner,
                "it was also claimed or completed on another line of history".to_owned(),
            ));
        }
        findings
    }
}

/// An error message if the run of `task` has more assigned tasks than its `max_parallelism` allows.
fn crowding(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let most = snapshot
        .flows
        .run(task.group.as_deref()?)?
        .max_parallelism?;
    let members = snapshot.assigned().filter(|it| it.group == task.group);
    (members.count() > most)
        .then(|| format!("it started beyond its run's `max_parallelism` of {most}"))
}

/// An error message if more tasks of the type of `task` are assigned than `limits.types` allows.
fn over_limit(before: &Snapshot, after: &Snapshot, task: &Task) -> Option<String> {
    let kind = task.kind.as_deref()?;
    let limit = |snapshot: &Snapshot| snapshot.settings().limits.running(kind);
    let most = limit(before)?.max(limit(after)?);
    let alike = after.assigned().filter(|it| it.kind == task.kind);
    (alike.count() > most).then(|| format!("it started beyond its type's limit of {most} running"))
}

/// An error message if `task` was claimed by an instance that holds another, and one of the two must run alone.
fn company(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let claim = task.claim.as_ref()?;
    // If a claim that must be alone has company, either it or its instance's first other claim shows that.
    let mut others = snapshot.assigned().filter_map(|it| it.claim.as_ref());
    let other = others.find(|it| it.instance == claim.instance && it.token != claim.token)?;
    (claim.alone || other.alone).then(|| "it started beside a task that must run alone".to_owned())
}

/// Removes and returns the task that `new` was moved from. `gone` holds the vanished tasks with its id.
fn take_origin<'a>(gone: &mut Vec<&'a Task>, new: &Task) -> Option<&'a Task> {
    let story = |task: &Task| (task.state, task.result(), task.text("attempts"));
    let same = gone.iter().position(|old| story(old) == story(new));
    Some(gone.remove(same.or(gone.len().checked_sub(1))?))
}
