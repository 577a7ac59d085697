//! Compares and edits trees, opening only the folders that change.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use git2::{ObjectType, Oid, Repository};

use super::listing::{self, EXECUTABLE, FILE, FOLDER, Item, Listing};
use super::pack::NewObjects;
use super::{GitError, objects};
use crate::format::ids::Revision;
use crate::format::tree::{BlobId, Entry, Writes};

/// A path whose entry differs between two commits.
pub(crate) struct Difference {
    pub(crate) path: String,
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
}

/// The path of a changed folder that the diff didn't open, and its new tree (`None` if it was deleted).
pub(crate) type Closed = (String, Option<Oid>);

pub(crate) fn diff(
    repository: &Repository,
    from: Option<&Revision>,
    to: &Revision,
) -> Result<Vec<Difference>, GitError> {
    Ok(diff_around(repository, from, to, |_| false)?.0)
}

/// Like [`diff`], but names the folders for which `is_closed` holds instead of opening them.
pub(crate) fn diff_around(
    repository: &Repository,
    from: Option<&Revision>,
    to: &Revision,
    is_closed: fn(&str) -> bool,
) -> Result<(Vec<Difference>, Vec<Closed>), GitError> {
    let root =
        |revision| Ok::<_, GitError>(repository.find_commit(objects::oid(revision)?)?.tree_id());
    walk(
        repository,
        (Vec::new(), from.map(root).transpose()?, Some(root(to)?)),
        is_closed,
    )
}

/// Every file in `tree`, with `folder` as the prefix of its path.
pub(crate) fn files(
    repository: &Repository,
    folder: &str,
    tree: Oid,
) -> Result<Vec<Difference>, GitError> {
    files_since(repository, folder, None, tree)
}

/// Those of [`files`] that differ from the tree `earlier`, and those that are gone.
pub(crate) fn files_since(
    repository: &Repository,
    folder: &str,
    earlier: Option<Oid>,
    tree: Oid,
) -> Result<Vec<Difference>, GitError> {
    let top = (format!("{folder}/").into_bytes(), earlier, Some(tree));
    Ok(walk(repository, top, |_| false)?.0)
}

fn walk(
    repository: &Repository,
    top: (Vec<u8>, Option<Oid>, Option<Oid>),
    is_closed: fn(&str) -> bool,
) -> Result<(Vec<Difference>, Vec<Closed>), GitError> {
    let (mut folders, mut differences, mut closed) = (vec![top], Vec::new(), Vec::new());
    let odb = repository.odb()?;
    while let Some((prefix, old, new)) = folders.pop() {
        let (old, new) = (Listing::read(&odb, old)?, Listing::read(&odb, new)?);
        for (name, before, after) in listing::differences(old.items()?, new.items()?) {
            let mut path = [prefix.as_slice(), name].concat();
            let is_text = std::str::from_utf8(&path).is_ok();
            let (file_before, file_after) = (entry(before, is_text), entry(after, is_text));
            if file_before != file_after {
                differences.push(Difference {
                    path: String::from_utf8_lossy(&path).into_owned(),
                    before: file_before,
                    after: file_after,
                });
            }
            let folder = |item: Option<(i32, Oid)>| {
                item.filter(|(mode, _)| *mode == FOLDER).map(|(_, oid)| oid)
            };
            match std::str::from_utf8(&path) {
                _ if folder(before) == folder(after) => {}
                Ok(name) if is_closed(name) => closed.push((name.to_owned(), folder(after))),
                _ => {
                    path.push(b'/');
                    folders.push((path, folder(before), folder(after)));
                }
            }
        }
    }
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    closed.sort();
    Ok((differences, closed))
}

fn entry(item: Option<(i32, Oid)>, name_is_text: bool) -> Option<Entry> {
    match item? {
        (FOLDER, _) => None,
        _ if !name_is_text => Some(Entry::Misnamed),
        (FILE | EXECUTABLE, oid) => Some(Entry::File(BlobId(oid.as_bytes().try_into().ok()?))),
        _ => Some(Entry::Link),
    }
}

/// Makes the tree that is `base` with `writes` applied.
pub(super) fn write(
    repository: &Repository,
    base: Option<Oid>,
    writes: &Writes,
    new: &mut NewObjects,
) -> Result<Oid, GitError> {
    let writes: Vec<_> = writes
        .iter()
        .map(|(path, content)| (path.as_str(), content.as_ref()))
        .collect();
    let root = write_folder(&repository.odb()?, base, &writes, new)?;
    root.map_or_else(|| new.add(ObjectType::Tree, [].into()), Ok)
}

/// Returns the new tree, or `None` if the folder ends up empty. `writes` are sorted and relative to `base`.
fn write_folder(
    odb: &git2::Odb<'_>,
    base: Option<Oid>,
    writes: &[(&str, Option<&Arc<[u8]>>)],
    new: &mut NewObjects,
) -> Result<Option<Oid>, GitError> {
    let mut written: HashMap<&[u8], Option<(i32, Oid)>, RandomState> = writes
        .iter()
        .map(|(path, _)| (first_name(path).as_bytes(), None))
        .collect();
    // The untouched items stay in git's order, so that sorting a large folder is one merge.
    let base = Listing::read(odb, base)?;
    let mut items = base.items()?;
    items.retain(|item| match written.get_mut(item.name) {
        Some(old) => {
            *old = Some(item.target());
            false
        }
        None => true,
    });
    let folder_of = |path: &'_ str| path.find('/').map(|at| path[..at].to_owned());
    for run in writes.chunk_by(|a, b| folder_of(a.0).is_some() && folder_of(a.0) == folder_of(b.0))
    {
        let (path, content) = run[0];
        let name = first_name(path);
        let old = written.remove(name.as_bytes()).flatten();
        let item = if name == path {
            let mode = old
                .map(|(mode, _)| mode)
                .filter(|mode| *mode == EXECUTABLE)
                .unwrap_or(FILE);
            let blob = content.map(|bytes| new.add(ObjectType::Blob, bytes.clone()));
            blob.transpose()?.map(|blob| (mode, blob))
        } else {
            let inner: Vec<_> = run
                .iter()
                .map(|(path, content)| (&path[name.len() + 1..], *content))
                .collect();
            let base = old.filter(|(mode, _)| *mode == FOLDER).map(|(_, oid)| oid);
            write_folder(odb, base, &inner, new)?.map(|tree| (FOLDER, tree))
        };
        written.insert(name.as_bytes(), item);
    }
    let written = Vec::from_iter(
        written
            .into_iter()
            .filter_map(|(name, it)| Some((name, it?))),
    );
    items.extend(
        written
            .iter()
            .map(|(name, (mode, oid))| Item::new(name, *mode, oid)),
    );
    let tree =
        (!items.is_empty()).then(|| new.add(ObjectType::Tree, listing::encode(items).into()));
    tree.transpose()
}

fn first_name(path: &str) -> &str {
    path.split('/').next().unwrap_or(path)
}
