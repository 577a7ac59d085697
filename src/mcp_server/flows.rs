//! The tools for flows and their runs.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::arguments::{GetRun, ListFlows, ListRuns, Page, RunAction, RunFlow, SteerRun, word};
use super::{Answer, Server, keywords, reply};
use crate::format::document::Document;
use crate::format::flow::run::RunState;
use crate::format::flow::{self, Flow};
use crate::format::limits;
use crate::ops::flows::{Changed, Create, Filter, Verb};
use crate::ops::{self, Author, Snapshot, view};
use crate::queue::{Error, Run};

const FIELD_BYTES: usize = 2_000;
const RUN_KEYS: &[&str] = &[
    "id",
    "flow",
    "state",
    "progress",
    "parameters",
    "created_at",
    "ended_at",
    "error",
];

impl Server {
    pub(super) async fn list_flows(&self, args: ListFlows) -> Answer {
        let snapshot = self.queue.refresh().await?;
        let written = snapshot.flows.files().filter_map(flow::name_of);
        let mut names = Vec::from_iter(written.map(|name| (name.to_owned(), false)));
        let learnt = ops::memory::patterns(&snapshot, None).found.into_iter();
        names.extend(learnt.map(|(name, _)| (name.to_owned(), true)));
        Ok(reply::page(
            "flows",
            &names,
            &args.page,
            |(name, is_learnt)| {
                let mut view = reply::one("name", name);
                view.set("learnt", is_learnt);
                match ops::flows::find(&snapshot, name) {
                    Ok(flow) => {
                        view.set("description", &flow.description);
                        view.set("parameters", &flow.to_json()["parameters"]);
                        view.set("steps", &Vec::from_iter(flow.steps.keys()));
                    }
                    Err(why) => view.set("error", &why.to_string()),
                }
                let keys = Vec::from_iter(view.entries().map(|(key, _)| key));
                reply::pick(&view, &keys, FIELD_BYTES)
            },
        ))
    }

    pub(super) async fn run_flow(&self, args: RunFlow) -> Answer {
        let definition = args.definition.filter(|text| !text.trim().is_empty());
        let (flow, written_by) = match (word(&args.name), definition) {
            (Some(name), None) => (
                ops::flows::find(&*self.queue.refresh().await?, name)?,
                Author::Person,
            ),
            (None, Some(text)) => (
                parse(&text).map_err(Error::invalid)?,
                Author::Agent(self.session.agent.clone()),
            ),
            _ => {
                let why = "give either `name`, of a flow that list_flows shows, or `definition`";
                return Err(Error::invalid(why));
            }
        };
        let given = args.parameters.into_iter().filter(|it| !it.1.is_null());
        let parameters = given.map(|(name, value)| {
            (
                name,
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            )
        });
        let create = Create {
            flow,
            parameters: parameters.collect(),
            id: word(&args.id).map(str::to_owned),
            is_draft: args.draft.unwrap_or(false),
            written_by,
        };
        Ok(self.changed(&ops::flows::create(&self.queue, create).await?))
    }

    pub(super) async fn list_runs(&self, args: ListRuns) -> Answer {
        let states = &keywords("state", &args.state, RunState::parse)?;
        let runs = ops::flows::list(
            &*self.queue.refresh().await?,
            &Filter { states, flow: None },
        );
        self.queue.check_archive()?;
        Ok(reply::page("runs", &runs, &args.page, summary))
    }

    pub(super) async fn get_run(&self, args: GetRun, cancel: &CancellationToken) -> Answer {
        let id = args.id.trim();
        let waiting = async { self.queue.until_run_ends(id).await.map(drop) };
        let snapshot = self.wait(args.wait_seconds, cancel, waiting).await?;
        Ok(self.run_view(&snapshot, &Run::find(&snapshot, id)?, &args.page))
    }

    pub(super) async fn steer_run(&self, args: SteerRun) -> Answer {
        let owned = |given| word(given).map(str::to_owned);
        let verb = match (&args.action, owned(&args.step), owned(&args.note)) {
            (RunAction::Start, None, None) => Verb::Start,
            (RunAction::Cancel, step, None) => Verb::Cancel { step },
            (RunAction::Retry, step, note) => Verb::Retry { step, note },
            _ => {
                let why = "`step` goes only with cancel and retry, and `note` only with retry";
                return Err(Error::invalid(why));
            }
        };
        Ok(self.changed(&ops::flows::steer(&self.queue, args.id.trim(), verb).await?))
    }

    fn changed(&self, changed: &Changed) -> Document {
        let mut view = self.run_view(&self.queue.snapshot(), &changed.run, &Page::default());
        view.set("warnings", &reply::warnings(&changed.problems));
        view
    }

    fn run_view(&self, snapshot: &Snapshot, run: &Run, page: &Page) -> Document {
        let (explainer, steps) = (self.explainer(snapshot), ops::flows::steps(snapshot, run));
        let mut view = reply::page("steps", &steps, page, |step| {
            let mut view = match step.task {
                Some(task) => reply::brief(snapshot, &explainer, task),
                None => view::runs::step(snapshot, &explainer, run, step, None),
            };
            view.set_first("step", step.id);
            view
        });
        view.set_first("run", &summary(run));
        view
    }
}

fn parse(definition: &str) -> Result<Arc<Flow>, String> {
    limits::check_size("`definition`", definition.len(), limits::YAML_BYTES)?;
    let flow = Flow::parse("flow", definition.as_bytes());
    Ok(Arc::new(
        flow.map_err(|flaw| format!("`definition`, {flaw}"))?,
    ))
}

fn summary(run: &Run) -> Document {
    reply::pick(&view::runs::summary(run), RUN_KEYS, FIELD_BYTES)
}
