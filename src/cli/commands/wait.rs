//! `gitcrew wait`

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::options::Filter;
use crate::cli::context::Context;
use crate::cli::output;
use crate::cli::progress::{Progress, Tally};
use crate::model::task::Task;
use crate::model::text;
use crate::queue::Queue;
use crate::rules::explain::{Explainer, Phase};
use crate::rules::snapshot::Snapshot;
use crate::rules::steer::current;
use crate::rules::steps;
use crate::view;

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0 if all completed, and with 1 if any failed, was cancelled, can't start without a
person, or the time ran out. For one id, it prints that task's result. A task on code includes its
merge and its hook. For several tasks it shows the rate, the time left, failures and the spend.

Examples:
  gitcrew wait $(gitcrew add \"Name three rivers\" --type chat)
  gitcrew wait --group night --timeout 8h")]
pub(in crate::cli) struct Args {
    /// Tasks, by id or file [default: all that the queue has now]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Give up after this long
    #[arg(long, value_name = "TIME", value_parser = text::parse_span)]
    timeout: Option<Duration>,
    /// How often to ask the remote
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = text::parse_span)]
    poll: Duration,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let queue = context.open().await?;
    let is_single = args.ids.len() == 1;
    let mut awaited = args
        .filter
        .select(args.ids)
        .resolve(&queue.snapshot(), queue.clock().calendar())?;
    let waited = tokio::time::timeout(
        args.timeout.unwrap_or(Duration::MAX),
        until_settled(&queue, &awaited, args.poll),
    )
    .await;
    let timed_out = waited.ok().transpose()?.is_none();

    let snapshot = queue.snapshot();
    let later = steps::of(&snapshot, &steps::on_code(&awaited));
    let known: HashSet<_> = later.iter().map(|step| step.id.clone()).collect();
    awaited.retain(|task| {
        !known.contains(&task.id) && (is_single || !steps::is_superseded(&snapshot, task))
    });
    awaited.extend(later);
    let tasks: Vec<_> = awaited
        .iter()
        .filter_map(|task| current(&snapshot, task))
        .cloned()
        .collect();
    let all_completed = tasks.len() == awaited.len() && tasks.iter().all(|task| task.has_answer());
    match (context.json, tasks.first().filter(|_| is_single)) {
        (true, Some(_)) => output::json(&view::tasks(&queue, &tasks).first()),
        (true, None) => output::json(&view::tasks(&queue, &tasks)),
        (false, Some(task)) if all_completed => output::content(
            format!(
                "{}\n",
                queue
                    .whole_result(&snapshot, task)
                    .await?
                    .unwrap_or_default()
            )
            .as_bytes(),
        ),
        (false, _) if all_completed => {
            output::print(&format!("{} completed", text::count(tasks.len(), "task")))
        }
        (false, _) => {}
    }
    if timed_out && !all_completed {
        output::note("The time ran out.");
    }
    report(&queue, &snapshot, &awaited);
    Ok(ExitCode::from(u8::from(!all_completed)))
}

async fn until_settled(queue: &Queue, awaited: &[Arc<Task>], poll: Duration) -> Result<()> {
    let (mut snapshot, mut awaited) = (queue.snapshot(), awaited.to_vec());
    let coded = steps::on_code(&awaited);
    let ids: HashSet<_> = awaited.iter().map(|task| task.id.clone()).collect();
    let count = |tally: &mut Tally, task: &Task| {
        tally.count(
            task,
            task.parent.as_ref().is_some_and(|id| ids.contains(id)),
        );
    };
    let mut progress = (awaited.len() > 1).then(|| Progress::new(awaited.len()));
    let mut archived = Tally::default();
    loop {
        // Looking them up again would read the archive at every commit.
        awaited.retain(|task| {
            let done = current(&snapshot, task)
                .filter(|task| task.is_archived() && task.state.is_finished());
            done.inspect(|task| count(&mut archived, task)).is_none()
        });
        if let Some(progress) = &mut progress {
            let mut tally = archived;
            let live = awaited.iter().filter_map(|task| current(&snapshot, task));
            live.for_each(|task| count(&mut tally, task));
            progress.show(tally);
        }
        let stuck = Explainer::new(&snapshot, queue.clock().calendar()).stuck();
        let is_open =
            |task: &Arc<Task>| !task.state.is_finished() && !stuck.contains_key(task.file.as_str());
        if !awaited
            .iter()
            .filter_map(|task| current(&snapshot, task))
            .chain(&steps::of(&snapshot, &coded))
            .any(is_open)
        {
            return Ok(());
        }
        // Looking at a large queue is costly, so it never follows every commit.
        tokio::time::sleep(
            Duration::from_millis(10) + Duration::from_micros(50) * awaited.len() as u32,
        )
        .await;
        snapshot = queue.next(&snapshot, poll).await?;
    }
}

/// Says of the first few tasks that didn't complete why not.
fn report(queue: &Queue, snapshot: &Snapshot, awaited: &[Arc<Task>]) {
    let explainer = Explainer::new(snapshot, queue.clock().calendar());
    let stuck = explainer.stuck();
    let lines = awaited.iter().filter_map(|awaited| {
        let Some(task) = current(snapshot, awaited) else {
            return Some(format!(
                "{} was deleted, or its file can't be read",
                awaited.id
            ));
        };
        let (phase, why) = explainer.task(task);
        let root = stuck
            .get(task.file.as_str())
            .filter(|_| phase != Phase::Held)
            .map(|root| format!("held up by {root}"));
        let why = root
            .or(why)
            .map(|why| format!(": {why}"))
            .unwrap_or_default();
        (!task.has_answer()).then(|| format!("{} is {}{why}", task.id, phase.as_str()))
    });
    lines
        .take(20)
        .for_each(|line| output::note(&output::fit(&line, 600)));
}
