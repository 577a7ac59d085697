//! Usage in words, as `show`, `status` and `usage` present it.

use crate::format::budget::Cap;
use crate::format::text;
use crate::format::usage::{Money, Usage};

/// "1200 tokens in, 300 out, $0.02"
pub(super) fn describe(usage: &Usage) -> String {
    let tokens = format!(
        "{} tokens in, {} out",
        usage.input_tokens, usage.output_tokens
    );
    let parts: Vec<_> = [tokens]
        .into_iter()
        .chain(cost(usage))
        .chain(estimate(usage).map(|more| format!("and {more}")))
        .collect();
    parts.join(", ")
}

/// The cost in words, or `None` if no price is known.
pub(super) fn cost(usage: &Usage) -> Option<String> {
    match (usage.usd, usage.unpriced_tokens()) {
        (Money(0), 0) if usage.input_tokens == 0 || usage.estimated_usd.0 > 0 => None,
        (usd, 0) => Some(usd.to_string()),
        (Money(0), _) => None,
        (usd, tokens) => Some(format!("{usd} and {tokens} tokens with no price")),
    }
}

/// Describes the usage that no provider reported, and the estimate that is counted in its place.
pub(super) fn estimate(usage: &Usage) -> Option<String> {
    let counted = Cap {
        tokens: Some(usage.estimated_tokens).filter(|tokens| *tokens > 0),
        usd: Some(usage.estimated_usd).filter(|usd| usd.0 > 0),
    };
    let calls = format!(
        "{} with no figures",
        text::count(usage.unmetered_calls as usize, "call")
    );
    match (usage.unmetered_calls, counted.is_unlimited()) {
        (0, true) => None,
        (_, true) => Some(calls),
        (0, false) => Some(format!("an estimated {counted}")),
        (_, false) => Some(format!("{calls}, counted as {counted}")),
    }
}
