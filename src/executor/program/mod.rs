//! Hands each task to the long-lived program that started this worker, over the line protocol of `work --stdio`.

mod link;
mod message;

use std::path::Path;

use async_trait::async_trait;
use serde_json::value::RawValue;

use super::workspace::inputs;
use super::workspace::{Workspace, WorkspaceExecutor};
use super::{handover, persona};
use crate::attempt::{Attempt, Executor, Failure};
use link::Channel;
pub(crate) use link::Link;
pub(crate) use message::{Delivery, Returned};
use message::{Failed, Incoming, Outgoing};

pub(crate) struct ProgramExecutor(pub(crate) Link);

impl Executor for ProgramExecutor {
    async fn execute(&self, attempt: &Attempt) -> Result<String, Failure> {
        let scratch = handover::scratch(attempt)?;
        handover::lay_out(attempt, scratch.path()).await?;
        let result = self.run(attempt, scratch.path(), None).await;
        // The result needn't wait for a large folder to be deleted.
        tokio::task::spawn_blocking(move || drop(scratch));
        result
    }
}

#[async_trait]
impl WorkspaceExecutor for ProgramExecutor {
    fn is_local(&self) -> bool {
        true
    }

    fn is_unconfined(&self) -> bool {
        true
    }

    async fn work(&self, attempt: &Attempt, workspace: &Workspace) -> Result<String, Failure> {
        self.run(attempt, workspace.work_dir.folder(), Some(workspace))
            .await
    }
}

impl ProgramExecutor {
    async fn run(
        &self,
        attempt: &Attempt,
        folder: &Path,
        workspace: Option<&Workspace>,
    ) -> Result<String, Failure> {
        let mut channel = self.hand_over(attempt, folder, workspace).await?;
        let returned = self.follow(attempt, &mut channel, workspace).await?;
        let Delivery {
            result,
            is_json,
            outputs,
        } = returned
            .gather(attempt.task(), folder)
            .map_err(Failure::new)?;
        let files = outputs.iter().map(|(path, bytes)| (&**path, &**bytes));
        handover::refuse_words(&attempt.secrets, result.as_bytes(), files)
            .map_err(Failure::permanent)?;
        // A workspace collects the outputs by itself.
        for (path, bytes) in outputs.into_iter().filter(|_| workspace.is_none()) {
            attempt.write(&path, bytes)?;
        }
        // A built-in task makes a result of its own from the program's.
        if is_json && attempt.task().builtin().is_none() {
            attempt.returns_json();
        }
        Ok(result)
    }

    /// Sends the task to the program.
    async fn hand_over(
        &self,
        attempt: &Attempt,
        folder: &Path,
        workspace: Option<&Workspace>,
    ) -> Result<Channel<'_>, Failure> {
        let task = attempt.task();
        let mut described = handover::describe(attempt).await?;
        described.set("type", &task.kind);
        described.set("depends_on", &task.depends_on);
        described.set("inputs", &task.inputs);
        described.set("outputs", &task.outputs);
        let claim = task.claim.as_ref();
        let claim = claim.filter(|_| workspace.is_none() && task.builtin().is_none());
        let saved = attempt.resumed().unwrap_or_default();
        let briefing = workspace.map_or("", |it| &it.briefing);

        let gone = || Failure::rest("the program that runs the tasks has ended", None);
        let channel = self.0.channel().ok_or_else(gone)?;
        let (link, id) = (self.0.clone(), channel.id);
        attempt.once_saved(move || link.send(&Outgoing::Ended { id }));
        self.0.send(&Outgoing::Task {
            id,
            task: &described,
            attempt: attempt.number(),
            agent: attempt.agent(),
            token: claim.map(|claim| claim.token.0.as_str()),
            folder: &folder.to_string_lossy(),
            inputs: workspace.map_or(inputs::INPUTS, |it| it.inputs),
            briefing: handover::brief(task, briefing).trim_end(),
            role: &persona::of(attempt),
            checkpoint: serde_json::from_slice::<&RawValue>(&saved).ok(),
        });
        Ok(channel)
    }

    /// Serves the program's lines for this attempt, up to its last.
    async fn follow(
        &self,
        attempt: &Attempt,
        channel: &mut Channel<'_>,
        workspace: Option<&Workspace>,
    ) -> Result<Returned, Failure> {
        let (link, id) = (&self.0, channel.id);
        let said = |failed: &Failed| attempt.secrets.with_words().scrub(&failed.error);
        // A paid call may have been under way, and will never be reported.
        let cut_short = || {
            if attempt.charge().is_some() {
                attempt.report_unknown();
            }
        };
        let mut is_told = false;
        // Sent only after a `cancel` that the line has caused, so that the program pays for nothing more.
        let mut reply = None::<Result<(), String>>;
        loop {
            let line = tokio::select! {
                biased;
                () = attempt.cancelled(), if !is_told => {
                    is_told = true;
                    link.send(&Outgoing::Cancel { id });
                    continue;
                }
                () = std::future::ready(()), if reply.is_some() => {
                    let error = reply.take().and_then(Result::err);
                    link.send(&Outgoing::Reply { id, error: error.as_deref() });
                    continue;
                }
                line = channel.lines.recv() => line,
            };
            let Some(line) = line else {
                cut_short();
                return Err(Failure::interrupted(link.abandoned()));
            };
            match Incoming::parse(&line).map_err(Failure::new)? {
                Incoming::Usage(declared) => {
                    let usage = declared.usage(attempt);
                    reply = Some(usage.map(|usage| attempt.spend(usage)));
                }
                Incoming::Checkpoint(saved) => {
                    reply = Some(checkpoint(attempt, &saved.state, workspace).await);
                }
                Incoming::Result(returned) => return Ok(returned),
                Incoming::NotNow(failed) => return Err(Failure::not_now(said(&failed))),
                Incoming::Error(failed) => {
                    if is_told && !attempt.has_given_up() {
                        cut_short();
                    }
                    return Err(match failed.retry {
                        Some(false) => Failure::permanent(said(&failed)),
                        _ => Failure::new(said(&failed)),
                    });
                }
            }
        }
    }
}

/// Saves `state` and, in a workspace, the files that go with it.
async fn checkpoint(
    attempt: &Attempt,
    state: &RawValue,
    workspace: Option<&Workspace>,
) -> Result<(), String> {
    let mut checkpoint = attempt.checkpoint_of(state.get().into());
    if let Some(workspace) = workspace {
        let saved = Box::pin(workspace.save(&mut checkpoint)).await;
        saved.map_err(|failure| failure.message)?;
    }
    attempt.save(checkpoint)
}
