//! A role's `skills`, which narrow the tools that the operator granted.

use crate::attempt::Attempt;

/// Whether the attempt's role asks for this tool.
pub(super) fn asks_for(_attempt: &Attempt, _family: &str, _tool: &str) -> bool {
    true
}
