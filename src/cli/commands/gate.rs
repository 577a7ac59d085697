//! `gitcrew answer`, `approve` and `reject`: a person's decision on a task that waits at a gate.

use anyhow::Result;

use super::steer::submit;
use crate::cli::context::{self, Context};
use crate::format::limits;
use crate::ops::Selection;
use crate::ops::steer::{Action, GateDecision};

#[derive(clap::Args)]
#[command(after_help = "\
Any worker that can take the task goes on from where its agent asked. If a result is waiting, the
task runs again, with that result and your answer in its prompt.

Examples:
  gitcrew list --state waiting
  gitcrew answer routes \"Only the inner planets\"")]
pub(in crate::cli) struct Answer {
    /// The task's id or file
    id: String,
    /// The answer, or - to read it from stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
}

#[derive(clap::Args)]
#[command(after_help = "\
A waiting result now counts, so the tasks that depend on it can start. To an agent's question this
says yes.

Examples:
  gitcrew show draft && gitcrew approve draft
  gitcrew approve --group launch")]
pub(in crate::cli) struct Approve {
    /// Tasks, by id or file
    #[arg(required_unless_present = "group")]
    ids: Vec<String>,
    /// Every task of this group that waits for a person
    #[arg(long)]
    group: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "\
The task runs again, with its result and your note in its prompt. `cancel` ends a task for good, or skips one item of a step.
A task that waits for approval to start is cancelled instead, or skipped if it is one item of a step.

Examples:
  gitcrew reject draft \"Shorter, and no exclamation marks\"
  gitcrew reject draft \"Use British spelling\" --remember")]
pub(in crate::cli) struct Reject {
    /// The task's id or file
    id: String,
    /// What to do differently, or - to read it from stdin
    #[arg(allow_hyphen_values = true)]
    note: String,
    /// Also keep the note as a preference of the agent, for all its later tasks
    #[arg(long)]
    remember: bool,
}

pub(super) async fn answer(args: Answer, context: &Context) -> Result<()> {
    let decision = GateDecision::Answer(context::text_or_stdin(&args.text, limits::TASK_BYTES)?);
    say(decision, vec![args.id], None, context).await
}

pub(super) async fn approve(args: Approve, context: &Context) -> Result<()> {
    say(GateDecision::Approve, args.ids, args.group, context).await
}

pub(super) async fn reject(args: Reject, context: &Context) -> Result<()> {
    let decision = GateDecision::Reject {
        note: context::text_or_stdin(&args.note, limits::TASK_BYTES)?,
        remember: args.remember,
    };
    say(decision, vec![args.id], None, context).await
}

async fn say(
    decision: GateDecision,
    names: Vec<String>,
    group: Option<String>,
    context: &Context,
) -> Result<()> {
    let selection = Selection {
        names,
        group,
        ..Selection::default()
    };
    submit(Action::Gate(decision), selection, context).await
}
