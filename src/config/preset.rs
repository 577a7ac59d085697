//! `preset` and `[cli]` in `worker.toml`: a coding agent, and how it is run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CliConfig {
    /// A name on the worker's `PATH`, or a path.
    pub(crate) program: Option<String>,
    /// Added after the preset's own.
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// Names of the worker's variables that it also gets.
    #[serde(deserialize_with = "super::names")]
    pub(crate) pass: Vec<String>,
    /// Files and folders that it also sees, read-only.
    pub(crate) mounts: Vec<PathBuf>,
    /// A file in the program's own format, of which each run gets a copy as its user's settings.
    pub(crate) settings: Option<PathBuf>,
    /// Claude Code's `--bare`.
    pub(crate) bare: bool,
}
