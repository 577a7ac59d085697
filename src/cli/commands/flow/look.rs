//! Prints runs and flows, as tables or as JSON.

use anyhow::Result;
use serde_json::Value;

use crate::cli::board;
use crate::cli::context::Context;
use crate::cli::output::{self, Table};
use crate::format::builtin::Builtin;
use crate::format::flow::run::RunState;
use crate::format::flow::{self, Parameter};
use crate::format::{fields, text};
use crate::ops::flows::{Filter, RunStep};
use crate::ops::{self, Explainer, view};
use crate::queue::{Queue, Run};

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
    let snapshot = ops::read::current(queue);
    let filter = Filter {
        states: &args.state,
        flow: args.flow.as_deref(),
    };
    let mut runs = ops::flows::list(&snapshot, &filter);
    runs.truncate(args.limit.unwrap_or(usize::MAX));
    if context.json {
        output::json(&Vec::from_iter(runs.iter().map(view::runs::summary)));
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
                format!("{}/{total}", completed + run.skipped()),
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
    let (flows, shown) = (&snapshot.flows, view::runs::flows(&snapshot));
    let mut table = Table::new(&["name", "steps", "parameters", "description"]);
    for (file, read) in flows
        .files()
        .filter_map(|it| Some((it, flows.outline(it)?)))
    {
        let name = flow::name_of(file).unwrap_or(file).to_owned();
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
        let views = steps.map(|(id, task)| {
            let step = RunStep {
                id,
                task: Some(task),
            };
            view::runs::step(&snapshot, &explainer, &run, &step, None)
        });
        output::json(&Vec::from_iter(views));
    } else if ready.is_empty() {
        output::note(&format!("No step is ready. {}", headline(&run)));
    } else {
        steps.for_each(|(step, _)| output::print(&text::one_line(step)));
    }
    Ok(())
}

pub(super) fn show(queue: &Queue, id: &str, context: &Context) -> Result<()> {
    let snapshot = ops::read::current(queue);
    let run = Run::find(&snapshot, id)?;
    let explainer = Explainer::new(&snapshot, queue.clock().calendar());
    if context.json {
        output::json(&view::runs::whole(&snapshot, &explainer, &run));
        return Ok(());
    }
    let mut table = Table::new(&["step", "state", "agent", "title", "why"]);
    let views = view::runs::steps(&snapshot, &explainer, &run);
    let steps = ops::flows::steps(&snapshot, &run);
    for (step, view) in steps.iter().zip(views) {
        let cell = |key, width| {
            let value = view.get(key).map(fields::text_or_json);
            output::fit(&value.unwrap_or_default(), width)
        };
        let phase = step
            .task
            .map(|task| ops::flows::explain(&snapshot, &explainer, task).0);
        table.row([
            step.id.to_owned(),
            phase.map_or_else(|| cell("state", 20), |phase| phase.as_str().to_owned()),
            // Any agent may gather a step's items, and it does none of their work.
            match step.task.is_some_and(|task| task.is(Builtin::Each)) {
                true => String::new(),
                false => cell("assigned_to", 20),
            },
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
    if steps
        .iter()
        .filter_map(|step| step.task)
        .any(|task| task.is_stale())
    {
        output::note(&format!(
            "`gitcrew flow retry {}` runs the stale steps again.",
            run.id()
        ));
    }
    Ok(())
}

pub(super) fn headline(run: &Run) -> String {
    let (completed, total) = run.progress();
    let (id, total) = (run.id(), text::count(total, "step"));
    match run.state() {
        RunState::Draft => {
            format!("{id} is a draft of {total}; `gitcrew flow start {id}` starts it")
        }
        state => match run.skipped() {
            0 => format!("{id} is {state}: {completed} of {total} completed"),
            skipped => {
                format!("{id} is {state}: {completed} of {total} completed, and {skipped} skipped")
            }
        },
    }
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
