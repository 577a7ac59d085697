//! Checks commits of a bare clone out into a folder, and lists, searches and diffs files with `git`.
//!
//! Once a task has used such a folder, anything in it may be hostile, including `.git`. So git runs
//! in the folder only while it is new. Later commands use the bare clone as their git directory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::Oid;

use super::command::Git;
use super::objects::Author;
use super::{GitError, GitErrorKind, reply};
use crate::process::End;

const DEADLINE: Duration = Duration::from_secs(600);
/// A named pipe called `.gitignore` would block git forever.
const LIST_DEADLINE: Duration = Duration::from_secs(60);
/// How much history a checkout has, for `git log` and `git blame`.
const DEPTH: &str = "--depth=50";
/// Git attributes that turn off every conversion, so that files are checked out and read back byte for byte.
const VERBATIM: &str = "* -text -filter -ident -working-tree-encoding\n";

/// Checks `head` out into the empty `folder`, with a branch at `base`. Git ignores the top-level
/// name `hidden` there. The checkout shares no file with the bare clone, and has no remote.
pub(crate) async fn check_out(
    clone: &Path,
    folder: &Path,
    (base, head): (Oid, Oid),
    hidden: &str,
    author: &Author,
) -> Result<(), GitError> {
    let git = || plain(Git::within(folder)).args(["-c", "core.logAllRefUpdates=false"]);
    let init = ["init", "--quiet", "--template=", "--initial-branch=work"];
    read(git().args(init), DEADLINE).await?;
    let info = folder.join(".git/info");
    std::fs::create_dir_all(&info)
        .and_then(|()| std::fs::write(info.join("attributes"), VERBATIM))
        .and_then(|()| std::fs::write(info.join("exclude"), format!("/{hidden}\n")))
        .map_err(|error| GitError::io(&info, &error))?;
    for (key, value) in [("user.name", &author.name), ("user.email", &author.email)] {
        git2::Config::open(&folder.join(".git/config"))?.set_str(key, value)?;
    }
    let fetch = git()
        .args(["-c", "protocol.version=2", "-c", "fetch.unpackLimit=1"])
        .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
        .args(["--no-auto-gc", "--update-shallow", DEPTH, "--"])
        .args([clone])
        .args([format!("{base}:refs/heads/base"), head.to_string()]);
    // No file is checked out yet, so unless the disk is full, a failure means that the bare clone is damaged.
    read(fetch, DEADLINE)
        .await
        .map_err(|fault| match fault.kind {
            GitErrorKind::Local => fault,
            _ => GitError::new(GitErrorKind::Damaged, fault.message),
        })?;
    let checkout = git().args(["checkout", "--quiet", "-B", "work", &head.to_string(), "--"]);
    read(checkout, DEADLINE).await.map(drop)
}

/// The files in `folder` that no `.gitignore` there covers. A repository inside it is listed as
/// its folder, with a final slash.
pub(crate) async fn list(
    clone: &Path,
    folder: &Path,
    hidden: &str,
) -> Result<Vec<PathBuf>, GitError> {
    let mut git = plain(Git::bare(clone))
        .args([OsStr::new("--work-tree"), folder.as_os_str()])
        .args(["ls-files", "-z", "--others"])
        .args([
            "--exclude-per-directory=.gitignore",
            &format!("--exclude=/{hidden}"),
        ]);
    // If git ran in a subfolder of `folder`, it would list only that subfolder.
    git.0.current_dir("/");
    let listed = read(git, LIST_DEADLINE).await?;
    let names = listed.split(|byte| *byte == 0).filter(|it| !it.is_empty());
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}

/// The files of `tree` with a line that starts with one of `starts`, which are regular expressions.
pub(crate) async fn files_with(
    clone: &Path,
    tree: Oid,
    starts: &[String],
) -> Result<Vec<String>, GitError> {
    let git = plain(Git::bare(clone))
        .args(["grep", "-z", "--files-with-matches"])
        .args(starts.iter().map(|start| format!("-e^{start}")))
        .args([&tree.to_string(), "--"]);
    let output = git.run_raw(DEADLINE).await?;
    if !matches!(output.end, End::Exited(0 | 1)) {
        return Err(failed(output.end, &output.stderr));
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    let names = listed.split('\0').filter_map(|found| found.split_once(':'));
    Ok(names.map(|(_, name)| name.to_owned()).collect())
}

/// A patch that `git apply` takes.
pub(crate) async fn diff(clone: &Path, from: Oid, to: Oid) -> Result<Vec<u8>, GitError> {
    let git = plain(Git::bare(clone))
        .args(["-c", "core.quotePath=false", "diff-tree", "--patch"])
        .args(["--binary", "--find-renames"])
        .args([&from.to_string(), &to.to_string(), "--"]);
    read(git, DEADLINE).await
}

/// Ignores the global and system git config, which can define filters and change git's output.
fn plain(mut git: Git) -> Git {
    git.0
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

async fn read(git: Git, deadline: Duration) -> Result<Vec<u8>, GitError> {
    let output = git.run_raw(deadline).await?;
    match output.end {
        End::Exited(0) => Ok(output.stdout),
        end => Err(failed(end, &output.stderr)),
    }
}

/// Unless the disk is full, the error is put down to the task's files, so that it doesn't stop the worker.
fn failed(end: End, stderr: &str) -> GitError {
    let said = match end {
        End::TimedOut => "it took too long".to_owned(),
        End::Overflowed => "what it printed is over the limit of 64 MiB".to_owned(),
        _ => reply::gist(stderr),
    };
    let kind = match reply::fault(stderr, "").kind {
        GitErrorKind::Local => GitErrorKind::Local,
        _ => GitErrorKind::Refused,
    };
    GitError::new(kind, format!("git failed: {said}"))
}
