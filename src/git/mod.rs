//! Git objects, fetch and push. Knows nothing of tasks.
//!
//! Objects go through libgit2. The network goes through the `git` program: it has the user's
//! credentials, and libgit2's local push doesn't compare the old value of the ref.

mod command;
mod listing;
pub(crate) mod objects;
mod pack;
pub(crate) mod remote;
pub(crate) mod reply;
pub(crate) mod signing;
mod ssh;
pub(crate) mod trees;
pub(crate) mod upkeep;
pub(crate) mod user_repo;
pub(crate) mod worktree;

/// What `git --version` says, as in `2.47.3`.
pub(crate) async fn version() -> Result<String, GitError> {
    let said = command::Git::nowhere().args(["version"]).output().await?;
    Ok(said.trim_start_matches("git version ").to_owned())
}

/// The hunks of a unified diff of two texts, with no heading. Empty if they are the same.
pub(crate) fn hunks(old: &str, new: &str) -> String {
    let mut options = git2::DiffOptions::new();
    options.context_lines(2).force_text(true);
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let patch = git2::Patch::from_buffers(old, None, new, None, Some(&mut options));
    let whole = patch.and_then(|mut patch| patch.to_buf());
    let whole = whole.map_or(String::new(), |it| {
        String::from_utf8_lossy(&it).into_owned()
    });
    whole
        .find("\n@@")
        .map_or("", |at| whole[at..].trim())
        .to_owned()
}

/// Why the remote or the private clone couldn't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct GitError {
    pub(crate) kind: GitErrorKind,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GitErrorKind {
    /// An outage or a wrong address. A retry may succeed.
    Unreachable,
    /// The host wants fewer requests for a while.
    Throttled,
    /// The credentials were rejected.
    Denied,
    /// The host answered, and turned the push down.
    Refused,
    /// The branch has lost a commit that it held earlier, as after a force push.
    Rewound,
    /// The private clone is broken, and can be rebuilt.
    Damaged,
    /// A failure on this machine, such as a full disk, or a set-up that gitcrew doesn't support.
    Local,
}

impl GitErrorKind {
    /// Whether the host rejected the request, as opposed to not answering or throttling it.
    pub(crate) fn is_denial(self) -> bool {
        matches!(self, Self::Denied | Self::Refused)
    }
}

/// The four ways in which a push can end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Push {
    Accepted,
    /// The ref couldn't be updated. If the tip has moved, another push came first. If not, the text
    /// says what blocked the update.
    Conflict(String),
    /// The host rejected the push, for this reason.
    Refused(String),
    /// The push may have landed, or may still land.
    Unknown(GitError),
}

impl GitError {
    pub(crate) fn new(kind: GitErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn io(path: &std::path::Path, error: &std::io::Error) -> Self {
        Self::new(GitErrorKind::Local, format!("{}: {error}", path.display()))
    }
}

impl From<git2::Error> for GitError {
    fn from(error: git2::Error) -> Self {
        let is_full = ["No space left", "quota exceeded", "Too many open files"]
            .iter()
            .any(|text| error.message().contains(text));
        let kind = if is_full {
            GitErrorKind::Local
        } else {
            GitErrorKind::Damaged
        };
        Self::new(
            kind,
            format!("the private clone can't be used: {}", error.message()),
        )
    }
}
