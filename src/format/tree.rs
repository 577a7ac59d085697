//! Files as a commit holds them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha1::Digest;

/// Git's name for a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct BlobId(pub(crate) [u8; 20]);

impl BlobId {
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let oid: git2::Oid = hex.parse().ok()?;
        oid.as_bytes().try_into().ok().map(Self)
    }
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let header = format!("blob {}\0", bytes.len());
        Self(
            sha1::Sha1::new()
                .chain_update(header)
                .chain_update(bytes)
                .finalize()
                .into(),
        )
    }
}

/// What stands at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    File(BlobId),
    /// A symbolic link or a submodule. Neither is ever followed.
    Link,
    /// A file whose name isn't UTF-8, so that we can show it but never write it.
    Misnamed,
}

/// One path that differs between two commits.
#[derive(Clone, Debug)]
pub(crate) struct Changed {
    pub(crate) path: String,
    /// `None` if the path is gone.
    pub(crate) entry: Option<Entry>,
    /// Loaded only for control files, and only if they are within the size limit.
    pub(crate) content: Option<Arc<[u8]>>,
}

/// Paths to write in one commit. `None` deletes.
pub(crate) type Writes = std::collections::BTreeMap<String, Option<Arc<[u8]>>>;
