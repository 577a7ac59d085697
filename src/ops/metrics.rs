//! The queue's figures for a monitoring system, in Prometheus's text format.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use jiff::Timestamp;

use super::view::budgets;
use super::{Explainer, Phase, Snapshot};
use crate::format::commit::CommitAction::{Claimed, Completed, Failed, Released, Requeued};
use crate::format::record::State;
use crate::format::task::Task;
use crate::format::text;
use crate::queue::Queue;
use crate::rules::lifecycle::leases;

/// Further types are counted together, so that a queue can't make a series for each task.
const MOST_TYPES: usize = 100;
const OTHER_TYPES: &str = "(other)";

pub(crate) struct Metric {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Vec<(&'static str, String)>, f64)>,
}

/// What was ready at the last look. A task's file doesn't say when a pause, or a push by hand, let it start.
#[derive(Default)]
pub(crate) struct Waits {
    looked: Option<Timestamp>,
    /// By a task's file and how many attempts it has had.
    since: HashMap<(String, usize), Timestamp>,
}

/// It reads none of a large archive.
pub(crate) fn of(queue: &Queue, is_reachable: bool, waits: &mut Waits) -> Vec<Metric> {
    let (snapshot, now, traffic) = (queue.snapshot(), queue.clock().calendar(), queue.traffic());
    let explainer = Explainer::new(&snapshot, now);
    let last = std::mem::take(waits);
    waits.looked = Some(now);
    let mut open = Metric::new("tasks", "Unfinished tasks, by phase and type.");
    let mut oldest = Metric::new(
        "oldest_ready_task_age_seconds",
        "How long the longest-waiting ready task of a type has been ready.",
    );
    let mut types = BTreeMap::<&str, (BTreeMap<&str, f64>, f64)>::new();
    // A type with no task still has its series, so that a scaler sees zero and not a gap.
    let offered = snapshot
        .registry()
        .agents
        .iter()
        .flat_map(|agent| &agent.capabilities);
    let kinds = snapshot
        .unfinished()
        .map(|task| kind(task))
        .chain(offered.map(String::as_str));
    for kind in kinds.filter(|kind| *kind != crate::format::registry::ANY) {
        if types.len() < MOST_TYPES {
            types.entry(kind).or_default();
        }
    }
    for task in snapshot.unfinished() {
        let kind = Some(kind(task)).filter(|kind| types.contains_key(kind));
        let (phases, age) = types.entry(kind.unwrap_or(OTHER_TYPES)).or_default();
        let phase = explainer.task(task).0;
        *phases.entry(phase.as_str()).or_default() += 1.0;
        if phase == Phase::Ready {
            let key = (task.file.clone(), task.attempts.len());
            let since = (last.since.get(&key).copied())
                .or_else(|| ready_since(&snapshot, task).max(last.looked))
                .map_or(now, |since| since.min(now));
            waits.since.insert(key, since);
            *age = age.max(since.duration_until(now).as_secs_f64());
        }
    }
    for (kind, (mut phases, age)) in types {
        phases.entry(Phase::Ready.as_str()).or_default();
        phases.entry(State::Assigned.as_str()).or_default();
        for (phase, count) in phases {
            open.add(&[("phase", phase), ("type", kind)], count);
        }
        oldest.add(&[("type", kind)], age);
    }

    let mut finished = Metric::new(
        "finished_tasks",
        "Tasks that have ended, archived or not, by state.",
    );
    let unread = snapshot.out_of_reach();
    for state in State::FINISHED {
        let read = snapshot
            .at_hand()
            .filter(|task| task.state == state)
            .count();
        finished.add(
            &[("state", state.as_str())],
            (read + unread.get(&state).unwrap_or(&0)) as f64,
        );
    }
    let mut attempts = Metric::new(
        "attempt_events_total",
        "Claims, and the endings that workers have recorded.",
    );
    for event in [Claimed, Completed, Requeued, Failed, Released].map(|action| action.to_string()) {
        attempts.add(
            &[("event", &event)],
            traffic.actions.get(&event).copied().unwrap_or(0) as f64,
        );
    }
    let mut dollars = Metric::new(
        "budget_dollars",
        "Today's budgets in dollars. The whole queue's has no agent.",
    );
    let mut tokens = Metric::new(
        "budget_tokens",
        "Today's budgets in tokens. The whole queue's has no agent.",
    );
    for budget in budgets::today(&snapshot, now) {
        for (part, amount) in budget.parts() {
            let labels = [
                ("agent", budget.agent().unwrap_or_default()),
                ("part", part),
            ];
            if let Some(usd) = amount.usd {
                dollars.add(&labels, usd.into());
            }
            if let Some(count) = amount.tokens {
                tokens.add(&labels, count as f64);
            }
        }
    }
    let single = |name, help, value| {
        let mut metric = Metric::new(name, help);
        metric.add(&[], value);
        metric
    };
    vec![
        open,
        oldest,
        finished,
        attempts,
        single(
            "pushes_total",
            "Commits that have landed, from all writers.",
            traffic.pushes as f64,
        ),
        single(
            "lost_races_total",
            "Pushes that lost to another, as told by the commits that landed.",
            traffic.lost_races as f64,
        ),
        single(
            "busy_workers",
            "Workers that hold a task.",
            leases::fleet(&snapshot).len() as f64,
        ),
        dollars,
        tokens,
        single(
            "remote_up",
            "1 if the last look at the remote worked. Otherwise the other figures are old.",
            f64::from(is_reachable),
        ),
    ]
}

fn kind(task: &Task) -> &str {
    text::head(task.kind.as_deref().unwrap_or_default(), 100)
}

/// The latest of the times that a ready task had to wait for.
fn ready_since(snapshot: &Snapshot, task: &Task) -> Option<Timestamp> {
    let earlier = task
        .depends_on
        .iter()
        .flat_map(|name| snapshot.prerequisites(name));
    let own = [
        task.created_at,
        task.updated_at(),
        task.not_before,
        task.retry_time(),
    ];
    earlier.map(|task| task.updated_at()).chain(own).max()?
}

impl Metric {
    fn new(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            samples: Vec::new(),
        }
    }

    fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        let labels = labels
            .iter()
            .map(|(name, value)| (*name, (*value).to_owned()));
        self.samples.push((labels.collect(), value));
    }
}

pub(crate) fn to_text(metrics: &[Metric]) -> String {
    let mut text = String::new();
    for Metric {
        name,
        help,
        samples,
    } in metrics
    {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            text,
            "# HELP gitcrew_{name} {help}\n# TYPE gitcrew_{name} {kind}"
        );
        for (labels, value) in samples {
            let escaped = |value: &str| {
                value
                    .replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n")
            };
            let labels = Vec::from_iter(
                labels
                    .iter()
                    .map(|(name, value)| format!("{name}=\"{}\"", escaped(value))),
            );
            let labels = if labels.is_empty() {
                String::new()
            } else {
                format!("{{{}}}", labels.join(","))
            };
            let _ = writeln!(text, "gitcrew_{name}{labels} {value}");
        }
    }
    text
}
