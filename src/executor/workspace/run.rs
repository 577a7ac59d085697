//! One attempt in a workspace: the executor works, and its work is saved, checked and pushed.

use std::time::Duration;

use tokio::time::Instant;

use super::capture::Captured;
use super::check::{Check, broken};
use super::private::{self, Private};
use super::saved::{Manifest, Packed};
use super::verdict::Submission;
use super::{
    WIND_DOWN, Workspace, WorkspaceConfig, WorkspaceExecutor, fault, inputs, note, unless_cancelled,
};
use crate::attempt::{Attempt, Disposition, Failure};
use crate::computer::Uncopied;
use crate::git::Push;

/// The worker starts timing an attempt up to this long before this module does.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long the executor has to stop, once the attempt is cancelled.
const HANDS_WIND_DOWN: Duration = Duration::from_secs(3);
/// How long finished work may be on this machine alone. A quicker check costs no extra push.
const UNPUSHED: Duration = Duration::from_secs(2);

/// What the executor left in the folder.
struct Left {
    packed: Packed,
    /// `None` with no checkout.
    captured: Result<Option<Captured>, Failure>,
}

// The larger steps are boxed. Nested in one future, they would overflow the stack of a debug build.
impl WorkspaceConfig {
    /// Lays out a workspace, has `executor` work in it, and then collects, checks and pushes the work.
    pub(crate) async fn run(
        &self,
        attempt: &Attempt,
        executor: &dyn WorkspaceExecutor,
    ) -> Result<String, Failure> {
        let time_up = Instant::now() + attempt.snapshot.timeout(attempt.task());
        let Some(private) =
            unless_cancelled(attempt, Duration::ZERO, Box::pin(self.private(attempt))).await?
        else {
            return Box::pin(self.work(attempt, executor, None, time_up)).await;
        };
        let shown = private.shown(attempt);
        private
            .guard(
                attempt,
                Box::pin(self.work(&shown, executor, Some(&private), time_up)),
            )
            .await
    }

    async fn work(
        &self,
        attempt: &Attempt,
        executor: &dyn WorkspaceExecutor,
        private: Option<&Private>,
        time_up: Instant,
    ) -> Result<String, Failure> {
        let check = self.check(attempt.task().check.as_deref())?;
        let laid_out = Box::pin(self.lay_out(attempt, check.as_ref(), executor));
        let workspace = unless_cancelled(attempt, Duration::ZERO, laid_out).await?;
        let discreet = |failure| {
            if private.is_some() {
                private::set_quote_apart(failure)
            } else {
                failure
            }
        };
        if attempt.task().is_review() {
            let shown = workspace.with_diff(attempt, executor.reads_files()).await?;
            return unless_cancelled(attempt, HANDS_WIND_DOWN, executor.work(&shown, &workspace))
                .await
                .map_err(discreet);
        }

        attempt.wind_down_for(WIND_DOWN);
        let worked = match &workspace.finished {
            Some(result) => Ok(result.clone()),
            None => unless_cancelled(attempt, HANDS_WIND_DOWN, executor.work(attempt, &workspace))
                .await
                .map_err(discreet),
        };
        let Left {
            mut packed,
            captured,
        } = workspace.gather(attempt, executor.is_local()).await?;
        let captured = captured.and_then(|mut captured| {
            match captured.as_mut().and_then(|it| it.objection.take()) {
                Some(objection) => Err(objection),
                None => Ok(captured),
            }
        });

        // Save the result with the files, so that if checking or pushing is cut short or needs a person,
        // the next attempt needs only to do that.
        let is_delayed = check.is_some() || workspace.checkout.is_some();
        let is_whole = captured
            .as_ref()
            .err()
            .is_none_or(|it| it.disposition == Disposition::Task);
        let done = worked.as_ref().ok().filter(|_| is_delayed && is_whole);
        let is_finished = done.is_some_and(|result| packed.finish(&self.secrets.scrub(result)))
            && keep(attempt, &packed).await;
        if !is_finished {
            packed.manifest.result = None;
        }
        let mut is_saved = is_finished || (keep(attempt, &packed).await && packed.is_whole());
        if let Some(private) = private {
            is_saved &= private.push(attempt, false).await == Push::Accepted;
        }

        // Whether the failure will be recorded in the task. An attempt that is given back leaves no record.
        let is_recorded = |failure: &Failure| match is_cancelled(attempt) {
            true => Instant::now() + HEAD_START >= time_up + attempt.waited(),
            false => matches!(
                failure.disposition,
                Disposition::Attempt | Disposition::Task
            ),
        };
        // Finished work that only a person can let through stays in the checkpoint, for a `retry` to deliver.
        let is_stuck = |failure: &Failure| is_finished && failure.disposition == Disposition::Task;
        let mut outcome = match (&worked, &captured) {
            (Ok(result), Ok(captured)) => {
                let work = (captured.as_ref(), &packed);
                let judged = self.judge(attempt, &workspace, check.as_ref(), work, result);
                let mut judged = Box::pin(judged);
                match tokio::time::timeout(UNPUSHED, &mut judged).await {
                    Ok(verdict) => verdict,
                    Err(_) => {
                        attempt.hurry();
                        judged.await
                    }
                }
            }
            (Err(failure), _) | (_, Err(failure)) => Err(failure.clone()),
        };
        let mut is_undelivered = false;
        if let (Some(checkout), Ok(Some(captured))) = (&workspace.checkout, &captured) {
            let message = self.message(attempt.task(), &outcome);
            let deliver = checkout.deliver(attempt, captured, message, (outcome.is_ok(), is_saved));
            match &outcome {
                Ok(_) => match deliver.await {
                    Ok(work) => self.add_steps(attempt, &work)?,
                    Err(failure) => {
                        (is_undelivered, outcome) =
                            (failure.disposition != Disposition::Attempt, Err(failure))
                    }
                },
                // Push unfinished work only if the attempt is recorded, or nobody would find the commit.
                Err(failure) if is_recorded(failure) && !is_stuck(failure) => {
                    if !checkout.is_at(checkout.start.head, captured.tree).await?
                        && let Err(why) = deliver.await
                    {
                        tracing::warn!("{}: {why}", attempt.task().id);
                    }
                }
                Err(_) => {}
            }
        }

        match &mut outcome {
            Err(failure) if is_stuck(failure) && is_recorded(failure) => {
                let (first, rest) = failure
                    .message
                    .split_at(failure.message.find('\n').unwrap_or(failure.message.len()));
                failure.message = format!(
                    "{first}; the finished work is saved, so a plain `retry` doesn't run the executor again{rest}"
                );
            }
            Err(failure) if is_finished && (is_undelivered || !is_recorded(failure)) => {}
            // The result couldn't be saved, and would be paid for again after every pause. So
            // spend an attempt.
            Err(failure) if !is_recorded(failure) && done.is_some() => {
                failure.disposition = Disposition::Attempt
            }
            _ if packed.manifest.result.take().is_some() => drop(keep(attempt, &packed).await),
            _ => {}
        }
        outcome
    }

    /// Returns `result` if the task may complete with it.
    async fn judge(
        &self,
        attempt: &Attempt,
        workspace: &Workspace,
        check: Option<&Check<'_>>,
        (captured, packed): (Option<&Captured>, &Packed),
        result: &str,
    ) -> Result<String, Failure> {
        let outputs = inputs::collect(attempt, &workspace.tracker().folder)?;
        let code = workspace.checkout.as_ref().zip(captured);
        if let Some((checkout, captured)) = code {
            checkout.check_markers(captured.tree).await?;
        }
        let Some(check) = check else {
            return Ok(result.to_owned());
        };
        // What an earlier attempt committed isn't among the saved files.
        let has_earlier = code.is_some_and(|(it, _)| it.start.head != it.start.base);
        let may_call = |word: &str| has_earlier || packed.may_mention(word);
        let submission = Submission {
            task: attempt.task(),
            result,
            may_call: &may_call,
        };
        let verdict = match code {
            None => check.judge(attempt, &workspace.work_dir, submission).await,
            Some((checkout, captured)) => {
                let (base, tree, author) =
                    (checkout.start.base, captured.tree, checkout.author.clone());
                let message = self.message(attempt.task(), &Ok(result.to_owned()));
                let commit = checkout
                    .clone
                    .with(move |repo| repo.write_commit(tree, &[base], &author, &message));
                let place = (checkout.site(attempt), (base, commit.await.map_err(fault)?));
                Box::pin(self.judge_commit(attempt, check, place, outputs, submission)).await
            }
        };
        verdict?.map(|()| result.to_owned()).map_err(Failure::new)
    }
}

impl Workspace {
    /// `is_local` is as in [`WorkspaceExecutor::is_local`].
    async fn gather(&self, attempt: &Attempt, is_local: bool) -> Result<Left, Failure> {
        if !is_local {
            // Stop if this fails: a partial download must not replace the files that were saved last.
            self.work_dir
                .download()
                .await
                .map_err(|uncopied| match uncopied {
                    Uncopied::Overfull(why) => Failure::new(why),
                    Uncopied::Broken(why) => broken(why),
                })?;
        }
        let (changes, captured) = match (self.changes().await, &self.checkout) {
            (Ok(changes), Some(checkout)) => {
                let captured = checkout
                    .capture(
                        self.tracker.clone(),
                        &changes,
                        &self.reports(),
                        &self.secrets,
                    )
                    .await;
                (changes, captured.map(Some))
            }
            (Ok(changes), None) => (changes, Ok(None)),
            (Err(failure), _) => (self.changes_among(None).await?, Err(failure)),
        };
        let mut packed = self.pack(changes).await?;
        packed.manifest.note = note(attempt.task());
        if let (
            Some(checkout),
            Ok(Some(Captured {
                tree,
                objection: Some(_),
                ..
            })),
        ) = (&self.checkout, &captured)
            && let Ok(diff) = checkout.clone.diff(checkout.start.base, *tree, false).await
        {
            packed.add_refused(&diff);
        }
        Ok(Left { packed, captured })
    }
}

/// Saves the files beside whatever conversation the executor has saved. Returns whether that worked.
async fn keep(attempt: &Attempt, packed: &Packed) -> bool {
    let kept = async {
        let mut checkpoint = attempt.saved().await.map_err(|error| error.to_string())?;
        if packed.manifest.is_empty() && !Manifest::is_in(&checkpoint) {
            return Ok(());
        }
        packed.put_into(&mut checkpoint);
        attempt.save(checkpoint)
    };
    let warn = |why: &String| tracing::warn!("{}'s files weren't saved: {why}", attempt.task().id);
    kept.await.inspect_err(warn).is_ok()
}

fn is_cancelled(attempt: &Attempt) -> bool {
    futures_util::FutureExt::now_or_never(attempt.cancelled()).is_some()
}
