//! Runs and flows as tables, and as `--json` shows them. Those fields are promised.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::board;
use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::model::document::Document;
use crate::model::flow::run::RunState;
use crate::model::flow::{self, Parameter};
use crate::model::task::Task;
use crate::model::{fields, text};
use crate::queue::{Queue, Run};
use crate::rules::explain::{Explainer, Phase};
use crate::rules::flows::{self, catalog, life};
use crate::rules::snapshot::Snapshot;
use crate::view;

#[derive(clap::Args)]
pub(super) struct List {
    /// Only runs in these states: draft, active, running, completed, failed, cancelled
    #[arg(long, value_delimiter = ',', value_parser = RunState::parse)]
    state: Vec<RunState>,
    /// Only the runs of this flow
    #[arg(long, value_name = "NAME")]
    flow: Option<String>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub(super) fn list(queue: &Queue, args: &List, context: &Context) -> Result<()> {
    let snapshot = queue.snapshot();
    let mut runs = Run::all(&snapshot);
    if let Some(typed) = &args.flow {
        // A flow's `name` need not be its file's.
        let named = catalog::find(&snapshot, typed).map(|flow| flow.name.clone());
        let typed = typed.trim().to_lowercase();
        runs.retain(|run| run.flow().to_lowercase() == typed || named.as_deref() == Ok(run.flow()));
    }
    runs.retain(|run| args.state.is_empty() || args.state.contains(&run.state()));
    runs.truncate(args.limit.unwrap_or(usize::MAX));
    if context.json {
        output::json(&Vec::from_iter(runs.iter().map(summary)));
    } else if runs.is_empty() {
        output::note("No runs. `gitcrew flow templates` lists the flows.");
    } else {
        let explainer = Explainer::new(&snapshot, queue.clock().calendar());
        let mut table = Table::new(&["id", "state", "steps", "flow", "created", "parameters"]);
        for run in &runs {
            let (completed, total) = run.progress();
            table.row([
                run.id().to_owned(),
                run.state().to_string(),
                format!("{completed}/{total}"),
                output::fit(run.flow(), 30),
                (run.file.created_at()).map_or(String::new(), |time| explainer.ago(time)),
                output::fit(&parameters(run), 60),
            ]);
        }
        table.print();
    }
    if let unreadable @ 1.. = snapshot.flows.unreadable_runs().count() {
        let runs = text::count(unreadable, "run");
        tracing::warn!("{runs} can't be read; `gitcrew check` says why");
    }
    Ok(())
}

pub(super) fn templates(queue: &Queue, context: &Context) -> Result<()> {
    let snapshot = queue.snapshot();
    let flows = &snapshot.flows;
    let mut shown = Vec::new();
    let mut table = Table::new(&["name", "steps", "parameters", "description"]);
    for (file, read) in flows.files().filter_map(|it| Some((it, flows.flow(it)?))) {
        let name = flow::name_of(file).unwrap_or(file).to_owned();
        shown.push(json!({
            "name": name,
            "file": file,
            "flow": read.as_ref().ok().map(|flow| flow.to_json()),
            "error": read.as_ref().err().map(ToString::to_string),
        }));
        let usage = |parameter: &Parameter| match &parameter.default {
            Some(default) => format!("[{}={}]", parameter.name, output::fit(&plain(default), 20)),
            None => parameter.name.clone(),
        };
        table.row(match read {
            Ok(flow) => [
                name,
                flow.steps.len().to_string(),
                Vec::from_iter(flow.parameters.iter().map(usage)).join(" "),
                output::fit(&flow.description, 80),
            ],
            Err(flaw) => [
                name,
                String::new(),
                String::new(),
                format!("can't run: {flaw}"),
            ],
        });
    }
    if context.json {
        output::json(&shown);
    } else if shown.is_empty() {
        output::note("No flows. Push one as flows/NAME.yaml, or run a local file.");
    } else {
        table.print();
    }
    Ok(())
}

pub(super) fn ready(queue: &Queue, id: &str, context: &Context) -> Result<()> {
    let snapshot = queue.snapshot();
    let (run, ready) = (Run::find(&snapshot, id)?, queue.ready_at(&snapshot, id)?);
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    let steps = (ready.iter()).filter_map(|task| Some((run.file.step_of(&task.id)?, task)));
    if context.json {
        let views = steps.map(|(step, task)| step_view(&snapshot, &explainer, step, task));
        output::json(&Vec::from_iter(views));
    } else if ready.is_empty() {
        output::note(&format!("No step is ready. {}", headline(&run)));
    } else {
        steps.for_each(|(step, _)| output::print(&text::one_line(step)));
    }
    Ok(())
}

pub(super) fn show(queue: &Queue, id: &str, context: &Context) -> Result<()> {
    let snapshot = queue.snapshot();
    let run = Run::find(&snapshot, id)?;
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    let planned = (!run.file.is_started).then(|| run.file.tasks());
    let planned = planned.and_then(Result::ok).unwrap_or_default();
    let mut table = Table::new(&["step", "state", "agent", "title", "why"]);
    let mut views = Vec::new();
    for (at, (step, task)) in life::steps(&snapshot, &run.file).enumerate() {
        let view = match task {
            Some(task) => step_view(&snapshot, &explainer, step, task),
            None => absent_view(&run, step, planned.get(at)),
        };
        let cell = |key, width| {
            let value = view.get(key).map(fields::text_or_json);
            output::fit(&value.unwrap_or_default(), width)
        };
        let phase = task.map(|task| explain(&snapshot, &explainer, task).0);
        table.row([
            step.to_owned(),
            phase.map_or_else(|| cell("state", 20), |phase| phase.as_str().to_owned()),
            cell("assigned_to", 20),
            cell(
                if view.has_key("title") {
                    "title"
                } else {
                    "input"
                },
                40,
            ),
            cell("why", 160),
        ]);
        table.style(1, phase.map(board::colour).unwrap_or_default());
        views.push(view);
    }
    if context.json {
        let mut view = summary(&run);
        view.set("steps", &views);
        output::json(&view);
        return Ok(());
    }
    output::print(&headline(&run));
    let most = run.file.max_parallelism;
    for (label, value) in [
        ("Flow", Some(run.flow().to_owned())),
        ("Parameters", Some(parameters(&run))),
        ("At once", most.map(|most| format!("at most {most}"))),
        ("Error", run.file.json("error").as_ref().map(plain)),
    ] {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            output::print(&format!("{label}: {}", output::fit(&value, 300)));
        }
    }
    output::print("");
    table.print();
    Ok(())
}

pub(super) fn headline(run: &Run) -> String {
    let (completed, total) = run.progress();
    let (id, total) = (run.id(), text::count(total, "step"));
    match run.state() {
        RunState::Draft => {
            format!("{id} is a draft of {total}; `gitcrew flow start {id}` starts it")
        }
        state => format!("{id} is {state}: {completed} of {total} completed"),
    }
}

/// Where a step stands and why, its run's limit included.
pub(super) fn explain(
    snapshot: &Snapshot,
    explainer: &Explainer<'_>,
    task: &Task,
) -> (Phase, Option<String>) {
    match (explainer.task(task), flows::held_back(snapshot, task)) {
        ((Phase::Ready, _), Some(why)) => (Phase::Blocked, Some(why)),
        (explained, _) => explained,
    }
}

fn summary(run: &Run) -> Document {
    let (completed, total) = run.progress();
    let mut view = Document::default();
    view.set("id", run.id());
    view.set("flow", run.flow());
    view.set("state", run.state().as_str());
    view.set("progress", &json!({"completed": completed, "total": total}));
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

fn step_view(snapshot: &Snapshot, explainer: &Explainer<'_>, step: &str, task: &Task) -> Document {
    let (phase, why) = explain(snapshot, explainer, task);
    let mut view = view::task(task, explainer);
    view.set_first("step", step);
    view.set("ready", &(phase == Phase::Ready));
    view.set("why", &why);
    view
}

/// A step that has no task: not yet, or no longer.
fn absent_view(run: &Run, step: &str, planned: Option<&Document>) -> Document {
    let mut view = planned.cloned().unwrap_or_default();
    view.set_first("step", step);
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

fn parameters(run: &Run) -> String {
    let values = run.file.values();
    let pairs = values
        .iter()
        .map(|(name, value)| format!("{name}={}", plain(value)));
    Vec::from_iter(pairs).join(", ")
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
