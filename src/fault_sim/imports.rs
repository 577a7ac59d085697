//! A backlog that keeps changing and is imported again, and what must hold for its tasks.

use std::sync::Arc;

use super::checker::Tally;
use super::{World, people};
use crate::format::commit::Transition;
use crate::format::document;
use crate::format::ids::Random;
use crate::format::import::{Backlog, Closure, Format, Item};
use crate::format::record::State;
use crate::format::task::Task;
use crate::rules::Operation;
use crate::rules::features::import::Import;
use crate::rules::lifecycle::steer::{Action, Selection};
use crate::rules::report::explain::Phase;
use crate::rules::snapshot::Snapshot;

const IMPORTER: &str = "person-importing";

pub(super) async fn import_or_release(world: Arc<World>) {
    let mut random = Random::seeded(world.state().random.u64(..));
    let is_release = world.below(4) == 0;
    let by = format!(
        "{}-{}",
        if is_release { "person" } else { IMPORTER },
        random.id()
    );
    let operation = match is_release {
        true => Operation::Steer {
            action: Action::Release,
            selection: Selection {
                states: vec![Phase::Held],
                ..Selection::default()
            },
            by: by.clone(),
        },
        false => Operation::Import {
            import: Arc::new(Import {
                backlogs: vec![backlog(&world)],
                flags: vec![("type".to_owned(), document::raw("job"))],
                ..Import::default()
            }),
            by: by.clone(),
        },
    };
    people::submit(&world, operation, by, random).await;
}

/// An epic with two children, an item that waits for the epic, and one that comes and goes.
fn backlog(world: &World) -> Backlog {
    let item = |key: &str| {
        let fate = world.below(8);
        let closure = [Closure::Done, Closure::Cancelled].get(fate);
        Item {
            key: key.to_owned(),
            title: key.to_owned(),
            input: format!("v{}", world.below(3)),
            closed: closure.map(|closure| (*closure, "closed".to_owned())),
            hold: matches!(fate, 2 | 3).then(|| "deferred".to_owned()),
            ..Item::default()
        }
    };
    let mut items = Vec::from(["epic", "first", "second", "later", "extra"].map(item));
    (items[0].is_container, items[0].children) = (true, vec![1, 2]);
    (items[1].parent, items[2].parent) = (Some(0), Some(0));
    items[3].after = vec![0];
    items.truncate(4 + world.below(2));
    Backlog {
        format: Format::Beads,
        name: "backlog".to_owned(),
        scope: None,
        file: "backlog".to_owned(),
        place: "here".to_owned(),
        items,
        documents: Vec::new(),
    }
}

/// Checks how one of gitcrew's commits changed `task`. The auditor judges starts and containers.
pub(super) fn check(
    [before, after]: [&Snapshot; 2],
    task: &Task,
    transitions: &[Transition],
    tally: &mut Tally,
) -> Result<(), String> {
    let Some(old) = before.task(&task.file).filter(|_| task.imported.is_some()) else {
        return Ok(());
    };
    let has_ended = task.state.is_finished() && !old.state.is_finished();
    tally.containers +=
        usize::from(has_ended && task.is_container() && !task.is_closed_at_source());
    tally.closed_at_source += usize::from(has_ended && task.is_closed_at_source());
    tally.holds_lifted +=
        usize::from(old.hold_at_source().is_some() && task.hold_at_source().is_none());
    let is_import = |it: &Transition| it.by.as_ref().is_some_and(|by| by.starts_with(IMPORTER));
    if !transitions.iter().any(is_import) {
        return Ok(());
    }
    let token = |task: &Task| task.claim.as_ref().map(|claim| claim.token.clone());
    let is_work =
        old.state == State::Completed && !old.is_closed_at_source() && !old.is_container();
    let breach = if token(old) != token(task) || old.attempts.len() != task.attempts.len() {
        "ended or erased an attempt of"
    } else if (token(old).is_some() || !old.attempts.is_empty()) && old.spec != task.spec {
        "changed the question of"
    } else if is_work && (task.state, task.result()) != (old.state, old.result()) {
        "overwrote the result of"
    } else if task.needs_version_2() && after.settings().version < 2 {
        "left format version 1 to"
    } else {
        return Ok(());
    };
    Err(format!("an import {breach} {}", task.id))
}
