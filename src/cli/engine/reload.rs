//! Keeps a running worker in step with its `worker.toml`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::watch;

use super::merge_watch::MergeWatch;
use super::{EngineArgs, Grant, read_config};
use crate::builtin::Router;
use crate::cli::context::Context;
use crate::computer::Computers;
use crate::config::{ExecutorConfig, WorkerConfig};
use crate::executor::computer_schedule;
use crate::executor::router::Routes;
use crate::format::registry;
use crate::notifier::Notifier;
use crate::queue::Queue;
use crate::worker::Terms;

/// How often the settings files are read. A change is applied once two reads in a row agree, so
/// that a half-saved file is never applied.
const LOOK: Duration = Duration::from_millis(500);

/// Where the settings come from.
pub(in crate::cli) struct Source {
    pub(in crate::cli) file: Option<PathBuf>,
    pub(in crate::cli) flags: EngineArgs,
    /// From `--can`, which also limits the file's `[types]`.
    pub(in crate::cli) can: Vec<String>,
    /// From `--stdio`, which replaces the file's executor.
    pub(in crate::cli) is_stdio: bool,
}

pub(in crate::cli) struct Reloader {
    source: Source,
    queue: Queue,
    grant: Grant,
    routes: watch::Sender<Arc<Routes>>,
    terms: watch::Sender<Terms>,
    /// One entry for each version of `[computer]`, the latest last. Attempts may still use the earlier ones.
    computers: Vec<Computers>,
    notifier: Option<Notifier>,
}

impl Source {
    pub(in crate::cli) fn read(&self) -> Result<WorkerConfig> {
        let mut config = self.flags.clone().over(read_config(self.file.as_deref())?);
        if self.is_stdio {
            config = config.with_executor(ExecutorConfig {
                stdio: true,
                ..ExecutorConfig::default()
            });
        }
        if !self.can.is_empty() {
            let can = registry::capabilities(&self.can);
            let is_taken = |kind: &str| {
                can.iter()
                    .any(|can| can == registry::ANY || *can == kind.trim().to_lowercase())
            };
            config.types.retain(|kind, _| is_taken(kind));
            config.can = can;
        }
        Ok(config)
    }
}

impl Reloader {
    pub(in crate::cli) fn new(source: Source, grant: Grant, queue: &Queue) -> Result<Self> {
        let computers = grant.computers(folder(queue)?)?;
        let routes = grant.routes(queue, computers.clone())?;
        Ok(Self {
            terms: watch::Sender::new(terms(&grant, &routes)),
            routes: watch::Sender::new(Arc::new(routes)),
            computers: vec![computers],
            notifier: None,
            queue: queue.clone(),
            source,
            grant,
        })
    }

    /// Starts sending notifications of the queue's commits. The targets follow later reloads.
    pub(in crate::cli) fn notify(&mut self, context: &Context) -> Result<()> {
        let targets = self.grant.targets()?;
        let notifier = self.notifier.insert(context.notifier().clone());
        notifier.set_targets(targets);
        notifier.follow(&self.queue);
        Ok(())
    }

    pub(in crate::cli) fn subscribe(&self) -> (Router, watch::Receiver<Terms>) {
        (Router(self.routes.subscribe()), self.terms.subscribe())
    }

    /// Reloads the settings whenever `worker.toml` or the env file changes. Never returns.
    pub(in crate::cli) async fn watch(&mut self) {
        // Only a regular file is watched: a pipe can be read only once.
        let Some(file) = self.source.file.clone().filter(|file| file.is_file()) else {
            return std::future::pending().await;
        };
        let read = |grant: &Grant| {
            let env_file = grant.config.env_file.as_ref().filter(|file| file.is_file());
            [Some(&file), env_file].map(|file| std::fs::read(file?).ok())
        };
        let (mut last, mut applied) = (read(&self.grant), None);
        loop {
            tokio::time::sleep(LOOK).await;
            let now = read(&self.grant);
            if now == last
                && applied.replace(now.clone()).as_ref() != Some(&now)
                && let Err(error) = self.reload(now[1].as_deref()).await
            {
                tracing::warn!(
                    "{} has changed, but the old settings stay: {error:#}",
                    file.display()
                );
            }
            last = now;
        }
    }

    /// Runs the schedule of the agents' computers, and never returns. `agents` are the worker's
    /// agents; an empty list stands for every role.
    pub(in crate::cli) fn tend_computers<'a>(
        &self,
        agents: &'a [String],
    ) -> impl Future<Output = ()> + use<'a> {
        let (queue, routes) = (self.queue.clone(), self.routes.subscribe());
        async move { computer_schedule::tend(&queue, routes, agents).await }
    }

    pub(in crate::cli) fn merge_watch(&self) -> MergeWatch {
        MergeWatch {
            queue: self.queue.clone(),
            routes: self.routes.subscribe(),
            lookout: Default::default(),
        }
    }

    pub(in crate::cli) async fn shut_down(&self) {
        for computers in &self.computers {
            computers.shut_down().await;
        }
    }

    async fn reload(&mut self, env_bytes: Option<&[u8]>) -> Result<()> {
        let (config, old) = (self.source.read()?, &self.grant.config);
        if config == *old && env_bytes.is_none_or(|bytes| bytes == self.grant.env_bytes) {
            return Ok(());
        }
        let fixed = |config: &WorkerConfig| {
            (
                (config.agent.clone(), config.team),
                config.group.clone(),
                config.slots,
                [config.lease, config.poll, config.grace],
            )
        };
        if fixed(&config) != fixed(old) {
            tracing::warn!(
                "`agent`, `team`, `group`, `slots`, `lease`, `poll` and `grace` change only with a restart"
            );
        }
        let is_new_computer = config.computer != old.computer;
        let mut grant = Grant::build(config, Some(&self.grant)).await?;
        let targets = grant.targets()?;
        // Keep scrubbing the old secrets, which may still appear in a running task's output.
        grant.secrets.extend(&self.grant.secrets);
        if is_new_computer {
            self.computers.push(grant.computers(folder(&self.queue)?)?);
        }
        let computers = self.computers[self.computers.len() - 1].clone();
        let routes = grant.routes(&self.queue, computers)?;
        let terms = terms(&grant, &routes);
        // The order matters: publish the secrets before an attempt can use them, and the executors
        // before a claim can need them.
        self.terms
            .send_modify(|old| old.secrets.clone_from(&terms.secrets));
        self.routes.send_replace(Arc::new(routes));
        self.terms.send_replace(terms);
        if let Some(notifier) = &self.notifier {
            notifier.set_targets(targets);
        }
        self.grant = grant;
        tracing::info!("reloaded its settings; they apply to the tasks that start from now on");
        Ok(())
    }
}

fn terms(grant: &Grant, routes: &Routes) -> Terms {
    Terms {
        grant: Arc::new(routes.grant()),
        capabilities: registry::capabilities(&grant.config.can),
        secrets: grant.secrets.clone(),
    }
}

fn folder(queue: &Queue) -> Result<&Path> {
    Ok(&queue
        .git()
        .context("the queue has no state folder")?
        .folder
        .0)
}
