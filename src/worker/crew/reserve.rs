//! Claims that wait for a slot. Under a push rate, a worker claims enough to last until its next turn.

use std::collections::VecDeque;
use std::time::Duration;

use super::Started;
use crate::model::ids::Token;
use crate::model::task::Task;
use crate::rules::snapshot::Rank;

/// Turns come unevenly, so the reserve is sized for this many rounds of the fleet.
const ROUNDS: f64 = 2.0;
/// The most that one worker claims ahead.
const MOST: usize = 1_000;

#[derive(Default)]
pub(super) struct Reserve {
    /// The best first.
    pub(super) claims: VecDeque<Started>,
    /// A moving average of how long this worker's attempts take.
    task_time: Option<Duration>,
}

impl Reserve {
    pub(super) fn add(&mut self, claimed: Vec<Started>) {
        if !claimed.is_empty() {
            self.claims.extend(claimed);
            self.claims
                .make_contiguous()
                .sort_by_cached_key(|claim| Rank::of(&claim.task));
        }
    }

    pub(super) fn holds(&self, task: &Task, token: &Token) -> bool {
        self.claims
            .iter()
            .any(|claim| claim.token == *token && claim.task.file == task.file)
    }

    pub(super) fn timed(&mut self, took: Duration) {
        self.task_time = Some(self.task_time.map_or(took, |usual| (usual * 3 + took) / 4));
    }

    /// How many claims keep `slots` busy, if the fleet takes `round` to push once each. `running`
    /// is the mean age of the attempts in hand, which shows a long task before it has ended.
    pub(super) fn wanted(&self, slots: usize, round: Duration, running: Duration) -> usize {
        if round.is_zero() {
            return 0;
        }
        let task_time = self
            .task_time
            .unwrap_or(round)
            .max(running)
            .max(Duration::from_millis(1));
        ((slots as f64 * ROUNDS * round.div_duration_f64(task_time)) as usize).min(MOST)
    }
}
