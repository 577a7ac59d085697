//! A remote repository: its address, and the settings that git reaches it with.

mod transfer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use tokio::sync::OnceCell;

use super::command::Git;
use super::ssh;
use crate::format::ids::Revision;
use crate::format::secrets::{self, Secrets};
use crate::format::text;

/// The name under which the remote is configured for each command.
const NAME: &str = "gitcrew-queue";
/// Where a fetch leaves the branch's tip.
pub(crate) const FETCHED: &str = "refs/gitcrew/fetched";

#[derive(Clone)]
pub(crate) struct Remote {
    url: String,
    /// Settings of the checkout that named this remote, such as its credential helper.
    settings: Vec<(String, String)>,
    /// Each time-out doubles the deadline, so that a slow link gets a large transfer through.
    time_outs: Arc<AtomicU32>,
    /// Where ssh may keep a shared connection's socket, and the command that uses it.
    ssh: Option<Arc<(PathBuf, OnceCell<Option<String>>)>>,
}

/// What a remote says of its branches.
#[derive(Debug, Default)]
pub(crate) struct Branches {
    pub(crate) tips: BTreeMap<String, Revision>,
    pub(crate) default: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The tip alone.
    Tip,
    /// Everything since what the clone has.
    New,
    /// This many commits, counted from the tip.
    Commits(u32),
}

impl Remote {
    /// `address` is a URL, `host:path`, or a path relative to `base`.
    pub(crate) fn new(address: &str, base: &Path) -> Self {
        let is_url = address
            .split('/')
            .next()
            .is_some_and(|first| first.contains(':'));
        let url = if is_url {
            address.to_owned()
        } else {
            let path = base.join(address);
            path.canonicalize()
                .or_else(|_| std::path::absolute(&path))
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        Self {
            url,
            settings: Vec::new(),
            time_outs: Arc::default(),
            ssh: None,
        }
    }

    /// With any links in a local path resolved, so that one repository has one address.
    pub(crate) fn canonical(self) -> Self {
        Self {
            url: Self::new(&self.url, Path::new("/")).url,
            ..self
        }
    }

    /// `settings` that start with `remote.` are this remote's own: `remote.pushurl`.
    pub(super) fn with_settings(mut self, settings: Vec<(String, String)>) -> Self {
        let own = |key: String| {
            key.strip_prefix("remote.")
                .map(|key| format!("remote.{NAME}.{key}"))
                .unwrap_or(key)
        };
        self.settings = settings
            .into_iter()
            .map(|(key, value)| (own(key), value))
            .collect();
        self
    }

    /// For a local remote that the caller packs itself, so that no push need start git's upkeep.
    pub(crate) fn without_upkeep(mut self) -> Self {
        let key = format!("remote.{NAME}.receivepack");
        if self.settings.iter().all(|(set, _)| *set != key) {
            self.settings
                .push((key, "git -c receive.autogc=false receive-pack".to_owned()));
        }
        self
    }

    /// Lets ssh connections to it be shared, through sockets in the folder `sockets`.
    pub(crate) fn sharing_ssh(self, sockets: PathBuf) -> Self {
        let ssh = ssh::destination(&self.url).map(|_| Arc::new((sockets, OnceCell::new())));
        Self { ssh, ..self }
    }

    /// Empty for a path.
    pub(crate) fn host(&self) -> &str {
        let rest = self
            .url
            .split_once("://")
            .map_or(self.url.as_str(), |(_, rest)| rest);
        let authority = rest.split('/').next().unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default();
        host.split(':').next().unwrap_or_default()
    }

    /// The address without credentials.
    pub(crate) fn address(&self) -> String {
        secrets::public_url(&self.url)
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_url(&self.url);
        for (key, value) in &self.settings {
            secrets.add_url(key);
            secrets.add_url(value);
            if key.ends_with(".extraheader") {
                secrets.add(value.rsplit(' ').next().unwrap_or(value));
            }
        }
        secrets
    }

    /// The folder, if the remote is on this machine.
    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        let path = self.url.strip_prefix("file://").unwrap_or(&self.url);
        path.starts_with('/').then(|| PathBuf::from(path))
    }

    /// The user's name and address for commits, as far as git knows them.
    pub(crate) async fn identity(&self) -> (Option<String>, Option<String>) {
        let listed = self
            .git(Git::nowhere())
            .args(["config", "-z", "--get-regexp", r"^user\.(name|email)$"])
            .output()
            .await
            .unwrap_or_default();
        let last = |key| {
            listed
                .rsplit('\0')
                .find_map(|entry| entry.strip_prefix(key))
                .map(str::to_owned)
        };
        (last("user.name\n"), last("user.email\n"))
    }

    /// Passes the address and settings by the environment, where other users can't read them.
    fn git(&self, mut git: Git) -> Git {
        let url = (format!("remote.{NAME}.url"), self.url.clone());
        for (index, (key, value)) in self.settings.iter().chain([&url]).enumerate() {
            git.0
                .arg(format!("--config-env={key}=GITCREW_SETTING_{index}"))
                .env(format!("GITCREW_SETTING_{index}"), value);
        }
        git
    }
}

pub(crate) fn check_branch_name(branch: &str) -> Result<(), String> {
    if git2::Reference::is_valid_name(&format!("refs/heads/{}", branch.replace('\0', " ")))
        && !branch.starts_with('-')
    {
        Ok(())
    } else {
        Err(format!(
            "\"{}\" isn't a valid branch name",
            text::one_line(branch)
        ))
    }
}
