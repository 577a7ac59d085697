//! What an attempt has spent, and what it may still spend.

use super::Attempt;
use crate::model::budget::Cap;
use crate::model::usage::{Price, Usage};

impl Attempt {
    /// Adds to what the attempt has used, however it ends.
    pub(crate) fn report(&self, usage: Usage) {
        self.staged().usage.add(usage);
    }

    /// Says that the attempt used more than it reported, and that nobody can tell how much. None of
    /// its charge is refunded.
    pub(crate) fn report_unknown(&self) {}

    /// Names the model under which the usage is listed, and returns its price: `own`, or else the queue's.
    pub(crate) fn uses_model(&self, _model: &str, own: Option<Price>) -> Option<Price> {
        own
    }

    /// What is left of the claim's charge. Once it `is_spent`, the executor must start nothing that
    /// costs, and returns `Failure::over_budget`.
    pub(crate) fn allowance(&self) -> Cap {
        Cap::default()
    }
}
