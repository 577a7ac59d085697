//! Reads what `git push` and `git fetch` print. Pure functions.

use super::{GitError, GitErrorKind, Push, signing};
use crate::format::text;

/// How servers of different ages say that the ref wasn't where we expected it.
const LOST_RACE: &[&str] = &[
    "failed to update ref",
    "cannot lock ref",
    "incorrect old value",
    "reference already exists",
    "reference does not exist",
    "atomic transaction failed",
    "failed to lock",
];

const DENIED: &[&str] = &[
    "authentication failed",
    "could not read username",
    "could not read password",
    "permission denied (",
    "permission denied, please",
    "host key verification failed",
    "returned error: 401",
    "returned error: 403",
    "access denied",
    "permission to ",
    "write access to repository not granted",
];

/// These are whole phrases, because a host's refusal may quote a task's text, which must not match.
const THROTTLED: &[&str] = &[
    "returned error: 429",
    "http 429",
    "too many requests",
    "rate limit exceeded",
    "secondary rate limit",
    "internal api unreachable",
];

/// How GitHub ends a push that failed through a passing error of its own.
const HOST_ERRORS: &[&str] = &["(failure)", "(internal server error)"];
const DAMAGED: &[&str] = &[
    "is corrupt",
    "bad object",
    "object file",
    "unable to read",
    "inflate:",
    "did not send all necessary objects",
    "bad config line",
    "invalid shallow line",
    "bad shallow line",
    "unresolved deltas",
    "cannot lock ref",
    "shallow.lock",
    "packfile",
    "index file",
    "could not parse commit",
];

/// The outcome of `git push --porcelain` for one ref.
pub(crate) fn push(stdout: &str, stderr: &str, remote: &str) -> Push {
    let status = stdout.lines().find_map(|line| {
        let mut fields = line.splitn(3, '\t');
        Some((fields.next()?, fields.nth(1)?))
    });
    match status {
        // `=` means that the remote already has this commit. We pushed it: no two writers
        // build the same commit.
        Some((" " | "+" | "-" | "*" | "=", _)) => Push::Accepted,
        Some((_, summary)) if summary.starts_with("[rejected]") => {
            Push::Conflict(summary.to_owned())
        }
        Some((_, summary)) if summary.starts_with("[remote rejected]") => {
            let reason = host_reason(summary, stderr);
            if LOST_RACE.iter().any(|text| summary.contains(text)) {
                Push::Conflict(reason)
            } else if is_throttled(&reason) {
                Push::Unknown(throttled(remote, &reason))
            } else if HOST_ERRORS
                .iter()
                .any(|text| summary.to_lowercase().ends_with(text))
            {
                Push::Unknown(GitError::new(
                    GitErrorKind::Unreachable,
                    format!("{remote} had an error: {reason}"),
                ))
            } else if let Some(advice) = signing::advice(&reason) {
                Push::Refused(format!("{reason}; {advice}"))
            } else {
                Push::Refused(reason)
            }
        }
        _ if stderr.contains("HTTP 413") || stderr.contains("returned error: 413") => {
            Push::Refused("the push is too large (HTTP 413)".to_owned())
        }
        _ if stderr.contains("pack exceeds maximum allowed size") => Push::Refused(gist(stderr)),
        _ => Push::Unknown(fault(stderr, remote)),
    }
}

/// Why git couldn't talk to `remote`.
pub(crate) fn fault(stderr: &str, remote: &str) -> GitError {
    let (all, gist) = (stderr.to_lowercase(), gist(stderr));
    let ours: String = all
        .lines()
        .filter(|line| !line.starts_with("remote:"))
        .collect();
    let (kind, message) = if is_throttled(&all) {
        return throttled(remote, &gist);
    } else if DENIED.iter().any(|text| all.contains(text)) {
        let fix = "gitcrew never prompts, so make `git push` work there without a prompt (a credential helper, an ssh agent, a known host key)";
        (
            GitErrorKind::Denied,
            format!("access to {remote} was denied: {gist}; {fix}"),
        )
    } else if all.contains("mismatched algorithms") || all.contains("hash algorithm") {
        return sha256(remote);
    } else if all.contains("unknown option: --config-env") {
        (
            GitErrorKind::Local,
            "this git is too old; gitcrew needs git 2.31 or later".to_owned(),
        )
    } else if ours.contains("no space left") || ours.contains("quota exceeded") {
        (GitErrorKind::Local, format!("the disk is full: {gist}"))
    } else if DAMAGED.iter().any(|text| ours.contains(text))
        || ours.contains("fatal: not a git repository")
    {
        (
            GitErrorKind::Damaged,
            format!("the private clone can't be used: {gist}"),
        )
    } else if all.contains("not found") || all.contains("does not appear to be a git repository") {
        (
            GitErrorKind::Unreachable,
            format!("no repository was found at {remote}: {gist}"),
        )
    } else {
        (
            GitErrorKind::Unreachable,
            format!("can't reach {remote}: {gist}"),
        )
    };
    GitError::new(kind, message)
}

fn is_throttled(said: &str) -> bool {
    let said = said.to_lowercase();
    THROTTLED.iter().any(|text| said.contains(text))
}

fn throttled(remote: &str, said: &str) -> GitError {
    GitError::new(
        GitErrorKind::Throttled,
        format!("{remote} is throttling us: {said}"),
    )
}

pub(crate) fn sha256(remote: &str) -> GitError {
    GitError::new(
        GitErrorKind::Local,
        format!(
            "{remote} is a SHA-256 repository; gitcrew needs a SHA-1 one (`git init --object-format=sha1`)"
        ),
    )
}

/// Git's error output on one line, without its hints and boilerplate.
pub(crate) fn gist(stderr: &str) -> String {
    const NOISE: &[&str] = &[
        "hint:",
        "Please make sure you have",
        "and the repository exists",
        "error: failed to push some refs",
        "Warning: Permanently added",
    ];
    let lines = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !NOISE.iter().any(|noise| line.starts_with(noise)));
    let lines = lines.map(|line| {
        ["remote:", "fatal:", "error:"]
            .iter()
            .fold(line, |line, prefix| line.trim_start_matches(prefix).trim())
    });
    let lines: Vec<_> = lines
        .filter(|line| !line.is_empty())
        .map(|line| line.trim_end_matches('.'))
        .collect();
    text::one_line(&text::abridge(&lines.join("; "), 1000))
}

fn host_reason(summary: &str, stderr: &str) -> String {
    let summary = summary.trim_start_matches("[remote rejected]").trim();
    format!("{} {}", gist(stderr), text::one_line(summary))
        .trim()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(flag: &str, summary: &str, stderr: &str) -> Push {
        push(
            &format!("To hub\n{flag}\tabc:refs/heads/main\t{summary}\nDone\n"),
            stderr,
            "hub",
        )
    }

    #[test]
    fn a_push_that_landed_is_accepted_whatever_the_host_prints() {
        for (flag, summary) in [(" ", "1..2"), ("*", "[new branch]"), ("=", "[up to date]")] {
            assert_eq!(
                outcome(flag, summary, "remote: error: a banner"),
                Push::Accepted
            );
        }
    }

    #[test]
    fn every_wording_of_a_lost_race_is_a_conflict() {
        for summary in [
            "[rejected] (stale info)",
            "[rejected] (fetch first)",
            "[remote rejected] (failed to update ref)",
            "[remote rejected] (incorrect old value provided)",
            "[remote rejected] (reference already exists)",
            "[remote rejected] (cannot lock ref 'refs/heads/main': is at 1 but expected 2)",
        ] {
            assert!(
                matches!(outcome("!", summary, ""), Push::Conflict(_)),
                "{summary}"
            );
        }
    }

    #[test]
    fn a_refusal_carries_the_hosts_words() {
        let stderr =
            "remote: \nremote: error: no big files   \nerror: failed to push some refs to 'hub'\n";
        let refused = outcome("!", "[remote rejected] (pre-receive hook declined)", stderr);
        assert_eq!(
            refused,
            Push::Refused("no big files (pre-receive hook declined)".to_owned())
        );
    }

    #[test]
    fn an_error_of_the_hosts_own_is_no_refusal() {
        for (summary, stderr) in [
            (
                "[remote rejected] (failure)",
                "remote: fatal error in commit_refs",
            ),
            ("[remote rejected] (Internal Server Error)", ""),
        ] {
            assert!(
                matches!(outcome("!", summary, stderr), Push::Unknown(_)),
                "{summary}"
            );
        }
    }

    #[test]
    fn anything_else_is_unknown_and_says_why() {
        assert!(matches!(
            outcome("!", "[remote failure] (remote failed to report status)", ""),
            Push::Unknown(_)
        ));
        for (stderr, kind) in [
            (
                "fatal: Authentication failed for 'http://hub/'",
                GitErrorKind::Denied,
            ),
            (
                "me@hub: Permission denied (publickey).\nfatal: Could not read from remote repository.",
                GitErrorKind::Denied,
            ),
            (
                "ssh: connect to host hub port 22: Connection refused\nfatal: Could not read from remote repository.",
                GitErrorKind::Unreachable,
            ),
            (
                "fatal: unable to access 'http://hub/': The requested URL returned error: 429",
                GitErrorKind::Throttled,
            ),
            (
                "remote: You have exceeded a secondary rate limit.\nfatal: The requested URL returned error: 403",
                GitErrorKind::Throttled,
            ),
            (
                "remote: fatal: bad object 12\nfatal: early EOF",
                GitErrorKind::Unreachable,
            ),
            (
                "fatal: loose object 12 (stored in x) is corrupt",
                GitErrorKind::Damaged,
            ),
        ] {
            assert!(
                matches!(push("", stderr, "hub"), Push::Unknown(fault) if fault.kind == kind),
                "{stderr}"
            );
        }
    }
}
