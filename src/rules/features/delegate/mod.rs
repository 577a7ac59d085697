//! What an attempt may do to other tasks: it can change only its own descendants, and weaken no safeguard.

mod lineage;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::memory::preferences;
use super::{agenda, each, merge_tasks};
use crate::format::builtin::Builtin;
use crate::format::checkpoint::Effect;
use crate::format::commit::CommitAction;
use crate::format::document::{Document, Source};
use crate::format::ids::Random;
use crate::format::path::QueuePath;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::task::table::{self, Trait};
use crate::format::{fields, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer::{self, Action, Selection};
use crate::rules::lifecycle::{add, ending};
use crate::rules::snapshot::Snapshot;
use lineage::descends;
pub(crate) use lineage::{depth, descendants, lineage, next_id};

/// The queue as it would be after the effects in `acts`, and the outcome of the last effect.
/// Refused effects change nothing.
pub(crate) fn rehearse(
    snapshot: &Snapshot,
    task: &Task,
    acts: &[Effect],
    now: Timestamp,
) -> (Snapshot, Result<(), Refusal>) {
    let mut random = Random::seeded(0);
    let mut draft = Draft::new(snapshot, now, &mut random);
    let mut last = Ok(());
    for act in acts {
        last = draft.all_or_nothing(|draft| perform(draft, task, act));
    }
    (draft.snapshot, last)
}

/// Applies the effects. An effect that is no longer allowed, say after a person's edit, is dropped,
/// and the history records why.
pub(in crate::rules) fn land(draft: &mut Draft<'_>, task: &Task, acts: &[Effect], by: &str) {
    for act in acts {
        if let Err(why) = draft.all_or_nothing(|draft| perform(draft, task, act)) {
            draft.record(CommitAction::Dropped, Some(task), by, Some(&why.message));
        }
    }
}

pub(in crate::rules) fn perform(
    draft: &mut Draft<'_>,
    task: &Task,
    act: &Effect,
) -> Result<(), Refusal> {
    let by = task.assigned_to.clone().unwrap_or_default();
    let (action, target) = match act {
        Effect::Create { task: text } => return create(draft, task, object(text)?, &by),
        Effect::Prefer(feedback) => return preferences::by_agent(draft, task, feedback),
        Effect::Do(effect) => return agenda::perform(draft, task, effect),
        Effect::Spread { tasks } => {
            let items: Result<Vec<_>, _> = tasks.iter().map(|text| object(text)).collect();
            return each::items::spread(draft, task, &items?, &by);
        }
        Effect::Reopen { reason } => {
            let is_merge = task.is(Builtin::Merge);
            let parent = task
                .parent
                .as_deref()
                .and_then(|id| draft.snapshot.dependency(id));
            let parent = parent
                .filter(|_| is_merge && !merge_tasks::is_superseded(&draft.snapshot, task))
                .cloned();
            let parent = parent
                .ok_or_else(|| Refusal::new("only a merge can reopen its task".to_owned()))?;
            ending::reopen(draft, &parent, reason, &by)?;
            // The parent's next completion queues a new merge task, so this one is cancelled rather
            // than left as a failure to look into.
            let step = draft
                .snapshot
                .task(&task.file)
                .filter(|step| step.state == State::Failed)
                .cloned();
            return step.map_or(Ok(()), |step| {
                draft
                    .rewrite(&step, step.document.clone(), State::Cancelled)
                    .map(drop)
            });
        }
        Effect::Edit { id, fields } => {
            let (target, mut fields) = (descendant(draft, task, id)?, object(fields)?);
            if target.state != State::Pending {
                return Err(Refusal::new(format!(
                    "{id} is {}, and only a pending task can be edited",
                    target.state
                )));
            }
            vet(&draft.snapshot, task, &mut fields)?;
            let changes = fields
                .entries()
                .map(|(key, value)| (key.to_owned(), Some(value.to_owned())));
            (Action::Edit(changes.collect()), target)
        }
        Effect::Cancel { id } => (Action::Cancel, descendant(draft, task, id)?),
    };
    let selection = Selection::named(vec![target.file.clone()]);
    steer::steer(draft, &action, &selection, &by)
}

fn create(
    draft: &mut Draft<'_>,
    task: &Task,
    mut child: Document,
    by: &str,
) -> Result<(), Refusal> {
    let id = child.get("id").and_then(|raw| fields::name(raw).ok());
    let id = id.unwrap_or_else(|| next_id(&draft.snapshot, task));
    if !id.starts_with(&format!("{}.", task.id)) {
        return Err(Refusal::new(format!(
            "a subtask's id starts with \"{}.\"",
            task.id
        )));
    }
    let wants_code = child.get("code").is_some_and(|raw| !fields::is_off(raw));
    if wants_code && task.code.is_none() {
        return Err(Refusal::new(
            "only a task on code can have a subtask on code".to_owned(),
        ));
    }
    let agent = child
        .get("agent")
        .map(|raw| colleague(&draft.snapshot, task, raw))
        .transpose()?;
    let wants_approval = child
        .get("approval")
        .is_some_and(|raw| !fields::is_off(raw));
    let reviewer = child
        .get("review")
        .map(|raw| colleague(&draft.snapshot, task, raw))
        .transpose()?;
    for key in ["id", "code", "agent", "approval", "review"] {
        child.remove(key);
    }
    vet(&draft.snapshot, task, &mut child)?;
    agent
        .iter()
        .for_each(|agent| child.set_first("agent", agent));
    child.set_first("id", &id);
    // A subtask inherits its parent's gate, so that delegating can't bypass an approval.
    match task
        .document
        .get("approval")
        .filter(|_| task.approval.is_some())
    {
        Some(inherited) => child.set("approval", inherited),
        None if wants_approval => child.set("approval", &true),
        None => {}
    }
    child.set("parent", &task.id);
    // A subtask on code inherits the parent's `check` along with its `code`.
    let on_code = ["code", "check"].into_iter().filter(|_| wants_code);
    for key in table::with(Trait::Inherited).chain(on_code) {
        if let Some(value) = task.document.get(key) {
            child.set(key, value);
        }
    }
    // The parent's own `review` has been inherited, and stands.
    if let Some(agent) = reviewer.filter(|_| task.review.is_none()) {
        child.set("review", &serde_json::json!({"agent": agent}));
    }
    add::add(draft, &[child], by)
}

/// The name of the role that `named` means, if the agent that holds `task` may delegate to it.
fn colleague(snapshot: &Snapshot, task: &Task, named: &RawValue) -> Result<String, Refusal> {
    let own = task
        .assigned_to
        .as_deref()
        .and_then(|agent| snapshot.team.role(agent));
    if !own.is_some_and(|role| role.can_delegate) {
        return Err(Refusal::new(
            "only a role with `can_delegate` can choose a subtask's `agent`".to_owned(),
        ));
    }
    let named = fields::name(named).map_err(|why| Refusal::new(format!("`agent`: {why}")))?;
    let role = snapshot.team.role(&named).filter(|role| !role.is_inactive);
    let role = role.map(|role| role.name.clone());
    role.ok_or_else(|| {
        let names: Vec<_> = snapshot
            .team
            .roles()
            .map(|role| role.name.as_str())
            .collect();
        let (named, names) = (
            text::head(&named, 80),
            text::abridge(&names.join(", "), 1_000),
        );
        Refusal::new(format!(
            "there is no agent \"{named}\"; the team is {names}"
        ))
    })
}

/// Refuses fields that a subtask of `task` may not have, and caps its priority at that of `task`.
fn vet(snapshot: &Snapshot, task: &Task, given: &mut Document) -> Result<(), Refusal> {
    if let Some((key, _)) = given
        .entries()
        .find(|(key, _)| !table::has(key, Trait::OpenToSubtasks))
    {
        let key = text::head(key, 40);
        let open = Vec::from_iter(table::with(Trait::OpenToSubtasks)).join(", ");
        return Err(Refusal::new(format!(
            "an agent can't set `{key}`, only {open}"
        )));
    }
    let names = |key| {
        given
            .get(key)
            .map_or(Ok(Vec::new()), fields::names)
            .map_err(|why| Refusal::new(format!("`{key}`: {why}")))
    };
    for key in ["outputs", "inputs"] {
        for typed in names(key)? {
            let path = QueuePath::parse(&typed).map_err(Refusal::new)?;
            let is_own = key == "inputs"
                && task
                    .inputs
                    .iter()
                    .chain(&task.outputs)
                    .any(|own| *own == path);
            if !is_own && !crate::rules::policy::reach::is_open(&path) {
                return Err(Refusal::new(format!(
                    "a subtask's {key} must be under results/ or docs/, and \"{path}\" isn't"
                )));
            }
        }
    }
    for typed in names("outputs")? {
        let path = QueuePath::parse(&typed).map_err(Refusal::new)?;
        if !is_free(snapshot, task, &path) {
            return Err(Refusal::new(format!(
                "\"{path}\" is another's file or output; give the subtask a new path"
            )));
        }
    }
    for id in names("depends_on")? {
        let is_kin = snapshot
            .dependency(&id)
            .is_some_and(|other| descends(snapshot, other, task));
        if !(is_kin || id == task.id || task.depends_on.contains(&id)) {
            return Err(Refusal::new(format!(
                "a subtask can depend on this task, its dependencies and its subtasks, and \"{}\" is none of those",
                text::head(&id, 80)
            )));
        }
    }
    if given
        .get("type")
        .and_then(|raw| fields::name(raw).ok())
        .map(|kind| kind.to_lowercase())
        .is_some_and(|kind| Builtin::is_reserved(&kind))
    {
        return Err(Refusal::new("that type is gitcrew's own".to_owned()));
    }
    if given
        .get("priority")
        .and_then(|raw| fields::priority(raw).ok())
        > Some(task.priority)
    {
        given.set("priority", &task.priority);
    }
    Ok(())
}

/// Whether a subtask of `task` may write `path`. If a subtask could replace any file, it could
/// overwrite an output that had passed a check.
fn is_free(snapshot: &Snapshot, task: &Task, path: &QueuePath) -> bool {
    let lower = path.as_str().to_lowercase();
    let declares = |other: &Task| {
        other
            .outputs
            .iter()
            .any(|output| output.as_str().to_lowercase() == lower)
    };
    let mut owners = snapshot.loaded().filter(|other| declares(other));
    let is_kin = || {
        descendants(snapshot, task)
            .iter()
            .any(|child| declares(child))
    };
    owners.all(|owner| descends(snapshot, owner, task))
        && (!snapshot.has_namesake(path.as_str()) || is_kin())
}

fn descendant(draft: &Draft<'_>, task: &Task, id: &str) -> Result<Arc<Task>, Refusal> {
    let found = draft.snapshot.dependency(id.trim());
    let found = found.filter(|other| descends(&draft.snapshot, other, task));
    found.cloned().ok_or_else(|| {
        Refusal::new(format!(
            "\"{}\" isn't one of this task's subtasks",
            text::head(id, 80)
        ))
    })
}

fn object(text: &str) -> Result<Document, Refusal> {
    let source = Source::from_bytes(text.as_bytes());
    source
        .and_then(|source| source.object())
        .map_err(|flaw| Refusal::new(flaw.cause))
}
