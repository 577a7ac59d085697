//! `[limits]` and `[subtasks]` in `worker.toml`: how far a model with tools may go.

use serde::Deserialize;

/// A smaller context has no room for the tools' descriptions and one result.
const MIN_CONTEXT_TOKENS: u64 = 2_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoopLimits {
    /// Replies of the model for one task, over all its attempts.
    pub(crate) turns: u32,
    /// Tokens in and out for one task, over all its attempts.
    pub(crate) tokens: u64,
    /// Tokens in one request.
    pub(crate) context: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SubtaskConfig {
    /// The types that an agent may create. With none, it has no task tools.
    #[serde(deserialize_with = "super::names")]
    pub(crate) types: Vec<String>,
    /// How many subtasks one task may create.
    pub(crate) max: u32,
    /// How many levels of subtasks there may be below a task that has no parent.
    pub(crate) depth: u32,
}

impl Default for LoopLimits {
    fn default() -> Self {
        Self {
            turns: 50,
            tokens: 2_000_000,
            context: 100_000,
        }
    }
}

impl Default for SubtaskConfig {
    fn default() -> Self {
        Self {
            types: Vec::new(),
            max: 10,
            depth: 2,
        }
    }
}

impl LoopLimits {
    pub(crate) fn check(&self) -> Result<(), String> {
        let floors = [
            ("turns", u64::from(self.turns), 1),
            ("tokens", self.tokens, 1),
            ("context", self.context, MIN_CONTEXT_TOKENS),
        ];
        match floors.into_iter().find(|(_, value, least)| value < least) {
            Some((key, value, least)) => Err(format!(
                "`{key}` under [limits] is {value}, and must be at least {least}"
            )),
            None => Ok(()),
        }
    }
}
