//! `[limits]` and `[subtasks]` in `worker.toml`: the limits on a model with tools.

use schemars::JsonSchema;
use serde::Deserialize;

/// A smaller context has no room for the tools' descriptions and one result.
const MIN_CONTEXT_TOKENS: u64 = 2_000;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoopLimits {
    /// Replies for one task, over all its attempts. By default 50.
    #[schemars(range(min = 1))]
    pub(crate) turns: u32,
    /// Tokens for one task, over all its attempts. By default 2000000.
    #[schemars(range(min = 1))]
    pub(crate) tokens: u64,
    /// Tokens in one request. By default 100000.
    #[schemars(range(min = 2000))]
    pub(crate) context: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SubtaskConfig {
    /// The types that it may create. * is any. By default none.
    #[serde(deserialize_with = "super::names")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) types: Vec<String>,
    /// How many one task may create. By default 10.
    pub(crate) max: u32,
    /// How many levels of them there may be. By default 2.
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
