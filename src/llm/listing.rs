//! The built-in table of prices and context sizes: the crate `genai-prices`, and a few models that it lacks.

use std::sync::LazyLock;
use std::time::SystemTime;

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use crate::format::usage::{Money, Price, Tokens};

/// The latest day on which the pinned version of `genai-prices` checked a price.
const CRATE_DATE: &str = "2026-10-26";
const OWN_DATE: &str = "2026-07-02";
/// From models.dev: provider, model, context, and dollars for a million tokens of input, output, cache
/// reads and cache writes. Where thinking costs more, this is the higher price.
const OWN: &[(&str, &str, u64, [f64; 4])] = &[
    (
        "alibaba",
        "qwen-flash",
        1_000_000,
        [0.05, 0.4, 0.05, 0.0625],
    ),
    ("alibaba", "qwen-plus", 1_000_000, [0.4, 4.0, 0.4, 0.5]),
    ("alibaba", "qwen3-max", 262_144, [1.2, 6.0, 1.2, 1.5]),
    ("stepfun", "step-3.5-flash", 256_000, [0.1, 0.3, 0.02, 0.1]),
];
const MAKERS: [&str; 5] = ["openai", "anthropic", "deepseek", "x-ai", "moonshotai"];
/// A rate is read off a call of this many tokens, which is below any tier for long prompts.
const SAMPLE: u64 = 1_000;

/// What the table says of one model at one provider.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    /// The provider and the model in `genai-prices`, if the entry is from there.
    source: Option<(String, String)>,
    /// For a short prompt, at the dearest hour of the day.
    pub(crate) price: Price,
    pub(crate) context_tokens: Option<u64>,
}

impl Listing {
    /// `provider` is a name that the table knows, or the URL of the provider's API.
    pub(crate) fn find(provider: &str, model: &str) -> Option<Self> {
        let own = OWN
            .iter()
            .find(|it| it.0 == provider && it.1.eq_ignore_ascii_case(model));
        if let Some((.., context, rates)) = own {
            return Some(Self {
                source: None,
                price: Price::new(*rates),
                context_tokens: Some(*context),
            });
        }
        let (table, nothing) = (Calculator::bundled(), Usage::new());
        let request = PriceRequest::new(model, &nothing);
        let request = match provider.contains("://") {
            true => request.with_provider_api_url(provider),
            false => request.with_provider_id(provider),
        };
        let found = table.calculate(&request).ok()?;
        // A reseller such as Azure lists most models under their makers.
        let sellers = [found.provider_id.as_str()].into_iter().chain(MAKERS);
        let sellers = sellers.filter_map(|id| table.providers().find(|it| it.id() == id));
        let mut models = sellers.flat_map(|it| it.models());
        let entry = models.find(|it| it.id() == found.model_id);
        let mut listing = Self {
            source: Some((found.provider_id.clone(), model.to_owned())),
            price: Price::default(),
            context_tokens: entry.and_then(|it| it.context_window()),
        };
        let hours = (0..24).map(|hour| Timestamp::now() + SignedDuration::from_hours(hour));
        let hours = Vec::from_iter(hours);
        let rate = |[input, output, cache_read, cache_write]: [u64; 4]| {
            let tokens = Tokens {
                input,
                cache_read,
                cache_write,
                output,
            };
            let dearest = hours
                .iter()
                .map(|hour| listing.calculated(tokens, 0, *hour))
                .max()??;
            Some(f64::from(dearest) * 1e6 / SAMPLE as f64)
        };
        listing.price = Price::new([
            rate([SAMPLE, 0, 0, 0])?,
            rate([0, SAMPLE, 0, 0])?,
            rate([SAMPLE, 0, SAMPLE, 0])?,
            rate([SAMPLE, 0, 0, SAMPLE])?,
        ]);
        // A model that is priced by some other unit would seem free.
        (!listing.price.is_zero() || model.ends_with(":free")).then_some(listing)
    }

    /// The latest earlier version of a model that is newer than the table, such as `claude-opus-5-5` for
    /// `claude-opus-5-6`, with its name. Versions more than one whole number back don't count.
    pub(crate) fn find_earlier(provider: &str, model: &str) -> Option<(String, Self)> {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([^0-9]+)([0-9]{1,2})(?:[.-]([0-9]{1,2}))?(-.*)?$")
                .expect("the pattern is valid")
        });
        let found = VERSION.captures(model)?;
        let (family, rest) = (&found[1], found.get(4).map_or("", |it| it.as_str()));
        let major: u32 = found[2].parse().ok()?;
        let minor: u32 = found
            .get(3)
            .map_or(Some(0), |it| it.as_str().parse().ok())?;
        let same = (0..minor).rev().map(|minor| (major, minor));
        let before = (0..10)
            .rev()
            .filter_map(|minor| Some((major.checked_sub(1)?, minor)));
        let mut names = same.chain(before).flat_map(|(major, minor)| match minor {
            0 => vec![format!("{family}{major}{rest}")],
            _ => [".", "-"]
                .map(|mark| format!("{family}{major}{mark}{minor}{rest}"))
                .to_vec(),
        });
        names.find_map(|name| Self::find(provider, &name).map(|listing| (name, listing)))
    }

    pub(crate) fn date(&self) -> &'static str {
        self.source.as_ref().map_or(OWN_DATE, |_| CRATE_DATE)
    }

    /// What one call cost at `now`. `hour_cache` of its cache writes are kept for an hour.
    pub(crate) fn cost(&self, tokens: Tokens, hour_cache: u64, now: Timestamp) -> Money {
        let calculated = self.calculated(tokens, hour_cache, now);
        calculated.unwrap_or_else(|| tokens.at(Some(self.price)).usd)
    }

    fn calculated(&self, tokens: Tokens, hour_cache: u64, now: Timestamp) -> Option<Money> {
        let (provider, model) = self.source.as_ref()?;
        let usage = Usage::from([
            (UsageKey::INPUT_TOKENS, tokens.input as f64),
            (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
            (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
            (UsageKey::CACHE_WRITE_1H_TOKENS, hour_cache as f64),
        ]);
        let request = PriceRequest::new(model, &usage)
            .with_provider_id(provider)
            .with_timestamp(SystemTime::try_from(now).ok()?);
        Some(
            Calculator::bundled()
                .calculate(&request)
                .ok()?
                .total_price
                .into(),
        )
    }
}
