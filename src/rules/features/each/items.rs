//! The items of a step that fans out, and what becomes of them when the step runs again.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::{amend, plan, put};
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Resume;
use crate::format::commit::CommitAction;
use crate::format::document::{self, Document};
use crate::format::each::{Origin, fan};
use crate::format::ids::Token;
use crate::format::record::State;
use crate::format::task::{CORRECTION, Task};
use crate::format::{fields, limits, path, spec};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::stale::APPROVED;
use crate::rules::lifecycle::{add, progress, steer, suspension};
use crate::rules::policy::skipping;
use crate::rules::snapshot::Snapshot;

/// Every item that `step` has had, with its number. One that a person has removed leaves a gap.
fn numbered<'a>(
    snapshot: &'a Snapshot,
    step: &Task,
) -> impl Iterator<Item = (usize, &'a Arc<Task>)> {
    let after = move |last: usize| {
        let item = |number| Some((number, snapshot.dependency(&fan::item_id(step, number))?));
        (last + 1..=last + limits::ITEMS).find_map(item)
    };
    std::iter::successors(after(0), move |(last, _)| after(*last))
}

fn all<'a>(snapshot: &'a Snapshot, step: &Task) -> Vec<&'a Arc<Task>> {
    numbered(snapshot, step).map(|(_, item)| item).collect()
}

/// The items in the step's latest list, in its order. The others have left the group.
pub(crate) fn listed<'a>(snapshot: &'a Snapshot, step: &Task) -> Vec<&'a Arc<Task>> {
    let mut items = all(snapshot, step);
    items.retain(|item| item.group == step.group);
    let position = |item: &Task| item.row.map_or(0.0, |row| row.position);
    items.sort_by(|one, other| position(one).total_cmp(&position(other)));
    items
}

/// The file of one of the step's items, if it can't be read.
fn unreadable<'a>(snapshot: &'a Snapshot, step: &Task) -> Option<&'a str> {
    let start = path::file_stem_for(&step.id) + ".";
    let mut files = snapshot.unreadable().map(|(file, _)| file);
    files.find(|file| path::stem(file).starts_with(&start))
}

/// What tells an item from the others: all of its cells, however their JSON is spelled.
fn whole(origin: &Origin) -> Option<String> {
    let cells = origin
        .cells
        .iter()
        .filter(|(_, cell)| !cell.text().is_empty());
    let cells = HashMap::<_, _>::from_iter(cells);
    Some(spec::json_hash(Some(&document::raw(&cells))))
}

/// After other steps with `each`: the item that the earlier answers were for, whatever those are now.
fn subject(origin: &Origin) -> Option<String> {
    let mut item = document::raw(origin.cells.get("item")?);
    while let Some(earlier) = fields::object(&item).filter(|it| it.has_key("result"))
        && let Some(inner) = earlier.get("item")
    {
        item = inner.to_owned();
    }
    Some(spec::json_hash(Some(&item)))
}

fn origin_of(item: &Document) -> Option<Origin> {
    serde_json::from_str(item.get("row")?.get()).ok()
}

/// Returns the ids of `items`, which come numbered by their places. Each first gets the id that it had
/// before, wherever it has moved to, and a new one gets an unused id.
pub(crate) fn number(snapshot: &Snapshot, step: &Task, items: &mut [Document]) -> Vec<String> {
    let (numbers, mut earlier): (Vec<_>, Vec<_>) = numbered(snapshot, step).unzip();
    let mut last = numbers.last().copied().unwrap_or(0);
    earlier.sort_by_key(|item| item.group != step.group);
    let (mut ids, mut taken) = (vec![None; items.len()], HashSet::new());
    for key in [whole, subject] {
        let mut free = HashMap::<String, VecDeque<&String>>::new();
        for item in earlier.iter().filter(|item| !taken.contains(&item.id)) {
            if let Some(key) = Origin::of(item).as_ref().and_then(key) {
                free.entry(key).or_default().push_back(&item.id);
            }
        }
        for (item, id) in items.iter().zip(&mut ids).filter(|(_, id)| id.is_none()) {
            let key = origin_of(item).as_ref().and_then(key);
            *id = key.and_then(|key| free.get_mut(&key)?.pop_front());
            taken.extend(*id);
        }
    }
    let name = |(item, id): (&mut Document, Option<&String>)| {
        let id = id.cloned().unwrap_or_else(|| {
            last += 1;
            fan::item_id(step, last)
        });
        item.set("id", &id);
        id
    };
    items.iter_mut().zip(ids).map(name).collect()
}

/// Publishes a step's items. A step that runs again replaces its earlier items, except those that it keeps.
/// Items that are no longer in the list leave the group, so that its export, `wait` and `retry` skip them.
pub(in crate::rules) fn spread(
    draft: &mut Draft<'_>,
    step: &Task,
    items: &[Document],
    by: &str,
) -> Result<(), Refusal> {
    if !step.is(Builtin::Each) {
        return Err(Refusal::new(
            "only a step with `each` can fan out".to_owned(),
        ));
    }
    if let Some(file) = unreadable(&draft.snapshot, step) {
        let why = format!("{file} can't be read; repair it, and `retry` this step");
        return Err(Refusal::new(why));
    }
    let keeps_items = step.document.has_key(fan::KEEPS_ITEMS);
    let noted = Vec::from_iter(
        items
            .iter()
            .map(|item| with_notes(&draft.snapshot, step, item)),
    );
    put(draft, &noted, by, |old, new| {
        !(keeps_items && stands(step, old) && asks_the_same(old, new))
    })?;
    let place = |item| Some((add::id_of(item)?, origin_of(item)?.position));
    let places = HashMap::<_, _>::from_iter(items.iter().filter_map(place));
    let group = step.group.as_deref().unwrap_or_default();
    for item in Vec::from_iter(all(&draft.snapshot, step).into_iter().cloned()) {
        let place = places.get(&item.id);
        if place.is_none() && !keeps_items {
            withdraw(draft, &item, by)?;
        } else if let Some(old) = Origin::of(&item) {
            // A dropped item keeps its answer, in case a later list has it again.
            let new = Origin {
                position: place.copied().unwrap_or(old.position),
                dropped_from: place.is_none().then(|| group.to_owned()),
                ..old.clone()
            };
            if (new.position, &new.dropped_from) != (old.position, &old.dropped_from) {
                amend(draft, &item, &new, group, by)?;
            }
        }
    }
    let written = places.keys().filter_map(|id| draft.snapshot.dependency(id));
    plan::refuse_shared_outputs(written.flat_map(|task| &task.outputs))
}

/// `item`, with what a person last said of its earlier answer, and then of the whole step. If it was
/// called off before it began, their approval stands.
fn with_notes(snapshot: &Snapshot, step: &Task, item: &Document) -> Document {
    let mut item = item.clone();
    let earlier = add::id_of(&item).and_then(|id| snapshot.dependency(&id));
    let called_off = earlier.filter(|it| it.state == State::Cancelled && it.attempts.is_empty());
    if let Some(old) = called_off.filter(|_| step.document.has_key(fan::KEEPS_ITEMS))
        && let Some(approved) = old.document.get(APPROVED)
        && asks_the_same(old, &item)
    {
        item.set(APPROVED, approved);
    }
    // A step with no attempt on record has been reset, which starts its items over too.
    let own = earlier
        .filter(|_| !step.attempts.is_empty())
        .and_then(|earlier| earlier.text(CORRECTION));
    if let Some(own) = &own {
        item.set(CORRECTION, own);
    }
    let notes = Vec::from_iter(own.into_iter().chain(step.text("retry_note")));
    if !notes.is_empty() {
        item.set("retry_note", &notes.join("\n\n"));
    }
    item
}

/// Cancels an item that is no longer in the list, and discards its answer.
fn withdraw(draft: &mut Draft<'_>, item: &Arc<Task>, by: &str) -> Result<(), Refusal> {
    if item.state == State::Cancelled && item.group.is_none() {
        return Ok(());
    }
    let mut document = item.document.clone();
    steer::clear_claim(&mut document);
    steer::clear_result(&mut document);
    document.remove("group");
    let item = draft.rewrite(item, document, State::Cancelled)?;
    let note = "it is no longer in the list";
    draft.record(CommitAction::Cancelled, Some(&item), by, Some(note));
    Ok(())
}

/// Cancels each unfinished item of `step` that `must_stop`, whether or not the step still waits for it.
pub(in crate::rules) fn call_off(
    draft: &mut Draft<'_>,
    step: &Task,
    must_stop: impl Fn(&Task) -> bool,
    by: &str,
) -> Result<(), Refusal> {
    if !step.is(Builtin::Each) {
        return Ok(());
    }
    let mut items = listed(&draft.snapshot, step);
    items.retain(|item| !item.state.is_finished() && must_stop(item));
    let items = Vec::from_iter(items.into_iter().cloned());
    suspension::cancel_subtasks(draft, step, &items, by)
}

/// Whether `item` is to be left as it is, if the new list asks the same of it.
fn stands(step: &Task, item: &Task) -> bool {
    match item.state {
        // It runs again once its step has failed for it, and a person has retried that.
        State::Failed => step.last_error().is_none(),
        State::Cancelled => false,
        _ => !item.is_stale() && !skipping::is_skipped_by_rule(item),
    }
}

fn asks_the_same(old: &Task, new: &Document) -> bool {
    let cells = |task: &Task| whole(&Origin::of(task)?);
    let is_same = |new: Task| new.spec == old.spec && cells(&new) == cells(old);
    Task::parse(&old.file, &new.to_bytes()).is_ok_and(is_same)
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

/// Has each step gather its items' results again, if `draft` has reopened or corrected one of those items
/// since the step read them.
pub(in crate::rules) fn regather(
    draft: &mut Draft<'_>,
    is_corrected: impl Fn(&Task) -> bool,
    by: &str,
) -> Result<(), Refusal> {
    let reopened = (draft.outcome.tasks.iter())
        .filter(|task| task.is_item() && task.group.is_some())
        .filter(|task| !task.state.is_finished() || is_corrected(task));
    let steps = BTreeSet::from_iter(reopened.filter_map(|item| item.parent.clone()));
    for id in steps {
        let step = draft
            .snapshot
            .dependency(&id)
            .filter(|it| it.is(Builtin::Each) && must_regather(&draft.snapshot, it));
        let Some(step) = step.cloned() else {
            continue;
        };
        let subtasks = listed(&draft.snapshot, &step).into_iter();
        let resume = Resume {
            subtasks: subtasks.map(|item| item.id.clone()).collect(),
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
        // If an item can't be read, only the list can tell whether it belongs.
        let state = if unreadable(&draft.snapshot, &step).is_some() {
            document.set(fan::KEEPS_ITEMS, &true);
            State::Pending
        } else {
            document.set("resume", &resume);
            State::Suspended
        };
        let step = draft.rewrite(&step, document, state)?;
        draft.record(
            CommitAction::Retried,
            Some(&step),
            by,
            Some("one of its items has changed"),
        );
    }
    Ok(())
}

/// Whether a change to an item would be lost on `step`: it has its result, is gathering it just now, or
/// has failed for items that no longer have.
fn must_regather(snapshot: &Snapshot, step: &Task) -> bool {
    let has_items = || progress::usable(step).is_some_and(|resume| !resume.subtasks.is_empty());
    let has_failed = |item: &&Arc<Task>| item.state.is_finished() && !item.is_done();
    match step.state {
        State::Assigned => has_items(),
        State::Failed => has_items() && !listed(snapshot, step).iter().any(has_failed),
        _ => step.is_done(),
    }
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
