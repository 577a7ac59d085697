//! Whatever workers and people do to a run, its state is the one that its steps imply.

use proptest::prelude::*;
use serde_json::json;

use super::{Table, retry};
use crate::format::flow::run::RunState;
use crate::format::record::State;
use crate::format::tests::seeded;
use crate::rules::features::flows::{Verb, life};
use crate::rules::lifecycle::steer::Action;
use crate::rules::policy::gate::GateDecision;

const STEPS: usize = 4;

/// Each bit of `edges` joins one pair of steps.
fn upstream(edges: u16, step: usize) -> Vec<usize> {
    (0..step)
        .filter(|from| edges >> (step * STEPS + from) & 1 == 1)
        .collect()
}

/// Returns whether the effect was an edit by hand, which the run reflects only after a worker's next commit.
fn act(table: &mut Table, effect: u8, step: usize) -> bool {
    let (name, id) = (step.to_string(), format!("r.{step}"));
    match effect {
        0..=2 => drop(table.ask(Verb::Start)),
        3..=9 => drop(table.claim(step + 1, step % 2)),
        10..=14 => (0..STEPS).for_each(|step| table.finish(&format!("r.{step}"), true)),
        15 | 16 => table.finish(&id, false),
        17..=20 => drop(table.advance(&name, effect != 20)),
        21 => drop(table.ask(Verb::Cancel { step: Some(name) })),
        22 if table.run().is_started => drop(table.ask(Verb::Cancel { step: None })),
        23 | 24 => drop(table.ask(retry(None))),
        25 => drop(table.ask(retry(Some(&name)))),
        26 => drop(table.steer(Action::ResetDownstream, &id)),
        27 => drop(table.steer(Action::Release, &id)),
        28 => drop(table.steer(Action::Gate(GateDecision::Approve), "r.1")),
        29 => drop(table.steer(Action::Gate(GateDecision::reject("no".to_owned())), "r.1")),
        30 | 31 => table.archive(),
        32.. if table.run().is_started => {
            let state = ["pending", "completed", "failed", "cancelled"][usize::from(effect) % 4];
            table.edit_by_hand(&id, "state", json!(state));
            return true;
        }
        _ => {}
    }
    false
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_runs_state_always_follows_from_its_steps(
        edges in any::<u16>(),
        most in 1..=3usize,
        deeds in prop::collection::vec((0..36u8, 0..STEPS), 20..80),
    ) {
        let step = |id| json!({"id": id, "prompt": "x", "approval": id == 1, "depends_on": upstream(edges, id)});
        let flow = json!({"max_parallelism": most, "steps": Vec::from_iter((0..STEPS).map(step))});
        let mut table = Table::new(&flow.to_string(), false);
        for (effect, step) in deeds {
            let before = table.run().state;
            if act(&mut table, effect, step) {
                let current = crate::rules::caught_up(&table.snapshot, jiff::Timestamp::UNIX_EPOCH);
                let shown = life::state(&current, current.flows.run("r").unwrap());
                table.settle();
                prop_assert_eq!(table.run().state, shown);
            }
            let run = table.run();
            if run.state != before && !(10..=14).contains(&effect) {
                let mut at = before;
                let passed = table.actions.iter().filter_map(|it| RunState::parse(it.strip_prefix("run_")?).ok());
                for next in passed {
                    prop_assert!(at.may_become(next), "{} to {}", at, next);
                    at = next;
                }
                prop_assert_eq!(at, run.state);
            }
            table.settle();
            prop_assert!(table.actions.is_empty(), "idle isn't free: {:?}", table.actions);
            prop_assert!(table.snapshot.assigned().count() <= most);

            let Some(states) = Option::<Vec<State>>::from_iter(table.states()) else {
                prop_assert_eq!(run.state, RunState::Draft);
                continue;
            };
            let is_stale = |step: usize| table.snapshot.dependency(&format!("r.{step}")).unwrap().is_stale();
            let is_done = |step: usize| states[step] == State::Completed && !is_stale(step);
            let goes_on = |step: usize| match states[step] {
                State::Pending => upstream(edges, step).into_iter().all(is_done),
                State::Completed => is_stale(step) && !matches!(run.state, RunState::Failed | RunState::Cancelled),
                state => !state.is_finished(),
            };
            let due = if (0..STEPS).all(is_done) {
                RunState::Completed
            } else if !(0..STEPS).any(goes_on) {
                match (before, states.contains(&State::Failed)) {
                    (RunState::Failed | RunState::Cancelled, _) => before,
                    (_, true) if effect != 22 => RunState::Failed,
                    _ => RunState::Cancelled,
                }
            } else if matches!(before, RunState::Draft | RunState::Active) && states == [State::Pending; STEPS] {
                RunState::Active
            } else {
                RunState::Running
            };
            prop_assert_eq!(run.state, due, "{:?}", states);
            prop_assert_eq!(life::count(&table.snapshot, &run, State::Completed), (0..STEPS).filter(|step| is_done(*step)).count());
            prop_assert_eq!(table.snapshot.flows.unsettled().next().is_none(), run.state.is_finished());
        }
    }
}
