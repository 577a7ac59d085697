//! Compares and edits trees, opening only the folders that change.

use std::collections::HashMap;
use std::sync::Arc;

use git2::{Oid, Repository, Tree};

use super::{Fault, objects};
use crate::model::ids::Revision;
use crate::model::tree::{BlobId, Entry, Writes};

const FOLDER: i32 = 0o040_000;
const FILE: i32 = 0o100_644;
const EXECUTABLE: i32 = 0o100_755;

/// A path whose entry differs between two commits.
pub(crate) struct Difference {
    pub(crate) path: String,
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
}

pub(crate) fn diff(
    repository: &Repository,
    from: Option<&Revision>,
    to: &Revision,
) -> Result<Vec<Difference>, Fault> {
    let root =
        |revision| Ok::<_, Fault>(repository.find_commit(objects::oid(revision)?)?.tree_id());
    let mut folders = vec![(Vec::new(), from.map(root).transpose()?, Some(root(to)?))];
    let mut differences = Vec::new();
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
            if folder(before) != folder(after) {
                path.push(b'/');
                folders.push((path, folder(before), folder(after)));
            }
        }
    }
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(differences)
}

fn listing(
    repository: &Repository,
    tree: Option<Oid>,
) -> Result<HashMap<Vec<u8>, (i32, Oid)>, Fault> {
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

/// Writes the tree that is `base` with `writes` applied.
pub(super) fn write(
    repository: &Repository,
    base: Option<&Tree<'_>>,
    writes: &Writes,
) -> Result<Oid, Fault> {
    let writes: Vec<_> = writes
        .iter()
        .map(|(path, content)| (path.as_str(), content.as_ref()))
        .collect();
    Ok(write_folder(repository, base, &writes)?.0)
}

/// Returns the new tree, and whether it is empty. `writes` are sorted and relative to `base`.
fn write_folder(
    repository: &Repository,
    base: Option<&Tree<'_>>,
    writes: &[(&str, Option<&Arc<[u8]>>)],
) -> Result<(Oid, bool), Fault> {
    let mut builder = repository.treebuilder(base)?;
    let folder_of = |path: &'_ str| path.find('/').map(|at| path[..at].to_owned());
    for run in writes.chunk_by(|a, b| folder_of(a.0).is_some() && folder_of(a.0) == folder_of(b.0))
    {
        let (path, content) = run[0];
        let name = path.split('/').next().unwrap_or(path);
        let old = builder.get(name)?.map(|item| (item.filemode(), item.id()));
        let new = if name == path {
            let mode = old
                .map(|(mode, _)| mode)
                .filter(|mode| *mode == EXECUTABLE)
                .unwrap_or(FILE);
            content
                .map(|bytes| repository.blob(bytes))
                .transpose()?
                .map(|blob| (mode, blob))
        } else {
            let inner: Vec<_> = run
                .iter()
                .map(|(path, content)| (&path[name.len() + 1..], *content))
                .collect();
            let base = old
                .filter(|(mode, _)| *mode == FOLDER)
                .map(|(_, oid)| repository.find_tree(oid))
                .transpose()?;
            let (tree, is_empty) = write_folder(repository, base.as_ref(), &inner)?;
            (!is_empty).then_some((FOLDER, tree))
        };
        match (old, new) {
            (_, Some((mode, oid))) => drop(builder.insert(name, oid, mode)?),
            (Some(_), None) => builder.remove(name)?,
            (None, None) => {}
        }
    }
    Ok((builder.write()?, builder.is_empty()))
}
