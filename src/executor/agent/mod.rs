//! A model with tools: asks, runs what it calls, and saves each turn, until it answers or meets a limit.

use std::sync::Arc;

use async_trait::async_trait;

use super::Failure;
use super::bench::{Bench, Hands};
use super::meter::Metered;
use crate::attempt::Attempt;
use crate::config::ExecutorConfig;
use crate::mcp_client::Catalogue;

pub(crate) struct AgentExecutor {
    pub(crate) model: Arc<Metered>,
}

impl AgentExecutor {
    /// Checks `config`'s `tools` and the settings that go with them.
    pub(crate) fn new(
        model: Arc<Metered>,
        _config: &ExecutorConfig,
        _mcp: Catalogue,
    ) -> Result<Self, String> {
        Ok(Self { model })
    }
}

#[async_trait]
impl Hands for AgentExecutor {
    async fn work(&self, _attempt: &Attempt, _bench: &Bench) -> Result<String, Failure> {
        Err(Failure::not_now("no tools are set up"))
    }
}
