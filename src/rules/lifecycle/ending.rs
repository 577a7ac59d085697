//! Records the end of an attempt, and moves its task to the next state.

use std::time::Duration;

use serde_json::value::RawValue;

use super::steer;
use crate::format::checkpoint::Resume;
use crate::format::commit::CommitAction;
use crate::format::document::{self, Document};
use crate::format::record::{AttemptRecord, Ending, State};
use crate::format::task::{self, Task};
use crate::format::{fields, limits, text};
use crate::rules::Refusal;
use crate::rules::draft::Draft;
use crate::rules::features::merge_tasks;
use crate::rules::policy::budget::{self, Shortfall};

const FIRST_BACK_OFF: Duration = Duration::from_secs(2);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(3600);

/// A task whose attempt is being recorded as ended.
#[derive(Clone)]
pub(in crate::rules) struct Ended<'a> {
    pub(in crate::rules) task: &'a Task,
    by: &'a str,
    pub(in crate::rules) document: Document,
    earlier: Vec<Box<RawValue>>,
    spent: u32,
    pub(in crate::rules) record: AttemptRecord,
}

impl<'a> Ended<'a> {
    /// `by` is who writes the record: the task's holder, or whoever takes it over.
    pub(in crate::rules) fn new(task: &'a Task, by: &'a str) -> Self {
        let record = AttemptRecord {
            agent: task.assigned_to.clone(),
            outcome: Ending::Other,
            error: None,
            retry_after: None,
            token: task.claim.as_ref().map(|claim| claim.token.clone()),
            started_at: task
                .claim
                .as_ref()
                .and_then(|claim| claim.started_at.clone()),
            ended_at: None,
            run_seconds: None,
            spent: None,
            fallback: task.claim.as_ref().and_then(|claim| claim.fallback.clone()),
            code: None,
            outputs: Default::default(),
            unmerged: None,
            transcript: None,
            gate: None,
        };
        Self {
            task,
            by,
            document: task.document.clone(),
            earlier: task::raw_attempts(&task.document),
            spent: task.spent_attempts(),
            record,
        }
    }

    /// For a late report from an attempt that was taken over: the report replaces the record of the takeover.
    pub(in crate::rules) fn replace_takeover(&mut self) {
        if let Some(takeover) = self.task.attempts.last() {
            self.record = AttemptRecord {
                error: None,
                retry_after: None,
                ..takeover.clone()
            };
            self.earlier.pop();
            self.spent -= 1;
        }
    }

    pub(in crate::rules) fn fail(
        mut self,
        draft: &mut Draft<'_>,
        ending: Ending,
        error: &str,
        retry: bool,
    ) -> Result<(), Refusal> {
        self.record.error = Some(text::abridge(error, limits::ERROR_BYTES));
        if !ending.is_takeover() {
            self.document.remove("spec");
        }
        if !retry || self.spent >= draft.snapshot.max_retries(self.task) {
            return self.close(draft, ending, State::Failed, CommitAction::Failed);
        }
        let wait = FIRST_BACK_OFF
            .saturating_mul(2u32.saturating_pow(self.spent))
            .min(LONGEST_BACK_OFF);
        self.record.retry_after = Some(fields::stamp(draft.now + wait));
        self.document.set("assigned_to", &());
        self.close(draft, ending, State::Pending, CommitAction::Requeued)
    }

    /// Gives the task back with no attempt spent.
    pub(in crate::rules) fn release(
        mut self,
        draft: &mut Draft<'_>,
        reason: &str,
        interrupted: bool,
    ) -> Result<(), Refusal> {
        if interrupted && draft.snapshot.max_retries(self.task) == 0 {
            return self.fail(draft, Ending::Interrupted, reason, false);
        }
        steer::clear_claim(&mut self.document);
        let task = draft.rewrite(self.task, self.document, State::Pending)?;
        draft.record(CommitAction::Released, Some(&task), self.by, Some(reason));
        Ok(())
    }

    /// Leaves the task waiting for a person, with no claim and no attempt spent.
    pub(in crate::rules) fn ask(
        mut self,
        draft: &mut Draft<'_>,
        question: &str,
    ) -> Result<(), Refusal> {
        let Some(mut resume) = self.document.get("resume").and_then(fields::object) else {
            let error = format!(
                "it had a question, but no checkpoint could be saved to go on from: {question}"
            );
            return self.fail(draft, Ending::Failed, &error, false);
        };
        resume.set("question", question);
        resume.remove("answer");
        self.document.set("resume", &resume);
        steer::clear_claim(&mut self.document);
        let task = draft.rewrite(self.task, self.document, State::Waiting)?;
        draft.record(CommitAction::Asked, Some(&task), self.by, Some(question));
        Ok(())
    }

    /// Leaves the task suspended until `subtasks` have ended, with no claim and no attempt spent.
    pub(in crate::rules) fn suspend(
        mut self,
        draft: &mut Draft<'_>,
        subtasks: &[String],
    ) -> Result<(), Refusal> {
        let Some(mut resume) = self.document.get("resume").and_then(fields::object) else {
            let error =
                "it had subtasks to wait for, but no checkpoint could be saved to go on from";
            return self.fail(draft, Ending::Failed, error, false);
        };
        resume.set("subtasks", subtasks);
        self.document.set("resume", &resume);
        steer::clear_claim(&mut self.document);
        let task = draft.rewrite(self.task, self.document, State::Suspended)?;
        let note = format!("waits for {}", subtasks.join(", "));
        draft.record(CommitAction::Suspended, Some(&task), self.by, Some(&note));
        Ok(())
    }

    /// For an attempt that could get no more for its task, or that can't ask. If the task's budget
    /// isn't spent, it can resume later.
    pub(in crate::rules) fn run_out(self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let resume = self
            .document
            .get("resume")
            .and_then(|raw| serde_json::from_str(raw.get()).ok());
        let turn = resume
            .filter(|resume: &Resume| resume.spec == self.task.spec)
            .map_or(0, |resume| resume.turn);
        let reason = "it used up its share of a budget, and goes on when there is more";
        match budget::task_allows(&draft.snapshot, self.task) {
            Err(Shortfall::Spent(why)) => self.fail(
                draft,
                Ending::Failed,
                &format!("{why}, and `retry` it"),
                false,
            ),
            _ if turn > 0 => self.release(draft, reason, false),
            // With no turn saved, the task has to start over, so this spends an attempt.
            _ => self.fail(
                draft,
                Ending::Failed,
                "it used up what its claim was charged; a `budget` on the task, or `gitcrew budget --task USD`, sets that",
                true,
            ),
        }
    }

    pub(in crate::rules) fn close(
        mut self,
        draft: &mut Draft<'_>,
        ending: Ending,
        state: State,
        action: CommitAction,
    ) -> Result<(), Refusal> {
        self.record.outcome = ending;
        self.record.ended_at = Some(fields::stamp(draft.now));
        self.earlier.push(document::raw(&self.record));
        self.document.set_lines("attempts", &self.earlier);
        self.document.remove("claim");
        let task = draft.rewrite(self.task, self.document, state)?;
        draft.record(action, Some(&task), self.by, self.record.error.as_deref());
        Ok(())
    }
}

/// Sends a completed task back because its commit can't be merged. That is no failure, and spends no
/// retry. After a few of these the task stays completed, until a person retries it.
pub(in crate::rules) fn reopen(
    draft: &mut Draft<'_>,
    task: &Task,
    reason: &str,
    by: &str,
) -> Result<(), Refusal> {
    let mut attempts = task::raw_attempts(&task.document);
    let last = attempts.pop().and_then(|raw| fields::object(&raw));
    let Some(mut last) = last.filter(|_| task.completed_work().is_some()) else {
        return Err(Refusal::new(format!(
            "{} is {}, so it isn't reopened",
            task.id, task.state
        )));
    };
    if let Some(why) = merge_tasks::why_not_reopened(task) {
        return Err(Refusal::new(why));
    }
    let (mut document, reason) = (
        task.document.clone(),
        text::abridge(reason, limits::ERROR_BYTES),
    );
    last.set("unmerged", &reason);
    attempts.push(document::raw(&last));
    document.set_lines("attempts", &attempts);
    document.set("retry_note", &reason);
    steer::clear_claim(&mut document);
    steer::clear_result(&mut document);
    let task = draft.rewrite(task, document, State::Pending)?;
    draft.record(CommitAction::Reopened, Some(&task), by, Some(&reason));
    Ok(())
}
