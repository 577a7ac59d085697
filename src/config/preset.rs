//! `preset` and `[cli]` in `worker.toml`: a coding agent, and how it is run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CliConfig {
    /// A name on the PATH, or a full path.
    pub(crate) program: Option<String>,
    /// Added after the preset's own.
    pub(crate) args: Vec<String>,
    /// Variables to set.
    pub(crate) env: BTreeMap<String, String>,
    /// Names of the worker's variables that it also gets.
    #[serde(deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) pass: Vec<String>,
    /// Files and folders that it also sees, read-only.
    pub(crate) mounts: Vec<PathBuf>,
    /// A file in the program's own format, used as its user's settings.
    pub(crate) settings: Option<PathBuf>,
    /// For claude, adds --bare.
    pub(crate) bare: bool,
    /// Lets real keys and logins into the sandbox, where the gateway can't stand in for them. Whoever can
    /// write a task can then read them.
    pub(crate) lend_secrets: bool,
    /// Lets the model use its provider's own web, code and MCP tools, through which data can leave.
    pub(crate) provider_tools: bool,
}
