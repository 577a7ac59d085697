//! Has a check judge a task's work. On code it gets a fresh checkout, so it sees only what would be merged.

use std::path::Path;

use super::WorkspaceConfig;
use super::check::{Check, Subject};
use super::folder::Folder;
use super::inputs::{self, no_folder};
use super::setup::Site;
use crate::attempt::{Attempt, Failure};
use crate::code_repo::{INPUTS, Oid};
use crate::computer::WorkDir;
use crate::format::code::Mode;
use crate::format::task::Task;

/// What is to be judged.
pub(super) struct Submission<'a> {
    pub(super) task: &'a Task,
    pub(super) result: &'a str,
    /// Whether the task's own edits may be what calls a given program. If so, that program's absence
    /// is an ordinary failed check.
    pub(super) may_call: &'a (dyn Fn(&str) -> bool + Sync),
}

impl Check<'_> {
    /// The inner error says why the check didn't pass, and the outer error why it gave no verdict.
    pub(super) async fn judge(
        &self,
        attempt: &Attempt,
        work_dir: &WorkDir,
        submission: Submission<'_>,
    ) -> Result<Result<(), String>, Failure> {
        // A check with no timeout of its own is stopped by the attempt's timeout.
        let deadline = attempt.snapshot.timeout(attempt.task()) * 2;
        let subject = Subject {
            id: &submission.task.id,
            result: submission.result,
            deadline,
        };
        let Err(unpassed) = self.run(work_dir, subject, attempt.cancelled()).await? else {
            self.note_refused(attempt, work_dir);
            return Ok(Ok(()));
        };
        match unpassed
            .missing
            .filter(|program| self.calls(program) || !(submission.may_call)(program))
        {
            Some(program) => Err(self.fails_without(&program)),
            None => Ok(Err(unpassed.why)),
        }
    }
}

impl WorkspaceConfig {
    /// Runs the set-up and then `check` on a checkout of `commits`, with the task's inputs and its `outputs`.
    pub(super) async fn judge_commit(
        &self,
        attempt: &Attempt,
        check: &Check<'_>,
        (site, commits): (Site<'_>, (Oid, Oid)),
        outputs: Vec<(&str, Vec<u8>)>,
        submission: Submission<'_>,
    ) -> Result<Result<(), String>, Failure> {
        let mut work_dir = self.fresh_checkout(site, commits).await?;
        let folder = Folder(work_dir.files().map_err(no_folder)?);
        inputs::lay_out(attempt, submission.task, &folder, INPUTS).await?;
        for (path, bytes) in outputs {
            if matches!(folder.look(Path::new(path)), Ok(None)) {
                folder
                    .put(Path::new(path), Mode::File, &bytes)
                    .map_err(no_folder)?;
            }
        }
        match self.set_up(attempt, site, &mut work_dir, false).await? {
            Ok(()) => check.judge(attempt, &work_dir, submission).await,
            failed => Ok(failed),
        }
    }
}
