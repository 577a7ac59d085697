//! Files as earlier commits had them.

use std::path::Path;
use std::sync::Arc;

use super::WHOLE;
use crate::format::ids::Revision;
use crate::format::limits;
use crate::format::tree::BlobId;
use crate::git::{GitError, objects};
use crate::store::git::GitStore;

/// What `path` held in a commit that the log has listed.
pub(crate) async fn blob_at(
    store: &GitStore,
    commit: &Revision,
    path: &str,
) -> Result<Option<BlobId>, GitError> {
    let (commit, path) = (objects::oid(commit)?, path.to_owned());
    let find = move |repository: &git2::Repository| {
        let entry = repository
            .find_commit(commit)?
            .tree()?
            .get_path(Path::new(&path))
            .ok();
        let file = entry.filter(|entry| entry.kind() == Some(git2::ObjectType::Blob));
        Ok(file.and_then(|file| file.id().as_bytes().try_into().ok().map(BlobId)))
    };
    store.objects.with(find).await
}

/// The content of a file of any commit. `None` if the history doesn't have it, or it is too large.
pub(crate) async fn read(store: &GitStore, blob: BlobId) -> Result<Option<Arc<[u8]>>, GitError> {
    let read = move |repository: &git2::Repository| match repository
        .odb()?
        .exists(git2::Oid::from_bytes(&blob.0)?)
    {
        true => objects::read_blob(repository, blob, limits::FILE_BYTES).map(Some),
        false => Ok(None),
    };
    if let Some(found) = store.objects.with(read).await? {
        return Ok(found);
    }
    store.deepen(WHOLE).await?;
    Ok(store.objects.with(read).await?.flatten())
}
