//! `[notify.NAME]` in `worker.toml`: where notifications go.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::model::{registry, text};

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

/// What a notice is about, in the order in which a message lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Budget,
    Run,
    Waiting,
    Failed,
    /// An agent's own words.
    Message,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Budget,
        Self::Run,
        Self::Waiting,
        Self::Failed,
        Self::Message,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Budget => "budget",
            Self::Run => "run",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Message => "message",
        }
    }

    fn parse(word: &str) -> Result<Self, String> {
        let words = Self::ALL.map(Self::as_str);
        let kind = Self::ALL.into_iter().find(|kind| kind.as_str() == word);
        kind.ok_or_else(|| {
            let hint = match text::closest(word, words.into_iter()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("expected any of {}", words.join(", ")),
            };
            format!("unknown kind `{word}` in `on`: {hint}")
        })
    }
}

fn kinds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Kind>>, D::Error> {
    let words = registry::capabilities(&super::names(deserializer)?);
    let kinds: Result<_, _> = words.iter().map(|word| Kind::parse(word)).collect();
    kinds.map(Some).map_err(serde::de::Error::custom)
}
