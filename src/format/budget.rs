//! Limits on spending, as people write them in a task and in `gitcrew.json`.

use std::collections::BTreeMap;
use std::fmt;

use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::document::Document;
use super::usage::{Money, Usage};
use super::{fields, text};

/// An amount of tokens, of money, or of both. A unit that isn't set is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cap {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) usd: Option<Money>,
}

impl Cap {
    pub(crate) fn parse(raw: &RawValue) -> Result<Self, String> {
        let mut cap = Self::default();
        if fields::is_off(raw) {
            return Ok(cap);
        }
        let expected = "expected {\"tokens\": N}, {\"usd\": N} or both";
        let object = fields::object(raw).ok_or(expected)?;
        for (key, raw) in object
            .entries()
            .filter(|(_, raw)| raw.get() != "null" && !fields::is_blank(raw))
        {
            match key.trim().to_lowercase().as_str() {
                "tokens" => {
                    let tokens = fields::number(raw).filter(|n| *n >= 0.0 && n.fract() == 0.0);
                    cap.tokens = Some(
                        tokens.ok_or("`tokens` must be a whole number, with no commas or units")?
                            as u64,
                    );
                }
                "usd" => {
                    cap.usd = Some(dollars(raw).map_err(|why| format!("`usd`: {why}"))?.into())
                }
                _ => return Err(format!("{expected}, not `{}`", text::head(key, 40))),
            }
        }
        Ok(cap)
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the tokens or the money are at zero.
    pub(crate) fn is_spent(&self) -> bool {
        self.tokens == Some(0) || self.usd == Some(Money(0))
    }

    /// What is left after `used`.
    pub(crate) fn less(self, used: &Usage) -> Self {
        Self {
            tokens: self.tokens.map(|cap| cap.saturating_sub(used.tokens())),
            usd: self
                .usd
                .map(|cap| Money(cap.0.saturating_sub(used.money().0))),
        }
    }

    /// The tighter of the two in each unit.
    pub(crate) fn min(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            usd: self.usd.into_iter().chain(other.usd).min(),
        }
    }

    /// This cap, with its unset units taken from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.or(other.tokens),
            usd: self.usd.or(other.usd),
        }
    }

    /// One of `parts` equal shares, rounded up.
    pub(crate) fn share(self, parts: u64) -> Self {
        Self {
            tokens: self.tokens.map(|tokens| tokens.div_ceil(parts)),
            usd: self.usd.map(|usd| Money(usd.0.div_ceil(parts))),
        }
    }

    pub(crate) fn at_least_one(self) -> Self {
        Self {
            tokens: self.tokens.map(|tokens| tokens.max(1)),
            usd: self.usd.map(|usd| usd.max(Money(1))),
        }
    }

    /// The whole cap as estimated usage, for when no real figures were reported.
    pub(crate) fn as_estimate(self) -> Usage {
        Usage {
            estimated_tokens: self.tokens.unwrap_or(0),
            estimated_usd: self.usd.unwrap_or_default(),
            // If the cap has dollars, they cover its tokens, which must not be priced a second time.
            priced_tokens: self.usd.and(self.tokens).unwrap_or(0),
            ..Usage::default()
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = self.tokens.map(|tokens| format!("{tokens} tokens"));
        let units: Vec<_> = tokens
            .into_iter()
            .chain(self.usd.map(|usd| usd.to_string()))
            .collect();
        f.write_str(&units.join(" and "))
    }
}

/// A number of dollars, with or without a leading `$`.
pub(super) fn dollars(raw: &RawValue) -> Result<f64, String> {
    let typed = fields::name(raw).unwrap_or_default();
    let dollars = typed.trim_start_matches('$').parse().ok();
    dollars
        .filter(|dollars| (0.0..=1e9).contains(dollars))
        .ok_or_else(|| "expected a number of dollars, as in 2.5".to_owned())
}

/// `budgets` in `gitcrew.json`.
#[derive(Clone, Debug)]
pub(crate) struct DayBudgets {
    pub(crate) queue: Cap,
    each_agent: Cap,
    /// By id, in lower case.
    agents: BTreeMap<String, Cap>,
    /// Decides when a budget day starts. It is an offset, since not every machine could look up a
    /// zone's name.
    pub(crate) offset: Offset,
}

impl Default for DayBudgets {
    fn default() -> Self {
        Self {
            queue: Cap::default(),
            each_agent: Cap::default(),
            agents: BTreeMap::new(),
            offset: Offset::UTC,
        }
    }
}

impl DayBudgets {
    pub(super) fn parse(raw: &RawValue) -> Result<Self, String> {
        let object = |raw| fields::object(raw).ok_or("expected an object");
        let cap = |name: &str, raw| Cap::parse(raw).map_err(|why| format!("`{name}`: {why}"));
        let mut budgets = Self::default();
        let entries: Document = object(raw)?;
        for (key, raw) in entries.entries().filter(|(_, raw)| !fields::is_off(raw)) {
            match key {
                "queue_day" => budgets.queue = cap(key, raw)?,
                "agent_day" => budgets.each_agent = cap(key, raw)?,
                "agents" => {
                    for (agent, raw) in fields::object(raw)
                        .ok_or("`agents`: expected an object")?
                        .entries()
                    {
                        let own = Cap::parse(raw).map_err(|why| format!("`{agent}`: {why}"))?;
                        budgets.agents.insert(agent.trim().to_lowercase(), own);
                    }
                }
                "utc_offset" => {
                    let offset =
                        jiff::fmt::strtime::parse("%:z", fields::name(raw).unwrap_or_default());
                    budgets.offset = offset
                        .ok()
                        .and_then(|parsed| parsed.offset())
                        .ok_or("`utc_offset`: expected one such as \"+08:00\"")?;
                }
                _ => {
                    return Err(format!(
                        "expected `queue_day`, `agent_day`, `agents` or `utc_offset`, not `{}`; a task's usual cap is `budget` in `defaults`",
                        text::head(key, 40)
                    ));
                }
            }
        }
        Ok(budgets)
    }

    pub(super) fn caps(&self) -> impl Iterator<Item = Cap> {
        [self.queue, self.each_agent]
            .into_iter()
            .chain(self.agents.values().copied())
    }

    pub(crate) fn of_agent(&self, agent: &str) -> Cap {
        let own = self.agents.get(&agent.to_lowercase());
        own.copied().unwrap_or_default().or(self.each_agent)
    }
}
