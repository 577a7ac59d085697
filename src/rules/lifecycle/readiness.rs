//! Whether a pending task may start, who may take it, and why not.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::builtin::{Builtin, TakenBy};
use crate::format::path::{self, QueuePath};
use crate::format::record::State;
use crate::format::registry::{self, same_agent};
use crate::format::role::Role;
use crate::format::task::Task;
use crate::format::tree::Entry;
use crate::rules::features::agenda::shifts::{self, Duty};
use crate::rules::features::roles;
use crate::rules::policy::budget::{self, Opening, Payer, Shortfall};
use crate::rules::policy::grant::WorkerGrant;
use crate::rules::policy::route::{Health, Part, Route};
use crate::rules::policy::{conditions, merge_turns, review};
use crate::rules::snapshot::{GroupState, Lane, Snapshot};

/// An agent that takes tasks, and which ones.
#[derive(Clone, Debug)]
pub(crate) struct Claimant {
    pub(crate) agent: String,
    /// Other names by which a task's `agent` field may refer to this agent.
    pub(crate) aliases: Vec<String>,
    pub(crate) capabilities: Vec<String>,
    /// Takes only this group's tasks, if set.
    pub(crate) group: Option<String>,
    pub(crate) grant: Arc<WorkerGrant>,
    pub(crate) health: Health,
}

impl Claimant {
    pub(crate) fn serves(&self, lane: &Lane) -> bool {
        self.is_meant(lane) && self.grant.lack(lane).is_none()
    }

    /// Whether the lane's type, agent and group match this claimant, whatever else the lane's tasks need.
    pub(crate) fn is_meant(&self, lane: &Lane) -> bool {
        let own = lane
            .kind
            .as_ref()
            .filter(|kind| self.grant.by_type.contains_key(*kind));
        let is_called = |named: &str| {
            let mut names = self.aliases.iter().chain([&self.agent]);
            names.any(|name| same_agent(named, name))
        };
        serves(
            is_called,
            own.map_or(&self.capabilities, std::slice::from_ref),
            lane,
        ) && (self.group.is_none() || self.group == lane.group)
    }

    /// The task types that this claimant takes, for the registry.
    pub(crate) fn types(&self) -> Vec<String> {
        let usual = self
            .capabilities
            .iter()
            .filter(|_| self.grant.usual.is_some());
        registry::capabilities(usual.chain(self.grant.by_type.keys()))
    }

    /// What would run `task`, or else the paused part of the worker that is in the way.
    pub(crate) fn route(&self, snapshot: &Snapshot, task: &Task) -> Result<Route<'_>, Part> {
        self.grant.route(snapshot, &self.agent, task, &self.health)
    }

    /// Whether every task of the lane would meet a paused part of the worker.
    pub(crate) fn is_paused_for(&self, snapshot: &Snapshot, lane: &Lane) -> bool {
        let role = snapshot.team.role(&self.agent);
        let mut routes = self.grant.routes(lane.kind.as_deref(), role, &self.health);
        routes.all(|route| route.is_err())
    }

    pub(crate) fn payer(&self, snapshot: &Snapshot, task: &Task) -> Payer<'_> {
        let traits = self.grant.traits(task.kind.as_deref());
        let service = traits
            .filter(|traits| traits.menu.is_some())
            .and_then(|_| self.route(snapshot, task).ok()?.service);
        let metering = service.map(|it| it.metering);
        Payer {
            agent: &self.agent,
            metering: metering
                .or(traits.map(|it| it.metering))
                .unwrap_or_default(),
            tariff: service.map(|it| &it.tariff),
            grant: Some(&self.grant),
        }
    }

    /// What this claimant would be charged for claiming `task`.
    pub(crate) fn charge(
        &self,
        snapshot: &Snapshot,
        task: &Task,
        now: Timestamp,
    ) -> Result<Option<Opening>, Shortfall> {
        // The tasks that gather, merge and announce paid work run even if its budget is spent.
        if task.kind.as_deref().is_some_and(needs_no_model) {
            return Ok(None);
        }
        budget::charge(snapshot, task, self.payer(snapshot, task), now)
    }
}

/// Why no registered agent could pay for `task`, assuming that it needs a paid executor.
pub(crate) fn shortfall(snapshot: &Snapshot, task: &Task, now: Timestamp) -> Option<Shortfall> {
    if task.kind.as_deref().is_some_and(needs_no_model) {
        return None;
    }
    let mut agents: Vec<_> = able_agents(snapshot, task)
        .map(|agent| agent.id.as_str())
        .collect();
    agents.extend(
        agents
            .is_empty()
            .then(|| task.agent.as_deref().unwrap_or("an agent")),
    );
    let short = |agent| budget::charge(snapshot, task, Payer::assumed(agent), now).err();
    let shortfalls: Vec<_> = agents.into_iter().map(short).collect::<Option<_>>()?;
    shortfalls
        .into_iter()
        .max_by_key(|shortfall| matches!(shortfall, Shortfall::Reserved(_)))
}

/// Whether a budget is likely to apply to `task`, going by the agents that could take it.
pub(crate) fn seems_paid(snapshot: &Snapshot, task: &Task) -> bool {
    let able = able_agents(snapshot, task).map(|agent| agent.id.as_str());
    budget::seems_paid(snapshot, task, &Vec::from_iter(able))
}

/// Whether tasks of this type are gitcrew's own, and need no model.
pub(in crate::rules) fn needs_no_model(kind: &str) -> bool {
    let taken_by = Builtin::of(kind).map(Builtin::taken_by);
    matches!(taken_by, Some(TakenBy::AnyWorker | TakenBy::Nobody))
}

fn serves(is_called: impl Fn(&str) -> bool, capabilities: &[String], lane: &Lane) -> bool {
    let capable = |kind: &String| match lane.builtin().map(Builtin::taken_by) {
        Some(TakenBy::AnyWorker) => true,
        Some(TakenBy::Nobody) => false,
        Some(TakenBy::ItsAgent) if lane.agent.is_some() => true,
        _ => capabilities
            .iter()
            .any(|can| can == kind || can == registry::ANY),
    };
    lane.kind.as_ref().is_none_or(capable) && lane.agent.as_deref().is_none_or(is_called)
}

/// The registered agents that could take `task`.
pub(crate) fn able_agents<'a>(
    snapshot: &'a Snapshot,
    task: &Task,
) -> impl Iterator<Item = &'a registry::Agent> {
    meant_agents(snapshot, task).filter(|agent| !snapshot.team.is_away(&agent.id))
}

/// [`able_agents`], plus the agents that would be able if their roles were active and could be read.
pub(in crate::rules) fn meant_agents<'a>(
    snapshot: &'a Snapshot,
    task: &Task,
) -> impl Iterator<Item = &'a registry::Agent> {
    let (lane, agents) = (Lane::of(task), snapshot.registry().agents.iter());
    agents.filter(move |agent| is_for(snapshot, &agent.id, &agent.capabilities, &lane))
}

/// If every agent that could take `task` is off duty: the agent that is back first, and its duty.
pub(crate) fn first_back<'a>(
    snapshot: &'a Snapshot,
    task: &Task,
    now: Timestamp,
) -> Option<(&'a str, Duty)> {
    let lane = Lane::of(task);
    let roles = snapshot
        .team
        .roles()
        .filter(|role| is_for(snapshot, &role.name, &role.capabilities, &lane));
    let registered = able_agents(snapshot, task).map(|agent| agent.id.as_str());
    let off = |agent| match shifts::duty(snapshot, agent, now) {
        duty @ Duty::Off(until) if !duty.allows(task) => Some((until, agent)),
        _ => None,
    };
    let all: Option<Vec<_>> = registered
        .chain(roles.map(|role| role.name.as_str()))
        .map(off)
        .collect();
    all?.into_iter()
        .min()
        .map(|(until, agent)| (agent, Duty::Off(until)))
}

/// A role that could take `task`, whether or not its agent has ever run.
pub(in crate::rules) fn able_role<'a>(snapshot: &'a Snapshot, task: &Task) -> Option<&'a Role> {
    let (lane, mut roles) = (Lane::of(task), snapshot.team.roles());
    roles.find(|role| is_for(snapshot, &role.name, &role.capabilities, &lane))
}

/// Whether a registered agent or a role could take the lane's tasks.
pub(in crate::rules) fn is_staffed(snapshot: &Snapshot, lane: &Lane) -> bool {
    let agents = snapshot
        .registry()
        .agents
        .iter()
        .filter(|it| !snapshot.team.is_away(&it.id));
    let roles = snapshot.team.roles().map(|it| (&it.name, &it.capabilities));
    let mut all = agents.map(|it| (&it.id, &it.capabilities)).chain(roles);
    all.any(|(name, capabilities)| is_for(snapshot, name, capabilities, lane))
}

fn is_for(snapshot: &Snapshot, agent: &str, capabilities: &[String], lane: &Lane) -> bool {
    let team = &snapshot.team;
    let is_called = |named: &str| {
        same_agent(
            team.name(named).unwrap_or(named),
            team.name(agent).unwrap_or(agent),
        )
    };
    serves(is_called, capabilities, lane)
}

/// What keeps a pending task from starting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// An obstacle that only a person can clear.
    Held(String),
    /// A person has paused the queue, or with a name, the task's group.
    Paused(Option<String>),
    /// A dependency that may yet complete, and the state that it is in.
    Upstream(String, State),
    /// It is not to run, for this reason, and only waits to be marked as skipped.
    Skip(String),
    /// It is a container whose parts are finished, and only waits to be marked as completed.
    Gathered,
    NotBefore(Timestamp),
    BackOff(Timestamp),
    /// This task is to be merged first, or the two may conflict.
    MergeTurn(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(why) => f.write_str(why),
            Self::Paused(None) => {
                f.write_str("the queue is paused; `gitcrew resume` lets work go on")
            }
            Self::Paused(Some(group)) => write!(
                f,
                "its group is paused; `gitcrew resume --group {group}` lets it go on"
            ),
            Self::Upstream(id, state) => write!(f, "waits for {id} ({state})"),
            Self::Skip(why) => write!(f, "will be skipped, since {why}"),
            Self::Gathered => f.write_str("will be completed, since its parts are finished"),
            Self::NotBefore(time) => write!(f, "not before {time:.0}"),
            Self::BackOff(time) => write!(f, "will be retried at {time:.0}"),
            Self::MergeTurn(id) => {
                write!(f, "waits until {id} is merged, to avoid a conflict")
            }
        }
    }
}

pub(crate) fn obstacle(snapshot: &Snapshot, task: &Task, now: Timestamp) -> Option<Obstacle> {
    own_obstacle(snapshot, task, now)
        .or_else(|| merge_turns::waits_for(snapshot, task, now).map(Obstacle::MergeTurn))
}

/// [`obstacle`], apart from waiting for its turn to be merged.
pub(in crate::rules) fn own_obstacle(
    snapshot: &Snapshot,
    task: &Task,
    now: Timestamp,
) -> Option<Obstacle> {
    if let Some(flaw) = task.hold() {
        return Some(Obstacle::Held(flaw.to_string()));
    }
    if let Some(flaw) = &snapshot.settings().hold {
        return Some(Obstacle::Held(format!("{}, {flaw}", path::SETTINGS)));
    }
    if let Some(why) = roles::hold(snapshot, task) {
        return Some(Obstacle::Held(why));
    }
    if let Some(obstacle) = upstream(snapshot, task) {
        return Some(obstacle);
    }
    let missing = task
        .inputs
        .iter()
        .find(|input| !matches!(snapshot.entry(input.as_str()), Some(Entry::File(_))));
    if let Some(input) = missing {
        return Some(Obstacle::Held(format!(
            "its input \"{input}\" isn't a file in the queue; push it there"
        )));
    }
    if let Some(why) = task
        .outputs
        .iter()
        .find_map(|output| output_obstacle(snapshot, output))
    {
        return Some(Obstacle::Held(why));
    }
    if let Some(paused) = pause(snapshot, task) {
        return Some(paused);
    }
    let not_before = task
        .not_before
        .filter(|time| *time > now)
        .map(Obstacle::NotBefore);
    not_before.or(task
        .retry_time()
        .filter(|time| *time > now)
        .map(Obstacle::BackOff))
}

/// The pause that holds `task`, if there is one.
pub(crate) fn pause(snapshot: &Snapshot, task: &Task) -> Option<Obstacle> {
    let settings = snapshot.settings();
    let group = || task.group.clone().filter(|_| !settings.paused);
    settings
        .is_paused(task.group.as_deref())
        .then(|| Obstacle::Paused(group()))
}

/// The obstacle that comes from the tasks before `task`, or from its condition on them.
pub(crate) fn upstream(snapshot: &Snapshot, task: &Task) -> Option<Obstacle> {
    if task.is_review() && snapshot.reviewed_by(task).is_none() {
        return Some(Obstacle::Held(review::NEEDLESS.to_owned()));
    }
    let mut waits = None;
    for name in &task.depends_on {
        match awaited(snapshot, name) {
            Ok(task) => waits = waits.or(task),
            Err(why) => return Some(Obstacle::Held(format!("depends on {why}"))),
        }
    }
    (conditions::misnamed(snapshot, task).map(Obstacle::Held))
        .or_else(|| waits.map(|task| Obstacle::Upstream(task.id.clone(), task.state)))
        .or_else(|| conditions::obstacle(snapshot, task))
        .or_else(|| task.is_container().then_some(Obstacle::Gathered))
}

/// The unfinished task that a dependency on `name` waits for, if there is one. The error says why
/// the dependency will never be met without a person's help.
pub(in crate::rules) fn awaited<'a>(
    snapshot: &'a Snapshot,
    name: &str,
) -> Result<Option<&'a Arc<Task>>, String> {
    let ending = |task: &Task| match task.why_stale() {
        Some(why) => why.to_owned(),
        None => format!("is {}", task.state),
    };
    // A row that is removed comes back with its source.
    let or_skip = |task: &Task| {
        (task.row.is_some() && !task.is_item())
            .then_some(", or `edit` it with `--set state=skipped` to go on without it")
    };
    Err(match snapshot.named(name).as_slice() {
        [task] if task.is_done() => return Ok(None),
        [task] if !task.state.is_finished() => return Ok(Some(task)),
        [task] => format!(
            "{name}, which {}; `retry` {name}{}",
            ending(task),
            or_skip(task).unwrap_or_default()
        ),
        [] => match snapshot.group_state(name) {
            GroupState::Answered | GroupState::Skipped => return Ok(None),
            GroupState::Lacks(task) if !task.state.is_finished() => return Ok(Some(task)),
            GroupState::Lacks(task) => format!(
                "the group {name}, in which {} {}; `retry` it{}",
                task.id,
                ending(task),
                or_skip(task).unwrap_or(", or `rm` it to go on without it")
            ),
            GroupState::Unreadable(file) => format!("the group {name}, but {file} can't be read"),
            GroupState::Unknown => match snapshot.unreadable_as(name) {
                Some((file, _)) => format!("{name}, but {file} can't be read"),
                None => format!("{name}, which doesn't exist"),
            },
        },
        tasks => format!("{name}, which {} files have as their id", tasks.len()),
    })
}

/// Why a file can't be written at `output` in this tree.
pub(crate) fn output_obstacle(snapshot: &Snapshot, output: &QueuePath) -> Option<String> {
    let path = output.as_str();
    let refuse = |why: String| Some(format!("its output \"{path}\" {why}"));
    for folder in path::folders(path) {
        if let Some(file) = snapshot.namesake(folder) {
            return refuse(format!("lies under \"{file}\", which is a file or a link"));
        }
        let prefix = format!("{folder}/");
        if let Some(other) = snapshot
            .paths_from(&prefix)
            .next()
            .filter(|other| !other.starts_with(&prefix))
        {
            return refuse(format!(
                "has a folder that differs only in case from that of \"{other}\""
            ));
        }
    }
    match snapshot.entry(path) {
        Some(Entry::File(_)) => None,
        Some(Entry::Link | Entry::Misnamed) => {
            refuse("is a link, and links are never followed".to_owned())
        }
        None if snapshot.has_namesake(path) => {
            refuse("is a folder, or differs only in case from a file".to_owned())
        }
        None => None,
    }
}
