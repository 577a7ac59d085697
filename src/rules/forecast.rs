//! What limits a queue's pace, and how long the rest will take. It trusts the calendars.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::explain::{Explainer, Phase};
use super::snapshot::Snapshot;
use crate::model::record::{self, AttemptRecord, State};
use crate::model::task::Task;
use crate::model::text;

/// The pace is that of this many of the latest attempts, or a whole commit's if that is more.
const SAMPLE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bottleneck {
    /// Tasks are ready, and nothing is running.
    Workers,
    /// Tasks spend most of their time waiting for a push.
    Pushes,
    /// Tasks are ready, and the workers are busy.
    Slots,
    /// The rest wait for running tasks or for a time.
    Dependencies,
    /// The rest wait for a person.
    People,
}

#[derive(Debug, Default)]
pub(crate) struct Forecast {
    pub(crate) bottleneck: Option<Bottleneck>,
    pub(crate) tasks_per_minute: Option<f64>,
    pub(crate) left: Option<Duration>,
}

impl Bottleneck {
    /// `interval` is the time between pushes that the queue is held to, or zero.
    pub(crate) fn describe(self, interval: Duration) -> String {
        match self {
            Self::Workers => "workers; tasks are ready and none is running".to_owned(),
            Self::Pushes if interval.is_zero() => {
                "pushes; tasks wait for them longer than they run, so use more slots on fewer workers".to_owned()
            }
            Self::Pushes => format!(
                "pushes, held to one every {}; use more slots on fewer workers, or raise pushes_per_minute in gitcrew.json",
                text::span(interval)
            ),
            Self::Slots => "slots; more tasks are ready than the workers take, so add slots or workers".to_owned(),
            Self::Dependencies => "dependencies; the rest wait for other tasks or for a time".to_owned(),
            Self::People => "people; the rest can't start until someone acts".to_owned(),
        }
    }
}

pub(crate) fn forecast(snapshot: &Snapshot, tasks: &[Arc<Task>], now: Timestamp) -> Forecast {
    let explainer = Explainer::new(snapshot, now);
    let stuck = explainer.stuck();
    let unfinished: Vec<_> = tasks
        .iter()
        .filter(|task| !task.state.is_finished())
        .collect();
    let moving = unfinished.iter().filter(|task| {
        matches!(task.state, State::Pending | State::Assigned)
            && !stuck.contains_key(task.file.as_str())
    });
    let phases: Vec<_> = moving.map(|task| explainer.task(task).0).collect();
    let (is_running, is_ready) = (
        phases.contains(&Phase::Stored(State::Assigned)),
        phases.contains(&Phase::Ready),
    );
    let latest = latest_attempts(tasks, now);
    let (ran, held) = (latest.iter())
        .filter_map(|(attempt, period)| Some((attempt.run_seconds?, seconds(period.0, period.1))))
        .fold((0.0, 0.0), |sums, (ran, held)| {
            (sums.0 + ran, sums.1 + held)
        });
    let bottleneck = match (is_running, is_ready) {
        _ if unfinished.is_empty() => None,
        _ if phases.is_empty() => Some(Bottleneck::People),
        (false, true) => Some(Bottleneck::Workers),
        (true, _) if ran < held / 2.0 => Some(Bottleneck::Pushes),
        (true, true) => Some(Bottleneck::Slots),
        _ => phases
            .contains(&Phase::Blocked)
            .then_some(Bottleneck::Dependencies),
    };
    let per_second = pace(&latest, now).filter(|_| is_running);
    Forecast {
        bottleneck,
        tasks_per_minute: per_second.map(|pace| pace * 60.0),
        left: per_second
            .and_then(|pace| Duration::try_from_secs_f64(phases.len() as f64 / pace).ok()),
    }
}

type Timed<'a> = (&'a AttemptRecord, (Timestamp, Timestamp));

/// The latest tasks' last attempts, newest first, back to when the queue last stood still.
fn latest_attempts(tasks: &[Arc<Task>], now: Timestamp) -> Vec<Timed<'_>> {
    let finished = tasks.iter().filter(|task| task.state.is_finished());
    let mut attempts: Vec<_> = finished
        .filter_map(|task| {
            task.attempts
                .last()
                .and_then(|attempt| Some((attempt, attempt.period()?)))
        })
        .collect();
    attempts.sort_by_key(|(_, (_, ended))| std::cmp::Reverse(*ended));
    let claims = tasks
        .iter()
        .filter_map(|task| record::time(task.claim.as_ref()?.started_at.as_deref()));
    let mut busy_since = claims.min().unwrap_or(now);
    let (mut count, mut last_end) = (0, None);
    for (_, (started, ended)) in &attempts {
        let is_full = count >= SAMPLE
            && last_end != Some(ended)
            && attempts[0].1.1 != attempts[count - 1].1.1;
        if is_full || seconds(*ended, busy_since) > 60.0 {
            break;
        }
        (count, last_end, busy_since) = (count + 1, Some(ended), busy_since.min(*started));
    }
    attempts.truncate(count);
    attempts
}

/// Tasks a second. Those of the oldest commit only mark when the count begins, unless it is the only one.
fn pace(latest: &[Timed<'_>], now: Timestamp) -> Option<f64> {
    let (newest, (oldest_start, oldest)) = (latest.first()?.1.1, latest.last()?.1);
    let (count, since) = match latest
        .iter()
        .filter(|(_, (_, ended))| *ended > oldest)
        .count()
    {
        0 => (latest.len(), oldest_start),
        later => (later, oldest),
    };
    // Results come in bursts, so a silence counts only once it has outlasted the sample.
    let span = seconds(since, newest).max(seconds(newest, now));
    (span > 0.0).then(|| count as f64 / span)
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    from.duration_until(to).as_secs_f64()
}
