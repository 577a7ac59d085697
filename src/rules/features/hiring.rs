//! Who joins the team and who leaves it.

use serde_json::Value;

use super::agenda::{self, messages, waking};
use super::plans;
use crate::format::agenda::signal::Form;
use crate::format::builtin::Builtin;
use crate::format::commit::CommitAction;
use crate::format::hire::Candidate;
use crate::format::registry::same_agent;
use crate::format::role::{self, Role};
use crate::format::task::Task;
use crate::format::{flow, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::steer::{self, Action, Selection};
use crate::rules::snapshot::Snapshot;

/// The role that writes a new role at a person's request: the `named` role, or else a role that may
/// hire, or else the assistant.
pub(crate) fn recruiter<'a>(
    snapshot: &'a Snapshot,
    named: Option<&str>,
) -> Result<&'a Role, Refusal> {
    let mut roles = snapshot.team.roles();
    match named {
        Some(name) => match find(snapshot, name)? {
            role if role.is_inactive => Err(Refusal::new(format!("{} isn't active", role.name))),
            role => Ok(role),
        },
        None => (roles.find(|role| role.can_hire).or(plans::assistant(snapshot, None).ok())).ok_or_else(|| {
            let why = "no role has `can_hire: true`; name the one that is to write the new role with --agent, or run `gitcrew init --team company`";
            Refusal::new(why.to_owned())
        }),
    }
}

pub(crate) fn check_room(snapshot: &Snapshot) -> Result<(), Refusal> {
    let team = &snapshot.team;
    // An unreadable role counts too, because it is back at work as soon as its file is fixed.
    let heads = team
        .names()
        .filter(|name| team.role(name).is_none_or(|role| !role.is_inactive));
    let (heads, most) = (heads.count(), snapshot.settings().max_agents);
    if heads < most {
        return Ok(());
    }
    Err(Refusal::new(format!(
        "the team has {}, and its limit is {most}; a person can dismiss one, or raise `max_agents` in gitcrew.json",
        text::count(heads, "active role")
    )))
}

pub(in crate::rules) fn hire(
    draft: &mut Draft<'_>,
    task: &Task,
    candidate: &str,
) -> Result<(), Refusal> {
    let by = task.assigned_to.as_deref().unwrap_or_default();
    check_right(&draft.snapshot, task)?;
    check_room(&draft.snapshot)?;
    let candidate = Candidate::parse(candidate).map_err(Refusal::new)?;
    let (name, snapshot) = (&candidate.name, &draft.snapshot);
    // A former agent may have left a home, a memory and messages under its name.
    let is_taken = |name: &&String| {
        messages::addressee(snapshot, name).is_ok()
            || ["memory", "inbox"]
                .iter()
                .any(|top| snapshot.has_namesake(&format!("{top}/{name}")))
    };
    if let Some(taken) = candidate.alias.iter().chain([name]).find(is_taken) {
        return Err(Refusal::new(format!(
            "the name \"{taken}\" is taken; choose another"
        )));
    }
    let text = candidate.to_yaml(by, draft.now).map_err(Refusal::new)?;
    agenda::write(draft, &format!("{}/{name}.yaml", role::FOLDER), text.into())?;
    match (
        draft.snapshot.team.role(name),
        draft.snapshot.team.broken(name),
    ) {
        (Some(role), _) if role.system_prompt.as_ref() == Some(&candidate.system_prompt) => {}
        (_, Some(broken)) => return Err(Refusal::new(broken.to_string())),
        _ => {
            return Err(Refusal::new(
                "the role doesn't read back as it was written; use plainer text".to_owned(),
            ));
        }
    }
    announce(draft, name, Some(task), by);
    Ok(())
}

/// `task` is the task of the agent that activates the role, or `None` if a person does.
pub(in crate::rules) fn activate(
    draft: &mut Draft<'_>,
    name: &str,
    task: Option<&Task>,
    by: &str,
) -> Result<(), Refusal> {
    task.map_or(Ok(()), |task| check_right(&draft.snapshot, task))?;
    let role = find(&draft.snapshot, name)?.clone();
    if !role.is_inactive {
        return Err(Refusal::new(format!("{} is active already", role.name)));
    }
    if role.dismissed_by.is_some() && task.is_some() {
        return Err(Refusal::new(format!(
            "a person dismissed {}, and only a person can undo that",
            role.name
        )));
    }
    check_room(&draft.snapshot)?;
    let changes = [
        ("dismissed_by", Value::Null),
        ("hired_at", format!("{:.0}", draft.now).into()),
        ("hired_by", text::one_line(by).into()),
        ("active", true.into()),
    ];
    edit(draft, &role.name, &changes)?;
    announce(draft, &role.name, task, by);
    Ok(())
}

/// Deactivates a role. The outcome's tasks are those that its agent was running, which are released.
pub(in crate::rules) fn dismiss(
    draft: &mut Draft<'_>,
    name: &str,
    by: &str,
) -> Result<(), Refusal> {
    let role = find(&draft.snapshot, name)?;
    let name = role.name.clone();
    if role.is_inactive && role.dismissed_by.is_some() {
        return Err(Refusal::new(format!("{name} has been dismissed already")));
    }
    let changes = [
        ("dismissed_by", text::one_line(by).into()),
        ("active", false.into()),
    ];
    edit(draft, &name, &changes)?;
    draft.record(CommitAction::Dismissed, None, by, Some(&name));
    let before = draft.snapshot.clone();
    for (file, _) in messages::waiting(&before, &name, &Form::Reminder) {
        draft.write(file, None);
    }
    let is_its = |task: &Task| {
        let holder = task
            .assigned_to
            .as_deref()
            .and_then(|to| before.team.name(to));
        holder.is_some_and(|holder| same_agent(holder, &name))
    };
    let held = before.assigned().filter(|task| is_its(task));
    let selection = Selection::named(held.map(|task| task.file.clone()).collect());
    // A selection with no names means every task in the queue.
    if selection.names.is_empty() {
        return Ok(());
    }
    steer::steer(draft, &Action::Release, &selection, by)
}

/// Hiring needs `can_hire`, or a task of a built-in type that hires. A person's request is such a
/// task, and no agent can create one.
fn check_right(snapshot: &Snapshot, task: &Task) -> Result<(), Refusal> {
    let role = task
        .assigned_to
        .as_deref()
        .and_then(|agent| snapshot.team.role(agent));
    if task.builtin().is_some_and(Builtin::hires) || role.is_some_and(|role| role.can_hire) {
        return Ok(());
    }
    Err(Refusal::new(
        "only a role with `can_hire` can hire".to_owned(),
    ))
}

fn find<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Role, Refusal> {
    let team = &snapshot.team;
    team.role(name).ok_or_else(|| {
        Refusal::new(
            team.broken(name)
                .map(ToString::to_string)
                .unwrap_or_else(|| {
                    let hint = flow::hint(name, team.names());
                    format!("there is no role \"{}\": {hint}", text::head(name, 80))
                }),
        )
    })
}

fn edit(draft: &mut Draft<'_>, name: &str, changes: &[(&str, Value)]) -> Result<(), Refusal> {
    let team = draft.snapshot.team.clone();
    let own = team
        .files()
        .find(|(file, _)| same_agent(crate::format::path::stem(file), name));
    let edited =
        own.and_then(|(file, read)| Some((file, role::edit::with(file, &read.bytes, changes)?)));
    let (file, bytes) = edited.ok_or_else(|| {
        Refusal::new(format!(
            "{name}'s file isn't written with a key on each line; set `active` in it by hand"
        ))
    })?;
    draft.write(file, Some(bytes.into()));
    Ok(())
}

/// Records the hire, and tells the colleague whose message asked for it.
fn announce(draft: &mut Draft<'_>, name: &str, task: Option<&Task>, by: &str) {
    let purpose = draft
        .snapshot
        .team
        .role(name)
        .and_then(|role| role.role.clone());
    let who = format!(
        "{name}{}",
        purpose.map(|it| format!(" ({it})")).unwrap_or_default()
    );
    draft.record(CommitAction::Hired, None, by, Some(&who));
    if let Some((task, asker)) = task.and_then(|task| Some((task, asker(&draft.snapshot, task)?))) {
        let news = format!("I have hired {who}, who is at work from now on.");
        // The hire stands even if the asker's inbox is full.
        let _ = draft.all_or_nothing(|draft| messages::talk(draft, task, &asker, &news, "high"));
    }
}

/// The colleague whose message led to `task`, and who is told if the task hires someone.
pub(crate) fn asker(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let sender = waking::sender(snapshot, task)?;
    messages::addressee(snapshot, &sender)
        .ok()
        .map(str::to_owned)
}
