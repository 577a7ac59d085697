//! A role's working hours and days.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

pub(crate) const TICK: SignedDuration = SignedDuration::from_mins(10);
const DAY_MINUTES: i64 = 24 * 60;
const DAYS: [(&str, &str); 7] = [
    ("monday", "一"),
    ("tuesday", "二"),
    ("wednesday", "三"),
    ("thursday", "四"),
    ("friday", "五"),
    ("saturday", "六"),
    ("sunday", "日天"),
];

static DASH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*(?:[-–—~～至到]|\.\.|\bto\b)\s*").expect("it is tested"));
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([0-9]{1,2})(?:[:：.]([0-5][0-9])(?::00)?)?\s*(am|pm)?$").expect("it is tested")
});

/// With neither `span` nor `days`, the role is always on duty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hours {
    /// Start and end, in minutes after the midnight that begins the shift's day.
    pub(crate) span: Option<(i64, i64)>,
    /// Which weekdays are worked, starting with Monday.
    pub(crate) days: Option<[bool; 7]>,
    pub(crate) zone: Option<TimeZone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shift {
    /// The day on which it starts.
    pub(crate) day: Date,
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
}

impl Hours {
    pub(crate) fn are_kept(&self) -> bool {
        self.span.is_some() || self.days.is_some()
    }

    pub(crate) fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// The shift that is under way, or else the next.
    pub(crate) fn shift(&self, now: Timestamp) -> Option<Shift> {
        let from = self.zone().to_datetime(now).date().yesterday().ok()?;
        self.shifts(from).find(|shift| shift.end > now)
    }

    /// The shifts that start in the nine days from `from`. Nine days always include the next shift.
    pub(crate) fn shifts(&self, from: Date) -> impl Iterator<Item = Shift> {
        let (zone, (start, end)) = (self.zone(), self.span.unwrap_or((0, DAY_MINUTES)));
        let dates = std::iter::successors(Some(from), |day| day.tomorrow().ok()).take(9);
        let is_worked = |day: &Date| {
            (self.days).is_none_or(|days| days[day.weekday().to_monday_zero_offset() as usize])
        };
        dates.filter(is_worked).filter_map(move |day| {
            let midnight = day.to_datetime(Time::midnight());
            let at = |minutes| {
                let local = midnight.checked_add(SignedDuration::from_mins(minutes));
                zone.to_timestamp(local.ok()?).ok()
            };
            Some(Shift {
                day,
                start: at(start)?,
                end: at(end)?,
            })
        })
    }

    /// When the next shift starts, if none is under way.
    pub(crate) fn off_until(&self, now: Timestamp) -> Option<Timestamp> {
        let shift = self.are_kept().then(|| self.shift(now))??;
        (shift.start > now).then_some(shift.start)
    }

    /// The current working day. During a night shift, the day doesn't change at midnight.
    pub(crate) fn today(&self, now: Timestamp) -> Date {
        let current = self.shift(now).filter(|shift| shift.start <= now);
        current.map_or_else(|| self.zone().to_datetime(now).date(), |shift| shift.day)
    }
}

/// `09:00-18:00`, `9am to 6pm`, or `22:00-06:00` for a night shift.
pub(crate) fn span(typed: &str) -> Result<(i64, i64), String> {
    let lower = typed.trim().to_lowercase();
    let times = Vec::from_iter(DASH.split(&lower).map(minutes));
    let [Some((start, _)), Some((end, is_plain))] = times[..] else {
        return Err("expected one start and one end, as in 09:00-18:00".to_owned());
    };
    if start == DAY_MINUTES || start == end {
        return Err("the end must differ from the start; all day is 00:00-24:00".to_owned());
    }
    if end < start && !is_plain && end >= 60 && end + 12 * 60 > start {
        let (hour, minute) = (end / 60, end % 60);
        return Err(format!(
            "the end is ambiguous; write {}:{minute:02} for the afternoon, or {hour}:{minute:02}am for the next morning",
            hour + 12
        ));
    }
    Ok((start, if end < start { end + DAY_MINUTES } else { end }))
}

/// Parses a time of day into minutes after midnight, and whether it had `am` or `pm`.
pub(super) fn minutes(typed: &str) -> Option<(i64, bool)> {
    let parts = TIME.captures(typed)?;
    let number = |at| {
        parts
            .get(at)
            .map_or(Some(0), |it| it.as_str().parse::<i64>().ok())
    };
    let half = parts.get(3).map(|half| half.as_str());
    let hour = match (number(1)?, half) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    let minutes = hour * 60 + number(2)?;
    (minutes <= DAY_MINUTES).then_some((minutes, half.is_some()))
}

/// Names and ranges, such as `mon-fri` and `sunday`, in lower case.
pub(crate) fn days(typed: &[String]) -> Result<[bool; 7], String> {
    let mut days = [false; 7];
    for item in typed {
        let range = match item.as_str() {
            "weekdays" | "工作日" => "mon-fri",
            "weekend" | "weekends" | "周末" => "sat-sun",
            "all" | "daily" | "every day" | "每天" => "mon-sun",
            range => range,
        };
        let (first, last) = match Vec::from_iter(DASH.split(range).map(day))[..] {
            [Some(only)] => (only, only),
            [Some(first), Some(last)] => (first, last),
            _ => return Err("expected the names of days, as in mon-fri or [sat, sun]".to_owned()),
        };
        (0..=(last + 7 - first) % 7).for_each(|step| days[(first + step) % 7] = true);
    }
    Ok(days)
}

fn day(typed: &str) -> Option<usize> {
    let numeral = typed.strip_prefix('周').or(typed.strip_prefix("星期"));
    DAYS.iter().position(|(name, numerals)| match numeral {
        Some(numeral) => !numeral.is_empty() && numerals.contains(numeral),
        None => typed.len() >= 2 && name.starts_with(typed),
    })
}
