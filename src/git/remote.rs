//! A remote repository: its address, its branches, and fetching from and pushing to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::command::{Git, Reply};
use super::{Fault, FaultKind, Push, reply, ssh};
use crate::model::ids::Revision;
use crate::model::secrets::{self, Secrets};
use crate::model::text;
use crate::process::End;

/// The name under which the remote is configured for each command.
const NAME: &str = "gitcrew-queue";
/// Where a fetch leaves the branch's tip.
pub(crate) const FETCHED: &str = "refs/gitcrew/fetched";
/// A throttling GitLab holds an ssh push for up to two minutes.
const FIRST_DEADLINE: Duration = Duration::from_secs(150);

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

    pub(crate) async fn branches(&self) -> Result<Branches, Fault> {
        let reply = self
            .run(self.git(Git::nowhere()).args([
                "ls-remote",
                "--symref",
                "--",
                NAME,
                "HEAD",
                "refs/heads/*",
            ]))
            .await?;
        if !reply.is_ok() {
            return Err(reply::fault(&reply.stderr, &self.address()));
        }
        let mut branches = Branches::default();
        for (value, name) in reply
            .stdout
            .lines()
            .filter_map(|line| line.split_once('\t'))
        {
            if let Some(default) = value.strip_prefix("ref: refs/heads/") {
                branches.default = branches
                    .default
                    .or((name == "HEAD").then(|| default.to_owned()));
            } else if value.len() == 64 {
                return Err(reply::sha256(&self.address()));
            } else if let Some(branch) = name.strip_prefix("refs/heads/") {
                branches
                    .tips
                    .insert(branch.to_owned(), Revision(value.to_owned()));
            }
        }
        Ok(branches)
    }

    /// The `Date` of the host's reply, if it speaks HTTP.
    pub(crate) async fn host_time(&self) -> Option<jiff::Timestamp> {
        let mut git = self
            .git(Git::nowhere())
            .args(["ls-remote", "--", NAME, "HEAD"]);
        git.0
            .envs([("GIT_TRACE_CURL", "1"), ("GIT_TRACE_CURL_NO_DATA", "1")]);
        let trace = self.run(git).await.ok()?.stderr;
        let mut headers = trace
            .lines()
            .filter_map(|line| line.split_once("<= Recv header: ")?.1.split_once(':'));
        let (_, date) = headers.rfind(|(name, _)| name.eq_ignore_ascii_case("date"))?;
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(date.trim())
            .ok()
    }

    /// Fetches `branch` into [`FETCHED`]. Returns whether the remote has that branch.
    pub(crate) async fn fetch(
        &self,
        clone: &Path,
        branch: &str,
        depth: Depth,
    ) -> Result<bool, Fault> {
        let depth = match depth {
            Depth::Tip => Some("--depth=1".to_owned()),
            Depth::New => None,
            Depth::Commits(commits) => Some(format!("--depth={commits}")),
        };
        let git = self.git(Git::bare(clone)).args([
            "-c",
            "fetch.writeCommitGraph=false",
            // The clone is a cache, and is rebuilt if a power cut damages it.
            "-c",
            "core.fsync=none",
            "-c",
            "fetch.unpackLimit=16",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
        ]);
        let git = git.args([
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--update-shallow",
        ]);
        let reply = self
            .run(
                git.args(depth)
                    .args(["--", NAME, &format!("+refs/heads/{branch}:{FETCHED}")]),
            )
            .await?;
        match reply.is_ok() {
            true => Ok(true),
            false if reply.stderr.contains("couldn't find remote ref") => Ok(false),
            false => Err(reply::fault(&reply.stderr, &self.address())),
        }
    }

    /// Makes the branches and tags of `mirror` the same as the remote's, all but the branch `except`.
    pub(crate) async fn fetch_all(&self, mirror: &Path, except: Option<&str>) -> Result<(), Fault> {
        // A pack arrives whole or not at all, so a commit that is there has all its files.
        let git = self
            .git(Git::bare(mirror))
            .args(["-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--prune"])
            .args(["--no-tags", "--no-recurse-submodules", "--no-auto-gc"])
            .args(["--no-write-fetch-head", "--update-shallow", "--", NAME])
            .args(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])
            .args(except.map(|branch| format!("^refs/heads/{branch}")));
        let reply = self.run(git).await?;
        match reply.is_ok() {
            true => Ok(()),
            false => Err(reply::fault(&reply.stderr, &self.address())),
        }
    }

    /// Deletes `branch`, only if it is at `expected`.
    pub(crate) async fn delete(&self, clone: &Path, branch: &str, expected: &Revision) -> Push {
        let nothing = Revision(String::new());
        self.push(clone, branch, Some(expected), &nothing).await
    }

    /// Moves `branch` to `commit`, only if it is at `expected`.
    pub(crate) async fn push(
        &self,
        clone: &Path,
        branch: &str,
        expected: Option<&Revision>,
        commit: &Revision,
    ) -> Push {
        let lease = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            expected.map_or("", |tip| &tip.0)
        );
        // Looking for deltas costs more than it saves where no network is crossed.
        let is_local = self.local_path().is_some();
        let git = self.git(Git::bare(clone)).args(
            is_local
                .then_some(["-c", "pack.window=0"])
                .into_iter()
                .flatten(),
        );
        let git = git.args([
            "-c",
            "push.pushOption=",
            "-c",
            "push.negotiate=false",
            "push",
            "--porcelain",
            "--no-verify",
        ]);
        let git = git.args([
            if is_local { "--no-thin" } else { "--thin" },
            "--no-signed",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &lease,
            "--",
            NAME,
            &format!("{commit}:refs/heads/{branch}"),
        ]);
        match self.run(git).await {
            Ok(reply) => {
                if reply.is_ok() {
                    self.time_outs.store(0, Ordering::Relaxed);
                }
                reply::push(&reply.stdout, &reply.stderr, &self.address())
            }
            Err(fault) => Push::Unknown(fault),
        }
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

    async fn ssh_command(&self) -> Option<&String> {
        let (sockets, command) = &**self.ssh.as_ref()?;
        let find = async || {
            let configured = self
                .git(Git::nowhere())
                .args(["config", "core.sshCommand"])
                .output()
                .await;
            ssh::sharing(&self.url, configured.ok(), sockets).await
        };
        command.get_or_init(find).await.as_ref()
    }

    async fn run(&self, mut git: Git) -> Result<Reply, Fault> {
        git.0
            .envs(self.ssh_command().await.map(|ssh| ("GIT_SSH_COMMAND", ssh)));
        let deadline = FIRST_DEADLINE * (1 << self.time_outs.load(Ordering::Relaxed).min(4));
        let mut reply = git.run(deadline).await?;
        if reply.end == End::TimedOut {
            self.time_outs.fetch_add(1, Ordering::Relaxed);
            return Err(Fault::new(
                FaultKind::Unreachable,
                format!(
                    "can't reach {}: no answer in {}",
                    self.address(),
                    text::span(deadline)
                ),
            ));
        }
        reply.stderr = self
            .secrets()
            .scrub(&reply.stderr.replace(&self.url, &self.address()));
        Ok(reply)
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
