//! Tries out the repositories, set-ups and checks of `worker.toml` for real, at no cost, for `doctor`.

use std::future::pending;
use std::time::Duration;

use super::WorkspaceConfig;
use super::check::{Check, Subject, Unpassed};
use super::setup::{self, Site};
use crate::attempt::Failure;
use crate::computer::WorkDir;
use crate::config::code::RepoConfig;
use crate::format::code;

const AGENT: &str = "doctor";
/// As long as a task has by default.
const DEADLINE: Duration = Duration::from_secs(1800);

/// A table's name in `worker.toml`, with what was found or what is wrong.
pub(crate) type Probed = (String, Result<String, String>);

impl WorkspaceConfig {
    pub(crate) async fn probe(&self) -> Vec<Probed> {
        let (mut found, mut usable) = (Vec::new(), Vec::new());
        for (name, repo) in &self.repos.configs {
            let probed = self.probe_repo(name, repo).await;
            usable.extend(
                probed
                    .as_ref()
                    .ok()
                    .and_then(|(_, branch)| Some((name, branch.clone()?))),
            );
            found.push((format!("repos.{name}"), probed.map(|(what, _)| what)));
        }
        for check in self
            .checks
            .keys()
            .filter_map(|name| self.check(Some(name)).ok()?)
        {
            found.push((
                format!("checks.{}", check.name),
                self.probe_check(&check, &usable).await,
            ));
        }
        let scrub = |text: String| self.secrets.scrub(&text);
        let scrubbed = |(name, it): Probed| (name, it.map(scrub).map_err(scrub));
        found.into_iter().map(scrubbed).collect()
    }

    /// Also returns the default branch.
    async fn probe_repo(
        &self,
        name: &str,
        repo: &RepoConfig,
    ) -> Result<(String, Option<String>), String> {
        let clone = self.repos.open(name)?;
        let branches = clone.remote.branches().await.map_err(|it| it.message)?;
        let default = clone.default_branch().await.map_err(|it| it.message)?;
        let mut said = String::new();
        for absent in repo
            .merge
            .iter()
            .filter(|it| !it.ends_with('*') && !branches.tips.contains_key(*it))
        {
            if let Some(why) = code::typo(absent, default.as_deref()) {
                return Err(format!("`merge` grants {absent}, but {why}"));
            }
            said += &format!("; the first merge creates {absent}");
        }
        let Some(branch) = default else {
            return Ok((
                "reachable, with no default branch, so tasks must name a `base`".to_owned(),
                None,
            ));
        };
        clone.refresh(&[&branch]).await.map_err(|it| it.message)?;
        let work_dir = self.ready_checkout(name, &branch).await?;
        said += &though(&work_dir);
        let set_up = if repo.setup.is_some() {
            ", where its `setup` works"
        } else {
            ""
        };
        Ok((
            format!("reachable, and tasks start from {branch}{set_up}{said}"),
            Some(branch),
        ))
    }

    /// A checkout of `branch`, after the repository's set-up.
    async fn ready_checkout(&self, repo: &str, branch: &str) -> Result<WorkDir, String> {
        let (clone, name) = (self.repos.open(repo)?, branch.to_owned());
        let commit = clone
            .with(move |repo| Ok(repo.branch(&name)))
            .await
            .map_err(|it| it.message)?;
        let commit = commit.ok_or_else(|| format!("the branch {branch} has gone"))?;
        let site = Site {
            repo,
            clone: &clone,
            agent: AGENT,
            author: &clone.author(AGENT).await,
            untouched: Some(commit),
        };
        let mut work_dir = self
            .fresh_checkout(site, (commit, commit))
            .await
            .map_err(|it| it.message)?;
        if let Some(setup) = self.setup(repo) {
            let verdict = setup::install(
                &setup,
                site,
                &mut work_dir,
                Some(commit),
                DEADLINE / 3,
                pending(),
            )
            .await;
            verdict
                .map_err(|it| it.message)?
                .map_err(|unpassed| explain(&setup, unpassed))?;
        }
        Ok(work_dir)
    }

    /// `repos` are the usable repositories, each with its default branch. A check may be meant for only one of them.
    async fn probe_check(
        &self,
        check: &Check<'_>,
        repos: &[(&String, String)],
    ) -> Result<String, String> {
        let run = async |work_dir: WorkDir| {
            // What the set-up was refused is told under its repository.
            work_dir.refusals.take();
            let subject = Subject {
                id: AGENT,
                result: "",
                deadline: DEADLINE,
            };
            check
                .run(&work_dir, subject, pending())
                .await
                .map(|verdict| verdict.map(|()| though(&work_dir)))
                .map_err(|it: Failure| it.message)
        };
        let mut failures = Vec::new();
        for (repo, branch) in repos {
            match run(self.ready_checkout(repo, branch).await?).await? {
                Ok(though) => return Ok(format!("passes on {branch} of repos.{repo}{though}")),
                Err(unpassed) => failures.push(format!(
                    "on {branch} of repos.{repo}, {}",
                    explain(check, unpassed)
                )),
            }
        }
        if !failures.is_empty() {
            let is_usable = |name: &&String| repos.iter().any(|(usable, _)| usable == name);
            let untried = self.repos.configs.keys().filter(|name| !is_usable(name));
            let untried =
                untried.map(|name| format!("not tried on repos.{name}, for which it may be meant"));
            return Err(Vec::from_iter(untried.chain(failures)).join("; "));
        }
        match run(self.computers.work_dir(AGENT).await.map_err(|it| it.0)?).await? {
            Err(unpassed) if unpassed.missing.is_some() => Err(explain(check, unpassed)),
            _ if self.repos.configs.is_empty() => Ok("the computer can run it".to_owned()),
            _ => Err("not tried on a checkout, as no repository can be used".to_owned()),
        }
    }
}

/// Names the hosts that a command was refused, although it passed.
fn though(work_dir: &WorkDir) -> String {
    let notice = work_dir.refusals.take_notice();
    notice.map_or_else(String::new, |notice| format!(", though {notice}"))
}

fn explain(command: &Check<'_>, unpassed: Unpassed) -> String {
    match (unpassed.missing, unpassed.why.split_once('\n')) {
        (Some(program), _) => command.lacks(&program),
        (None, Some((how, output))) => {
            let lines = Vec::from_iter(output.lines().map(str::trim).filter(|it| !it.is_empty()));
            format!("{how} {}{}", lines.join(" | "), command.shadowed())
        }
        (None, None) => unpassed.why,
    }
}
