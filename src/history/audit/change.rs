//! What one commit did to one task, as its file shows before and after.

use crate::format::commit::CommitAction;
use crate::format::gate::Approval;
use crate::format::ids::Token;
use crate::format::record::{Ending, State};
use crate::format::task::Task;

/// Whether `action` may end a claim or reopen a task: a person's command, a merge that can't be made,
/// or the end of the subtasks that the task was suspended for.
fn steers(action: &CommitAction) -> bool {
    use CommitAction as A;
    match action {
        A::Edited
        | A::Cancelled
        | A::Released
        | A::Retried
        | A::Reset
        | A::Answered
        | A::Approved
        | A::Rejected
        | A::Resumed
        | A::Reopened => true,
        A::Initialized
        | A::Staffed
        | A::Added
        | A::Archived
        | A::Removed
        | A::Cleaned
        | A::Paused
        | A::Unpaused
        | A::Budgeted
        | A::Upgraded
        | A::Funded
        | A::Left
        | A::Advanced
        | A::Registered
        | A::Claimed
        | A::Renewed
        | A::Checkpointed
        | A::Completed
        | A::Submitted
        | A::Reviewed
        | A::Failed
        | A::Requeued
        | A::Asked
        | A::Suspended
        | A::Reported
        | A::Dropped
        | A::Scheduled
        | A::Fired
        | A::Skipped
        | A::Sent
        | A::Received
        | A::Emitted
        | A::Deferred
        | A::Withdrew
        | A::Noted
        | A::ClockedOut
        | A::Hired
        | A::Dismissed
        | A::Remembered
        | A::Forgot
        | A::RunCreated
        | A::RunUpdated
        | A::Committed
        | A::Deleted
        | A::RunBecame(_)
        | A::SetState(_)
        | A::Unknown(_) => false,
    }
}

/// One task before and after a commit, which may hold several of its transitions.
pub(super) struct Change<'a> {
    pub(super) old: Option<&'a Task>,
    pub(super) new: &'a Task,
    pub(super) actions: &'a [CommitAction],
}

impl Change<'_> {
    pub(super) fn is_steered(&self) -> bool {
        self.actions.iter().any(steers)
    }

    /// `flow advance` claims and ends a step that nobody holds, in one commit.
    pub(super) fn is_advanced(&self) -> bool {
        self.actions.contains(&CommitAction::Advanced)
            && (self.is_steered() || self.old.is_none_or(|old| old.state != State::Assigned))
    }

    /// Whether the task's state comes from `add` or `edit`, which write whatever state the user gives.
    pub(super) fn is_dictated(&self) -> bool {
        let has = |action| self.actions.contains(&action);
        (has(CommitAction::Added) || has(CommitAction::Edited))
            && ![
                CommitAction::Claimed,
                CommitAction::Completed,
                CommitAction::Submitted,
            ]
            .into_iter()
            .any(has)
    }

    pub(super) fn starts(&self) -> bool {
        let owner = |task: &Task| {
            (
                task.state,
                task.assigned_to.clone(),
                task.claim.as_ref().map(|claim| claim.token.clone()),
            )
        };
        self.new.state == State::Assigned
            && self.old.map(owner) != Some(owner(self.new))
            && !self.is_dictated()
    }

    /// Whether the commit brings a result, even one that waits for approval.
    pub(super) fn completes(&self) -> bool {
        let answer = |task: &Task| {
            let is_submitted =
                task.state == State::Waiting && task.document.get("result").is_some();
            (task.state == State::Completed || is_submitted)
                .then(|| (task.result(), task.attempts.len()))
        };
        answer(self.new).is_some()
            && self.old.and_then(answer) != answer(self.new)
            && !self.new.is_container()
            && !self.is_dictated()
    }

    pub(super) fn skips_approval(&self) -> bool {
        let was = self.old.map(|old| old.state);
        let is_gated = self.new.approval == Some(Approval::After)
            || was == Some(State::Waiting)
            || self.new.review.is_some()
            || (self.completes() && self.new.changed_nothing());
        let is_passed = self.actions.contains(&CommitAction::Reviewed)
            && self.new.approval != Some(Approval::After)
            && self
                .new
                .rounds
                .last()
                .is_some_and(|last| last.approve == Some(true));
        self.new.state == State::Completed
            && was != Some(State::Completed)
            && is_gated
            && !is_passed
            && !self.actions.contains(&CommitAction::Approved)
            && !self.is_dictated()
    }

    pub(super) fn second_owner(&self) -> Option<String> {
        let old = self
            .old
            .filter(|old| old.state != State::Pending && !self.is_steered())?;
        let new_owner = self.new.assigned_to.as_deref().unwrap_or("someone");
        if old.state != State::Assigned {
            return Some(format!("{new_owner} claimed it while it was {}", old.state));
        }
        let token = old.claim.as_ref().map(|claim| &claim.token);
        let has_ended = self
            .new
            .attempts
            .iter()
            .skip(old.attempts.len())
            .any(|attempt| attempt.token.as_ref() == token && attempt.outcome.is_spent());
        (!has_ended).then(|| {
            format!(
                "{new_owner} claimed it while {} held it",
                old.assigned_to.as_deref().unwrap_or("someone")
            )
        })
    }

    /// If the commit records a result or failure that didn't come from the claim's owner, says what is wrong.
    pub(super) fn foreign_ending(&self, completes: bool) -> Option<String> {
        let before = self.old.map_or(&[][..], |old| &old.attempts);
        let is_new = |token: &Option<Token>, outcome| {
            !before
                .iter()
                .any(|earlier| earlier.token == *token && earlier.outcome == outcome)
        };
        let ending = self.new.attempts.last().filter(|attempt| {
            !attempt.outcome.is_takeover() && is_new(&attempt.token, attempt.outcome)
        });
        let is_reopened = self.actions.contains(&CommitAction::Reopened) && !completes;
        if self.is_dictated()
            || self.is_advanced()
            || is_reopened
            || !(completes || ending.is_some_and(|attempt| attempt.outcome.is_spent()))
        {
            return None;
        }
        let Some(old) = self.old else {
            return Some("it was finished without ever being claimed".to_owned());
        };
        let (owner, token) = match (&old.claim, before.last()) {
            (Some(claim), _) => (&old.assigned_to, Some(&claim.token)),
            (None, Some(late))
                if late.outcome.is_takeover()
                    && matches!(old.state, State::Pending | State::Failed) =>
            {
                (&late.agent, late.token.as_ref())
            }
            _ => {
                return Some(format!(
                    "it was finished while it was {} and nobody had a claim",
                    old.state
                ));
            }
        };
        let finisher = ending
            .and_then(|attempt| attempt.agent.as_ref())
            .or(self.new.assigned_to.as_ref());
        let is_owner = ending.and_then(|attempt| attempt.token.as_ref()) == token
            && finisher == owner.as_ref()
            && (!completes || self.new.assigned_to == *owner);
        let name = |agent: Option<&String>| agent.cloned().unwrap_or_else(|| "someone".to_owned());
        if !is_owner
            || (completes && ending.is_some_and(|attempt| attempt.outcome != Ending::Completed))
        {
            return Some(format!(
                "{} finished it without the token of {}'s claim",
                name(self.new.assigned_to.as_ref().or(finisher)),
                name(owner.as_ref())
            ));
        }
        (completes && old.edited && !self.is_steered())
            .then(|| "its result was accepted after an edit had voided the claim".to_owned())
    }
}
