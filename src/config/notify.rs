//! `[notify.NAME]` in `worker.toml`: where notifications go.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::format::registry;
pub(crate) use crate::rules::report::notices::Kind;

/// A target has a `url` or a `url_env`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with a name of your choice, as in [notify.team]"
)]
pub(crate) struct TargetConfig {
    /// The webhook's address. A target has this or `url_env`.
    pub(crate) url: Option<String>,
    /// The name of the variable that holds the address.
    pub(crate) url_env: Option<String>,
    /// By default the address's host tells.
    #[schemars(extend("examples" = ["slack", "feishu", "wecom", "json"]))]
    pub(crate) service: Option<String>,
    /// The name of the variable that holds the key with which messages are signed.
    pub(crate) secret_env: Option<String>,
    /// Any of waiting, failed, run, budget and message. By default all.
    #[serde(deserialize_with = "kinds")]
    #[schemars(with = "Option<super::schema::Names>")]
    pub(crate) on: Option<Vec<Kind>>,
    /// The address of `gitcrew serve`, for links.
    pub(crate) board: Option<String>,
}

fn kinds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Kind>>, D::Error> {
    let words = registry::capabilities(&super::names(deserializer)?);
    let kinds: Result<_, _> = words.iter().map(|word| Kind::parse(word)).collect();
    kinds.map(Some).map_err(serde::de::Error::custom)
}
