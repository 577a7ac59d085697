//! New tasks and new queues.

use std::collections::HashSet;
use std::time::Duration;

use super::presence;
use crate::format::commit::CommitAction;
use crate::format::document::Document;
use crate::format::registry::Registry;
use crate::format::settings::Settings;
use crate::format::task::Task;
use crate::format::task_file::TaskFile;
use crate::format::{fields, limits, path, text};
use crate::rules::draft::Draft;
use crate::rules::features::each::outdate;
use crate::rules::policy::budget::charges;
use crate::rules::{Cause, Refusal, graph};

const GUIDE: &str = include_str!("guide.md");

pub(in crate::rules) fn init(
    draft: &mut Draft<'_>,
    game: &TaskFile,
    by: &str,
) -> Result<(), Refusal> {
    let is_new = draft.snapshot.entry(path::SETTINGS).is_none();
    if is_new {
        draft.write(path::SETTINGS, Some(Settings::initial_bytes().into()));
        if draft.snapshot.entry(path::REGISTRY).is_none() {
            draft.write(path::REGISTRY, Some(Registry::default().to_bytes().into()));
        }
        if !draft.snapshot.has_namesake("tasks") {
            // So that a plain clone has the folder to put a task in.
            draft.write("tasks/.gitkeep", Some([].into()));
        }
        if !draft.snapshot.has_namesake(path::GUIDE) {
            draft.write(path::GUIDE, Some(GUIDE.as_bytes().into()));
        }
        draft.record(CommitAction::Initialized, None, by, None);
    }
    for agent in &game.agents.agents {
        presence::enrol(draft, agent, by);
    }
    let is_absent =
        |task: &&Document| id_of(task).is_none_or(|id| draft.snapshot.named(&id).is_empty());
    let absent: Vec<_> = game.tasks.iter().filter(is_absent).cloned().collect();
    if let Some(settings) = draft
        .snapshot
        .settings()
        .with_game(absent.iter().filter_map(id_of))
    {
        draft.write(path::SETTINGS, Some(settings.into()));
    }
    add(draft, &absent, by)
}

pub(in crate::rules) fn add(
    draft: &mut Draft<'_>,
    tasks: &[Document],
    by: &str,
) -> Result<(), Refusal> {
    let (mut added, mut replaced) = (Vec::new(), Vec::new());
    for (index, document) in tasks.iter().enumerate() {
        let refuse = |why: &str| Refusal::new(about(tasks, index, why));
        if document.size_bytes() > limits::TASK_BYTES {
            return Err(refuse(&limits::too_large("the task", limits::TASK_BYTES)));
        }
        let mut document = document.clone();
        let id = id_of(&document).unwrap_or_else(|| new_id(draft, &document));
        let earlier: Vec<_> = draft.snapshot.archived(&id).into_iter().cloned().collect();
        if let Some(other) = draft.snapshot.live(&id) {
            return Err(refuse(&format!(
                "{} already has that id; choose another, or `edit` or `retry` that task",
                other.file
            ))
            .because(Cause::IdTaken));
        }
        if let Some(run) = earlier.iter().find_map(|other| run_of(draft, other)) {
            let why = format!(
                "a step of the run {run} has that id; choose another, or `retry` that step"
            );
            return Err(refuse(&why).because(Cause::IdTaken));
        }
        if document.get("id").is_none_or(fields::is_blank) {
            document.set_first("id", &id);
        }
        let state_key = if !document.has_key("state") && document.has_key("status") {
            "status"
        } else {
            "state"
        };
        if document.get(state_key).is_none() {
            document.set(state_key, "pending");
        }
        document.remove("claim");
        if document.get("created_at").is_none() {
            // A microsecond apart, so that a batch runs in the order in which it was written.
            document.set(
                "created_at",
                &format!("{:.6}", draft.now + Duration::from_micros(index as u64)),
            );
        }
        document.set("updated_at", &fields::stamp(draft.now));
        let file = draft.free_file(&id);
        let task = draft
            .put(&file, &document)
            .map_err(|why| refuse(&why.message))?;
        if let Some(mistake) = task.holds.first() {
            return Err(refuse(&mistake.cause));
        }
        if !task.state.is_finished() {
            task.check_in_depth().map_err(|why| refuse(&why))?;
        }
        // A script that adds the same task twice must not pay twice because the first has been archived.
        if let Some(other) = earlier.iter().find(|other| other.spec == task.spec) {
            return Err(refuse(&format!(
                "{} already has that id and asks the same; `retry` that file to run it again",
                other.file
            ))
            .because(Cause::IdTaken));
        }
        draft.record(CommitAction::Added, Some(&task), by, None);
        added.push(task);
        replaced.extend(
            earlier
                .into_iter()
                .filter(|it| it.row.is_some() && !it.is_item()),
        );
    }
    graph::refuse_cycles(&draft.snapshot, &added)?;
    let ids: HashSet<_> = added.iter().map(|task| task.id.as_str()).collect();
    if !ids.is_empty() {
        charges::forgive(draft, |id| ids.contains(id));
    }
    draft.outcome.tasks.extend(added);
    // The caller is told of its new tasks, and not of the summaries that lose a row to one.
    let own = draft.outcome.tasks.len();
    outdate::after(draft, None, &replaced, by)?;
    draft.outcome.tasks.truncate(own);
    Ok(())
}

/// The run that `task` is a step of. A new task with its id would take its place there.
fn run_of<'a>(draft: &Draft<'_>, task: &'a Task) -> Option<&'a str> {
    let group = task.group.as_deref()?;
    let run = draft.snapshot.flows.run(group)?;
    run.step_of(&task.id)
        .filter(|step| run.steps.contains(*step))?;
    Some(group)
}

/// `why`, with a prefix that says which of `tasks` is meant.
pub(crate) fn about(tasks: &[Document], index: usize, why: &str) -> String {
    match id_of(&tasks[index]) {
        Some(id) => format!("task {}: {why}", text::head(&id, 80)),
        None if tasks.len() > 1 => format!("task {} of {}: {why}", index + 1, tasks.len()),
        None => why.to_owned(),
    }
}

pub(in crate::rules) fn id_of(task: &Document) -> Option<String> {
    fields::name(task.get("id")?)
        .ok()
        .filter(|id| !id.is_empty())
}

/// The title's first words and a random tail: `draft-the-charter-3f9a2c`.
fn new_id(draft: &mut Draft<'_>, task: &Document) -> String {
    let title = task
        .get("title")
        .map(fields::text_or_json)
        .unwrap_or_default()
        .to_lowercase();
    let words: Vec<_> = title
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(4)
        .collect();
    let slug = if words.is_empty() {
        "task".to_owned()
    } else {
        words.join("-")
    };
    loop {
        let id = format!(
            "{}-{}",
            text::head(&slug, 30).trim_end_matches('-'),
            &draft.random.id()[..6]
        );
        if draft.snapshot.named(&id).is_empty() {
            return id;
        }
    }
}
