//! Roles in the queue: problems in their files, the tasks that those hold up, and adding a ready-made team.

pub(crate) mod sharing;

use crate::format::commit::CommitAction;
use crate::format::document::ParseError;
use crate::format::path;
use crate::format::role::{self, RoleFile};
use crate::format::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::lifecycle::readiness;
use crate::rules::report::problems::{Problem, Severity};
use crate::rules::snapshot::Snapshot;

/// A ready-made team: each file's stem and text.
pub(crate) type Template = &'static [(&'static str, &'static str)];

pub(in crate::rules) fn problems(snapshot: &Snapshot) -> Vec<Problem> {
    let team = &snapshot.team;
    let own = team.files().flat_map(|(file, read)| of_file(file, read));
    let clashes = team.clashes().iter();
    let clashes = clashes.map(|(file, flaw)| Problem::new(Severity::Error, file, flaw));
    let strays = snapshot.paths_from("agents/").filter(|file| {
        let lower = file.to_lowercase();
        !role::is_file(file)
            && !file.contains("/.")
            && (lower.contains(".yaml") || lower.contains(".yml"))
    });
    let stray =
        ParseError::new("not read: a role is a file right in agents/ whose name ends in .yaml");
    let strays = strays.map(|file| Problem::new(Severity::Warning, file, &stray));
    own.chain(clashes).chain(strays).collect()
}

/// The problems in a role's file, checked without a queue.
pub(crate) fn of_local_file(file: &str, bytes: &[u8]) -> Vec<Problem> {
    let read = RoleFile::parse(file, bytes);
    if file.rsplit('/').nth(1) == Some(role::FOLDER) {
        of_file(file, &read.named_by(file))
    } else {
        of_file(file, &read)
    }
}

fn of_file(file: &str, read: &RoleFile) -> Vec<Problem> {
    let errors = read.errors.iter().map(|flaw| (Severity::Error, flaw));
    let warnings = read.warnings.iter().map(|flaw| (Severity::Warning, flaw));
    errors
        .chain(warnings)
        .map(|(severity, flaw)| Problem::new(severity, file, flaw))
        .collect()
}

/// Why an inactive or unreadable role holds `task` up: the task names that agent, or no other could take it.
pub(crate) fn hold(snapshot: &Snapshot, task: &Task) -> Option<String> {
    let team = &snapshot.team;
    if !team.has_away() {
        return None;
    }
    if let Some(role) = task.agent.as_ref().and_then(|agent| team.role(agent)) {
        let (name, id) = (&role.name, &task.id);
        return role.is_inactive.then(|| {
            format!("{name} isn't active; `gitcrew hire {name}`, or `gitcrew edit {id} --set agent=NAME`")
        });
    }
    let broken = match &task.agent {
        Some(agent) => team.broken(agent),
        None if readiness::able_agents(snapshot, task).next().is_some() => None,
        None => readiness::meant_agents(snapshot, task).find_map(|agent| team.broken(&agent.id)),
    };
    broken.map(ToString::to_string)
}

/// Adds the files of `template` whose names no role has yet.
pub(in crate::rules) fn add(
    draft: &mut Draft<'_>,
    template: Template,
    by: &str,
) -> Result<(), Refusal> {
    if !draft.may_be_folder(role::FOLDER) {
        return Err(Refusal::new(format!(
            "roles go in the folder {}/, but a file has that name",
            role::FOLDER
        )));
    }
    let team = draft.snapshot.team.clone();
    let is = |stem: &str, file: &str| path::stem(file).eq_ignore_ascii_case(stem);
    let has_others = team
        .files()
        .any(|(file, _)| template.iter().all(|(stem, _)| !is(stem, file)));
    for (stem, text) in template {
        let file = format!("{}/{stem}.yaml", role::FOLDER);
        let is_taken =
            team.files().any(|(file, _)| is(stem, file)) || draft.snapshot.has_namesake(&file);
        // Adding `base.yaml` would change the existing roles that aren't from this template.
        if !(is_taken || has_others && role::is_base(&file)) {
            draft.write(&file, Some(text.as_bytes().into()));
            draft.record(CommitAction::Staffed, None, by, Some(&file));
        }
    }
    Ok(())
}
