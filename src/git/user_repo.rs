//! The user's own repositories: reading which remote one uses, and creating new ones.

use std::path::{Path, PathBuf};

use super::command::{Git, LOCAL_DEADLINE};
use super::remote::Remote;
use super::{GitError, GitErrorKind, upkeep};

/// The settings that decide how git reaches a remote and whom it commits as.
const CARRIED: &[&str] = &[
    "credential.",
    "http.",
    "url.",
    "ssh.",
    "protocol.",
    "user.",
    "gpg.",
    "gitcrew.",
    "core.sshcommand",
    "core.askpass",
    "core.gitproxy",
];

pub(crate) struct Checkout {
    pub(crate) root: PathBuf,
}

impl Checkout {
    /// The checkout that `dir` is in. Fails, with git's reason, if there is one that git won't open.
    pub(crate) async fn around(dir: &Path) -> Result<Option<Self>, GitError> {
        let asked = Git::within(dir).args(["rev-parse", "--show-toplevel"]);
        let reply = asked.run(LOCAL_DEADLINE).await?;
        let is_none = [
            "not a git repository (or any",
            "must be run in a work tree",
            "cannot change to",
        ];
        if reply.is_ok() {
            let root = reply.stdout.trim_end_matches('\n').into();
            Ok(Some(Self { root }))
        } else if is_none.iter().any(|words| reply.stderr.contains(words)) {
            Ok(None)
        } else {
            let reason = Vec::from_iter(reply.stderr.split_whitespace()).join(" ");
            let reason = reason.trim_start_matches("fatal: ");
            Err(GitError::new(
                GitErrorKind::Local,
                format!("git won't open this checkout: {reason}"),
            ))
        }
    }

    pub(crate) async fn create(dir: &Path) -> Result<Self, GitError> {
        std::fs::create_dir_all(dir).map_err(|error| GitError::io(dir, &error))?;
        Git::within(dir)
            .args([
                "init",
                "--quiet",
                "--object-format=sha1",
                "--initial-branch=main",
            ])
            .output()
            .await?;
        Ok(Self {
            root: dir
                .canonicalize()
                .map_err(|error| GitError::io(dir, &error))?,
        })
    }

    /// The remote named `gitcrew`, else the current branch's, else `origin`, else the only one.
    pub(crate) async fn remote(&self) -> Result<Option<Remote>, GitError> {
        let (mut here, elsewhere) = (settings(self.git()).await?, settings(Git::nowhere()).await?);
        // Drop the global and system settings: git reads them itself in the private clone, and they
        // must not apply twice.
        for shared in elsewhere {
            if let Some(at) = here.iter().position(|setting| *setting == shared) {
                here.remove(at);
            }
        }
        let names: indexmap::IndexSet<_> = here
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
            .collect();
        let name = match names.len() {
            0 => return Ok(None),
            1 => names[0].to_owned(),
            _ => {
                let tracking = format!("branch.{}.remote", self.branch().await.unwrap_or_default());
                let upstream = here
                    .iter()
                    .find(|(key, _)| *key == tracking)
                    .map_or("", |(_, name)| name);
                ["gitcrew", upstream, "origin"]
                    .into_iter()
                    .find(|name| names.contains(name))
                    .unwrap_or(names[0])
                    .to_owned()
            }
        };
        let url = self
            .git()
            .args(["remote", "get-url", "--", &name])
            .output()
            .await?;
        let own = format!("remote.{name}.");
        // Several push URLs are mirrors, and are ignored: only one repository can decide a race to push.
        let asked = self
            .git()
            .args(["remote", "get-url", "--push", "--all", "--", &name]);
        let push_url = Some(asked.output().await?).filter(|urls| !urls.contains('\n'));
        let carried = here
            .into_iter()
            .filter_map(|(key, value)| match key.strip_prefix(&own) {
                Some(key @ ("proxy" | "receivepack" | "uploadpack")) => {
                    Some((format!("remote.{key}"), value))
                }
                _ => CARRIED
                    .iter()
                    .any(|prefix| key.starts_with(prefix))
                    .then_some((key, value)),
            });
        let remote = Remote::new(&url, &self.root).with_settings(carried.collect());
        Ok(Some(match push_url {
            Some(url) => remote.pushing_to(Remote::new(&url, &self.root)),
            None => remote,
        }))
    }

    pub(crate) async fn branch(&self) -> Option<String> {
        self.git()
            .args(["symbolic-ref", "--short", "HEAD"])
            .output()
            .await
            .ok()
    }

    /// The paths in the current commit, or `None` before the first one.
    pub(crate) async fn committed_paths(&self) -> Option<Vec<String>> {
        let listed = self
            .git()
            .args(["ls-tree", "-r", "-z", "--name-only", "HEAD"])
            .output()
            .await
            .ok()?;
        Some(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(crate) async fn git_dir(&self) -> Result<PathBuf, GitError> {
        Ok(self
            .git()
            .args(["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .output()
            .await?
            .into())
    }

    pub(crate) async fn add_remote(&self, name: &str, remote: &Remote) -> Result<(), GitError> {
        self.git()
            .args(["remote", "add", "--", name, remote.url()])
            .output()
            .await
            .map(drop)
    }

    /// Copies the current commit to a new branch of `remote`.
    pub(crate) async fn publish(&self, remote: &str, branch: &str) -> Result<(), GitError> {
        self.git()
            .args([
                "push",
                "--quiet",
                "--",
                remote,
                &format!("HEAD:refs/heads/{branch}"),
            ])
            .output()
            .await
            .map(drop)
    }

    /// Checks `branch` out into a checkout that has no commit yet. Git fails rather than overwrite a file.
    pub(crate) async fn follow(&self, remote: &str, branch: &str) -> Result<(), GitError> {
        self.git()
            .args(["fetch", "--quiet", "--", remote])
            .output()
            .await?;
        self.git()
            .args([
                "checkout",
                "--quiet",
                "-b",
                branch,
                "--track",
                &format!("{remote}/{branch}"),
            ])
            .output()
            .await
            .map(drop)
    }

    /// Fast-forwards a checkout that we made.
    pub(crate) async fn pull(&self) -> Result<(), GitError> {
        self.git()
            .args(["pull", "--quiet", "--no-rebase", "--ff-only"])
            .output()
            .await
            .map(drop)
    }

    pub(crate) async fn one_line_log(&self) -> Result<String, GitError> {
        self.git()
            .args(["log", "--oneline", "--no-decorate", "--no-show-signature"])
            .output()
            .await
    }

    fn git(&self) -> Git {
        Git::within(&self.root)
    }
}

/// Creates a bare repository that syncs each push to disk, so that a power cut loses no accepted push.
pub(crate) async fn create_bare(dir: &Path, branch: &str) -> Result<(), GitError> {
    std::fs::create_dir_all(dir).map_err(|error| GitError::io(dir, &error))?;
    Git::within(dir)
        .args([
            "init",
            "--quiet",
            "--bare",
            "--object-format=sha1",
            &format!("--initial-branch={branch}"),
        ])
        .output()
        .await?;
    let durable = [
        ("core.fsync", "all"),
        ("core.fsyncMethod", "fsync"),
        ("receive.denyNonFastForwards", "true"),
    ];
    let settings = durable
        .into_iter()
        .chain(upkeep::SETTINGS)
        .chain(upkeep::REMOTE_SETTINGS);
    let file = dir.join("config");
    let configure = || {
        let mut config = git2::Config::open(&file)?;
        for (key, value) in settings {
            config.set_str(key, value)?;
        }
        Ok::<_, git2::Error>(())
    };
    configure().map_err(|error| GitError::io(&file, &std::io::Error::other(error)))
}

/// The branch that a bare repository's `HEAD` names, even if it doesn't exist yet.
pub(crate) async fn head_of_bare(dir: &Path) -> Option<String> {
    Git::bare(dir)
        .args(["symbolic-ref", "--short", "HEAD"])
        .output()
        .await
        .ok()
}

async fn settings(git: Git) -> Result<Vec<(String, String)>, GitError> {
    let listed = git.args(["config", "--list", "-z"]).output().await?;
    let entries = listed
        .split_terminator('\0')
        .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
    Ok(entries
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect())
}
