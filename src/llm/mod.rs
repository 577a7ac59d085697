//! Language models behind two calls: a server in any of three APIs, or a small model in this process.

mod client;
mod conversation;
#[cfg(feature = "embedded")]
mod embedded;
mod listing;
mod media;
mod provider;
mod request;
#[cfg(test)]
pub(crate) mod scripted;

use std::collections::BTreeMap;

use crate::format::usage::Price;
pub(crate) use client::overheard::{Overheard, Wire};
pub(crate) use conversation::{Conversation, Message, Said, ToolCall, ToolResult, ToolSpec};
pub(crate) use listing::Listing;
pub(crate) use media::Media;
pub(crate) use request::{ModelError, Patience, Request, Role, Shape, Spent, Turn, Watcher};

/// The operator's environment, as `cli` read it.
type Env = BTreeMap<String, String>;

/// The most bytes of distant background in a prompt for a server: about 25,000 tokens of English.
pub(crate) const SERVER_ROOM_BYTES: usize = 96 * 1024;

/// The error for a reply that reached the model's limit, or filled what the prompt left of its context.
pub(crate) const CUT_OFF: &str =
    "the reply was cut off at the token limit: raise --max-tokens, or ask for less";

/// The tags in which models write their reasoning.
pub(crate) const THOUGHT_TAGS: [&str; 3] = ["think", "thinking", "thought"];

/// Why a model can't be used, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct SetupError(String);

/// What the operator asked for, before it is checked.
#[derive(Debug, Default, Clone)]
pub(crate) struct ModelChoice {
    /// `PROVIDER/NAME`, `embedded[/SOURCE]`, or any name that `base_url` serves.
    pub(crate) model: String,
    pub(crate) base_url: Option<String>,
    /// The name of the variable that holds the key.
    pub(crate) key_env: Option<String>,
    /// Use the provider's endpoint in mainland China.
    pub(crate) china: bool,
    /// The most tokens in one reply; without it the model's own limit applies.
    pub(crate) max_tokens: Option<u32>,
    /// `chat`, `responses` or `messages`; without it, the provider's usual one.
    pub(crate) api: Option<String>,
    /// Fields to set in every request's body.
    pub(crate) extra_body: serde_json::Map<String, serde_json::Value>,
    /// Headers for every request: with their values, and with the names of the variables that hold them.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) header_env: BTreeMap<String, String>,
    /// The idle timeout within a call. `call_timeout` limits the whole call.
    pub(crate) idle_timeout: Option<std::time::Duration>,
    pub(crate) call_timeout: Option<std::time::Duration>,
}

/// How far the download of one of the embedded model's files has come, in bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Download {
    pub(crate) file: String,
    pub(crate) done: u64,
    pub(crate) total: Option<u64>,
}

/// A model that is ready to be asked. It has no `Debug`, because it holds a key.
pub(crate) struct Model {
    name: String,
    backend: Backend,
    listing: Option<Listing>,
    waste: request::Waste,
}

enum Backend {
    Server(Box<client::Client>),
    #[cfg(feature = "embedded")]
    Embedded(Box<embedded::Embedded>),
}

impl Model {
    /// Checks the choice against the environment, without touching the network.
    pub(crate) fn new(choice: &ModelChoice, env: &Env) -> Result<Model, SetupError> {
        let name = choice.model.trim();
        if choice.max_tokens == Some(0) {
            return Err(SetupError("--max-tokens must be at least 1".into()));
        }
        let backend = match embedded_source(name) {
            Some(_) if choice.base_url.is_some() => {
                return Err(SetupError(
                    "the embedded model runs in this process: drop --base-url, or give --model \
                     the name that the server uses"
                        .into(),
                ));
            }
            Some(_)
                if choice.api.is_some()
                    || !choice.extra_body.is_empty()
                    || !choice.headers.is_empty()
                    || !choice.header_env.is_empty() =>
            {
                return Err(SetupError(
                    "the embedded model runs in this process: drop --api, extra_body and headers"
                        .into(),
                ));
            }
            #[cfg(feature = "embedded")]
            Some(source) => Backend::Embedded(Box::new(embedded::Embedded::new(
                source,
                choice.max_tokens,
                env,
            )?)),
            #[cfg(not(feature = "embedded"))]
            Some(_) => {
                return Err(SetupError(
                    "this build has no embedded model: build with `--features embedded`, or use \
                     --model PROVIDER/NAME"
                        .into(),
                ));
            }
            None => Backend::Server(Box::new(client::Client::new(
                provider::resolve(choice, env)?,
                choice,
            )?)),
        };
        Ok(Model {
            listing: match &backend {
                Backend::Server(client) => client.listing(),
                #[cfg(feature = "embedded")]
                Backend::Embedded(_) => None,
            },
            name: name.to_owned(),
            backend,
            waste: request::Waste::default(),
        })
    }

    /// Downloads the embedded model's files if they are absent. A server needs nothing.
    #[cfg_attr(not(feature = "embedded"), expect(unused_variables))]
    pub(crate) async fn prepare(
        &self,
        progress: &(dyn Fn(Download) + Send + Sync),
    ) -> Result<(), SetupError> {
        match &self.backend {
            Backend::Server(_) => Ok(()),
            #[cfg(feature = "embedded")]
            Backend::Embedded(model) => model.prepare(progress).await,
        }
    }

    /// The model's name as the operator gave it.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The same for every [`Model`] of this name on this server with this key.
    pub(crate) fn id(&self) -> String {
        match &self.backend {
            Backend::Server(client) => client.id.clone(),
            #[cfg(feature = "embedded")]
            Backend::Embedded(_) => self.name.clone(),
        }
    }

    /// The model's entry in the built-in table.
    pub(crate) fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    /// The size of the context, if it is listed.
    pub(crate) fn context_tokens(&self) -> Option<u64> {
        self.listing.as_ref()?.context_tokens
    }

    /// How many tokens a prompt may have and leave room for a reply, if the context's size is listed.
    pub(crate) fn prompt_tokens(&self) -> Option<u64> {
        Some(self.context_tokens()? / 4 * 3)
    }

    pub(crate) fn is_embedded(&self) -> bool {
        !matches!(self.backend, Backend::Server(_))
    }

    /// Whether the model runs on this machine, as far as its address shows.
    pub(crate) fn is_local(&self) -> bool {
        match &self.backend {
            Backend::Server(client) => client.is_local(),
            #[cfg(feature = "embedded")]
            Backend::Embedded(_) => true,
        }
    }

    /// Keys and URL credentials, to be scrubbed from whatever leaves the process.
    pub(crate) fn secrets(&self) -> Vec<String> {
        match &self.backend {
            Backend::Server(client) => client.secrets(),
            #[cfg(feature = "embedded")]
            Backend::Embedded(model) => model.secrets(),
        }
    }

    /// How many bytes a prompt should carry at most of the background that it can do without.
    pub(crate) fn room_bytes(&self) -> usize {
        match &self.backend {
            Backend::Server(_) => SERVER_ROOM_BYTES,
            #[cfg(feature = "embedded")]
            Backend::Embedded(model) => model.room_bytes(),
        }
    }

    /// Records that paid work on `task` was lost to an outage; returns how often that has happened.
    pub(crate) fn note_waste(&self, task: impl std::hash::Hash) -> u32 {
        self.waste.note(task)
    }

    /// Returns one turn of a conversation with tools, which is empty only once tools have run.
    pub(crate) async fn converse(
        &self,
        conversation: &Conversation,
        watcher: &dyn Watcher,
    ) -> Result<Said, ModelError> {
        match &self.backend {
            Backend::Server(client) => client.converse(conversation, watcher).await,
            #[cfg(feature = "embedded")]
            Backend::Embedded(_) => Err(ModelError::worker(
                "the embedded model can't call tools: drop --tools, or choose another --model",
            )),
        }
    }

    /// Returns a whole, non-empty reply without the model's reasoning. Dropping the future stops the work.
    pub(crate) async fn complete(
        &self,
        request: &Request,
        watcher: &dyn Watcher,
    ) -> Result<String, ModelError> {
        match &self.backend {
            Backend::Server(client) => client.complete(request, watcher).await,
            #[cfg(feature = "embedded")]
            Backend::Embedded(model) => match request.media.first() {
                Some(media) => Err(ModelError::Blind(media.refusal("the embedded model"))),
                None => model.complete(request, watcher).await,
            },
        }
    }
}

/// The built-in price of the model that `--model` would call `name`.
pub(crate) fn listed_price(name: &str) -> Option<Price> {
    match embedded_source(name.trim()) {
        Some(_) => Some(Price::default()),
        None => provider::listing(name.trim()).map(|it| it.price),
    }
}

/// The model's provider, if its name starts with one.
pub(crate) fn provider_of(name: &str) -> Option<&'static str> {
    let name = name.trim();
    embedded_source(name).map_or(provider::of(name), |_| Some("embedded"))
}

/// The `SOURCE` of `embedded/SOURCE`. Empty for plain `embedded`, and `None` for any other model.
fn embedded_source(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("embedded")?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix(['/', ':'])
    }
}

/// A variable's value, where blank counts as unset, as it does in a half-filled `.env`.
fn var<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    env.get(name)
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
}
