//! Times, hours, keywords, schedules and messages, as people write them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::ambient::{Ambient, MOST_ITEMS};
use super::hours::{self, Hours};
use super::interests::{Haystack, Interests, Keyword};
use super::schedule::Schedule;
use super::signal::{CRITICAL, Form, NORMAL, Signal};
use super::zone;

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

fn schedule(text: &str) -> Result<Schedule, String> {
    Schedule::parse("schedules/s.yaml", text.as_bytes()).map_err(|flaw| flaw.to_string())
}

/// The first due times after `from`, as `day hour:minute` in UTC.
fn due(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
    let text = format!("cron: '{cron}'\ntimezone: {zone}\ntask: {{type: a, input: b}}");
    let schedule = schedule(&text).unwrap();
    let times = std::iter::successors(schedule.after(at(from)), |due| schedule.after(*due));
    let shown = times.map(|due| due.strftime("%d %R").to_string());
    shown.take(count).collect()
}

#[test]
fn a_time_that_the_clocks_skip_or_repeat_is_due_once() {
    let spring = due("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00Z", 3);
    assert_eq!(spring, ["27 01:30", "28 01:00", "29 00:30"]);
    let autumn = due("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00Z", 3);
    assert_eq!(autumn, ["30 00:30", "31 00:30", "01 01:30"]);
    // Asked from within the repeated hour, as a worker that was just started would.
    let within = due("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10Z", 1);
    assert_eq!(within, ["01 01:30"]);
    let midnight = due("0 0 * * *", "America/Santiago", "2027-09-04T00:00Z", 3);
    assert_eq!(midnight, ["04 04:00", "05 04:00", "06 03:00"]);
}

#[test]
fn what_runs_every_hour_follows_the_real_hours() {
    for day in ["2027-03-28", "2027-10-31"] {
        let times = due("15 * * * *", "Europe/Berlin", &format!("{day}T00:00Z"), 4);
        let clocks: Vec<_> = times.iter().map(|time| &time[3..]).collect();
        assert_eq!(clocks, ["00:15", "01:15", "02:15", "03:15"], "{day}");
    }
}

#[test]
fn a_mistake_in_a_schedule_is_named() {
    const TASK: &str = "task: {type: a, input: b}";
    for (text, cause) in [
        (format!("cron: 0 0 9 * * *\n{TASK}"), "five fields"),
        (format!("cron: 0 25 * * *\n{TASK}"), "`cron`"),
        (
            format!("cron: '*/90 * * * *'\n{TASK}"),
            "minute can't take one of 90",
        ),
        (format!("cron: 0 9 * * fri-mon\n{TASK}"), "wrap around"),
        (
            "cron: '@daily'\ntask: {type: a, input: b, enabled: no}".to_owned(),
            "remove its indent",
        ),
        (format!("cron: 0 9 30 2 *\n{TASK}"), "no date fits"),
        (format!("cron: */5 * * * *\n{TASK}"), "in quotes"),
        (
            format!("cron: '@daily'\ntimezone: EST\n{TASK}"),
            "isn't a time zone",
        ),
        (
            format!("cron: '@daily'\ntimezone: berlin\n{TASK}"),
            "Europe/Berlin",
        ),
        (
            format!("cron: '@daily'\ntime_zone: UTC\n{TASK}"),
            "`timezone`",
        ),
        (
            format!("cron: '@daily'\nmissed: some\n{TASK}"),
            "latest, all, skip",
        ),
        (format!("cron: '@daily'\nflow: f\n{TASK}"), "exactly one"),
        (
            "cron: '@daily'\ntask: {id: a, type: a, input: b}".to_owned(),
            "remove `id`",
        ),
        ("cron: '@daily'\ntask: {input: b}".to_owned(), "`task`"),
        ("cron: '@daily'\nevent: {payload: b}".to_owned(), "`kind`"),
    ] {
        let why = schedule(&text).unwrap_err();
        assert!(why.contains(cause), "{text}: {why}");
    }
    let unknown =
        schedule("cron: '@daily'\ntimezone: UTC\ntask: {type: a, input: '{{date}} {{ today }}'}");
    assert!(
        unknown.unwrap().warnings[0]
            .cause
            .starts_with("{{ today }} stays")
    );
}

#[test]
fn a_time_is_read_in_the_given_zone_unless_it_names_its_own() {
    let (zone, now) = (zone::parse("UTC+8").unwrap(), at("2027-01-04T01:00Z"));
    for (typed, meant) in [
        ("17:30", "2027-01-04T09:30Z"),
        ("Tomorrow at 9:00", "2027-01-05T01:00Z"),
        ("2027-02-01 09:00", "2027-02-01T01:00Z"),
        ("2027-02-01T09:00", "2027-02-01T01:00Z"),
        ("2027-02-01T09:00Z", "2027-02-01T09:00Z"),
        ("tomorrow 9AM", "2027-01-05T01:00Z"),
        ("in 90m", "2027-01-04T02:30Z"),
    ] {
        assert_eq!(zone::when(typed, &zone, now), Ok(at(meant)), "{typed}");
    }
    for vague in ["9", "2027-02-01", "soon", "25:00", "1M"] {
        assert!(zone::when(vague, &zone, now).is_err(), "{vague}");
    }
}

#[test]
fn hours_and_days_are_read_as_people_write_them() {
    for typed in [
        "09:00-18:00",
        "9-18",
        "9am to 6pm",
        "9：00～18：00",
        "09.00 – 18.00",
    ] {
        assert_eq!(hours::span(typed), Ok((540, 1080)), "{typed}");
    }
    assert_eq!(hours::span("22:00-06:00"), Ok((1320, 1800)));
    assert!(hours::span("9-5").unwrap_err().contains("17:00"));
    let days = |typed: &str| hours::days(&[typed.to_owned()]).map(|days| days.map(u8::from));
    for typed in ["mon-fri", "monday to friday", "weekdays", "周一至周五"] {
        assert_eq!(days(typed), Ok([1, 1, 1, 1, 1, 0, 0]), "{typed}");
    }
    assert_eq!(days("sun-thu"), Ok([1, 1, 1, 1, 0, 0, 1]));
    assert!(days("1-5").is_err());
}

#[test]
fn a_night_shift_belongs_to_the_day_on_which_it_starts() {
    let hours = Hours {
        span: hours::span("22:00-06:00").ok(),
        days: hours::days(&["fri".to_owned()]).ok(),
        zone: Some(TimeZone::UTC),
    };
    let saturday = at("2027-01-09T05:59Z");
    assert_eq!(hours.off_until(saturday), None);
    assert_eq!(hours.today(saturday).to_string(), "2027-01-08");
    let next = hours.off_until(at("2027-01-09T06:00Z"));
    assert_eq!(next, Some(at("2027-01-15T22:00Z")));
}

#[test]
fn a_keyword_matches_whole_words_and_runs_of_chinese() {
    let finds = |keyword: &str, text: &str| {
        let interests = Interests {
            keywords: vec![Keyword::new(keyword, 1.0).unwrap()],
            threshold: None,
        };
        !interests.matches(&Haystack::new(text)).is_empty()
    };
    assert!(finds("pr", "new_PR from github") && !finds("pr", "price"));
    assert!(finds("deploy*", "Deployment failed") && !finds("deploy*", "redeploy"));
    assert!(finds("test failed", "the test_failed") && !finds("test failed", "failed test"));
    assert!(finds("故障", "数据库故障了") && !finds("故障", "故事"));
    assert!(finds("C++", "in c++.") && !finds("C++", "in C"));
    assert!(finds("*", "anything"));
    let event = br#"{"source": "a", "kind": "b", "payload": {"outage": false, "note": "calm"}}"#;
    let words = Signal::parse_event(event).unwrap().words();
    assert!(finds("calm", &words) && !finds("outage", &words));
}

#[test]
fn a_message_is_json_yaml_or_plain_text() {
    let read = |file: &str, text: &str| {
        let read = Signal::parse_message(Form::Message, "ceo", file, text.as_bytes());
        read.map(|it| (it.text, it.priority))
            .map_err(|flaw| flaw.cause)
    };
    let said = |priority| Ok(("你好\nthere".to_owned(), priority));
    assert_eq!(read("a.md", "\u{feff}你好\r\nthere\r\n"), said(NORMAL));
    assert_eq!(read("a.yml", "text: 1.10").unwrap().0, "1.10");
    let yaml = "priority: Emergency\ntext: |\n  你好\n  there";
    assert_eq!(read("a.yaml", yaml), said(CRITICAL));
    assert_eq!(
        read("a.JSON", r#"{"to": "CEO", "text": "你好\nthere"}"#),
        said(NORMAL)
    );
    for (file, text, cause) in [
        ("a.md", "Priority: critical\n\nFire", "no headers"),
        (
            "a.json",
            r#"{"text": "a", "priorty": "high"}"#,
            "`priority`",
        ),
        ("a.json", r#"{"text": "a", "to": "coo"}"#, "make them agree"),
        ("a.txt", " \n", "no text"),
        ("a.db", "a\0b", "text"),
    ] {
        let why = read(file, text).unwrap_err();
        assert!(why.contains(cause), "{text}: {why}");
    }
}

#[test]
fn a_flood_of_trifles_pushes_nothing_else_out_of_the_buffer() {
    let event = |kind: &str| {
        let text = format!(r#"{{"source": "s", "kind": "{kind}"}}"#);
        Signal::parse_event(text.as_bytes()).unwrap()
    };
    let (mut buffer, now) = (Ambient::default(), Timestamp::UNIX_EPOCH);
    let letter = Signal::message(Form::Message, "ann", "hello", 1.0).unwrap();
    buffer.add(&letter, 0.1, now);
    buffer.add(&event("relevant"), 0.2, now);
    (0..100).for_each(|_| buffer.add(&event("trifle"), 0.0, now));
    let lines = buffer.lines();
    assert_eq!(lines.len(), MOST_ITEMS + 1);
    assert!(lines[0].ends_with("hello") && lines[1].ends_with("relevant from s"));
    assert_eq!(lines[MOST_ITEMS], "and 82 more, which mattered less");
}
