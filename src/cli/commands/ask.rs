//! `gitcrew ask`

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::options;
use crate::cli::context::{self, Context};
use crate::cli::{failure, output};
use crate::format::builtin::Builtin;
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::{limits, text};
use crate::ops::ask::{Ask, AtGate, Follows};
use crate::ops::{self, Explainer, Phase, view};
use crate::queue::Queue;

/// Once a task has been ready for this long, the user is told why nobody has claimed it.
const UNCLAIMED: Duration = Duration::from_secs(10);
const LINE_WIDTH: usize = 600;
const PREVIEW_BYTES: usize = 2_000;

#[derive(clap::Args)]
#[command(after_help = "\
The assistant plans tasks for the team, waits until they have ended, and reports. Progress goes to
stderr and the report to stdout. Workers do all of it, so it goes on if you leave. Exits with 0 if
there is a report and no step has failed.

Examples:
  gitcrew ask \"Three ideas for a video on tea, and a script for the best\"
  gitcrew ask \"Make that script shorter\"
  gitcrew ask --no-wait --set 'budget={\"usd\": 2}' - < brief.txt")]
pub(in crate::cli) struct Args {
    /// What you want, or - to read it from stdin
    text: String,
    /// The role that plans [default: assistant, or the only one with can_delegate]
    #[arg(long)]
    agent: Option<String>,
    /// The request's id, which is also the group of its tasks [default: ask- and a random ending]
    #[arg(long)]
    id: Option<String>,
    /// The request that this one goes on from [default: your last, if it was reported on in the last day]
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Start a new conversation
    #[arg(long, conflicts_with = "after")]
    new: bool,
    /// Any field of the request's task. VALUE is JSON if it parses as JSON, and else text
    #[arg(long, value_name = "KEY=VALUE", value_parser = options::assignment)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    waiting: Waiting,
}

/// The flags with which `ask` and `hire` wait for their task.
#[derive(clap::Args)]
pub(super) struct Waiting {
    /// Print the task's id and return; `gitcrew wait ID` waits for it
    #[arg(long, conflicts_with = "timeout")]
    pub(super) no_wait: bool,
    /// Stop watching after this long
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    timeout: Option<Duration>,
    /// How often to ask the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
}

impl Waiting {
    /// Follows the task until it ends, is stuck or the time is up, and says so unless it has completed.
    pub(super) async fn follow(&self, queue: &Queue, id: &str, context: &Context) -> Result<()> {
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let watched = tokio::time::timeout(limit, watch(queue, id, self.poll)).await;
        let timed_out = watched.is_err();
        watched.unwrap_or(Ok(()))?;
        let snapshot = queue.snapshot();
        let task = snapshot.find(id)?;
        if task.state == State::Completed {
            return Ok(());
        }
        let (phase, reason) = Explainer::new(&snapshot, queue.clock().calendar()).task(&task);
        let mut why = format!("{id} is {}", phase.as_str());
        why.extend(reason.map(|reason| format!(": {reason}")));
        if timed_out {
            let id = output::shell_word(id);
            why = format!("The time ran out, and `gitcrew wait {id}` goes on waiting. {why}");
        }
        if context.json_errors {
            failure::print_unfinished(timed_out, &why);
        } else if timed_out {
            output::note(&why);
        }
        Ok(())
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let request = context::text_or_stdin(&args.text, limits::TASK_BYTES)?;
    let queue = context.open().await?;
    let ask = Ask {
        text: request,
        agent: args.agent,
        id: args.id,
        follows: match (args.after, args.new) {
            (Some(id), _) => Follows::Request(id),
            (None, true) => Follows::Nothing,
            (None, false) => Follows::Latest,
        },
        fields: options::fields(&args.set),
    };
    let task = ops::ask::ask(&queue, ask).await?;
    if let [earlier] = &task.depends_on[..] {
        output::note(&text::inert(&format!(
            "This goes on from {earlier}; --new starts a new conversation."
        )));
    }
    if args.waiting.no_wait {
        match context.json {
            true => output::json(&view::tasks(&queue, &[task]).first()),
            false => output::print(&text::inert(&task.id)),
        }
        return Ok(ExitCode::SUCCESS);
    }
    output::note(&format!(
        "Asked. If you leave, the work goes on, and `gitcrew wait {}` prints the report.",
        output::shell_word(&task.id)
    ));
    args.waiting.follow(&queue, &task.id, context).await?;

    let snapshot = queue.snapshot();
    let task = snapshot.find(&task.id)?;
    let is_reported = task.state == State::Completed;
    let failed = ops::ask::failed_steps(&snapshot, &task);
    if context.json {
        output::json(&view::tasks(&queue, &[task]).first());
    } else if is_reported {
        let report = queue
            .whole_result(&snapshot, &task)
            .await?
            .unwrap_or_default();
        output::content(format!("{report}\n").as_bytes());
    }
    for step in &failed {
        let line = format!(
            "Not done: {} failed: {}",
            step.id,
            step.last_error().unwrap_or_default()
        );
        output::note(&output::fit(&line, LINE_WIDTH));
    }
    Ok(ExitCode::from(u8::from(!is_reported || !failed.is_empty())))
}

/// Prints each change to the request and its subtasks, until the request has ended or is stuck.
async fn watch(queue: &Queue, id: &str, poll: Duration) -> Result<()> {
    // For each task's file: its (phase, attempt count), when that began, and whether a reason was printed.
    let mut told = HashMap::<String, ((Phase, usize), Duration, bool)>::new();
    let followed = ops::ask::follow(queue, id, poll, AtGate::KeepWaiting, |tasks, explainer| {
        let now = queue.clock().monotonic();
        for task in tasks {
            let (phase, why) = explainer.task(task);
            let stage = (phase, task.attempts.len());
            let last = told.get(&task.file).filter(|(known, ..)| *known == stage);
            let since = last.map_or(now, |(_, since, _)| *since);
            let why = why.filter(|_| match phase {
                Phase::Ready => now.saturating_sub(since) >= UNCLAIMED,
                _ => phase != Phase::Stored(State::Suspended),
            });
            // A reason is printed only once per stage, because its wording changes as time passes.
            if last.is_none_or(|(.., had_reason)| why.is_some() && !had_reason) {
                output::note(&progress(task, phase, why.as_deref()));
                if phase != Phase::Reviewing {
                    preview(task);
                }
                told.insert(task.file.clone(), (stage, since, why.is_some()));
            }
        }
    });
    if let Some(why) = followed.await? {
        let line = format!("It can't go on without you: {why}");
        output::note(&output::fit(&line, LINE_WIDTH));
    }
    Ok(())
}

fn progress(task: &Task, phase: Phase, why: Option<&str>) -> String {
    let is_request = task.is(Builtin::Ask);
    let has_planned = task
        .resume
        .as_ref()
        .is_some_and(|resume| !resume.subtasks.is_empty());
    let word = match phase {
        Phase::Stored(State::Assigned) if is_request && has_planned => "reporting",
        Phase::Stored(State::Assigned) if is_request => "planning",
        Phase::Stored(State::Assigned) => "running",
        Phase::Stored(State::Suspended) if is_request => "planned",
        _ => phase.as_str(),
    };
    let agent = task
        .agent
        .as_ref()
        .or(task.assigned_to.as_ref())
        .or(task.kind.as_ref());
    let title = task
        .title
        .iter()
        .map(|title| format!(" ({})", output::fit(title, 60)));
    let why = why.iter().map(|why| format!(": {why}"));
    let rest: String = title.chain(why).collect();
    let line = format!(
        "{} {} {word}{rest}",
        task.id,
        agent.map_or("", String::as_str)
    );
    output::fit(&line, LINE_WIDTH)
}

/// Prints the start of the task's result, if the result is waiting for review.
fn preview(task: &Task) {
    let Some(result) = ops::read::result_for_review(task) else {
        return;
    };
    for line in text::inert(text::head(&result, PREVIEW_BYTES)).lines() {
        output::note(&format!("  | {line}"));
    }
    if result.len() > PREVIEW_BYTES {
        output::note(&format!(
            "  `gitcrew show {}` has the rest",
            output::shell_word(&task.id)
        ));
    }
}
