//! The operator's grant: what a worker may run, and how. It never comes from the queue.

pub(crate) mod agent;
pub(crate) mod code;
pub(crate) mod computer;
mod executor;
pub(crate) mod mcp;
pub(crate) mod models;
pub(crate) mod notify;
pub(crate) mod preset;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::model::document::{self, Flaw};
use crate::model::text;
use crate::model::usage::Price;

/// Declares an executor's keys once, for the top of the file and for each `[types.NAME]`. Serde's
/// `flatten` would lose the place of a mistake, and let unknown keys pass.
macro_rules! settings {
    (
        executor { $($(#[$meta:meta])* $key:ident: $type:ty,)* }
        worker { $($(#[$own_meta:meta])* $own:ident: $own_type:ty,)* }
    ) => {
        /// What does the work.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct ExecutorConfig {
            $($(#[$meta])* pub(crate) $key: $type,)*
        }

        /// `worker.toml`. A key that has a flag of the same name gives way to the flag.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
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
        exec: Option<String>,
        /// Whether the command spends money, so that budgets apply to it.
        paid: bool,
        model: Option<String>,
        base_url: Option<String>,
        key_env: Option<String>,
        china: bool,
        max_tokens: Option<u32>,
        api: Option<String>,
        extra_body: serde_json::Map<String, serde_json::Value>,
        #[serde(deserialize_with = "span")]
        idle_timeout: Option<Duration>,
        #[serde(deserialize_with = "span")]
        call_timeout: Option<Duration>,
        price: Option<Price>,
        #[serde(deserialize_with = "tools")]
        tools: Vec<String>,
        #[serde(deserialize_with = "names")]
        web_hosts: Vec<String>,
        limits: agent::LoopLimits,
        subtasks: agent::SubtaskConfig,
        preset: Option<String>,
        cli: preset::CliConfig,
    }
    worker {
        #[serde(deserialize_with = "names")]
        agent: Vec<String>,
        /// Whether it works as every role.
        team: bool,
        #[serde(deserialize_with = "names")]
        can: Vec<String>,
        group: Option<String>,
        slots: Option<usize>,
        #[serde(deserialize_with = "span")]
        lease: Option<Duration>,
        #[serde(deserialize_with = "span")]
        poll: Option<Duration>,
        #[serde(deserialize_with = "span")]
        grace: Option<Duration>,
        env_file: Option<PathBuf>,
        types: BTreeMap<String, ExecutorConfig>,
        models: BTreeMap<String, models::GrantedModel>,
        disciplines: models::Disciplines,
        computer: computer::ComputerConfig,
        mcp: mcp::McpConfig,
        repos: BTreeMap<String, code::RepoConfig>,
        checks: BTreeMap<String, code::CheckConfig>,
        notify: BTreeMap<String, notify::TargetConfig>,
    }
}

/// What a bare `--tools` grants.
pub(crate) const DEFAULT_TOOLS: &str = "default";

impl WorkerConfig {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let text = document::decode(bytes)?;
        toml::from_str(&text).map_err(|error| {
            Flaw::at(
                &text,
                error.span().map_or(0, |span| span.start),
                plain(error.message()),
            )
        })
    }
}

/// One of serde's messages, for someone who doesn't know the Rust types or want every key listed.
fn plain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field")
        && let Some(key) = quoted.next()
        && let Some(near) = text::closest(key, quoted)
    {
        return format!("unknown field `{key}`: did you mean `{near}`?");
    }
    // A URL in the wrong place is still a secret.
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
pub(crate) fn parse_env_file(bytes: &[u8]) -> Result<BTreeMap<String, String>, Flaw> {
    let text = document::decode(bytes)?;
    // The parser's own message quotes the line, which may hold a key.
    let flaw = |error| {
        let line = if let dotenvy::Error::LineParse(line, _) = &error {
            text.find(line.trim())
        } else {
            None
        };
        Flaw::at(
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

/// Each name of lists with commas, in lower case. `none` stands for nothing.
pub(crate) fn tool_names(lists: &[String]) -> Vec<String> {
    let mut names = crate::model::registry::capabilities(lists);
    names.retain(|name| name != "none");
    names
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    text::parse_span(&names(deserializer)?.join(","))
        .map(Some)
        .map_err(serde::de::Error::custom)
}
