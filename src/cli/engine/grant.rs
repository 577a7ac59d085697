//! Turns the operator's settings into executors and their workspace config.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};

use super::download::download;
use super::environment::{Environment, Variables};
use super::{stdio, targets};
use crate::cli::{logging, usage};
use crate::code_repo::Repos;
use crate::computer::Computers;
use crate::config::notify::Kind;
use crate::config::{ExecutorConfig, WorkerConfig};
use crate::executor::agent::AgentExecutor;
use crate::executor::command::CommandExecutor;
use crate::executor::meter::Metered;
use crate::executor::preset::PresetExecutor;
use crate::executor::program::ProgramExecutor;
use crate::executor::router::{Engine, Engines, Routes};
use crate::executor::script;
use crate::executor::single_shot::ModelExecutor;
use crate::executor::workspace::WorkspaceConfig;
use crate::format::builtin::Builtin;
use crate::format::code::THIS_REPO;
use crate::format::registry;
use crate::format::secrets::Secrets;
use crate::llm::{Model, ModelChoice};
use crate::mcp_client::Catalogue;
use crate::notifier::Target;
use crate::queue::Queue;
use crate::tools::NOTIFY;

pub(in crate::cli) const NEEDS_A_MODEL: &str =
    "the architect needs a --model, and can't work through a command or a coding agent";

/// One version of the operator's settings, validated and with its executors built.
pub(in crate::cli) struct Grant {
    pub(in crate::cli) config: WorkerConfig,
    pub(in crate::cli) engines: Engines,
    /// An executor for each model that roles and tasks may ask for, labelled with the model's place
    /// in `worker.toml`.
    pub(in crate::cli) granted: Vec<(String, Arc<Engine>)>,
    /// The embedded models, with the settings that they were built from.
    embedded: Vec<(ExecutorConfig, Arc<Metered>)>,
    pub(in crate::cli) mcp: Catalogue,
    /// The notification targets. An error is stored, because it matters only to a command that notifies.
    targets: Result<Vec<Target>, String>,
    /// Every secret found in the settings and the environment.
    pub(in crate::cli) secrets: Secrets,
    /// The env file's raw content, for detecting a change.
    pub(super) env_bytes: Vec<u8>,
    /// What the env file adds to the worker's own environment.
    variables: Variables,
    environment: Variables,
}

impl Grant {
    /// Builds the executors, and downloads a model if needed. An embedded model that `last`, the
    /// previous grant, has loaded is reused.
    pub(in crate::cli) async fn build(config: WorkerConfig, last: Option<&Self>) -> Result<Self> {
        let Environment {
            all: environment,
            added: variables,
            bytes: env_bytes,
            mut secrets,
        } = Environment::read(config.env_file.as_deref())?;
        let targets = targets::read(&config, &environment).map_err(|why| format!("{why:#}"));
        (targets.iter().flatten()).for_each(|target| secrets.extend(target.secrets()));
        for (name, repo) in &config.repos {
            repo.lfs_url.iter().for_each(|url| secrets.add_url(url));
            match &repo.url {
                Some(url) => secrets.add_url(url),
                None if name == THIS_REPO => {}
                None => {
                    return Err(usage(format!(
                        "[repos.{name}] needs a `url`; only [repos.{THIS_REPO}], the queue's own, has none"
                    )));
                }
            }
        }
        let commands = config
            .repos
            .values()
            .flat_map(|repo| &repo.setup)
            .chain(config.checks.values());
        secrets.extend(&Secrets::keys_among(
            commands.flat_map(|it| &it.env).chain(&config.computer.env),
        ));
        logging::hide(&secrets);

        let mut grant = Self {
            mcp: Catalogue::new(&config.mcp, &environment).map_err(|why| anyhow!(why))?,
            config: config.clone(),
            engines: Engines::default(),
            granted: Vec::new(),
            embedded: Vec::new(),
            targets,
            secrets,
            env_bytes,
            variables,
            environment,
        };
        grant.hide(grant.mcp.secrets());
        let usual = config.executor();
        if usual.is_chosen() || (config.types.is_empty() && config.repos.is_empty()) {
            grant.engines.usual = Some(grant.choice(&usual, last).await?);
        } else if usual != ExecutorConfig::default() {
            return Err(usage(
                "an executor's settings are given with no executor; a [types.NAME] table inherits nothing, so move them there",
            ));
        }
        for (kind, executor) in &config.types {
            let engine = grant
                .choice(executor, last)
                .await
                .with_context(|| format!("[types.{kind}]"))?;
            if grant
                .engines
                .by_type
                .insert(kind.trim().to_lowercase(), engine)
                .is_some()
            {
                return Err(usage(format!(
                    "[types.{kind}] is given twice; types ignore case"
                )));
            }
        }
        grant.admit_architect()?;
        grant.warn_of_idle_models();
        Ok(grant)
    }

    /// Enables the architect's task type if `can` or a `[types]` table names it, and checks that
    /// its executor has a model. Neither `*` nor a role's capabilities enable that type.
    fn admit_architect(&mut self) -> Result<()> {
        let Engines { usual, by_type, .. } = &mut self.engines;
        let can = registry::capabilities(&self.config.can);
        if let Some(usual) = usual
            .as_ref()
            .filter(|_| can.iter().any(|it| it == Builtin::Architect.as_str()))
        {
            (by_type.entry(Builtin::Architect.to_string())).or_insert_with(|| usual.clone());
        }
        match by_type.get(Builtin::Architect.as_str()) {
            Some(choice)
                if choice.own.model().is_none()
                    || choice.fallback.iter().any(|(_, it)| it.model().is_none()) =>
            {
                Err(usage(NEEDS_A_MODEL))
            }
            _ => Ok(()),
        }
    }

    /// Where notifications go.
    pub(in crate::cli) fn targets(&self) -> Result<Vec<Target>> {
        if targets::is_off(&self.environment) {
            return Ok(Vec::new());
        }
        let targets = self.targets.clone().map_err(usage)?;
        let by_type = self.config.types.values().flat_map(|it| &it.tools);
        let has_tool = by_type.chain(&self.config.tools).any(|tool| tool == NOTIFY);
        if has_tool && !targets.iter().any(|target| target.wants(Kind::Message)) {
            return Err(usage(format!(
                "`{NOTIFY}` in `tools` needs a target that takes `message`: a [notify.NAME] table in worker.toml, or {}",
                targets::VARIABLE
            )));
        }
        Ok(targets)
    }

    /// Fails if the operator configured a computer that can't run here, since agents would
    /// otherwise go on without a shell.
    pub(in crate::cli) fn computers(&self, folder: &Path) -> Result<Computers> {
        let computers = Computers::new(&self.config.computer, folder, &self.environment);
        let at_work_dir = |(_, engine)| matches!(engine, &Engine::Agent(_) | &Engine::Preset(_));
        let is_used = self.config.runs_commands()
            || self
                .engines
                .all()
                .chain(self.engines.fallbacks())
                .any(at_work_dir);
        if is_used && self.config.computer != Default::default() {
            computers.can_run().context("[computer]")?;
        }
        Ok(computers)
    }

    pub(in crate::cli) fn routes(&self, queue: &Queue, computers: Computers) -> Result<Routes> {
        let store = queue.git().context("the queue has no state folder")?;
        let mut secrets = store.remote.secrets();
        secrets.extend(&self.secrets);
        Ok(Routes {
            engines: self.engines.clone(),
            workspace_config: WorkspaceConfig {
                computers,
                repos: Repos::new(store, self.config.repos.clone()),
                checks: self.config.checks.clone(),

                variables: self.variables.clone(),
                secrets,
            },
        })
    }

    pub(super) async fn engine(
        &mut self,
        config: &ExecutorConfig,
        last: Option<&Self>,
    ) -> Result<Arc<Engine>> {
        config.check().map_err(usage)?;
        let engine = match (&config.exec, &config.preset, &config.model) {
            _ if config.stdio => Engine::Program(ProgramExecutor(stdio::link().clone())),
            (Some(command), None, None) if !command.trim().is_empty() => {
                let started_in = std::env::current_dir().unwrap_or_default();
                let path = self.environment.get("PATH").map_or("", String::as_str);
                // A worker for tasks on code may mean a script in each task's checkout.
                if self.config.repos.is_empty()
                    && let Some(fix) = script::refusal(command, &started_in, path)
                {
                    return Err(usage(fix));
                }
                Engine::Command(CommandExecutor {
                    command: command.clone(),
                    variables: self.variables.clone(),
                    paid: config.paid,
                    started_in,
                })
            }
            (None, Some(_), _) => {
                let preset = PresetExecutor::new(config, &self.config.computer, &self.environment)
                    .map_err(usage)?;
                self.hide(preset.secrets());
                Engine::Preset(Box::new(preset))
            }
            (None, None, Some(name)) => {
                let model = match self.loaded(config).or_else(|| last?.loaded(config)) {
                    Some(model) => model,
                    None => self.model(name, config).await?,
                };
                if model.model.is_embedded() {
                    self.embedded.push((config.clone(), model.clone()));
                }
                if config.tools.is_empty() {
                    Engine::Model(ModelExecutor(model))
                } else {
                    Engine::Agent(Box::new(
                        AgentExecutor::new(model, config, self.mcp.clone()).map_err(usage)?,
                    ))
                }
            }
            (Some(_), Some(_), _) | (Some(_), _, Some(_)) => {
                return Err(usage(
                    "`exec` can't go with `model` or `preset`; give each its own [types.NAME] table",
                ));
            }
            _ => {
                return Err(usage(
                    "say what does the work: --preset CLI, --exec CMD or --model PROVIDER/NAME (--model embedded needs no key)",
                ));
            }
        };
        Ok(Arc::new(engine))
    }

    async fn model(&mut self, name: &str, config: &ExecutorConfig) -> Result<Arc<Metered>> {
        let choice = ModelChoice {
            model: name.to_owned(),
            base_url: config.base_url.clone(),
            key_env: config.key_env.clone(),
            china: config.china,
            max_tokens: config.max_tokens,
            api: config.api.clone(),
            extra_body: config.extra_body.clone(),
            headers: config.headers.clone(),
            header_env: config.header_env.clone(),
            idle_timeout: config.idle_timeout,
            call_timeout: config.call_timeout,
        };
        let model = Model::new(&choice, &self.environment)?;
        self.hide(model.secrets());
        download(&model).await?;
        Ok(Arc::new(Metered {
            model,
            price: config.price,
        }))
    }

    /// The loaded embedded model that was built from exactly the settings `wanted`, if any.
    fn loaded(&self, wanted: &ExecutorConfig) -> Option<Arc<Metered>> {
        let found = self.embedded.iter().find(|(config, _)| config == wanted);
        found.map(|(_, model)| model.clone())
    }

    fn hide(&mut self, secrets: Vec<String>) {
        secrets.iter().for_each(|secret| self.secrets.add(secret));
        logging::hide(&self.secrets);
    }
}
