//! Time zones, from a database built into the binary, so that every machine reads them alike.

use std::sync::LazyLock;

use jiff::civil::{DateTime, Time};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use crate::format::text;

static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

pub(crate) const UNSET: &str =
    "it has no `timezone`, so its times are in UTC; set one, such as Europe/Berlin or UTC";

/// A name such as `Asia/Shanghai`, or an offset such as `+08:00` or `UTC+8`.
pub(crate) fn parse(typed: &str) -> Result<TimeZone, String> {
    let name = typed.trim().replace(' ', "_");
    let upper = name.to_uppercase();
    let bare = upper.trim_start_matches("UTC").trim_start_matches("GMT");
    if let Some(zone) = offset(bare) {
        return Ok(zone);
    }
    // Refuse abbreviations. The database's `EST` has no daylight saving time, which few people intend.
    let is_short = !bare.is_empty() && !name.contains('/') && name.len() <= 4;
    ZONES.get(&name).ok().filter(|_| !is_short).ok_or_else(|| {
        let names = Vec::from_iter(ZONES.available().map(|name| name.to_string()));
        let city = format!("/{}", upper.rsplit('/').next().unwrap_or_default());
        let near = names.iter().find(|it| it.to_uppercase().ends_with(&city));
        let near = near.map(String::as_str);
        let near = near.or_else(|| text::closest(&name, names.iter().map(String::as_str)));
        let hint = match near.filter(|_| !is_short) {
            Some(near) => format!("did you mean {near}?"),
            None => "give a name such as Asia/Shanghai or America/New_York, or UTC".to_owned(),
        };
        let name = text::one_line(text::head(typed, 60));
        format!("\"{name}\" isn't a time zone: {hint}")
    })
}

fn offset(typed: &str) -> Option<TimeZone> {
    let (sign, rest) = typed
        .split_at_checked(1)
        .filter(|(sign, _)| "+-".contains(sign))?;
    let pad = if rest.split(':').next()?.len() == 1 {
        "0"
    } else {
        ""
    };
    let parser = jiff::fmt::temporal::DateTimeParser::new();
    parser.parse_time_zone(format!("{sign}{pad}{rest}")).ok()
}

pub(crate) fn name(zone: &TimeZone) -> String {
    let offset = || zone.to_offset(Timestamp::UNIX_EPOCH).to_string();
    zone.iana_name().map_or_else(offset, str::to_owned)
}

/// `Mon 2027-01-04 09:00 CET`
pub(crate) fn show(time: Timestamp, zone: &TimeZone) -> String {
    let local = time.to_zoned_datetime(zone.clone());
    local.strftime("%a %F %R %Z").to_string()
}

/// Parses a time as people and models write it: `90m`, `17:30`, `tomorrow 09:00`, or a date and a
/// time. The time is in `zone` unless it names another zone.
pub(crate) fn when(typed: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let typed = typed.trim();
    let (lower, today) = (typed.to_lowercase(), zone.to_datetime(now).date());
    let (day, clock) = match lower.split_once(' ') {
        Some(("today", clock)) => (Some(today), clock),
        Some(("tomorrow", clock)) => (today.tomorrow().ok(), clock),
        Some((date, clock)) if date.len() == 10 => (date.parse().ok(), clock),
        _ => (Some(today), lower.as_str()),
    };
    let clock = clock.trim().trim_start_matches("at ");
    let half = || super::hours::minutes(clock).filter(|(_, says_half)| *says_half);
    let half = || {
        Time::midnight()
            .checked_add(SignedDuration::from_mins(half()?.0))
            .ok()
    };
    let clock = Time::strptime("%H:%M", clock).ok().or_else(half);
    let whole = || {
        typed
            .contains(':')
            .then(|| typed.parse::<DateTime>().ok())?
    };
    let local = day.zip(clock).map(|(day, clock)| day.to_datetime(clock));
    // A bare number could be an hour of the day, or any unit.
    let span = lower.trim_start_matches("in ").trim_start_matches('+');
    // And `1M` is a month to many.
    let has_unit = span.ends_with(char::is_alphabetic) && !typed.ends_with('M');
    let span = text::parse_span(span).ok().filter(|_| has_unit);
    (typed.parse().ok())
        .or_else(|| zone.to_timestamp(local.or_else(whole)?).ok())
        .or_else(|| Timestamp::from_second(now.checked_add(span?).ok()?.as_second()).ok())
        .ok_or_else(|| {
            "expected a time such as 17:30, \"tomorrow 09:00\", \"2027-01-04 09:00\" or 90m"
                .to_owned()
        })
}
