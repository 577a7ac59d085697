//! What crosses the network: listing a remote's branches, fetching and pushing.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Branches, Depth, FETCHED, NAME, Remote};
use crate::format::ids::Revision;
use crate::format::text;
use crate::git::command::{Git, Reply};
use crate::git::{GitError, GitErrorKind, Push, reply, ssh, user_repo};
use crate::process::End;

/// The initial timeout. When GitLab throttles, it holds an ssh push for up to two minutes.
const FIRST_DEADLINE: Duration = Duration::from_secs(150);
const LFS_DEADLINE: Duration = Duration::from_secs(3600);

impl Remote {
    pub(crate) async fn branches(&self) -> Result<Branches, GitError> {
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

    /// The branch that a plain clone of this empty remote will check out, once it exists. Only `git clone`
    /// can ask for it. A server that doesn't say, as most don't over ssh, is taken to have git's own default.
    pub(crate) async fn unborn_branch(&self) -> Option<String> {
        let scratch = tempfile::tempdir().ok()?;
        let clone = self.git(Git::within(scratch.path())).args([
            "-c",
            "init.defaultBranch=master",
            "clone",
            "--bare",
            "--",
            &self.address(),
            ".",
        ]);
        self.run(clone).await.ok().filter(Reply::is_ok)?;
        user_repo::head_of_bare(scratch.path()).await
    }

    /// The refs whose names start with `prefix`, each with its commit.
    pub(crate) async fn refs(&self, prefix: &str) -> Result<Vec<(String, Revision)>, GitError> {
        let git = self
            .git(Git::nowhere())
            .args(["ls-remote", "--", NAME, &format!("{prefix}*")]);
        let reply = self.run(git).await?;
        if !reply.is_ok() {
            return Err(reply::fault(&reply.stderr, &self.address()));
        }
        let listed = reply
            .stdout
            .lines()
            .filter_map(|line| line.split_once('\t'));
        let listed = listed.filter(|(_, name)| name.starts_with(prefix));
        Ok(listed
            .map(|(tip, name)| (name.to_owned(), Revision(tip.to_owned())))
            .collect())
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
    ) -> Result<bool, GitError> {
        // As in a push, searching new commits for deltas costs a local remote more time than it saves.
        let is_plain = depth == Depth::New
            && self.local_path().is_some()
            && (self.settings.iter()).all(|(key, _)| !key.ends_with(".uploadpack"));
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
        let git = git.args(is_plain.then_some("--upload-pack=git -c pack.window=0 upload-pack"));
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

    /// Makes the branches and tags of `clone` the same as the remote's, all but the branch `except`.
    pub(crate) async fn fetch_all(
        &self,
        clone: &Path,
        except: Option<&str>,
    ) -> Result<(), GitError> {
        let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"].map(str::to_owned);
        let except = except.map(|branch| format!("^refs/heads/{branch}"));
        self.fetch_refs(clone, &Vec::from_iter(all.into_iter().chain(except)))
            .await
    }

    pub(crate) async fn fetch_refs(
        &self,
        clone: &Path,
        refspecs: &[String],
    ) -> Result<(), GitError> {
        // Keep what arrives as one pack. A pack is stored whole or not at all, so an interrupted
        // fetch leaves no commit without its files.
        let git = self
            .git(Git::bare(clone))
            .args(["-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--prune"])
            .args(["--no-tags", "--no-recurse-submodules", "--no-auto-gc"])
            .args(["--no-write-fetch-head", "--update-shallow", "--", NAME])
            .args(refspecs);
        let reply = self.run(git).await?;
        match reply.is_ok() {
            true => Ok(()),
            false => Err(reply::fault(&reply.stderr, &self.address())),
        }
    }

    /// Runs `git lfs VERB REMOTE OPERANDS` in `clone`. Its `HEAD` must name no commit, or the commit's
    /// `.lfsconfig` could choose the address that gets the user's credentials.
    pub(crate) async fn lfs(
        &self,
        clone: &Path,
        verb: &[&str],
        operands: &[String],
    ) -> Result<(), GitError> {
        let mut git = self
            .git(Git::bare(clone))
            .args([
                "-c",
                "lfs.storage=lfs",
                "-c",
                "lfs.fetchrecentalways=false",
                "-c",
                "lfs.allowincompletepush=false",
            ])
            .args(["-c", "lfs.locksverify=false", "lfs"])
            .args(verb)
            .args([NAME])
            .args(operands);
        git.0.current_dir(clone);
        let reply = self.run_for(git, LFS_DEADLINE).await?;
        let (said, gist) = (reply.stderr.to_lowercase(), reply::gist(&reply.stderr));
        let refusals = [
            "[404]",
            "[413]",
            "[422]",
            "does not exist",
            "missing object",
            "not found",
            "quota",
        ];
        let why = if reply.is_ok() {
            return Ok(());
        } else if said.contains("is not a git command") {
            "it uses Git LFS, and this worker has no `git-lfs`; install that".to_owned()
        } else if refusals.iter().any(|words| said.contains(words)) {
            format!("Git LFS failed at {}: {gist}", self.address())
        } else {
            return Err(reply::fault(&reply.stderr, &self.address()));
        };
        Err(GitError::new(GitErrorKind::Refused, why))
    }

    /// Deletes the ref with this full name, only if it is at `expected`.
    pub(crate) async fn delete(&self, clone: &Path, name: &str, expected: &Revision) -> Push {
        let lease = format!("--force-with-lease={name}:{expected}");
        self.send(clone, &lease, &format!(":{name}")).await
    }

    /// Moves the ref with this full name to `commit`, wherever it was.
    pub(crate) async fn put(&self, clone: &Path, name: &str, commit: &Revision) -> Push {
        self.send(clone, "--force", &format!("{commit}:{name}"))
            .await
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
        self.send(clone, &lease, &format!("{commit}:refs/heads/{branch}"))
            .await
    }

    /// `force` is the option that says when the ref may be replaced.
    async fn send(&self, clone: &Path, force: &str, refspec: &str) -> Push {
        if let Some(error) = self.fork_error() {
            return Push::Unknown(error);
        }
        // For a local remote, searching for deltas costs more time than it saves.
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
            force,
            "--",
            NAME,
            refspec,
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

    async fn run(&self, git: Git) -> Result<Reply, GitError> {
        let deadline = FIRST_DEADLINE * (1 << self.time_outs.load(Ordering::Relaxed).min(4));
        self.run_for(git, deadline).await
    }

    async fn run_for(&self, mut git: Git, deadline: Duration) -> Result<Reply, GitError> {
        git.0
            .envs(self.ssh_command().await.map(|ssh| ("GIT_SSH_COMMAND", ssh)));
        let mut reply = git.run(deadline).await?;
        if reply.end == End::TimedOut {
            self.time_outs.fetch_add(1, Ordering::Relaxed);
            return Err(GitError::new(
                GitErrorKind::Unreachable,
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
