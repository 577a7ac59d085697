//! `preset` and `[cli]` in `worker.toml`: a coding agent, and how it is run.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CliConfig {}
