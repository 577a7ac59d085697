//! The tools for flows and their runs.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::specs::Arguments;
use super::{Answer, Server, reply};
use crate::model::document::Document;
use crate::model::flow::run::RunState;
use crate::model::flow::{self, Flow};
use crate::model::{limits, text};
use crate::queue::{Error, NewRun, Run};
use crate::rules::flows::{Verb, catalog, life};
use crate::rules::memory::patterns;
use crate::rules::reach;
use crate::rules::snapshot::Snapshot;

const FIELD_BYTES: usize = 2_000;

impl Server {
    pub(super) async fn list_flows(&self, args: &Arguments) -> Answer {
        let snapshot = self.queue.refresh().await?;
        let written = snapshot.flows.files().filter_map(flow::name_of);
        let mut names = Vec::from_iter(written.map(|name| (name.to_owned(), false)));
        let learnt = patterns::all(&snapshot).into_iter();
        names.extend(learnt.map(|(name, _)| (name.to_owned(), true)));
        Ok(reply::page("flows", &names, args, |(name, is_learnt)| {
            let mut view = reply::one("name", name);
            view.set("learnt", is_learnt);
            match catalog::find(&snapshot, name) {
                Ok(flow) => {
                    view.set("description", &flow.description);
                    view.set("parameters", &flow.to_json()["parameters"]);
                    view.set("steps", &Vec::from_iter(flow.steps.keys()));
                }
                Err(why) => view.set("error", &why.0),
            }
            let keys = Vec::from_iter(view.entries().map(|(key, _)| key));
            reply::pick(&view, &keys, FIELD_BYTES)
        }))
    }

    pub(super) async fn run_flow(&self, args: &Arguments) -> Answer {
        let given = args.0.get("parameters").and_then(Value::as_object);
        let given = given.into_iter().flatten().filter(|it| !it.1.is_null());
        let given = Vec::from_iter(given.map(|(name, value)| {
            let text = (value.as_str()).map_or_else(|| value.to_string(), str::to_owned);
            (name.clone(), text)
        }));
        let new = match (args.word("name"), args.word("definition")) {
            (Some(name), None) => NewRun::named(name),
            (None, Some(_)) => NewRun::read(defined(args, &given).map_err(Error::invalid)?),
            _ => {
                let why = "give either `name`, of a flow that list_flows shows, or `definition`";
                return Err(Error::invalid(why));
            }
        };
        let new = (given.into_iter()).fold(new, |new, (name, value)| new.set(name, value));
        let new = args.word("id").into_iter().fold(new, NewRun::id);
        let run = match args.flag("draft") {
            Some(true) => self.queue.create_run(new).await?,
            _ => self.queue.run_flow(new).await?,
        };
        self.changed(run.id(), args)
    }

    pub(super) async fn list_runs(&self, args: &Arguments) -> Answer {
        let states = (args.keywords("state", RunState::parse)).map_err(Error::invalid)?;
        let mut runs = self.queue.runs().await?;
        runs.retain(|run| states.is_empty() || states.contains(&run.state()));
        Ok(reply::page("runs", &runs, args, summary))
    }

    pub(super) async fn get_run(&self, args: &Arguments, cancel: &CancellationToken) -> Answer {
        let id = args.text("id").trim();
        let has_ended = |snapshot: &Snapshot| Ok(Run::find(snapshot, id)?.state().is_finished());
        let snapshot = self.wait(args, cancel, has_ended).await?;
        Ok(self.run_view(&snapshot, &Run::find(&snapshot, id)?, args))
    }

    pub(super) async fn steer_run(&self, args: &Arguments) -> Answer {
        let word = |key| args.word(key).map(str::to_owned);
        let verb = match (args.text("action"), word("step"), word("note")) {
            ("start", None, None) => Verb::Start,
            ("cancel", step, None) => Verb::Cancel { step },
            ("retry", step, note) => Verb::Retry { step, note },
            _ => {
                let why = "`step` goes only with cancel and retry, and `note` only with retry";
                return Err(Error::invalid(why));
            }
        };
        let run = self.queue.steer_run(args.text("id").trim(), verb).await?;
        self.changed(run.id(), args)
    }

    fn changed(&self, id: &str, args: &Arguments) -> Answer {
        let snapshot = self.queue.snapshot();
        let run = Run::find(&snapshot, id)?;
        let mut view = self.run_view(&snapshot, &run, args);
        let steps = life::steps(&snapshot, &run.file).filter_map(|(_, task)| task);
        view.set("warnings", &self.warnings(&snapshot, steps));
        Ok(view)
    }

    fn run_view(&self, snapshot: &Snapshot, run: &Run, args: &Arguments) -> Document {
        let explainer = self.explainer(snapshot);
        let steps = Vec::from_iter(life::steps(snapshot, &run.file));
        let mut view = reply::page("steps", &steps, args, |(step, task)| {
            let mut view = match task {
                Some(task) => reply::brief(snapshot, &explainer, task),
                None => {
                    let mut view = reply::one("id", &run.task_id(step));
                    let ended = run.file.outcomes.get(*step).filter(|end| end.is_finished());
                    let state = ended.map_or("missing", |end| end.as_str());
                    view.set("state", if run.file.is_started { state } else { "draft" });
                    view.set("ready", &false);
                    view
                }
            };
            view.set_first("step", step);
            view
        });
        view.set_first("run", &summary(run));
        view
    }
}

/// The flow that the call itself defines.
fn defined(args: &Arguments, given: &[(String, String)]) -> Result<Arc<Flow>, String> {
    let text = args.text("definition");
    if text.len() as u64 > limits::YAML_BYTES {
        return Err(limits::too_large("`definition`", limits::YAML_BYTES));
    }
    let flawed = |flaw| format!("`definition`, {flaw}");
    let flow = Flow::parse("flow", text.as_bytes()).map_err(flawed)?;
    let (id, values) = (args.word("id").unwrap_or("run"), flow.values(given)?);
    for task in flow.tasks(id, &values).map_err(flawed)? {
        reach::check_outputs(&task)?;
    }
    Ok(Arc::new(flow))
}

fn summary(run: &Run) -> Document {
    let keys = ["parameters", "created_at", "ended_at", "error"];
    let mut view = reply::pick(&run.file.document, &keys, FIELD_BYTES);
    let (completed, total) = run.progress();
    let progress = serde_json::json!({"completed": completed, "total": total});
    view.set_first("progress", &progress);
    view.set_first("state", run.state().as_str());
    view.set_first("flow", text::head(run.flow(), 200));
    view.set_first("id", run.id());
    view
}
