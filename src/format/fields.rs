//! Reads field values as people type them: `"3"` for 3, a lone string for a list.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{limits, text};

/// A string, or a number as it was spelled.
pub(crate) fn scalar(raw: &RawValue) -> Result<String, String> {
    match raw.get().as_bytes().first() {
        Some(b'"') => {
            serde_json::from_str(raw.get()).map_err(|_| "expected valid Unicode text".to_owned())
        }
        Some(b'-' | b'0'..=b'9') => Ok(raw.get().to_owned()),
        _ => Err("expected text".to_owned()),
    }
}

/// An id or a keyword, without the spaces around it. The number `7.0` is the id `7`.
pub(crate) fn name(raw: &RawValue) -> Result<String, String> {
    let name = scalar(raw)?;
    let whole = name
        .split_once('.')
        .filter(|(_, fraction)| !raw.get().starts_with('"') && fraction.bytes().all(|b| b == b'0'));
    let bare = whole.map_or(name.as_str(), |(whole, _)| whole).trim();
    Ok(if bare.len() == name.len() {
        name
    } else {
        bare.to_owned()
    })
}

/// A list of names, or one name.
pub(crate) fn names(raw: &RawValue) -> Result<Vec<String>, String> {
    let items = serde_json::from_str::<Vec<&RawValue>>(raw.get()).unwrap_or_else(|_| vec![raw]);
    let mut names = indexmap::IndexSet::new();
    for item in items {
        names.insert(name(item).map_err(|_| "expected a list of strings")?);
    }
    Ok(names.into_iter().filter(|name| !name.is_empty()).collect())
}

pub(crate) fn object(raw: &RawValue) -> Option<super::document::Document> {
    serde_json::from_str(raw.get()).ok()
}

/// A string's text, or any other value as JSON.
pub(crate) fn text_or_json(raw: &RawValue) -> String {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().replace('\r', ""))
}

pub(crate) fn number(raw: &RawValue) -> Option<f64> {
    scalar(raw)
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

pub(crate) fn retries(raw: &RawValue) -> Result<u32, String> {
    number(raw)
        .filter(|n| n.fract() == 0.0 && (0.0..=f64::from(limits::RETRIES)).contains(n))
        .map(|n| n as u32)
        .ok_or_else(|| format!("expected a whole number from 0 to {}", limits::RETRIES))
}

pub(crate) fn seconds(raw: &RawValue) -> Result<Duration, String> {
    match text::parse_span(&scalar(raw).map_err(|_| "expected a number of seconds")?)? {
        Duration::ZERO => Err("expected more than 0 seconds".to_owned()),
        duration => Ok(duration),
    }
}

pub(crate) fn priority(raw: &RawValue) -> Result<f64, String> {
    match name(raw).unwrap_or_default().to_lowercase().as_str() {
        "low" => Ok(1.0),
        "normal" => Ok(3.0),
        "high" => Ok(6.0),
        "critical" => Ok(10.0),
        _ => {
            number(raw).ok_or_else(|| "expected low, normal, high, critical or a number".to_owned())
        }
    }
}

/// Parses a time that rules act on. It must have a zone, so that every machine reads it alike.
pub(crate) fn exact_time(raw: &RawValue) -> Result<Timestamp, String> {
    name(raw).ok().and_then(|time| time.parse().ok()).ok_or_else(|| {
        "ambiguous without a year-first date, a time and a zone, as in 2027-01-02T09:00:00+08:00".to_owned()
    })
}

/// Parses a time that is used for display and ordering. A time with no zone is taken as UTC.
pub(crate) fn loose_time(raw: &RawValue) -> Option<Timestamp> {
    let time = name(raw).ok()?;
    time.parse()
        .ok()
        .or_else(|| jiff::tz::Offset::UTC.to_timestamp(time.parse().ok()?).ok())
}

/// `time` as we write it: UTC, to the millisecond.
pub(crate) fn stamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Whether a value asks for nothing: null, false, or empty.
pub(crate) fn is_off(raw: &RawValue) -> bool {
    let short = || {
        text::head(raw.get(), 64)
            .chars()
            .filter(|it| !it.is_whitespace())
    };
    let forms = ["null", "false", "\"false\"", "\"\"", "[]", "{}"];
    (forms.iter()).any(|form| short().map(|it| it.to_ascii_lowercase()).eq(form.chars()))
}

/// Whether a value is an empty string, which forms and spreadsheets write for "not set".
pub(crate) fn is_blank(raw: &RawValue) -> bool {
    raw.get()
        .strip_prefix('"')
        .is_some_and(|rest| rest.trim_start() == "\"")
}

/// Whether the value lifts a limit that applies by default.
pub(crate) fn is_no_limit(raw: &RawValue) -> bool {
    let word = name(raw).unwrap_or_else(|_| raw.get().to_owned());
    matches!(
        word.to_lowercase().as_str(),
        "never" | "unlimited" | "false"
    )
}
