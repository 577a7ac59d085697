//! Whether a worker has anything left to wait for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::format::builtin::Builtin;
use crate::format::record::State;
use crate::format::registry::{self, same_agent};
use crate::format::task::Task;
use crate::rules::features::agenda::{self, shifts};
use crate::rules::lifecycle::readiness::{self, Claimant, Obstacle};
use crate::rules::lifecycle::{leases, suspension};
use crate::rules::policy::budget::Shortfall;
use crate::rules::policy::{review, skipping};
use crate::rules::snapshot::{Lane, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DrainStatus {
    /// A task that the worker could take is ready or running, or will become ready.
    Work,
    /// A task becomes ready only if an unregistered agent turns up, or if a holder with no lease
    /// finishes. That may be moments away, or never happen without a person.
    Perhaps,
    Drained,
}

/// `claimants` are the worker's agents.
pub(crate) fn outlook(snapshot: &Snapshot, claimants: &[Claimant], now: Timestamp) -> DrainStatus {
    if has_prospect(snapshot, claimants, now, false)
        || agenda::is_due(snapshot, now)
        || review::is_due(snapshot)
        || !skipping::overdue(snapshot, now).is_empty()
    {
        DrainStatus::Work
    } else if has_prospect(snapshot, claimants, now, true) {
        DrainStatus::Perhaps
    } else {
        DrainStatus::Drained
    }
}

/// The first task of each lane that is meant for `claimant` but that it can't take, with the reason.
pub(crate) fn passed_over(
    snapshot: &Snapshot,
    claimant: &Claimant,
    now: Timestamp,
) -> Vec<(String, String)> {
    let lanes = snapshot.lanes().filter(|(lane, _)| claimant.is_meant(lane));
    let reasons = lanes.filter_map(|(lane, mut tasks)| {
        let task = tasks.next()?;
        if let Some(paused) = readiness::pause(snapshot, task) {
            return Some((task.id.clone(), paused.to_string()));
        }
        let why = match (
            claimant.grant.lack(lane),
            claimant.charge(snapshot, task, now),
        ) {
            // Merge and hook tasks are meant for every worker, and most workers have no repository
            // to merge in.
            (Some(_), _)
                if lane.builtin().is_some_and(Builtin::is_merge_or_hook)
                    && claimant.grant.repos.is_empty() =>
            {
                None
            }
            (None, Err(Shortfall::Spent(why) | Shortfall::DayOver(why))) => Some(why),
            (lack, _) => lack,
        };
        Some((task.id.clone(), why?))
    });
    reasons.collect()
}

/// Whether any of `claimants` will get a task. Starts from the tasks that can move now, and follows
/// what their completion would unblock.
fn has_prospect(
    snapshot: &Snapshot,
    claimants: &[Claimant],
    now: Timestamp,
    trust_strangers: bool,
) -> bool {
    let is_held = |task: &Task| {
        matches!(
            readiness::obstacle(snapshot, task, now),
            Some(Obstacle::Held(_) | Obstacle::Paused(_))
        )
    };
    let running = snapshot
        .assigned()
        .filter(|task| trust_strangers || leases::lease(snapshot, task).is_some());
    // A task that waits for a failure, or for a result that it names, is reached from the earlier task.
    let has_its_turn = |task: &&Arc<Task>| {
        !matches!(
            readiness::upstream(snapshot, task),
            Some(Obstacle::Upstream(..) | Obstacle::Skip(_))
        )
    };
    let pending = snapshot.lanes().flat_map(|(_, tasks)| tasks);
    let mut unblocked = pending.filter(has_its_turn).chain(running);
    let ripe = snapshot
        .suspended()
        .filter(|task| suspension::is_ripe(snapshot, task));
    let mut freed: Vec<&Arc<Task>> = ripe.collect();
    let mut open_dependencies = HashMap::new();
    let mut open_members = HashMap::new();
    let mut seen = HashSet::new();
    loop {
        let next = unblocked.next();
        // An author and its reviewer may each be the next to go on, and must not wait for each other's
        // worker to be started. So they wait only for work that is known to be under way.
        let is_under_way = trust_strangers || next.is_none_or(|it| it.state == State::Assigned);
        let Some(task) = next.or_else(|| freed.pop()) else {
            return false;
        };
        let is_pending = task.state != State::Assigned;
        if is_pending && is_held(task) {
            continue;
        }
        let lane = Lane::of(task);
        // A spent daily budget and off-duty hours end by themselves, but a worker that waited for
        // that would spend the next day's budget without being asked to.
        let is_stopped = |shortfall: Option<Shortfall>| {
            matches!(shortfall, Some(Shortfall::Spent(_) | Shortfall::DayOver(_)))
        };
        let may_get = |claimant: &Claimant| {
            if is_pending {
                shifts::duty(snapshot, &claimant.agent, now).allows(task)
                    && !is_stopped(claimant.charge(snapshot, task, now).err())
            } else {
                leases::lease(snapshot, task).is_some()
            }
        };
        if claimants
            .iter()
            .any(|it| it.serves(&lane) && it.route(snapshot, task).is_ok() && may_get(it))
        {
            return true;
        }
        let is_another = |agent: &registry::Agent| {
            let is_it = |claimant: &Claimant| {
                same_agent(&agent.id, &claimant.agent) && claimant.is_meant(&lane)
            };
            !claimants.iter().any(is_it)
        };
        let will_run = !is_pending
            || task.is_container()
            || trust_strangers
            || (readiness::able_agents(snapshot, task).any(is_another)
                && readiness::first_back(snapshot, task, now).is_none()
                && !(is_stopped(readiness::shortfall(snapshot, task, now))
                    && readiness::seems_paid(snapshot, task)));
        if !will_run || !seen.insert(&task.id) {
            continue;
        }
        let review = Lane::of_review(task).filter(|_| is_under_way && !task.awaits_review());
        if review.is_some_and(|lane| claimants.iter().any(|it| it.serves(&lane))) {
            return true;
        }
        freed.extend(suspension::waiter(snapshot, task));
        freed.extend(snapshot.reviewed_by(task).filter(|_| is_under_way));
        freed.extend(snapshot.watchers(&task.id));
        let is_last_of = |group: &&str| {
            let count = || snapshot.unfinished_members(group).count();
            let open = open_members.entry(group.to_string()).or_insert_with(count);
            *open = open.saturating_sub(1);
            *open == 0
        };
        let group = snapshot.awaited_group(task).filter(is_last_of);
        let names = [task.id.as_str()].into_iter().chain(group);
        for dependent in names.flat_map(|name| snapshot.dependents(name)) {
            let names = dependent.depends_on.iter();
            let count = || names.filter(|name| !snapshot.is_met(name)).count();
            let open = open_dependencies
                .entry(&dependent.file)
                .or_insert_with(count);
            *open = open.saturating_sub(1);
            if *open == 0 {
                freed.push(dependent);
            }
        }
    }
}
