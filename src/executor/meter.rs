//! Wraps a model so that every call counts against the attempt's budget, even a call that is cut short.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::attempt::{Attempt, Failure};
use crate::format::sync::lock;
use crate::format::usage::{Billing, Price, Tokens, Usage};
use crate::llm::{
    self, Conversation, Listing, Model, Patience, Role, Said, Shape, Spent, Turn, Watcher,
};
pub(crate) use crate::rules::policy::budget::BYTES_PER_TOKEN;
use crate::rules::policy::budget::Tariff;

/// The tokens assumed for a reply that never arrived in full.
pub(crate) const UNSEEN_REPLY_TOKENS: u64 = 2_000;
const PROBE: &str = "Reply with the one word OK.";
const PROBE_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Metered {
    pub(crate) model: Model,
    /// The operator's price for the model, which overrides the queue's.
    pub(crate) price: Option<Price>,
}

/// One request in flight, with its retries. On drop, it reports an estimate for any usage that is missing.
pub(crate) struct Call<'a> {
    attempt: &'a Attempt,
    listing: Option<&'a Listing>,
    /// The operator's price, or else the queue's.
    price: Option<Price>,
    /// Set if `listing` is another model's, or a slower service's. The call is then estimated at this many times
    /// its cost there.
    pub(crate) margin: Option<u64>,
    prompt_bytes: usize,
    /// Calls that were billed, but came with a token count missing.
    unmetered: Mutex<Vec<Spent>>,
    reply_bytes: Option<usize>,
    /// Whether nothing is in flight: the call has ended, or waits for its turn.
    is_idle: AtomicBool,
}

impl Metered {
    /// Returns once the attempt holds money for a call with a prompt of this size.
    pub(crate) async fn afford(
        &self,
        attempt: &Attempt,
        prompt_bytes: usize,
    ) -> Result<(), Failure> {
        let tariff = self.tariff();
        let price = attempt.uses(&tariff).or(tariff.listed);
        attempt.afford_prompt(prompt_bytes, price).await
    }

    /// Asks for one turn. The caller makes sure first that the attempt can afford it.
    pub(crate) async fn converse(
        &self,
        attempt: &Attempt,
        conversation: &Conversation,
    ) -> Result<Said, llm::ModelError> {
        let tools = conversation.tools.iter();
        let prompt_bytes = conversation.system.len()
            + llm::Media::weight_bytes(conversation.all_media())
            + crate::format::document::raw(&conversation.messages)
                .get()
                .len()
            + tools
                .map(|tool| tool.description.len() + tool.parameters.to_string().len())
                .sum::<usize>();
        let call = self.call(attempt, prompt_bytes);
        let said = self.model.converse(conversation, &call).await;
        call.end(said.as_ref().ok().map(|said| {
            let calls = said.calls.iter().map(|call| call.arguments.len());
            said.text.len() + said.reasoning.len() + calls.sum::<usize>()
        }));
        said
    }

    /// Asks for one reply with no tools. The caller makes sure first that the attempt can afford it.
    pub(crate) async fn complete(
        &self,
        attempt: &Attempt,
        request: &llm::Request,
    ) -> Result<String, llm::ModelError> {
        let call = self.call(attempt, request.bytes());
        let reply = self.model.complete(request, &call).await;
        call.end(reply.as_ref().ok().map(String::len));
        reply
    }

    /// Whether the model answers a tiny request.
    pub(crate) async fn probe(&self, attempt: &Attempt) -> bool {
        let request = llm::Request {
            turns: vec![Turn {
                role: Role::User,
                text: PROBE.to_owned(),
            }],
            media: Vec::new(),
            shape: Shape::Text,
            patience: Patience::None,
            temperature: None,
        };
        let late = async {
            let (began, waited) = (tokio::time::Instant::now(), attempt.waited());
            while began.elapsed() < PROBE_TIME + attempt.waited().saturating_sub(waited) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            biased;
            () = attempt.cancelled() => false,
            reply = self.complete(attempt, &request) => !matches!(reply, Err(llm::ModelError::Worker { .. })),
            () = late => false,
        }
    }

    pub(crate) fn tariff(&self) -> Tariff {
        Tariff {
            model: self.model.name().to_owned(),
            price: self.price.or(self.model.is_embedded().then(Price::default)),
            listed: self.model.listing().map(|it| it.price),
            is_local: self.model.is_local(),
            ..Tariff::default()
        }
    }

    fn call<'a>(&'a self, attempt: &'a Attempt, prompt_bytes: usize) -> Call<'a> {
        attempt.was_refused(false);
        let price = attempt.uses(&self.tariff());
        Call::new(attempt, price, self.model.listing(), prompt_bytes)
    }
}

#[async_trait]
impl Watcher for Call<'_> {
    fn spent(&self, spent: Spent) {
        match (spent.input_tokens, spent.output_tokens) {
            // Some gateways report 0 when they have no count, and no real prompt has 0 tokens.
            (Some(input @ 1..), Some(output)) => {
                let tokens = Tokens {
                    input,
                    cache_read: spent.cache_read_tokens,
                    cache_write: spent.cache_write_tokens,
                    output,
                };
                self.attempt.report(self.priced(tokens, &spent));
            }
            _ => lock(&self.unmetered).push(spent),
        }
    }

    fn refused(&self) {
        self.attempt.was_refused(true);
    }

    async fn wait(&self, pace: BoxFuture<'_, ()>) {
        self.is_idle.store(true, Ordering::Relaxed);
        self.attempt.unhurried(pace).await;
        self.attempt.turn().await;
        self.is_idle.store(false, Ordering::Relaxed);
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        attempt: &'a Attempt,
        price: Option<Price>,
        listing: Option<&'a Listing>,
        prompt_bytes: usize,
    ) -> Self {
        Self {
            attempt,
            listing,
            price,
            margin: None,
            prompt_bytes,
            unmetered: Mutex::default(),
            reply_bytes: None,
            is_idle: false.into(),
        }
    }

    /// A stated price comes first, then the provider's own figure, then the built-in table.
    fn priced(&self, tokens: Tokens, spent: &Spent) -> Usage {
        if self.price.is_some() {
            return tokens.at(self.price);
        }
        if spent.usd.is_some_and(|usd| usd.0 > 0) {
            self.attempt.is_billed(Billing::Billed);
        }
        let now = self.attempt.queue.clock().calendar();
        let listed = || Some(self.listing?.cost(tokens, spent.hour_cache_tokens, now));
        let mut usage = tokens.costing(spent.usd.or_else(listed));
        if let (Some(margin), None) = (self.margin, spent.usd) {
            usage.estimated_usd.0 = std::mem::take(&mut usage.usd.0).saturating_mul(margin);
        }
        usage
    }

    /// Marks the call as finished. `reply_bytes` is the size of the reply, if there was one.
    pub(crate) fn end(mut self, reply_bytes: Option<usize>) {
        (self.reply_bytes, self.is_idle) = (reply_bytes, true.into());
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let guess = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let price = self.price.or(self.listing.map(|it| it.price));
        let unmetered = self
            .unmetered
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        if !*self.is_idle.get_mut() && unmetered.is_empty() {
            // A call that was cut short is still billed, but its usage is never reported, so estimate it.
            unmetered.push(Spent::default());
        }
        for spent in unmetered.drain(..) {
            let (input, output) = (
                spent.input_tokens.filter(|n| *n > 0),
                spent.output_tokens.filter(|n| *n > 0),
            );
            let known = Tokens {
                input: input.unwrap_or(0),
                output: output.unwrap_or(0),
                ..Tokens::default()
            };
            let guessed = Tokens {
                input: input.map_or(guess(self.prompt_bytes), |_| 0),
                output: output.map_or(self.reply_bytes.map_or(UNSEEN_REPLY_TOKENS, guess), |_| 0),
                ..Tokens::default()
            };
            self.attempt.report(known.at(price));
            self.attempt.report(guessed.estimated_at(price));
        }
    }
}
