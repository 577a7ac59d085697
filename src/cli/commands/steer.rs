//! `gitcrew edit`, `cancel`, `retry`, `release`, `reset` and `rm`: one action on chosen tasks, in one commit.

use std::sync::Arc;

use anyhow::Result;

use super::options::{self, Fields, Filter};
use crate::cli::context::Context;
use crate::cli::{output, usage};
use crate::format::commit::CommitAction;
use crate::format::document::raw;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::ops::steer::{Action, Steered};
use crate::ops::{self, Selection, view};
use crate::queue::Queue;

#[derive(clap::Args)]
struct Targets {
    /// Tasks, by id or file
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Every task
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Changing what a running task asks for stops that attempt. Changing what a completed task asked for
makes it stale until you retry it. --after and --output replace the whole list.

Examples:
  gitcrew edit routes --input \"Find five routes\" --priority high
  gitcrew edit routes --set timeout_seconds=60 --unset not_before
  gitcrew edit --group night --state pending --priority low")]
pub(in crate::cli) struct Edit {
    #[command(flatten)]
    targets: Targets,
    /// What the task is called
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    fields: Fields,
    /// Remove a field; repeat for more
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Cancelling a failed task dismisses it. That takes its id, or --state failed.
Given the id of a step's item, it skips that item, and the step goes on without it.

Examples:
  gitcrew cancel routes
  gitcrew cancel --state failed
  gitcrew cancel --group night --state pending")]
pub(in crate::cli) struct Cancel {
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
#[command(after_help = "\
A completed task runs again only if it is stale, or if you name it by id or with --state completed.

Examples:
  gitcrew retry routes --note \"Leave out the outer planets\"
  gitcrew retry --state failed")]
pub(in crate::cli) struct Retry {
    #[command(flatten)]
    targets: Targets,
    /// Advice for the next attempt; a model finds it in its prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
If the holder is still running the task, it stops, and its result is not accepted. A hold from
`import` is lifted only for tasks that are chosen by id or by --state.

Examples:
  gitcrew release routes
  gitcrew release --all")]
pub(in crate::cli) struct Release {
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
#[command(after_help = "\
Old results stay in the history, and output files stay until the new round replaces them.

Examples:
  gitcrew reset                  A game's next round: a queue of up to 20 tasks, all in groups
  gitcrew reset --all            Any queue
  gitcrew reset --group trade
  gitcrew reset --downstream routes      That task, and all that was built on it")]
pub(in crate::cli) struct Reset {
    #[command(flatten)]
    targets: Targets,
    /// Also reset every task that depends on the chosen ones, however indirectly
    #[arg(long)]
    downstream: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Nothing is removed if one of the tasks is running, or if an unfinished task that would stay needs
one of them. Results stay in the history, and output files in the queue.

Examples:
  gitcrew rm routes
  gitcrew rm --group night --state cancelled")]
pub(in crate::cli) struct Remove {
    #[command(flatten)]
    targets: Targets,
}

pub(super) async fn remove(args: Remove, context: &Context) -> Result<()> {
    let selection = args.targets.explicit()?;
    let queue = context.open().await?;
    let by_name = !selection.names.is_empty();
    let tasks = ops::steer::remove(&queue, selection).await?;
    if context.json {
        output::json(&view::tasks(&queue, &tasks));
    } else if tasks.is_empty() {
        output::note("No task needed removing.");
    } else {
        for task in &tasks {
            output::print(&text::inert(&format!("removed {}", task.id)));
        }
        let is_row = |task: &Arc<Task>| task.row.is_some() && task.member_of().is_some();
        if by_name && tasks.iter().any(is_row) {
            output::note(
                "A row comes back when you add its source again. To leave one out for good, use `gitcrew edit ID --set state=skipped`.",
            );
        }
    }
    Ok(())
}

pub(super) async fn edit(args: Edit, context: &Context) -> Result<()> {
    let mut changes: Vec<_> = args
        .title
        .iter()
        .map(|title| ("title".to_owned(), Some(raw(title))))
        .collect();
    changes.extend(
        args.fields
            .into_entries()?
            .into_iter()
            .map(|(key, value)| (key, Some(value))),
    );
    changes.extend(args.unset.into_iter().map(|key| (key, None)));
    if changes.is_empty() {
        return Err(usage(
            "say what to change, as in --input TEXT, --priority high or --set KEY=VALUE",
        ));
    }
    steer(Action::Edit(changes), args.targets, context).await
}

pub(super) async fn cancel(args: Cancel, context: &Context) -> Result<()> {
    steer(Action::Cancel, args.targets, context).await
}

pub(super) async fn retry(args: Retry, context: &Context) -> Result<()> {
    steer(Action::Retry { note: args.note }, args.targets, context).await
}

pub(super) async fn release(args: Release, context: &Context) -> Result<()> {
    steer(Action::Release, args.targets, context).await
}

pub(super) async fn reset(args: Reset, context: &Context) -> Result<()> {
    let (selection, is_explicit) = args.targets.selection();
    match (args.downstream, is_explicit) {
        (true, true) => submit(Action::ResetDownstream, selection, context).await,
        (true, false) => Err(usage("say from which task, as in `reset --downstream ID`")),
        (false, true) => submit(Action::Reset, selection, context).await,
        (false, false) => {
            let queue = context.open().await?;
            report(&queue, &ops::steer::next_round(&queue).await?, &[], context);
            Ok(())
        }
    }
}

impl Targets {
    /// The selection, and whether the user chose any tasks explicitly. `--all` counts as a choice.
    fn selection(self) -> (Selection, bool) {
        let selection = self.filter.select(self.ids);
        let is_explicit = self.all
            || !selection.names.is_empty()
            || selection.group.is_some()
            || !selection.states.is_empty();
        (selection, is_explicit)
    }

    fn explicit(self) -> Result<Selection> {
        match self.selection() {
            (selection, true) => Ok(selection),
            _ => Err(usage("say which tasks: by id, --group, --state or --all")),
        }
    }
}

async fn steer(action: Action, targets: Targets, context: &Context) -> Result<()> {
    submit(action, targets.explicit()?, context).await
}

pub(super) async fn submit(action: Action, selection: Selection, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let names = selection.names.clone();
    let steered = ops::steer::steer(&queue, action, selection).await?;
    report(&queue, &steered, &names, context);
    Ok(())
}

/// `names` are the ids and files that the person gave, if any.
fn report(queue: &Queue, steered: &Steered, names: &[String], context: &Context) {
    if context.json {
        output::json(&view::tasks(queue, &steered.tasks));
    } else if steered.tasks.is_empty() {
        output::note("No task needed changing.");
        let snapshot = queue.snapshot();
        let explainer = ops::Explainer::new(&snapshot, queue.clock().calendar());
        for task in names.iter().filter_map(|name| snapshot.find(name).ok()) {
            if let (phase, Some(why)) = explainer.task(&task) {
                output::note(&output::fit(
                    &format!("{} is {}: {why}", task.id, phase.as_str()),
                    300,
                ));
            }
        }
    } else {
        for task in &steered.tasks {
            let is_edit = steered.recorded_as == CommitAction::Edited;
            let is_knock_on =
                !names.is_empty() && !names.contains(&task.id) && !names.contains(&task.file);
            output::print(&text::inert(&match task.state {
                _ if task.is_outdated() || (task.is_stale() && !is_edit) => {
                    format!("made {} stale", task.id)
                }
                State::Cancelled | State::Skipped
                    if steered.recorded_as == CommitAction::Rejected =>
                {
                    format!("rejected {}, which is now {}", task.id, task.state)
                }
                State::Skipped
                    if steered.recorded_as == CommitAction::Cancelled && !is_knock_on =>
                {
                    format!("skipped {}, so its step can go on without it", task.id)
                }
                State::Cancelled
                    if task.is_item() && steered.recorded_as != CommitAction::Cancelled =>
                {
                    format!("called off {} until its step has its new list", task.id)
                }
                State::Suspended | State::Pending
                    if steered.recorded_as == CommitAction::Cancelled =>
                {
                    format!("{} goes on", task.id)
                }
                state if is_edit && is_knock_on => format!("{} is now {state}", task.id),
                _ => format!("{} {}", steered.recorded_as, task.id),
            }));
        }
        let stale = steered.tasks.iter().filter(|task| task.is_outdated());
        let mut groups = Vec::from_iter(stale.map(|task| task.group.as_deref()));
        groups.dedup();
        if !groups.is_empty() {
            // Other groups may have stale tasks that the person doesn't mean to pay for.
            let only = match groups[..] {
                [Some(group)] => format!(" --group {}", text::shell_quoted(group)),
                _ => String::new(),
            };
            let retry = format!("`gitcrew retry --state stale{only}`");
            let is_redone = steered.recorded_as != CommitAction::Edited
                && steered.tasks.iter().any(|task| task.is_restorable());
            output::note(&text::inert(&match is_redone {
                true => format!(
                    "If the new answer is the same, the stale tasks stand again. If not, {retry} runs them."
                ),
                false => format!("{retry} runs the stale tasks again."),
            }));
        }
    }
    options::warn_about(&steered.problems);
    if !steered.outdated.is_empty() {
        tracing::warn!(
            "these were built on an earlier result, and keep theirs unless you retry them too: {}",
            output::fit(&steered.outdated.join(", "), 200)
        );
    }
}
