//! Shortens and escapes text from people and models for display.

use std::borrow::Cow;
use std::time::Duration;

/// The longest prefix of `text` that fits in `max_bytes`.
pub(crate) fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The longest suffix of `text` that fits in `max_bytes`.
pub(crate) fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// `text`, with its middle cut if it is over `max_bytes`: errors say most at their two ends.
pub(crate) fn abridge(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let (head, tail) = (head(text, max_bytes / 4), tail(text, max_bytes * 2 / 3));
    format!("{head} … {tail}")
}

/// `text` with the characters that a terminal would act on escaped. Line breaks and tabs stay.
pub(crate) fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// [`inert`], on one line.
pub(crate) fn one_line(text: &str) -> String {
    inert(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `text` as one word of a POSIX shell.
pub(crate) fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// UTF-8, or UTF-16 with a byte-order mark. `None` for what isn't text.
pub(crate) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    // A few stray bytes don't make a file binary.
    let garbled = damaged && text.matches('\u{fffd}').count() * 10 > text.chars().count();
    (!garbled && !text.contains('\0')).then_some(text)
}

/// "1 task", "2 tasks".
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A duration to the precision that a person cares about.
pub(crate) fn span(duration: Duration) -> String {
    let s = duration.as_secs();
    match s {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        10..60 => format!("{s}s"),
        60..3_600 => format!("{}m {:02}s", s / 60, s % 60),
        3_600..172_800 => format!("{}h {:02}m", s / 3_600, s % 3_600 / 60),
        _ => format!("{}d", s / 86_400),
    }
}

/// Reads `90`, `1.5`, `90s` or `5m`. A bare number is seconds.
pub(crate) fn parse_span(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let text = text.trim();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text
            .parse::<jiff::SignedDuration>()
            .ok()
            .and_then(|d| d.try_into().ok()),
    };
    parsed
        .filter(|duration| *duration <= YEAR)
        .ok_or_else(|| "expected a duration of up to a year, such as 30, 90s, 5m or 2h".to_owned())
}

/// The candidate that `word` is most likely a typo for.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 4).min(2);
    candidates
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 8 && word.len() <= 256)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// One of serde's messages, with "a number" in place of Rust's name for it.
pub(crate) fn without_type_names(message: &str) -> String {
    match message.rsplit_once("expected ") {
        Some((start, "usize" | "u16" | "u32" | "u64")) => format!("{start}expected a whole number"),
        Some((start, "f64")) => format!("{start}expected a number"),
        _ => message.to_owned(),
    }
}

pub(crate) fn without_final_newline(text: &str) -> &str {
    text.strip_suffix('\n')
        .map_or(text, |rest| rest.strip_suffix('\r').unwrap_or(rest))
}
