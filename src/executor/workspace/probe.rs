//! Tries out the repositories and checks of `worker.toml`, at no cost, for `doctor`.

use super::WorkspaceConfig;
use super::check::Check;
use crate::config::code::RepoConfig;
use crate::format::code;

impl WorkspaceConfig {
    /// For each repository and check: its name, and what was found or what is wrong.
    pub(crate) async fn probe(&self) -> Vec<(String, Result<String, String>)> {
        let mut found = Vec::new();
        for (name, repo) in &self.repos {
            found.push((format!("repos.{name}"), self.probe_repo(name, repo).await));
        }
        for name in self.checks.keys() {
            found.push((format!("checks.{name}"), self.probe_check(name).await));
        }
        let scrub = |text: String| self.secrets.scrub(&text);
        let scrubbed = |(name, it): (_, Result<_, _>)| (name, it.map(scrub).map_err(scrub));
        found.into_iter().map(scrubbed).collect()
    }

    async fn probe_repo(&self, name: &str, repo: &RepoConfig) -> Result<String, String> {
        let clone = self.code_clone(name).map_err(|failure| failure.message)?;
        let branches = clone.remote.branches().await.map_err(|it| it.message)?;
        let names = || branches.tips.keys().map(String::as_str);
        let mut granted = repo.merge.iter().filter(|it| !it.ends_with('*'));
        if let Some(absent) = granted.find(|it| !branches.tips.contains_key(*it)) {
            let why = code::no_branch(absent, names());
            return Err(format!("`merge` grants {absent}, but {why}"));
        }
        let default = clone.default_branch().await.map_err(|it| it.message)?;
        Ok(match default {
            Some(branch) => format!("reachable, and tasks start from {branch}"),
            None => "reachable, with no default branch, so tasks must name a `base`".to_owned(),
        })
    }

    async fn probe_check(&self, name: &str) -> Result<String, String> {
        let check = Check::named(self, name).map_err(|failure| failure.message)?;
        let work_dir = self.computers.work_dir("doctor").await.map_err(|it| it.0)?;
        check.probe(&work_dir).await.map_err(|it| it.message)?;
        Ok(match check.program() {
            Some(program) => format!("the computer has `{program}`"),
            None => "not tried, as it doesn't start with a program's name".to_owned(),
        })
    }
}
