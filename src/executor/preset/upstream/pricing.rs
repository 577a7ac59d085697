//! What each of a coding agent's calls costs. The program chooses the model, call by call.

use std::collections::BTreeMap;
use std::sync::Once;

use serde_json::Value;

use crate::attempt::Attempt;
use crate::executor::meter::Call;
use crate::executor::preset::grant::Grant;
use crate::executor::preset::route::Route;
use crate::format::text;
use crate::format::transcript::{Entry, Kind};
use crate::format::usage::{Price, Tokens};
use crate::llm::Listing;

/// A model's next version has seldom cost more than twice as much.
const MARGIN: u64 = 2;
/// More than any program uses in one run.
const MOST_MODELS: usize = 20;

/// The attempt that pays for a run.
pub(in crate::executor::preset) struct Payer<'a> {
    pub(super) attempt: &'a Attempt,
    /// The operator's or the queue's price for the operator's model.
    stated: Option<Price>,
    rates: BTreeMap<String, Rate>,
}

pub(super) struct Rate {
    stated: Option<Price>,
    listing: Option<Listing>,
    margin: Option<u64>,
}

impl<'a> Payer<'a> {
    pub(in crate::executor::preset) fn new(attempt: &'a Attempt, stated: Option<Price>) -> Self {
        Self {
            attempt,
            stated,
            rates: BTreeMap::new(),
        }
    }

    /// Starts to count a call of `model`, with its [`surcharge`].
    pub(super) fn call(
        &mut self,
        grant: &Grant,
        route: &Route,
        (model, surcharge): (&str, Option<u64>),
        prompt_bytes: usize,
    ) -> Call<'_> {
        let model = text::head(model, 200);
        if self.rates.len() == MOST_MODELS {
            self.rates.clear();
        }
        if !self.rates.contains_key(model) {
            self.rates
                .insert(model.to_owned(), self.rate(grant, route, model));
        }
        let rate = &self.rates[model];
        let mut call = Call::new(
            self.attempt,
            rate.stated,
            rate.listing.as_ref(),
            prompt_bytes,
        );
        call.margin = rate
            .margin
            .into_iter()
            .chain(surcharge)
            .reduce(|a, b| a * b);
        call
    }

    fn rate(&self, grant: &Grant, route: &Route, model: &str) -> Rate {
        let providers = [route.base.as_str(), route.listed_as];
        let listing = providers
            .iter()
            .find_map(|provider| Listing::find(provider, model));
        // The operator's price covers another model too, unless the queue prices that one or it is listed as dearer.
        let chosen = grant
            .model
            .as_deref()
            .map(|it| it.rsplit('/').next().unwrap_or(it));
        let is_other = chosen.is_some_and(|chosen| !model.contains(chosen));
        let sample = |price| {
            Tokens {
                input: 10_000,
                output: 1_000,
                ..Tokens::default()
            }
            .at(Some(price))
            .usd
        };
        let is_enough = |stated: &Price| {
            listing
                .as_ref()
                .is_none_or(|it| sample(it.price) <= sample(*stated))
        };
        let stated = match self.stated {
            Some(stated) if !is_other || stated.is_zero() => Some(stated),
            stated => (self.attempt.snapshot.settings().price(model)).or(stated.filter(is_enough)),
        };
        let earlier = || {
            providers
                .iter()
                .find_map(|provider| Listing::find_earlier(provider, model))
        };
        let Some((name, earlier)) = (stated.is_none() && listing.is_none())
            .then(earlier)
            .flatten()
        else {
            return Rate {
                stated,
                listing,
                margin: None,
            };
        };
        // A program that gives its own cost at the end has that added, if it is higher.
        let (margin, times) = match grant.preset.caps_itself {
            true => (1, String::new()),
            false => (MARGIN, format!("{MARGIN} times ")),
        };
        let note = format!(
            "{model} has no known price, so it counts at {times}that of {name}. Add it to `prices` in gitcrew.json."
        );
        static WARNED: Once = Once::new();
        WARNED.call_once(|| tracing::warn!("{note}"));
        self.attempt.note(Entry::new(Kind::Note, note));
        Rate {
            stated,
            listing: Some(earlier),
            margin: Some(margin),
        }
    }
}

/// The most times its listed price that a request costs, if it asks to be served faster.
pub(super) fn surcharge(request: &Value) -> Option<u64> {
    match (request["speed"].as_str(), request["service_tier"].as_str()) {
        (Some("fast"), _) => Some(6),
        (_, Some("priority" | "fast")) => Some(3),
        _ => None,
    }
}
