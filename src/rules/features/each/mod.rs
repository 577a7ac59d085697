//! Publishing the rows of a batch, and the items of a step that fans out.

pub(in crate::rules) mod outdate;
pub(crate) mod passes;
pub(crate) mod plan;
mod positions;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::format::builtin::Builtin;
use crate::format::checkpoint::Resume;
use crate::format::commit::CommitAction;
use crate::format::document::{self, Document};
use crate::format::each::Origin;
use crate::format::each::fan;
use crate::format::ids::Token;
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::{add, progress, readiness, steer, suspension};
use crate::rules::policy::budget::charges;
use crate::rules::policy::skipping;
use crate::rules::snapshot::Snapshot;

/// Some rows of a batch, as their tasks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub(crate) tasks: Vec<Document>,
    /// The documents that the tasks attach, at paths that contain the content's hash.
    pub(crate) files: Vec<(String, Arc<[u8]>)>,
    /// Whether to replace a row's existing task if its `spec` differs from the new task's.
    pub(crate) redo: bool,
    pub(crate) group: String,
    /// Rows that are in the queue, by id, each with its new `row`. That may take it out of the group,
    /// or bring it back.
    pub(crate) amended: Vec<(String, Origin)>,
}

/// Adds and amends the rows' tasks. A row that someone else has added meanwhile is left as it is.
pub(in crate::rules) fn add_rows(
    draft: &mut Draft<'_>,
    rows: &Rows,
    by: &str,
) -> Result<(), Refusal> {
    for (file, bytes) in &rows.files {
        let path = QueuePath::parse_output(file).map_err(Refusal::new)?;
        if let Some(why) = readiness::output_obstacle(&draft.snapshot, &path) {
            return Err(Refusal::new(format!("a document can't be stored: {why}")));
        }
        draft.write(file, Some(bytes.clone()));
    }
    put(draft, &rows.tasks, by, |old, new| {
        rows.redo && Task::parse(&old.file, &new.to_bytes()).is_ok_and(|new| new.spec != old.spec)
    })?;
    let written = draft.outcome.tasks.clone();
    let mut has_changed = !written.is_empty();
    for (id, origin) in &rows.amended {
        let Some(old) = draft.snapshot.dependency(id).cloned() else {
            continue;
        };
        amend(draft, &old, origin, &rows.group, by)?;
        has_changed |= old.is_dropped() != origin.dropped_from.is_some();
    }
    let group = has_changed.then_some(rows.group.as_str());
    outdate::after(draft, group, &written, by)
}

/// Gives `task` a new `row`. A dropped row is cancelled unless it has completed, and goes on if it comes back.
fn amend(
    draft: &mut Draft<'_>,
    task: &Arc<Task>,
    origin: &Origin,
    group: &str,
    by: &str,
) -> Result<(), Refusal> {
    let mut document = task.document.clone();
    document.set("row", origin);
    let (state, note) = match (task.is_dropped(), origin.dropped_from.is_some()) {
        (false, true) => {
            document.remove("group");
            let state = match task.state {
                State::Completed | State::Skipped => task.state,
                _ => {
                    steer::clear_claim(&mut document);
                    suspension::call_off(draft, task, by)?;
                    State::Cancelled
                }
            };
            (state, "its source no longer has the row")
        }
        (true, false) => {
            document.set("group", group);
            let state = match task.state {
                State::Cancelled => State::Pending,
                state => state,
            };
            (state, "its row is back")
        }
        _ => (task.state, "its row has another place or source"),
    };
    let action = match state {
        State::Cancelled if task.state != state => CommitAction::Cancelled,
        _ => CommitAction::Edited,
    };
    let task = draft.rewrite_live(task, document, state)?;
    draft.record(action, Some(&task), by, Some(note));
    Ok(())
}

/// Publishes a step's items. A step that runs again replaces its earlier items, and cancels any that are no
/// longer in the list. Cancelled items leave the group, so that its export, `wait` and `retry` skip them.
pub(in crate::rules) fn spread(
    draft: &mut Draft<'_>,
    parent: &Task,
    items: &[Document],
    by: &str,
) -> Result<(), Refusal> {
    if !parent.is(Builtin::Each) {
        return Err(Refusal::new(
            "only a step with `each` can fan out".to_owned(),
        ));
    }
    let keeps_items = parent.document.has_key(fan::KEEPS_ITEMS);
    put(draft, items, by, |old, new| {
        !(keeps_items && stands_for(old, new))
    })?;
    let written = (1..=items.len())
        .filter_map(|number| draft.snapshot.dependency(&fan::item_id(parent, number)));
    plan::refuse_shared_outputs(written.flat_map(|task| &task.outputs))?;
    let surplus = (items.len() + 1..)
        .map_while(|number| draft.snapshot.dependency(&fan::item_id(parent, number)));
    for task in Vec::from_iter(
        surplus
            .filter(|task| task.state != State::Cancelled || task.group.is_some())
            .cloned(),
    ) {
        let mut document = task.document.clone();
        steer::clear_claim(&mut document);
        steer::clear_result(&mut document);
        document.remove("group");
        let task = draft.rewrite(&task, document, State::Cancelled)?;
        draft.record(
            CommitAction::Cancelled,
            Some(&task),
            by,
            Some("it is no longer in the list"),
        );
    }
    Ok(())
}

/// Whether the item `old` has its answer, or was turned down by a person, for just what `new` asks.
fn stands_for(old: &Task, new: &Document) -> bool {
    let cells =
        |task: &Task| Origin::of(task).map(|row| document::raw(&row.cells).get().to_owned());
    let is_same =
        |new: Task| new.spec == old.spec && new.group == old.group && cells(&new) == cells(old);
    old.is_done()
        && !skipping::is_skipped_by_rule(old)
        && Task::parse(&old.file, &new.to_bytes()).is_ok_and(is_same)
}

/// Adds each task whose id is free. If the id is taken and `replaces(old, new)` holds, the old task
/// is replaced and starts over.
fn put(
    draft: &mut Draft<'_>,
    tasks: &[Document],
    by: &str,
    replaces: impl Fn(&Task, &Document) -> bool,
) -> Result<(), Refusal> {
    let (mut absent, mut replaced) = (Vec::new(), HashSet::new());
    for document in tasks {
        let id = add::id_of(document).unwrap_or_default();
        let Some(old) = draft.snapshot.named(&id).first().map(|old| Arc::clone(old)) else {
            absent.push(document.clone());
            continue;
        };
        if !replaces(&old, document) {
            continue;
        }
        let mut document = document.clone();
        progress::discard(draft, &old, &mut document);
        (old.document.get("created_at").iter()).for_each(|time| document.set("created_at", time));
        suspension::call_off(draft, &old, by)?;
        let task = draft.rewrite(&old, document, State::Pending)?;
        if let Some(mistake) = task.holds.first() {
            return Err(Refusal::new(format!("task {id}: {}", mistake.cause)));
        }
        draft.record(CommitAction::Reset, Some(&task), by, None);
        replaced.insert(id);
    }
    if !replaced.is_empty() {
        charges::forgive(draft, |id| replaced.contains(id));
    }
    add::add(draft, &absent, by)
}

/// `tasks`, plus the items that ended with no result of any `each` step among them. Retried without
/// those items, the step would only fail again.
pub(in crate::rules) fn with_failed_items(
    snapshot: &Snapshot,
    mut tasks: Vec<Arc<Task>>,
) -> Vec<Arc<Task>> {
    let chosen: HashSet<_> = tasks.iter().map(|task| task.file.clone()).collect();
    let fans = tasks
        .iter()
        .filter(|task| task.is(Builtin::Each) && task.state.is_finished());
    let ids = fans
        .filter_map(|task| progress::usable(task))
        .flat_map(|resume| &resume.subtasks);
    let items = ids.filter_map(|id| snapshot.dependency(id));
    let failed = items.filter(|item| item.state.is_finished() && !item.is_done());
    let failed = Vec::from_iter(failed.filter(|item| !chosen.contains(&item.file)).cloned());
    tasks.extend(failed);
    tasks
}

/// Has each step that is done gather its items' results again, if `draft` has reopened or corrected
/// one of those items. `before` is the queue without that change.
pub(in crate::rules) fn regather(
    draft: &mut Draft<'_>,
    before: &Snapshot,
    by: &str,
) -> Result<(), Refusal> {
    let is_corrected = |item: &Task| {
        before
            .dependency(&item.id)
            .is_some_and(|old| old.result() != item.result())
    };
    let reopened = (draft.outcome.tasks.iter())
        .filter(|task| task.is_item() && (!task.state.is_finished() || is_corrected(task)));
    let steps = BTreeSet::from_iter(reopened.filter_map(|item| item.parent.clone()));
    for id in steps {
        let step = draft
            .snapshot
            .dependency(&id)
            .filter(|it| it.is(Builtin::Each) && it.is_done());
        let Some(step) = step.cloned() else {
            continue;
        };
        // An item that is no longer in the list has left the group.
        let is_listed = |id: &String| {
            draft
                .snapshot
                .dependency(id)
                .is_some_and(|it| it.group == step.group)
        };
        let resume = Resume {
            subtasks: (1..)
                .map(|number| fan::item_id(&step, number))
                .take_while(is_listed)
                .collect(),
            token: Token(draft.random.id()),
            spec: step.spec.clone(),
            turn: 1,
            acts: 0,
            question: None,
            answer: None,
        };
        let mut document = step.document.clone();
        steer::clear_claim(&mut document);
        steer::clear_result(&mut document);
        document.set("resume", &resume);
        let step = draft.rewrite(&step, document, State::Suspended)?;
        draft.record(
            CommitAction::Retried,
            Some(&step),
            by,
            Some("one of its items has changed"),
        );
    }
    Ok(())
}

/// `tasks` without the items of any `each` step among them, since a step recreates its items when it runs.
pub(in crate::rules) fn without_items(mut tasks: Vec<Arc<Task>>) -> Vec<Arc<Task>> {
    let fans = tasks.iter().filter(|task| task.is(Builtin::Each));
    let fans: HashSet<_> = fans.map(|task| task.id.clone()).collect();
    tasks.retain(|task| {
        task.parent
            .as_ref()
            .is_none_or(|parent| !fans.contains(parent))
    });
    tasks
}
