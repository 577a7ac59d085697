//! Keeps a tiny model from looping, and brings its reply to a proper end within a length.
//!
//! Steering only narrows the model's choice of next token; it never writes for it.

use crate::llm::Shape;

const REPEAT_WINDOW: usize = 96;
const REPEAT_PENALTY: f32 = 1.15;
/// No run of this many tokens comes twice, outside JSON's structure.
const ECHO_TOKENS: usize = 6;
/// How many tokens past `wind_down` a sentence may run before it is made to stop.
const GRACE_TOKENS: usize = 60;
/// A JSON string is closed at the end of a sentence once past the first length, or of a word past the second.
const STRING_BYTES: (usize, usize) = (30, 180);
const MAX_WORD_BYTES: usize = 24;
const MAX_DIGITS: usize = 12;
/// The grammar allows `1e999`, which no float holds and parsers reject.
const MAX_EXPONENT_DIGITS: usize = 2;
const MAX_DEPTH: usize = 8;

/// How long a reply may grow, in tokens.
#[derive(Debug, Clone, Copy)]
pub(super) struct Length {
    /// From here on the reply is steered to its end.
    pub(super) wind_down: usize,
    /// A reply that gets here was cut off.
    pub(super) limit: usize,
}

impl Length {
    pub(super) fn new(usual: usize, max_tokens: Option<u32>) -> Length {
        match max_tokens {
            Some(limit) => Length {
                wind_down: limit as usize / 2,
                limit: limit as usize,
            },
            // A schema can demand much more than the usual length.
            None => Length {
                wind_down: usual,
                limit: usual + 1024,
            },
        }
    }

    pub(super) fn within(self, room: usize) -> Length {
        Length {
            wind_down: self.wind_down.min(room / 2),
            limit: self.limit.min(room),
        }
    }
}

/// The reply so far, and what may follow it.
pub(super) struct Steering<'a> {
    /// Each token's bytes; empty for special tokens.
    vocabulary: &'a [Vec<u8>],
    ends: &'a [u32],
    shape: &'a Shape,
    /// Prompt tokens from which the reply may not copy long runs.
    prompt: &'a [u32],
    wind_down: usize,
    pub(super) tokens: Vec<u32>,
    pub(super) bytes: Vec<u8>,
    json: JsonPlace,
}

/// Where in a JSON text the reply stands.
#[derive(Default)]
struct JsonPlace {
    /// The length of the open string.
    string: Option<usize>,
    escaped: bool,
    depth: usize,
    /// The last character outside a string, ignoring spaces, was a colon: this is a field's value.
    in_field: bool,
}

impl<'a> Steering<'a> {
    pub(super) fn new(
        vocabulary: &'a [Vec<u8>],
        ends: &'a [u32],
        shape: &'a Shape,
        prompt: &'a [u32],
        length: Length,
    ) -> Self {
        // JSON spends many of its tokens on punctuation.
        let wind_down = match shape {
            Shape::Json(_) => (length.wind_down * 2).min(length.limit / 2),
            _ => length.wind_down,
        };
        Steering {
            vocabulary,
            ends,
            shape,
            // Asked for a document, a tiny model copies out the last one it read.
            prompt: if *shape == Shape::Prose { prompt } else { &[] },
            wind_down,
            tokens: Vec::new(),
            bytes: Vec::new(),
            json: JsonPlace::default(),
        }
    }

    pub(super) fn push(&mut self, token: u32) {
        self.tokens.push(token);
        for &byte in &self.vocabulary[token as usize] {
            self.bytes.push(byte);
            let json = &mut self.json;
            match (json.string, byte) {
                (Some(_), b'"') if !json.escaped => json.string = None,
                (Some(length), _) => json.string = Some(length + 1),
                (None, b'"') => json.string = Some(0),
                (None, b'[' | b'{') => json.depth += 1,
                (None, b']' | b'}') => json.depth = json.depth.saturating_sub(1),
                (None, _) => {}
            }
            if json.string.is_none() && byte != b' ' {
                json.in_field = byte == b':';
            }
            json.escaped = byte == b'\\' && !json.escaped;
        }
    }

    /// Adjusts logits in which the tokens that a grammar forbids are already minus infinity.
    pub(super) fn adjust(&self, logits: &mut [f32]) {
        let mut recent = self.tokens[self.tokens.len().saturating_sub(REPEAT_WINDOW)..].to_vec();
        recent.sort_unstable();
        recent.dedup();
        for token in recent {
            // Punctuation has to repeat, or sentences and strings would never end.
            if self.vocabulary[token as usize]
                .iter()
                .any(u8::is_ascii_alphabetic)
            {
                let logit = &mut logits[token as usize];
                *logit *= if *logit > 0.0 {
                    REPEAT_PENALTY.recip()
                } else {
                    REPEAT_PENALTY
                };
            }
        }
        match self.shape {
            Shape::Json(_) => self.adjust_json(logits),
            _ => self.adjust_text(logits),
        }
    }

    fn adjust_text(&self, logits: &mut [f32]) {
        let count = self.tokens.len();
        let prose = *self.shape == Shape::Prose;
        let blank = self.bytes.trim_ascii().is_empty();
        let too_short = blank || (prose && count < self.wind_down / 2);
        self.prefer(logits, |token, bytes| match bytes {
            [] => !too_short && self.ends.contains(&token),
            // With JSON in its prompt, a tiny model answers in JSON; once it starts on bold type,
            // it writes nothing but headings.
            _ => !prose || !bytes.iter().any(|byte| b"{}[`*".contains(byte)),
        });
        self.avoid_echo(logits);
        if count < self.wind_down || blank {
            return;
        }
        let overdue = count >= self.wind_down + GRACE_TOKENS.min(self.wind_down / 2);
        if self.at_sentence_end() || (overdue && matches!(self.bytes.last(), Some(b'.' | b'\n'))) {
            self.prefer(logits, |token, _| self.ends.contains(&token));
        } else if overdue && self.at_word_end(logits) {
            for (logit, bytes) in logits.iter_mut().zip(self.vocabulary) {
                *logit = if bytes == b"." {
                    0.0
                } else {
                    f32::NEG_INFINITY
                };
            }
        }
    }

    fn adjust_json(&self, logits: &mut [f32]) {
        let late = self.tokens.len() >= self.wind_down;
        let Some(length) = self.json.string else {
            let digits = self
                .bytes
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let before = &self.bytes[..self.bytes.len() - digits];
            let exponent = matches!(before, [.., b'e' | b'E'] | [.., b'e' | b'E', b'+' | b'-']);
            let most = if exponent {
                MAX_EXPONENT_DIGITS
            } else {
                MAX_DIGITS
            };
            self.prefer(logits, |_, bytes| {
                digits
                    + bytes
                        .iter()
                        .take_while(|byte| byte.is_ascii_digit())
                        .count()
                    <= most
            });
            if late || self.json.depth >= MAX_DEPTH {
                let opens = |bytes: &[u8]| bytes.iter().any(|byte| b"[{,".contains(byte));
                self.prefer(logits, |_, bytes| !opens(bytes));
            }
            return;
        };
        // The first token is spared, since it may be a choice from an `enum`.
        if self.json.in_field && length > 0 {
            self.avoid_echo(logits);
        }
        let long = length >= STRING_BYTES.1 || (late && length > 0);
        if (length >= STRING_BYTES.0 && self.at_sentence_end())
            || (long && self.at_word_end(logits))
        {
            self.prefer(logits, |_, bytes| {
                bytes.starts_with(b"\"") && !self.json.escaped
            });
        }
        if late {
            self.prefer(logits, |_, bytes| !bytes.contains(&b','));
        }
    }

    fn avoid_echo(&self, logits: &mut [f32]) {
        let runs = self
            .tokens
            .windows(ECHO_TOKENS)
            .chain(self.prompt.windows(ECHO_TOKENS))
            .filter_map(<[u32]>::split_last);
        let echoes: Vec<u32> = runs
            .filter(|(_, lead)| self.tokens.ends_with(lead))
            .map(|(next, _)| *next)
            .collect();
        self.prefer(logits, |token, bytes| {
            !echoes.contains(&token) || (self.json.string.is_some() && bytes.starts_with(b"\""))
        });
    }

    /// Whether the reply has just ended a sentence. The full stop in a list's "2." doesn't count.
    fn at_sentence_end(&self) -> bool {
        matches!(self.bytes[..], [.., b'a'..=b'z' | b')', b'.' | b'!' | b'?'])
            || self.bytes.ends_with("。".as_bytes())
    }

    /// Whether the model would rather start a new word than go on with this one.
    fn at_word_end(&self, logits: &[f32]) -> bool {
        let word = self
            .bytes
            .iter()
            .rev()
            .take_while(|byte| !byte.is_ascii_whitespace())
            .count();
        let best = logits
            .iter()
            .zip(self.vocabulary)
            .max_by(|a, b| a.0.total_cmp(b.0));
        word >= MAX_WORD_BYTES
            || best.is_some_and(|(_, bytes)| !bytes.first().is_some_and(u8::is_ascii_alphanumeric))
    }

    /// Rules out all but the wanted tokens, unless the grammar allows none of those.
    fn prefer(&self, logits: &mut [f32], wanted: impl Fn(u32, &[u8]) -> bool) {
        let wanted = |token: usize| wanted(token as u32, &self.vocabulary[token]);
        if (0..logits.len()).any(|token| logits[token].is_finite() && wanted(token)) {
            for (token, logit) in logits.iter_mut().enumerate() {
                if !wanted(token) {
                    *logit = f32::NEG_INFINITY;
                }
            }
        }
    }
}
