//! The kinds of computer that are reached through `podman` or `ssh`, and so need a remote supervisor.

use std::sync::Arc;

use super::Broken;
use super::container::Container;
use super::remote_supervisor::Launch;
use super::ssh::Account;

pub(super) enum RemoteKind {
    Container(Arc<Container>),
    Account(Arc<Account>),
}

impl RemoteKind {
    /// Starts the computer if needed. `is_first` is true for the working directory's first supervisor.
    pub(super) async fn launch(&self, is_first: bool) -> Result<Launch, Broken> {
        match self {
            Self::Container(container) => container.launch().await,
            Self::Account(account) => account.launch(is_first),
        }
    }

    pub(super) fn broken(&self, why: &str) -> Broken {
        match self {
            Self::Container(container) => container.podman.broken(why),
            Self::Account(account) => account.broken(why),
        }
    }
}
