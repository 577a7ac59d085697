//! Lays out a workspace: the checkout, the inputs, the files of the last checkpoint, and the briefing.

use std::sync::{Arc, Mutex};

use super::briefing::{self, Briefing};
use super::changes::Tracker;
use super::check::{Check, broken};
use super::folder::Folder;
use super::inputs::{self, no_folder};
use super::saved::Manifest;
use super::{Workspace, WorkspaceConfig, blocking, note, start};
use crate::attempt::{Attempt, Failure};

impl WorkspaceConfig {
    pub(super) async fn lay_out(
        &self,
        attempt: &Attempt,
        check: Option<&Check<'_>>,
    ) -> Result<Workspace, Failure> {
        let task = attempt.task();
        let work_dir = self
            .computers
            .work_dir(attempt.agent())
            .await
            .map_err(broken)?;
        if let Some(check) = check {
            check.probe(&work_dir).await?;
        }
        let checkpoint = attempt.saved().await.map_err(Failure::reading)?;
        let (mut manifest, mut briefing) = (Manifest::read(&checkpoint), Briefing::default());
        // With no saved files or conversation that refer to the old checkout, start from newer code.
        let is_empty = manifest.is_empty() && checkpoint.turn == 0;
        manifest.origin.take_if(|_| is_empty);
        let (checkout, files) = match &task.code {
            Some(code) => {
                let (manifest, briefing) = (&mut manifest, &mut briefing);
                let checked_out =
                    self.check_out(attempt, code, work_dir.folder(), manifest, briefing);
                Some(checked_out.await?).unzip()
            }
            None => (None, None),
        };
        let inputs = checkout.as_ref().map_or(inputs::INPUTS, |_| start::INPUTS);
        let folder = Folder(work_dir.files().map_err(no_folder)?);
        let attached = inputs::lay_out(attempt, task, &folder, inputs).await?;
        let restored = blocking(move || {
            manifest.restore(&checkpoint, &folder);
            (manifest, folder)
        });
        let (manifest, folder) = restored.await?;

        let names = attached.keys().map(|path| path.to_string_lossy());
        briefing.name(briefing::INPUTS, names, attached.len());
        briefing.name(
            briefing::RESTORED,
            manifest.files.keys(),
            manifest.files.len(),
        );
        briefing.name(
            briefing::LEFT_OUT,
            &manifest.left_out,
            manifest.left_out_count,
        );
        if let Some(check) = check {
            briefing.say(
                briefing::CHECK,
                &[("check", check.name), ("command", &check.command())],
            );
        }
        work_dir.upload().await.map_err(broken)?;
        Ok(Workspace {
            work_dir,
            inputs,
            briefing: briefing.finish(),
            outputs: task.outputs.clone(),
            secrets: self.secrets.clone(),
            tracker: Arc::new(Mutex::new(Tracker::new(folder, files.unwrap_or(attached)))),
            checkout,
            finished: (manifest.result).filter(|_| manifest.note == note(task)),
        })
    }
}
