//! Turns the operator's flags into the executor that a worker runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{context, logging, output, usage};
use crate::attempt::Attempt;
use crate::config::{self, WorkerConfig};
use crate::executor::command::CommandExecutor;
use crate::executor::model::ModelExecutor;
use crate::executor::{Executor, Failure};
use crate::llm::{Download, Model, ModelChoice};
use crate::model::limits;
use crate::model::secrets::Secrets;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "What does the work")]
pub(super) struct EngineArgs {
    /// A shell command: the task's input is its stdin, and its stdout is the result
    #[arg(long, value_name = "CMD", conflicts_with_all = ["model", "base_url", "key_env", "china", "max_tokens"])]
    pub(super) exec: Option<String>,
    /// PROVIDER/NAME (openai, deepseek, kimi, stepfun, minimax, openrouter, ollama), NAME with
    /// --base-url, or embedded
    #[arg(long)]
    pub(super) model: Option<String>,
    /// Any Chat Completions server, as in http://localhost:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The variable that holds the key [default: the provider's usual one, or GITCREW_API_KEY]
    #[arg(long, value_name = "NAME")]
    key_env: Option<String>,
    /// Use the provider's China endpoint
    #[arg(long)]
    china: bool,
    /// The most tokens in one reply; a reply that is cut off fails the attempt
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Read variables from a .env file; those already set win
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
}

pub(super) enum Engine {
    Command(CommandExecutor),
    Model(Box<ModelExecutor>),
}

impl EngineArgs {
    /// Fills in from `config` what no flag gave. A flag's executor replaces the file's whole, so
    /// that one provider's key never goes to another's address.
    pub(super) fn over(self, config: &WorkerConfig) -> Self {
        let config = config.clone();
        let env_file = self.env_file.or(config.env_file);
        if self.exec.is_some() || self.model.is_some() {
            return Self { env_file, ..self };
        }
        Self {
            exec: config.exec,
            model: config.model,
            base_url: self.base_url.or(config.base_url),
            key_env: self.key_env.or(config.key_env),
            china: self.china || config.china,
            max_tokens: self.max_tokens.or(config.max_tokens),
            env_file,
        }
    }

    /// The same choices, for another process.
    pub(super) fn to_flags(&self) -> Vec<OsString> {
        let max_tokens = self.max_tokens.map(|tokens| tokens.to_string());
        let texts = [
            ("exec", &self.exec),
            ("model", &self.model),
            ("base-url", &self.base_url),
            ("key-env", &self.key_env),
            ("max-tokens", &max_tokens),
        ];
        let mut flags: Vec<OsString> = texts
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?).into()))
            .collect();
        flags.extend(self.china.then(|| "--china".into()));
        flags.extend(
            self.env_file
                .iter()
                .flat_map(|file| ["--env-file".into(), file.into()]),
        );
        flags
    }

    /// Builds the executor, downloading its model if need be. Also returns the keys that it knows.
    pub(super) async fn build(&self) -> Result<(Engine, Secrets)> {
        let text = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut environment: BTreeMap<_, _> = std::env::vars_os().filter_map(text).collect();
        let mut variables = match &self.env_file {
            Some(file) => config::parse_env_file(&context::read(file, limits::TASK_BYTES)?)
                .map_err(|flaw| anyhow!("{}, {flaw}", file.display()))?,
            None => BTreeMap::new(),
        };
        let mut secrets = Secrets::default();
        secrets.add_variables(environment.iter().chain(&variables));
        variables.retain(|name, _| environment.get(name).is_none_or(String::is_empty));
        environment.extend(variables.clone());
        logging::hide(&secrets);

        let program = self
            .exec
            .as_deref()
            .and_then(|command| command.split_whitespace().next());
        if let Some(script) = program
            .filter(|program| program.starts_with("./") || program.starts_with("../"))
            .and_then(|script| Path::new(script).canonicalize().ok())
        {
            return Err(usage(format!(
                "the command runs in a fresh folder, so name the script by its full path: {}",
                script.display()
            )));
        }
        match (&self.exec, &self.model) {
            (Some(command), None) if !command.trim().is_empty() => Ok((
                Engine::Command(CommandExecutor {
                    command: command.clone(),
                    paid: false,
                    variables,
                }),
                secrets,
            )),
            (None, Some(model)) => {
                let choice = ModelChoice {
                    model: model.clone(),
                    base_url: self.base_url.clone(),
                    key_env: self.key_env.clone(),
                    china: self.china,
                    max_tokens: self.max_tokens,
                    ..ModelChoice::default()
                };
                let model = Model::new(&choice, &environment)?;
                model
                    .secrets()
                    .iter()
                    .for_each(|secret| secrets.add(secret));
                logging::hide(&secrets);
                download(&model).await?;
                Ok((Engine::Model(Box::new(ModelExecutor(model))), secrets))
            }
            _ => Err(usage(
                "say what does the work: either --exec CMD or --model PROVIDER/NAME (--model embedded needs no key)",
            )),
        }
    }
}

impl Executor for Engine {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        match self {
            Self::Command(command) => command.execute(attempt).await,
            Self::Model(model) => model.execute(attempt).await,
        }
    }
}

/// A relative `env_file` in it is relative to the file.
pub(super) fn read_config(file: Option<&Path>) -> Result<WorkerConfig> {
    let Some(file) = file else {
        return Ok(WorkerConfig::default());
    };
    let mut config = WorkerConfig::parse(&context::read(file, limits::TASK_BYTES)?)
        .map_err(|flaw| anyhow!("{}, {flaw}", file.display()))?;
    config.env_file = config
        .env_file
        .map(|env_file| file.with_file_name("").join(env_file));
    Ok(config)
}

/// A bar for each file on a terminal, and a line for each anywhere else.
async fn download(model: &Model) -> Result<()> {
    let style =
        ProgressStyle::with_template("Downloading {msg} {bar:30} {bytes}/{total_bytes} {eta}")?;
    let current = Mutex::new(None::<ProgressBar>);
    let progress = |Download { file, done, total }| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|bar| bar.message() != file);
        let bar = current.get_or_insert_with(|| {
            let bar = ProgressBar::new(total.unwrap_or(0))
                .with_style(style.clone())
                .with_message(file.clone())
                .with_finish(ProgressFinish::AndLeave);
            if bar.is_hidden() {
                output::note(&format!(
                    "Downloading {file}{}",
                    total
                        .map(|total| format!(" ({})", indicatif::HumanBytes(total)))
                        .unwrap_or_default()
                ));
            }
            bar
        });
        bar.set_position(done);
    };
    Ok(model.prepare(&progress).await?)
}
