//! Claims that wait for a slot. When pushes are rare, a worker claims enough to last until its next push.

use std::collections::VecDeque;
use std::time::Duration;

use super::Started;
use crate::format::ids::Token;
use crate::format::task::Task;
use crate::queue::participant::Contention;
use crate::rules::snapshot::Rank;

/// A worker's turns to push come unevenly, so the reserve lasts for this many rounds of pushes by the fleet.
const ROUNDS: f64 = 2.0;
/// The most that one worker claims ahead.
const MOST: usize = 1_000;
const MOST_PER_SLOT_IN_A_RACE: f64 = 12.0;

#[derive(Default)]
pub(super) struct Reserve {
    /// Sorted by rank, best first.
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

    /// How many claims keep `slots` busy until the next push. One round of pushes by the fleet
    /// takes `rated` under the push rate. `running` is the mean
    /// age of the running attempts, which reveals long tasks before they end.
    pub(super) fn wanted(
        &self,
        slots: usize,
        rated: Duration,
        contention: Contention,
        running: Duration,
    ) -> usize {
        let per_slot = |round: Duration, task_time: Duration| {
            round.div_duration_f64(task_time.max(running).max(Duration::from_millis(1)))
        };
        let for_rate = ROUNDS * per_slot(rated, self.task_time.unwrap_or(rated));
        // Racing delays a push only briefly, so it needs a reserve only for tasks known to be even shorter.
        let for_race = self
            .task_time
            .map_or(0.0, |task_time| per_slot(contention.round, task_time) - 1.0);
        let most = MOST_PER_SLOT_IN_A_RACE;
        let usual = slots as f64 * for_rate.max(for_race.min(most));
        // The results that a round brings, which in a crowd must share one push. Under half of one, there is room.
        let crowded = contention.crowded;
        let results = slots as f64 * per_slot(crowded, self.task_time.unwrap_or(crowded)).min(most);
        let for_crowd = if results < 0.5 { 0.0 } else { results.ceil() };
        (usual.max(for_crowd) as usize).min(MOST)
    }
}
