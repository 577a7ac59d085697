//! Sends each task to the executor that the operator chose for its type.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agent::AgentExecutor;
use super::choice::{Choice, Said};
use super::command::CommandExecutor;
use super::meter::Metered;
use super::preset::PresetExecutor;
use super::program::ProgramExecutor;
use super::single_shot::ModelExecutor;
use super::workspace::{WorkspaceConfig, WorkspaceExecutor};
use crate::attempt::{Attempt, Disposition, Executor, Failure};
use crate::rules::policy::budget::Metering;
use crate::rules::policy::grant::{ExecutorTraits, RepoGrant, WorkerGrant};
use crate::rules::policy::route::Service;

pub(crate) enum Engine {
    Command(CommandExecutor),
    Program(ProgramExecutor),
    Model(ModelExecutor),
    Agent(Box<AgentExecutor>),
    Preset(Box<PresetExecutor>),
}

/// The executors of one version of `worker.toml`.
#[derive(Clone, Default)]
pub(crate) struct Engines {
    pub(crate) usual: Option<Choice>,
    pub(crate) by_type: BTreeMap<String, Choice>,
    pub(super) said: Said,
}

pub(crate) struct Routes {
    pub(crate) engines: Engines,
    pub(crate) workspace_config: WorkspaceConfig,
}

impl Engine {
    pub(crate) fn model(&self) -> Option<&Arc<Metered>> {
        match self {
            Self::Model(executor) => Some(&executor.0),
            Self::Agent(executor) => Some(&executor.model),
            Self::Command(_) | Self::Program(_) | Self::Preset(_) => None,
        }
    }

    fn metering(&self) -> Metering {
        match self {
            Self::Command(command) if command.paid => Metering::Upfront,
            Self::Command(_) => Metering::Free,
            Self::Program(_) => Metering::Own,
            Self::Model(_) => Metering::OneCall,
            Self::Agent(_) | Self::Preset(_) => Metering::Turns,
        }
    }

    fn service(&self) -> Option<Service> {
        let (id, tariff) = match self {
            Self::Preset(preset) => (preset.id(), preset.tariff()),
            _ => self.model().map(|it| (it.model.id(), it.tariff()))?,
        };
        Some(Service {
            id,
            metering: self.metering(),
            tariff,
        })
    }
}

fn traits(choice: &Choice) -> ExecutorTraits {
    ExecutorTraits {
        metering: choice.own.metering(),
        menu: choice.map(|engine| engine.service()),
        edits_code: !matches!(*choice.own, Engine::Model(_)),
    }
}

impl Engines {
    /// Every fallback, with its name.
    pub(crate) fn fallbacks(&self) -> impl Iterator<Item = (Option<&str>, &Engine)> {
        let choices = self.usual.iter().chain(self.by_type.values());
        let all = choices.flat_map(|choice| &choice.fallback);
        all.map(|(name, engine)| (Some(name.as_str()), &**engine))
    }

    /// Every executor, with the task type that it is for, or `None` for the default executor.
    pub(crate) fn all(&self) -> impl Iterator<Item = (Option<&str>, &Engine)> {
        let by_type = self
            .by_type
            .iter()
            .map(|(kind, choice)| (Some(kind.as_str()), &*choice.own));
        self.usual
            .iter()
            .map(|choice| (None, &*choice.own))
            .chain(by_type)
    }
}

impl Routes {
    pub(crate) fn grant(&self) -> WorkerGrant {
        let Self {
            engines,
            workspace_config,
        } = self;
        let repos = workspace_config.repos.configs.iter().map(|(name, repo)| {
            let grant = RepoGrant {
                merge: repo.merge.clone(),
                has_hook: repo.hook.is_some(),
            };
            (name.clone(), grant)
        });
        WorkerGrant {
            usual: engines.usual.as_ref().map(traits),
            by_type: engines
                .by_type
                .iter()
                .map(|(kind, choice)| (kind.clone(), traits(choice)))
                .collect(),
            checks: workspace_config.checks.keys().cloned().collect(),
            repos: repos.collect(),
            queue_branch: workspace_config.repos.queue_branch.clone(),
            is_by_hand: false,
        }
    }
}

impl Routes {
    /// If the attempt's model has failed, finds out whether that model still answers other requests.
    pub(crate) async fn diagnose(&self, attempt: &Attempt, mut failure: Failure) -> Failure {
        if let Disposition::Worker(trouble) = &mut failure.disposition
            && trouble.cure.is_some()
            // A server that names a time is short of capacity, and may have room for a tiny request.
            && (trouble.is_up, trouble.wait) == (None, None)
            && let Some(model) = self.engines.for_attempt(attempt).and_then(Engine::model)
        {
            trouble.is_up = Some(model.probe(attempt).await);
        }
        failure
    }

    pub(crate) async fn perform(&self, attempt: &Attempt) -> Result<String, Failure> {
        let (
            Self {
                engines,
                workspace_config,
            },
            task,
        ) = (self, attempt.task());
        let gone = || {
            Failure::not_now("worker.toml no longer has an executor for the task that was claimed")
        };
        let needs_workspace = task.check.is_some() || task.code.is_some();
        let executor: &dyn WorkspaceExecutor = match engines
            .for_attempt(attempt)
            .ok_or_else(gone)?
        {
            Engine::Command(command) if !needs_workspace => return command.execute(attempt).await,
            Engine::Program(program) if !needs_workspace => return program.execute(attempt).await,
            Engine::Model(model) if !needs_workspace => return model.execute(attempt).await,
            Engine::Command(command) => command,
            Engine::Program(program) => program,
            Engine::Model(model) => model,
            Engine::Agent(agent) => &**agent,
            Engine::Preset(preset) => &**preset,
        };
        workspace_config.run(attempt, executor).await
    }
}
