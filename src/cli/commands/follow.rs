//! `gitcrew log --follow`: streams the queue's new events and this machine's live transcripts.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::json;

use crate::attempt::live::{Line, Tail};
use crate::cli::{output, transcript};
use crate::format::{document, text};
use crate::history::Event;
use crate::ops;
use crate::queue::{Queue, WAIT_POLL};

const TAIL_POLL: Duration = Duration::from_millis(100);
/// The most events that are shown after one poll of the queue.
const EVENTS_AT_ONCE: usize = 500;
const ENTRY_LINES: usize = 12;

/// Follows the named task until it has finished, or the whole queue until interrupted. `name` is as
/// for [`Queue::log`], and `earlier` holds the events so far, newest first.
pub(super) async fn run(
    queue: &Queue,
    name: Option<&str>,
    earlier: Vec<Event>,
    as_json: bool,
) -> Result<()> {
    let mut snapshot = queue.snapshot();
    let task = name.map(|name| snapshot.find(name)).transpose()?;
    let folder = &queue.git().context("the queue has no state folder")?.folder;
    // If the task is already running, show the current attempt's transcript from its start.
    let began = task
        .as_ref()
        .and_then(|task| crate::format::record::time(task.claim.as_ref()?.started_at.as_deref()));
    let mut tail = Tail::open(folder, began.is_some())?;
    let mut show_lines = || {
        let is_wanted = |line: &&Line| {
            task.as_ref().is_none_or(|task| task.id == line.task) && Some(line.time) >= began
        };
        tail.read()?
            .iter()
            .filter(is_wanted)
            .for_each(|line| show_line(line, as_json));
        anyhow::Ok(())
    };
    let mut last = earlier.first().map(|event| event.commit.clone());
    earlier
        .iter()
        .rev()
        .for_each(|event| show_event(event, as_json));
    loop {
        let now = task
            .as_ref()
            .map(|task| snapshot.task(&task.file).or(snapshot.dependency(&task.id)));
        if now.is_some_and(|now| now.is_none_or(|now| now.state.is_finished())) {
            return Ok(());
        }
        let seen = snapshot.clone();
        let next = queue.until(WAIT_POLL, |latest| {
            Ok((latest.revision != seen.revision).then(|| latest.clone()))
        });
        tokio::pin!(next);
        snapshot = loop {
            show_lines()?;
            if let Ok(next) = tokio::time::timeout(TAIL_POLL, &mut next).await {
                break next?;
            }
        };
        show_lines()?;
        let events = ops::read::log_since(queue, name, last.as_ref(), EVENTS_AT_ONCE).await?;
        events
            .iter()
            .rev()
            .for_each(|event| show_event(event, as_json));
        last = events.first().map(|event| event.commit.clone()).or(last);
    }
}

fn show_event(event: &Event, as_json: bool) {
    if as_json {
        return output::print(document::raw(event).get());
    }
    let transition = &event.transition;
    let note = transition
        .note
        .as_deref()
        .map(|note| format!(": {}", output::fit(note, 200)));
    let what = format!(
        "{} {} {}{}",
        transition.by.as_deref().unwrap_or_default(),
        transition.action.in_words(),
        transition.task.as_deref().unwrap_or_default(),
        note.unwrap_or_default()
    );
    output::print(&format!(
        "{} {}",
        clock_time(event.time),
        console::style(text::one_line(&what)).bold()
    ));
}

fn show_line(line: &Line, as_json: bool) {
    if as_json {
        let Line {
            time,
            task,
            agent,
            entry,
        } = line;
        return output::print(
            &json!({"time": time, "task": task, "by": agent, "entry": entry}).to_string(),
        );
    }
    for said in transcript::lines(&line.entry, ENTRY_LINES) {
        output::print(&format!(
            "{} {}  {said}",
            clock_time(line.time),
            output::fit(&line.task, 30)
        ));
    }
}

fn clock_time(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%T")
        .to_string()
}
