//! What an attempt has spent, what it holds, and how it asks for more.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Attempt, Failure};
use crate::format::budget::Cap;
use crate::format::task::Task;
use crate::format::text;
use crate::format::usage::{Billing, Price, Tokens, Usage};
use crate::rules::policy::budget::charges::Funding;
use crate::rules::policy::budget::{self, Shortfall, Tariff};
use crate::rules::snapshot::Snapshot;

/// An attempt asks to hold at most this many times what it has used. Its first calls say little about its pace.
const MOST_AHEAD: f64 = 4.0;
/// The next call is taken to cost this many times the last, since a conversation grows.
const NEXT_CALL: f64 = 2.0;
/// A shorter prompt is left to the claim's margin.
const LONG_PROMPT_BYTES: usize = 8 * 1024;
/// Hardly any text has fewer tokens than this gives.
const MOST_BYTES_PER_TOKEN: usize = 5;

/// An attempt's side of its charge.
#[derive(Default)]
pub(crate) struct Purse {
    pub(crate) usage: Usage,
    /// Whether the attempt used more than `usage`, by an unknown amount.
    pub(crate) usage_unknown: bool,
    pub(crate) model: Option<String>,
    billing: Option<Billing>,
    /// What the latest call used.
    last_call: Usage,
    first_call: Option<Instant>,
    /// What the next call's prompt will cost, if that is far more than the attempt holds.
    dear_prompt: Option<Cap>,
    /// Whether the attempt needs a larger charge now, and not just with the next commit.
    is_asking: bool,
    /// Whether it waits for running tasks to give money back.
    pub(crate) is_short: bool,
    waiting_since: Option<Instant>,
    waited: Duration,
    /// Why the attempt was cancelled for want of money or of a turn, if it was.
    pub(crate) stopped: Option<Failure>,
}

impl Purse {
    pub(crate) fn billing(&self) -> Billing {
        self.billing.unwrap_or(Billing::Unbilled)
    }

    /// How long the attempt has waited for money or for a rate limit. That time doesn't count toward its timeout.
    pub(crate) fn waited(&self) -> Duration {
        self.waited + self.waiting_since.map_or(Duration::ZERO, |it| it.elapsed())
    }

    /// `task` is the task as it was claimed.
    pub(crate) fn funding(&self, task: &Arc<Task>) -> Funding {
        let lease = task.claim.as_ref().and_then(|claim| claim.lease());
        let ran = self.first_call.map_or(Duration::ZERO, |it| it.elapsed());
        let ran = ran
            .saturating_sub(self.waited())
            .max(Duration::from_millis(1));
        let leases = lease.unwrap_or_default().div_duration_f64(ran);
        // Usage becomes unknown only at the end, and then whatever is held stays spent.
        let goes_on = f64::from(!self.usage_unknown);
        Funding {
            task: task.clone(),
            model: self.model.clone(),
            billing: self.billing(),
            usage: self.usage,
            next_call: self
                .dear_prompt
                .unwrap_or(self.last_call.amount().times(goes_on * NEXT_CALL)),
            lease: self.usage.amount().times(goes_on * leases.min(MOST_AHEAD)),
        }
    }

    /// A request that is worth a commit of its own, if the attempt has one on this tip.
    pub(crate) fn urgent(&self, snapshot: &Snapshot, task: &Arc<Task>) -> Option<Funding> {
        let is_used_up = || held(snapshot, task).is_none_or(|it| it.less(&self.usage).is_spent());
        (self.is_asking && (self.dear_prompt.is_some() || is_used_up())).then(|| self.funding(task))
    }
}

fn held(snapshot: &Snapshot, task: &Task) -> Option<Cap> {
    let token = &task.claim.as_ref()?.token;
    Some(snapshot.charge(token, &task.file)?.1.cap)
}

/// Marks an attempt as waiting, until it is dropped.
struct Waiting<'a>(&'a Attempt);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let purse = &mut self.0.staged().purse;
        purse.waited = purse.waited();
        (purse.waiting_since, purse.is_asking, purse.is_short) = (None, false, false);
        purse.dear_prompt = None;
    }
}

impl Attempt {
    /// Adds a model call's tokens to the task's `usage`, whether or not the attempt succeeds. Against
    /// a budget in dollars that someone has set, they count at a high price; [`Self::report_cost`]
    /// gives the real one. The attempt is [cancelled](Self::cancelled) once a budget has no more for it.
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
        self.spend(tokens.costing(usd.map(Into::into)));
    }

    /// Adds a call of an executor that can't be made to wait, and cancels the attempt if there is no money for another.
    pub(crate) fn spend(&self, usage: Usage) {
        self.declare(usage);
        if let Err(failure) = self.on_credit() {
            self.give_up(failure);
        }
    }

    /// Adds a call to what the attempt has used, however the attempt ends.
    pub(crate) fn report(&self, usage: Usage) {
        let purse = &mut self.staged().purse;
        if usage.tokens() > 0 || usage.money().0 > 0 {
            purse.last_call = usage;
            purse.first_call.get_or_insert_with(Instant::now);
        }
        purse.usage.add(usage);
    }

    /// [`Self::report`] for an executor that isn't known to cost money until it says so.
    pub(crate) fn declare(&self, usage: Usage) {
        if usage.usd.0 > 0 {
            self.staged().purse.billing.get_or_insert(Billing::Declared);
        }
        self.report(usage);
    }

    /// Records that the attempt used an unknown amount more than it reported. None of its charge is refunded.
    pub(crate) fn report_unknown(&self) {
        let purse = &mut self.staged().purse;
        if !std::mem::replace(&mut purse.usage_unknown, true) {
            purse.usage.unmetered_calls += 1;
        }
    }

    /// For a run that did its work and never said what it used, so that its charge never grew. It
    /// counts as what an executor that can't ask would have been charged.
    pub(crate) fn report_unseen(&self) {
        let billing = self.staged().purse.billing();
        let charge = budget::upfront(&self.snapshot, &self.task, self.agent(), billing);
        self.staged().purse.usage.add(charge.as_estimate());
    }

    /// Marks the reported tokens as unpriced, because their cost was to be reported later and never was.
    pub(crate) fn report_unpriced(&self) {
        self.staged().purse.usage.priced_tokens = 0;
    }

    /// Says which model the attempt uses, and returns the price that is stated for it.
    pub(crate) fn uses(&self, tariff: &Tariff) -> Option<Price> {
        self.is_billed(tariff.billing(self.snapshot.settings()));
        self.list_under(&tariff.model);
        tariff.price(self.snapshot.settings())
    }

    pub(crate) fn is_billed(&self, billing: Billing) {
        self.staged().purse.billing = Some(billing);
    }

    /// Names the model under which the usage is listed.
    pub(crate) fn list_under(&self, model: &str) {
        self.staged().purse.model = Some(text::abridge(&self.secrets.scrub(model), 200));
    }

    /// What this attempt has reported.
    pub(crate) fn used(&self) -> Usage {
        self.staged().purse.usage
    }

    /// See [`Purse::waited`].
    pub(crate) fn waited(&self) -> Duration {
        self.staged().purse.waited()
    }

    /// What is left of the claim's charge.
    pub(crate) fn allowance(&self) -> Cap {
        self.charge().unwrap_or_default().less(&self.used())
    }

    /// What the claim holds by now. `None` if the claim isn't in the ledger.
    pub(crate) fn charge(&self) -> Option<Cap> {
        held(&self.queue.snapshot(), &self.task).or_else(|| held(&self.snapshot, &self.task))
    }

    /// Returns once the attempt holds money for another call. An executor calls this before each
    /// call that it pays for, and returns the failure if there is one.
    pub(crate) async fn afford(&self) -> Result<(), Failure> {
        let mut waiting = None;
        loop {
            let snapshot = self.queue.snapshot();
            if !self.allowance().is_spent() {
                return Ok(());
            }
            let is_short = match self.room(&snapshot) {
                Ok(_) => false,
                Err(Shortfall::Reserved(_)) => true,
                Err(shortfall) => return Err(Failure::short_of(shortfall)),
            };
            waiting.get_or_insert_with(|| Waiting(self));
            self.ask_and_wait(&snapshot, is_short).await?;
        }
    }

    /// [`Self::afford`] for a call whose prompt may cost far more than its claim set aside, as one with
    /// attachments does.
    pub(crate) async fn afford_prompt(
        &self,
        bytes: usize,
        price: Option<Price>,
    ) -> Result<(), Failure> {
        self.afford().await?;
        if bytes < LONG_PROMPT_BYTES {
            return Ok(());
        }
        let at = |bytes_per_token: usize| {
            let input = (bytes / bytes_per_token) as u64;
            Tokens {
                input,
                ..Tokens::default()
            }
            .at(price)
        };
        let (likely, least) = (at(budget::BYTES_PER_TOKEN), at(MOST_BYTES_PER_TOKEN));
        let own = budget::own_limit(&self.queue.snapshot(), &self.task);
        // A guessed price is too high to refuse a task on.
        let least = Cap {
            usd: price.map(|_| least.usd),
            ..least.amount()
        };
        if !own.covers(least) {
            return Err(Failure::permanent(format!(
                "its prompt alone would take at least {}, and its budget is {own}{} with `gitcrew edit {}`",
                least.in_units_of(own),
                budget::ADVICE,
                self.task.id
            )));
        }
        let mut waiting = None;
        loop {
            let (snapshot, now) = (self.queue.snapshot(), self.queue.clock().calendar());
            let funding = self.staged().purse.funding(&self.task);
            let is_short = match funding.may_send(&snapshot, now, likely.amount()) {
                Ok(true) => return Ok(()),
                Ok(false) => false,
                Err(Shortfall::Reserved(_)) => true,
                Err(shortfall) => return Err(Failure::short_of(shortfall)),
            };
            waiting.get_or_insert_with(|| Waiting(self));
            self.staged().purse.dear_prompt = Some(likely.amount());
            self.ask_and_wait(&snapshot, is_short).await?;
        }
    }

    /// Asks for a larger charge, and returns when the queue has changed.
    async fn ask_and_wait(&self, snapshot: &Snapshot, is_short: bool) -> Result<(), Failure> {
        self.check_claim(snapshot)?;
        {
            let purse = &mut self.staged().purse;
            purse.waiting_since.get_or_insert_with(Instant::now);
            (purse.is_asking, purse.is_short) = (true, is_short);
        }
        self.queue.wake();
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Failure::new("it was stopped while it waited for money")),
            () = self.queue.moved_from(snapshot) => Ok(()),
        }
    }

    /// An attempt that was taken over may still finish, but gets no more money and no share of a rate.
    pub(super) fn check_claim(&self, snapshot: &Snapshot) -> Result<(), Failure> {
        let (task, claim) = (snapshot.task(&self.task.file), self.task.claim.as_ref());
        match task.zip(claim) {
            Some((task, claim)) if task.is_held_by(&claim.token) => Ok(()),
            _ => Err(Failure::rest("its claim ended while it waited", None)),
        }
    }

    /// Cancels the attempt, which ends with `failure`.
    pub(super) fn give_up(&self, failure: Failure) {
        self.staged().purse.stopped = Some(failure);
        self.cancel.cancel();
    }

    /// Whether the attempt was cancelled by [`Self::give_up`].
    pub(crate) fn has_given_up(&self) -> bool {
        self.staged().purse.stopped.is_some()
    }

    /// Awaits `wait` with the attempt's time-out stopped.
    pub(crate) async fn unhurried(&self, wait: impl Future<Output = ()>) {
        self.staged()
            .purse
            .waiting_since
            .get_or_insert_with(Instant::now);
        let _waiting = Waiting(self);
        wait.await
    }

    /// [`Self::afford`] for an executor that can't be made to wait. It asks for more, and goes on
    /// meanwhile on its share of what the budgets have left.
    pub(crate) fn on_credit(&self) -> Result<(), Failure> {
        let (held, used) = (self.charge(), self.used());
        let is_billed = self.staged().purse.billing() != Billing::Unbilled;
        if !held.map_or(is_billed, |held| held.less(&used).is_spent()) {
            return Ok(());
        }
        let snapshot = self.queue.snapshot();
        let room = self.room(&snapshot).map_err(Failure::short_of)?;
        if room.is_unlimited() {
            return Ok(());
        }
        // Every running attempt may be on credit at once, as when the remote is down.
        let credit = room.share(2 * snapshot.assigned().count().max(1) as u64);
        let purse = &mut self.staged().purse;
        let covered = held.map_or(credit, |held| held.plus(credit));
        if covered.less(&used.less(&purse.last_call)).is_spent() {
            return Err(Failure::rest(
                "it used what it held before a larger charge could be pushed",
                None,
            ));
        }
        purse.is_asking = true;
        self.queue.wake();
        Ok(())
    }

    fn room(&self, snapshot: &Snapshot) -> Result<Cap, Shortfall> {
        let funding = self.staged().purse.funding(&self.task);
        funding.room(snapshot, self.queue.clock().calendar())
    }
}
