//! Offers events to every role, and wakes the roles that they concern.

use super::Snapshot;
use crate::format::agenda::signal::Signal;
use crate::queue::{Error, Queue};
use crate::rules::Operation;
use crate::rules::features::agenda::{self, events};

pub(crate) use crate::rules::features::agenda::events::Fate;

/// Emits the events in one commit, recorded under the name `by`. Returns what became of each.
pub(crate) async fn emit(queue: &Queue, all: Vec<Signal>, by: String) -> Result<Vec<Fate>, Error> {
    let request = agenda::Request::Emit(all);
    Ok(queue
        .submit(Operation::Agenda { request, by })
        .await?
        .events)
}

/// A dry run of [`emit`]: what would become of each event.
pub(crate) fn rehearse(queue: &Queue, all: &[Signal]) -> Vec<Fate> {
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    let fate = |event: &Signal| match events::is_repeat(&snapshot, event) {
        true => Fate::Repeat,
        false => Fate::Spread(events::rulings(&snapshot, event, event.at.unwrap_or(now))),
    };
    all.iter().map(fate).collect()
}

/// For each event, the inactive roles of which one must be hired for it to wake anybody.
pub(crate) fn to_hire(queue: &Queue, all: &[Signal]) -> Vec<Vec<String>> {
    let (snapshot, now) = (queue.snapshot(), queue.clock().calendar());
    let for_one = |event| events::to_hire(&snapshot, event, now);
    all.iter().map(for_one).collect()
}

/// Why an event may wake fewer roles than its sender expects.
pub(crate) fn warning(snapshot: &Snapshot) -> Option<String> {
    let team = &snapshot.team;
    match team.names().find_map(|name| team.broken(name)) {
        Some(broken) => Some(format!(
            "no event wakes a role with a mistake, which sees it only with its next task: {broken}"
        )),
        None if team.roles().next().is_none() => Some(
            "events wake roles, and this queue has none that is active; see `gitcrew init --team`"
                .to_owned(),
        ),
        None => None,
    }
}
