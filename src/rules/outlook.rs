//! Whether a worker has anything left to wait for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::leases;
use super::readiness::{self, Obstacle, Taker};
use super::snapshot::{Lane, Snapshot};
use crate::model::record::State;
use crate::model::task::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// A task that the worker could take is ready or running, or will become ready.
    Work,
    /// One becomes ready only if an agent that isn't registered turns up, or if a holder with no
    /// lease finishes. That may be moments away, or never happen without a person.
    Perhaps,
    Drained,
}

pub(crate) fn outlook(snapshot: &Snapshot, taker: &Taker, now: Timestamp) -> Outlook {
    if has_prospect(snapshot, taker, now, false) {
        Outlook::Work
    } else if has_prospect(snapshot, taker, now, true) {
        Outlook::Perhaps
    } else {
        Outlook::Drained
    }
}

/// Starts from the tasks that can move now, and follows what their completion would free.
fn has_prospect(snapshot: &Snapshot, taker: &Taker, now: Timestamp, trust_strangers: bool) -> bool {
    let is_held = |task: &Task| {
        matches!(
            readiness::obstacle(snapshot, task, now),
            Some(Obstacle::Held(_))
        )
    };
    let running = snapshot
        .assigned()
        .filter(|task| trust_strangers || leases::lease(snapshot, task).is_some());
    let mut unblocked = snapshot.lanes().flat_map(|(_, tasks)| tasks).chain(running);
    let mut freed: Vec<&Arc<Task>> = Vec::new();
    let mut open_dependencies = HashMap::new();
    let mut seen = HashSet::new();
    while let Some(task) = unblocked.next().or_else(|| freed.pop()) {
        let is_pending = task.state == State::Pending;
        if is_pending && is_held(task) {
            continue;
        }
        if taker.serves(&Lane::of(task)) && (is_pending || leases::lease(snapshot, task).is_some())
        {
            return true;
        }
        let will_run = !is_pending
            || trust_strangers
            || readiness::able_agents(snapshot, task).next().is_some();
        if !will_run || !seen.insert(&task.id) {
            continue;
        }
        for dependent in snapshot.dependents(&task.id) {
            let count = || {
                dependent
                    .depends_on
                    .iter()
                    .filter(|id| !snapshot.is_satisfied(id))
                    .count()
            };
            let open = open_dependencies
                .entry(&dependent.file)
                .or_insert_with(count);
            *open = open.saturating_sub(1);
            if *open == 0 {
                freed.push(dependent);
            }
        }
    }
    false
}
