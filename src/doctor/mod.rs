//! Tests a machine's set-up, and says how to fix what fails.

pub(crate) mod executors;
pub(crate) mod targets;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanBytes;
use jiff::Timestamp;
use serde::Serialize;

use crate::format::text;
use crate::git;
use crate::queue::{Error, ErrorKind, Location, Queue};
use crate::rules::Operation;
use crate::rules::report::problems::{self, Severity};

/// The first git version that has `--config-env`.
const OLDEST_GIT: (u32, u32) = (2, 31);
const TOLERATED_SKEW: Duration = Duration::from_secs(60);
/// The repository sizes that draw a warning: four fifths of Gitee's free 500 MB, and elsewhere half
/// of the 10 GB that GitHub recommends.
const LARGE_ON_GITEE: u64 = 400_000_000;
const LARGE: u64 = 5_000_000_000;
/// The most entries that GitHub recommends for one folder.
const WIDE_FOLDER: usize = 3_000;

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) status: Status,
    pub(crate) detail: String,
    pub(crate) fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Ok,
    Skipped,
    Warning,
    Failed,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            check,
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub(crate) fn skipped(check: &'static str, why: &str) -> Self {
        Self {
            status: Status::Skipped,
            ..Self::ok(check, why)
        }
    }

    fn warning(check: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self {
            status: Status::Warning,
            ..Self::failed(check, detail, fix)
        }
    }

    pub(crate) fn failed(check: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self {
            check,
            status: Status::Failed,
            detail: detail.into(),
            fix: Some(fix.to_owned()),
        }
    }
}

pub(crate) async fn git() -> Finding {
    let fix = format!(
        "install git {}.{} or later, and put it on the PATH",
        OLDEST_GIT.0, OLDEST_GIT.1
    );
    let version = match git::version().await {
        Ok(version) => version,
        Err(fault) => return Finding::failed("git", fault.message, &fix),
    };
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if numbers.next().zip(numbers.next()) < Some(OLDEST_GIT) {
        return Finding::failed("git", format!("version {version} is too old"), &fix);
    }
    Finding::ok("git", format!("version {version}"))
}

pub(crate) fn state_folder(dir: &Path) -> Finding {
    let write = || {
        std::fs::create_dir_all(dir)
            .and_then(|()| std::fs::write(tempfile::NamedTempFile::new_in(dir)?, [0; 64 * 1024]))
    };
    match write() {
        Ok(()) => Finding::ok("state", format!("{} is writable", dir.display())),
        Err(error) => Finding::failed(
            "state",
            format!("{}: {error}", dir.display()),
            "free some space, or set GITCREW_HOME to a folder that you can write",
        ),
    }
}

pub(crate) async fn remote(location: Location) -> (Finding, Option<Queue>) {
    match Queue::open(location).await {
        Ok(queue) => {
            if let Some(why) = queue.rewind() {
                let fix = "restore the history and start a worker, or run `gitcrew status --accept-rewind`";
                return (Finding::failed("remote", why, fix), None);
            }
            let (remote, branch) = queue.whereabouts();
            (
                Finding::ok("remote", format!("{remote}, branch {branch}")),
                Some(queue),
            )
        }
        Err(error) => {
            let fix = match error.kind() {
                ErrorKind::NoQueue => {
                    "run `gitcrew init`, or name the queue's branch with --branch"
                }
                ErrorKind::Remote => {
                    "check the address, then make `git ls-remote ADDRESS` work with no prompt"
                }
                _ => "do what the message says, and run `gitcrew doctor` again",
            };
            (Finding::failed("remote", error.to_string(), fix), None)
        }
    }
}

/// Pushes one empty commit: no dry run shows what a host's hooks and branch rules will say.
pub(crate) async fn push(queue: &Queue) -> Finding {
    let pushed = queue
        .submit(Operation::Renew {
            agent: queue.user().await,
        })
        .await;
    pushed.map_or_else(
        |error| refused(&error),
        |_| {
            Finding::ok(
                "push",
                "an empty commit was accepted, so no branch rule is in the way",
            )
        },
    )
}

fn refused(error: &Error) -> Finding {
    let message = error.to_string();
    let says = |words: &[&str]| {
        words
            .iter()
            .any(|word| message.to_lowercase().contains(word))
    };
    let fix = if let Some(advice) = git::signing::advice(&message) {
        advice
    } else if says(&["can't sign"]) {
        "make `git commit -S` work with no prompt"
    } else if says(&["protected", "rule violation", "gh006", "gh013"]) {
        "the branch is protected: let the workers' account push to it directly, or give the queue a branch of its own with `gitcrew init --branch gitcrew`"
    } else if says(&["was denied"]) {
        "use a key or token with write access, through a credential helper or an ssh agent"
    } else if says(&["checked out"]) {
        "the remote is someone's checkout: use a bare repository, as `gitcrew init --repo PATH` makes"
    } else if says(&[".lock"]) {
        "a crashed git left that lock file on the remote: delete it"
    } else if says(&["refused the push"]) {
        "a hook on the host turns commits down: exempt the queue's branch from it"
    } else {
        "check the connection, and that `git push` to this remote works with no prompt"
    };
    Finding::failed("push", message, fix)
}

/// Compares this machine's clock with the host's, if the host reports its time, and with the newest
/// time in the queue.
pub(crate) async fn clock(queue: &Queue) -> Finding {
    const FIX: &str = "turn on time synchronisation here and on the other machines; ownership doesn't depend on it, but back-off and not_before do";
    let host = match queue.git() {
        Some(store) => store.remote.host_time().await,
        None => None,
    };
    let now = queue.clock().calendar();
    let skew = |other: Timestamp| {
        Some(now.duration_until(other).unsigned_abs())
            .filter(|skew| *skew > TOLERATED_SKEW)
            .map(text::span)
    };
    if let Some((host, skew)) = host.and_then(|host| Some((host, skew(host)?))) {
        return Finding::warning(
            "clock",
            format!(
                "this machine is {skew} {} the host",
                if host > now { "behind" } else { "ahead of" }
            ),
            FIX,
        );
    }
    let committed = queue
        .log(None, 20)
        .await
        .unwrap_or_default()
        .into_iter()
        .map(|event| event.time)
        .max();
    let newest = queue
        .snapshot()
        .registry()
        .agents
        .iter()
        .map(|agent| agent.last_seen())
        .fold(committed, Option::max);
    match (newest.filter(|newest| *newest > now).and_then(skew), host) {
        (Some(skew), _) => Finding::warning(
            "clock",
            format!("the queue holds times {skew} in this machine's future"),
            FIX,
        ),
        (None, Some(_)) => Finding::ok("clock", "within a minute of the host's"),
        (None, None) => Finding::ok(
            "clock",
            "nothing in the queue is dated in the future; this remote doesn't tell its own time",
        ),
    }
}

pub(crate) async fn size(queue: &Queue) -> Finding {
    let Some(store) = queue.git() else {
        return Finding::skipped("size", "not a git repository");
    };
    let bytes = match store.size_bytes().await {
        Ok(bytes) => bytes,
        Err(fault) => {
            return Finding::failed(
                "size",
                fault.message,
                "make sure that `git clone` of the remote works",
            );
        }
    };
    if bytes
        > if store.remote.address().contains("gitee.com") {
            LARGE_ON_GITEE
        } else {
            LARGE
        }
    {
        let fix = "run `git gc` on a remote of your own, keep large outputs elsewhere, or go on in a new repository";
        return Finding::warning(
            "size",
            format!("{} is near what hosts allow", HumanBytes(bytes)),
            fix,
        );
    }
    let snapshot = queue.snapshot();
    let mut widths = HashMap::<&str, usize>::new();
    snapshot.paths_from("").for_each(|path| {
        *widths
            .entry(path.rsplit_once('/').map_or(".", |(folder, _)| folder))
            .or_default() += 1
    });
    match widths
        .into_iter()
        .max_by_key(|(_, files)| *files)
        .filter(|(_, files)| *files > WIDE_FOLDER)
    {
        Some((folder, files)) => Finding::warning(
            "size",
            format!("{folder}/ holds {files} files, which slows every commit"),
            "spread them over subfolders",
        ),
        None => Finding::ok("size", HumanBytes(bytes).to_string()),
    }
}

pub(crate) fn files(queue: &Queue) -> Finding {
    let snapshot = queue.snapshot();
    let problems = problems::of_queue(&snapshot, queue.clock().calendar());
    match problems
        .iter()
        .find(|problem| problem.severity == Severity::Error)
    {
        Some(first) => Finding::warning(
            "files",
            first.to_string(),
            "`gitcrew check` lists every problem",
        ),
        None => Finding::ok(
            "files",
            format!("{} read", text::count(snapshot.count(), "task")),
        ),
    }
}
