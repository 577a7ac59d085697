//! Sends each task to the executor that the operator chose for its type.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::agent::AgentExecutor;
use super::bench::{Hands, Workshop};
use super::command::CommandExecutor;
use super::meter::Metered;
use super::model::ModelExecutor;
use super::preset::PresetExecutor;
use super::{Executor, Failure, planner};
use crate::attempt::Attempt;
use crate::model::{code, plan};
use crate::rules::budget::Metering;
use crate::rules::offer::{Means, Offer, RepoOffer};

pub(crate) enum Engine {
    Command(CommandExecutor),
    Model(ModelExecutor),
    Agent(Box<AgentExecutor>),
    Preset(Box<PresetExecutor>),
}

/// The executors of one version of `worker.toml`.
#[derive(Default)]
pub(crate) struct Engines {
    pub(crate) usual: Option<Arc<Engine>>,
    pub(crate) by_type: BTreeMap<String, Arc<Engine>>,
}

pub(crate) struct Routes {
    pub(crate) engines: Engines,
    pub(crate) workshop: Workshop,
}

/// An attempt keeps the routes with which it began.
pub(crate) struct Router(pub(crate) watch::Receiver<Arc<Routes>>);

impl Engine {
    pub(crate) fn model(&self) -> Option<&Arc<Metered>> {
        match self {
            Self::Model(executor) => Some(&executor.0),
            Self::Agent(executor) => Some(&executor.model),
            Self::Command(_) | Self::Preset(_) => None,
        }
    }

    fn means(&self) -> Means {
        Means {
            metering: match self {
                Self::Command(command) if !command.paid => Metering::Free,
                Self::Agent(_) => Metering::Resumable,
                _ => Metering::Paid,
            },
            edits_code: !matches!(self, Self::Model(_)),
        }
    }
}

impl Engines {
    /// Each with the type that it is for.
    pub(crate) fn all(&self) -> impl Iterator<Item = (Option<&str>, &Engine)> {
        let by_type = self
            .by_type
            .iter()
            .map(|(kind, engine)| (Some(kind.as_str()), &**engine));
        self.usual
            .iter()
            .map(|engine| (None, &**engine))
            .chain(by_type)
    }
}

impl Routes {
    pub(crate) fn offer(&self) -> Offer {
        let Self { engines, workshop } = self;
        let repos = workshop.repos.iter().map(|(name, repo)| {
            let offer = RepoOffer {
                merge: repo.merge.clone(),
                has_hook: repo.hook.is_some(),
            };
            (name.clone(), offer)
        });
        Offer {
            usual: engines.usual.as_deref().map(Engine::means),
            by_type: engines
                .by_type
                .iter()
                .map(|(kind, engine)| (kind.clone(), engine.means()))
                .collect(),
            checks: workshop.checks.keys().cloned().collect(),
            repos: repos.collect(),
            queue_branch: workshop.queue.1.clone(),
        }
    }
}

impl Executor for Router {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let routes = self.0.borrow().clone();
        match attempt.task().kind.as_deref() {
            Some(plan::ASK) => planner::run(&routes, attempt).await,
            _ => routes.perform(attempt).await,
        }
    }
}

impl Routes {
    pub(super) async fn perform(&self, attempt: &Attempt) -> Result<String, Failure> {
        let (Self { engines, workshop }, task) = (self, attempt.task());
        let own = match task.kind.as_deref() {
            Some(kind) if code::is_step(kind) => return workshop.step(attempt).await,
            kind => kind.and_then(|kind| engines.by_type.get(kind)),
        };
        let gone = || {
            Failure::not_now("worker.toml no longer has an executor for the task that was claimed")
        };
        let needs_bench = task.check.is_some() || task.code.is_some();
        let hands: &dyn Hands = match &**own.or(engines.usual.as_ref()).ok_or_else(gone)? {
            Engine::Command(command) if !needs_bench => return command.execute(attempt).await,
            Engine::Model(model) if !needs_bench => return model.execute(attempt).await,
            Engine::Command(command) => command,
            Engine::Model(model) => model,
            Engine::Agent(agent) => &**agent,
            Engine::Preset(preset) => &**preset,
        };
        workshop.run(attempt, hands).await
    }
}
