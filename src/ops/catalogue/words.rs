//! What a search looks for, and when a text counts as having it.

use std::borrow::Cow;

use regex::{Regex, RegexBuilder};
use unicode_normalization::char::decompose_compatible;

use crate::format::text;

const QUERY_BYTES: usize = 1_000;
const EXCERPT_BYTES: usize = 200;
/// How much of an excerpt comes before the word.
const LEAD_BYTES: usize = 40;
const QUOTES: &str = "\"“”„«»「」『』＂";
/// Chinese has these where other languages have a space.
const PAUSES: &str = "，。、；：！？（）《》〈〉【】…";

/// The words of a search, and its phrases in quotes.
pub(super) struct Words(Vec<Regex>);

impl Words {
    pub(super) fn parse(typed: &str) -> Result<Self, String> {
        if typed.len() > QUERY_BYTES {
            return Err(format!("a search takes up to {QUERY_BYTES} bytes of text"));
        }
        let parts = Vec::from_iter(typed.split(|c| QUOTES.contains(c)));
        let mut terms = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let is_quoted = at % 2 == 1 && at + 1 < parts.len();
            match is_quoted {
                true => terms.push(*part),
                false => terms.extend(
                    part.split(|c: char| c.is_whitespace() || PAUSES.contains(c))
                        .map(unquoted),
                ),
            }
        }
        terms.retain(|term| !term.trim().is_empty());
        // A search for nothing but punctuation finds that.
        if terms.is_empty() {
            terms.extend(typed.split_whitespace());
        }
        let pattern = |term: &str| {
            let words = Vec::from_iter(fold(term).split_whitespace().map(regex::escape));
            RegexBuilder::new(&words.join(r"\s+"))
                .case_insensitive(true)
                .build()
        };
        let patterns: Result<_, _> = terms.into_iter().map(pattern).collect();
        patterns.map(Self).map_err(|error| error.to_string())
    }

    /// Which of the words `text` has. Unless `place` is empty, also an excerpt that starts with that name.
    pub(super) fn look(&self, place: &str, text: &str) -> Found {
        let text = unescaped(text);
        let folded = fold(&text);
        let starts = Vec::from_iter(self.0.iter().map(|word| Some(word.find(&folded)?.start())));
        let first = starts.iter().flatten().next().filter(|_| !place.is_empty());
        Found {
            has: starts.iter().map(Option::is_some).collect(),
            excerpt: first.map(|start| format!("{place}: {}", excerpt(&text, *start))),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Found {
    /// For each word. Empty until some text has been looked at.
    has: Vec<bool>,
    pub(super) excerpt: Option<String>,
}

impl Found {
    pub(super) fn add(&mut self, more: Self) {
        self.has.resize(self.has.len().max(more.has.len()), false);
        for (has, more) in self.has.iter_mut().zip(more.has) {
            *has |= more;
        }
        self.excerpt = self.excerpt.take().or(more.excerpt);
    }

    pub(super) fn is_all(&self) -> bool {
        !self.has.is_empty() && self.has.iter().all(|has| *has)
    }
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['\'', '‘', '’'])
}

/// JSON with its escapes written out, as a person would read it. Any other text stays as it is.
fn unescaped(text: &str) -> Cow<'_, str> {
    let may_be_json = text.trim_start().starts_with(['{', '[']) && text.contains('\\');
    match may_be_json.then(|| serde_json::from_str::<serde_json::Value>(text)) {
        Some(Ok(json)) => format!(
            "{text}\n{}",
            json.to_string().replace("\\n", " ").replace("\\\"", "\"")
        )
        .into(),
        _ => text.into(),
    }
}

/// `text` without accents, and with one form of each letter and punctuation mark. The case of ASCII stays.
fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut folded = String::with_capacity(text.len());
    text.chars().for_each(|c| push_folded(&mut folded, c));
    folded.into()
}

fn push_folded(folded: &mut String, c: char) {
    if c.is_ascii() {
        return folded.push(c);
    }
    decompose_compatible(c, |part| match part {
        '\u{300}'..='\u{36f}' | '\u{ad}' | '\u{200b}' => {}
        'ß' | 'ẞ' => folded.push_str("ss"),
        'æ' | 'Æ' => folded.push_str("ae"),
        'œ' | 'Œ' => folded.push_str("oe"),
        other => folded.push(match other {
            'ø' | 'Ø' => 'o',
            'ł' | 'Ł' => 'l',
            'đ' | 'Đ' => 'd',
            'ı' => 'i',
            '、' => ',',
            '。' => '.',
            '‘' | '’' => '\'',
            '‐' | '–' | '—' => '-',
            '【' => '[',
            '】' => ']',
            quote if QUOTES.contains(quote) => '"',
            other => other,
        }),
    });
}

/// The part of `text` around what is at `folded_start` once it is folded.
fn excerpt(text: &str, folded_start: usize) -> String {
    let mut folded = String::new();
    let is_past = |c: char| {
        push_folded(&mut folded, c);
        folded.len() > folded_start
    };
    let at = if text.is_ascii() {
        folded_start
    } else {
        text.find(is_past).unwrap_or(0)
    };
    let start = text.ceil_char_boundary(at.saturating_sub(LEAD_BYTES));
    let shown = text::head(&text[start..], EXCERPT_BYTES);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        cut(start > 0),
        text::one_line(shown),
        cut(start + shown.len() < text.len())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_as_people_type_it() {
        for (typed, text, is_found) in [
            ("cafe STRASSE", "Café in der Straße", true),
            ("café", "CAFE", true),
            ("café", "cafe\u{301}", true),
            ("\"green tea\"", "green\n tea", true),
            ("“green tea”", "tea, green", false),
            ("'oolong'", "an oolong", true),
            ("don't", "don’t", true),
            ("龙井，绿茶？", "绿茶和龙井", true),
            ("龙井,绿茶", "龙井、绿茶。", true),
            ("《茶经》", "读茶经", true),
            ("ＡＰＩ", "api", true),
            ("龙井", r#"{"tea": "\u9f99\u4e95"}"#, true),
            ("5\" nail", "a nail of 5 inches", true),
            ("c++", "c", false),
            (".*", "anything", false),
            ("。", "no such mark", false),
        ] {
            assert_eq!(
                Words::parse(typed).unwrap().look("", text).is_all(),
                is_found,
                "{typed} in {text}"
            );
        }
    }

    #[test]
    fn the_excerpt_shows_the_text_as_it_is_written() {
        let text = format!("{} Señor", "é".repeat(500));
        let found = Words::parse("senor")
            .unwrap()
            .look("result", &text)
            .excerpt
            .unwrap();
        assert!(
            found.starts_with("result: …éé") && found.ends_with("é Señor"),
            "{found}"
        );
    }
}
