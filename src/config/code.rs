//! `[repos]` and `[checks]` in `worker.toml`: the code that tasks may work on, and what judges it.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepoConfig {
    /// The branches that tasks may be merged into.
    #[serde(default, deserialize_with = "super::names")]
    pub(crate) merge: Vec<String>,
    /// A shell command to run once a task has completed.
    pub(crate) hook: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct CheckConfig(String);
