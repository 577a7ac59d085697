//! Tasks on code and their merges, with made-up commits, and what must hold for them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{World, people};
use crate::attempt::{Attempt, Failure};
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Effect;
use crate::format::code::{self, Work};
use crate::format::record::{Ending, State};
use crate::format::task::Task;
use crate::rules::policy::grant::RepoGrant;
use crate::rules::snapshot::Snapshot;
use crate::worker::Terms;

pub(super) fn push_tasks(world: &World) {
    let tasks = [
        ("base", json!({"code": true})),
        ("upon", json!({"code": true, "depends_on": "base"})),
        (
            "lands",
            json!({"code": {"merge": "main"}, "max_retries": 0}),
        ),
        (
            "lands-beside",
            json!({"code": {"merge": "main"}, "turns": 2}),
        ),
        (
            "lands-too",
            json!({"code": {"merge": "main"}, "depends_on": "lands", "turns": 3}),
        ),
    ];
    let file = |(id, mut task): (&str, Value)| {
        (task["type"], task["input"]) = ("job".into(), "v0".into());
        (format!("tasks/{id}.json"), Some(task.to_string()))
    };
    people::push(world, tasks.map(file).into());
}

/// `terms`, with the right to work on the queue's repository and to merge.
pub(super) fn grant(mut terms: Terms) -> Terms {
    let grant = Arc::make_mut(&mut terms.grant);
    grant
        .usual
        .iter_mut()
        .for_each(|traits| traits.edits_code = true);
    grant.repos.insert(
        code::THIS_REPO.to_owned(),
        RepoGrant {
            merge: vec!["main".to_owned()],
            has_hook: false,
        },
    );
    terms
}

/// Ends an attempt as a workspace would. Some tasks change nothing, and half of the merges conflict.
pub(super) fn deliver(world: &World, attempt: &Attempt) -> Result<(), Failure> {
    let task = attempt.task();
    if task.is(Builtin::Merge) && world.below(2) == 0 {
        let _ = attempt.act(Effect::Reopen {
            reason: "it conflicts".to_owned(),
        });
        return Err(Failure::permanent("it conflicts"));
    } else if task.code.is_none() || task.is_merge_or_hook() {
        return Ok(());
    }
    let unchanged = world.below(5) == 0;
    let commit = if unchanged {
        String::new()
    } else {
        task.claim.as_ref().unwrap().token.0.clone()
    };
    let work = Work {
        repo: code::THIS_REPO.to_owned(),
        commit,
        spec: task.spec.clone(),
        unchanged,
        ..Work::default()
    };
    if let Some(into) = task.merge_target().filter(|_| !unchanged) {
        attempt.add_task(code::merge_step(task, &work, into).1)?;
    }
    attempt.record_work(work);
    Ok(())
}

/// Checks how one of gitcrew's commits changed `task`. `is_by_person` says that it holds a command.
pub(super) fn check(
    [before, after]: [&Snapshot; 2],
    task: &Task,
    is_by_person: bool,
) -> Result<(), String> {
    let Some(old) = before
        .task(&task.file)
        .filter(|old| old.state != task.state)
    else {
        return Ok(());
    };
    let work = task.attempts.last().and_then(|last| last.code.as_deref());
    let mut unmerged = task.attempts.iter().filter(|it| it.unmerged.is_some());
    // A person's retry, after an attempt that no merge sent back, renews the allowance.
    let mut rounds =
        (task.attempts).split(|it| it.outcome == Ending::Completed && it.unmerged.is_none());
    let is_over_limit =
        rounds.any(|round| round.iter().filter(|it| it.unmerged.is_some()).count() > 3);
    let is_redone = |it: &Task| {
        it.state == State::Assigned
            && it.claim.is_some()
            && it.attempts.iter().any(|it| it.unmerged.is_some())
    };
    let was_withdrawn = is_by_person
        && task.id == "base"
        && old.has_answer()
        && old.work().is_some()
        && old.last_error().is_none();
    let looks_fine =
        |it: &Arc<Task>| it.has_answer() && it.result().is_some() && it.document.has_key("spec");
    let wrong = if task.state == State::Completed
        && work.is_some_and(|it| it.commit.is_empty())
        && !is_by_person
    {
        "changed nothing, and completed with nobody's approval"
    } else if is_redone(task)
        && after
            .assigned()
            .any(|other| other.id != task.id && is_redone(other))
    {
        "is redone after a conflict beside another task that is"
    } else if is_over_limit || unmerged.any(|it| it.outcome != Ending::Completed) {
        "was sent back by too many merges, or lost a passed attempt to one"
    } else if was_withdrawn
        && before.dependency("base").is_some()
        && after.dependency("upon").is_some_and(looks_fine)
    {
        "was sent back, and what was built on it isn't stale"
    } else {
        return Ok(());
    };
    Err(format!("{} {wrong}", task.id))
}
