//! The client for model servers: sends a request in any API, and decides whether to send it again.

mod api;
mod chat;
mod closed_schema;
mod exchange;
mod extra;
mod fault;
mod history;
mod messages;
mod ollama;
pub(super) mod overheard;
mod pace;
mod phrases;
mod reply;
mod responses;
mod retry;
#[cfg(test)]
mod tests;
mod wire;
mod wording;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::media;
use super::provider::{Api, Endpoint, OLLAMA_PORT};
use super::{
    Conversation, Listing, Message, ModelChoice, ModelError, Patience, Request, Role, Said,
    SetupError, Shape, THOUGHT_TAGS, Watcher,
};
use crate::format::ids;
use crate::format::sync::lock;
use crate::http;
use api::Ask;
use extra::Extra;
use fault::{ClientError, Kind};
use history::{Author, HistoryEntry};
use pace::{Pace, Ticket};
use reply::{Draft, Reply};
use retry::Tries;
use wording::Wording;

/// Reasoning models think for minutes before their first token.
const IDLE: Duration = Duration::from_secs(600);
const TOTAL: Duration = Duration::from_secs(3600);
/// How often the server may pause one turn.
const MAX_PAUSES: u32 = 8;
/// OpenAI caches no prompt under 1,024 tokens.
const LEAST_CACHED_BYTES: usize = 1024;

type Report<'a> = &'a dyn Watcher;

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
    max_tokens: Option<u32>,
    extra: Extra,
    pub(super) id: String,
    pace: Arc<Pace>,
    /// The server has shown that it takes this model's conversations, or its prompts, only over Responses.
    tools_moved: AtomicBool,
    prompts_moved: AtomicBool,
    /// The server has rejected the fields that steer its prompt cache.
    lacks_cache_options: AtomicBool,
    is_ollama: AtomicBool,
    /// The temperatures that the server has rejected. Reasoning models accept only their default.
    refused: Mutex<Vec<f64>>,
    /// The first wait between tries; it doubles.
    pub(super) backoff: Duration,
    /// The idle timeout, which any byte resets.
    idle: Duration,
    /// The timeout for a whole request, even while bytes keep arriving.
    total: Duration,
}

/// One turn that a caller asked for, which may take several requests.
struct Job<'a> {
    conversation: &'a Conversation,
    /// The form of a one-prompt call's answer; none for a turn of a conversation.
    shape: Option<&'a Shape>,
    spent: Report<'a>,
}

impl Client {
    pub(super) fn new(endpoint: Endpoint, choice: &ModelChoice) -> Result<Client, SetupError> {
        let deadline = |given: Option<Duration>, usual, name| match given {
            Some(Duration::ZERO) => Err(SetupError(format!("{name} must be longer than zero"))),
            given => Ok(given.unwrap_or(usual)),
        };
        let reached_by = (
            endpoint.base.as_str(),
            &endpoint.model,
            &endpoint.key,
            &endpoint.header_secrets,
        );
        let id = ids::digest(&format!("{reached_by:?}"), 16);
        let is_ollama =
            endpoint.provider == Some("ollama") || endpoint.base.port() == Some(OLLAMA_PORT);
        Ok(Client {
            pace: Pace::shared(&id),
            id,
            is_ollama: is_ollama.into(),
            http: http::client(&endpoint.base).map_err(SetupError)?,
            endpoint,
            max_tokens: choice.max_tokens,
            extra: Extra::new(&choice.extra_body)?,
            tools_moved: false.into(),
            prompts_moved: false.into(),
            lacks_cache_options: false.into(),
            refused: Mutex::default(),
            backoff: Duration::from_millis(500),
            idle: deadline(choice.idle_timeout, IDLE, "idle_timeout")?,
            total: deadline(choice.call_timeout, TOTAL, "call_timeout")?,
        })
    }

    pub(super) fn is_local(&self) -> bool {
        let host = self.endpoint.base.host_str().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        address.map_or(host == "localhost", |it| {
            it.is_loopback() || it.is_unspecified()
        })
    }

    pub(super) fn listing(&self) -> Option<Listing> {
        let Endpoint {
            base,
            model,
            listed_as,
            ..
        } = &self.endpoint;
        let by_address = (base.scheme() == "https" && !self.is_local()).then_some(base.as_str());
        Listing::find(listed_as.or(by_address).filter(|it| !it.is_empty())?, model)
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        self.endpoint
            .key
            .iter()
            .chain(&self.endpoint.header_secrets)
            .cloned()
            .chain(http::credentials(&self.endpoint.base))
            .collect()
    }

    pub(super) async fn complete(
        &self,
        request: &Request,
        spent: Report<'_>,
    ) -> Result<String, ModelError> {
        let (mut system, mut messages) = (Vec::new(), Vec::new());
        for turn in &request.turns {
            let text = turn.text.clone();
            match turn.role {
                Role::System => system.push(text),
                Role::User => messages.push(Message::User(text)),
                Role::Assistant => messages.push(Message::Assistant(Said {
                    text,
                    ..Said::default()
                })),
            }
        }
        let conversation = Conversation {
            system: system.join("\n\n"),
            messages,
            media: request.media.clone(),
            tools: Vec::new(),
            may_call: true,
            patience: request.patience,
            temperature: request.temperature,
        };
        let job = Job {
            conversation: &conversation,
            shape: Some(&request.shape),
            spent,
        };
        Ok(self.ask(self.endpoint.api, &job).await?.text)
    }

    pub(super) async fn converse(
        &self,
        conversation: &Conversation,
        spent: Report<'_>,
    ) -> Result<Said, ModelError> {
        let job = Job {
            conversation,
            shape: None,
            spent,
        };
        self.ask(self.endpoint.tools_api, &job).await
    }

    /// Asks over the `usual` API, or over Responses if the model turns out to need that.
    async fn ask(&self, usual: Api, job: &Job<'_>) -> Result<Said, ModelError> {
        let has_moved = job.shape.map_or(&self.tools_moved, |_| &self.prompts_moved);
        let api = match has_moved.load(Ordering::Relaxed) {
            true => Api::Responses,
            false => usual,
        };
        let outcome = match self.turn(api, job).await {
            Err(fault) if fault.kind == Kind::WrongApi && !self.endpoint.api_is_chosen => {
                match self.turn(Api::Responses, job).await {
                    // A gateway may relay the error without serving the Responses API itself.
                    Err(second) if second.kind == Kind::NotFound => Err(fault),
                    outcome => {
                        has_moved.store(outcome.is_ok(), Ordering::Relaxed);
                        outcome
                    }
                }
            }
            outcome => outcome,
        };
        let mut fault = match outcome {
            Ok(said) => return Ok(said),
            Err(fault) => fault,
        };
        fault.scrub(&self.secrets());
        // A model that takes pictures may still take no PDF.
        let unseen = job.conversation.all_media().max_by_key(|it| it.is_pdf());
        if let Some(media) = unseen.filter(|_| fault.kind == Kind::Blind) {
            fault.detail = format!("{} ({})", media.refusal(&self.endpoint.model), fault.detail);
        }
        if matches!(fault.kind, Kind::Moderated | Kind::Overflow | Kind::Blind) {
            job.spent.refused();
        }
        let is_unknown =
            fault.kind == Kind::NotFound && job.conversation.patience != Patience::None;
        let mut error = fault.blame(&self.endpoint);
        if let ModelError::Worker { reason, .. } = &mut error
            && is_unknown
            && let Some(names) = self.other_models().await
        {
            *reason += &format!(". It lists {names}");
        }
        Err(error)
    }

    /// The only retry loop: sends requests until a whole turn arrives, or a retry would be pointless.
    async fn turn(&self, api: Api, job: &Job<'_>) -> Result<Said, ClientError> {
        let (author, talk) = (Author::new(api, &self.endpoint), job.conversation);
        let mut wording = Wording::new(api, self.endpoint.dialect, job.shape, self.max_tokens);
        let mut tries = Tries::new(talk.patience, self.backoff, self.idle);
        let (mut paused, mut pauses) = (Draft::default(), 0);
        let (has_media, model) = (
            talk.all_media().next().is_some(),
            self.endpoint.model.to_lowercase(),
        );
        if has_media && media::KNOWN_BLIND.iter().any(|it| model.contains(it)) {
            return Err(ClientError::new(Kind::Blind, "it takes only text"));
        }
        loop {
            wording.dialect.cache_options &= !self.lacks_cache_options.load(Ordering::Relaxed);
            let body = self.body(&author, talk, &wording, &paused);
            let text = body.to_string();
            let (bytes, was_checked) = (text.len(), self.is_ollama.load(Ordering::Relaxed));
            if was_checked {
                self.check_fit(talk, bytes).await?;
            }
            let mut ticket = Ticket::default();
            job.spent
                .wait(Box::pin(async { ticket = self.pace.wait().await }))
                .await;
            let began = Instant::now();
            let mut reply = Reply::new(api.reader(&body), job.spent);
            let (outcome, is_shared) = self.send(api, text, ticket, &mut reply).await;
            let (usage, is_ollama) = (reply.usage(), was_checked || reply.is_from_ollama());
            let (outcome, worked) = reply.close(outcome);
            if is_ollama && outcome.is_ok() {
                // At an address of its own, Ollama is recognised only by its first reply.
                if !was_checked {
                    self.is_ollama.store(true, Ordering::Relaxed);
                    self.check_fit(talk, bytes).await?;
                }
                self.check_reply(usage).await?;
            }
            let mut fault = match outcome.map(|draft| paused.clone().followed_by(draft)) {
                Ok(draft) if draft.is_paused && pauses < MAX_PAUSES => {
                    (paused, pauses) = (draft, pauses + 1);
                    continue;
                }
                Ok(mut draft) => {
                    if !job.is_about_think_tags() {
                        draft.cut_off_thoughts();
                    }
                    match job.objection(&draft) {
                        None => return Ok(author.sign(draft, talk, !wording.verbatim)),
                        Some(fault) => fault,
                    }
                }
                Err(fault) => fault,
            };
            fault.scrub(&self.secrets());
            if has_media && phrases::is_about_media(fault.kind, &fault.detail) {
                fault.kind = Kind::Blind;
            }
            if !worked && self.gives_up_temperature(&body, &fault) {
                continue;
            }
            if !worked && wording.dialect.cache_options && fault.detail.contains("prompt_cache") {
                self.lacks_cache_options.store(true, Ordering::Relaxed);
                continue;
            }
            if (!worked || fault.kind == Kind::Blank) && wording.concede(&fault) {
                tracing::debug!(cause = fault.detail, "asking again in simpler terms");
                continue;
            }
            if fault.kind == Kind::BadRequest && self.extra.is_named_in(&fault.detail) {
                fault.kind = Kind::Setting;
            }
            let detail = fault.detail.clone();
            let wait = tries.after(fault, worked, began.elapsed(), is_shared)?;
            tracing::warn!("{detail}; asking the model again in {wait:.1?}");
            sleep(wait).await;
        }
    }

    /// Whether the server rejected the role's temperature in `body`. If so, that value is never sent again.
    fn gives_up_temperature(&self, body: &Value, fault: &ClientError) -> bool {
        let is_about_it = fault.kind == Kind::BadRequest
            && fault.detail.to_lowercase().contains("temperature")
            && !self.extra.is_named_in("temperature");
        let Some(sent) = body["temperature"].as_f64().filter(|_| is_about_it) else {
            return false;
        };
        let mut refused = self.refused();
        if !refused.contains(&sent) {
            refused.push(sent);
            let (model, why) = (&self.endpoint.model, &fault.detail);
            tracing::warn!("{model} takes no temperature of {sent}, so it uses its own: {why}");
        }
        true
    }

    fn refused(&self) -> MutexGuard<'_, Vec<f64>> {
        lock(&self.refused)
    }

    fn body(
        &self,
        author: &Author,
        talk: &Conversation,
        wording: &Wording,
        paused: &Draft,
    ) -> Value {
        let mut steps = history::steps(talk, wording.verbatim.then_some(author));
        if !paused.raw.is_empty() {
            steps.push(HistoryEntry::Verbatim(paused.raw.clone()));
        }
        let mut body = author.api.body(&Ask {
            model: &self.endpoint.model,
            system: &talk.system,
            steps: &steps,
            tools: &talk.tools,
            may_call: talk.may_call,
            wording,
        });
        if let Some(temperature) = talk.temperature.filter(|it| !self.refused().contains(it)) {
            body["temperature"] = temperature.into();
        }
        if wording.dialect.cache_options {
            steer_cache(&mut body, talk);
        }
        self.extra.apply(author.api, wording, &mut body);
        if !talk.may_call && body.get("tools").is_some() {
            body["tool_choice"] = match author.api {
                Api::Messages => json!({"type": "none"}),
                Api::Chat | Api::Responses => json!("none"),
            };
        }
        body
    }
}

/// OpenAI charges extra to write a prompt to its cache, which pays only for a conversation that goes on.
fn steer_cache(body: &mut Value, talk: &Conversation) {
    let Some(Message::User(task)) = talk.messages.first() else {
        return;
    };
    if !talk.tools.is_empty() {
        body["prompt_cache_key"] = ids::digest(&format!("{}{task}", talk.system), 32).into();
    } else if talk.system.len() + task.len() >= LEAST_CACHED_BYTES {
        body["prompt_cache_options"] = json!({"mode": "explicit"});
    }
}

impl Job<'_> {
    /// Whether the model was shown such a tag, and so may be quoting it.
    fn is_about_think_tags(&self) -> bool {
        let has_tag = |text: &String| {
            THOUGHT_TAGS
                .iter()
                .any(|tag| text.contains(&format!("{tag}>")))
        };
        let is_shown = |message: &Message| match message {
            Message::User(text) => has_tag(text),
            Message::Results(results) => results.iter().any(|it| has_tag(&it.content)),
            Message::Assistant(_) => false,
        };
        has_tag(&self.conversation.system) || self.conversation.messages.iter().any(is_shown)
    }

    /// The error for a turn that arrived complete but doesn't answer this job.
    fn objection(&self, draft: &Draft) -> Option<ClientError> {
        let is_results = |message: &Message| matches!(message, Message::Results(_));
        if draft.is_paused {
            let detail = format!("the server paused the turn more than {MAX_PAUSES} times");
            Some(ClientError::new(Kind::Unusable, detail))
        } else if draft.text.contains(media::UNSEEN)
            && self.conversation.all_media().next().is_some()
        {
            Some(ClientError::new(
                Kind::Blind,
                "the model says that it wasn't shown",
            ))
        } else if self.shape.is_some() && draft.wants_tools {
            Some(ClientError::new(
                Kind::Unusable,
                "the model called a tool, but has none",
            ))
        } else if draft.text.trim().is_empty()
            && draft.calls.is_empty()
            // A model that has worked with tools may just have nothing to add.
            && !self.conversation.messages.iter().any(is_results)
        {
            Some(ClientError::new(Kind::Blank, "the model's reply was empty"))
        } else {
            None
        }
    }
}
