//! What a person sees of a task's code before deciding on it.

use axum::extract::Query;
use serde_json::{Value, json};

use super::{Name, SHOWN};
use crate::format::task::Task;
use crate::format::text;
use crate::ops;
use crate::ops::catalogue::Catalogue;
use crate::web::reply::{self, Reply};
use crate::web::{State, api};

/// The most that is shown of one file's changes, and of all. The download has the rest.
const FILE_BYTES: usize = 256 * 1024;
const DIFF_BYTES: usize = 1024 * 1024;

/// What the task's check and its reviewers said.
pub(super) fn verdicts(task: &Task) -> Value {
    let has_result = task.document.get("result").is_some();
    let current = task
        .rounds
        .last()
        .filter(|last| has_result && !last.sent_back && last.subject == task.review_subject());
    json!({
        "check": task.check,
        "has_passed": has_result && !task.attempts.is_empty() && !task.edited,
        "has_reviewer": task.review.is_some(),
        "rounds": task.rounds,
        "current": current.map(|round| &round.task),
    })
}

/// The commit that the task last pushed, with its merges. `None` if the task has no changes to show.
pub(super) fn work(catalogue: &Catalogue, task: &Task) -> Option<Value> {
    let code = task
        .code
        .as_ref()
        .filter(|_| !task.is_merge_or_hook() && !task.is_review())?;
    let work = task.works().next_back();
    // Changes that it wasn't allowed to push are kept with its checkpoint.
    let was_refused = task.state.is_finished() && task.resume.is_some();
    if work.is_none() && !was_refused {
        return None;
    }
    let merged = work.map(|work| (task.id.as_str(), work.commit.as_str()));
    let merges = catalogue.those(|entry| merged.is_some() && entry.merges() == merged);
    Some(json!({
        "repo": code.repo,
        "merge": code.merge,
        "branch": work.map(|work| &work.branch),
        "commit": work.map(|work| &work.commit),
        "stat": work.and_then(|work| work.stat),
        "merges": catalogue.cards(&merges, SHOWN),
    }))
}

pub(super) async fn diff(app: State, Query(name): Query<Name>) -> Reply {
    let snapshot = app.queue.snapshot();
    let task = api::find(&snapshot, &name.id)?;
    let diff = ops::diff::of(&app.queue, &snapshot, &task, &app.repos, false).await?;
    let (mut files, mut left) = (Vec::new(), DIFF_BYTES);
    for mut file in tokio::task::block_in_place(|| diff.files()) {
        let shown = text::head(&file.hunks, left.min(FILE_BYTES)).len();
        let is_cut = shown < file.hunks.len();
        file.hunks.truncate(shown);
        left -= shown;
        let mut file = json!(file);
        file["is_cut"] = is_cut.into();
        files.push(file);
    }
    let moved_branch = ops::diff::moved_branch(&task, &app.repos).await;
    let into = ops::diff::usual_target(&task, &app.repos).await;
    reply::json(&json!({
        "commit": task.works().next_back().map(|work| &work.commit),
        "files": files,
        "was_refused": diff.was_refused,
        "moved_branch": moved_branch,
        "into": into,
    }))
}
