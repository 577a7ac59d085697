//! `--wait`: a run's progress on stderr, and then its results.

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::look;
use crate::cli::context::Context;
use crate::cli::output;
use crate::model::flow::run::RunState;
use crate::model::record::State;
use crate::queue::{Queue, Run};
use crate::rules::explain::{Explainer, Phase};
use crate::rules::flows::life;
use crate::rules::snapshot::Snapshot;

const POLL: Duration = Duration::from_secs(3);

pub(super) async fn watch(queue: &Queue, id: &str, context: &Context) -> Result<ExitCode> {
    let (mut snapshot, mut told) = (queue.snapshot(), HashMap::new());
    let run = loop {
        let run = Run::find(&snapshot, id)?;
        if !tell(queue, &snapshot, &run, &mut told) || run.state().is_finished() {
            break run;
        }
        // Explaining a large queue is costly, so it never follows every commit.
        tokio::time::sleep(Duration::from_millis(50)).await;
        snapshot = queue.next(&snapshot, POLL).await?;
    };
    output::note(&look::headline(&run));
    let is_completed = run.state() == RunState::Completed;
    if context.json {
        look::show(queue, id, context)?;
    } else if is_completed {
        print_results(queue, &snapshot, &run).await?;
    }
    if run.state() == RunState::Failed {
        output::note(&format!(
            "`gitcrew flow retry {}` goes on from there",
            run.id()
        ));
    }
    Ok(ExitCode::from(u8::from(!is_completed)))
}

/// Tells what is new since `told`. Returns whether any step is worth waiting for: one at a gate is,
/// and one that needs a repair isn't.
fn tell(queue: &Queue, snapshot: &Snapshot, run: &Run, told: &mut HashMap<String, Phase>) -> bool {
    let explainer = Explainer::new(snapshot, queue.clock().calendar());
    let stuck = explainer.stuck();
    let mut goes_on = false;
    for (step, task) in life::steps(snapshot, &run.file) {
        let Some(task) = task else { continue };
        goes_on |= !task.state.is_finished() && !stuck.contains_key(task.file.as_str());
        let (phase, why) = look::explain(snapshot, &explainer, task);
        let is_routine =
            matches!(phase, Phase::Ready | Phase::Blocked) && task.last_error().is_none();
        if told.insert(step.to_owned(), phase) == Some(phase) || is_routine {
            continue;
        }
        let line = match (why, &task.assigned_to) {
            (Some(why), _) => format!("{step} is {}: {why}", phase.as_str()),
            (None, Some(agent)) if task.state == State::Assigned => {
                format!("{step} is running on {agent}")
            }
            (None, _) => format!("{step} is {}", phase.as_str()),
        };
        output::note(&output::fit(&line, 600));
    }
    goes_on
}

/// Of the steps that no other depends on.
async fn print_results(queue: &Queue, snapshot: &Snapshot, run: &Run) -> Result<()> {
    let steps = life::steps(snapshot, &run.file).filter_map(|(step, task)| Some((step, task?)));
    let mut steps = Vec::from_iter(steps);
    let used: HashSet<_> = steps
        .iter()
        .flat_map(|(_, task)| task.depends_on.clone())
        .collect();
    for (_, task) in &steps {
        for path in &task.outputs {
            output::note(&output::fit(&format!("Wrote {path}"), 1_100));
        }
    }
    steps.retain(|(_, task)| !used.contains(&task.id));
    for (step, task) in &steps {
        let result = queue
            .whole_result(snapshot, task)
            .await?
            .unwrap_or_default();
        let heading = (steps.len() > 1).then(|| format!("## {step}\n"));
        output::content(format!("{}{result}\n", heading.unwrap_or_default()).as_bytes());
    }
    Ok(())
}
