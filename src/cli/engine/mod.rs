//! The flags that choose the executor, and how they combine with `worker.toml`.

mod download;
mod environment;
mod grant;
mod merge_watch;
mod models;
mod reload;
pub(super) mod stdio;
pub(super) mod targets;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::context;
use crate::config::{self, ExecutorConfig, WorkerConfig};
use crate::format::limits;
use crate::format::secrets::Secrets;
pub(super) use environment::Environment;
pub(super) use grant::{Grant, NEEDS_A_MODEL};
pub(super) use reload::{Reloader, Source};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "What does the work")]
pub(super) struct EngineArgs {
    /// A shell command: the task's input is its stdin, and its stdout is the result
    #[arg(long, value_name = "CMD", conflicts_with_all = ["model", "base_url", "key_env", "china", "max_tokens", "api", "tools", "preset"])]
    pub(super) exec: Option<String>,
    /// PROVIDER/NAME (openai, anthropic, gemini, deepseek, kimi, stepfun, minimax, qwen, glm, xai, groq,
    /// mistral, azure, bedrock, openrouter, ollama), NAME with --base-url, or embedded
    #[arg(long)]
    pub(super) model: Option<String>,
    /// Give the model tools: all that are set up, or those named, as in files,shell
    #[arg(long, value_name = "NAMES", num_args = 0..=1, default_missing_value = config::DEFAULT_TOOLS, action = clap::ArgAction::Append)]
    pub(super) tools: Vec<String>,
    /// A coding agent: claude, codex, gemini, opencode, aider or acp. --model then names its model
    #[arg(long, value_name = "CLI", conflicts_with_all = ["china", "max_tokens", "api", "tools"])]
    pub(super) preset: Option<String>,
    /// The model's API: chat, responses or messages [default: the provider's usual one, or chat]
    #[arg(long)]
    api: Option<String>,
    /// Any server that speaks that API, as in http://localhost:8080/v1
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

impl EngineArgs {
    /// Overrides `config` with the flags. An executor chosen by a flag replaces the file's
    /// executor, including its address, key and price, so that one provider's key is never sent to
    /// another's address. The file's tools and limits apply to any model.
    pub(super) fn over(self, config: WorkerConfig) -> WorkerConfig {
        let file = config.executor();
        let mut chosen = match (&self.exec, &self.preset, &self.model) {
            (None, None, None) => file,
            (None, Some(preset), _) if file.preset.as_ref() == Some(preset) => file,
            (None, None, Some(_)) if file.preset.is_none() => ExecutorConfig {
                fallback: file.fallback,
                tools: file.tools,
                web_hosts: file.web_hosts,
                limits: file.limits,
                subtasks: file.subtasks,
                ..ExecutorConfig::default()
            },
            (None, Some(_), _) if file.preset.is_none() => ExecutorConfig {
                cli: file.cli,
                ..ExecutorConfig::default()
            },
            (Some(_), ..) => ExecutorConfig {
                paid: file.paid,
                ..ExecutorConfig::default()
            },
            _ => ExecutorConfig::default(),
        };
        // If the file names no executor, its model settings apply to the executor that the flags choose.
        if !config.executor().is_chosen() && self.exec.is_none() {
            let file = config.executor();
            (chosen.api, chosen.extra_body, chosen.price) = (file.api, file.extra_body, file.price);
            (chosen.headers, chosen.header_env, chosen.fallback) =
                (file.headers, file.header_env, file.fallback);
            (chosen.idle_timeout, chosen.call_timeout) = (file.idle_timeout, file.call_timeout);
        }
        if !self.tools.is_empty() {
            chosen.tools = config::tool_names(&self.tools);
        }
        let env_file = self.env_file.or(config.env_file.clone());
        WorkerConfig {
            env_file,
            ..config.with_executor(ExecutorConfig {
                exec: self.exec.or(chosen.exec),
                model: self.model.or(chosen.model),
                preset: self.preset.or(chosen.preset),
                api: self.api.or(chosen.api),
                base_url: self.base_url.or(chosen.base_url),
                key_env: self.key_env.or(chosen.key_env),
                china: self.china || chosen.china,
                max_tokens: self.max_tokens.or(chosen.max_tokens),
                ..chosen
            })
        }
    }

    /// Whether any of these flags was given.
    pub(super) fn are_given(&self) -> bool {
        !self.to_flags().is_empty()
    }

    /// These flags as command-line arguments, to pass to another process.
    pub(super) fn to_flags(&self) -> Vec<OsString> {
        let max_tokens = self.max_tokens.map(|tokens| tokens.to_string());
        let texts = [
            ("exec", &self.exec),
            ("model", &self.model),
            ("preset", &self.preset),
            ("api", &self.api),
            ("base-url", &self.base_url),
            ("key-env", &self.key_env),
            ("max-tokens", &max_tokens),
        ];
        let mut flags: Vec<OsString> = texts
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?).into()))
            .collect();
        flags.extend(
            self.tools
                .iter()
                .map(|tools| format!("--tools={tools}").into()),
        );
        flags.extend(self.china.then(|| "--china".into()));
        flags.extend(
            self.env_file
                .iter()
                .flat_map(|file| ["--env-file".into(), file.into()]),
        );
        flags
    }
}

/// The credentials among this process's variables.
pub(super) fn secrets() -> Result<Secrets> {
    Ok(environment::Environment::read(None)?.secrets)
}

/// Reads `worker.toml`, or returns the defaults. A relative `env_file` is resolved against the file's folder.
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
