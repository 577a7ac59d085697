//! Builds a copy of each executor for each model under `[models]` and `[disciplines]`.

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::Grant;
use crate::cli::usage;
use crate::config::models::GrantedModel;
use crate::config::{DEFAULT_TOOLS, ExecutorConfig};
use crate::executor::choice::Choice;
use crate::executor::router::Engine;
use crate::llm::provider_of;

impl Grant {
    /// Builds `executor` with its own model, and once more with each granted model that it can use.
    pub(super) async fn choice(
        &mut self,
        executor: &ExecutorConfig,
        last: Option<&Self>,
    ) -> Result<Choice> {
        let mut choice = Choice::of(self.engine(executor, last).await?);
        let (models, disciplines) = (self.config.models.clone(), self.config.disciplines.clone());
        for (name, model) in &models {
            let place = format!("\"{name}\" under [models]");
            let engine = self.on_model(executor, model, place, last).await?;
            let key = name.trim().to_lowercase();
            if engine.is_some_and(|engine| choice.models.insert(key, engine).is_some()) {
                return Err(usage(format!(
                    "\"{name}\" is under [models] twice; names ignore case"
                )));
            }
        }
        for (discipline, model) in disciplines.all() {
            let key = model.name().to_lowercase();
            let is_listed = models.keys().any(|name| name.trim().to_lowercase() == key);
            let engine = if is_listed && model.is_only_a_name() {
                choice.models.get(&key).cloned()
            } else {
                let place = format!("`{discipline}` under [disciplines]");
                self.on_model(executor, model, place, last).await?
            };
            choice
                .disciplines
                .extend(engine.map(|engine| (discipline.to_owned(), engine)));
        }
        for name in executor.fallback.iter().map(|it| it.trim().to_lowercase()) {
            let engine = match choice.models.get(&name) {
                Some(engine) => engine.clone(),
                None => self.stand_in(&name, last).await?,
            };
            choice.fallback.push((name, engine));
        }
        Ok(choice)
    }

    /// Builds a fallback of another kind than its executor: a coding agent for a model, or the reverse.
    async fn stand_in(&mut self, name: &str, last: Option<&Self>) -> Result<Arc<Engine>> {
        let mut models = self.config.models.iter();
        let Some((listed, model)) = models.find(|(it, _)| it.trim().to_lowercase() == name) else {
            return Err(usage(format!(
                "`fallback` names \"{name}\", which isn't under [models]; add it there, as in [models] spare = \"PROVIDER/NAME\""
            )));
        };
        let (place, model) = (format!("\"{listed}\" under [models]"), model.clone());
        let host = ExecutorConfig {
            preset: model.0.preset.clone(),
            // A model needs tools to do a coding agent's work.
            tools: Vec::from_iter(model.0.preset.is_none().then(|| DEFAULT_TOOLS.to_owned())),
            ..ExecutorConfig::default()
        };
        let engine = self.on_model(&host, &model, place, last).await?;
        engine.context("a command has no fallback")
    }

    /// Warns of each granted model that no executor can use. This is no error, because a flag may
    /// have replaced the executor that could use the model.
    pub(super) fn warn_of_idle_models(&self) {
        let choices = || {
            self.engines
                .usual
                .iter()
                .chain(self.engines.by_type.values())
        };
        let models = self
            .config
            .models
            .keys()
            .map(String::as_str)
            .filter(|name| {
                let key = name.trim().to_lowercase();
                choices().all(|choice| !choice.models.contains_key(&key))
                    && self.engines.fallbacks().all(|(it, _)| it != Some(&key))
            });
        let disciplines = self.config.disciplines.all().map(|(name, _)| name);
        let disciplines = disciplines
            .filter(|name| choices().all(|choice| !choice.disciplines.contains_key(*name)));
        for name in models.chain(disciplines) {
            tracing::warn!(
                "no executor here can use the model \"{name}\": a command has none, and a coding agent takes only one whose `preset` names it"
            );
        }
    }

    /// Builds `executor` with `model`. Returns `None` if the model isn't for this kind of executor.
    async fn on_model(
        &mut self,
        executor: &ExecutorConfig,
        model: &GrantedModel,
        place: String,
        last: Option<&Self>,
    ) -> Result<Option<Arc<Engine>>> {
        let preset = |config: &ExecutorConfig| Some(config.preset.as_ref()?.trim().to_lowercase());
        if executor.stdio || executor.exec.is_some() || preset(executor) != preset(&model.0) {
            return Ok(None);
        }
        let usual = self.config.executor();
        let own = if shares_server(&model.0, &usual) {
            model.beside(&usual)
        } else {
            model.0.clone()
        };
        let executor = executor.clone();
        let config = ExecutorConfig {
            tools: executor.tools,
            web_hosts: executor.web_hosts,
            limits: executor.limits,
            subtasks: executor.subtasks,
            cli: if own.cli == Default::default() {
                executor.cli
            } else {
                own.cli.clone()
            },
            ..own
        };
        let engine = self.engine(&config, last).await;
        let engine = engine.with_context(|| place.clone())?;
        if self.granted.iter().all(|(known, _)| *known != place) {
            self.granted.push((place, engine.clone()));
        }
        Ok(Some(engine))
    }
}

/// Whether `model` is on the same server as the worker's default model. Only then may it use the
/// worker's key, so that one provider's key is never sent to another's address.
fn shares_server(model: &ExecutorConfig, usual: &ExecutorConfig) -> bool {
    let provider = |config: &ExecutorConfig| provider_of(config.model.as_deref()?);
    model.preset.is_none()
        && usual.preset.is_none()
        && match (&model.base_url, &usual.base_url) {
            (Some(own), other) => Some(own) == other.as_ref(),
            (None, Some(_)) => provider(model).is_none(),
            (None, None) => provider(model) == provider(usual),
        }
}
