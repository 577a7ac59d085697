//! Writes a checkout's changes to a git tree, unless one of them must not be pushed.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::changes::{Change, Changes, Tracker};
use super::saved::holds_secret;
use super::start::{Checkout, INPUTS};
use super::{briefing, fault};
use crate::attempt::Failure;
use crate::code_repo::{Oid, Repo};
use crate::format::path::QueuePath;
use crate::format::secrets::Secrets;
use crate::format::sync::lock;
use crate::format::{code, limits};
use crate::git::{GitError, GitErrorKind};

/// The most files that one attempt may add or change.
const FILES: usize = 10_000;
const IGNORE_IT: &str = "delete it, or add it to .gitignore";

impl Checkout {
    /// The files in `folder` that git would commit, and the paths that it can't: nested repositories and
    /// files in submodules.
    pub(super) async fn list(&self, folder: &Path) -> Result<(Vec<PathBuf>, Changes), Failure> {
        let (mut files, mut unfit) = (Vec::new(), Changes::new());
        for path in self.clone.list(folder, INPUTS).await.map_err(fault)? {
            let mut submodules = self.start.submodules.iter();
            let is_nested = path.as_os_str().as_bytes().ends_with(b"/");
            let why = match submodules.find(|submodule| path.starts_with(submodule)) {
                Some(submodule) if is_nested && *submodule == path => continue,
                Some(_) => "is in a submodule, which a task can't change; delete it",
                None if is_nested => {
                    "is a git repository of its own; delete its .git, or add it to .gitignore"
                }
                None => {
                    files.push(path);
                    continue;
                }
            };
            unfit.insert(path, Change::Unfit(why.to_owned()));
        }
        Ok((files, unfit))
    }

    /// Returns the checkout's tree with `changes` applied. `reports` go only to the queue, so
    /// they are left out.
    pub(super) async fn capture(
        &self,
        tracker: Arc<Mutex<Tracker>>,
        changes: &Changes,
        reports: &[&QueuePath],
        secrets: &Secrets,
    ) -> Result<Oid, Failure> {
        let mut changes = changes.clone();
        changes.retain(|path, _| reports.iter().all(|it| *path != *it.as_str()));
        self.admit(&changes).map_err(nothing_pushed)?;
        let (head, secrets) = (self.start.head, secrets.clone());
        let tree = self.clone.with(move |repo| {
            let tracker = lock(&tracker);
            let mut edits = Vec::new();
            for (path, change) in changes {
                let content = match change {
                    Change::Written(written) => {
                        let read = tracker.folder.read(&path, written.mode, written.size_bytes);
                        let bytes = read.map_err(|error| refused(&path, &error.to_string()))?;
                        if adds_secret(repo, &tracker, &path, &bytes, &secrets)? {
                            return Err(refused(&path, "it holds one of the worker's keys"));
                        }
                        Some((written.mode, repo.write(&bytes)?))
                    }
                    _ => None,
                };
                edits.push((path, content));
            }
            repo.edited(head, edits)
        });
        tree.await.map_err(|error| match error.kind {
            GitErrorKind::Refused => nothing_pushed(error.message),
            _ => fault(error),
        })
    }

    fn admit(&self, changes: &Changes) -> Result<(), String> {
        let names = changes.keys().map(|path| path.to_string_lossy());
        let ci: Vec<_> = names.filter(|name| code::is_ci(name)).collect();
        if !ci.is_empty() && !self.allow_ci_changes {
            return Err(format!(
                "CI configuration was changed: {}; undo that, or have the operator set allow_ci_changes under [repos.{}]",
                briefing::list(&ci, ci.len()),
                self.repo
            ));
        }
        let (mut files, mut size_bytes) = (0, 0);
        for (path, change) in changes {
            let name = path.to_string_lossy();
            match change {
                Change::Unfit(why) => return Err(format!("{name} {why}")),
                Change::Written(written) if written.size_bytes > limits::FILE_BYTES => {
                    let what = limits::too_large(&name, limits::FILE_BYTES);
                    return Err(format!("{what}; {IGNORE_IT}"));
                }
                Change::Written(written) => {
                    files += 1;
                    size_bytes += written.size_bytes;
                }
                Change::Deleted => {}
            }
        }
        let what = if files > FILES {
            format!("{files} files were written, and the limit is {FILES}")
        } else if size_bytes > limits::ALL_OUTPUTS_BYTES {
            limits::too_large("the sum of the changed files", limits::ALL_OUTPUTS_BYTES)
        } else {
            return Ok(());
        };
        Err(format!(
            "{what}; if a program made some folder, {IGNORE_IT}"
        ))
    }
}

/// Whether the change adds one of the worker's secrets. A secret that the file already held isn't gitcrew's
/// leak, and may be an ordinary word that happens to match.
fn adds_secret(
    repo: &Repo,
    tracker: &Tracker,
    path: &Path,
    bytes: &[u8],
    secrets: &Secrets,
) -> Result<bool, GitError> {
    let before = tracker.laid_out(path);
    if before.is_none() && holds_secret(secrets, path.as_os_str().as_bytes()) {
        return Ok(true);
    } else if !holds_secret(secrets, bytes) {
        return Ok(false);
    }
    let before = before.map_or(Ok(Vec::new()), |blob| repo.read(blob))?;
    let is_break = |byte: &u8| *byte == b'\n';
    let old: HashSet<_> = before.split(is_break).collect();
    let mut added = bytes.split(is_break).filter(|line| !old.contains(line));
    Ok(!holds_secret(secrets, &before) || added.any(|line| holds_secret(secrets, line)))
}

fn refused(path: &Path, why: &str) -> GitError {
    GitError::new(GitErrorKind::Refused, format!("{}: {why}", path.display()))
}

fn nothing_pushed(why: String) -> Failure {
    Failure::new(format!("nothing was pushed: {why}"))
}
