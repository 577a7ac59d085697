//! What an attempt has spent, and what it may still spend.

use super::Attempt;
use crate::format::budget::Cap;
use crate::format::usage::{Price, Tokens, Usage};

impl Attempt {
    /// Adds a model call's tokens to the task's `usage`, whether or not the attempt succeeds. Against
    /// a budget in dollars they count at a high price; [`Self::report_cost`] gives the real one. An
    /// attempt that goes over its budget is [cancelled](Self::cancelled).
    pub fn report_tokens(&self, input: u64, output: u64) {
        self.report_own(input, output, None);
    }

    /// [`Self::report_tokens`], with what the call cost in dollars.
    pub fn report_cost(&self, input: u64, output: u64, usd: f64) {
        self.report_own(input, output, Some(usd).filter(|usd| *usd >= 0.0));
    }

    fn report_own(&self, input: u64, output: u64, usd: Option<f64>) {
        let tokens = Tokens {
            input,
            output,
            ..Tokens::default()
        };
        self.report(tokens.costing(usd.map(Into::into)));
        if self.allowance().is_spent() {
            self.staged().is_over_budget = true;
            self.cancel.cancel();
        }
    }

    /// Adds to what the attempt has used, however it ends.
    pub(crate) fn report(&self, usage: Usage) {
        self.staged().usage.add(usage);
    }

    /// Records that the attempt used an unknown amount more than it reported. None of its charge is refunded.
    pub(crate) fn report_unknown(&self) {
        let mut staged = self.staged();
        if !std::mem::replace(&mut staged.usage_unknown, true) {
            staged.usage.unmetered_calls += 1;
        }
    }

    /// Marks the reported tokens as unpriced, because their cost was to be reported later and never was.
    pub(crate) fn report_unpriced(&self) {
        self.staged().usage.priced_tokens = 0;
    }

    /// Names the model under which the usage is listed, and returns its price: `own`, or else the queue's.
    pub(crate) fn uses_model(&self, model: &str, own: Option<Price>) -> Option<Price> {
        self.staged().model = Some(crate::format::text::abridge(
            &self.secrets.scrub(model),
            200,
        ));
        own.or_else(|| self.snapshot.settings().price(model))
    }

    /// What this attempt has reported.
    pub(crate) fn used(&self) -> Usage {
        self.staged().usage
    }

    /// What is left of the claim's charge. Once the allowance `is_spent`, the executor must start
    /// nothing that costs money, and must return `Failure::over_budget`.
    pub(crate) fn allowance(&self) -> Cap {
        self.charge().unwrap_or_default().less(&self.used())
    }

    /// The cap that the claim was charged. `None` if the claim isn't in the ledger.
    pub(crate) fn charge(&self) -> Option<Cap> {
        let token = &self.task.claim.as_ref()?.token;
        Some(self.snapshot.charge(token, &self.task.file)?.1.cap)
    }
}
