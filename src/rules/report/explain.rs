//! Says, in words, why a task isn't running and why a queue is quiet.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::problems;
use crate::format::builtin::Builtin;
use crate::format::record::{self, Claim, State};
use crate::format::registry::{Agent, same_agent};
use crate::format::task::{SKIP_REASON, Task};
use crate::format::{limits, text};
use crate::rules::features::merge_tasks;
use crate::rules::graph;
use crate::rules::lifecycle::readiness::{self, Obstacle};
use crate::rules::lifecycle::{presence, quarantine, suspension};
use crate::rules::policy::budget::Shortfall;
use crate::rules::policy::review::{self, Stage};
use crate::rules::policy::{gate, grant, places};
use crate::rules::snapshot::{Lane, Snapshot};

/// A task's state, with `pending`, `assigned`, `waiting` and `completed` subdivided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Ready,
    /// Waits for another task or for a time.
    Blocked,
    /// Waits for a person.
    Held,
    Stale,
    /// Its result waits for its reviewer.
    Reviewing,
    /// Assigned, to a holder that hasn't been heard for its whole lease.
    Silent,
    Stored(State),
}

impl Phase {
    pub(crate) fn parse(word: &str) -> Result<Self, String> {
        let mut derived = [
            Self::Ready,
            Self::Blocked,
            Self::Held,
            Self::Stale,
            Self::Reviewing,
            Self::Silent,
        ]
        .into_iter();
        match derived.find(|phase| word.trim().eq_ignore_ascii_case(phase.as_str())) {
            Some(phase) => Ok(phase),
            None => State::parse(word).map(Self::Stored).map_err(|expected| {
                format!("{expected}, ready, blocked, held, reviewing, stale, silent")
            }),
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Blocked => "blocked",
            Self::Held => "held",
            Self::Stale => "stale",
            Self::Reviewing => "reviewing",
            Self::Silent => "silent",
            Self::Stored(state) => state.as_str(),
        }
    }
}

pub(crate) struct Explainer<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    /// The description of its cycle for each task that is in one, by the task's file.
    cycles: OnceCell<HashMap<String, Arc<str>>>,
    steps: OnceCell<merge_tasks::Steps<'a>>,
}

impl<'a> Explainer<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, now: Timestamp) -> Self {
        Self {
            snapshot,
            now,
            steps: OnceCell::new(),
            cycles: OnceCell::new(),
        }
    }

    fn cycle_of(&self, task: &Task) -> Option<&Arc<str>> {
        let members = |cycle: graph::Cycle| {
            let description = Arc::<str>::from(cycle.description);
            (cycle.files.into_iter()).map(move |file| (file, description.clone()))
        };
        let cycles = || graph::cycles(self.snapshot).into_iter().flat_map(members);
        (self.cycles.get_or_init(|| cycles().collect())).get(&task.file)
    }

    /// Where `task` stands and, unless it is running or done, why.
    pub(crate) fn task(&self, task: &Task) -> (Phase, Option<String>) {
        let why = match task.state {
            State::Pending if gate::wait(task).is_some() => {
                let gate = gate::describe(task);
                return match readiness::upstream(self.snapshot, task) {
                    Some(Obstacle::Held(why)) => (Phase::Held, Some(why)),
                    Some(other) => (Phase::Blocked, Some(format!("{other}, and then {gate}"))),
                    None => (Phase::Stored(State::Waiting), Some(gate)),
                };
            }
            State::Pending => return self.pending(task),
            State::Completed if let Some(why) = task.why_stale() => {
                return (Phase::Stale, Some(format!("it {why}; `retry` it")));
            }
            _ if task.is_closed_at_source() => Some("closed at its source".to_owned()),
            State::Completed => self.merged(task),
            State::Cancelled => merge_tasks::is_superseded(self.snapshot, task).then(|| {
                "superseded, since its task went back for another attempt or was rejected"
                    .to_owned()
            }),
            State::Assigned if let Some(why) = self.silence(task) => {
                return (Phase::Silent, Some(why));
            }
            State::Assigned => self.unleased(task),
            State::Waiting => match review::stage(self.snapshot, task) {
                None | Some(Stage::Person(_)) => Some(decision(self.snapshot, task)),
                Some(Stage::Open(review)) => {
                    let why = match self.task(review) {
                        (_, Some(why)) => format!("waits for its review {}: {why}", review.id),
                        (_, None) => {
                            format!("waits for its review {}, which is running", review.id)
                        }
                    };
                    return (Phase::Reviewing, Some(why));
                }
                Some(_) => {
                    return (
                        Phase::Reviewing,
                        Some("its review goes on with the next commit of any worker".to_owned()),
                    );
                }
            },
            State::Skipped if task.is_declined() && task.unapproved.is_some() => Some(format!(
                "its start was rejected; `gitcrew log {}` has any note",
                task.id
            )),
            State::Skipped => Some(
                task.text(SKIP_REASON)
                    .unwrap_or_else(|| "set to skipped by hand".to_owned()),
            ),
            State::Suspended => Some(suspension::describe(self.snapshot, task)),
            State::Failed => Some(match (task.last_error(), task.result()) {
                (Some(error), _) => error.to_owned(),
                // Someone who uses only git has nowhere but `result` to give the reason.
                (None, Some(said)) if task.attempts.is_empty() => format!(
                    "set to failed by hand: {}",
                    text::abridge(&said, limits::ERROR_BYTES)
                ),
                (None, _) => "set to failed by hand".to_owned(),
            }),
        };
        (Phase::Stored(task.state), why)
    }

    /// Whether a pause is all that holds `task`.
    pub(crate) fn is_paused(&self, task: &Task) -> bool {
        task.state == State::Pending
            && readiness::pause(self.snapshot, task).is_some()
            && matches!(
                readiness::obstacle(self.snapshot, task, self.now),
                Some(Obstacle::Paused(_))
            )
    }

    /// Which budget `task` waits for, if it could start otherwise.
    pub(crate) fn lack_of_money(&self, task: &Task) -> Option<String> {
        if task.state != State::Pending
            || readiness::obstacle(self.snapshot, task, self.now).is_some()
        {
            return None;
        }
        let shortfall = readiness::shortfall(self.snapshot, task, self.now)?;
        let applies =
            matches!(shortfall, Shortfall::Spent(_)) || readiness::seems_paid(self.snapshot, task);
        applies.then(|| shortfall.to_string())
    }

    /// The tasks that only a person can unblock, by file, each with the root cause.
    pub(crate) fn stuck(&self) -> HashMap<&'a str, Arc<str>> {
        self.behind(&[Phase::Held])
    }

    /// [`Self::stuck`], with the tasks that wait for a person's decision and those that wait for them.
    pub(crate) fn stuck_or_waiting(&self) -> HashMap<&'a str, Arc<str>> {
        self.behind(&[Phase::Held, Phase::Stored(State::Waiting)])
    }

    /// The tasks in one of `phases`, and those that can't go on until they do.
    fn behind(&self, phases: &[Phase]) -> HashMap<&'a str, Arc<str>> {
        let mut next = Vec::new();
        for task in self.snapshot.unfinished() {
            if let (phase, Some(why)) = self.task(task)
                && phases.contains(&phase)
            {
                next.push((task, Arc::<str>::from(format!("{}: {why}", task.id))));
            }
        }
        let (mut stuck, mut downstream) = (HashMap::new(), graph::Downstream::default());
        while let Some((task, why)) = next.pop() {
            if stuck.insert(task.file.as_str(), why.clone()).is_some() {
                continue;
            }
            let dependents = downstream.of(self.snapshot, task);
            next.extend(dependents.map(|dependent| (dependent, why.clone())));
            next.extend(
                self.snapshot
                    .reviewed_by(task)
                    .map(|author| (author, why.clone())),
            );
            let can_only_wait = |watcher: &&Arc<Task>| {
                let is_over =
                    |it: &Arc<Task>| it.state.is_finished() || stuck.contains_key(it.file.as_str());
                matches!(
                    readiness::upstream(self.snapshot, watcher),
                    Some(Obstacle::Upstream(..))
                ) && graph::watched(self.snapshot, watcher).all(is_over)
            };
            let watchers = self.snapshot.watchers(&task.id).filter(can_only_wait);
            next.extend(watchers.map(|watcher| (watcher, why.clone())));
            let is_stuck = |id| {
                let subtask = self.snapshot.dependency(id);
                subtask.is_some_and(|subtask| stuck.contains_key(subtask.file.as_str()))
            };
            let parent = suspension::waiter(self.snapshot, task).filter(|parent| {
                !suspension::is_ripe(self.snapshot, parent)
                    && suspension::open(self.snapshot, suspension::awaited(parent)).all(is_stuck)
            });
            next.extend(parent.map(|parent| (parent, why)));
        }
        stuck
    }

    /// Why `tasks` aren't moving, most pressing first. Tasks with the same reason share a line.
    pub(crate) fn queue(&self, tasks: &[Arc<Task>]) -> Vec<String> {
        if tasks.is_empty() {
            let none = if self.snapshot.unreadable().next().is_some() {
                "no task can be read"
            } else {
                "the queue is empty; `gitcrew add` publishes a task"
            };
            return vec![none.to_owned()];
        }
        let mut reasons = BTreeMap::<(Phase, String), Vec<&str>>::new();
        for task in tasks {
            let only_waits = || {
                matches!(
                    readiness::obstacle(self.snapshot, task, self.now),
                    Some(Obstacle::Upstream(..))
                )
            };
            match self.task(task) {
                (Phase::Blocked, _) if only_waits() => {}
                (Phase::Stored(State::Failed), _)
                    if merge_tasks::is_superseded(self.snapshot, task) => {}
                (
                    Phase::Stored(State::Completed | State::Cancelled | State::Skipped)
                    | Phase::Reviewing,
                    _,
                ) => {}
                (phase, Some(why)) => reasons.entry((phase, why)).or_default().push(&task.id),
                (_, None) => {}
            }
        }
        let mut lines: Vec<_> = reasons
            .into_iter()
            .map(|((phase, why), ids)| match ids.as_slice() {
                [id] => format!("{id} is {}: {why}", phase.as_str()),
                _ => format!(
                    "{} and {} more are {}: {why}",
                    ids[0],
                    ids.len() - 1,
                    phase.as_str()
                ),
            })
            .collect();
        if tasks
            .iter()
            .all(|task| task.state.is_finished() && !task.is_stale())
        {
            lines.insert(0, "every task has finished".to_owned());
        }
        lines
    }

    /// Such as "3m ago". `time` comes from another machine's clock, which may disagree with ours.
    pub(crate) fn ago(&self, time: Timestamp) -> String {
        match std::time::Duration::try_from(time.duration_until(self.now)) {
            Ok(age) if age.as_secs() >= 5 => format!("{} ago", text::span(age)),
            _ => "just now".to_owned(),
        }
    }

    fn pending(&self, task: &Task) -> (Phase, Option<String>) {
        let (phase, why) = match (
            readiness::obstacle(self.snapshot, task, self.now),
            self.cycle_of(task),
        ) {
            (Some(Obstacle::Held(why)), _) => (Phase::Held, why),
            (Some(paused @ Obstacle::Paused(_)), _) => (Phase::Held, paused.to_string()),
            (_, Some(cycle)) => (Phase::Held, format!("it is in {cycle}")),
            (Some(back_off @ Obstacle::BackOff(_)), _) => (
                Phase::Blocked,
                format!(
                    "{back_off} after: {}",
                    task.last_error().unwrap_or("a failure")
                ),
            ),
            (Some(obstacle), _) => (Phase::Blocked, obstacle.to_string()),
            (None, _)
                if let Some((agent, duty)) =
                    readiness::first_back(self.snapshot, task, self.now) =>
            {
                (
                    Phase::Blocked,
                    format!("{agent} is {}", duty.describe(self.snapshot, agent)),
                )
            }
            (None, _) if let Some(why) = places::at_limit(self.snapshot, task) => {
                (Phase::Blocked, why)
            }
            (None, _) => match readiness::shortfall(self.snapshot, task, self.now) {
                Some(Shortfall::Spent(why)) => (Phase::Held, why),
                Some(shortfall) if !readiness::seems_paid(self.snapshot, task) => (
                    Phase::Ready,
                    format!("{}; if it costs money: {shortfall}", self.ready(task)),
                ),
                Some(shortfall) => (Phase::Blocked, shortfall.to_string()),
                None => match grant::needs(&Lane::of(task)) {
                    Some(needs) => (Phase::Ready, format!("{}; {needs}", self.ready(task))),
                    None => (Phase::Ready, self.ready(task)),
                },
            },
        };
        (phase, Some(why))
    }

    /// Whether the task's commit is merged. `None` for an archived task, where that takes reading
    /// the archive.
    fn merged(&self, task: &Task) -> Option<String> {
        self.steps_of(task)?.describe(task)
    }

    /// Whether the task has completed with a commit that nobody has merged or asked to have merged.
    pub(crate) fn awaits_merge(&self, task: &Task) -> bool {
        let landing = self.steps_of(task).and_then(|steps| steps.landing(task));
        matches!(landing, Some(merge_tasks::Landing::Awaited))
    }

    fn steps_of(&self, task: &Task) -> Option<&merge_tasks::Steps<'a>> {
        task.completed_work().filter(|_| !task.is_archived())?;
        Some(
            self.steps
                .get_or_init(|| merge_tasks::Steps::at_hand(self.snapshot)),
        )
    }

    fn ready(&self, task: &Task) -> String {
        let waits = self.waits_for(task);
        if quarantine::is_suspect(self.snapshot, task) {
            return format!("{waits}; it runs alone, since it may be what stopped its last worker");
        }
        waits
    }

    fn waits_for(&self, task: &Task) -> String {
        let able: Vec<_> = readiness::able_agents(self.snapshot, task).collect();
        let with_status = |status| {
            able.iter()
                .find(|agent| agent.status().as_deref() == Some(status))
        };
        // The registry still says "busy" after a worker is killed, so check that the agent holds a task.
        let holds_any = |agent: &&&Agent| {
            self.snapshot.assigned().any(|task| {
                task.assigned_to
                    .as_deref()
                    .is_some_and(|to| same_agent(to, &agent.id))
                    && self.silence(task).is_none()
            })
        };
        if let Some(busy) = with_status("busy").filter(holds_any) {
            return format!("waits for a free slot; {} is busy", busy.id);
        }
        if let Some(paused) = with_status("paused") {
            return format!(
                "{} is paused: {}",
                paused.id,
                paused.text("pause_reason").unwrap_or_default()
            );
        }
        let stopped = able
            .iter()
            .find_map(|agent| Some((&agent.id, agent.text(presence::STOP_REASON)?)));
        if let Some((agent, why)) = stopped {
            return format!("{agent} gave up: {why}");
        }
        if task.is(Builtin::Architect) {
            let architect = Builtin::Architect;
            return format!(
                "needs `gitcrew architect --resume {} --model M`, or a worker with `--can {architect}`",
                task.id
            );
        }
        let Some(agent) = able
            .iter()
            .max_by_key(|agent| (agent.last_seen(), std::cmp::Reverse(&agent.id)))
        else {
            return match readiness::able_role(self.snapshot, task) {
                Some(role) => format!(
                    "no worker has claimed it; {id} can; start `gitcrew work --team` or `gitcrew work --agent {id}`",
                    id = role.name
                ),
                None => problems::nobody_can(self.snapshot, &Lane::of(task)),
            };
        };
        let seen = agent
            .last_seen()
            .map_or("has never worked here".to_owned(), |time| {
                format!("last worked {}", self.ago(time))
            });
        format!(
            "no worker has claimed it; {id} can, and {seen}; is `gitcrew work --agent {id}` running, or a worker for the whole team?",
            id = agent.id
        )
    }

    fn unleased(&self, task: &Task) -> Option<String> {
        let claim = task.claim.as_deref();
        if claim.and_then(Claim::lease).is_some() {
            return None;
        }
        let since = claim.and_then(|claim| record::time(claim.started_at.as_deref()));
        let since = since
            .or(task.updated_at())
            .map(|time| format!(" {}", self.ago(time)));
        Some(format!(
            "taken by {}{} with no lease; `release` takes it back",
            task.assigned_to.as_deref().unwrap_or("someone"),
            since.unwrap_or_default()
        ))
    }

    /// Says so if the holder's lease seems to have run out. This is only a hint: ownership is never
    /// decided by the calendar.
    fn silence(&self, task: &Task) -> Option<String> {
        let (holder, lease) = (task.assigned_to.as_deref()?, task.claim.as_ref()?.lease()?);
        let agent = self.snapshot.registry().get(holder);
        let heard = agent.and_then(Agent::last_seen).max(task.updated_at())?;
        (heard.duration_until(self.now).as_secs_f64() > lease.as_secs_f64()).then(|| {
            format!(
                "{holder} was last heard {}; any running worker takes it over, or `gitcrew release --state silent` does",
                self.ago(heard)
            )
        })
    }
}

/// What a person must decide about a waiting task, after what its reviewer made of it.
pub(super) fn decision(snapshot: &Snapshot, task: &Task) -> String {
    match review::stage(snapshot, task) {
        Some(Stage::Person(why)) => format!("{why}; {}", gate::describe(task)),
        _ => gate::describe(task),
    }
}
