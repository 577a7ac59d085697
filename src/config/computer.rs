//! `[computer]` in `worker.toml`: where a model's commands run.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ComputerConfig {}
