//! The operator's grant: what a worker may run, and how. It never comes from the queue.

pub(crate) mod agent;
pub(crate) mod code;
pub(crate) mod computer;
pub(crate) mod mcp;
pub(crate) mod preset;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::model::document::{self, Flaw};
use crate::model::text;

/// `worker.toml`. Each key is the flag of the same name, and the flag wins.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkerConfig {
    pub(crate) agent: Option<String>,
    #[serde(default, deserialize_with = "names")]
    pub(crate) can: Vec<String>,
    pub(crate) group: Option<String>,
    pub(crate) slots: Option<usize>,
    #[serde(default, deserialize_with = "span")]
    pub(crate) lease: Option<Duration>,
    #[serde(default, deserialize_with = "span")]
    pub(crate) poll: Option<Duration>,
    #[serde(default, deserialize_with = "span")]
    pub(crate) grace: Option<Duration>,
    pub(crate) exec: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) key_env: Option<String>,
    #[serde(default)]
    pub(crate) china: bool,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) env_file: Option<PathBuf>,
}

/// What does the work.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ExecutorConfig {
    pub(crate) model: Option<String>,
    pub(crate) price: Option<crate::model::usage::Price>,
    pub(crate) preset: Option<String>,
    pub(crate) cli: preset::CliConfig,
    pub(crate) tools: Vec<String>,
    pub(crate) web_hosts: Vec<String>,
    pub(crate) limits: agent::LoopLimits,
    pub(crate) subtasks: agent::SubtaskConfig,
}

impl WorkerConfig {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let text = document::decode(bytes)?;
        toml::from_str(&text).map_err(|error| {
            Flaw::at(
                &text,
                error.span().map_or(0, |span| span.start),
                error.message(),
            )
        })
    }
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

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    text::parse_span(&names(deserializer)?.join(","))
        .map(Some)
        .map_err(serde::de::Error::custom)
}
