//! Runs and their steps.

use serde_json::{Value, json};

use crate::format::document::Document;
use crate::format::flow;
use crate::format::task::Task;
use crate::ops::flows::{self, RunStep};
use crate::ops::{Explainer, Phase, Snapshot};
use crate::queue::Run;

/// Each of the queue's flows, or why it can't run.
pub(crate) fn flows(snapshot: &Snapshot) -> Vec<Value> {
    let view = |file: &str| {
        let read = snapshot.flows.outline(file)?;
        Some(json!({
            "name": flow::name_of(file).unwrap_or(file),
            "file": file,
            "flow": read.as_ref().ok().map(|flow| flow.to_json()),
            "error": read.as_ref().err().map(ToString::to_string),
        }))
    };
    snapshot.flows.files().filter_map(view).collect()
}

/// A run with its steps.
pub(crate) fn whole(snapshot: &Snapshot, explainer: &Explainer<'_>, run: &Run) -> Document {
    let mut view = summary(run);
    view.set("steps", &steps(snapshot, explainer, run));
    view
}

/// The run's steps, in the flow's order.
pub(crate) fn steps(snapshot: &Snapshot, explainer: &Explainer<'_>, run: &Run) -> Vec<Document> {
    let planned = (!run.file.is_started).then(|| run.file.tasks());
    let planned = planned.and_then(Result::ok).unwrap_or_default();
    let steps = flows::steps(snapshot, run);
    let view = |(at, each)| step(snapshot, explainer, run, each, planned.get(at));
    steps.iter().enumerate().map(view).collect()
}

/// A run without its steps.
pub(crate) fn summary(run: &Run) -> Document {
    let (completed, total) = run.progress();
    let mut view = Document::default();
    view.set("id", run.id());
    view.set("flow", run.flow());
    view.set("state", run.state().as_str());
    view.set("progress", &json!({"completed": completed, "total": total}));
    view.set("skipped", &run.skipped());
    view.set("max_parallelism", &run.file.max_parallelism);
    for key in [
        "description",
        "parameters",
        "created_at",
        "started_at",
        "ended_at",
        "error",
    ] {
        view.set(key, &run.file.document.get(key));
    }
    view.set("file", &run.file.file);
    view
}

/// As [`super::task`], but a task isn't `ready` while its run's `max_parallelism` holds it back.
pub(crate) fn task(snapshot: &Snapshot, explainer: &Explainer<'_>, task: &Task) -> Document {
    let (phase, why) = flows::explain(snapshot, explainer, task);
    let mut view = super::task(task, explainer);
    view.set("ready", &(phase == Phase::Ready));
    view.set("why", &why);
    view
}

/// A step of `run`. In a draft, `planned` is the task that the step will become.
pub(crate) fn step(
    snapshot: &Snapshot,
    explainer: &Explainer<'_>,
    run: &Run,
    step: &RunStep<'_>,
    planned: Option<&Document>,
) -> Document {
    let mut view = match step.task {
        Some(own) => task(snapshot, explainer, own),
        None => without_task(run, step.id, planned),
    };
    view.set_first("step", step.id);
    view
}

fn without_task(run: &Run, step: &str, planned: Option<&Document>) -> Document {
    let mut view = planned.cloned().unwrap_or_default();
    view.set("id", &run.task_id(step));
    if run.file.is_started {
        let end = run.file.outcomes.get(step).filter(|end| end.is_finished());
        view.set("state", end.map_or("missing", |end| end.as_str()));
        view.set("why", "its task was deleted, or can't be read");
    } else {
        view.set("state", "draft");
    }
    view.set("ready", &false);
    view
}
