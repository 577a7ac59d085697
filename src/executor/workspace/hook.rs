//! Runs the operator's hook for a completed task. Task text reaches it only as data.

use super::inputs::no_folder;
use super::merge_tasks::{MergeTask, not_at};
use super::{WorkspaceConfig, fault};
use crate::attempt::Failure;
use crate::executor::{command, handover};
use crate::format::import::Record;
use crate::rules::features::merge_tasks;

impl WorkspaceConfig {
    pub(super) fn hook(&self, repo: &str) -> Option<&str> {
        self.repos.configs.get(repo)?.hook.as_deref()
    }

    pub(super) async fn run_hook(&self, step: &MergeTask<'_>) -> Result<String, Failure> {
        let (repo, parent, clone) = (&step.code.repo, step.parent, &step.clone);
        let hook = self.hook(repo).ok_or_else(|| {
            Failure::not_now(format!("worker.toml has no `hook` under [repos.{repo}]"))
        })?;
        let branches = clone.remote.branches().await.map_err(fault)?;
        let tip = branches.tips.get(&step.work.branch);
        if tip.is_none_or(|tip| tip.0 != step.work.commit) {
            return Err(Failure::permanent(not_at(&step.work.branch, step.commit)));
        }
        // Accept only a branch that exists or that a merge may create, so that no other text from the queue
        // reaches the hook as one.
        let config = self.repos.configs.get(repo);
        let is_coming = |name: &String| {
            step.code.merge.as_ref() == Some(name) && config.is_some_and(|it| it.grants_merge(name))
        };
        let asked = [&step.code.merge, &step.code.base].into_iter().flatten();
        let mut asked = asked.filter(|it| {
            (branches.tips.contains_key(*it) || is_coming(it)) && !it.starts_with('-')
        });
        let base = match asked.next() {
            Some(base) => Some(base.clone()),
            None => clone.default_branch().await.map_err(fault)?,
        };
        let earlier = merge_tasks::hooks_run(&step.attempt.snapshot, parent, &step.work.branch);
        let is_revision = !earlier.is_empty();
        let scratch = handover::scratch(step.attempt)?;
        let mut shell = command::shell(hook, scratch.path(), &self.variables);
        let title = self.title(parent);
        for (name, file, content) in [
            ("GITCREW_TITLE_FILE", "title", title),
            ("GITCREW_RESULT_FILE", "result", step.result().await?),
        ] {
            let file = scratch.path().join(file);
            std::fs::write(&file, content).map_err(no_folder)?;
            shell.env(name, file);
        }
        shell
            .env("GITCREW_TASK_ID", parent.id.replace('\0', ""))
            .env("GITCREW_CODE_REPO", repo)
            .env("GITCREW_CODE_URL", clone.remote.address())
            .env("GITCREW_CODE_BRANCH", &step.work.branch)
            .env("GITCREW_CODE_COMMIT", &step.work.commit)
            .env("GITCREW_CODE_BASE", base.unwrap_or_default())
            .env("GITCREW_CODE_REVISION", if is_revision { "1" } else { "" });
        let record = Record::of(parent);
        let record = record.as_ref();
        for (name, value) in [
            ("GITCREW_SOURCE", record.map(Record::source)),
            (
                "GITCREW_SOURCE_ID",
                record.map(|it| it.id.replace('\0', "")),
            ),
            ("GITCREW_SOURCE_CLOSES", record.and_then(Record::closes)),
        ] {
            shell.env(name, value.unwrap_or_default());
        }
        let ran = command::run_shell(step.attempt, shell, Vec::new()).await;
        command::outcome(step.attempt, "the hook", ran)
    }
}
