//! `worker.toml`, which never comes from the queue. The doc comments of its keys are what
//! `gitcrew schema worker` shows in an editor.

pub(crate) mod agent;
pub(crate) mod code;
pub(crate) mod computer;
mod executor;
pub(crate) mod mcp;
pub(crate) mod models;
pub(crate) mod notify;
pub(crate) mod preset;
mod schema;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::format::document::{self, ParseError};
use crate::format::text;
use crate::format::usage::Price;

/// Declares an executor's keys once, for the top of the file and for each `[types.NAME]`. Serde's
/// `flatten` would lose the position of an error, and accept unknown keys.
macro_rules! settings {
    (
        executor { $($(#[$meta:meta])* $key:ident: $type:ty,)* }
        worker { $($(#[$own_meta:meta])* $own:ident: $own_type:ty,)* }
    ) => {
        /// What does the work.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct ExecutorConfig {
            $($(#[$meta])* pub(crate) $key: $type,)*
        }

        /// The operator's grant: what a worker may run, and how. Flags win over it.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct WorkerConfig {
            $($(#[$own_meta])* pub(crate) $own: $own_type,)*
            $($(#[$meta])* pub(crate) $key: $type,)*
        }

        impl WorkerConfig {
            /// The executor of the types that have none of their own.
            pub(crate) fn executor(&self) -> ExecutorConfig {
                let Self { $($key,)* .. } = self.clone();
                ExecutorConfig { $($key,)* }
            }

            pub(crate) fn with_executor(self, executor: ExecutorConfig) -> Self {
                Self { $($key: executor.$key,)* ..self }
            }
        }
    };
}

settings! {
    executor {
        /// A shell command. The task's input is its stdin, and its stdout is the result.
        exec: Option<String>,
        /// Whether the program that started the worker does the work. Only `--stdio` sets this.
        #[serde(skip)]
        stdio: bool,
        /// Whether `exec` spends money, so that budgets apply to it.
        paid: bool,
        /// PROVIDER/NAME, NAME with `base_url`, or embedded.
        model: Option<String>,
        /// Any server that speaks the model's API.
        base_url: Option<String>,
        /// The name of the variable that holds the key.
        key_env: Option<String>,
        /// Use the provider's China endpoint.
        china: bool,
        /// The most tokens in one reply.
        max_tokens: Option<u32>,
        /// By default the provider's usual one, or chat.
        #[schemars(extend("examples" = ["chat", "responses", "messages"]))]
        api: Option<String>,
        /// Fields merged into every request.
        extra_body: serde_json::Map<String, serde_json::Value>,
        /// Headers for every request, with their values.
        headers: BTreeMap<String, String>,
        /// For each header with a secret value, the name of the variable that holds it.
        header_env: BTreeMap<String, String>,
        /// Names under [models] to use, in order, while the model is down or out of quota.
        #[serde(deserialize_with = "names")]
        #[schemars(with = "Option<schema::Names>")]
        fallback: Vec<String>,
        /// The longest silence in a reply. By default 10m.
        #[serde(deserialize_with = "span")]
        #[schemars(with = "Option<schema::Span>")]
        idle_timeout: Option<Duration>,
        /// The longest request. By default 1h.
        #[serde(deserialize_with = "span")]
        #[schemars(with = "Option<schema::Span>")]
        call_timeout: Option<Duration>,
        /// Dollars for a million tokens. It outranks the queue's.
        #[schemars(with = "Option<schema::Price>")]
        price: Option<Price>,
        /// true for all that are set up, or names such as files and shell.
        #[serde(deserialize_with = "tools")]
        #[schemars(with = "Option<schema::Tools>")]
        tools: Vec<String>,
        /// The hosts whose pages a model may read, as in *.example.com.
        #[serde(deserialize_with = "names")]
        #[schemars(with = "Option<schema::Names>")]
        web_hosts: Vec<String>,
        /// How far a model with tools may go.
        limits: agent::LoopLimits,
        /// The tasks that a model with tools may create.
        subtasks: agent::SubtaskConfig,
        /// A coding agent.
        #[schemars(extend("examples" = ["claude", "codex", "gemini", "opencode", "aider"]))]
        preset: Option<String>,
        /// How the coding agent is run.
        cli: preset::CliConfig,
    }
    worker {
        /// Who this worker is: an id or a role's alias, or several.
        #[serde(deserialize_with = "names")]
        #[schemars(with = "Option<schema::Names>")]
        agent: Vec<String>,
        /// Work as every role in agents/.
        team: bool,
        /// The task types to take. * is any. By default the role's, or those in agents.json.
        #[serde(deserialize_with = "names")]
        #[schemars(with = "Option<schema::Names>")]
        can: Vec<String>,
        /// Take only this group's tasks.
        group: Option<String>,
        /// Tasks at once. By default 1 for each agent, or 4 with `team`.
        #[schemars(range(min = 1))]
        slots: Option<usize>,
        /// How long it may stay silent before others take its tasks over. By default 5m.
        #[serde(deserialize_with = "span")]
        #[schemars(with = "Option<schema::Span>")]
        lease: Option<Duration>,
        /// How often it asks the remote. By default 3s.
        #[serde(deserialize_with = "span")]
        #[schemars(with = "Option<schema::Span>")]
        poll: Option<Duration>,
        /// How long running tasks get after the first signal. By default 1m.
        #[serde(deserialize_with = "span")]
        #[schemars(with = "Option<schema::Span>")]
        grace: Option<Duration>,
        /// A .env file, relative to this one.
        env_file: Option<PathBuf>,
        /// An executor for each task type. It inherits nothing from the top of the file.
        types: BTreeMap<String, ExecutorConfig>,
        /// The models that roles may ask for and `fallback` may name.
        models: BTreeMap<String, models::GrantedModel>,
        /// The model for each `discipline` of a task.
        disciplines: models::Disciplines,
        /// Where a model's commands run.
        computer: computer::ComputerConfig,
        /// The MCP servers that agents may use.
        mcp: mcp::McpConfig,
        /// The repositories that tasks may work on. `this` is the one that holds the queue.
        repos: BTreeMap<String, code::RepoConfig>,
        /// The commands that a task's `check` may name.
        checks: BTreeMap<String, code::CheckConfig>,
        /// Where notifications go, each under a name of your choice.
        notify: BTreeMap<String, notify::TargetConfig>,
    }
}

/// Keys that people expect here, and where their settings go.
const ELSEWHERE: [(&str, &str); 4] = [
    (
        "allow_hosts",
        "it goes under [computer], or in the table of a check or a `setup`",
    ),
    (
        "api_key",
        "keep the key in a variable, and name that with `key_env`",
    ),
    (
        "temperature",
        "set it in `extra_body`, or in the agent's role",
    ),
    (
        "requests_per_minute",
        "a model's rate is the whole fleet's, so it goes under `limits` in gitcrew.json",
    ),
];

/// What a bare `--tools` grants.
pub(crate) const DEFAULT_TOOLS: &str = "default";

impl WorkerConfig {
    /// Whether it has a check or a set-up, which run in the computer.
    pub(crate) fn runs_commands(&self) -> bool {
        !self.checks.is_empty() || self.repos.values().any(|repo| repo.setup.is_some())
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        let text = document::decode(bytes)?;
        toml::from_str(&text).map_err(|error| {
            ParseError::at(
                &text,
                error.span().map_or(0, |span| span.start),
                plain(error.message()),
            )
        })
    }
}

/// Rewords a serde error for users: no Rust type names, and a suggestion instead of a list of every key.
fn plain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field")
        && let Some((key, advice)) = ELSEWHERE
            .iter()
            .find(|(key, _)| quoted.clone().next() == Some(key))
    {
        return format!("unknown field `{key}`: {advice}");
    }
    if message.starts_with("unknown field")
        && let Some(key) = quoted.next()
        && let Some(near) = text::closest(key, quoted)
    {
        return format!("unknown field `{key}`: did you mean `{near}`?");
    }
    // A URL may hold a secret, even under the wrong key, so the message must not repeat it.
    let words = message.split(' ');
    let words = words.map(|word| {
        if word.contains("://") {
            "(a URL),"
        } else {
            word
        }
    });
    text::without_type_names(&Vec::from_iter(words).join(" "))
}

/// The variables in a `.env` file.
pub(crate) fn parse_env_file(bytes: &[u8]) -> Result<BTreeMap<String, String>, ParseError> {
    let text = document::decode(bytes)?;
    // The parser's own message quotes the line, which may hold a key.
    let flaw = |error| {
        let line = if let dotenvy::Error::LineParse(line, _) = &error {
            text.find(line.trim())
        } else {
            None
        };
        ParseError::at(
            &text,
            line.unwrap_or(0),
            "expected NAME=value, with quotes around a value that has spaces",
        )
    };
    dotenvy::from_read_iter(text.as_bytes())
        .map(|entry| entry.map_err(flaw))
        .collect()
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, a number or a list of names")]
enum Loose {
    Text(String),
    Number(f64),
    List(Vec<String>),
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match Loose::deserialize(deserializer)? {
        Loose::Text(name) => vec![name],
        Loose::Number(name) => vec![name.to_string()],
        Loose::List(names) => names,
    })
}

/// Names, or `true` for the usual ones.
fn tools<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Bool(all) => all.then(|| DEFAULT_TOOLS.to_owned()).into_iter().collect(),
        listed => tool_names(&names(listed).map_err(serde::de::Error::custom)?),
    })
}

/// Splits comma-separated lists into lower-case tool names, and drops `none`.
pub(crate) fn tool_names(lists: &[String]) -> Vec<String> {
    let mut names = crate::format::registry::capabilities(lists);
    names.retain(|name| name != "none");
    names
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    text::parse_span(&names(deserializer)?.join(","))
        .map(Some)
        .map_err(serde::de::Error::custom)
}
