//! What each agent has learnt of people's tastes.

use jiff::Timestamp;

use crate::model::memory::Feedback;
use crate::model::task::Task;
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

/// The agent's strongest preferences, a line each. Empty if it has none.
pub(crate) fn for_prompt(_snapshot: &Snapshot, _agent: &str, _now: Timestamp) -> String {
    String::new()
}

/// A person has turned down what `agent` did for `task`. This never keeps the rejection from landing.
pub(in crate::rules) fn rejected(
    _draft: &mut Draft<'_>,
    _agent: &str,
    _task: &Task,
    _note: &str,
    _by: &str,
) {
}

/// Feedback from the attempt at `task`.
pub(in crate::rules) fn by_agent(
    _draft: &mut Draft<'_>,
    _task: &Task,
    _feedback: &Feedback,
) -> Result<(), Refusal> {
    Ok(())
}
