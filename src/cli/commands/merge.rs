//! `gitcrew merge`

use anyhow::{Result, anyhow, bail};

use crate::cli::context::Context;
use crate::cli::{output, usage, view};
use crate::git::remote::check_branch_name;
use crate::model::record::State;
use crate::model::{code, text};
use crate::rules::Operation;
use crate::rules::steer::{self, Action, Selection};

#[derive(clap::Args)]
#[command(after_help = "\
It prints the id of the merge step. A worker that may merge into that branch does the step.

Examples:
  gitcrew show fix-login --diff
  gitcrew merge fix-login --into main
  gitcrew wait $(gitcrew merge fix-login --into main)")]
pub(in crate::cli) struct Args {
    /// The completed task's id or file
    id: String,
    /// The branch to merge into [default: the `merge`, or else the `base`, of the task's `code`]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let queue = context.open().await?;
    let snapshot = queue.snapshot();
    let task = steer::find(&snapshot, &args.id)?;
    let (code, work) = task
        .code
        .as_ref()
        .zip(task.completed_work())
        .ok_or_else(|| {
            let why = match task.state {
                _ if task.code.is_none() => "has no `code`".to_owned(),
                _ if task.is_stale() => "was edited after it completed".to_owned(),
                State::Completed => "completed with no commit".to_owned(),
                state => format!("is {state}"),
            };
            anyhow!("{} {why}, so there is nothing to merge", task.id)
        })?;
    let into = [&args.into, &code.merge, &code.base]
        .into_iter()
        .flatten()
        .next();
    let into = into.ok_or_else(|| usage("say which branch to merge into, as in --into main"))?;
    let into = into.trim();
    check_branch_name(into).map_err(usage)?;
    let is_queue =
        code.repo == code::THIS_REPO && into.eq_ignore_ascii_case(&queue.whereabouts().1);
    if is_queue || into.starts_with(code::WORK_BRANCHES) {
        bail!(code::not_for_code(into));
    }

    let (id, step) = code::merge_step(&task, work, into);
    let by = queue.user().await;
    let operation = match snapshot.dependency(&id) {
        None => Some(Operation::Add {
            tasks: vec![step],
            by,
        }),
        Some(step) if matches!(step.state, State::Failed | State::Cancelled) => {
            Some(Operation::Steer {
                action: Action::Retry { note: None },
                selection: Selection {
                    names: vec![step.file.clone()],
                    ..Selection::default()
                },
                by,
            })
        }
        Some(step) => {
            tracing::info!("that merge was asked for before, and is {}", step.state);
            None
        }
    };
    if let Some(operation) = operation {
        queue.submit(operation).await?;
    }
    if context.json {
        let step = steer::find(&queue.snapshot(), &id)?;
        output::json(&view::tasks(&queue, &[step]).first());
    } else {
        output::print(&text::inert(&id));
    }
    Ok(())
}
