//! Flow templates that are learnt from completed runs and plans.

use serde_json::Value;

use crate::rules::draft::Draft;
use crate::rules::snapshot::Snapshot;

/// A run or a plan that has completed.
pub(in crate::rules) struct Success<'a> {
    /// The run's id, or the planning task's.
    pub(in crate::rules) source: &'a str,
    /// What it was for, in the words of whoever asked.
    pub(in crate::rules) about: &'a str,
    /// A flow file's content, with `parameters` and `steps`. Each step has its `id`, and all its edges
    /// in `depends_on`.
    pub(in crate::rules) flow: Value,
}

/// This never keeps the completion from landing.
pub(in crate::rules) fn learn(_draft: &mut Draft<'_>, _success: &Success<'_>, _by: &str) {}

/// The flow of the pattern with this name.
pub(crate) fn flow(_snapshot: &Snapshot, _name: &str) -> Option<Value> {
    None
}

/// The few patterns that best match `request`, as text for a planner. Empty if none does.
pub(crate) fn for_prompt(_snapshot: &Snapshot, _request: &str) -> String {
    String::new()
}
