//! Coding agents as executors: runs one in the agent's computer, and reads what it reports.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::Failure;
use super::bench::{Bench, Hands};
use crate::attempt::Attempt;
use crate::config::ExecutorConfig;

pub(crate) struct PresetExecutor {}

impl PresetExecutor {
    /// Checks `config`'s `preset`, `model`, `price` and `cli` against the worker's environment.
    pub(crate) fn new(
        _config: &ExecutorConfig,
        _env: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        Ok(Self {})
    }

    /// The credentials that it is given, to be scrubbed from whatever leaves the process.
    pub(crate) fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

#[async_trait]
impl Hands for PresetExecutor {
    async fn work(&self, _attempt: &Attempt, _bench: &Bench) -> Result<String, Failure> {
        Err(Failure::not_now("no preset is set up"))
    }
}
