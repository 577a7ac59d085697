//! The library's one error type.

use crate::rules::{Cause, Refusal};
use crate::store::{GitError, GitErrorKind};

/// What happened, where, and what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Set if the kind is [`ErrorKind::Invalid`].
    pub(crate) cause: Option<Cause>,
    pub(crate) is_denial: bool,
}

/// The kinds of [`Error`] that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The repository or branch holds no queue.
    NoQueue,
    /// The request breaks one of the queue's rules. Nothing was changed.
    Invalid,
    /// The remote can't be reached, or turned us down.
    Remote,
    /// The connection was lost in mid-push: the change may or may not have landed.
    Unconfirmed,
    /// Something failed on this machine.
    Local,
}

impl Error {
    /// Which kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            cause: (kind == ErrorKind::Invalid).then_some(Cause::Rule),
            is_denial: false,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

impl From<GitError> for Error {
    fn from(fault: GitError) -> Self {
        let kind = match fault.kind {
            GitErrorKind::Damaged | GitErrorKind::Local => ErrorKind::Local,
            GitErrorKind::Unreachable
            | GitErrorKind::Throttled
            | GitErrorKind::Denied
            | GitErrorKind::Refused
            | GitErrorKind::Rewound => ErrorKind::Remote,
        };
        Self {
            is_denial: fault.kind.is_denial(),
            ..Self::new(kind, fault.message)
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self {
            cause: Some(refusal.cause),
            ..Self::invalid(refusal.message)
        }
    }
}
