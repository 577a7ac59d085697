//! A search query. It is all literal text, with no operators.

use std::cmp::Reverse;

use super::index::{self, Index};
use super::{Hit, Kind};
use crate::format::memory::words::{self, Class, Token};
use crate::format::text;

const QUERY_BYTES: usize = 1_000;
const SNIPPET_BYTES: usize = 200;
/// How much of a snippet comes before the match.
const LEAD_BYTES: usize = 60;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// The tokens of each word as it was typed. An episode must hold them all.
    phrases: Vec<Vec<Token>>,
    kind: Option<Kind>,
    limit: u32,
}

impl Query {
    pub(crate) fn new(typed: &str, kind: Option<Kind>, limit: u32) -> Result<Self, String> {
        let refusal = || format!("a search takes from 1 to {QUERY_BYTES} bytes of text");
        if typed.len() > QUERY_BYTES {
            return Err(refusal());
        }
        let phrases = typed.split_whitespace().map(words::tokens);
        let phrases: Vec<_> = phrases.filter(|phrase| !phrase.is_empty()).collect();
        if phrases.is_empty() {
            return Err(refusal());
        }
        Ok(Self {
            phrases,
            kind,
            limit,
        })
    }

    /// Punctuation must match, so `C++` doesn't find `C`. With no hits, the search is retried without it.
    pub(super) fn run(&self, index: &Index) -> rusqlite::Result<Vec<Hit>> {
        let exact: Vec<_> = self.phrases.iter().map(Vec::as_slice).collect();
        let loose = exact
            .iter()
            .flat_map(|phrase| phrase.split(|token| token.class == Class::Mark));
        let loose: Vec<_> = loose.filter(|phrase| !phrase.is_empty()).collect();
        let hits = self.find(index, &exact)?;
        if hits.is_empty() && !loose.is_empty() && loose != exact {
            let mut hits = self.find(index, &loose)?;
            hits.iter_mut().for_each(|hit| hit.is_loose = true);
            return Ok(hits);
        }
        Ok(hits)
    }

    fn find(&self, index: &Index, phrases: &[&[Token]]) -> rusqlite::Result<Vec<Hit>> {
        let joined = |phrase: &&[Token]| {
            Vec::from_iter(phrase.iter().map(|token| token.text.as_str())).join(" ")
        };
        let terms = phrases.iter().map(joined);
        let quoted: Vec<_> = (terms.chain(self.kind.map(index::token_of)))
            .map(|term| format!("\"{}\"", term.replace('"', "\"\"")))
            .collect();
        let expression = quoted.join(" AND ");
        index.find(&expression, self.limit, |whole| snippet(whole, phrases))
    }
}

/// The text around the longest phrase in `whole`, or the start of `whole` if only the task's id matched.
fn snippet(whole: &str, phrases: &[&[Token]]) -> String {
    let (mut start, mut phrases) = (0, phrases.to_vec());
    if whole.len() > SNIPPET_BYTES {
        let tokens = words::tokens(whole);
        phrases.sort_by_key(|phrase| Reverse(phrase.iter().map(|it| it.text.len()).sum::<usize>()));
        let found = phrases.iter().find_map(|phrase| {
            let is_it = |run: &&[Token]| run.iter().zip(*phrase).all(|(a, b)| a.text == b.text);
            Some(tokens.windows(phrase.len()).find(is_it)?[0].at)
        });
        start = whole.ceil_char_boundary(found.unwrap_or(0).saturating_sub(LEAD_BYTES));
    }
    let shown = text::head(&whole[start..], SNIPPET_BYTES);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    let (before, after) = (cut(start > 0), cut(start + shown.len() < whole.len()));
    format!("{before}{}{after}", text::one_line(shown))
}
