//! What a role cares about, and how much a signal concerns it.

use serde::Serialize;

use super::signal::CRITICAL;
use crate::format::memory::words::{self, Class};

/// A signal of normal priority that matches one keyword of weight 1 scores exactly this.
const THRESHOLD: f64 = 0.3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Interests {
    pub(crate) keywords: Vec<Keyword>,
    pub(crate) threshold: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Keyword {
    #[serde(rename = "keyword")]
    pub(crate) typed: String,
    pub(crate) weight: f64,
    /// The substring to search for in a [`Haystack`].
    #[serde(skip)]
    needle: String,
}

/// A text's words, each between spaces.
pub(crate) struct Haystack(String);

impl Haystack {
    pub(crate) fn new(text: &str) -> Self {
        // `+` and `#` tell C++ and C# from C. Other punctuation only separates words, as in `new_pr`.
        let tokens = words::tokens(text).into_iter().filter(|it| match it.class {
            Class::Word | Class::Character => true,
            Class::Mark => {
                let is_attached = text[..it.at].ends_with(|c: char| c.is_alphabetic() || c == '+');
                is_attached && matches!(it.text.as_str(), "+" | "#")
            }
            Class::Pair => false,
        });
        Self(tokens.fold(" ".to_owned(), |all, it| all + &it.text + " "))
    }
}

impl Keyword {
    /// A keyword that ends in `*` matches the start of a word, and `*` alone matches anything.
    pub(crate) fn new(typed: &str, weight: f64) -> Result<Self, String> {
        let (typed, Haystack(mut needle)) = (typed.trim(), Haystack::new(typed));
        if typed.ends_with('*') {
            needle.pop();
        } else if needle == " " {
            return Err("a keyword needs a letter or a digit".to_owned());
        }
        Ok(Self {
            typed: typed.to_owned(),
            weight,
            needle,
        })
    }
}

impl Interests {
    pub(crate) fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(THRESHOLD)
    }

    pub(crate) fn matches(&self, text: &Haystack) -> Vec<&Keyword> {
        let is_there = |keyword: &&Keyword| text.0.contains(&keyword.needle);
        self.keywords.iter().filter(is_there).collect()
    }
}

/// A signal's score, from 0 to 1. It is rounded, so that it agrees with a calculation by hand.
pub(crate) fn score(relevance: f64, priority: f64) -> f64 {
    let exact = relevance.min(1.0) * (priority / CRITICAL).clamp(0.0, 1.0);
    // Adding zero turns the -0.0 of an empty sum into 0.0.
    (exact * 1000.0).round() / 1000.0 + 0.0
}
