//! `[repos]` and `[checks]` in `worker.toml`: the repositories that tasks may work on, and the
//! commands that check the work.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};

use crate::format::code;
use crate::http::hosts::Hosts;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepoConfig {
    /// A URL or a full path. `this` needs none.
    #[serde(default, deserialize_with = "address")]
    #[schemars(pattern(r"^(/|[^/]*:)"))]
    pub(crate) url: Option<String>,
    /// The branches that tasks may be merged into. One may end in *.
    #[serde(default, deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) merge: Vec<String>,
    /// A shell command that installs the repository's dependencies into a checkout. It reaches the usual
    /// package registries.
    pub(crate) setup: Option<CheckConfig>,
    /// The Git LFS server, if that isn't the repository's own host.
    pub(crate) lfs_url: Option<String>,
    /// A shell command to run once a task has completed.
    pub(crate) hook: Option<String>,
    /// Whether tasks may change CI configuration.
    #[serde(default)]
    pub(crate) allow_ci_changes: bool,
}

impl RepoConfig {
    pub(crate) fn grants_merge(&self, branch: &str) -> bool {
        code::is_granted(&self.merge, branch)
    }
}

/// Refuses a relative path, whose meaning would depend on the folder that the worker is started from.
fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = String::deserialize(deserializer)?;
    let first = url.split('/').next().unwrap_or_default();
    if url.starts_with('/') || first.contains(':') {
        Ok(Some(url))
    } else {
        Err(de::Error::custom("expected a URL or a full path"))
    }
}

/// A shell command, or a table that has one as its `command`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(!remote, transform = super::schema::or_text)]
pub(crate) struct CheckConfig {
    /// A shell command that must exit with 0.
    #[schemars(pattern(r"\S"))]
    pub(crate) command: String,
    /// By default whatever is left of the task's time for a check, and a third of the task's time for a set-up.
    #[serde(default, deserialize_with = "super::span")]
    #[schemars(with = "Option<super::schema::Span>")]
    pub(crate) timeout: Option<Duration>,
    /// Gives it the network even where the computer has none.
    #[serde(default)]
    pub(crate) network: bool,
    /// Hosts that it reaches besides the computer's `allow_hosts`.
    #[serde(default, deserialize_with = "hosts")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) allow_hosts: Hosts,
    /// Variables for it alone, such as a private index's address and password.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
}

fn hosts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Hosts, D::Error> {
    Hosts::allowed(&super::names(deserializer)?).map_err(de::Error::custom)
}

impl<'de> Deserialize<'de> for CheckConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = deserializer.deserialize_any(CommandOrTable)?;
        if check.command.trim().is_empty() {
            return Err(de::Error::custom(
                "the command is empty, and an empty check would pass everything",
            ));
        }
        super::computer::check_variables(&check.env).map_err(de::Error::custom)?;
        Ok(check)
    }
}

/// A visitor, because an untagged enum's error wouldn't say which key of the table is wrong.
struct CommandOrTable;

impl<'de> de::Visitor<'de> for CommandOrTable {
    type Value = CheckConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "a shell command, or a table with `command`, `timeout`, `env`, `allow_hosts` and `network`",
        )
    }

    fn visit_str<E: de::Error>(self, command: &str) -> Result<CheckConfig, E> {
        Ok(CheckConfig {
            command: command.to_owned(),
            ..CheckConfig::default()
        })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<CheckConfig, A::Error> {
        CheckConfig::deserialize(MapAccessDeserializer::new(table))
    }
}
