//! Splits text into what can be searched for, also in scripts that put no spaces between words.

use std::collections::HashSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    /// In lower case, and in ASCII where it was typed full-width.
    pub(crate) text: String,
    /// Where it starts, in bytes.
    pub(crate) at: usize,
    pub(crate) class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Word,
    /// One character of a script without spaces.
    Character,
    /// Two adjacent `Character`s. A pair is far rarer than either character, so it is quick to look up.
    Pair,
    /// One punctuation mark or symbol.
    Mark,
}

/// Tokenizes `text`. A substring of a Chinese sentence yields consecutive tokens of that sentence,
/// so no dictionary is needed.
pub(crate) fn tokens(text: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut last = None;
    for (at, c) in text.char_indices() {
        let c = narrow(c);
        let class = class(c);
        match (class, last, tokens.last_mut()) {
            (None, ..) => {}
            (Some(Class::Word), Some(Class::Word), Some(word)) => {
                word.text.extend(c.to_lowercase())
            }
            (Some(class), _, before) => {
                let is_pair = class == Class::Character && last == Some(class);
                let pair = before.filter(|_| is_pair).map(|before| Token {
                    text: format!("{}{c}", before.text),
                    at: before.at,
                    class: Class::Pair,
                });
                tokens.extend(pair);
                let text = c.to_lowercase().collect();
                tokens.push(Token { text, at, class });
            }
        }
        last = class;
    }
    tokens
}

/// The words that say what a request is about, for comparing it with another.
pub(crate) fn topics(text: &str) -> HashSet<String> {
    let filler: HashSet<_> = include_str!("filler.txt").split_whitespace().collect();
    let says_something = |token: &Token| match token.class {
        Class::Word => token.text.len() > 1 && !filler.contains(token.text.as_str()),
        Class::Pair => {
            let mut halves = token.text.split_inclusive(|_| true);
            !filler.contains(token.text.as_str()) && !halves.any(|half| filler.contains(half))
        }
        Class::Character | Class::Mark => false,
    };
    let singular = |token: Token| match token.text.strip_suffix('s') {
        Some(stem) if stem.len() > 2 => stem.to_owned(),
        _ => token.text,
    };
    let tokens = tokens(text).into_iter();
    tokens.filter(says_something).map(singular).collect()
}

fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => c,
    }
}

fn class(c: char) -> Option<Class> {
    match c {
        _ if c.is_whitespace() || c.is_control() => None,
        // Invisible, or for private use.
        '\u{200b}'..='\u{200f}'
        | '\u{e000}'..='\u{f8ff}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{feff}' => None,
        // Thai and Lao, Burmese, Khmer, kana, Han, and Hangul, whose particles join their words.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{3007}'
        | '\u{3040}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{3ffff}' => Some(Class::Character),
        // Accents that follow their letter.
        '\u{300}'..='\u{36f}' => Some(Class::Word),
        _ if c.is_alphanumeric() => Some(Class::Word),
        _ => Some(Class::Mark),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_into_words_characters_pairs_and_marks() {
        let split = |text| Vec::from_iter(tokens(text).into_iter().map(|it| it.text)).join(" ");
        assert_eq!(split("Use C++,\tＯＫ？"), "use c + + , ok ?");
        assert_eq!(split("AI选题库 v2。好"), "ai 选 选题 题 题库 库 v2 。 好");
        assert_eq!(split("选 题\0"), "选 题");
    }

    #[test]
    fn topics_leave_out_what_every_request_says() {
        let mut found = Vec::from_iter(topics("Please make the Videos! 帮我写一个脚本"));
        found.sort();
        assert_eq!(found, ["video", "脚本"]);
    }
}
