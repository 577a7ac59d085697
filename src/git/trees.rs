//! Compares and edits trees, opening only the folders that change.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use git2::{ObjectType, Oid, Repository};

use super::pack::NewObjects;
use super::{GitError, objects};
use crate::format::ids::Revision;
use crate::format::tree::{BlobId, Entry, Writes};

const FOLDER: i32 = 0o040_000;
const FILE: i32 = 0o100_644;
const EXECUTABLE: i32 = 0o100_755;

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
    Ok(walk(
        repository,
        (format!("{folder}/").into_bytes(), None, Some(tree)),
        |_| false,
    )?
    .0)
}

fn walk(
    repository: &Repository,
    top: (Vec<u8>, Option<Oid>, Option<Oid>),
    is_closed: fn(&str) -> bool,
) -> Result<(Vec<Difference>, Vec<Closed>), GitError> {
    let (mut folders, mut differences, mut closed) = (vec![top], Vec::new(), Vec::new());
    while let Some((prefix, old, new)) = folders.pop() {
        let (mut old, new) = (listing(repository, old)?, listing(repository, new)?);
        let mut pairs: Vec<_> = new
            .into_iter()
            .map(|(name, after)| (old.remove(&name), Some(after), name))
            .filter(|pair| pair.0 != pair.1)
            .collect();
        pairs.extend(
            old.into_iter()
                .map(|(name, before)| (Some(before), None, name)),
        );
        for (before, after, name) in pairs {
            let mut path = [prefix.as_slice(), &name].concat();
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

fn listing(
    repository: &Repository,
    tree: Option<Oid>,
) -> Result<HashMap<Vec<u8>, (i32, Oid)>, GitError> {
    let Some(tree) = tree else {
        return Ok(HashMap::new());
    };
    Ok(repository
        .find_tree(tree)?
        .iter()
        .map(|item| (item.name_bytes().to_vec(), (item.filemode(), item.id())))
        .collect())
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
    let root = write_folder(repository, base, &writes, new)?;
    root.map_or_else(|| new.add(ObjectType::Tree, [].into()), Ok)
}

/// Returns the new tree, or `None` if the folder ends up empty. `writes` are sorted and relative to `base`.
fn write_folder(
    repository: &Repository,
    base: Option<Oid>,
    writes: &[(&str, Option<&Arc<[u8]>>)],
    new: &mut NewObjects,
) -> Result<Option<Oid>, GitError> {
    let mut written: HashMap<&[u8], Option<(i32, Oid)>> = writes
        .iter()
        .map(|(path, _)| (first_name(path).as_bytes(), None))
        .collect();
    // The untouched items stay in git's order, so that sorting a large folder is one merge.
    let mut items = Vec::new();
    let base = base.map(|tree| repository.find_tree(tree)).transpose()?;
    for item in base.iter().flat_map(|tree| tree.iter()) {
        match written.get_mut(item.name_bytes()) {
            Some(old) => *old = Some((item.filemode(), item.id())),
            None => items.push(sortable(item.name_bytes(), (item.filemode(), item.id()))),
        }
    }
    drop(base);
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
            write_folder(repository, base, &inner, new)?.map(|tree| (FOLDER, tree))
        };
        written.insert(name.as_bytes(), item);
    }
    items.extend(
        written
            .into_iter()
            .filter_map(|(name, item)| Some(sortable(name, item?))),
    );
    let tree = (!items.is_empty()).then(|| new.add(ObjectType::Tree, encode(items).into()));
    tree.transpose()
}

fn first_name(path: &str) -> &str {
    path.split('/').next().unwrap_or(path)
}

/// Git sorts a folder as if its name ended in a slash.
fn sortable(name: &[u8], (mode, oid): (i32, Oid)) -> (Vec<u8>, i32, Oid) {
    let end: &[u8] = if mode == FOLDER { b"/" } else { b"" };
    ([name, end].concat(), mode, oid)
}

/// Encodes a tree object. libgit2's tree builder would need each item to be written to disk first,
/// as a loose object.
fn encode(mut items: Vec<(Vec<u8>, i32, Oid)>) -> Vec<u8> {
    items.sort_by(|a, b| a.0.cmp(&b.0));
    let mut tree = Vec::new();
    for (name, mode, oid) in items {
        let _ = write!(tree, "{mode:o} ");
        tree.extend(name.strip_suffix(b"/").unwrap_or(&name));
        tree.push(0);
        tree.extend(oid.as_bytes());
    }
    tree
}
