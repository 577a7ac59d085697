//! A remote repository: its address, and the settings that git reaches it with.

mod push_url;
mod transfer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use tokio::sync::OnceCell;

use super::command::Git;
use super::signing::Signer;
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
    /// Set if the checkout pushes to another repository than it fetches from.
    fork: Option<String>,
    /// Settings of the checkout that named this remote, such as its credential helper.
    settings: Vec<(String, String)>,
    /// Whether it is reached with none of the user's settings or credentials.
    pub(crate) is_anonymous: bool,
    /// How many commands have timed out since the last successful push. Each doubles the timeout,
    /// up to 16 times the first, so that a large transfer gets through a slow link.
    time_outs: Arc<AtomicU32>,
    /// The folder for a shared ssh connection's socket, and the ssh command that uses the socket.
    ssh: Option<Arc<(PathBuf, OnceCell<Option<String>>)>>,
}

/// What git's settings say of the committer, as far as they are set.
pub(crate) struct Identity {
    pub(crate) name: Option<String>,
    pub(crate) email: Option<String>,
    pub(crate) signer: Option<Signer>,
}

/// A remote's branches, as `git ls-remote` lists them.
#[derive(Debug, Default)]
pub(crate) struct Branches {
    pub(crate) tips: BTreeMap<String, Revision>,
    pub(crate) default: Option<String>,
}

impl Branches {
    /// The default branch, or else `main` or `master`.
    pub(crate) fn default_or_usual(&self) -> Option<String> {
        let mut candidates = self
            .default
            .as_deref()
            .into_iter()
            .chain(["main", "master"]);
        candidates
            .find(|branch| self.tips.contains_key(*branch))
            .map(str::to_owned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The tip alone.
    Tip,
    /// Every commit that the clone doesn't have yet.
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
            fork: None,
            settings: Vec::new(),
            is_anonymous: false,
            time_outs: Arc::default(),
            ssh: None,
        }
    }

    /// For an HTTP address that the operator didn't choose, and which must get none of their credentials.
    pub(crate) fn anonymous(url: &str) -> Self {
        Self {
            is_anonymous: true,
            ..Self::new(url, Path::new("/"))
        }
    }

    /// Has Git LFS use the server at `url`, in place of the remote's own.
    pub(crate) fn with_lfs_at(mut self, url: &str) -> Self {
        self.settings.push(("lfs.url".to_owned(), url.to_owned()));
        self
    }

    /// Resolves symlinks in a local path, so that one repository has one address.
    pub(crate) fn canonical(self) -> Self {
        Self {
            url: Self::new(&self.url, Path::new("/")).url,
            ..self
        }
    }

    /// A key that starts with `remote.`, such as `remote.proxy`, applies to this remote only.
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

    /// Stops pushes from triggering `git gc --auto`, for a local remote that the caller packs itself.
    pub(crate) fn without_upkeep(mut self) -> Self {
        let key = format!("remote.{NAME}.receivepack");
        if self.settings.iter().all(|(set, _)| *set != key) {
            self.settings
                .push((key, "git -c receive.autogc=false receive-pack".to_owned()));
        }
        self
    }

    /// Lets git commands share one ssh connection to this remote, through a socket in the folder `sockets`.
    pub(crate) fn sharing_ssh(self, sockets: PathBuf) -> Self {
        let ssh = ssh::destination(&self.url).map(|_| Arc::new((sockets, OnceCell::new())));
        Self { ssh, ..self }
    }

    /// The host's name. Empty for a local path.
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

    /// Whom git would commit as, and with what signature.
    pub(crate) async fn identity(&self) -> Identity {
        let list = async |kind: &str, names: &str| {
            let git = self
                .git(Git::nowhere())
                .args(["config", "-z", kind, "--get-regexp", names]);
            let listed = git.output().await.unwrap_or_default();
            // A name with no value is a switch that is on.
            let entries = listed
                .split_terminator('\0')
                .map(|it| it.split_once('\n').unwrap_or((it, "true")));
            BTreeMap::from_iter(entries.map(|(name, value)| (name.to_owned(), value.to_owned())))
        };
        let mut settings = list("--no-type", r"^(user\.(name|email)|gitcrew\.sign)$").await;
        if settings.contains_key("gitcrew.sign") {
            settings.extend(
                list(
                    "--type=path",
                    r"^(user\.signingkey|gpg\.(format|.*program))$",
                )
                .await,
            );
        }
        Identity {
            signer: Signer::of(&settings),
            name: settings.remove("user.name"),
            email: settings.remove("user.email"),
        }
    }

    /// Passes the address and settings to git in environment variables, which other users can't read.
    fn git(&self, mut git: Git) -> Git {
        if self.is_anonymous {
            git = git.plain();
            // Without a home, curl and Git LFS find no `.netrc`.
            git.0.envs([
                ("HOME", "/nonexistent"),
                ("GIT_ALLOW_PROTOCOL", "https:http"),
            ]);
            for name in ["GIT_ASKPASS", "NETRC", "GIT_SSL_CERT", "GIT_SSL_KEY"] {
                git.0.env_remove(name);
            }
        }
        let url = (format!("remote.{NAME}.url"), self.url.clone());
        let is_replaced = self.settings.iter().any(|(key, _)| *key == url.0);
        let settings = self.settings.iter().chain((!is_replaced).then_some(&url));
        for (index, (key, value)) in settings.enumerate() {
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
